"""Compiles a kernel: serial, free of allocation, and cached on disk wherever that is possible."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from scipy.sparse import csr_array

# Without Numba's reference counting a kernel compiles faster; its caller allocates for it.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_SOURCES = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled entry point. Numba can cache neither code in a zip nor on a read-only disk."""
    # The cache watches only a function's own file, so the name says which helpers it was built on.
    function.__qualname__ += f"_{zlib.crc32(_SOURCES):x}"
    try:
        return numba.njit(function, cache=bool(_SOURCES), **_OPTIONS)
    except RuntimeError:
        return numba.njit(function, **_OPTIONS)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels to call."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def floats(values: Any) -> np.ndarray:
    """The one array type that kernels are compiled for: float32, contiguous, writable."""
    return np.require(values, np.float32, ["C", "W"])


def integers(values: Any) -> np.ndarray:
    return np.require(values, np.int32, ["C", "W"])


def structure(matrix: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Row starts and column indices, unsigned so that indexing needs no check for negatives."""
    return integers(matrix.indptr).view(np.uint32), integers(matrix.indices).view(np.uint32)


@helper
def position(starts: Any, columns: Any, row: int, column: int) -> Any:
    """Where a sorted sparse matrix has this entry, or -1."""
    low, size = np.int64(starts[row]), np.int64(starts[row + 1] - starts[row])
    while size > 1:
        half = size >> 1
        low += half * (columns[np.uint64(low + half)] <= column)
        size -= half
    return low if size and columns[low] == column else -1
