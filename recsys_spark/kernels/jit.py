"""Compiles functions with Numba, and converts arrays to the types that they are compiled for.

Compiled code is serial, since Spark already runs a task on each core. It cannot allocate either:
its caller passes in the arrays for results and for working space.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from recsys_spark.kernels.array_types import Csr, Floats, Index, Indices, Integers, Pattern

# Without Numba's runtime (_nrt), which allocates and counts references, a kernel compiles faster.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_SOURCES = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function for Python to call, and cache it on disk where that is possible."""
    # Numba's cache does not notice edits to helpers in other files, so the name carries a checksum.
    function.__qualname__ += f"_{zlib.crc32(_SOURCES):x}"
    try:
        # There are no source files, and so there is no cache, when the package is in a zip.
        return numba.njit(function, cache=bool(_SOURCES), **_OPTIONS)
    except RuntimeError:  # No folder for the cache is writable.
        return numba.njit(function, **_OPTIONS)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that is inlined into kernels. Python cannot call it."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def floats(values: ArrayLike) -> Floats:
    return writable(np.asarray(values, np.float32, order="C"))


def integers(values: ArrayLike) -> Integers:
    return writable(np.asarray(values, np.int32, order="C"))


def writable(array: np.ndarray) -> np.ndarray:
    """Numba would compile a kernel again for a read-only array."""
    return array if array.flags.writeable else array.copy()


def pattern_of(matrix: csr_array) -> Pattern:
    starts = integers(matrix.indptr).view(np.uint32)
    return Pattern(starts, integers(matrix.indices).view(np.uint32))


def arrays_of(matrix: csr_array) -> Csr:
    return Csr(*pattern_of(matrix), floats(matrix.data))


@helper
def find_entry(starts: Indices, columns: Indices, row: Index, column: Index) -> Index:
    """The position of an entry in a CSR matrix with sorted rows, or -1, by binary search."""
    low = np.int64(starts[row])
    size = np.int64(starts[row + 1] - starts[row])
    while size > 1:
        half = size >> 1
        # A multiplication in place of a branch, which would be mispredicted half of the time.
        low += half * (columns[np.uint64(low + half)] <= column)
        size -= half
    return low if size and columns[low] == column else -1
