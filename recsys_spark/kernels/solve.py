"""Regularised least squares for every row of a block, by preconditioned conjugate gradients.

A row's vector solves A x = b. Forming A and factorizing it would take rank^2 operations for each
entry and rank^3 for the row. Conjugate gradients need only products of A with a vector, which take
rank operations for each entry (Takács, Pilászy and Tikk 2011). The preconditioner is the inverse of
a typical row's A. The closer that is to the row's own, the fewer steps the row needs.
"""

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.array_types import Csr, Floats, RowArray
from recsys_spark.kernels.arrays import stack
from recsys_spark.kernels.jit import arrays_of, floats, helper, kernel
from recsys_spark.kernels.simd import Row, as_rows, dot, load, prefetch, store, zero

# A row stops once its preconditioned residual has shrunk to this share of the first.
TOLERANCE = 1e-4
PREFETCH_AHEAD = 12


def solve_rows(
    matrix: csr_array,
    other_side: Floats,
    vectors: Floats,
    *,
    weight: tuple[float, float],
    target: tuple[float, float],
    common: np.ndarray,
    ridge: np.ndarray,
    extra_rhs: np.ndarray | None,
    preconditioner: np.ndarray,
    steps: int,
) -> float:
    """Move each row's vector x, in place and by at most `steps` steps, towards the solution of

        (common + ridge[row] I + sum of weight y y') x = extra_rhs[row] + sum of target y.

    The sums run over the row's entries in `matrix`, and y is other_side[the entry's column].

    other_side: (columns, width).
    vectors: (rows, width).
    weight, target: each is (intercept, slope), of a line in the entry's value.
    common, preconditioner: symmetric (width, width), or (1, width) for a diagonal. A coordinate
        whose row and column in the preconditioner are zero keeps its starting value.
    ridge: (rows,).
    extra_rhs: (rows, width), or (1, width) for all rows alike, or None for zeros.

    Returns the sum over entries of weight (x . y)^2 - 2 target (x . y), at the starting vectors.
    """
    scratch = np.zeros((1, other_side.shape[1]), np.float32)
    rhs = scratch.copy() if extra_rhs is None else floats(extra_rhs)
    common, preconditioner = floats(common), floats(preconditioner)
    if len(vectors) > 1:  # `stack` copies to the start of a cache line.
        common, preconditioner, scratch = (
            stack([each]) for each in (common, preconditioner, scratch)
        )
    loss = _solve(
        arrays_of(matrix), floats([*weight, *target]), floats(ridge), as_rows(floats(other_side)),
        as_rows(common), as_rows(preconditioner), as_rows(vectors), as_rows(rhs), as_rows(scratch),
        scratch[0], steps,
    )  # fmt: skip
    return float(loss)


@kernel
def _solve(
    matrix: Csr, lines: Floats, ridge: Floats, other_side: RowArray, common: RowArray,
    preconditioner: RowArray, vectors: RowArray, extra_rhs: RowArray, scratch: RowArray,
    scratch_numbers: Floats, steps: int,
) -> float:  # fmt: skip
    """The loop of `solve_rows`. `lines` is (4,), and the two scratch arrays view the same row."""
    starts, columns, values = matrix
    weight_intercept, weight_slope = lines[0], lines[1]
    target_intercept, target_slope = lines[2], lines[3]
    last_entry = len(columns) - 1
    loss = 0.0
    for row in range(len(vectors)):
        # The residual b - A x. The same pass over the entries gives the loss.
        x = load(vectors, row)
        residual = load(extra_rhs, min(row, len(extra_rhs) - 1))
        residual = residual - _times(common, x, scratch, scratch_numbers) - ridge[row] * x
        for entry in range(starts[row], starts[row + 1]):
            prefetch(other_side, columns[min(entry + PREFETCH_AHEAD, last_entry)])
            y = load(other_side, columns[entry])
            score = dot(x, y)
            target = target_intercept + target_slope * values[entry]
            error = target - (weight_intercept + weight_slope * values[entry]) * score
            residual = residual + error * y
            loss -= score * (error + target)

        direction = _times(preconditioner, residual, scratch, scratch_numbers)
        squared_norm = dot(residual, direction)
        small_enough = max(squared_norm * TOLERANCE**2, 1e-20)
        for step in range(steps):
            if squared_norm <= small_enough:
                break
            # A times the direction.
            product = _times(common, direction, scratch, scratch_numbers) + ridge[row] * direction
            for entry in range(starts[row], starts[row + 1]):
                y = load(other_side, columns[entry])
                weight = weight_intercept + weight_slope * values[entry]
                product = product + (weight * dot(direction, y)) * y
            curvature = dot(direction, product)
            if curvature <= 0:  # A is singular in this direction, up to rounding.
                break
            # Go to the minimum along the direction, and then turn to a conjugate one.
            step_size = squared_norm / curvature
            x = x + step_size * direction
            if step + 1 < steps:
                residual = residual - step_size * product
                preconditioned = _times(preconditioner, residual, scratch, scratch_numbers)
                previous_norm = squared_norm
                squared_norm = dot(residual, preconditioned)
                direction = preconditioned + (squared_norm / previous_norm) * direction
        store(vectors, row, x)
    return loss


@helper
def _times(matrix: RowArray, vector: Row, scratch: RowArray, scratch_numbers: Floats) -> Row:
    """A symmetric matrix, or a diagonal that is given as one row, times a vector."""
    if len(matrix) == 1:
        return load(matrix, 0) * vector
    # The vector goes through memory, where a loop can index its numbers.
    store(scratch, 0, vector)
    # With two sums, an addition need not wait for the one before it.
    even = odd = zero(matrix)
    for k in range(len(scratch_numbers) // 2):
        even = even + scratch_numbers[2 * k] * load(matrix, 2 * k)
        odd = odd + scratch_numbers[2 * k + 1] * load(matrix, 2 * k + 1)
    return even + odd
