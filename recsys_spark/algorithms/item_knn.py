"""Item neighbours: Sarwar et al. 2001 to rank, Koren 2010 for ratings."""

from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark import heuristics
from recsys_spark.algorithms.base import Neighbors, nearest
from recsys_spark.algorithms.similarity import ItemWeights, Neighborhood
from recsys_spark.algorithms.state import NEIGHBORS, TrainedState
from recsys_spark.block_scoring.explainers import Explainer, by_weights
from recsys_spark.block_scoring.products import Scorers, SparseProduct
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import column_sums
from recsys_spark.kernels.formula import FormulaKind, ScoreFormula
from recsys_spark.kernels.weighting import shorten_rows
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset


class ItemKNN(Neighborhood, ItemWeights):
    """An item scores by those of its neighbours that are in the user's history."""

    name = "item_knn"
    ranking_shrinkage = 10.0

    neighbors: Annotated[Neighbors | None, Search(20, 1000)] = None
    """How many similar items each item keeps. The default is 100, or 200 to predict ratings."""
    max_votes: int | None = Field(None, ge=1)
    """An item of a history adds to the scores of at most this many others, its nearest. The default
    is `max_postings`, or less if lists for everyone would take over 2 billion multiplications."""

    @property
    def _k(self) -> int:
        return self.neighbors or (200 if self.explicit else 100)

    def train(self, state: TrainedState, data: Dataset) -> None:
        similarities = self.compare(data, state, users=False).of_items()
        state.matrices[NEIGHBORS] = nearest(similarities, data, self._k).materialize()
        state.facts["max_votes"] = self._max_votes(state, data)

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        if "max_votes" not in state.facts:  # Format 1 allows a model without it.
            state.facts["max_votes"] = self._max_votes(state, data)

    def history(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Blocks[csr_array]:
        if state.baseline is None:
            return users.interest
        return users.ratings.map(
            lambda ratings, b: b.residuals(ratings), data.broadcast(state.baseline)
        )

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        history, votes = self.history(state, data, users), self._votes(state, data).materialize()
        if state.baseline is None:
            return SparseProduct(history, votes).scorers()
        offsets = users.ratings.map(
            lambda ratings, b: b.users(ratings), data.broadcast(state.baseline)
        )
        mean = ScoreFormula(FormulaKind.MEAN_OF_LEFT, self.damping, floor=float("-inf"))
        return SparseProduct(
            history, votes, mean, offsets, data.item_matrix(state.baseline.items)
        ).scorers()

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        if recompute:
            return self.compare(data, state, users=False).of_items().scorers()
        return super().item_scorer(state, data)

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        influence = self._votes(state, data).transpose(data.item_bounds)
        return by_weights(self.history(state, data, users), influence)

    def _max_votes(self, state: TrainedState, data: Dataset) -> int:
        if self.max_votes or self.explicit:
            return self.max_votes or self.max_postings
        votes = state.matrices[NEIGHBORS].total(column_sums, data.n_items)
        affordable = heuristics.item_knn_max_votes(data.stats.item_users, votes, self._k)
        return min(self.max_postings, affordable)

    def _votes(self, state: TrainedState, data: Dataset) -> RowBlockMatrix:
        """Row i lists the items that have i as a neighbour, cut to the `max_votes` strongest."""
        votes, limit = (
            state.matrices[NEIGHBORS].transpose(data.item_bounds),
            state.facts["max_votes"],
        )
        counts = state.matrices[NEIGHBORS].total(column_sums, data.n_items)
        if hubs := np.count_nonzero(counts > limit):
            data.workspace.note(
                f"{hubs:,} items are neighbours of more than {limit:,} items, and voted only for "
                "the nearest of those."
            )
        return votes.map(lambda part: shorten_rows(part, limit, None))
