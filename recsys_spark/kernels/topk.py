"""Exact top-k of a dense or a sparse product, through one heap per row."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import aligned_zeros
from recsys_spark.kernels.jit import floats, helper, kernel, structure
from recsys_spark.kernels.lists import Lists
from recsys_spark.kernels.measure import Form, Measure
from recsys_spark.kernels.simd import as_rows, lane, load, store, zero

# A panel of scores (users x items, float32) stays in the level 2 cache.
_USERS, _ITEMS = 256, 512
_RUN = 32
_PRODUCT, _JACCARD, _DISTANCE, _COSINE, _PEARSON, _GAP, _LEFT, _RIGHT = map(int, Form)

# Each shared entry adds (1, xy, x, y, xx, yy) to a pair's sums: powers of x times powers of y.
_X_POWER, _Y_POWER = np.array([0, 1, 1, 0, 2, 0, -1, -1]), np.array([0, 1, 0, 1, 0, 2, -1, -1])


def dense_top(
    users: np.ndarray, tiles: Iterable[tuple[int, np.ndarray]], hidden: csr_array, k: int
) -> Lists:
    """The best k of users @ items.T outside `hidden`. A user whose vector is zero gets none.

    `tiles` yields (first index, item vectors). Items go by falling norm, and a user drops out once
    the product of the norms cannot reach their k-th score.
    """
    best, skip = Lists.empty(len(users), k), structure(hidden)
    # The margin covers rounding, so that the bound never cuts off a tie.
    reach = np.sqrt(np.einsum("ij,ij->i", users, users)) * np.float32(1.0001)
    buffer = aligned_zeros((_USERS * _ITEMS,))
    for first, tile in tiles:
        norms = np.sqrt(np.einsum("ij,ij->i", tile, tile))
        order = np.argsort(-norms, kind="stable")
        active = np.flatnonzero(reach)
        for start in range(0, len(order), _ITEMS):
            chosen = order[start : start + _ITEMS]
            active = active[reach[active] * norms[chosen[0]] >= best.scores[active, 0]]
            if not len(active):
                break
            panel, items = tile[chosen].T, (chosen + first).astype(np.int32)
            for at in range(0, len(active), _USERS):
                rows = active[at : at + _USERS]
                scores = buffer[: len(rows) * len(items)].reshape(len(rows), -1)
                np.dot(users[rows], panel, out=scores)
                _offer_panel(scores, rows, items, *skip, best.items, best.scores)
    _sort(best.items, best.scores)
    return best


def sparse_top(
    left: csr_array,
    right: csr_array,
    hidden: csr_array,
    k: int,
    measure: Measure,
    row_stats: np.ndarray | None = None,
    column_stats: np.ndarray | None = None,
) -> Lists:
    """The best k of left @ right under `measure`, outside `hidden`."""
    best = Lists.empty(left.shape[0], k)
    _run_product(left, right, hidden, best, measure, row_stats, column_stats)
    _sort(best.items, best.scores)
    return best


def sparse_pairs(
    left: csr_array,
    right: csr_array,
    pairs: csr_array,
    measure: Measure,
    row_stats: np.ndarray | None = None,
    column_stats: np.ndarray | None = None,
) -> np.ndarray:
    """left @ right under `measure`, at each entry of `pairs`."""
    no_lists = Lists.empty(left.shape[0], 0)
    return _run_product(left, right, pairs, no_lists, measure, row_stats, column_stats)


def _run_product(
    left: csr_array,
    right: csr_array,
    marked: csr_array,
    best: Lists,
    measure: Measure,
    row_stats: np.ndarray | None,
    column_stats: np.ndarray | None,
) -> np.ndarray:
    rows, columns = left.shape[0], right.shape[1]
    width = 2 if measure.form <= Form.DISTANCE else 8
    masks = floats(
        [(p == _X_POWER)[:width] for p in range(3)] + [(p == _Y_POWER)[:width] for p in range(3)]
    )
    a = floats(np.ones(rows) if row_stats is None else row_stats)
    b = floats(np.ones(columns) if column_stats is None else column_stats)
    unshared = np.argsort(-b, kind="stable") if measure.form >= _LEFT else np.zeros(0, np.int64)
    values = np.zeros(0 if best.items.shape[1] else marked.nnz, np.float32)
    _product(
        *structure(left), floats(left.data), *structure(right), floats(right.data),
        *structure(marked), a, b, unshared, int(measure.form), np.float32(measure.shrinkage),
        np.float32(measure.min_support), np.float32(measure.floor), as_rows(masks),
        as_rows(aligned_zeros((columns, width))), np.zeros(columns + 1, np.uint32),
        best.items, best.scores, values,
    )  # fmt: skip
    return values


@helper
def _sift(items: Any, scores: Any, row: int, size: int, item: int, score: float) -> None:
    """Replace the root of a heap that keeps its worst entry there."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            mine, other = scores[row, child], scores[row, child + 1]
            child += (other < mine) | (
                (other == mine) & (items[row, child + 1] > items[row, child])
            )
        worst = scores[row, child]
        if score < worst or (score == worst and item > items[row, child]):
            break
        items[row, at], scores[row, at] = items[row, child], worst
        at = child
    items[row, at], scores[row, at] = item, score


@helper
def _offer(
    items: Any, scores: Any, row: int, item: int, score: float, starts: Any, hidden: Any
) -> None:
    if score > scores[row, 0] or (score == scores[row, 0] and item < items[row, 0]):
        low, size = np.int64(starts[row]), np.int64(starts[row + 1] - starts[row])
        while size > 1:
            half = size >> 1
            low += half * (hidden[low + half] <= item)
            size -= half
        if size == 0 or hidden[low] != item:
            _sift(items, scores, row, items.shape[1], item, score)


@kernel
def _sort(items: Any, scores: Any) -> None:
    for row in range(len(items)):
        for size in range(items.shape[1] - 1, 0, -1):
            item, score = items[row, size], scores[row, size]
            items[row, size], scores[row, size] = items[row, 0], scores[row, 0]
            _sift(items, scores, row, size, item, score)


@kernel
def _offer_panel(
    panel: Any, rows: Any, columns: Any, starts: Any, hidden: Any, items: Any, scores: Any
) -> None:
    width = len(columns)
    for i in range(len(rows)):
        row = rows[i]
        for first in range(0, width, _RUN):
            if first + _RUN <= width:
                bar, beaten = scores[row, 0], False
                for j in range(_RUN):
                    beaten |= panel[i, np.uint64(first + j)] >= bar
                if not beaten:
                    continue
            for j in range(first, min(first + _RUN, width)):
                _offer(items, scores, row, columns[j], panel[i, j], starts, hidden)


@helper
def _finish(sums: Any, form: int, shrinkage: float, a: float, b: float) -> float:
    one, none = np.float32(1), np.float32(0)
    n, xy = lane(sums, 0), lane(sums, 1)
    if form >= _LEFT:
        weights = lane(sums, 3) if form == _LEFT else lane(sums, 2)
        return a + b + (xy / (weights + shrinkage) if n else none)
    if n == 0:
        return none
    if form == _PRODUCT:
        value = xy * a * b
    elif form == _JACCARD:
        value = n / (a + b - n)
    elif form == _DISTANCE:
        value = one / (one + np.sqrt(max(a + b - xy - xy, none)))
    else:
        x, y, xx, yy = lane(sums, 2), lane(sums, 3), lane(sums, 4), lane(sums, 5)
        if form == _GAP:
            value = one / (one + np.sqrt(max(xx + yy - xy - xy, none) / n))
        else:
            # What rounding leaves of a constant vector's variance must not count as any.
            least_x, least_y = xx * np.float32(1e-5), yy * np.float32(1e-5)
            if form == _PEARSON:
                xy, xx, yy = xy - x * y / n, xx - x * x / n, yy - y * y / n
            value = xy / (np.sqrt(xx) * np.sqrt(yy)) if xx > least_x and yy > least_y else none
    return value * (n / (n + shrinkage)) if shrinkage else value


@kernel
def _product(
    left_starts: Any, left_columns: Any, left_values: Any, starts: Any, columns: Any, values: Any,
    marked_starts: Any, marked: Any, a: Any, b: Any, unshared: Any, form: int, shrinkage: float,
    min_support: float, floor: float, masks: Any, sums: Any, touched: Any, items: Any, scores: Any,
    wanted: Any,
) -> None:  # fmt: skip
    """Gustavson's row-by-row product. With no room for lists, it scores the marked pairs."""
    listing = items.shape[1] > 0
    for row in range(len(items)):
        if not listing and marked_starts[row] == marked_starts[row + 1]:
            continue
        work = 0
        for entry in range(left_starts[row], left_starts[row + 1]):
            work += starts[left_columns[entry] + 1] - starts[left_columns[entry]]
        # Noting which columns were touched only pays while most are not.
        sweep, count = work > len(sums), 0
        for entry in range(left_starts[row], left_starts[row + 1]):
            x, shared = left_values[entry], left_columns[entry]
            by_x = load(masks, 0) + x * (load(masks, 1) + x * load(masks, 2))
            c0, c1, c2 = by_x * load(masks, 3), by_x * load(masks, 4), by_x * load(masks, 5)
            for other in range(starts[shared], starts[shared + 1]):
                column, y = columns[other], values[other]
                before = load(sums, column)
                store(sums, column, before + (c0 + y * (c1 + y * c2)))
                if not sweep:
                    touched[np.uint64(count)] = column
                    count += lane(before, 0) == 0

        if not listing:
            for entry in range(marked_starts[row], marked_starts[row + 1]):
                column = marked[entry]
                wanted[entry] = _finish(load(sums, column), form, shrinkage, a[row], b[column])
        elif left_starts[row] < left_starts[row + 1]:
            for at in range(len(unshared)):
                column = np.uint32(unshared[at])
                if a[row] + b[column] < scores[row, 0]:
                    break
                if lane(load(sums, column), 0) == 0:
                    _offer(items, scores, row, column, a[row] + b[column], marked_starts, marked)
        for at in range(len(sums) if sweep else count):
            column = np.uint32(at) if sweep else touched[at]
            total = load(sums, column)
            store(sums, column, zero(sums))
            if listing and lane(total, 0) >= min_support:
                score = _finish(total, form, shrinkage, a[row], b[column])
                if score >= scores[row, 0] and score > floor:
                    _offer(items, scores, row, column, score, marked_starts, marked)
