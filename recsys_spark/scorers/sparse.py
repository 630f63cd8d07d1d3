"""Scores that are a sparse product. Pairs are summed and cut in the task, and never shuffled."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import Tile, lengths, per_entry
from recsys_spark.kernels.limits import Limits
from recsys_spark.kernels.lists import Lists
from recsys_spark.kernels.measure import Measure
from recsys_spark.kernels.sparse import row_pairs, sparse_pairs, sparse_top
from recsys_spark.runtime.blocks import Blocks
from recsys_spark.runtime.table import Table


@dataclass
class Sparse:
    """left @ right, under a measure that may use a number for each row and each column."""

    left: Blocks[csr_array]
    right: Table
    measure: Measure = field(default_factory=Measure)
    row_stats: Blocks[np.ndarray] | None = None
    column_stats: Table | None = None

    def top(self, limits: Blocks[Limits], k: int) -> Blocks[Lists]:
        measure = self.measure

        def best(
            so_far: Lists | None, tile: Tile, left: Any, right: Any, within: Limits, a: Any, b: Any
        ) -> Lists:
            return sparse_top(left, right, within, k, measure, a, b, so_far, tile)

        return self._fold(best, limits)

    def score(self, pairs: Blocks[csr_array]) -> Blocks[np.ndarray]:
        measure = self.measure

        def fill(so_far: Any, tile: Tile, left: Any, right: Any, at: Any, *stats: Any) -> Any:
            values = sparse_pairs(left, right, at, measure, *stats)
            return values if so_far is None else np.where(tile.has(at.indices), values, so_far)

        return self._fold(fill, pairs).map(_unless_empty, self.left, pairs)

    def _fold(self, function: Any, marked: Blocks[Any]) -> Blocks[Any]:
        nothing = self.left.number.map(lambda _: None)
        columns = self.column_stats.everywhere(self.left.count) if self.column_stats else nothing
        return self.right.fold(self.left, function, marked, self.row_stats or nothing, columns)


@dataclass
class SparseRows:
    """Scores given pairs from the rows of both sides, however common their columns are."""

    left: Blocks[csr_array]
    items: Table
    measure: Measure
    statistic: Callable[[csr_array], np.ndarray]

    def score(self, pairs: Blocks[csr_array]) -> Blocks[np.ndarray]:
        measure, statistic = self.measure, self.statistic

        def run(at: csr_array, items: csr_array, left: csr_array) -> np.ndarray:
            values = row_pairs(at, left, items, measure, statistic(left), statistic(items))
            return _unless_empty(values, left, at)

        return self.items.join(pairs, run, self.left)


def _unless_empty(values: np.ndarray, left: csr_array, pairs: csr_array) -> np.ndarray:
    return np.where(per_entry(pairs, lengths(left) > 0), values, np.nan)
