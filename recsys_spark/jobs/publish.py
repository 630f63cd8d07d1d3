"""The `publish` command and its inverse, `rollback`. Neither makes a run of its own."""

from collections.abc import Iterable

from recsys_spark.engine.files import Location
from recsys_spark.errors import InputError
from recsys_spark.jobs.context import Request
from recsys_spark.publish import catalog, inventory, publishing, runs
from recsys_spark.publish.exports import Export
from recsys_spark.publish.lock import locked
from recsys_spark.publish.manifest import Manifest


def publish(request: Request, wanted: str) -> Location:
    output = _output_with_runs(request)
    with locked(output) as confirm_lock:
        current = runs.published(output)
        folder = runs.find(output, wanted)
        run = publishing.as_successor(output, _publishable(output, folder), current)
        publishing.switch(output, run, _exports(request, run, current), confirm_lock)
    return folder


def rollback(request: Request) -> Location:
    output = _output_with_runs(request)
    with locked(output) as confirm_lock:
        current = runs.published(output)
        if not current or not (targets := publishing.rollback_targets(output, current)):
            raise InputError(f"No earlier run under {output} was published. See `runs`.")
        folder = runs.folder_of(output, targets[-1])
        run = publishing.as_restored(output, _publishable(output, folder), current)
        publishing.switch(output, run, _exports(request, run, current), confirm_lock)
    return folder


def _output_with_runs(request: Request) -> Location:
    output = request.output
    if not (output / "runs").exists():
        raise InputError(f"There are no runs under {output}.")
    return output


def _publishable(output: Location, folder: Location) -> Manifest:
    """The manifest of a run under `output` that has lists and is not damaged."""
    run = runs.read_manifest(folder)
    if run.id != folder.name or folder.parent.uri != (output / "runs").uri:
        raise InputError(f"{folder} is not one of the runs under {output}.")
    if run.counts.recommendations is None:
        raise InputError(f"The run {folder} has no lists. `run` and `recommend` write them.")
    inventory.check(folder, run)
    return run


def _exports(request: Request, run: Manifest, current: Manifest | None) -> Iterable[Export]:
    """The config's exports, or else those of both runs, so that tables always follow LATEST."""
    if request.config.export:
        return request.config.export.values()
    for export in map(
        Export.recorded, current.config.get("export", {}).values() if current else ()
    ):
        # A run records no Spark property, so this may be another catalog than its job's.
        if export.table and export.in_catalog and not catalog.exists(request.spark, export.table):
            raise InputError(
                f"The published run is in the table {export.table}, which Spark does not find. "
                "Pass the job's --config, so that the table moves too."
            )
    return [
        Export.recorded(export)
        for manifest in filter(None, [run, current])
        for export in manifest.config.get("export", {}).values()
    ]
