"""The same order of items for everyone."""

import numpy as np
from pydantic import Field

from recsys_spark.algorithms.base import Algorithm
from recsys_spark.algorithms.similarity import shared_users
from recsys_spark.data.audience import Audience
from recsys_spark.data.dataset import Dataset
from recsys_spark.scorers.dense import Dense
from recsys_spark.scorers.protocol import Scorer
from recsys_spark.state import State


class Popularity(Algorithm):
    """Items by their number of distinct users or, with explicit feedback, by mean rating."""

    name = "popularity"

    damping: float = Field(10.0, ge=0)
    """Each item's mean also counts this many ratings at the overall mean."""

    def train(self, state: State, data: Dataset) -> None:
        census = data.census
        scores = census.item_users
        if self.explicit:
            counts = census.item_ratings + self.damping
            offsets = census.item_rating_sums - census.item_ratings * census.rating_mean
            scores = census.rating_mean + offsets / np.maximum(counts, 1e-9)
        state.tables["scores"] = data.item_table(scores[:, None])

    def scorer(self, state: State, data: Dataset, users: Audience) -> Scorer:
        known = users.seen.map(lambda seen: (np.diff(seen.indptr) > 0).astype(np.float32)[:, None])
        return Dense(known, state.tables["scores"])

    def item_scorer(self, state: State, data: Dataset, k: int) -> Scorer:
        return shared_users(data, self.seed)
