"""A three-step random walk that discounts popular items: Paudel et al. 2017."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark import heuristics
from recsys_spark.algorithms.base import Neighbors, nearest
from recsys_spark.algorithms.similarity import MAX_POSTINGS, ClippedItemWeights, capped
from recsys_spark.algorithms.state import NEIGHBORS, TrainedState
from recsys_spark.block_scoring.products import Scorers, SparseProduct
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import row_sums, scaled_rows
from recsys_spark.kernels.weighting import inverse
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset


class RP3beta(ClippedItemWeights):
    """The chance of walking from the user's items, through other users, to an item."""

    name = "rp3beta"

    neighbors: Annotated[Neighbors, Search(50, 1000)] = 200
    """How many destinations each item keeps."""
    alpha: Annotated[float, Search(0.3, 1.2)] = Field(0.7, gt=0, le=3)
    """The power of each step's probability."""
    beta: Annotated[float | None, Search(0.0, 0.8)] = Field(None, ge=0, le=3)
    """An item's score is divided by its total interest to this power. The default is 0.55 for
    dense data, and falls to 0.3 for sparse data."""
    max_postings: int = Field(MAX_POSTINGS, ge=1)
    """A user with more items than this contributes a seeded sample of them."""

    def train(self, state: TrainedState, data: Dataset) -> None:
        state.facts["beta"] = self._beta(data)
        walk = self._walk(state, data)
        state.matrices[NEIGHBORS] = nearest(walk, data, self.neighbors).materialize()

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        if "beta" not in state.facts:  # Format 1 allows a model without it.
            state.facts["beta"] = self._beta(data)

    def _beta(self, data: Dataset) -> float:
        return heuristics.rp3beta_beta(data.stats.density) if self.beta is None else self.beta

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        return self._walk(state, data).scorers() if recompute else super().item_scorer(state, data)

    def _walk(self, state: TrainedState, data: Dataset) -> SparseProduct:
        """From each item to a user of it, and on to another of that user's items."""
        alpha, beta = self.alpha, state.facts["beta"]
        by_item = self.clipped(data.by_item(explicit=False).parts)

        def step(matrix: csr_array) -> csr_array:
            return scaled_rows(matrix, inverse(row_sums(matrix, matrix.data))).power(alpha)

        longest = data.stats.block_longest.max()
        onward = data.user_matrix(self.clipped(data.by_user(explicit=False).parts).map(step))
        onward = capped(onward, self.max_postings, longest, "users have", "items", self.seed)
        discounts = by_item.map(lambda m: inverse(row_sums(m, m.data), beta))
        per_column = RowBlockMatrix(discounts, data.item_bounds, 4 * data.n_items)
        return SparseProduct(by_item.map(step), onward, column_stats=per_column)
