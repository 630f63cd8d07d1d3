"""Moves the exported tables and LATEST to a complete run."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from recsys_spark.runtime.files import Location
from recsys_spark.storage import runs
from recsys_spark.storage.exports import Export


def switch(
    output: Location, run: runs.Manifest, exports: Iterable[Export], confirm: Callable[[], None]
) -> None:
    """Call with the lock held. No reader sees a change until every table is ready."""
    folder = output / "runs" / run["id"]
    with ExitStack() as stack:
        commits = [stack.enter_context(each.prepare(folder)) for each in exports if each.table]
        confirm()
        if not run["published"]:
            run |= {"published": True, "replaced": (runs.published(output) or {}).get("id")}
            runs.write_json(folder / runs.MANIFEST, run)
        for commit in commits:
            commit()
        (output / runs.LATEST).write_text(f"{run['id']}\n")
