"""Run directories. A run is complete once it has its manifest, and published if LATEST names it."""

from __future__ import annotations

import json
import re
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from py4j.protocol import Py4JJavaError

from recsys_spark.errors import ConfigError, InputError
from recsys_spark.runtime.files import Location

FORMAT_VERSION = 1
LATEST, MANIFEST, MODELS, LISTS = "LATEST", "manifest.json", "models", "recommendations"
_CLAIM, _USES = "_STARTED", "_USES"
Manifest = dict[str, Any]


def check_run_id(run_id: str) -> str:
    """Spark's readers skip names that begin with _ or a dot, and Hadoop refuses a colon."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.+=-]{0,199}", run_id, re.ASCII) or run_id == "latest":
        raise ConfigError(
            f"'{run_id}' cannot be a run id. Start with a letter or a digit, go on with those and "
            "_ . + = -, and do not use 'latest'."
        )
    return run_id


class Run:
    """A new run's directory. An unfinished one with the same id is cleared, so a retry works."""

    def __init__(self, output: Location, run_id: str | None) -> None:
        self.started, self._token = datetime.now(UTC), uuid.uuid4().hex
        self.id = run_id or f"{self.started:%Y%m%dT%H%M%SZ}-{self._token[:6]}"
        self.output, self.folder = output, output / "runs" / self.id
        if (self.folder / MANIFEST).exists():
            raise ConfigError(
                f"The run {self.folder} is complete already. Pass a new --run-id, or publish this "
                f"one with `publish --run {self.id}`."
            )
        if self.folder.children() and not (self.folder / _CLAIM).exists():
            raise ConfigError(f"{self.folder} holds files of something else. Pass a new --run-id.")
        try:
            self.folder.delete()
            (self.folder / _CLAIM).write_text(self._token)
        except Py4JJavaError as error:
            raise ConfigError(f"Cannot write to {output}: {error.java_exception}") from None

    @property
    def header(self) -> Manifest:
        return {
            "format_version": FORMAT_VERSION,
            "id": self.id,
            "started": self.started.isoformat(),
        }

    def use_models_of(self, run: Location) -> None:
        """Keeps retention from removing that run while this one is in progress."""
        (self.folder / _USES).write_text(run.uri)

    def finish(self, manifest: Manifest) -> None:
        if not self._ours():
            raise ConfigError(f"Another job has taken over the run id '{self.id}'.")
        manifest["files"] = [
            f.name for f in self.folder.children() if f.name not in (_CLAIM, _USES)
        ]
        manifest["finished"] = datetime.now(UTC).isoformat()
        self.write_json(MANIFEST, manifest)
        for name in _USES, _CLAIM:
            (self.folder / name).delete()

    def abandon(self) -> None:
        if self._ours() and not (self.folder / MANIFEST).exists():
            self.folder.delete()

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        write_json(self.folder / name, content)

    def _ours(self) -> bool:
        claim = self.folder / _CLAIM
        return claim.exists() and claim.read_text() == self._token


def write_json(file: Location, content: dict[str, Any]) -> None:
    file.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def read_manifest(folder: Location) -> Manifest:
    manifest: Manifest = json.loads((folder / MANIFEST).read_text())
    return manifest


def own_manifest(folder: Location) -> Manifest | None:
    """None for an unfinished run, for someone's copy of a run, and for any other folder."""
    with suppress(ValueError, TypeError, KeyError):
        manifest = read_manifest(folder) if (folder / MANIFEST).exists() else {}
        if manifest["id"] == folder.name and manifest["format_version"] and manifest["finished"]:
            return manifest
    return None


def complete(output: Location) -> list[Manifest]:
    """In the order in which they finished."""
    found = filter(None, map(own_manifest, (output / "runs").children()))
    return sorted(found, key=lambda run: run["finished"])


def unfinished(output: Location) -> list[str]:
    """The ids of runs that are in progress or were killed."""
    claimed = (run for run in (output / "runs").children() if (run / _CLAIM).exists())
    return [run.name for run in claimed if not (run / MANIFEST).exists()]


def published(output: Location) -> Manifest | None:
    name = (output / LATEST).read_text().strip() if (output / LATEST).exists() else ""
    return own_manifest(output / "runs" / name) if name else None


def models_in_use(folder: Location) -> str:
    """The run whose models this unfinished one reads, or ""."""
    return (folder / _USES).read_text() if (folder / _USES).exists() else ""


def state(run: Manifest) -> str:
    if run.get("failed_checks") and not run["published"]:
        return "held back"
    return "backfill" if run.get("older_than") else "complete"


def has_models(run: Manifest) -> bool:
    return MODELS in run["files"] if "files" in run else run["job"] in ("run", "train")


def clock(run: Manifest) -> float:
    """The time that the run speaks for, in epoch seconds: its start, or an earlier `as_of`."""
    started = datetime.fromisoformat(run["started"]).timestamp()
    return float(min(started, run.get("as_of") or started))


def is_older(run: Manifest, other: Manifest) -> bool:
    """Whether `other` knows of a time that `run` does not: its `as_of`, or its newest event."""
    known = other.get("as_of") or other.get("newest_event") or clock(other)
    return bool((run.get("as_of") or clock(run)) < min(known, clock(other)))


def newest_trained(runs: list[Manifest]) -> Manifest | None:
    """A backfill's models are not new, and those that the gate held back are a last resort."""
    trained, newest = [run for run in runs if has_models(run)], None
    for run in [run for run in trained if state(run) != "held back"] or trained:
        if newest is None or not is_older(run, newest):
            newest = run
    return newest


def find(output: Location, wanted: str) -> Location:
    """A complete run by its directory, its id under `output`, or "latest" for the newest models."""
    if wanted == "latest":
        if not (newest := newest_trained(complete(output))):
            raise InputError(f"No complete run under {output} has models. Run `train` first.")
        return output / "runs" / newest["id"]
    folder = Location(output.spark, wanted)
    if re.fullmatch(r"[\w.+=-]+", wanted) and not (folder / MANIFEST).exists():
        folder = output / "runs" / wanted
    if not (folder / MANIFEST).exists():
        raise InputError(f"{folder} is not a complete run: it has no {MANIFEST}.")
    return folder


def find_trained(output: Location, wanted: str) -> Location:
    """The run that holds the models which the run `wanted` trained or used."""
    folder = find(output, wanted)
    if (folder / MODELS).exists():
        return folder
    if source := read_manifest(folder).get("models_from"):
        return find_trained(output, source)
    raise InputError(f"The run {folder} has no models. Only `run` and `train` save them.")
