"""Run directories. A run is complete once it has its manifest, and published if LATEST names it."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from recsys_spark.engine.failures import JvmError
from recsys_spark.engine.files import Location
from recsys_spark.errors import InputError
from recsys_spark.publish.manifest import FORMAT_VERSION, Manifest
from recsys_spark.publish.run_files import MANIFEST

LATEST = "LATEST"
MAX_ROLLBACKS = 100


class StoredRun(NamedTuple):
    folder: Location
    manifest: Manifest


def folder_of(output: Location, run_id: str) -> Location:
    return output / f"runs/{run_id}"


def stored(output: Location, run: Manifest) -> StoredRun:
    """A run of this `output`, with its directory."""
    return StoredRun(folder_of(output, run.id), run)


def write_json(file: Location, content: dict[str, Any]) -> None:
    file.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def is_complete(folder: Location) -> bool:
    file = folder / MANIFEST
    return file.exists() or file.backup.exists() or file.exists()  # A replacement may just end.


def read_manifest(folder: Location) -> Manifest:
    with suppress(ValueError, KeyError, TypeError):
        if (text := (folder / MANIFEST).current_text()) is None:
            raise InputError(f"{folder} is not a complete run: it has no {MANIFEST}.")
        content = json.loads(text)
        if content["format_version"] != FORMAT_VERSION:
            raise InputError(f"The run {folder} is from a later release. Upgrade recsys-spark.")
        manifest = Manifest.model_validate(content)
        if manifest.finished:
            return manifest
    raise InputError(f"The run {folder} is damaged: its {MANIFEST} is not whole.")


def own_manifest(folder: Location) -> Manifest | None:
    """None for an unfinished run, for someone's copy of a run, and for any other folder."""
    with suppress(InputError):
        if (run := read_manifest(folder)).id == folder.name:
            return run
    return None


def complete(output: Location) -> list[Manifest]:
    """The complete runs, in the order in which they finished."""
    found = filter(None, map(own_manifest, (output / "runs").children()))
    return sorted(found, key=lambda run: run.finished)


def published(output: Location) -> Manifest | None:
    """The complete run that LATEST names."""
    run_id = ((output / LATEST).current_text() or "").strip()
    run = own_manifest(folder_of(output, run_id)) if run_id else None
    return _migrate_from_0_1_0(output, run) if run else None


def newest_ever_published(output: Location) -> Manifest | None:
    """What stands in for the published run if LATEST is lost or leads nowhere."""
    ever_published = [run for run in complete(output) if run.published]
    return _migrate_from_0_1_0(output, ever_published[-1]) if ever_published else None


def _migrate_from_0_1_0(output: Location, run: Manifest) -> Manifest:
    """Fill in what a published manifest of release 0.1.0 lacks. Its file stays as it is."""
    if not run.quality.catalogue:
        run = run.updated(quality=run.quality.updated(catalogue=run.counts.items))
    if "published_before" in run.model_fields_set:  # Any publishing by a later release adds it.
        return run
    # Each manifest named only the one run that it replaced.
    chain: list[str] = []
    link: Manifest | None = run
    while link and link.replaced and link.replaced not in chain and len(chain) < MAX_ROLLBACKS:
        chain.insert(0, link.replaced)
        link = own_manifest(folder_of(output, link.replaced))
    # A later run that was once published shows that there was a rollback.
    dates = [each.finished for each in complete(output) if each.published]
    models_after = max((date for date in dates if date > run.finished), default="")
    return run.updated(published_before=chain, models_after=models_after)


def trainer(output: Location, run: Manifest) -> StoredRun | None:
    """The run that trained the models which `run` served. None if it is gone."""
    if not run.models_from:
        return stored(output, run)
    recorded = Location(output.spark, run.models_from)
    # The output may have been moved since the directory was recorded.
    for folder in recorded, folder_of(output, recorded.name):
        with suppress(InputError, JvmError):
            return StoredRun(folder, read_manifest(folder))
    return None


def latest_models(output: Location, runs: list[Manifest]) -> Location | None:
    """The run with the newest models that are fit to serve, among the complete `runs`.

    Those are the published models, unless later ones have passed the gate. Models that a rollback
    has left behind do not count, and a backfill's are not new.
    """
    current = published(output)
    after = current.models_after if current else ""
    candidates = [
        stored(output, run)
        for run in runs
        if run.has_models and run.state == "complete" and run.finished > after
    ]
    if current and (published_models := trainer(output, current)):
        candidates.append(published_models)
    newest = None
    for each in sorted(candidates, key=lambda each: each.manifest.finished):
        if newest is None or not each.manifest.is_older_than(newest.manifest):
            newest = each
    return newest.folder if newest else None


def find(output: Location, wanted: str) -> Location:
    """A complete run by its directory, its id under `output`, or "latest" for the newest models."""
    if wanted == "latest":
        if not (newest := latest_models(output, complete(output))):
            raise InputError(
                f"No complete run under {output} has models that may be served. Run `train` first."
            )
        return newest
    folder = Location(output.spark, wanted)
    if re.fullmatch(r"[\w.+=-]+", wanted) and not is_complete(folder):
        folder = folder_of(output, wanted)
    read_manifest(folder)
    return folder


def find_trained(output: Location, wanted: str) -> StoredRun:
    """The run that holds the models which the run `wanted` trained or used."""
    folder = find(output, wanted)
    run = read_manifest(folder)
    found = trainer(output, run) if run.models_from else StoredRun(folder, run)
    if found is None:
        raise InputError(f"The run {folder} used the models of {run.models_from}, which is gone.")
    if not found.manifest.has_models:
        raise InputError(f"The run {folder} has no models. Only `run` and `train` save them.")
    return found
