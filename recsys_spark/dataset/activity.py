"""How each item is doing: its popularity now and before, its age, and how often it is repeated."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from recsys_spark.dataset.activity_columns import ACTIVITY_COLUMNS, activity_columns, activity_sums
from recsys_spark.dataset.events import Baskets
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import by_block, per_entry

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

# As multiples of `Dataset.trend_days`: for the short, the usual and the long view of a trend.
_HALF_LIVES = 0.2, 1.0, 4.0

_Piece = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Some items, their sums as `activity_sums` lists them, and the age of their oldest events."""


def item_activity(data: Dataset) -> RowBlockMatrix:
    """Items by `ACTIVITY_COLUMNS`. No column grows with the amount of data."""
    if "activity" not in data.derived:
        data.derived["activity"] = _measure(data)
    return data.derived["activity"]


def _measure(data: Dataset) -> RowBlockMatrix:
    bounds, half_lives = data.item_bounds, [data.trend_days * each for each in _HALF_LIVES]

    def split(baskets: Baskets) -> Iterator[tuple[int, _Piece]]:
        oldest = np.zeros(baskets.items.shape[1], np.float32)
        np.maximum.at(oldest, baskets.items.indices, per_entry(baskets.items, baskets.ages))
        sums = activity_sums(baskets, half_lives)
        active = np.flatnonzero(sums[:, 0])
        for block, chosen in enumerate(by_block(active, bounds)):
            items = active[chosen]
            yield block, (items - bounds[block], sums[items], oldest[items])

    def add_up(block: int, pieces: Iterator[_Piece]) -> np.ndarray:
        total = np.zeros((bounds[block + 1] - bounds[block], 9))
        for items, sums, oldest in pieces:
            total[items, :-1] += sums
            total[items, -1] = np.maximum(total[items, -1], oldest)
        return total

    pieces = data.everyone.baskets.exchange(split, data.numbers.count)
    totals = data.numbers.map(add_up, pieces).cache()
    means = totals.map(lambda rows: rows.sum(axis=0)).reduce(np.add) / data.stats.shape[2]
    parts = totals.map(lambda rows: activity_columns(rows, np.maximum(means, 1e-300)))
    size = 4 * len(ACTIVITY_COLUMNS) * data.n_items
    return RowBlockMatrix(parts, bounds, size).materialize()
