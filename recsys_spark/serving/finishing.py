"""Completes a block's lists: the fallback after a model's own items, and pinned items before."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark import schema
from recsys_spark.kernels.arrays import csr
from recsys_spark.kernels.candidate_filter import CandidateFilter, ItemRules
from recsys_spark.kernels.dense import ItemVectors, dense_top
from recsys_spark.kernels.formula import ScoreFormula
from recsys_spark.kernels.lists import EMPTY, RankedLists
from recsys_spark.kernels.sparse import best_of, sparse_top

_NAMES = [
    "id",
    schema.ITEM,
    schema.RANK,
    schema.SCORE,
    schema.SOURCE,
    schema.REASON_MODEL,
    schema.REASON_ITEM,
]
OWN, FILLED, PINNED = range(3)
# An Arrow array of strings holds 2 GiB, which is this many of the longest ids.
_CHUNK_ROWS = 200_000


@dataclass
class Fallback:
    overall: ItemVectors
    """Each item's popularity, from `as_vectors`."""
    by_group: csr_array
    """Groups by items: popularity within each, such as within a segment of users."""
    groups: csr_array | None = None
    """A block's rows by groups."""


def as_vectors(popularity: np.ndarray) -> ItemVectors:
    """A single column up to 1. It is above 0, so that any item can fill a list."""
    column = popularity / max(popularity.max(), 1e-30) + 1e-15
    return ItemVectors(0, column.astype(np.float32)[:, None])


@dataclass
class ServedLists:
    """Lists, and for each place where its item came from and the codes of its reason."""

    lists: RankedLists
    origins: np.ndarray
    reasons: list[np.ndarray]
    """int (rows, k), with -1 for none."""

    @staticmethod
    def of(lists: RankedLists, reasons: list[np.ndarray]) -> ServedLists:
        return ServedLists(lists, np.full(lists.items.shape, OWN, np.int8), reasons)

    def fill(self, filters: CandidateFilter, fallback: Fallback) -> ServedLists:
        """Complete short lists with what is popular in the row's groups, then overall."""
        if self.lists.filled.all():
            return self
        k, groups = self.lists.items.shape[1], fallback.groups
        if groups is not None and fallback.by_group.nnz:
            self._extend(
                filters,
                lambda rows, within, own: sparse_top(
                    groups[rows], fallback.by_group, within, k, ScoreFormula(), earlier=own
                ),
            )
        self._extend(
            filters,
            lambda rows, within, own: dense_top(
                np.ones((len(rows), 1), np.float32), [fallback.overall], within, k, own
            ),
        )
        return self

    def pin(self, filters: CandidateFilter, pins: np.ndarray) -> ServedLists:
        """Put first those of these items that each user may get, with scores above the rest."""
        eligible = replace(filters, rules=ItemRules(filters.rules.eligible))
        pinned = best_of(pins_for(filters, pins), eligible, len(pins))
        lists, k = self.lists, self.lists.items.shape[1]
        top = np.maximum(lists.scores[:, :1], 0)
        scores = top + (1 + top) * np.arange(pinned.items.shape[1], 0, -1, dtype=np.float32)
        order = np.argsort(~np.hstack([pinned.filled, lists.filled]), axis=1, kind="stable")[:, :k]

        def pins_first(first: np.ndarray | int, rest: np.ndarray) -> np.ndarray:
            front = np.broadcast_to(first, pinned.items.shape).astype(rest.dtype)
            return np.take_along_axis(np.hstack([front, rest]), order, 1)

        self.lists = RankedLists(
            pins_first(pinned.items, lists.items), pins_first(scores, lists.scores)
        )
        self.origins = pins_first(PINNED, self.origins)
        self.reasons = [pins_first(EMPTY, column) for column in self.reasons]
        return self

    def _extend(
        self,
        filters: CandidateFilter,
        top: Callable[[np.ndarray, CandidateFilter, RankedLists], RankedLists],
    ) -> None:
        """Added items score below zero and below those before them, so scores fall with rank."""
        short = np.flatnonzero(~self.lists.filled[:, -1])
        if not len(short):
            return
        own = self.lists.rows(short)
        first = RankedLists(own.items, np.where(own.filled, np.inf, own.scores))
        more = top(
            short, filters.rows(short).excluding(own.matrix(filters.excluded.shape[1])), first
        )
        added = more.filled & ~own.filled
        last = np.where(own.filled, own.scores, 0).min(axis=1, initial=0)[:, None]
        below = last - (1 - last) / (1 + np.where(added, more.scores, 0))
        self.lists.items[short] = np.where(added, more.items, own.items)
        self.lists.scores[short] = np.where(added, below, own.scores)
        self.origins[short] = np.where(added, FILLED, self.origins[short])


def pins_for(filters: CandidateFilter, pins: np.ndarray) -> csr_array:
    """The same items in every row, with values that fall in their order."""
    rows, order = filters.excluded.shape[0], np.argsort(pins)
    values, starts = np.tile(len(pins) - order, rows), np.arange(rows + 1) * len(pins)
    return csr(values, np.tile(pins[order], rows), starts, filters.excluded.shape[1])


def as_table(
    lists: RankedLists,
    row_ids: pa.Array,
    item_ids: pa.Array,
    more: list[tuple[pa.Array, np.ndarray]],
) -> pa.Table:
    """Row id, item id, rank, score; then `names[codes]` for each pair in `more`, null for -1."""
    filled = lists.filled
    rows, places = np.nonzero(filled)
    columns = [_take(row_ids, rows), _take(item_ids, lists.items[filled])]
    columns += [(places + 1).astype(np.int32), lists.scores[filled]]
    columns += [_take(names, pa.array(at[filled], mask=at[filled] < 0)) for names, at in more]
    return pa.table(columns, names=_NAMES[: len(columns)])


def vector_table(ids: pa.Array, vectors: np.ndarray) -> pa.Table:
    """An id and a list of floats for each vector that is not zero."""
    known = vectors.any(axis=1)
    kept = np.ascontiguousarray(vectors[known], np.float32)
    lists = pa.FixedSizeListArray.from_arrays(kept.reshape(-1), kept.shape[1])
    return pa.table({"id": ids.filter(known), schema.VECTOR: lists})


def _take(values: pa.Array, indices: np.ndarray | pa.Array) -> pa.ChunkedArray:
    starts = range(0, max(len(indices), 1), _CHUNK_ROWS)
    return pa.chunked_array([values.take(indices[at : at + _CHUNK_ROWS]) for at in starts])
