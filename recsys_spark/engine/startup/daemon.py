"""PySpark's worker daemon. It loads the libraries once, before it forks."""

import gc
import importlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any


def main() -> None:
    with suppress(Exception):  # The check of executors names what is missing or broken.
        for name in "pyspark.worker", "pandas", "pyarrow.compute", "scipy.sparse":
            importlib.import_module(name)
        importlib.import_module("numba").njit(lambda: 0)()  # Numba loads on first use.
    gc.freeze()
    daemon: Any = importlib.import_module("pyspark.daemon")
    os.environ["PYTHON_DAEMON_KILL_WORKER_ON_FLUSH_FAILURE"] = "1"  # To raise, and not print.
    daemon.worker = partial(_quietly, daemon.worker)
    daemon.manager()


def _quietly(worker: Callable[..., int], *arguments: Any) -> int:
    """The JVM hangs up on a worker whose result it no longer wants, as at the end of a program."""
    try:
        return worker(*arguments)
    except ConnectionError:
        os._exit(1)  # Closing its stream would print the error again.


if __name__ == "__main__":
    main()
