"""Small NumPy routines on dense and CSR blocks. An entry is a stored value, even if it is 0."""

import ctypes
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
import numpy.typing as npt
from scipy.sparse import csr_array, hstack

type Rows = np.ndarray | csr_array
"""Consecutive rows of a matrix, dense or sparse."""

ALIGNMENT = 64
"""The bytes in a cache line."""


def padded(width: int) -> int:
    """The next width at which float32 rows fill whole cache lines."""
    return -(-width // 16) * 16


def aligned_zeros(shape: tuple[int, ...], dtype: npt.DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(math.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def stack(parts: Sequence[Rows]) -> Rows:
    """The parts one above the other. A dense result is a copy that starts on a cache line."""
    if not isinstance(parts[0], np.ndarray):
        matrices = cast(Sequence[csr_array], parts)
        values = np.concatenate([part.data for part in matrices])
        columns = np.concatenate([part.indices for part in matrices])
        starts = starts_of(np.concatenate([lengths(part) for part in matrices]))
        return csr(values, columns, starts, parts[0].shape[1])
    whole = aligned_zeros((sum(len(part) for part in parts), *parts[0].shape[1:]), parts[0].dtype)
    return np.concatenate(parts, out=whole)


def side_by_side(parts: Sequence[csr_array]) -> csr_array:
    return parts[0] if len(parts) == 1 else csr_array(hstack(parts, format="csr"))


def csr(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int) -> csr_array:
    """A float32 matrix with int32 indices. Zero values are kept, since a rating can be 0."""
    # SciPy's constructor checks its arguments, which for one row takes longer than most kernels.
    matrix = csr_array.__new__(csr_array)
    matrix.data, matrix.indices = np.asarray(values, np.float32), np.asarray(columns, np.int32)
    matrix.indptr = starts.astype(np.int32)
    matrix._shape, matrix.maxprint = (len(starts) - 1, int(width)), 50
    assert len(matrix.data) == len(matrix.indices) == starts[-1]
    return matrix


def csr_of(matrix: Rows) -> csr_array:
    """Any dense or sparse matrix in the types of `csr`."""
    sparse = csr_array(matrix)
    return csr(sparse.data, sparse.indices, sparse.indptr, sparse.shape[1])


def starts_of(counts: np.ndarray | Sequence[int]) -> np.ndarray:
    """[0, a, a + b, ...] for counts [a, b, ...]."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=starts[1:])
    return starts


def lengths(matrix: csr_array) -> np.ndarray:
    """The number of entries in each row."""
    return np.asarray(matrix.indptr[1:] - matrix.indptr[:-1])


def per_entry(matrix: csr_array, per_row: npt.ArrayLike) -> np.ndarray:
    """Each row's number, repeated for each of the row's entries."""
    return np.repeat(per_row, lengths(matrix))


def entry_rows(matrix: csr_array) -> np.ndarray:
    """The row of each entry."""
    return per_entry(matrix, np.arange(matrix.shape[0]))


def scaled_rows(matrix: csr_array, factors: np.ndarray) -> csr_array:
    return with_values(matrix, matrix.data * per_entry(matrix, factors))


def row_sums(matrix: csr_array, values: np.ndarray) -> np.ndarray:
    """The float64 sum in each row of `values`, which has one number per entry."""
    sums = np.zeros(matrix.shape[0])
    filled = lengths(matrix) > 0
    sums[filled] = np.add.reduceat(values, matrix.indptr[:-1][filled], dtype=np.float64)
    return sums


def row_maxima(matrix: csr_array) -> np.ndarray:
    """The largest entry of each row; 0 for an empty row."""
    maxima = np.zeros(matrix.shape[0], np.float32)
    filled = lengths(matrix) > 0
    maxima[filled] = np.maximum.reduceat(matrix.data, matrix.indptr[:-1][filled])
    return maxima


def row_means(matrix: csr_array) -> np.ndarray:
    """The mean of each row's entries; 0 for an empty row."""
    return row_sums(matrix, matrix.data) / np.maximum(lengths(matrix), 1)


def centred(matrix: csr_array) -> csr_array:
    """Each entry minus the mean of its row's entries."""
    return with_values(matrix, matrix.data - per_entry(matrix, row_means(matrix)))


def interleave_columns(matrix: csr_array, copies: np.ndarray, count: int) -> csr_array:
    """Make `count` copies of each column, and move row r's entries to copy `copies[r]`."""
    columns = matrix.indices * count + per_entry(matrix, copies)
    return csr(matrix.data, columns, matrix.indptr, matrix.shape[1] * count)


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    return csr(values, matrix.indices, matrix.indptr, matrix.shape[1])


def where(matrix: csr_array, keep: np.ndarray) -> csr_array:
    """The entries at which `keep` is true."""
    if keep.all():
        return matrix
    starts = starts_of(keep)[matrix.indptr]
    return csr(matrix.data[keep], matrix.indices[keep], starts, matrix.shape[1])


def only_rows(matrix: csr_array, first: int, last: int) -> csr_array:
    """The matrix with no entries outside the rows first:last. Its shape stays the same."""
    start, stop = matrix.indptr[first], matrix.indptr[last]
    starts = matrix.indptr.clip(start, stop) - start
    return csr(matrix.data[start:stop], matrix.indices[start:stop], starts, matrix.shape[1])


class Tile(NamedTuple):
    """One of `among` disjoint sets of a matrix's columns. A hash assigns each column to one."""

    number: int = 0
    among: int = 1

    def has(self, columns: np.ndarray) -> np.ndarray:
        # A 16-bit multiplicative hash, which is then scaled to the number of tiles.
        hashes = columns.astype(np.uint32) * np.uint32(0x9E3779B1) >> np.uint32(16)
        return hashes * np.uint32(self.among) >> np.uint32(16) == self.number

    def of(self, matrix: csr_array) -> csr_array:
        """The matrix without the entries of other tiles. Its shape stays the same."""
        return where(matrix, self.has(matrix.indices))


WHOLE = Tile()


def identity_rows(first: int, last: int, width: int) -> csr_array:
    """Rows first:last of the identity matrix with `width` columns."""
    return csr(np.ones(last - first), np.arange(first, last), np.arange(last - first + 1), width)


def balanced_bounds(work: np.ndarray, count: int) -> np.ndarray:
    """The `count` + 1 bounds that split rows into ranges of about equal total `work`."""
    total = starts_of(work)
    inner = np.searchsorted(total, total[-1] * np.arange(1, count) / count)
    return np.concatenate([[0], inner, [len(work)]])


def group_rows(groups: np.ndarray, count: int) -> list[np.ndarray]:
    """For each number below `count`, the ascending positions at which `groups` holds it."""
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    starts = starts_of(np.bincount(groups, minlength=count))
    return [order[first:last] for first, last in pairwise(starts)]


def sort_with_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable sort and argsort of int64 keys that are not negative. It may overwrite `keys`.

    Keys that carry their own position in their low bits sort several times faster.
    """
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.sort(keys), np.argsort(keys, kind="stable")
    keys <<= bits
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    order = keys & (1 << bits) - 1
    keys >>= bits
    return keys, order


def compact_columns(matrix: csr_array) -> tuple[csr_array, np.ndarray]:
    """The matrix without its empty columns, and the ascending indices of the others.

    Time and memory follow the entries, however wide the matrix is.
    """
    if matrix.shape[1] <= 4 * matrix.nnz:
        is_used = np.zeros(matrix.shape[1], bool)
        is_used[matrix.indices] = True
        used = np.flatnonzero(is_used)
        numbers = (np.cumsum(is_used, dtype=np.int32) - 1)[matrix.indices]
    else:
        columns, order = sort_with_order(matrix.indices.astype(np.int64))
        is_first = np.diff(columns, prepend=-1) > 0
        used, numbers = columns[is_first], np.empty(matrix.nnz, np.int32)
        numbers[order] = np.cumsum(is_first, dtype=np.int32) - 1
    return csr(matrix.data, numbers, matrix.indptr, len(used)), used


def referred_rows(matrix: csr_array, rows: np.ndarray) -> tuple[csr_array, np.ndarray]:
    """The two sides of matrix @ rows, without the rows that it does not use if those are many."""
    if matrix.nnz >= len(rows):
        return matrix, rows
    compact, used = compact_columns(matrix)
    return compact, rows[used]


def by_block(indices: np.ndarray, bounds: np.ndarray) -> list[np.ndarray]:
    """The positions of the indices that fall in each block. An index of -1 is in none."""
    return group_rows(np.searchsorted(bounds, indices, "right"), len(bounds))[1:]


def column_sums(matrix: csr_array, values: np.ndarray | None = None) -> np.ndarray:
    """The float64 sum in each column of `values`, which has one number per entry: 1 by default."""
    return np.bincount(matrix.indices, values, matrix.shape[1]).astype(np.float64)


def entries_of(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of these rows' entries, and where each row starts among them. -1 is empty."""
    counts = np.where(rows < 0, 0, starts[rows + 1] - starts[rows])
    new_starts = starts_of(counts)
    shifts = np.repeat(starts[rows] - new_starts[:-1], counts)
    return np.arange(new_starts[-1]) + shifts, new_starts


def positions_in_sorted(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """The position of each value in a sorted array, or -1."""
    if not len(ascending):
        return np.full(len(values), -1)
    places = np.searchsorted(ascending, values).clip(max=len(ascending) - 1)
    return np.where(ascending[places] == values, places, -1)


def locate(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The position of each (row, column) among a sorted matrix's entries, or -1."""
    stored = entry_rows(matrix) * matrix.shape[1] + matrix.indices
    asked = rows.astype(np.int64) * matrix.shape[1] + columns
    return np.where((rows >= 0) & (columns >= 0), positions_in_sorted(asked, stored), -1)


def values_at(matrix: csr_array, pairs: csr_array) -> np.ndarray:
    """A sorted matrix's value at each entry of `pairs`; 0 where it has none."""
    return np.append(matrix.data, np.float32(0))[locate(matrix, entry_rows(pairs), pairs.indices)]


def union(first: csr_array, second: csr_array) -> csr_array:
    """A matrix with an entry wherever either has one."""
    return with_values(first, np.ones(first.nnz)) + with_values(second, np.ones(second.nnz))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Dense rows scaled to length 1. A zero row stays zero."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return (rows / np.where(norms > 0, norms, 1)).astype(np.float32, order="C")
