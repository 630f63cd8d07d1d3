"""Searches settings with Optuna's tree-structured Parzen estimator (Bergstra et al. 2011)."""

from __future__ import annotations

import hashlib
import json
import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field
from pyspark.sql import DataFrame

from recsys_spark.algorithms import Algorithm, Blend, Ranker, from_settings
from recsys_spark.dataset.dataset import Dataset, as_dataset
from recsys_spark.errors import ConfigError
from recsys_spark.evaluation.metrics import ERRORS, RANKING
from recsys_spark.evaluation.tables import check_min_rating
from recsys_spark.evaluation.validation import Validation
from recsys_spark.ingest.frames import Frame, as_frame
from recsys_spark.model.model import Model
from recsys_spark.schema import TIMESTAMP
from recsys_spark.settings import Search, Settings, suggest
from recsys_spark.tuning.blend_weights import best_weights

_TRIALS, _RANDOM_TRIALS, _REDRAWS = 30, 5, 20
_METRIC = f"^({'|'.join(ERRORS)}|({'|'.join(RANKING)})@[1-9][0-9]{{0,3}})$"
log = logging.getLogger(__name__)

Trial = dict[str, Any]
"""The `settings` that it changed, its `value` or None if they did not train, and its `seconds`."""


class Tune(Settings):
    trials: int | None = Field(None, ge=1)
    """The most trials of each model. The first has the config's own settings. The default is 30,
    unless `minutes` is set."""
    minutes: float | None = Field(None, gt=0)
    """The time for all models' trials, shared out evenly. A trial that has begun is finished."""
    metric: str | None = Field(None, pattern=_METRIC)
    """What to improve, such as "recall@20". The default is NDCG at the largest `evaluate.k`, and
    "rmse" for a model that predicts ratings."""
    keep: list[str] = []
    """Settings not to search, such as "rank" in every model, "als.rank" in one, or "weights"."""


@dataclass
class Tuner:
    """Trains on `data` and measures on `held_out`. Trials in `journal` do not run again."""

    data: Dataset
    held_out: DataFrame
    plan: Tune
    k: int = 10
    min_rating: float | None = None
    journal: dict[str, list[Trial]] = field(default_factory=dict)
    on_trial: Callable[[], Any] = lambda: None
    repeat_after_days: float | None = None

    def __post_init__(self) -> None:
        frame = self.data.for_testing(self.held_out)
        check_min_rating(self.min_rating, frame.columns)
        self._rows = self.data.scatter(frame).cache()
        self._validations: dict[str, Validation] = {}
        self._best: dict[str, Algorithm] = {}
        self.table: list[dict[str, Any]] = []
        """Every trial of the models tuned so far, with its model and metric."""
        self.outcomes: dict[str, dict[str, Any]] = {}
        """Each model's `metric`, its `first` and `best` value, and its count of `trials`."""

    def run(self, models: dict[str, Algorithm]) -> dict[str, Algorithm]:
        """The best form of each model. A blend's members are tuned before its weights."""
        for algorithm in models.values():
            algorithm.check(self.data)
        singles = dict(_singles(models, self.data))
        left, count = 60 * (self.plan.minutes or math.inf), len(set(map(self._id, singles.items())))
        spent: dict[str, float] = {}
        for name, algorithm in singles.items():
            # A model with the settings of an earlier one finds all its trials in the journal.
            key = self._id((name, algorithm))
            share = 0 if key in spent else (left - sum(spent.values())) / (count - len(spent))
            self._best[name] = self._search(name, algorithm, share)
            spent[key] = sum(trial["seconds"] for trial in self.journal[key])
        return {name: self._tuned(name, algorithm, models) for name, algorithm in models.items()}

    def _id(self, named: tuple[str, Algorithm]) -> str:
        name, algorithm = named
        parts = [
            algorithm.settings(),
            self._validation(algorithm).metric,
            *self._space(name, algorithm),
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]

    def _search(self, name: str, algorithm: Algorithm, seconds: float) -> Algorithm:
        validation, space = self._validation(algorithm), self._space(name, algorithm)
        trials = self.journal.setdefault(self._id((name, algorithm)), [])
        settings = algorithm.settings()
        most = (self.plan.trials or (math.inf if self.plan.minutes else _TRIALS)) if space else 1
        while not trials or (len(trials) < most and sum(t["seconds"] for t in trials) < seconds):
            started = time.monotonic()
            changes = _propose(space, trials, validation.sign, settings) if trials else {}
            log.info("%s, trial %d", name, len(trials) + 1)
            try:
                model = from_settings(settings | changes).fit(self.data)
                value = self._value(model, validation)
            except ConfigError:  # Such as a learning rate that diverges.
                if not changes:
                    raise
                value = None
            elapsed = round(time.monotonic() - started, 2)
            trials.append({"settings": changes, "value": value, "seconds": elapsed})
            self.on_trial()
        self._record(name, validation, trials)
        return from_settings(settings | _best(trials, validation.sign)["settings"])

    def _tuned(self, name: str, algorithm: Algorithm, models: dict[str, Algorithm]) -> Algorithm:
        if name in self._best or not isinstance(algorithm, Blend):
            return self._best[name]
        started, validation = time.monotonic(), self._validation(algorithm)
        members = algorithm.members | {
            n: self._tuned(_label(name, n, member, models), member, models)
            for n, member in algorithm.suited(self.data).items()
        }
        blend = algorithm.model_copy(update={"members": members})
        changes: dict[str, Any] = {}
        # A ranker needs its own hold-out for the trees, and fits its weights on that.
        fits_its_own = isinstance(blend, Ranker) and blend.validates_on(self.data)
        if blend.has_weights and self._searches(name, "weights") and not fits_its_own:
            free = [each for each in blend.suited(self.data) if each in (blend.learn or members)]
            # While these are referred to, fitting the blend below does not train them again.
            fitted = {each: members[each].fit(self.data) for each in free}
            changes = {"weights": best_weights(blend, fitted, validation), "learn": []}
        self._best[name] = blend = blend.model_copy(update=changes)
        value, elapsed = self._value(blend.fit(self.data), validation), time.monotonic() - started
        trial = {"settings": changes, "value": value, "seconds": round(elapsed, 2)}
        self._record(name, validation, [trial])
        return blend

    def _value(self, model: Model, validation: Validation) -> float:
        return validation.value(model.scorer(validation.users), model.scale)

    def _validation(self, algorithm: Algorithm) -> Validation:
        ranking, wanted = f"ndcg@{self.k}", self.plan.metric
        metric = wanted or ("rmse" if algorithm.explicit else ranking)
        metric = ranking if metric in ERRORS and not algorithm.explicit else metric
        if metric not in self._validations:
            self._validations[metric] = Validation(
                self.data,
                self._rows,
                metric,
                self.min_rating,
                repeat_after_days=self.repeat_after_days,
            )
        return self._validations[metric]

    def _space(self, name: str, algorithm: Algorithm) -> dict[str, Search]:
        has = {None: True, "order": bool(self.data.order), "times": TIMESTAMP in self.data.order}
        space = algorithm.space().items()
        return {key: each for key, each in space if self._searches(name, key) and has[each.needs]}

    def _searches(self, name: str, key: str) -> bool:
        return not _spellings(name, key) & set(self.plan.keep)

    def _record(self, name: str, validation: Validation, trials: list[Trial]) -> None:
        about = {"model": name, "metric": validation.metric}
        self.table += [about | {"trial": n} | trial for n, trial in enumerate(trials, 1)]
        values = {"first": trials[0]["value"], "best": _best(trials, validation.sign)["value"]}
        self.outcomes[name] = {"metric": validation.metric, **values, "trials": len(trials)}


def tune(algorithm: Algorithm, data: Dataset | Frame, validation: Frame, **plan: Any) -> Algorithm:
    """The settings that do best on the `validation` rows, which `data` must not hold.

    `plan` takes `trials`, `minutes`, `metric` and `keep`, as [tune] does.
    """
    tuner = Tuner(as_dataset(data), as_frame(validation), Tune(**plan))
    return tuner.run({algorithm.name: algorithm})[algorithm.name]


def check_kept(keep: list[str], models: dict[str, Algorithm]) -> None:
    known = [(name, key) for name, each in _singles(models) for key in each.space()]
    known += [(name, "weights") for name, each in models.items() if isinstance(each, Blend)]
    keys = {text for name, key in known for text in _spellings(name, key)}
    for key in set(keep) - keys:
        raise ConfigError(f"tune.keep: '{key}' is not searched. {suggest(key, keys)}")


def _spellings(model: str, key: str) -> set[str]:
    return {key, f"{model}.{key}", f"{model.rpartition('.')[2]}.{key}"}


def _label(blend: str, name: str, member: Algorithm, models: dict[str, Algorithm]) -> str:
    """A member that is no model of the config goes by its blend's name too."""
    return name if models.get(name) == member else f"{blend}.{name}"


def _singles(
    models: dict[str, Algorithm], data: Dataset | None = None
) -> Iterator[tuple[str, Algorithm]]:
    """Every model and member that is no blend. Given `data`, only those that train on it."""

    def within(name: str, algorithm: Algorithm) -> Iterator[tuple[str, Algorithm]]:
        if not isinstance(algorithm, Blend):
            yield name, algorithm
            return
        for key, member in (algorithm.suited(data) if data else algorithm.in_use).items():
            yield from within(_label(name, key, member, models), member)

    for named in models.items():
        yield from within(*named)


def _merit(trial: Trial, sign: int) -> float:
    return -math.inf if trial["value"] is None else float(sign * trial["value"])


def _best(trials: list[Trial], sign: int) -> Trial:
    return max(trials, key=lambda trial: _merit(trial, sign))


def _propose(
    space: dict[str, Search], trials: list[Trial], sign: int, defaults: dict[str, Any]
) -> dict[str, Any]:
    """A function of the trials so far, so a search that resumes goes on as it would have.

    The defaults are usually near the best, so every other trial changes only one setting of the
    best trial.
    """
    import optuna  # Slow to import.
    from optuna import distributions

    def distribution(search: Search) -> Any:
        if search.choices:
            return distributions.CategoricalDistribution(search.choices)
        whole = isinstance(search.low, int)
        kind: Any = distributions.IntDistribution if whole else distributions.FloatDistribution
        return kind(search.low, search.high, log=search.low > 0)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ranges = {key: distribution(search) for key, search in space.items()}
    draw = (defaults["seed"] * 7919 + len(trials)) % 2**32
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=draw),
    )
    for trial in trials[1:]:
        past = {"params": trial["settings"], "value": _merit(trial, sign)}
        known = {key: ranges[key] for key in trial["settings"]}
        study.add_trial(optuna.trial.create_trial(distributions=known, **past))
    turn, alone = divmod(len(trials), 2)
    best: dict[str, Any] = _best(trials, sign)["settings"]
    tried = [defaults | trial["settings"] for trial in trials]
    for redraw in range(_REDRAWS):
        asked = study.ask(ranges).params
        proposed = {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in asked.items()}
        key = list(space)[(turn + redraw) % len(space)]
        changes = best | {key: proposed[key]} if alone else proposed
        if defaults | changes not in tried:
            break
    return changes
