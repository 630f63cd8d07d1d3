"""Tells whether the process that made a file still runs.

Each test answers True or False only when it has proof, and None when it cannot tell, as for a
process on another machine. A suspended process counts as running.
"""

import fcntl
import hashlib
import os
import re
import socket
import uuid
from pathlib import Path

SUFFIX = r"[0-9a-f]{16}(?:-[0-9a-f]+\.\d+\.\d+)?"
"""Matches what `named_after_this_process` adds to its prefix."""
_PROCESS = r"-([0-9a-f]+)\.(\d+)\.(\d+)$"


def named_after_this_process(prefix: str) -> str:
    """A new file name that tells `is_running` who made it, even if the file stays empty."""
    name = prefix + uuid.uuid4().hex[:16]
    namespace = _pid_namespace()
    return f"{name}-{namespace}.{os.getpid()}.{_start_time(os.getpid())}" if namespace else name


def is_this_process(name: str) -> bool:
    found = re.search(_PROCESS, name)
    return bool(found and int(found[2]) == os.getpid() and is_running(name))


def is_running(name: str) -> bool | None:
    """Whether the process after which a file is named runs. Only Linux can tell."""
    found = re.search(_PROCESS, name)
    if not found or found[1] != _pid_namespace():
        return None
    try:
        os.kill(int(found[2]), 0)
        # The start time tells the process from a later one with the same number.
        return _start_time(int(found[2])) == found[3]
    except ProcessLookupError:
        return False
    except OSError:  # The process is another user's.
        return None


def lock(descriptor: int) -> str:
    """Lock an open file until it is closed or this process ends. Gives a key for `is_locked`."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:  # This filesystem has no locks.
        return ""
    return _lock_key(descriptor)


def is_locked(path: Path, key: str) -> bool | None:
    """Whether the lock with this key is still held. This also sees into other containers."""
    with path.open("rb") as file:
        # Another machine, or another mount of a network filesystem, may not see the lock.
        if key != _lock_key(file.fileno()):
            return None
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _lock_key(descriptor: int) -> str:
    status = os.fstat(descriptor)
    return f"{machine_since_boot()} {status.st_dev} {status.st_ino}"


def machine_since_boot() -> str:
    """On Linux this is the same in all containers on a machine, until it restarts."""
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    return boot_id.read_text().strip() if boot_id.exists() else socket.gethostname()


def _pid_namespace() -> str | None:
    """A name that is the same for two processes only if their process ids mean the same."""
    try:
        namespace = Path("/proc/self/ns/pid").readlink()
        if Path("/proc/self").readlink().name != str(os.getpid()):
            return None  # This /proc shows the processes of another namespace.
    except OSError:
        return None
    return hashlib.sha256(f"{machine_since_boot()} {namespace}".encode()).hexdigest()[:16]


def _start_time(pid: int) -> str | None:
    """In clock ticks since boot, or None for a process that has ended and awaits its parent."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    state = fields[0]
    start_time = fields[19]
    return None if state == "Z" else start_time
