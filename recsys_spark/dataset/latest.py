"""Each user's latest items, for people to look at."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.dataset.history import History
from recsys_spark.kernels.arrays import entry_rows, lengths, with_values
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.hashing import id_keys
from recsys_spark.kernels.sparse import best_of
from recsys_spark.schema import ITEM, RATING, USER

LENGTH = 15
_USERS_PER_CELL = 10_000


def latest_items(history: History) -> pa.Table:
    """A row per user: user_id as text, the count of their `items`, and lists of up to LENGTH.

    Those are of item indices and any `age` and `rating`, the newest first. Without times, the first
    are those that the user took most of.
    """
    seen, ages = history.seen, history.columns.get("age")
    order = seen.data if ages is None else -ages
    everything = CandidateFilter(csr_array(seen.shape))
    kept = best_of(with_values(seen, order), everything, LENGTH).pairs(seen.shape[1])
    numbered = csr_array(
        (np.arange(seen.nnz, dtype=np.int32), seen.indices, seen.indptr), seen.shape
    )
    entries = numbered[entry_rows(kept), kept.indices] if kept.nnz else kept.indices
    columns = {ITEM: seen.indices} | {
        n: c for n, c in history.columns.items() if n in ("age", RATING)
    }
    lists = {n: pa.ListArray.from_arrays(kept.indptr, c[entries]) for n, c in columns.items()}
    return pa.table({USER: history.ids.cast(pa.string()), "items": lengths(seen)} | lists)


def as_cells(history: History) -> pa.Table:
    """`latest_items` in compressed pieces, which Spark writes far faster than it would rows.

    `first` and `last` bound the hashes of a piece's users, shifted by a bit to fit an int64.
    """
    table, keys = latest_items(history), (id_keys(history.ids) >> np.uint64(1)).astype(np.int64)
    cells: dict[str, list[object]] = {"first": [], "last": [], "rows": []}
    for at in range(0, len(table), _USERS_PER_CELL):
        content, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(content, table.schema, options=options) as stream:
            stream.write_table(table.slice(at, _USERS_PER_CELL))
        cells["first"].append(keys[at : at + _USERS_PER_CELL].min())
        cells["last"].append(keys[at : at + _USERS_PER_CELL].max())
        cells["rows"].append(content.getvalue().to_pybytes())
    return pa.table(cells)
