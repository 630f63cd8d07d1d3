"""Alternating least squares: Hu, Koren and Volinsky 2008 to rank, Zhou et al. 2008 for ratings."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark import heuristics
from recsys_spark.algorithms import factors
from recsys_spark.algorithms.base import Iterations, Rank
from recsys_spark.algorithms.item_sums import SummedItems
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.objective import Objective, gram
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_USUAL_RANK, _RATING_STEPS = 64, 3
_CHECKPOINT_EVERY = 5
log = logging.getLogger(__name__)


class Progress(NamedTuple):
    """The vectors after some iterations of ALS."""

    objective: Objective
    users: RowBlockMatrix | None
    """None before the first iteration."""
    items: RowBlockMatrix
    losses: tuple[float, ...] = ()
    """One for each iteration so far."""


class LeastSquares(factors.Factorization):
    """The settings and the objective that our ALS and Spark's have in common."""

    rank: Annotated[Rank | None, Search(choices=(32, 64, 128, 256))] = None
    """The number of factors. The default is 64."""
    iterations: Iterations = 10
    """Passes over users and then items."""
    regularization: Annotated[float | None, Search(0.3, 5.0)] = Field(None, gt=0)
    """A multiple of the penalty that suits the data's size and density. The default is 1."""
    alpha: Annotated[float | None, Search(0.7, 60.0, feedback="implicit")] = Field(None, gt=0)
    """The extra weight of an average interaction over an empty cell, for implicit feedback.
    The default is 2, and more for sparse data."""

    def objective(self, data: Dataset) -> Objective:
        rank, strength = self.rank or self._default_rank(data), self.regularization or 1.0
        if self.explicit:
            return factors.rating_objective(data, rank, 8 * strength, 0.04 * strength)
        return factors.implicit_objective(data, rank, strength, self.alpha)

    def _default_rank(self, data: Dataset) -> int:
        return _USUAL_RANK


class ALS(LeastSquares):
    """Matrix factorization by alternating least squares."""

    name = "als"

    rank: Annotated[Rank | None, Search(choices=(32, 64, 128, 256))] = None
    """The number of factors. The default is 64, or up to 256 to rank on small data."""
    regularization: Annotated[float | None, Search(0.3, 5.0)] = Field(None, gt=0)
    """A multiple of the penalty that suits the data's size and density. The default is 1; with a
    popularity factor, it is whichever of 1, 2 and 4 does best on held-out pairs."""
    steps: int | None = Field(None, ge=1, le=1000)
    """The conjugate-gradient steps that improve each vector in an iteration. The default is 3, or
    1 to rank from a million pairs on with an `alpha` up to 10."""
    popularity_factor: bool | None = None
    """To rank, make one factor each item's popularity, so that a larger penalty moves lists towards
    what is popular. By default it is on with under 20 items per user, from 10,000 pairs on."""

    def objective(self, data: Dataset) -> Objective:
        objective = super().objective(data)
        wanted = self.popularity_factor
        if wanted is None:
            wanted = heuristics.has_short_histories(data.stats.interests, data.n_users)
        return replace(
            objective, popularity_factor=wanted and not self.explicit and objective.rank > 1
        )

    def train(self, state: TrainedState, data: Dataset) -> None:
        start = state.warm_start or self.initial(data)
        state.warm_start = None
        done = self.iterate(start, data, until=self.iterations)
        factors.record(state, data, done.objective, done.items)
        state.facts |= {"steps": self._steps(done.objective, data), "loss": list(done.losses)}
        if not self.explicit:
            state.facts["alpha"] = self.alpha or heuristics.als_alpha(data.stats.density)

    def initial(self, data: Dataset) -> Progress:
        """Random item vectors, and no iteration yet."""
        objective = self.objective(data)
        items = factors.random_items(objective, data, self.seed, size=0.3)
        return Progress(objective, None, items.materialize(total=gram))

    def iterate(self, progress: Progress, data: Dataset, until: int) -> Progress:
        """Go on from `progress` up to and including the iteration with the number `until`."""
        for number in range(len(progress.losses) + 1, until + 1):
            # In two steps, so that the old user vectors can go before the items are solved.
            progress = progress._replace(users=self._half_step(progress, data, users=True)[0])
            progress = self._update_items(progress, data)
            log.info("iteration %d of %d, loss %.4f", number, self.iterations, progress.losses[-1])
        return progress

    def sized_for(self, data: Dataset) -> Self:
        return self.model_copy(update={"rank": self.rank or self._default_rank(data)})

    def _default_rank(self, data: Dataset) -> int:
        if self.explicit:
            return _USUAL_RANK
        return heuristics.als_rank(data.stats.pairs, data.n_users, data.n_items)

    def _steps(self, objective: Objective, data: Dataset) -> int:
        if self.steps or self.explicit:
            return self.steps or _RATING_STEPS
        pairs = data.stats.interests
        return heuristics.als_steps(pairs, objective.confidence * data.stats.interest_sum / pairs)

    def _half_step(
        self, last: Progress, data: Dataset, users: bool
    ) -> tuple[RowBlockMatrix, float]:
        """New vectors for the users, or for the items that are not solved from sums."""
        objective, number = last.objective, len(last.losses) + 1
        steps = self._steps(objective, data)
        by_item = SummedItems.of(data, objective, steps).others
        pairs = data.by_user(self.explicit) if users else by_item
        start, other_side = (last.users, last.items) if users else (last.items, last.users)
        assert pairs and other_side
        square = other_side.total(gram)

        def improve(block: csr_array, vectors: np.ndarray, own: np.ndarray | None = None) -> Any:
            return objective.improve(block, vectors, own, square, users=users, steps=steps)

        # The model keeps only the last item vectors, so those end their lineage.
        checkpoint = not users if number == self.iterations else number % _CHECKPOINT_EVERY == 0
        return factors.half_step(
            objective, data, pairs, other_side, improve, *([start.parts] if start else []),
            users=users, checkpoint=checkpoint, for_join=by_item is not None,
        )  # fmt: skip

    def _update_items(self, last: Progress, data: Dataset) -> Progress:
        """The second half of an iteration. `last` has that iteration's users already."""
        objective, users, stats = last.objective, last.users, data.stats
        assert users
        steps = self._steps(objective, data)
        summed = SummedItems.of(data, objective, steps)
        items, entry_loss = last.items, 0.0
        if summed.others:
            items, entry_loss = self._half_step(last, data, users=False)
        if len(summed.indices):
            start = last.items.take(summed.indices)
            vectors, summed_loss = summed.improve(objective, users, start, steps)
            items, entry_loss = items.with_rows(summed.indices, vectors), entry_loss + summed_loss
        # The solver sums the terms that depend on the vectors. The constant ones are added here.
        if self.explicit:
            loss = (1 + entry_loss / stats.ratings) * objective.spread**2
        else:
            all_cells = float((users.total(gram) * last.items.total(gram)).sum())
            extra_weights = objective.confidence * stats.interest_sum
            loss = 1 + (entry_loss + all_cells + extra_weights) / stats.interests
        return Progress(objective, users, items, (*last.losses, loss))
