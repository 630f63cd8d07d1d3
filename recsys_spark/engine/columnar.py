"""Converts a matrix's rows, dense or CSR, to and from the Arrow columns of a saved model."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.kernels.arrays import Rows, csr, entries_of, starts_of

# An Arrow array holds 2 GiB, which is this many rows of the widest matrix.
_CHUNK_ROWS = 20_000


def describe(rows: Rows) -> dict[str, Any]:
    return {"width": int(rows.shape[1]), "sparse": not isinstance(rows, np.ndarray)}


def size(rows: Rows) -> int:
    """About how many bytes the rows take."""
    return int(rows.nbytes if isinstance(rows, np.ndarray) else 8 * (rows.nnz + rows.shape[0]))


def to_bytes(rows: Rows) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Each row's float32 values and its int32 columns, as bytes. Dense rows list no columns.

    Spark writes and reads such a cell at once, where it would take a list number by number.
    """
    if not isinstance(rows, np.ndarray):
        return _cells(rows.indptr, rows.data, "<f4"), _cells(rows.indptr, rows.indices, "<i4")
    numbers = np.arange(len(rows) + 1)
    return _cells(numbers * rows.shape[1], rows, "<f4"), _cells(0 * numbers, numbers[:0], "<i4")


def from_bytes(
    values: pa.ChunkedArray,
    columns: pa.ChunkedArray | None,
    rows: np.ndarray,
    width: int,
    moved: np.ndarray | None = None,
) -> Rows:
    """The matrix of the cells at the indices `rows`, where -1 gives a row of zeros.

    It is dense if there are no `columns`. Otherwise `moved` may give each column a new index.
    """
    starts, numbers = _numbers(values, "<f4")
    if columns is None:
        dense = np.zeros((len(rows), width), np.float32)
        if (rows >= 0).all():
            return np.take(numbers.reshape(-1, width), rows, 0, dense, "clip")
        dense[rows >= 0] = numbers.reshape(-1, width)[rows[rows >= 0]]
        return dense
    indices = _numbers(columns, "<i4")[1]
    if np.array_equal(rows, np.arange(len(values))):
        numbers, indices = numbers.copy(), indices.copy()  # Arrow's own are read-only.
    else:
        entries, starts = entries_of(starts, rows)
        numbers, indices = numbers[entries], indices[entries]
    matrix = csr(numbers, indices if moved is None else moved[indices], starts, width)
    matrix.sort_indices()
    return matrix


def to_cells(arrays: dict[str, np.ndarray]) -> pa.Table:
    """A row for each array, with its name and its bytes."""
    return pa.table({"name": list(arrays), "bytes": [array.tobytes() for array in arrays.values()]})


def from_cells(table: pa.Table) -> dict[str, bytes]:
    return dict(zip(*table.to_pydict().values(), strict=True))


def _cells(starts: np.ndarray, numbers: np.ndarray, dtype: str) -> pa.ChunkedArray:
    data = pa.py_buffer(np.ascontiguousarray(numbers, dtype).reshape(-1))
    chunks = []
    for first in range(0, len(starts) - 1, _CHUNK_ROWS):
        offsets = 4 * starts[first : first + _CHUNK_ROWS + 1].astype(np.int64)
        buffers = [None, pa.py_buffer((offsets - offsets[0]).astype(np.int32)), data[offsets[0] :]]
        chunks.append(pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers))
    return pa.chunked_array(chunks, pa.binary())


def _numbers(cells: pa.ChunkedArray, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell's numbers start, and all the numbers."""
    if pa.types.is_list(cells.type):  # As in format 1.
        lists = cells.combine_chunks()
        offsets = lists.offsets.to_numpy()
        return offsets - offsets[0], lists.flatten().to_numpy()
    joined = cells.cast(pa.large_binary()).combine_chunks()
    sizes = pc.binary_length(joined).to_numpy() // 4
    return starts_of(sizes), np.frombuffer(joined.buffers()[2] or b"", dtype, sizes.sum())
