"""Compiles a kernel: serial, free of allocation, and cached on disk wherever that is possible."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from scipy.sparse import csr_array

# Without Numba's reference counting a kernel compiles faster; its caller allocates for it.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled entry point. Numba can cache neither code in a zip nor on a read-only disk."""
    try:
        return numba.njit(function, cache=Path(__file__).is_file(), **_OPTIONS)
    except RuntimeError:
        return numba.njit(function, **_OPTIONS)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels to call. Keep it in their file: the cache watches no other."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def floats(values: Any) -> np.ndarray:
    """The one array type that kernels are compiled for: float32, contiguous, writable."""
    return np.require(values, np.float32, ["C", "W"])


def structure(matrix: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Row starts and column indices, unsigned so that indexing needs no check for negatives."""
    starts, columns = (np.require(a, np.int32, ["C", "W"]) for a in (matrix.indptr, matrix.indices))
    return starts.view(np.uint32), columns.view(np.uint32)
