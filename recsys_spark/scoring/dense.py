"""Scores that are dot products of vectors. Biases are extra columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import csr, per_entry, where
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.dense import ItemVectors, dense_top, pair_dots
from recsys_spark.kernels.lists import RankedLists

ItemRanges = Sequence[tuple[int, Any]]
"""A row for every item, as (index of the first item, rows). A whole matrix is [(0, matrix)]."""


@dataclass
class DenseScorer:
    rows: np.ndarray
    """float32 (rows, width). A zero vector stands for a row that the model cannot score."""
    items: Sequence[ItemVectors]

    def only(self, rows: np.ndarray) -> Self:
        return replace(self, rows=self.rows[rows])

    def top(self, allowed: CandidateFilter, k: int) -> RankedLists:
        return dense_top(self.rows, self.items, allowed, k)

    def score(self, pairs: csr_array) -> np.ndarray:
        ranges = [(each.first, each.vectors) for each in self.items]
        dots = by_range(pairs, ranges, lambda some, items: pair_dots(some, self.rows, items))
        return np.where(per_entry(pairs, self._can_score), dots, np.nan)

    @cached_property
    def _can_score(self) -> np.ndarray:
        return np.asarray(self.rows.any(axis=1))


def by_range(
    pairs: csr_array, items: ItemRanges, score: Callable[[csr_array, Any], np.ndarray]
) -> np.ndarray:
    """A value for each pair, from `score(the pairs in a range, the rows of that range)`."""
    values = np.zeros(pairs.nnz, np.float32)
    for first, rows in items:
        inside = (pairs.indices >= first) & (pairs.indices < first + rows.shape[0])
        some = where(pairs, inside)
        values[inside] = score(
            csr(some.data, some.indices - first, some.indptr, rows.shape[0]), rows
        )
    return values
