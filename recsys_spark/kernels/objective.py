"""The least-squares problem of one side of a factorization, given the other side.

A vector is [factors, user slot, item slot, padding]. With biases, a user holds (their bias, 1) in
the slots and an item holds (1, its bias), so that a plain dot product adds both.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import aligned_zeros, lengths, padded
from recsys_spark.kernels.hashing import uniform
from recsys_spark.kernels.solve import solve_rows

CONVERGED = 50
"""More conjugate-gradient steps than a row needs to reach the solver's tolerance."""


@dataclass(frozen=True)
class Objective:
    rank: int
    ridge: float
    ridge_per_entry: float = 0.0
    confidence: float | None = None
    """Implicit feedback (Hu, Koren and Volinsky 2008): every cell has target 0 and weight 1, but an
    entry v has target 1 and weight 1 + confidence v. None means ratings, with biases."""
    mean: float = 0.0
    spread: float = 1.0
    """Ratings are standardised, so that settings carry over to any scale."""
    bias_ridge: float = 5.0

    @property
    def biased(self) -> bool:
        return self.confidence is None

    @property
    def width(self) -> int:
        return padded(self.rank + 2 * self.biased)

    def blank(self, count: int, *, users: bool) -> np.ndarray:
        vectors = aligned_zeros((count, self.width))
        if self.biased:
            vectors[:, self.rank + users] = 1
        return vectors

    def random(self, keys: np.ndarray, seed: int, size: float, *, users: bool) -> np.ndarray:
        """Vectors whose factors have about the length `size`."""
        vectors = self.blank(len(keys), users=users)
        vectors[:, : self.rank] = uniform(keys, self.rank, 2 * seed + users) * size / self.rank**0.5
        return vectors

    def solve(
        self,
        matrix: csr_array,
        table: np.ndarray,
        start: np.ndarray | None,
        gram: np.ndarray,
        *,
        users: bool,
        steps: int,
    ) -> np.ndarray:
        """The vectors of the matrix's rows. `gram` is Y'Y over the whole other side."""
        counts = lengths(matrix)
        free = np.arange(self.rank)
        if self.confidence is None:
            free = np.append(free, self.rank + (not users))
            weights = np.ones(matrix.nnz, np.float32)
            targets = (matrix.data - np.float32(self.mean)) / np.float32(self.spread)
            shared = np.diag(
                np.where(np.arange(self.width) < self.rank, self.ridge, self.bias_ridge)
            )
            # A row of 50 entries: the count of the other side is in the slot that it holds at 1.
            typical = shared + 50 * gram / max(gram[free[-1], free[-1]], 1)
            typical += 50 * self.ridge_per_entry * np.eye(self.width)
        else:
            weights = matrix.data * np.float32(self.confidence)
            targets = weights + 1
            shared = gram + self.ridge * np.eye(self.width)
            typical = shared + self.ridge_per_entry * np.eye(self.width)
        preconditioner = np.zeros((self.width, self.width))
        preconditioner[np.ix_(free, free)] = np.linalg.pinv(
            typical[np.ix_(free, free)], hermitian=True
        )
        blank = self.blank(len(counts), users=users)
        if start is not None:
            np.copyto(blank, start, where=(counts > 0)[:, None])
        return solve_rows(
            matrix, table, blank, weights=weights, targets=targets, shared=shared,
            ridge=self.ridge_per_entry * counts, preconditioner=preconditioner, steps=steps,
        )  # fmt: skip

    def for_scoring(self, users: np.ndarray, matrix: csr_array) -> np.ndarray:
        """User vectors whose dot products are on the ratings' own scale; zero with no history."""
        if self.biased:
            users = users * np.float32(self.spread)
            users[:, self.rank] += self.mean
            users[lengths(matrix) == 0] = 0
        return users


def gram(vectors: np.ndarray) -> np.ndarray:
    """Y'Y, summed in float64 over runs that are short enough for float32."""
    total = np.zeros((vectors.shape[1],) * 2)
    for first in range(0, len(vectors), 4096):
        run = vectors[first : first + 4096]
        total += run.T @ run
    return total
