"""A three-step random walk that discounts popular items: Paudel et al. 2017."""

from typing import Literal

from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.algorithms.base import Neighbors, nearest
from recsys_spark.algorithms.similarity import MAX_POSTINGS, ItemWeights, capped
from recsys_spark.data.dataset import Dataset
from recsys_spark.kernels.arrays import row_sums, scaled_rows
from recsys_spark.kernels.weighting import inverse
from recsys_spark.scorers.protocol import Scorer
from recsys_spark.scorers.sparse import Sparse
from recsys_spark.state import NEIGHBORS, State


class RP3beta(ItemWeights):
    """The chance of walking from the user's items, through other users, to an item."""

    name = "rp3beta"

    feedback: Literal["implicit"] = "implicit"
    neighbors: Neighbors = 200
    """How many destinations each item keeps."""
    alpha: float = Field(0.7, gt=0, le=3)
    """The power of each step's probability."""
    beta: float = Field(0.4, ge=0, le=3)
    """An item's score is divided by its total interest to this power."""
    max_postings: int = Field(MAX_POSTINGS, ge=1)
    """A user with more items than this contributes a seeded sample of them."""

    def train(self, state: State, data: Dataset) -> None:
        walk = self.item_scorer(state, data, thorough=True)
        state.tables[NEIGHBORS] = nearest(walk, data, self.neighbors).keep()

    def item_scorer(self, state: State, data: Dataset, thorough: bool = False) -> Scorer:
        if not thorough:
            return super().item_scorer(state, data)
        alpha, beta, by_item = self.alpha, self.beta, data.by_item(explicit=False)

        def step(matrix: csr_array) -> csr_array:
            return scaled_rows(matrix, inverse(row_sums(matrix, matrix.data))).power(alpha)

        longest = data.census.block_longest.max()
        onward = data.by_user(explicit=False).map(step)
        onward = capped(onward, self.max_postings, longest, "users have", "items", self.seed)
        discounts = by_item.map(lambda m: inverse(row_sums(m, m.data), beta), size=4 * data.n_items)
        return Sparse(by_item.parts.map(step), onward, column_stats=discounts)
