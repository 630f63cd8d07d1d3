"""Alternating least squares: Hu, Koren and Volinsky 2008 to rank, Zhou et al. 2008 for ratings."""

import logging
from dataclasses import replace
from operator import itemgetter
from typing import Annotated, NamedTuple

from pydantic import Field

from recsys_spark.algorithms import factors
from recsys_spark.algorithms.base import Iterations, Rank
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.layout import ROW_WORK
from recsys_spark.evaluation.validation import HELD_OUT, LEAST_PAIRS, Validation
from recsys_spark.kernels.objective import Objective, gram
from recsys_spark.runtime.table import Table
from recsys_spark.settings import Search
from recsys_spark.state import State

# Conjugate-gradient steps in each pass. With a mean weight up to _MILD, one ranks as well, and
# from _LARGE pairs on that is worth the difference in time.
_STEPS, _MILD, _LARGE = 3, 10, 1_000_000
_CUT_EVERY = 5
# With fewer items per user than this, one penalty does not suit all data: what recurs in baskets
# needs little, and what is mostly chance needs several times more. A pass tries each multiple.
_SHORT, _MULTIPLES, _CHOOSING_PASS = 20, (1, 2, 4), 4
log = logging.getLogger(__name__)


class Pass(NamedTuple):
    """What one pass over users and then items gave."""

    objective: Objective
    users: Table | None
    items: Table
    loss: float = 0.0


class ALS(factors.Factorization):
    """Matrix factorization by alternating least squares."""

    name = "als"

    rank: Annotated[Rank | None, Search(choices=(32, 64, 128, 256))] = None
    """The number of factors. The default is 64; to rank on small data, `als` takes up to 256."""
    iterations: Iterations = 10
    """Passes over users and then items."""
    regularization: Annotated[float | None, Search(0.3, 5.0)] = Field(None, gt=0)
    """A multiple of the penalty that suits the data's size and density. The default is 1; to rank
    with under 20 items per user, `als` chooses 1, 2 or 4 on held-out pairs."""
    alpha: Annotated[float | None, Search(0.7, 60.0, feedback="implicit")] = Field(None, gt=0)
    """The extra weight of an average interaction over an empty cell, for implicit feedback.
    The default is 2, and more for sparse data."""

    def objective(self, data: Dataset, multiple: float = 1.0) -> Objective:
        strength, rank = self.regularization or multiple, self.rank or self.usual_rank(data)
        if self.explicit:
            return factors.rating_objective(data, rank, 8 * strength, 0.04 * strength)
        objective = factors.implicit_objective(data, rank, strength, self.alpha)
        short = LEAST_PAIRS <= data.census.interests < _SHORT * data.n_users
        return replace(objective, anchored=short and rank > 1 and not self.in_jvm)

    def usual_rank(self, data: Dataset) -> int:
        """The penalty decides how many factors are used, so more than that only cost time."""
        work = data.census.pairs + ROW_WORK * (data.n_users + data.n_items)
        if self.explicit or min(data.n_users, data.n_items) < 256:
            return 64
        return 256 if work <= 2_500_000 else 128 if work <= 6_000_000 else 64

    def train(self, state: State, data: Dataset) -> None:
        objective, losses = self.objective(data), []
        items = factors.random_items(objective, data, self.seed, size=0.3).keep(total=gram)
        last, choosing = Pass(objective, None, items), 0
        if objective.anchored and self.regularization is None:
            choosing = min(_CHOOSING_PASS, self.iterations // 2)
        if choosing:
            # A blend may have held out the pairs of this seed already.
            rest, held_out = data.hold_out(HELD_OUT, self.seed + 1)
        for iteration in range(1, self.iterations + 1):
            if iteration == choosing:
                validation = Validation(rest, held_out, "ndcg@20")
                multiple, last = self._best_penalty(last, data, validation)
                state.facts["chosen"] = {"regularization": multiple, "iteration": iteration}
                del rest, held_out, validation
            else:
                cut = iteration % _CUT_EVERY == 0 or iteration == self.iterations
                last = self._next(last, rest if iteration < choosing else data, cut)
            losses.append(last.loss)
            log.info("iteration %d of %d, loss %.4f", iteration, self.iterations, last.loss)
        factors.record(state, data, last.objective, last.items)
        state.facts["loss"] = losses

    def _best_penalty(self, last: Pass, data: Dataset, validation: Validation) -> tuple[int, Pass]:
        starts = (last._replace(objective=self.objective(data, each)) for each in _MULTIPLES)
        tried = [self._next(start, validation.data, cut=False) for start in starts]
        matrix = self.matrix(validation.users)
        chosen = validation.best([factors.folded_in(t.objective, matrix, t.items) for t in tried])
        return _MULTIPLES[chosen], tried[chosen]

    def _next(self, last: Pass, data: Dataset, cut: bool) -> Pass:
        objective, census = last.objective, data.census
        weights = objective.confidence * census.interest_sum
        # Preconditioned, a row's condition number is at most 1 + its largest weight.
        mild = not self.explicit and weights <= _MILD * census.interests
        steps = 1 if mild and census.interests >= _LARGE else _STEPS

        def improve(source: Table, start: Table | None, users: bool) -> tuple[Table, float]:
            matrix = (data.by_user if users else data.by_item)(self.explicit).parts
            both = factors.improve(objective, matrix, source, start, steps, users=users)
            both, losses = both.observe(itemgetter(1))
            table = factors.vectors_table(objective, both.map(itemgetter(0)), data, users)
            return table.keep(cut=cut, total=gram), sum(losses())

        users, _ = improve(last.items, last.users, users=True)
        items, loss = improve(users, last.items, users=False)
        if self.explicit:
            return Pass(objective, users, items, (1 + loss / census.ratings) * objective.spread**2)
        all_cells = float((users.total(gram) * last.items.total(gram)).sum())
        return Pass(objective, users, items, 1 + (loss + all_cells + weights) / census.interests)
