"""Alternating least squares: Hu, Koren and Volinsky 2008 to rank, Zhou et al. 2008 for ratings."""

import logging

import numpy as np
from pydantic import Field

from recsys_spark.algorithms.base import Iterations, Rank
from recsys_spark.algorithms.factors import Factorization, half_step, random_items, record
from recsys_spark.data.dataset import Dataset
from recsys_spark.kernels.objective import Objective
from recsys_spark.runtime.table import Table
from recsys_spark.state import State

_STEPS = 3
_CUT_EVERY = 5
log = logging.getLogger(__name__)


class ALS(Factorization):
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

    def train(self, state: State, data: Dataset) -> None:
        objective = self._objective(data)
        by_user, by_item = data.by_user(self.explicit), data.by_item(self.explicit)
        items, users = random_items(objective, data, self.seed, size=0.3).keep(), None
        for iteration in range(1, self.iterations + 1):
            log.info("iteration %d of %d", iteration, self.iterations)
            cut = iteration % _CUT_EVERY == 0
            users = _improve(objective, by_user, items, users, users=True).keep(cut=cut)
            items = _improve(objective, by_item, users, items, users=False).keep(cut=cut)
        record(state, objective, items)

    def _objective(self, data: Dataset) -> Objective:
        census, strength = data.census, self.regularization
        if self.explicit:
            scale = {"mean": census.rating_mean, "spread": census.rating_spread}
            return Objective(self.rank, 8 * strength, 0.04 * strength, **scale)
        return implicit_objective(data, self.rank, strength, self.alpha)


def implicit_objective(data: Dataset, rank: int, strength: float, alpha: float | None) -> Objective:
    """The penalty wipes out any pattern with a singular value below it, so it is set to about the
    largest that random data of this shape would have, but well under that of a real group."""
    census = data.census
    users, items = data.n_users, np.count_nonzero(census.item_users)
    per_user, per_item = census.interests / users, census.interests / items
    alpha = alpha or max(2.0, 0.5 * (items / per_user) ** 0.5 - 2)
    noise = (per_user**0.5 + per_item**0.5) * (1 + alpha) ** 0.5
    group = (per_user * per_item) ** 0.5 * (1 + alpha)
    confidence = alpha * census.interests / census.interest_sum
    return Objective(rank, float(strength * min(noise, group / 2)), confidence=float(confidence))


def _improve(
    objective: Objective, matrix: Table, source: Table, start: Table | None, *, users: bool
) -> Table:
    parts = half_step(objective, matrix.parts, source, users=users, start=start, steps=_STEPS)
    return Table(parts, matrix.bounds, 4 * objective.width * int(matrix.bounds[-1]))
