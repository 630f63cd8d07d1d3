"""Regularised least squares for every row of a block, by preconditioned conjugate gradients."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import aligned_zeros, stack
from recsys_spark.kernels.jit import floats, helper, kernel, structure
from recsys_spark.kernels.simd import as_rows, dot, load, prefetch, store, zero

_TOLERANCE = 1e-4
_AHEAD = 12


def solve_rows(
    matrix: csr_array,
    table: np.ndarray,
    solved: np.ndarray,
    *,
    weight: tuple[float, float],
    target: tuple[float, float],
    shared: np.ndarray,
    ridge: np.ndarray,
    pull: np.ndarray | None,
    preconditioner: np.ndarray,
    steps: int,
) -> float:
    """For each row, move x, in place, towards the solution of

        (shared + ridge[row] I + sum of weight y y') x = pull[row] + sum of target y,

    where the sums run over the row's entries and y is the row of `table` that an entry refers to.
    A `weight` or `target` of (a, b) is a + b v at an entry whose value is v.
    A coordinate whose row and column in `preconditioner` are zero keeps its starting value.
    A diagonal `shared` or `preconditioner` may be given as one row.

    Returns the sum over entries of weight (x y)^2 - 2 target (x y), at the starting values.
    """
    scratch = aligned_zeros((1, table.shape[1]))
    dense = (floats(table), stack([floats(shared)]), stack([floats(preconditioner)]), solved)
    pulls = scratch.copy() if pull is None else floats(pull)
    entries = *structure(matrix), floats(matrix.data), floats([*weight, *target]), floats(ridge)
    return float(_solve(*entries, *map(as_rows, (*dense, pulls, scratch)), scratch[0], steps))


@helper
def _times(matrix: Any, row: Any, scratch: Any, lanes: Any) -> Any:
    """A symmetric matrix, or its diagonal, times a row. Two sums keep the multipliers busy."""
    if len(matrix) == 1:
        return load(matrix, 0) * row
    store(scratch, 0, row)
    even = odd = zero(matrix)
    for k in range(len(lanes) // 2):
        even = even + lanes[2 * k] * load(matrix, 2 * k)
        odd = odd + lanes[2 * k + 1] * load(matrix, 2 * k + 1)
    return even + odd


@kernel
def _solve(
    starts: Any, columns: Any, values: Any, lines: Any, ridge: Any, table: Any, shared: Any,
    preconditioner: Any, solved: Any, pull: Any, scratch: Any, lanes: Any, steps: int,
) -> float:  # fmt: skip
    last, loss = len(columns) - 1, 0.0
    w0, w1, t0, t1 = lines[0], lines[1], lines[2], lines[3]
    for row in range(len(solved)):
        x = load(solved, row)
        residual = load(pull, min(row, len(pull) - 1))
        residual = residual - _times(shared, x, scratch, lanes) - ridge[row] * x
        for entry in range(starts[row], starts[row + 1]):
            prefetch(table, columns[min(entry + _AHEAD, last)])
            y = load(table, columns[entry])
            score, target = dot(x, y), t0 + t1 * values[entry]
            error = target - (w0 + w1 * values[entry]) * score
            residual = residual + error * y
            loss -= score * (error + target)
        direction = _times(preconditioner, residual, scratch, lanes)
        size = dot(residual, direction)
        enough = max(size * _TOLERANCE**2, 1e-20)
        for step in range(steps):
            if size <= enough:
                break
            image = _times(shared, direction, scratch, lanes) + ridge[row] * direction
            for entry in range(starts[row], starts[row + 1]):
                y = load(table, columns[entry])
                image = image + ((w0 + w1 * values[entry]) * dot(direction, y)) * y
            curvature = dot(direction, image)
            if curvature <= 0:
                break
            x = x + (size / curvature) * direction
            if step + 1 < steps:
                residual = residual - (size / curvature) * image
                smoothed = _times(preconditioner, residual, scratch, lanes)
                previous, size = size, dot(residual, smoothed)
                direction = smoothed + (size / previous) * direction
        store(solved, row, x)
    return loss
