"""Item neighbours: Sarwar et al. 2001 to rank, Koren 2010 for ratings."""

from typing import Annotated

from recsys_spark.algorithms.base import Neighbors, nearest
from recsys_spark.algorithms.similarity import ItemWeights, Neighborhood, capped
from recsys_spark.data.audience import Audience
from recsys_spark.data.dataset import Dataset
from recsys_spark.kernels.measure import Form, Measure
from recsys_spark.scorers.protocol import Scorer
from recsys_spark.scorers.sparse import Sparse
from recsys_spark.serving.reasons import Causes, by_weights
from recsys_spark.settings import Search
from recsys_spark.state import NEIGHBORS, State


class ItemKNN(Neighborhood, ItemWeights):
    """An item scores by those of its neighbours that are in the user's history."""

    name = "item_knn"
    ranking_shrinkage = 10.0

    neighbors: Annotated[Neighbors | None, Search(20, 1000)] = None
    """How many similar items each item keeps. The default is 100, or 200 to predict ratings."""

    def train(self, state: State, data: Dataset) -> None:
        similarities = self.item_scorer(state, data, thorough=True)
        k = self.neighbors or (200 if self.explicit else 100)
        state.tables[NEIGHBORS] = nearest(similarities, data, k).keep()

    def scorer(self, state: State, data: Dataset, users: Audience) -> Scorer:
        # Row i lists the items that have i as a neighbour.
        votes = state.tables[NEIGHBORS].transpose(data.item_bounds).keep()
        votes = capped(votes, self.max_postings, data.n_items, "items are neighbours of", "items")
        if state.baseline is None:
            return Sparse(users.interest, votes)
        baseline = data.share(state.baseline)
        residuals = users.ratings.map(lambda ratings, b: b.residuals(ratings), baseline)
        offsets = users.ratings.map(lambda ratings, b: b.users(ratings), baseline)
        mean = Measure(Form.MEAN_OF_LEFT, self.damping, floor=float("-inf"))
        return Sparse(residuals, votes, mean, offsets, data.item_table(state.baseline.items))

    def item_scorer(self, state: State, data: Dataset, thorough: bool = False) -> Scorer:
        if thorough:
            return self.compare(data, state, users=False).of_items()
        return super().item_scorer(state, data)

    def causes(self, state: State, data: Dataset) -> Causes:
        return by_weights(state.tables[NEIGHBORS])
