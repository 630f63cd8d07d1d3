"""Prepares the feature vectors of items and users for content-based similarity."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels import arrays
from recsys_spark.kernels.weighting import inverse, shorten_rows, squares

Statistic = Callable[[csr_array], np.ndarray]
"""Gives a number for each row, which a `ScoreFormula` uses as its row or column statistic."""
_ENTRIES_AT_ONCE = 100_000


def inverse_norms(matrix: csr_array) -> np.ndarray:
    return inverse(squares(matrix), 0.5)


def unchanged(matrix: csr_array) -> np.ndarray:
    """The statistic that leaves a dot product as it is."""
    return np.ones(matrix.shape[0], np.float32)


def profiles(opinion: csr_array, items: csr_array, keep: int) -> csr_array:
    """Each user's sum of unit item vectors, weighted by opinion, with its `keep` largest features.

    `opinion` is (users, items), and `items` is (items, features).
    """
    directions = arrays.scaled_rows(items, inverse_norms(items))
    # A few users at a time, since a profile can have very many features before it is shortened.
    bounds = arrays.balanced_bounds(arrays.lengths(opinion), 1 + opinion.nnz // _ENTRIES_AT_ONCE)
    parts = (csr_array(opinion[first:last] @ directions) for first, last in pairwise(bounds))
    return arrays.stack([shorten_rows(part.sorted_indices(), keep, None) for part in parts])


def for_pearson(matrix: csr_array, sign: int) -> csr_array:
    """Rows such that one of `sign` 1 times one of `sign` -1 is their correlation over all columns.

    Centring would make a row dense. But over n columns, the dot product of two centred rows is
    x . y - sum(x) sum(y) / n, so one more column that holds sign * sum / sqrt(n) does the same.
    """
    offsets = arrays.row_sums(matrix, matrix.data) / matrix.shape[1] ** 0.5
    raw_squares = squares(matrix)
    centred_squares = raw_squares - offsets**2
    # Rounding leaves a constant row a tiny variance, which must count as none.
    centred_squares = np.where(centred_squares > 1e-5 * raw_squares, centred_squares, 0)
    wider = arrays.side_by_side([matrix, csr_array(np.float32(sign * offsets[:, None]))])
    return arrays.scaled_rows(wider, inverse(centred_squares, 0.5))


def holders(features: csr_array) -> np.ndarray:
    """How many rows have each feature."""
    return arrays.column_sums(features).astype(np.float32)
