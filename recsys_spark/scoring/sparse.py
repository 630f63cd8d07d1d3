"""Scores that are a sparse product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import Tile, lengths, per_entry
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.formula import ScoreFormula
from recsys_spark.kernels.lists import RankedLists
from recsys_spark.kernels.sparse import row_pairs, sparse_pairs, sparse_top
from recsys_spark.scoring.dense import ItemRanges, by_range


@dataclass
class SparseScorer:
    """Scores are left @ right, under a formula that may use a number per row and per column."""

    left: csr_array
    right: Sequence[tuple[Tile, csr_array]]
    """The right matrix in tiles of columns. A whole matrix is [(WHOLE, matrix)]."""
    formula: ScoreFormula = field(default_factory=ScoreFormula)
    row_stats: np.ndarray | None = None
    column_stats: np.ndarray | None = None

    def only(self, rows: np.ndarray) -> Self:
        stats = None if self.row_stats is None else self.row_stats[rows]
        return replace(self, left=self.left[rows], row_stats=stats)

    def top(self, allowed: CandidateFilter, k: int, best: RankedLists | None = None) -> RankedLists:
        """`best` has the lists from any tiles that came before these."""
        stats = self.row_stats, self.column_stats
        for tile, right in self.right:
            best = sparse_top(self.left, right, allowed, k, self.formula, *stats, best, tile)
        assert best is not None
        return best

    def score(self, pairs: csr_array) -> np.ndarray:
        values, stats = np.zeros(pairs.nnz, np.float32), (self.row_stats, self.column_stats)
        for tile, right in self.right:
            found = sparse_pairs(self.left, right, pairs, self.formula, *stats)
            values = np.where(tile.has(pairs.indices), found, values)
        return _unless_empty(values, self.left, pairs)


@dataclass
class SparsePairScorer:
    """Scores given pairs by comparing their two rows, at a cost that follows only the pairs."""

    left: csr_array
    items: ItemRanges
    formula: ScoreFormula
    statistic: Callable[[csr_array], np.ndarray]
    """Gives the number per row that the formula needs."""

    def only(self, rows: np.ndarray) -> Self:
        return replace(self, left=self.left[rows])

    def score(self, pairs: csr_array) -> np.ndarray:
        row_stats = self.statistic(self.left)

        def compare(some: csr_array, items: csr_array) -> np.ndarray:
            return row_pairs(some, self.left, items, self.formula, row_stats, self.statistic(items))

        return _unless_empty(by_range(pairs, self.items, compare), self.left, pairs)


def _unless_empty(values: np.ndarray, left: csr_array, pairs: csr_array) -> np.ndarray:
    """NaN for the pairs of a row that has no entry in `left`."""
    return np.where(per_entry(pairs, lengths(left) > 0), values, np.nan)
