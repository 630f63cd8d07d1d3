"""Removes the runs of jobs that were killed."""

import random
import re
import time
from contextlib import suppress
from itertools import takewhile

from recsys_spark.engine.cleanup.claims import File, FoundClaim, claims_in
from recsys_spark.engine.files import FILE_ERRORS, Location
from recsys_spark.engine.local_files import LocalFile
from recsys_spark.publish.lock import locked
from recsys_spark.publish.run_files import MANIFEST, STARTED, USES, remove_written
from recsys_spark.schema import backup_name

UNCLAIMED_SECONDS = 48 * 3600.0
"""A run with no claim has no heartbeat. It counts as killed when no file changes for this long."""
_SEARCH_SECONDS = 0.25


def remove_killed_runs(output: Location) -> None:
    """A failure here does not stop this job, and the next one tries again."""
    root = output.direct()
    with suppress(*FILE_ERRORS):
        unclaimed = _idle_unclaimed_runs(root)
        if not (unclaimed or _abandoned_claims(root)):
            return
        # A retry clears its folder under the same lock, so none starts in a folder that is going.
        with locked(output):
            for claim in _abandoned_claims(root):
                with suppress(*FILE_ERRORS):
                    if claim.path:
                        remove_claimed_run(root / claim.path, claim.file.name)
                    claim.file.delete()
            for folder in filter(_is_idle_unclaimed_run, unclaimed):
                remove_written(folder)


def remove_claimed_run(folder: File, claim_name: str) -> None:
    """Remove the run of this claim, unless it is complete or another job has taken it over."""
    if not folder.exists() or folder.is_link():
        return
    started = folder / STARTED
    # The file may be missing or cut short, if the job was killed as it began.
    if started.exists() and not claim_name.startswith(started.read_text()):
        return
    if (folder / MANIFEST).exists() or (folder / backup_name(MANIFEST)).exists():
        remove_marks(folder)
    else:
        remove_written(folder)


def remove_marks(folder: File) -> None:
    """Remove the files which say that a run is in progress."""
    for name in USES, STARTED:
        (folder / name).delete()


def _abandoned_claims(root: File) -> list[FoundClaim]:
    of_runs = (c for c in claims_in(root) if re.fullmatch(r"(runs/\w[\w.+=-]*)?", c.path))
    return [claim for claim in of_runs if claim.is_abandoned]


def _idle_unclaimed_runs(root: File) -> list[LocalFile]:
    """Finding these takes a look into every run, which is fast enough only on a local disk.

    A mounted network disk may be slow too, so each job searches in random order for a fixed time.
    """
    if not isinstance(root, LocalFile):
        return []
    folders = (root / "runs").children()
    random.SystemRandom().shuffle(folders)
    deadline = time.monotonic() + _SEARCH_SECONDS
    in_time = takewhile(lambda _: time.monotonic() < deadline, folders)
    return list(filter(_is_idle_unclaimed_run, in_time))


def _is_idle_unclaimed_run(folder: LocalFile) -> bool:
    """The `_STARTED` of an unclaimed run holds a bare token, and not the name of a claim."""
    try:
        is_unclaimed = re.fullmatch(r"[0-9a-f]{32}", (folder / STARTED).read_text())
        if not is_unclaimed or (folder / MANIFEST).exists() or folder.is_link():
            return False
        return _is_idle(folder)
    except OSError, ValueError:
        return False


def _is_idle(entry: LocalFile) -> bool:
    if time.time() - entry.modified() < UNCLAIMED_SECONDS:
        return False
    return entry.is_link() or all(map(_is_idle, entry.children()))
