"""The dense algebra of EASE."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.errors import ConfigError
from recsys_spark.kernels.arrays import csr, stack, where
from recsys_spark.kernels.jit import floats, kernel, structure

_STRIP = 256


def dense_product(left: csr_array, right: csr_array, product: np.ndarray | None) -> np.ndarray:
    """left @ right, added to `product` in place if there is one."""
    if product is None:
        product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    _multiply(*structure(left), floats(left.data), *structure(right), floats(right.data), product)
    return product


@kernel
def _multiply(
    left_starts: Any, left_columns: Any, left_values: Any, starts: Any, columns: Any, values: Any,
    product: Any,
) -> None:  # fmt: skip
    for row in range(len(product)):
        for entry in range(left_starts[row], left_starts[row + 1]):
            x, shared = left_values[entry], left_columns[entry]
            for other in range(starts[shared], starts[shared + 1]):
                product[row, columns[other]] += x * values[other]


def regression_weights(gram: np.ndarray, penalty: float, keep: int) -> csr_array:
    """B[i, j], the weight of item i in the ridge regression of item j on all others.

    With P the inverse of gram + penalty I, that is -P[i, j] / P[j, j]. Each row keeps its `keep`
    largest in size. `gram` is overwritten.
    """
    from scipy.linalg import lapack  # Slow to import.

    count = len(gram)
    gram.flat[:: count + 1] += penalty
    factor, failed = lapack.spotrf(gram.T, overwrite_a=True)
    if failed:
        raise ConfigError("ease cannot invert the Gram matrix. Raise its regularization.")
    lower = lapack.spotri(factor, overwrite_c=True)[0].T
    diagonal, keep, strips = lower.diagonal().copy(), min(keep, count), []
    for first in range(0, count, _STRIP):
        rows = slice(first, first + _STRIP)
        weights = (lower[rows] + lower[:, rows].T) / -diagonal
        np.fill_diagonal(weights[:, rows], 0)
        best = np.sort(np.argpartition(-abs(weights), keep - 1)[:, :keep])
        values = np.take_along_axis(weights, best, 1).ravel()
        strips.append(csr(values, best.ravel(), np.arange(len(best) + 1) * keep, count))
    pruned: csr_array = stack(strips)
    return where(pruned, pruned.data != 0)
