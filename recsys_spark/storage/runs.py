"""Run directories. A run is complete once it has its manifest, and published once LATEST names it."""

from __future__ import annotations

import json
import re
import uuid
from datetime import UTC, datetime
from typing import Any

from py4j.protocol import Py4JJavaError

from recsys_spark.errors import ConfigError, InputError
from recsys_spark.runtime.files import Location

FORMAT_VERSION = 1
MANIFEST, MODELS = "manifest.json", "models"
_CLAIM = "_STARTED"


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
            raise ConfigError(f"The run {self.folder} is complete already. Pass a new --run-id.")
        if self.folder.children() and not (self.folder / _CLAIM).exists():
            raise ConfigError(f"{self.folder} holds files of something else. Pass a new --run-id.")
        try:
            self.folder.delete()
            (self.folder / _CLAIM).write_text(self._token)
        except Py4JJavaError as error:
            raise ConfigError(f"Cannot write to {output}: {error.java_exception}") from None

    def finish(self, manifest: dict[str, Any]) -> None:
        if not self._ours():
            raise ConfigError(f"Another job has taken over the run id '{self.id}'.")
        times = {"started": self.started.isoformat(), "finished": datetime.now(UTC).isoformat()}
        self.write_json(
            MANIFEST, {"format_version": FORMAT_VERSION, "id": self.id} | times | manifest
        )
        (self.folder / _CLAIM).delete()

    def publish(self) -> None:
        (self.output / "LATEST").write_text(f"{self.id}\n")

    def abandon(self) -> None:
        if self._ours() and not (self.folder / MANIFEST).exists():
            self.folder.delete()

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        (self.folder / name).write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n")

    def _ours(self) -> bool:
        claim = self.folder / _CLAIM
        return claim.exists() and claim.read_text() == self._token


def read_manifest(folder: Location) -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_text())
    return manifest


def find_trained(output: Location, wanted: str) -> Location:
    """The run with the models that `wanted` means: a directory, an id under `output`, or "latest"."""
    if wanted == "latest":
        complete = (run for run in (output / "runs").children() if (run / MANIFEST).exists())
        trained = [run for run in complete if (run / MODELS).exists()]
        if not trained:
            raise InputError(f"No complete run under {output} has models. Run `train` first.")
        return max(trained, key=lambda run: read_manifest(run)["finished"])
    folder = Location(output.spark, wanted)
    if not folder.exists() and re.fullmatch(r"[\w.+=-]+", wanted):
        folder = output / "runs" / wanted
    if not (folder / MANIFEST).exists():
        raise InputError(f"{folder} is not a complete run: it has no {MANIFEST}.")
    if (folder / MODELS).exists():
        return folder
    if source := read_manifest(folder).get("models_from"):
        return find_trained(output, source)
    raise InputError(f"The run {folder} has no models. Only `run` and `train` save them.")
