"""Scores that are a sparse product. Pairs are summed and cut in the task, and never shuffled."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.lists import Lists
from recsys_spark.kernels.measure import Measure
from recsys_spark.kernels.topk import sparse_pairs, sparse_top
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

    def top(self, hidden: Blocks[csr_array], k: int) -> Blocks[Lists]:
        measure = self.measure
        return self._join(lambda a, b, skip, *s: sparse_top(a, b, skip, k, measure, *s), hidden)

    def score(self, pairs: Blocks[csr_array]) -> Blocks[np.ndarray]:
        measure = self.measure
        return self._join(lambda a, b, at, *s: sparse_pairs(a, b, at, measure, *s), pairs)

    def _join(self, function: Any, marked: Blocks[csr_array]) -> Blocks[Any]:
        nothing = self.left.number.map(lambda _: None)
        columns = self.column_stats.everywhere(self.left.count) if self.column_stats else nothing
        return self.right.join(self.left, function, marked, self.row_stats or nothing, columns)
