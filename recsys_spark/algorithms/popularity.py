"""What many users have, or rate well: overall, or within groups of users or of items."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.sparse import csr_array

from recsys_spark.algorithms.base import Algorithm
from recsys_spark.algorithms.segments import GROUP_ITEMS, MAX_GROUPS, BySegment, segments_of
from recsys_spark.algorithms.similarity import shared_users
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.explainers import Explainer, by_nothing
from recsys_spark.block_scoring.products import Scorers, SparseProduct, dense_scorers
from recsys_spark.dataset.feature_matrices import describe
from recsys_spark.dataset.popularity import PopularityWeights
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.engine.sums import summed
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import lengths, row_sums, scaled_rows
from recsys_spark.kernels.weighting import inverse, ones, shorten_rows
from recsys_spark.schema import ITEM, TIMESTAMP, USER
from recsys_spark.settings import Search
from recsys_spark.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset


class Popularity(Algorithm):
    """Items by their number of distinct users or, with explicit feedback, by mean rating."""

    name = "popularity"

    damping: Annotated[float, Search(1.0, 100.0, feedback="explicit")] = Field(10.0, ge=0)
    """Each item's mean rating also counts this many ratings at the overall mean."""
    window_days: float | None = Field(None, gt=0)
    """Count only users who were active on the item within this many days."""
    half_life_days: float | None = Field(None, gt=0)
    """A user counts half for every so many days since they were active on the item."""
    within: Literal["segment", "category"] | None = None
    """Count among the users who share the user's categories, or rank within the categories of the
    items in the user's history."""

    @model_validator(mode="after")
    def _ratings_are_overall(self) -> Self:
        if self.explicit and (self.window_days or self.half_life_days or self.within):
            raise ValueError("a window, a half-life and `within` go only with implicit feedback.")
        return self

    def suits(self, data: Dataset) -> bool:
        return TIMESTAMP in data.order or not (self.window_days or self.half_life_days)

    def check(self, data: Dataset) -> None:
        super().check(data)
        if (self.window_days or self.half_life_days) and data.period is None:
            raise InputError("A window or a half-life needs a timestamp in the interactions.")
        role, table = (USER, "users") if self.within == "segment" else (ITEM, "items")
        if self.within and not data.has_categories(role):
            raise InputError(f'within = "{self.within}" needs `categories` in [{table}].')

    def train(self, state: TrainedState, data: Dataset) -> None:
        if self.within == "segment":
            found = BySegment.count(data, self._weights)
            state.arrays = found.vocabulary.to_arrays("segment")
            state.matrices["groups"] = RowBlockMatrix.of(
                data.workspace, found.shares.T.tocsr(), data.item_bounds
            )
        elif self.within == "category":
            described = describe(data, only="categories")
            labels = described.matrix(described.vocabulary(MAX_GROUPS)).map(ones)
            # A tiny count keeps the labels of an item with no users, which a history may have.
            counts = data.per_item(self.scores(data) + 1e-6)
            size = 8 * data.n_items * (1 + 4 * len(described.fields))
            state.matrices["groups"] = RowBlockMatrix(
                labels.map(scaled_rows, counts), data.item_bounds, size
            ).materialize()
        else:
            state.matrices["scores"] = data.item_matrix(
                (self.scores(data) * state.trained)[:, None]
            )

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        if self.within == "segment":  # Today's data must say which segments users are in.
            self.check(data)

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        if not self.within:
            known = users.seen.map(lambda seen: (lengths(seen) > 0).astype(np.float32)[:, None])
            return dense_scorers(known, state.matrices["scores"])
        groups = state.matrices["groups"]
        if self.within == "segment":
            members = segments_of(data, users, Vocabulary.from_arrays(state.arrays, "segment"))
        else:
            members = groups.join(users.interest, lambda m, rows: csr_array(m @ ones(rows)))
            members = members.map(lambda m: scaled_rows(m, inverse(row_sums(m, m.data))))
        top = groups.flip().map(lambda rows: shorten_rows(rows, GROUP_ITEMS, None))
        return SparseProduct(members, top.materialize()).scorers()

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        return shared_users(data, self.seed)

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        return super().explainer(state, data, users) if self.within == "category" else by_nothing

    @property
    def _weights(self) -> PopularityWeights:
        return PopularityWeights(self.half_life_days, self.window_days)

    def scores(self, data: Dataset) -> np.ndarray:
        """Each item's popularity, or with explicit feedback its damped mean rating."""
        stats = data.stats
        if self.explicit:
            offsets = stats.item_rating_sums - stats.item_ratings * stats.rating_mean
            return stats.rating_mean + offsets / np.maximum(stats.item_ratings + self.damping, 1e-9)
        if self._weights == PopularityWeights():
            return stats.item_users
        count = partial(self._weights.of_items, transform=data.transform)
        return summed(data.everyone.histories.map(count), (data.n_items,))
