"""What happens to interactions before a sparse product turns them into similarities."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import lengths, per_entry, row_means, row_sums, where, with_values
from recsys_spark.kernels.hashing import mix

Weighting = Literal["none", "tfidf", "bm25"]
_K1, _B = 1.2, 0.75


@dataclass
class Weigher:
    """Reweights blocks of users by items, whichever of the two is being compared.

    The compared side plays the documents, and the other side their terms.
    """

    compare_users: bool
    center: bool
    """Subtract each term's mean."""
    weighting: Weighting
    users: int
    item_counts: np.ndarray
    item_means: np.ndarray

    def __call__(self, matrix: csr_array) -> csr_array:
        user_counts, values = lengths(matrix), matrix.data
        if self.center:
            values = values - self._sides(matrix, row_means(matrix), self.item_means)[1]
        if self.weighting != "none":
            size, frequency = self._sides(matrix, user_counts, self.item_counts)
            documents = self.users if self.compare_users else np.count_nonzero(self.item_counts)
            if self.weighting == "bm25":
                relative = size * documents / self.item_counts.sum()
                values = values * (_K1 + 1) / (abs(values) + _K1 * (1 - _B + _B * relative))
            values = values * (np.log((1 + documents) / (1 + frequency)) + 1)
        return with_values(matrix, values)

    def _sides(
        self, matrix: csr_array, per_user: np.ndarray, per_item: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each entry, its document's number and its term's."""
        both = per_entry(matrix, per_user), per_item[matrix.indices]
        return both if self.compare_users else both[::-1]


def ones(matrix: csr_array) -> csr_array:
    return with_values(matrix, np.ones(matrix.nnz, np.float32))


def squares(matrix: csr_array) -> np.ndarray:
    return row_sums(matrix, np.square(matrix.data))


def inverse(values: np.ndarray, power: float = 1.0) -> np.ndarray:
    """values ** -power, and 0 for 0."""
    return (np.where(values > 0, values, np.inf) ** -power * (values > 0)).astype(np.float32)


def shorten_rows(matrix: csr_array, limit: int, seed: int | None) -> csr_array:
    """At most `limit` entries in each row: a seeded sample or, with no seed, the largest in size.

    All samples prefer the same columns, so the sums of the columns that they keep stay whole.
    """
    keep = np.ones(matrix.nnz, bool)
    for row in np.flatnonzero(lengths(matrix) > limit):
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        priority = (
            -abs(matrix.data[entries]) if seed is None else mix(matrix.indices[entries], seed)
        )
        keep[entries.start + np.argsort(priority, kind="stable")[limit:]] = False
    return where(matrix, keep)
