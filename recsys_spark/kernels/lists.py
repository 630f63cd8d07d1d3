"""The best k columns for each row of a block."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import csr, starts_of

EMPTY = -1


@dataclass
class Lists:
    """Best first, ties to the smaller index. A short list ends in `EMPTY` with score -inf."""

    items: np.ndarray
    """int32 (rows, k)"""
    scores: np.ndarray
    """float32 (rows, k)"""

    @classmethod
    def empty(cls, rows: int, k: int) -> Lists:
        return cls(np.full((rows, k), EMPTY, np.int32), np.full((rows, k), -np.inf, np.float32))

    @property
    def filled(self) -> np.ndarray:
        return self.items != EMPTY

    def matrix(self, width: int) -> csr_array:
        """The scores as a sparse matrix with sorted rows."""
        filled = self.filled
        matrix = csr(self.scores[filled], self.items[filled], starts_of(filled.sum(axis=1)), width)
        matrix.sort_indices()
        return matrix
