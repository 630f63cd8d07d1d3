"""Everything that touches RDDs, the JVM or a filesystem.

Start with `blocks`, which runs functions on blocks of data, and `row_block_matrix`, which joins a
matrix to them. A `workspace` owns what they cache, and `frames` converts to and from DataFrames.
"""

import sys
from pathlib import Path

from recsys_spark.errors import ConfigError

if sys.platform == "win32":
    raise ConfigError(
        "recsys-spark runs Spark on Linux and macOS. On Windows, run `wsl --install`, and install "
        "it inside WSL."
    )


def _prefer_installed_pyspark() -> None:
    """Spark puts its archives first on the path. They hold no bytecode, so each start compiles
    PySpark anew. If they lie inside an installed PySpark, that has the same code, compiled.
    """
    installed = [Path(entry, "pyspark") for entry in sys.path]

    def is_copy(entry: str) -> bool:
        return entry.endswith(".zip") and any(map(Path(entry).is_relative_to, installed))

    sys.path.sort(key=is_copy)


_prefer_installed_pyspark()
