"""Values in files that are named after what they hold, so that processes map the same pages.

A process locks each file for as long as it maps it. The next to load a model removes the files
that nobody has locked.
"""

import fcntl
import hashlib
import mmap
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from recsys_spark import __version__
from recsys_spark.engine.cleanup.liveness import machine_since_boot
from recsys_spark.engine.serialization import Serialized
from recsys_spark.errors import ConfigError


def share(serialized: Serialized) -> Any:
    """The value, with arrays that are mapped from the file which has this content."""
    digest = hashlib.sha256()
    serialized.write(SimpleNamespace(write=digest.update))
    return _from_file(digest.hexdigest(), lambda: serialized)


def share_by_name(name: str, make: Callable[[], Any]) -> Any:
    """`share` for a value that its name decides. Only the first process has to make it."""
    digest = hashlib.sha256(f"{__version__} {name}".encode())
    return _from_file(digest.hexdigest(), lambda: Serialized(make()))


def _from_file(name: str, content: Callable[[], Serialized]) -> Any:
    # Files are not synced to disk, so none from before a restart is trusted.
    path = _folder() / f"{machine_since_boot()}-{name}"
    with suppress(FileNotFoundError), path.open("rb") as file:
        return _mapped(file)
    serialized = content()
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, delete_on_close=False) as draft:
            fcntl.flock(draft, fcntl.LOCK_SH)
            serialized.write(draft)
            draft.flush()
            # Of several processes that start together, all map the first one's file.
            with suppress(FileExistsError, FileNotFoundError):
                path.hardlink_to(draft.name)
            with suppress(FileNotFoundError), path.open("rb") as file:
                return _mapped(file)
            return _mapped(draft)
    except OSError as error:
        raise ConfigError(f"Cannot write to {path.parent}: {error}. Set TMPDIR.") from None


def remove_unused() -> None:
    for path in _folder().iterdir():
        with suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


def _mapped(file: IO[bytes]) -> Any:
    """The mapping keeps a duplicate of the descriptor, and with it the lock."""
    fcntl.flock(file, fcntl.LOCK_SH)
    return Serialized.open(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)))


def _folder() -> Path:
    """The files are unpickled, so nobody else may be able to write them."""
    folder = Path(tempfile.gettempdir(), f"recsys-spark-online-{os.geteuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise ConfigError(
            f"{folder} is not a private folder of this user. Remove it, or set TMPDIR."
        )
    return folder
