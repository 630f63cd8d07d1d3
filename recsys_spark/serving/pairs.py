"""From a scorer to predictions for given pairs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.rows import UserRows, find
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.broadcast import Broadcast
from recsys_spark.kernels.arrays import csr, starts_of
from recsys_spark.schema import ITEM, PREDICTION, USER
from recsys_spark.scoring.baseline import Baseline
from recsys_spark.scoring.protocol import Scorer


@dataclass
class RatingScale:
    """What turns scores into ratings: the range to clip to, and the estimate for unknown pairs."""

    low: float
    high: float
    baseline: Baseline
    knows_item: np.ndarray
    """Whether the model can say more about each item than the baseline can."""

    def ratings(
        self, users: np.ndarray, items: np.ndarray, scores: np.ndarray, histories: csr_array
    ) -> np.ndarray:
        """For pairs of a row of `histories` and an item or -1, whose `scores` may be NaN."""
        estimate = self.baseline.users(histories)[users] + (items >= 0) * self.baseline.items[items]
        known = ~np.isnan(scores) & self.knows_item[items]
        return np.clip(np.where(known, scores, estimate), self.low, self.high)


@dataclass
class Pairs:
    """Rows to predict, and those with a known item as a matrix of users by items."""

    rows: UserRows
    items: np.ndarray
    """Each row's item index, or -1."""
    order: np.ndarray
    """The row of each entry of `matrix`."""
    matrix: csr_array


def predictions(
    scorers: Scorers,
    user_blocks: UserBlocks,
    rows: Blocks[UserRows],
    catalogue: Broadcast[pa.Array],
    scale: Broadcast[RatingScale] | None,
) -> Blocks[pa.Table]:
    """user_id, item_id, prediction: a rating given a `scale`, else a score, 0 for the unknown."""
    pairs = rows.map(number_pairs, catalogue)
    values = pairs.map(_scores_by_row, scorers)
    if scale is None:
        values = values.map(np.nan_to_num)
    else:
        values = pairs.map(_as_ratings, values, user_blocks.ratings, scale)
    return rows.map(
        lambda r, v: pa.table({USER: r.ids.take(r.users), ITEM: r.columns[ITEM], PREDICTION: v}),
        values,
    )


def number_pairs(rows: UserRows, catalogue: pa.Array) -> Pairs:
    items = find(rows.columns[ITEM], catalogue)
    known = np.flatnonzero(items >= 0)
    order = known[np.argsort(rows.users[known])]
    starts = starts_of(np.bincount(rows.users[known], minlength=len(rows.ids)))
    return Pairs(rows, items, order, csr(np.ones(len(order)), items[order], starts, len(catalogue)))


def _scores_by_row(pairs: Pairs, scorer: Scorer) -> np.ndarray:
    values = np.full(len(pairs.items), np.nan)
    values[pairs.order] = scorer.score(pairs.matrix)
    return values


def _as_ratings(
    pairs: Pairs, values: np.ndarray, ratings: csr_array, scale: RatingScale
) -> np.ndarray:
    return scale.ratings(pairs.rows.users, pairs.items, values, ratings)
