"""Item neighbours: Deshpande and Karypis 2004 to rank, Koren 2010 for ratings."""

from recsys_spark.algorithms.base import Neighbors
from recsys_spark.algorithms.similarity import Neighborhood, nearest, stored
from recsys_spark.data.audience import Audience
from recsys_spark.data.dataset import Dataset
from recsys_spark.kernels.measure import Form, Measure
from recsys_spark.scorers.protocol import Scorer
from recsys_spark.scorers.sparse import Sparse
from recsys_spark.state import NEIGHBORS, State


class ItemKNN(Neighborhood):
    """Items like those in the user's history, where alike means having the same users."""

    name = "item_knn"

    neighbors: Neighbors = 100
    """How many similar items each item keeps."""

    def train(self, state: State, data: Dataset) -> None:
        similarities = self.compare(data, users=False).of_items()
        state.tables[NEIGHBORS] = nearest(similarities, data, self.neighbors).keep()

    def scorer(self, state: State, data: Dataset, users: Audience) -> Scorer:
        neighbors = state.tables[NEIGHBORS]
        if state.baseline is None:
            return Sparse(users.interest, neighbors)
        # A rating draws on the neighbours of the item that is rated, so the table is turned round.
        baseline = data.share(state.baseline)
        residuals = users.ratings.map(lambda ratings, b: b.residuals(ratings), baseline)
        offsets = users.ratings.map(lambda ratings, b: b.users(ratings), baseline)
        mean = Measure(Form.MEAN_OF_LEFT, self.damping, floor=float("-inf"))
        stats = offsets, data.item_table(state.baseline.items)
        return Sparse(residuals, neighbors.transpose(data.item_bounds), mean, stats)

    def item_scorer(self, state: State, data: Dataset, k: int) -> Scorer:
        return stored(state.tables[NEIGHBORS], data)
