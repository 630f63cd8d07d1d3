"""Fits an algorithm: first the choices that it leaves to held-out pairs, and then its training."""

import logging
from dataclasses import replace

from recsys_spark import heuristics
from recsys_spark.algorithms import ALS, Algorithm, Blend, Ranker, factors
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.dataset import holdout
from recsys_spark.dataset.dataset import Dataset, as_dataset
from recsys_spark.evaluation.validation import HELD_OUT, METRIC, Validation
from recsys_spark.ingest.frames import Frame
from recsys_spark.model.model import Model
from recsys_spark.tuning import ranking
from recsys_spark.tuning.blend_weights import best_weights
from recsys_spark.tuning.holdout_plan import HoldoutPlan

# On short histories, one penalty does not suit all data: what recurs in baskets needs little, and
# what is mostly chance needs several times more. ALS tries each multiple for one iteration.
_PENALTY_MULTIPLES, _CHOOSING_ITERATION = (1, 2, 4), 4
log = logging.getLogger(__name__)


def fit(algorithm: Algorithm, given: Dataset | Frame) -> Model:
    """What `Algorithm.fit` does."""
    data = as_dataset(given)
    state = data.fitted.get(algorithm.identity())
    if state is None:
        algorithm.check(data)
        log.info("fitting %s", algorithm.name)
        state = algorithm.untrained(data)
        if isinstance(algorithm, Blend):
            _fit_members(algorithm, state, data)
        elif isinstance(algorithm, ALS) and algorithm.regularization is None:
            _choose_penalty(algorithm, state, data)
        algorithm.train(state, data)
        data.fitted[algorithm.identity()] = state
    return Model(algorithm, state, data)


def _fit_members(blend: Blend, state: TrainedState, data: Dataset) -> None:
    pairs = data.stats.ratings if blend.explicit else data.stats.interests
    if isinstance(blend, Ranker):
        ranking.choose(blend, state, data)
    elif blend.learn and pairs >= heuristics.LEAST_PAIRS_TO_VALIDATE:
        state.facts["weights"] = _learn_weights(blend, data)
    state.members = [blend.members[name].fit(data).state for name in blend.active_weights(state)]


def _learn_weights(blend: Blend, data: Dataset) -> dict[str, float]:
    log.info("fitting the weights")
    rest, held_out = HoldoutPlan.of(data, blend.holdout, blend.seed).cut(data, blend.explicit)
    validation = Validation(rest, held_out, "rmse" if blend.explicit else METRIC)
    models = {name: blend.members[name].fit(rest) for name in blend.learn}
    return best_weights(blend, models, validation)


def _choose_penalty(als: ALS, state: TrainedState, data: Dataset) -> None:
    """Run the first iterations without the held-out pairs, and branch at the last of them.

    Training then goes on from the best branch, so the choice costs only two more iterations.
    """
    iteration = min(_CHOOSING_ITERATION, als.iterations // 2)
    if not (iteration and als.objective(data).popularity_factor):
        return
    # A blend may have held out the pairs of this seed already.
    rest, held_out = holdout.at_random(data, HELD_OUT, als.seed + 1)
    trunk = als.iterate(als.initial(data), rest, until=iteration - 1)
    validation, branches = Validation(rest, held_out, METRIC), []
    for multiple in _PENALTY_MULTIPLES:
        usual = trunk.objective
        objective = replace(
            usual, ridge=multiple * usual.ridge, ridge_per_entry=multiple * usual.ridge_per_entry
        )
        branches.append(als.iterate(trunk._replace(objective=objective), rest, until=iteration))
    histories = als.matrix(validation.users)
    best = validation.best(
        [factors.fold_in_scorer(b.objective, histories, b.items) for b in branches]
    )
    state.facts["chosen"] = {"regularization": _PENALTY_MULTIPLES[best], "iteration": iteration}
    state.warm_start = branches[best]
