"""What follows a user's latest items, from how often one item comes shortly after another."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from recsys_spark import heuristics
from recsys_spark.algorithms import gram
from recsys_spark.algorithms.base import Neighbors, Rank, nearest
from recsys_spark.algorithms.factors import FACTORS
from recsys_spark.algorithms.similarity import ItemWeights
from recsys_spark.algorithms.state import NEIGHBORS, TrainedState
from recsys_spark.algorithms.svd import decompose
from recsys_spark.block_scoring.explainers import Explainer
from recsys_spark.block_scoring.products import Scorers, SparseProduct, dense_scorers
from recsys_spark.dataset.events import Baskets
from recsys_spark.dataset.transitions import newest_scaled, sums_around
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import starts_of
from recsys_spark.kernels.inverse import ridge_weights
from recsys_spark.kernels.weighting import signed_power
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_SOURCES = "sources"
# Added to each item's count of users, so that one chance transition makes no strong neighbour.
_PRIOR_USERS = 2
_SVD_ITERATIONS = 3


class NextItem(ItemWeights):
    """Transitions between the baskets of a history, which count less the further apart they are."""

    name = "next_item"

    feedback: Literal["implicit"] = "implicit"
    method: Literal["counts", "svd", "ridge"] = "counts"
    """Use the scaled counts as they are; or their truncated SVD, which also links items that never
    met; or a ridge regression of each basket on those before it, among the most popular items."""
    half_life_baskets: Annotated[float | None, Search(0.5, 20.0)] = Field(1.5, gt=0)
    """When scoring, an item of a history counts half for every so many baskets after it."""
    window: int = Field(8, ge=1, le=100)
    """Transitions span at most this many baskets."""
    decay: Annotated[float, Search(0.3, 0.95)] = Field(0.65, gt=0, le=1)
    """Each basket that lies between multiplies a transition's weight by this."""
    smoothing: Annotated[float, Search(0.0, 1.0)] = Field(0.3, ge=0, le=1)
    """What two items count for in the reverse order, or in one basket. Not for ridge."""
    beta: Annotated[float, Search(0.0, 0.6)] = Field(0.25, ge=0, le=3)
    """An item's score is divided by its number of users to this power. Not for ridge."""
    power: Annotated[float, Search(0.4, 1.0)] = Field(0.6, gt=0, le=2)
    """Each weight is raised to this power. Below 1, an item that follows several items of a history
    gains on one that follows a single item strongly."""
    neighbors: Neighbors = 400
    """How many next items each item keeps."""
    rank: Rank = 128
    """For svd, the number of factors."""
    regularization: float = Field(1.5, gt=0)
    """For ridge, a multiple of the penalty that suits the data."""
    max_baskets: int | None = Field(None, ge=1)
    """Train on this many of each user's newest baskets. The default is 20 million over the number
    of users, and at least 50."""

    @property
    def reads_events(self) -> bool:
        return True

    def suits(self, data: Dataset) -> bool:
        return bool(data.order)

    def lists_any_item(self, data: Dataset) -> bool:
        return self.method != "ridge"

    def train(self, state: TrainedState, data: Dataset) -> None:
        state.facts["max_baskets"] = self.max_baskets or heuristics.next_item_baskets(data.n_users)
        if self.method == "svd":
            self._factorize(state, data)
        elif self.method == "ridge":
            self._regress(state, data)
        else:
            top = nearest(self._counts(state, data), data, self.neighbors, data.signal.repeats)
            state.matrices[NEIGHBORS] = top.map(
                partial(signed_power, power=self.power)
            ).materialize()

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        if self.method != "svd":
            return super().scorer(state, data, users)
        vectors = state.matrices[_SOURCES].join(users.interest, lambda block, rows: block @ rows)
        return dense_scorers(vectors, state.matrices[FACTORS])

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        if self.method == "svd":
            return dense_scorers(state.matrices[_SOURCES].parts, state.matrices[FACTORS])
        if recompute and self.method == "counts":
            return self._counts(state, data).scorers()
        return super().item_scorer(state, data)

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        if self.method == "svd":
            return self.by_similarity(state, data, users.interest)
        return super().explainer(state, data, users)

    def _counts(self, state: TrainedState, data: Dataset) -> SparseProduct:
        """Items by their baskets, times baskets by the items around them."""
        weights = dict.fromkeys([0], self.smoothing) | self._steps()
        weights |= {-step: self.smoothing * w for step, w in self._steps().items() if step <= 4}
        items, around = self._by_basket(state, data, weights)
        users = data.stats.item_users + _PRIOR_USERS
        return SparseProduct(
            items.transpose(data.item_bounds).parts,
            around,
            row_stats=data.per_item(users**-0.5),
            column_stats=data.item_matrix(users**-self.beta),
        )

    def _factorize(self, state: TrainedState, data: Dataset) -> None:
        counts = self.model_copy(update={"method": "counts"}).fit(data).state.matrices[NEIGHBORS]
        rank = self.rank
        basis = decompose(counts, data, rank, _SVD_ITERATIONS, self.seed)[1]
        targets = basis.rowwise(lambda rows: rows[:, :rank]).materialize(checkpoint=True)
        sources = targets.join(counts.parts, lambda block, rows: block @ rows)
        state.matrices[FACTORS] = targets
        state.matrices[_SOURCES] = RowBlockMatrix(
            sources, data.item_bounds, targets.size
        ).materialize(checkpoint=True)

    def _regress(self, state: TrainedState, data: Dataset) -> None:
        items, before = self._by_basket(state, data, {-n: w for n, w in self._steps().items()})
        head, before = gram.most_popular(data, heuristics.NEXT_ITEM_HEAD), before.cache()
        square, cross = (gram.cross_product(data, before, each, head) for each in (before, items))
        weights = ridge_weights(square, cross, self.regularization, self.neighbors)
        state.matrices[NEIGHBORS] = gram.in_catalogue(data, signed_power(weights, self.power), head)

    def _steps(self) -> dict[int, float]:
        return {step: self.decay ** (step - 1) for step in range(1, self.window + 1)}

    def _by_basket(
        self, state: TrainedState, data: Dataset, weights: dict[int, float]
    ) -> tuple[RowBlockMatrix, RowBlockMatrix]:
        """Two matrices of baskets by items: each basket's own, and `sums_around` it."""
        newest = partial(newest_scaled, count=state.facts["max_baskets"], seed=self.seed)
        baskets: Blocks[Baskets] = data.everyone.baskets.map(newest).cache()
        rows, entries = np.array(baskets.map(lambda b: (len(b.ages), b.items.nnz)).collect()).T
        bounds, size = starts_of(rows), 8 * int(rows.sum() + entries.sum())
        around = baskets.map(partial(sums_around, weights=weights))
        return (
            RowBlockMatrix(baskets.map(lambda each: each.items), bounds, size),
            RowBlockMatrix(around, bounds, size * len(weights)),
        )
