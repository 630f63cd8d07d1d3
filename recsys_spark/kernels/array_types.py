"""The types of what compiled code takes. Every array that it gets is C-contiguous and writable.

Numba does not read annotations. It compiles a kernel again for each new combination of dtypes and
flags, so callers convert their arrays to these types with the functions of `jit`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
type Integers = NDArray[np.int32]
type Indices = NDArray[np.uint32]
"""Unsigned, so that indexing with them needs no check for negative numbers."""
type Bits = NDArray[np.uint8]
"""Eight flags in each element, the first in its lowest bit."""
type RowArray = NDArray[np.void]
"""A float32 (n, width) matrix viewed as n elements, each a whole row. See `simd.as_rows`."""
type Keys = NDArray[np.uint64]
"""Hashes."""

type Float = float | np.float32
type Index = int | np.integer


class Pattern(NamedTuple):
    """Where a CSR matrix has entries: those of row r are at starts[r]:starts[r + 1]."""

    starts: Indices
    """(rows + 1,)"""
    columns: Indices
    """(entries,)"""


class Csr(NamedTuple):
    """A `Pattern` with a value for each entry."""

    starts: Indices
    columns: Indices
    values: Floats
