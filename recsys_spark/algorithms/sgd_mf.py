"""Factorization by SGD: Koren et al. 2009 for ratings, BPR (Rendle et al. 2009) to rank."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from recsys_spark import heuristics
from recsys_spark.algorithms import factors
from recsys_spark.algorithms.base import Iterations, Rank
from recsys_spark.algorithms.rounds import Rounds
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.errors import ConfigError, InputError
from recsys_spark.kernels.objective import Objective, gram
from recsys_spark.kernels.strata import Schedule
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_DIVERGED = 1e3
log = logging.getLogger(__name__)


class SGDMF(factors.Factorization):
    """Stratified SGD with global, user and item biases: squared loss for ratings, else BPR."""

    name = "sgd_mf"

    rank: Annotated[Rank, Search(choices=(32, 64, 128))] = 64
    """The number of factors."""
    iterations: Iterations | None = None
    """Epochs. The default is 60, or 30 to predict ratings."""
    learning_rate: Annotated[float | None, Search(0.005, 0.1)] = Field(None, gt=0)
    """The step size. The default is 0.05, or 0.02 to predict ratings, which are standardised."""
    regularization: Annotated[float | None, Search(0.002, 0.2)] = Field(None, ge=0)
    """The L2 penalty in each update. The default is 0.01, or 0.04 to predict ratings."""
    prior: Annotated[float, Search(1.0, 20.0, feedback="explicit")] = Field(5.0, ge=0)
    """For ratings, a further L2 penalty on each vector, shared among its updates in an epoch."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many epochs with no gain on validation data, and keep the best epoch."""
    validation: float = Field(0.05, gt=0, le=0.5)
    """The share of entries that `patience` holds out."""
    strata: int | None = Field(None, ge=1, le=1024)
    """Tasks in a round, and up to 8 also the rounds in an epoch. The default follows the data and
    the cores."""

    def train(self, state: TrainedState, data: Dataset) -> None:
        schedule = self._schedule(data)
        rounds = Rounds(schedule, data, self.explicit)
        epochs, losses, checks = self.iterations or (30 if self.explicit else 60), [], []
        for epoch in range(1, epochs + 1):
            total, count, checked, held = rounds.epoch()
            losses.append(total / max(count, 1) * self._loss_unit(schedule))
            if not total < _DIVERGED * max(count, 1):
                raise ConfigError(
                    f"sgd_mf diverged in epoch {epoch} with learning_rate {schedule.rate:g}. "
                    "Lower learning_rate."
                )
            log.info("epoch %d of %d, loss %.4f", epoch, epochs, losses[-1])
            if self.patience:
                if not held:
                    raise InputError("Too few interactions for validation. Remove `patience`.")
                checks.append(checked / held * self._loss_unit(schedule))
            best = int(np.argmin(checks)) + 1 if checks else epoch
            if best == epoch:
                kept = rounds.items()
            elif epoch - best == self.patience:
                break
        self._record(state, data, schedule.objective, kept)
        state.facts |= {"strata": schedule.strata, "loss": losses}
        state.facts |= {"validation_loss": checks, "best_epoch": best} if checks else {}

    def _loss_unit(self, schedule: Schedule) -> float:
        return schedule.objective.spread**2 if self.explicit else 1.0

    def _schedule(self, data: Dataset) -> Schedule:
        stats, penalty = data.stats, self.regularization
        if penalty is None:
            penalty = 0.04 if self.explicit else 0.01
        if self.explicit:
            objective = factors.rating_objective(data, self.rank, self.prior, penalty)
        else:
            average = stats.interest_sum / stats.interests
            objective = Objective("ratings", self.rank, ridge_per_entry=penalty, spread=average)
        entries = stats.ratings if self.explicit else stats.interests
        vector_bytes = 4 * objective.width * (data.n_users + data.n_items)
        strata = self.strata or heuristics.sgd_strata(entries, vector_bytes, data.workspace.cores)
        strata = min(strata, max(1, data.n_items // 2))
        rate = self.learning_rate or (0.02 if self.explicit else 0.05)
        held_out = self.validation if self.patience else 0.0
        return Schedule(strata, objective, not self.explicit, rate, held_out, self.seed)

    def _record(
        self, state: TrainedState, data: Dataset, objective: Objective, items: RowBlockMatrix
    ) -> None:
        items = items.materialize(checkpoint=True)
        if not self.explicit:
            items = factors.only_trained(items, state.trained, data)
            # BPR has no closed form for a user. On validation data, weighted least squares on its
            # item vectors ranked better than its own user vectors, once they are scaled like this.
            usual = factors.implicit_objective(data, self.rank + 2)
            objective = replace(usual, ridge=2 * usual.ridge, ridge_per_entry=0.0)
            scale = (objective.ridge / 2 * objective.rank / np.trace(items.total(gram))) ** 0.5
            items = items.rowwise(lambda rows: rows * np.float32(scale))
        factors.record(state, data, objective, items, self.rank)
