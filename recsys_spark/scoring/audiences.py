"""The best users for each of some items: within a block, and from the blocks' results."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.kernels.arrays import csr, entry_rows, group_rows
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.schema import ITEM, RANK, SCORE, USER
from recsys_spark.scoring.protocol import Scorer

_PAIRS_AT_ONCE = 1 << 22


def in_block(
    scorer: Scorer, allowed: CandidateFilter, ids: pa.Array, is_willing: np.ndarray,
    items: np.ndarray, n: int,
) -> pa.Table:  # fmt: skip
    """Each item's index with its best n of the users `ids`, and their scores."""
    (count, width), rules = allowed.excluded.shape, allowed.rules
    markets = np.full(count, -1) if allowed.markets is None else allowed.markets
    by_id = pc.sort_indices(ids).to_numpy().astype(int)
    found = [(items[:0], by_id[:0], np.zeros(0, np.float32))]
    step = max(_PAIRS_AT_ONCE // max(count, 1), 1)
    for first in range(0, len(items) if count else 0, step):
        some = items[first : first + step]
        starts = np.arange(count + 1) * len(some)
        pairs = csr(np.ones(starts[-1]), np.tile(some, count), starts, width)
        scores = scorer.score(pairs).reshape(count, len(some)).astype(np.float32)
        # A score of exactly 0 means that nothing links the user to the item.
        counts = (np.nan_to_num(scores) != 0) & is_willing[:, None]
        excluded = allowed.excluded[:, some]
        counts[entry_rows(excluded), excluded.indices] = False
        if len(rules.eligible):
            counts &= (rules.eligible[:, some >> 3] >> (some & 7) & 1).astype(bool)[markets]
        for item, column, valid in zip(some, scores.T, counts.T, strict=True):
            users = by_id[valid[by_id]]
            if len(users) > n:
                users = users[column[users] >= np.partition(column[users], -n)[-n]]
            users = users[np.argsort(-column[users], kind="stable")[:n]]
            found.append((np.full(len(users), item), users, column[users]))
    indices, users, scores = map(np.concatenate, zip(*found, strict=True))
    return pa.table({ITEM: indices, USER: ids.take(users), SCORE: scores})


def by_item(table: pa.Table, count: int) -> Iterator[tuple[int, pa.Table]]:
    """Deals the items into `count` groups."""
    return enumerate(map(table.take, group_rows(table[ITEM].to_numpy() % count, count)))


def merged(catalogue: pa.Array, tables: Iterable[pa.Table], n: int) -> pa.Table:
    """item_id, user_id, rank, score. Ties go to the smaller user id."""
    best = None
    for table in tables:
        best = table if best is None else pa.concat_tables([best, table])
        best = best.sort_by([(ITEM, "ascending"), (SCORE, "descending"), (USER, "ascending")])
        best = best.filter(_ranks(best) <= n)
    assert best is not None
    columns = catalogue.take(best[ITEM]), best[USER], _ranks(best), best[SCORE]
    return pa.table(columns, names=[ITEM, USER, RANK, SCORE])


def _ranks(in_order: pa.Table) -> np.ndarray:
    items = in_order[ITEM].to_numpy()
    return np.asarray(np.arange(len(items)) - np.searchsorted(items, items) + 1)
