"""Moves the exported tables and LATEST to a complete run, and remembers the way back."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from recsys_spark.engine.files import Location
from recsys_spark.publish import runs
from recsys_spark.publish.exports import Export
from recsys_spark.publish.manifest import Manifest
from recsys_spark.publish.run_files import MANIFEST


def switch(
    output: Location, run: Manifest, exports: Iterable[Export], confirm_lock: Callable[[], None]
) -> None:
    """Publish a manifest that `as_successor` or `as_restored` gave, while holding the lock.

    No reader sees a change until every table is ready.
    """
    folder = runs.folder_of(output, run.id)
    # A commit that has the rows still to write is the likeliest to fail, so it goes first.
    in_order = sorted(exports, key=lambda each: not each.writes_at_commit)
    tables = {each.target: each for each in in_order if each.table}
    with ExitStack() as stack:
        commits = [stack.enter_context(each.prepare(folder)) for each in tables.values()]
        confirm_lock()
        # What a rollback needs is in the manifest that LATEST names, so both change at once.
        runs.write_json(folder / MANIFEST, run.as_json())
        for commit in commits:
            commit()
            confirm_lock()
        (output / runs.LATEST).write_text(f"{run.id}\n")


def rollback_targets(output: Location, current: Manifest) -> list[str]:
    """The ids that repeated rollbacks from the published run go through. The next one is last."""
    ids = list(current.published_before)
    # Only the next step is checked, since each check is a call to the filesystem. A run that was
    # published twice comes right after itself if the runs between have been removed.
    while ids and (ids[-1] == current.id or not runs.is_complete(runs.folder_of(output, ids[-1]))):
        ids.pop()
    return ids


def as_successor(output: Location, run: Manifest, current: Manifest | None) -> Manifest:
    """The manifest with which `run` takes the place of the `current` published run."""
    if current is None:
        return _as_published(run, [], models_after="")
    if current.id == run.id:
        return run.updated(published=True)
    goes_back = run.finished < current.finished
    models_after = _newest_finish(output) if goes_back else current.models_after
    return _as_published(run, [*rollback_targets(output, current), current.id], models_after)


def as_restored(output: Location, run: Manifest, current: Manifest) -> Manifest:
    """The manifest with which a rollback from `current` publishes `run` again."""
    return _as_published(run, rollback_targets(output, current)[:-1], _newest_finish(output))


def _newest_finish(output: Location) -> str:
    """After someone goes back on purpose, no model made up to this date is served by default."""
    return runs.complete(output)[-1].finished


def _as_published(run: Manifest, published_before: list[str], models_after: str) -> Manifest:
    return run.updated(
        published=True,
        replaced=published_before[-1] if published_before else None,
        published_before=published_before[-runs.MAX_ROLLBACKS :],
        models_after=models_after,
    )
