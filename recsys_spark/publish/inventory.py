"""The files that a job wrote, so that a damaged run is noticed and no other file is removed."""

import json
import re

from pyspark.errors import PySparkException

from recsys_spark.engine.failures import JvmError
from recsys_spark.engine.files import Location
from recsys_spark.errors import InputError
from recsys_spark.publish.manifest import Manifest
from recsys_spark.publish.run_files import (
    AUDIENCES,
    EXPORTS,
    INVENTORY,
    ITEM_VECTORS,
    LISTS,
    MODELS,
    ONLINE,
    RESULTS,
    SIMILAR,
    USER_VECTORS,
)
from recsys_spark.publish.runs import write_json

_TABLES = f"{LISTS}|{SIMILAR}|{AUDIENCES}|{ITEM_VECTORS}|{USER_VECTORS}"
_SERVED = rf"({_TABLES}|{MODELS}|{ONLINE}|{EXPORTS})/.*"


def write(folder: Location) -> None:
    """Record the size of each file of a run that is about to get its manifest."""
    sizes = {
        path: size
        for path, size in folder.file_sizes().items()
        if path.partition("/")[0] in RESULTS and not path.endswith(".crc")
    }
    write_json(folder / INVENTORY, sizes)


def read(folder: Location) -> dict[str, int]:
    """The size in bytes of each file that the job wrote, by its path within the run."""
    try:
        return dict(json.loads((folder / INVENTORY).read_text()))
    except JvmError, ValueError, TypeError:
        raise _damaged(folder, f"{INVENTORY} is missing or cut short") from None


def check(folder: Location, run: Manifest) -> None:
    """Refuse a run whose lists, exports or models are not as its job wrote them."""
    if INVENTORY not in (run.files or []):
        _count_rows(folder, run)
        return
    written = _served(read(folder))
    found = _served(folder.file_sizes())
    for path, size in written.items():
        if found.get(path) != size:
            raise _damaged(folder, f"{path} " + ("has changed" if path in found else "is missing"))
    for path in found.keys() - written.keys():
        if re.fullmatch(rf"({_TABLES})/.*", path):
            raise _damaged(folder, f"{path} does not belong to it, and readers would take it in")


def _served(sizes: dict[str, int]) -> dict[str, int]:
    """The files that readers use. They skip hidden ones such as _SUCCESS, which copies may lack."""
    return {
        path: size
        for path, size in sizes.items()
        if re.fullmatch(_SERVED, path) and not re.search(r"/[_.]", path)
    }


def _count_rows(folder: Location, run: Manifest) -> None:
    """A run of release 0.1.0 has no inventory, but its manifest counts the rows of its lists."""
    if (expected := run.counts.recommendations) is None:
        return
    try:
        found = folder.spark.read.parquet((folder / LISTS).literal).count()
    except JvmError, PySparkException:
        raise _damaged(folder, f"{LISTS} cannot be read") from None
    if found != expected:
        raise _damaged(folder, f"{LISTS} has {found:,} rows in place of {expected:,}")


def _damaged(folder: Location, problem: str) -> InputError:
    return InputError(f"The run {folder} is damaged: {problem}. Restore it, or use another run.")
