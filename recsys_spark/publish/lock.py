"""One job at a time changes what is published, on any filesystem whose listings are current.

A job announces itself with a file and then lists the folder. Of two that do so at once, at least
one sees the other and steps back. This needs no atomic create, and no clocks that agree.

The holder never rewrites its file, since some filesystems would drop it from listings for a moment.
It shows that it is alive by a series of other files, its renewals.
"""

import random
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from recsys_spark.engine.cleanup.liveness import is_running, named_after_this_process
from recsys_spark.engine.failures import JvmError
from recsys_spark.engine.files import Location
from recsys_spark.errors import InputError

LEASE_SECONDS = 60.0
"""A lock that is not renewed for this long belongs to a job that was killed."""
_PREFIX = "_lock-"
_RENEWAL = "_renewal"


@contextmanager
def locked(output: Location) -> Iterator[Callable[[], None]]:
    """Hold the lock on `output`. Gives a function that raises if another job has taken it over.

    That can happen while this process is suspended.
    """
    mine = _acquire(output)
    done = threading.Event()

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 10):
            with suppress(JvmError):
                earlier = _renewals(mine)
                (output / f"{_RENEWAL}{mine.name}-{uuid.uuid4().hex}").write_chunks([])
                for renewal in earlier:
                    renewal.delete()

    def confirm() -> None:
        if not mine.exists():
            raise InputError(f"This job stalled, and another has taken over the lock on {output}.")

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield confirm
    finally:
        done.set()
        renewing.join()
        _remove(mine)


def _acquire(output: Location) -> Location:
    last_change: dict[str, tuple[list[str], float]] = {}  # Each rival's renewals, and since when.
    while True:
        mine = output / named_after_this_process(_PREFIX)
        try:
            mine.write_chunks([])  # An empty file can still be made on a full disk.
            rivals = _rivals(output, mine)
            if not rivals:
                return mine
        except BaseException:
            with suppress(JvmError):
                mine.delete()
            raise
        mine.delete()
        if not last_change:
            print("Waiting for another job to finish publishing.", file=sys.stderr, flush=True)
        for rival in rivals:
            names, now = [file.name for file in _renewals(rival)], time.monotonic()
            known, since = last_change.setdefault(rival.name, (names, now))
            if names != known:
                last_change[rival.name] = names, now
            elif now - since > LEASE_SECONDS:
                _remove(rival)
        time.sleep(random.uniform(0, LEASE_SECONDS / 60))


def _rivals(output: Location, mine: Location) -> list[Location]:
    """The other jobs' locks, after removing those whose process is known to have ended."""
    rivals = []
    for lock in output.children(_PREFIX):
        if is_running(lock.name) is False:
            _remove(lock)
        elif lock.name != mine.name:
            rivals.append(lock)
    return rivals


def _renewals(lock: Location) -> list[Location]:
    return lock.parent.children(_RENEWAL + lock.name)


def _remove(lock: Location) -> None:
    for file in [*_renewals(lock), lock]:
        file.delete()
