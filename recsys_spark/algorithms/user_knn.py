"""User neighbours: Resnick et al. 1994."""

from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.algorithms.base import Neighbors
from recsys_spark.algorithms.clusters import cluster_of, find_centroids
from recsys_spark.algorithms.similarity import Neighborhood, capped, shared_users
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.explainers import Explainer
from recsys_spark.block_scoring.products import Scorers, SparseProduct
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.kernels import arrays
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.formula import FormulaKind, ScoreFormula
from recsys_spark.kernels.hashing import mix
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset


class UserKNN(Neighborhood):
    """What similar users like. They are found when serving, among the users of that day's data."""

    name = "user_knn"
    ranking_shrinkage = 0.0

    neighbors: Annotated[Neighbors | None, Search(20, 1000)] = None
    """The most neighbours of a user. The default is 100, or 300 to predict ratings."""
    sample: float = Field(1.0, gt=0, le=1)
    """Look for neighbours among this random share of the users."""
    clusters: int = Field(1, ge=1, le=100)
    """Group users into this many clusters, and look for neighbours in the user's own."""

    def train(self, state: TrainedState, data: Dataset) -> None:
        if self.clusters > 1:
            state.matrices["centroids"] = find_centroids(data, self.clusters, self.seed)

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        state.trained = self.active(data)

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        neighbors = self._neighbors(state, data, users).cache()
        if not self.explicit:
            return SparseProduct(neighbors, data.by_user(explicit=False)).scorers()
        centred = data.by_user(explicit=True).map(arrays.centred)
        means, zeros = users.ratings.map(arrays.row_means), data.item_matrix(np.zeros(data.n_items))
        mean = ScoreFormula(FormulaKind.MEAN_OF_RIGHT, self.damping, floor=float("-inf"))
        return SparseProduct(neighbors, centred, mean, means, zeros).scorers()

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        return shared_users(data, self.seed)

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        return self.by_similarity(
            state, data, self.compare(data, state, users=True).weighted(users)
        )

    def _neighbors(
        self, state: TrainedState, data: Dataset, users: UserBlocks
    ) -> Blocks[csr_array]:
        """These users by all users: the similarity to each of their nearest neighbours."""
        search, count = self.compare(data, state, users=True), self.clusters

        def rows_of(user_blocks: UserBlocks) -> Blocks[csr_array]:
            rows = search.weighted(user_blocks)
            if count == 1:
                return rows
            # Each cluster gets its own copy of every item, so only its members share any.
            clusters = cluster_of(user_blocks, state.matrices["centroids"])
            return rows.map(lambda m, c: arrays.interleave_columns(m, c, count), clusters)

        if count == 1 and self.sample == 1:
            candidates, postings = search.sides()
        else:
            candidates = data.user_matrix(self._sampled(rows_of(data.everyone), data)).cache()
            postings = candidates.transpose(data.item_bounds * count).cache()
        longest = max(data.stats.item_users.max(), data.stats.item_ratings.max())
        postings = capped(postings, self.max_postings, longest, "items have", "users", self.seed)
        others = data.own_indices(users).map(CandidateFilter)
        width = data.n_users
        k = min(self.neighbors or (300 if self.explicit else 100), width)
        top = search.product(rows_of(users), candidates, postings).top(others, k)
        return top.map(lambda lists: lists.matrix(width))

    def _sampled(self, rows: Blocks[csr_array], data: Dataset) -> Blocks[csr_array]:
        share, seed, bounds = self.sample, self.seed, data.user_bounds

        def keep(matrix: csr_array, b: int) -> csr_array:
            chosen = mix(np.arange(bounds[b], bounds[b + 1]), seed) / 2.0**64 <= share
            return arrays.where(matrix, arrays.per_entry(matrix, chosen))

        return rows.map(keep, data.numbers)
