"""The row-by-row sparse product of Gustavson (1978), with each row reduced to its top k at once.

An entry (row, inner) of `left` meets every entry (inner, column) of `right`, and adds a term to
that column's sums in a dense accumulator. After the row's last entry, the sums become scores, the
scores are offered to the row's heap, and the accumulator is cleared. The product is never stored.

With x from the left and y from the right, the term is (1, xy, x, y, xx, yy, 0, 0), or just (1, xy)
if the formula needs no more. It is added as one SIMD row, and computed as c0 + y (c1 + y c2),
where c0 = (1, 0, x, 0, xx, 0), c1 = (0, x, 0, 1, 0, 0) and c2 = (0, 0, 0, 0, 0, 1).
"""

import threading

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.array_types import Csr, Float, Floats, Indices, RowArray
from recsys_spark.kernels.arrays import Tile, aligned_zeros, compact_columns
from recsys_spark.kernels.formula import FormulaKind, ScoreFormula, score_of_sums
from recsys_spark.kernels.heap import Heaps, boosted, offer
from recsys_spark.kernels.jit import arrays_of, floats, helper, kernel
from recsys_spark.kernels.simd import as_rows, lane, load, prefetch, store, zero

# Which lanes of a term hold each power of x, and each power of y.
_LANES = np.array(
    [
        [1, 0, 0, 1, 0, 1, 0, 0],  # x^0
        [0, 1, 1, 0, 0, 0, 0, 0],  # x^1
        [0, 0, 0, 0, 1, 0, 0, 0],  # x^2
        [1, 0, 1, 0, 1, 0, 0, 0],  # y^0
        [0, 1, 0, 1, 0, 0, 0, 0],  # y^1
        [0, 0, 0, 0, 0, 1, 0, 0],  # y^2
    ]
)
_LANE_ROWS = {width: as_rows(floats(_LANES[:, :width])) for width in (2, 8)}
_PREFETCH_AHEAD = 2
_CHUNK = 32
# Past this many columns, as between users, there are sums only for those that have entries.
_WIDE = 1 << 22
# A sweep over all columns costs this many times less when it can skip whole chunks.
_SKIPPING_GAIN = 8
# The shortcuts round differently from the formula, so their threshold is lower by this share.
_ROUNDING = np.float32(1e-5)
_TINY = np.float32(1e-9)


class _Scratch(threading.local):
    """Arrays as long as the columns. For one row, making them costs more than the product."""

    _zeros = _ones = floats([])

    def zeros(self, size: int) -> Floats:
        """The kernel clears all that it writes."""
        if len(self._zeros) < size:
            self._zeros = aligned_zeros((size,))
        return self._zeros[:size]

    def ones(self, size: int) -> Floats:
        if len(self._ones) < size:
            self._ones = np.ones(size, np.float32)
        return self._ones[:size]


_scratch = _Scratch()


def multiply(
    left: csr_array,
    right: csr_array,
    formula: ScoreFormula,
    row_stats: np.ndarray | None,
    column_stats: np.ndarray | None,
    heaps: Heaps,
    boosts: Floats,
    tile: Tile,
    pair_scores: Floats,
) -> None:
    """Offer the scores of left @ right to the heaps. `sparse` describes the arguments.

    If the heaps have k = 0, write the score at each entry of `heaps.excluded` to `pair_scores`.
    """
    rows, columns = left.shape[0], right.shape[1]
    row_stats = _scratch.ones(rows) if row_stats is None else floats(row_stats)
    column_stats = _scratch.ones(columns) if column_stats is None else floats(column_stats)
    by_baseline = items = np.zeros(0, np.int64)
    if formula.form >= FormulaKind.MEAN_OF_LEFT:
        by_baseline = np.argsort(-column_stats, kind="stable")
        by_baseline = by_baseline[tile.has(by_baseline)]
    elif heaps.items.shape[1] and columns > max(_WIDE, right.nnz // 4):
        right, used = compact_columns(right)
        items, columns, column_stats = used.astype(np.int64), len(used), column_stats[used]
        boosts = boosts[used] if len(boosts) else boosts
    width = 2 if formula.form <= FormulaKind.DISTANCE else 8
    sums = _scratch.zeros(columns * width).reshape(columns, width)
    _multiply(
        arrays_of(left), arrays_of(right), row_stats, column_stats, boosts, by_baseline, items,
        int(formula.form), np.float32(formula.shrinkage), np.float32(formula.min_support),
        np.float32(formula.floor), _LANE_ROWS[width], as_rows(sums),
        sums.reshape(-1), np.empty(columns + 1, np.uint32), heaps, pair_scores,
    )  # fmt: skip


@kernel
def _multiply(
    left: Csr, right: Csr, row_stats: Floats, column_stats: Floats, boosts: Floats,
    by_baseline: np.ndarray, items: np.ndarray, form: int, shrinkage: Float, min_support: Float,
    floor: Float, lanes: RowArray, sums: RowArray, sum_numbers: Floats, touched: Indices,
    heaps: Heaps, pair_scores: Floats,
) -> None:  # fmt: skip
    """The loop of `multiply`.

    boosts: (columns,), or empty.
    by_baseline: for a mean, the tile's columns by falling `column_stats`. Otherwise empty.
    items: the item of each column, if `right` has lost its empty columns. Otherwise empty.
    sums: the accumulator, (columns, 2 or 8). `sum_numbers` is a one-dimensional view of it.
    touched: (columns + 1,), room for the columns whose sums a row has changed.
    """
    best = heaps.scores
    pairs = heaps.excluded
    listing = best.shape[1] > 0
    plain_product = form == FormulaKind.PRODUCT and not len(boosts)
    for row in range(len(best)):
        if left.starts[row] == left.starts[row + 1]:
            continue
        if not listing and pairs.starts[row] == pairs.starts[row + 1]:
            continue

        # A row with few terms notes the columns that it touches. One with many sweeps them all.
        terms = 0
        for entry in range(left.starts[row], left.starts[row + 1]):
            terms += right.starts[left.columns[entry] + 1] - right.starts[left.columns[entry]]
        sweep = terms * (_SKIPPING_GAIN if plain_product else 1) > len(sums)

        # Add up the terms.
        touched_count = 0
        for entry in range(left.starts[row], left.starts[row + 1]):
            x, inner = left.values[entry], left.columns[entry]
            x_powers = load(lanes, 0) + x * (load(lanes, 1) + x * load(lanes, 2))
            c0 = x_powers * load(lanes, 3)
            c1 = x_powers * load(lanes, 4)
            c2 = x_powers * load(lanes, 5)
            # Start loading the first 1,024 entries of a row of `right` that is needed soon.
            soon = left.columns[min(entry + _PREFETCH_AHEAD, len(left.columns) - 1)]
            stop = min(right.starts[soon + 1], right.starts[soon] + 1024)
            for ahead in range(right.starts[soon], stop, 64):
                prefetch(right.columns, ahead)
                prefetch(right.values, ahead)
            if not sweep:
                for other in range(right.starts[inner], right.starts[inner + 1]):
                    # To avoid a branch, every column is written, and only a new one is kept.
                    touched[np.uint64(touched_count)] = right.columns[other]
                    touched_count += lane(load(sums, right.columns[other]), 0) == 0
            if form <= FormulaKind.DISTANCE:  # These two lanes have no y squared.
                for other in range(right.starts[inner], right.starts[inner + 1]):
                    column, y = right.columns[other], right.values[other]
                    store(sums, column, load(sums, column) + (c0 + y * c1))
                continue
            for other in range(right.starts[inner], right.starts[inner + 1]):
                column, y = right.columns[other], right.values[other]
                store(sums, column, load(sums, column) + (c0 + y * (c1 + y * c2)))

        if not listing:
            for entry in range(pairs.starts[row], pairs.starts[row + 1]):
                column = pairs.columns[entry]
                pair_scores[entry] = score_of_sums(
                    load(sums, column), form, shrinkage, row_stats[row], column_stats[column]
                )

        # Under a mean, a column with no overlap still scores its baseline. Offer the best of those.
        for at in range(len(by_baseline) * listing):
            item = by_baseline[at]
            score = row_stats[row] + column_stats[item]
            if len(boosts):
                score = boosted(score, boosts[item])
            elif score < best[row, 0]:
                break
            if lane(load(sums, item), 0) == 0:
                offer(heaps, row, item, score)

        # Offer the columns that overlap the row, and clear their sums for the next row.
        threshold = np.float32(-np.inf)
        end = len(sums) if sweep else touched_count
        for first in range(0, end, _CHUNK):
            may_skip = sweep and plain_product and threshold > 0 and first + _CHUNK <= end
            if may_skip and _skip_chunk(
                sum_numbers, column_stats, first, row_stats[row], threshold
            ):
                continue
            for at in range(first, min(first + _CHUNK, end)):
                column = np.uint32(at) if sweep else touched[at]
                total = load(sums, column)
                store(sums, column, zero(sums))
                if plain_product:
                    # This is `score < threshold`, multiplied out so that it needs no division.
                    # _TINY makes it true for n = 0 too. Most columns end here.
                    n = lane(total, 0)
                    product = lane(total, 1) * row_stats[row] * column_stats[column]
                    if product * n < threshold * (n + shrinkage + _TINY):
                        continue
                if listing and lane(total, 0) >= min_support:
                    unboosted = score_of_sums(
                        total, form, shrinkage, row_stats[row], column_stats[column]
                    )
                    score = boosted(unboosted, boosts[column]) if len(boosts) else unboosted
                    if score >= best[row, 0] and unboosted > floor:
                        offer(heaps, row, items[column] if len(items) else np.int64(column), score)
                        threshold = best[row, 0] - abs(best[row, 0]) * _ROUNDING


@helper
def _skip_chunk(
    sum_numbers: Floats, column_stats: Floats, first: int, row_stat: Float, threshold: Float
) -> bool:
    """If no PRODUCT score in the chunk from column `first` reaches the threshold, clear its sums.

    Returns whether it did. Both loops vectorise. Shrinkage can only lower a positive score.
    """
    reached = False
    for at in range(_CHUNK):
        xy = sum_numbers[np.uint64(2 * (first + at) + 1)]
        reached |= xy * row_stat * column_stats[np.uint64(first + at)] >= threshold
    if not reached:
        for at in range(2 * _CHUNK):
            sum_numbers[np.uint64(2 * first + at)] = 0
    return not reached
