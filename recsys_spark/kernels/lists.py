"""The top-k list of each row of a block."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import csr, starts_of

EMPTY = -1


@dataclass
class RankedLists:
    """Best first, ties to the smaller index. A short list ends in `EMPTY` with score -inf."""

    items: np.ndarray
    """int32 (rows, k)"""
    scores: np.ndarray
    """float32 (rows, k)"""
    credit: np.ndarray | None = None
    """int (rows, k): in an explained blend, the member that contributed most."""

    @classmethod
    def empty(cls, rows: int, k: int) -> RankedLists:
        items, scores = np.empty((rows, k), np.int32), np.empty((rows, k), np.float32)
        items[:], scores[:] = EMPTY, -np.inf
        return cls(items, scores)

    @property
    def filled(self) -> np.ndarray:
        return self.items != EMPTY

    def rows(self, chosen: np.ndarray) -> RankedLists:
        return RankedLists(self.items[chosen], self.scores[chosen])

    def above(self, score: float) -> RankedLists:
        """The lists without the items that score this or less."""
        kept = self.scores > score
        return RankedLists(
            np.where(kept, self.items, EMPTY), np.where(kept, self.scores, -np.inf), self.credit
        )

    def pairs(self, width: int) -> csr_array:
        """The scores as a sparse matrix whose rows keep the lists' order."""
        filled = self.filled
        return csr(self.scores[filled], self.items[filled], starts_of(filled.sum(axis=1)), width)

    def matrix(self, width: int) -> csr_array:
        """The scores as a sparse matrix with sorted rows."""
        matrix = self.pairs(width)
        matrix.sort_indices()
        return matrix
