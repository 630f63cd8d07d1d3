"""What `fit` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, DoubleType, IntegerType, StringType, StructType

from recsys_spark import saved
from recsys_spark.data import clean
from recsys_spark.data.audience import Audience
from recsys_spark.data.dataset import Dataset
from recsys_spark.errors import ConfigError
from recsys_spark.runtime.blocks import Blocks, Shared
from recsys_spark.runtime.files import Location
from recsys_spark.runtime.frames import to_frame
from recsys_spark.schema import ITEM, PREDICTION, RANK, SCORE, SIMILAR_ITEM, SOURCE, USER
from recsys_spark.scorers.protocol import Scorer
from recsys_spark.serving import lists, pairs
from recsys_spark.state import State

MAX_K = 10_000


class Recipe(Protocol):
    """The part of an algorithm that a trained model needs."""

    @property
    def name(self) -> str: ...
    @property
    def knows_new_users(self) -> bool: ...
    def settings(self) -> dict[str, Any]: ...
    def scorer(self, state: State, data: Dataset, users: Audience) -> Scorer: ...
    def item_scorer(self, state: State, data: Dataset, k: int) -> Scorer: ...


@dataclass(eq=False)
class Model:
    """A trained model, and the data whose users it serves.

    Nothing is stored per user: a user's scores follow from their history in `data`. The DataFrames
    are lazy, and valid until `data` is closed.
    """

    algorithm: Recipe
    state: State = field(repr=False)
    data: Dataset

    @property
    def facts(self) -> dict[str, Any]:
        """What training measured, such as the loss of each epoch or the singular values."""
        return self.state.facts

    @property
    def predicts_ratings(self) -> bool:
        return self.state.baseline is not None

    def recommend(self, k: int = 10, users: DataFrame | None = None) -> DataFrame:
        """user_id, item_id, rank, score, source: the best k unseen items for everyone or `users`."""
        return self.lists_frame(self.lists(k, self.data.audience(users), self.algorithm.name))

    def similar_items(self, k: int = 10) -> DataFrame:
        """item_id, similar_item_id, rank, score: at most k for each item."""
        data = self.data
        scorer = self.algorithm.item_scorer(self.state, data, _checked(k))
        tables = lists.similar_items(scorer, data.item_bounds, data.catalogue, data.numbers, k)
        return self._frame(tables, ITEM, SIMILAR_ITEM, RANK, SCORE)

    def predict(self, frame: DataFrame) -> DataFrame:
        """user_id, item_id, prediction for each row: a rating if the model predicts ratings."""
        rows = self.data.scatter(clean.interactions(frame).select(USER, ITEM))
        users = self.data.select(rows)
        scorer = self.algorithm.scorer(self.state, self.data, users)
        tables = pairs.predictions(scorer, users, rows, self.data.catalogue, self._scale)
        return self._frame(tables, USER, ITEM, PREDICTION)

    def save(self, path: str | Path) -> None:
        """Write Parquet and JSON to a new folder, for `load_model`."""
        save_models({self.algorithm.name: self}, Location(self.data.workspace.spark, path))

    def lists(self, k: int, users: Audience, source: str) -> Blocks[pa.Table]:
        data, scorer = self.data, self.algorithm.scorer(self.state, self.data, users)
        return lists.recommendations(
            scorer, users, data.catalogue, data.popularity, _checked(k), source
        )

    def lists_frame(self, tables: Blocks[pa.Table]) -> DataFrame:
        return self._frame(tables, USER, ITEM, RANK, SCORE, SOURCE)

    @cached_property
    def _scale(self) -> Shared[pairs.RatingScale] | None:
        baseline, scale = self.state.baseline, self.data.reading.scale
        if baseline is None or scale is None:
            return None
        known, new_users = self.state.trained, self.algorithm.knows_new_users
        return self.data.share(pairs.RatingScale(*scale, baseline, known, new_users))

    def _frame(self, tables: Blocks[pa.Table], *names: str) -> DataFrame:
        types: dict[str, DataType] = self.data.id_types | {
            SIMILAR_ITEM: self.data.id_types[ITEM],
            RANK: IntegerType(),
            SOURCE: StringType(),
        }
        schema = StructType()
        for name in names:
            schema.add(name, types.get(name, DoubleType()))
        return to_frame(tables, schema)


def save_models(models: dict[str, Model], folder: Location) -> None:
    """Models that were trained on the same data, in one folder."""
    stored = {name: (model.algorithm.settings(), model.state) for name, model in models.items()}
    saved.save(stored, next(iter(models.values())).data, folder)


def _checked(k: int) -> int:
    if not isinstance(k, int) or not 1 <= k <= MAX_K:
        raise ConfigError(f"k must be a whole number from 1 to {MAX_K:,}, not {k!r}.")
    return k
