"""Alternating least squares: Hu, Koren and Volinsky 2008 to rank, Zhou et al. 2008 for ratings."""

import logging
from operator import itemgetter
from typing import Annotated

from pydantic import Field

from recsys_spark.algorithms import factors
from recsys_spark.algorithms.base import Iterations, Rank
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.layout import ROW_WORK
from recsys_spark.kernels.objective import Objective, gram
from recsys_spark.runtime.table import Table
from recsys_spark.settings import Search
from recsys_spark.state import State

# Conjugate-gradient steps in each pass. With a mean weight up to _MILD, one ranks as well, and
# from _LARGE pairs on that is worth the difference in time.
_STEPS, _MILD, _LARGE = 3, 10, 1_000_000
_CUT_EVERY = 5
log = logging.getLogger(__name__)


class ALS(factors.Factorization):
    """Matrix factorization by alternating least squares."""

    name = "als"

    rank: Annotated[Rank | None, Search(choices=(32, 64, 128, 256))] = None
    """The number of factors. The default is 64; to rank on small data, `als` takes up to 256."""
    iterations: Iterations = 10
    """Passes over users and then items."""
    regularization: Annotated[float, Search(0.3, 5.0)] = Field(1.0, gt=0)
    """A multiple of the penalty that suits the data's size and density."""
    alpha: Annotated[float | None, Search(0.7, 60.0, feedback="implicit")] = Field(None, gt=0)
    """The extra weight of an average interaction over an empty cell, for implicit feedback.
    The default is 2, and more for sparse data."""

    def objective(self, data: Dataset) -> Objective:
        strength, rank = self.regularization, self.rank or self.usual_rank(data)
        if self.explicit:
            return factors.rating_objective(data, rank, 8 * strength, 0.04 * strength)
        return factors.implicit_objective(data, rank, strength, self.alpha)

    def usual_rank(self, data: Dataset) -> int:
        """The penalty decides how many factors are used, so more than that only cost time."""
        work = data.census.pairs + ROW_WORK * (data.n_users + data.n_items)
        if self.explicit or min(data.n_users, data.n_items) < 256:
            return 64
        return 256 if work <= 2_500_000 else 128 if work <= 6_000_000 else 64

    def train(self, state: State, data: Dataset) -> None:
        objective, census = self.objective(data), data.census
        weights = objective.confidence * census.interest_sum
        # Preconditioned, a row's condition number is at most 1 + its largest weight.
        mild = not self.explicit and weights <= _MILD * census.interests
        steps = 1 if mild and census.interests >= _LARGE else _STEPS

        def improve(
            source: Table, start: Table | None, users: bool, cut: bool
        ) -> tuple[Table, float]:
            matrix = (data.by_user if users else data.by_item)(self.explicit).parts
            both = factors.improve(objective, matrix, source, start, steps, users=users)
            both, losses = both.observe(itemgetter(1))
            table = factors.vectors_table(objective, both.map(itemgetter(0)), data, users)
            return table.keep(cut=cut, total=gram), sum(losses())

        items = factors.random_items(objective, data, self.seed, size=0.3).keep(total=gram)
        users, losses = None, []
        for iteration in range(1, self.iterations + 1):
            cut, before = iteration % _CUT_EVERY == 0 or iteration == self.iterations, items
            users, _ = improve(items, users, True, cut)
            items, loss = improve(users, items, False, cut)
            if self.explicit:
                losses.append((1 + loss / census.ratings) * objective.spread**2)
            else:
                all_cells = float((users.total(gram) * before.total(gram)).sum())
                losses.append(1 + (loss + all_cells + weights) / census.interests)
            log.info("iteration %d of %d, loss %.4f", iteration, self.iterations, losses[-1])
        factors.record(state, data, objective, items)
        state.facts["loss"] = losses
