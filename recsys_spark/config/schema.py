"""A job's settings: every section, and how they complete one another."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator
from pyspark.sql import DataFrame

from recsys_spark.algorithms import Algorithm, default_model, from_settings
from recsys_spark.algorithms.blend import HoldoutKind
from recsys_spark.dataset.layout import Runtime
from recsys_spark.dataset.signal import Signal
from recsys_spark.engine.secrets import HIDDEN
from recsys_spark.errors import ConfigError
from recsys_spark.evaluation.plan import Evaluate
from recsys_spark.ingest.features import Features, Fields
from recsys_spark.ingest.source import Source
from recsys_spark.publish.exports import Export
from recsys_spark.publish.gate import Gate
from recsys_spark.publish.retention import Retention
from recsys_spark.publish.secrets import hide_secrets
from recsys_spark.serving.audiences import MAX_USERS
from recsys_spark.serving.rules import Rules
from recsys_spark.settings import MAX_K, K, Settings, suggest
from recsys_spark.tuning.search import Tune

_DATE = r"\{date(?::([^{}]+))?\}"
# The keys of [recommend] that are inherited. The others, such as `users`, are for one job only.
_INHERITED_KEYS = {
    *Rules.model_fields,
    "model",
    "k",
    "similar_items",
    "reasons",
    "lists",
    "vectors",
}


class SideTable(Source, Fields):
    """[items] or [users]."""

    join: list[SideTable] = []
    """More tables of features, each with an id column and any number of rows per id."""

    def open(self, read: Callable[[Source], DataFrame]) -> list[Features]:
        """This table and those in `join`, each read by `read`."""
        own = Features(read(self), **{key: getattr(self, key) for key in Fields.model_fields})
        return [own, *(features for table in self.join for features in table.open(read))]


class Recommend(Rules):
    allow: str | Source | list[str] | None = None  # type: ignore[assignment]
    block: str | Source | list[str] | None = None  # type: ignore[assignment]
    exclude: str | Source | None = None  # type: ignore[assignment]
    model: str | None = None
    """The model to serve. Needed when there are several."""
    k: K = 10
    """The length of each list."""
    users: str | Source | None = None
    """A table of the users to serve. By default, everyone in the interactions or in [users]."""
    publish: bool | None = None
    """Whether to move LATEST. By default it moves unless `users` picks a subset."""
    similar_items: int = Field(0, ge=0, le=MAX_K)
    """Also write this many similar items for each item."""
    lists: bool = True
    """With false, users get no lists, as for "bought together". The similar items are then what is
    published, and popular items complete their short lists."""
    vectors: bool = False
    """Also write a factor model's item_vectors and user_vectors."""
    reasons: bool = False
    """Add the columns reason_model and reason_item_id."""
    show: int = Field(0, ge=0, le=100)
    """Print the lists of this many users in the summary."""

    @model_validator(mode="after")
    def _has_something_to_publish(self) -> Self:
        if not (self.lists or self.similar_items):
            raise ValueError("with lists = false, set `similar_items`.")
        if not self.lists and (self.users is not None or self.show or self.reasons):
            raise ValueError("`users`, `show` and `reasons` do not go with lists = false.")
        return self

    @property
    def publishes(self) -> bool:
        return self.users is None if self.publish is None else self.publish


class Audiences(Settings):
    items: str | Source | list[str]
    """The items to find users for: a table, or a list of ids."""
    n: int = Field(100, ge=1, le=MAX_USERS)
    """The most users for each item."""
    opt_out: str | Source | None = None
    """A table of the users who are in no audience."""


class Predict(Settings):
    pairs: str | Source | None = None
    """The user-item pairs to score. A path is read as the interactions are."""
    model: str | None = None
    """The model to use. The default is `recommend.model`, or the only one."""


class Config(Settings):
    output: str = Field("out", min_length=1)
    """The folder for runs: any location that Spark can write."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Fixes the splits, and each model that has no seed of its own."""
    interactions: Source | None = None
    items: SideTable | None = None
    users: SideTable | None = None
    signal: Signal = Signal()
    models: dict[str, Annotated[Algorithm, BeforeValidator(from_settings)]]
    recommend: Recommend = Recommend()
    audiences: Audiences | None = None
    predict: Predict = Predict()
    evaluate: Evaluate | None = None
    tune: Tune = Tune()
    gate: Gate = Gate()
    retention: Retention = Retention()
    export: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w-]*$")], Export] = {}
    runtime: Runtime = Runtime()
    spark: dict[str, str] = {}
    """Spark properties. Under spark-submit, the submitted ones win."""
    _from_file: bool = PrivateAttr(default=False)

    @model_validator(mode="before")
    @classmethod
    def _complete_models(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Supply the default model, and give every model the config's seed and its members."""
        signal = values.get("signal")
        amounts = isinstance(signal, dict) and bool({"event_weights", "damping"} & set(signal))
        models = values.get("models") or {"default": {"algorithm": "ranker"}}
        if not isinstance(models, dict) or not all(isinstance(m, dict) for m in models.values()):
            raise ValueError("each model is a table with a name of its own, such as [models.als].")
        seed = {"seed": values["seed"]} if "seed" in values else {}
        models = {name: _with_defaults(m, "items" in values, amounts) for name, m in models.items()}
        if (split := _named_split(values.get("evaluate"))) in get_args(HoldoutKind):
            # A ranker validates as it will be judged.
            models = {
                name: ({"holdout": split} if m.get("algorithm") == "ranker" else {}) | m
                for name, m in models.items()
            }
        return values | {"models": {name: _with_members(name, models, seed, []) for name in models}}

    @field_validator("spark", mode="before")
    @classmethod
    def _flatten(cls, properties: Any) -> Any:
        """TOML reads spark.ui.port as nested tables, and Spark wants only text."""
        if not isinstance(properties, dict):
            return properties
        flat: dict[str, str] = {}
        for key, value in properties.items():
            if isinstance(value, dict):
                flat |= cls._flatten({f"{key}.{inner}": each for inner, each in value.items()})
            else:
                name = key if key.startswith("spark.") else f"spark.{key}"
                flat[name] = str(value).lower() if isinstance(value, bool) else str(value)
        return flat

    def dated(self, text: str) -> str:
        """Fill in {date}, or a form such as {date:%Y/%m/%d}, with the day of `as_of` or today."""
        day = self.signal.as_of or datetime.now(UTC)
        return re.sub(_DATE, lambda found: day.strftime(found[1] or "%Y-%m-%d"), text)

    @property
    def has_dated_interactions(self) -> bool:
        """Whether {date} chooses which interactions are read."""
        source = self.interactions
        places = [source.path, source.table, *source.options.values()] if source else []
        return any(re.search(_DATE, str(place)) for place in places)

    @property
    def is_partial(self) -> bool:
        """Whether a job with `--run` would take tables and rules from that run."""
        return not (self._from_file and self.interactions)

    def following(self, earlier: dict[str, Any], *sections: str) -> Config:
        """This config, completed from the one that an earlier run's manifest recorded.

        Every job takes the run's [signal], which its models were trained with, but never its
        `as_of`. It takes the `sections` that it does not set itself. A job that has no config file,
        or no [interactions], also takes the run's tables and [recommend] wherever it sets nothing.
        """
        is_partial = self.is_partial
        wanted = {"interactions", "items", "users", *sections} if is_partial else set(sections)
        values = {key: earlier[key] for key in wanted - self.model_fields_set if key in earlier}
        values["signal"] = earlier["signal"] | {"as_of": self.signal.as_of}
        if is_partial and "recommend" not in values:
            kept = {k: v for k, v in earlier["recommend"].items() if k in _INHERITED_KEYS}
            values["recommend"] = kept | self.recommend.model_dump(exclude_unset=True)
        if HIDDEN in str(values):
            raise ConfigError("The earlier run's reader options are not stored. Pass --config.")
        inherited = Config.model_validate(values)
        changes = {key: getattr(inherited, key) for key in values}
        if is_partial and self.interactions and self.interactions.model_fields_set == {"path"}:
            # Another file of interactions is taken to have the earlier one's column names.
            layout = {k: v for k, v in earlier["interactions"].items() if k in ("columns", "names")}
            template = Source(path="earlier", **layout)
            changes["interactions"] = template.like(self.interactions.path or "")
        return self.model_copy(update=changes)

    def for_manifest(self) -> dict[str, Any]:
        """Every setting, but no reader option or Spark property, since any may be a secret."""
        dumped = self.model_dump(mode="json", exclude={"models"}, exclude_none=True)
        models = {name: model.settings() for name, model in self.models.items()}
        return dict(hide_secrets(dumped), models=models)


def _named_split(evaluate: Any) -> Any:
    """The split that an [evaluate] table asks for, by name or by a key that only it takes."""
    keys = evaluate if isinstance(evaluate, dict) else {}
    return keys.get("split") or ("time" if "at" in keys else "last" if "n" in keys else None)


def _with_defaults(model: dict[str, Any], content: bool, amounts: bool) -> dict[str, Any]:
    """A ranker that names no members gets those of the default model, without their seeds."""
    if model.get("algorithm") != "ranker" or "members" in model:
        return model
    default = default_model(content=content, amounts=amounts).settings()
    for settings in default["members"].values():
        del settings["seed"]
    weights = model.get("weights", {})
    weights = default["weights"] | weights if isinstance(weights, dict) else weights
    return {key: default[key] for key in ("members", "learn")} | model | {"weights": weights}


def _with_members(
    name: str, models: dict[str, dict[str, Any]], seed: dict[str, Any], within: list[str]
) -> dict[str, Any]:
    """A model's settings. The names of a blend's members become those models' own settings."""
    if name in within:
        raise ValueError(f"the blend '{name}' contains itself: {' > '.join([*within, name])}.")
    if name not in models:
        raise ValueError(
            f"the blend '{within[-1]}' names '{name}', which is no model. {suggest(name, models)}"
        )
    model = seed | models[name]
    # The names are a list in `members`, or else the keys of `weights`.
    names: Any = model.get("members", model.get("weights"))
    has_names = isinstance(names, list if "members" in model else dict)
    if model.get("algorithm") in ("blend", "ranker") and has_names:
        model["members"] = {
            each: _with_members(each, models, seed, [*within, name]) for each in names
        }
    return model


def choose_model(wanted: str | None, names: Iterable[str], key: str) -> str:
    """The `wanted` model's name, or else the only one. Errors tell the user to set `key`."""
    choices = list(names)
    if wanted is None and len(choices) > 1:
        raise ConfigError(f"There are several models. Set {key} to one of: {', '.join(choices)}.")
    if wanted is not None and wanted not in choices:
        raise ConfigError(f"{key}: there is no model '{wanted}'. {suggest(wanted, choices)}")
    return wanted or choices[0]
