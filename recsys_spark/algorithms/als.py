"""Alternating least squares: Hu, Koren and Volinsky 2008 to rank, Zhou et al. 2008 for ratings."""

import logging

from pydantic import Field

from recsys_spark.algorithms import factors
from recsys_spark.algorithms.base import Iterations, Rank
from recsys_spark.data.dataset import Dataset
from recsys_spark.kernels.objective import Objective, gram
from recsys_spark.runtime.table import Table
from recsys_spark.state import State

_STEPS = 3
_CUT_EVERY = 5
log = logging.getLogger(__name__)


class ALS(factors.Factorization):
    """Matrix factorization by alternating least squares."""

    name = "als"

    rank: Rank = 64
    """The number of factors."""
    iterations: Iterations = 10
    """Passes over users and then items."""
    regularization: float = Field(1.0, gt=0)
    """A multiple of the penalty that suits the data's size and density."""
    alpha: float | None = Field(None, gt=0)
    """The extra weight of an average interaction over an empty cell, for implicit feedback.
    The default is 2, and more for sparse data."""

    def objective(self, data: Dataset) -> Objective:
        strength = self.regularization
        if self.explicit:
            return factors.rating_objective(data, self.rank, 8 * strength, 0.04 * strength)
        return factors.implicit_objective(data, self.rank, strength, self.alpha)

    def train(self, state: State, data: Dataset) -> None:
        objective = self.objective(data)

        def improve(source: Table, start: Table | None, *, users: bool, cut: bool) -> Table:
            matrix = (data.by_user if users else data.by_item)(self.explicit).parts
            parts = factors.half_step(
                objective, matrix, source, users=users, start=start, steps=_STEPS
            )
            return factors.vectors_table(objective, parts, data, users).keep(cut=cut, total=gram)

        items, users = (
            factors.random_items(objective, data, self.seed, size=0.3).keep(total=gram),
            None,
        )
        for iteration in range(1, self.iterations + 1):
            log.info("iteration %d of %d", iteration, self.iterations)
            cut = iteration % _CUT_EVERY == 0 or iteration == self.iterations
            users = improve(items, users, users=True, cut=cut)
            items = improve(users, items, users=False, cut=cut)
        factors.record(state, data, objective, items)
