"""From a scorer to tables of lists: seen items, top-k, the fallback and the ids, written once."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.data.audience import Audience
from recsys_spark.data.history import History
from recsys_spark.kernels.arrays import identity_rows, union
from recsys_spark.kernels.lists import Lists
from recsys_spark.kernels.topk import dense_top
from recsys_spark.runtime.blocks import Blocks, Shared
from recsys_spark.schema import FALLBACK, ITEM, RANK, SCORE, SIMILAR_ITEM, SOURCE, USER
from recsys_spark.scorers.protocol import Scorer


def recommendations(
    scorer: Scorer,
    audience: Audience,
    catalogue: Shared[pa.Array],
    popularity: Shared[np.ndarray],
    k: int,
    source: str,
) -> Blocks[pa.Table]:
    """user_id, item_id, rank, score, source"""

    def finish(lists: Lists, history: History, ids: pa.Array, counts: np.ndarray) -> pa.Table:
        own = lists.filled
        lists = _fill(lists, history.seen, counts)
        sources = pa.array([FALLBACK, source]).take(own[lists.filled].astype(np.int8))
        return _table(lists, history.ids, ids, [USER, ITEM]).append_column(SOURCE, sources)

    top = scorer.top(audience.seen, min(k, len(catalogue.value)))
    return top.map(finish, audience.histories, catalogue, popularity)


def similar_items(
    scorer: Scorer, bounds: np.ndarray, catalogue: Shared[pa.Array], numbers: Blocks[int], k: int
) -> Blocks[pa.Table]:
    """item_id, similar_item_id, rank, score; from a scorer whose rows are the item blocks."""

    def finish(lists: Lists, number: int, ids: pa.Array) -> pa.Table:
        return _table(lists, ids[int(bounds[number]) :], ids, [ITEM, SIMILAR_ITEM])

    top = scorer.top(themselves(numbers, bounds), min(k, len(catalogue.value)))
    return top.map(finish, numbers, catalogue)


def themselves(numbers: Blocks[int], bounds: np.ndarray) -> Blocks[csr_array]:
    """The identity matrix in blocks."""
    return numbers.map(lambda b: identity_rows(bounds[b], bounds[b + 1], bounds[-1]))


def _fill(lists: Lists, seen: csr_array, popularity: np.ndarray) -> Lists:
    """Complete short lists with popular items, scored below zero and below the list's own."""
    short = np.flatnonzero(~lists.filled[:, -1])
    if not len(short):
        return lists
    own, k = Lists(lists.items[short], lists.scores[short]), lists.items.shape[1]
    hidden = union(seen[short], own.matrix(seen.shape[1]))
    extra = dense_top(np.ones((len(short), 1), np.float32), [(0, popularity[:, None])], hidden, k)
    last = np.where(own.filled, own.scores, 0).min(axis=1, initial=0)[:, None]
    below = last - (1 - last) * (1 - extra.scores / (popularity.max() + 1))
    places = np.maximum(np.arange(k) - own.filled.sum(axis=1)[:, None], 0)
    full = Lists(lists.items.copy(), lists.scores.copy())
    full.items[short] = np.where(own.filled, own.items, np.take_along_axis(extra.items, places, 1))
    full.scores[short] = np.where(own.filled, own.scores, np.take_along_axis(below, places, 1))
    return full


def _table(lists: Lists, row_ids: pa.Array, item_ids: pa.Array, names: list[str]) -> pa.Table:
    filled = lists.filled
    rows, places = np.nonzero(filled)
    columns = [row_ids.take(rows), item_ids.take(lists.items[filled])]
    numbers = [(places + 1).astype(np.int32), lists.scores[filled]]
    return pa.table(columns + numbers, names=[*names, RANK, SCORE])
