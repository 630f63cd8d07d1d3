"""Removes old runs, and only what their jobs wrote."""

from contextlib import suppress

from pydantic import Field

from recsys_spark.engine.files import Location
from recsys_spark.errors import InputError
from recsys_spark.publish import inventory, new_run, runs
from recsys_spark.publish.lock import locked
from recsys_spark.publish.manifest import Manifest
from recsys_spark.publish.run_files import INVENTORY, MANIFEST, remove_if_empty, remove_listed
from recsys_spark.settings import Settings

# Lists the paths that are to go. It replaces the manifest and is removed last, so that the next job
# can finish what a killed one began.
_REMOVING = "_REMOVING"


class Retention(Settings):
    keep: int | None = Field(None, ge=1)
    """After each job, remove all but this many of the newest runs. By default all stay. So do the
    published run, the one before it, the newest models, and the models that any kept run uses."""

    def apply(self, output: Location) -> list[str]:
        """Returns the ids of the runs that it removed."""
        if self.keep is None:
            return []
        with locked(output) as confirm_lock:
            folders = (output / "runs").children()
            # Unfinished runs are read first, so one that finishes meanwhile is seen at least once.
            in_use = [new_run.models_in_use(folder) for folder in folders]
            complete = runs.complete(output)
            kept = _ids_to_keep(output, complete, self.keep, in_use)
            old = {run.id: run for run in complete if run.id not in kept and run.files is not None}
            for folder in folders:
                confirm_lock()
                if folder.name in old and not folder.remove_if_link():
                    _begin_removal(folder, old[folder.name])
                if (folder / _REMOVING).exists() and not runs.is_complete(folder):
                    _finish_removal(folder)
        return list(old)


def _ids_to_keep(
    output: Location, complete: list[Manifest], keep: int, in_use: list[str]
) -> set[str | None]:
    """`in_use` has the directories of the models that running jobs read."""
    with_models = [run for run in complete if run.has_models]
    kept: set[str | None] = {run.id for run in [*complete[-keep:], *with_models[-1:]]}
    if current := runs.published(output):
        kept |= {current.id, current.replaced}
    needed_models = in_use + [run.models_from or "" for run in complete if run.id in kept]
    if latest := runs.latest_models(output, complete):
        needed_models.append(latest.uri)
    return kept | {directory.rsplit("/", 1)[-1] for directory in needed_models}


def _begin_removal(folder: Location, run: Manifest) -> None:
    paths = run.files or []
    with suppress(InputError):  # Without an inventory, the manifest's names must do.
        paths = [*inventory.read(folder), INVENTORY]
    (folder / _REMOVING).write_text("\n".join(paths))
    (folder / MANIFEST).restore()
    (folder / MANIFEST).delete()


def _finish_removal(folder: Location) -> None:
    remove_listed(folder, set((folder / _REMOVING).read_text().splitlines()))
    (folder / _REMOVING).delete()
    remove_if_empty(folder)
