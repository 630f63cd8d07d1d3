"""What `fit` returns."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DoubleType,
    FloatType,
    IntegerType,
    StringType,
    StructType,
)

from recsys_spark.algorithms import Algorithm
from recsys_spark.algorithms.recency import refresh_activity
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.item_rows import check_room
from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.dataset import Dataset, as_dataset
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.broadcast import Broadcast
from recsys_spark.engine.files import Location
from recsys_spark.engine.frames import to_frame
from recsys_spark.errors import InputError
from recsys_spark.ingest import clean
from recsys_spark.ingest.frames import Frame, of_ids
from recsys_spark.model import stored
from recsys_spark.schema import (
    ITEM,
    PREDICTION,
    RANK,
    REASON_ITEM,
    REASON_MODEL,
    SCORE,
    SIMILAR_ITEM,
    SOURCE,
    USER,
    VECTOR,
)
from recsys_spark.serving import audiences, lists, pairs, vectors
from recsys_spark.serving.rules import ForItems, Rules
from recsys_spark.settings import checked_k


@dataclass(eq=False)
class Model:
    """A trained model, and the data whose users it serves.

    Nothing is stored per user: a user's scores follow from their history in `data`. The DataFrames
    are lazy, and valid until `data` is closed.
    """

    algorithm: Algorithm
    state: TrainedState = field(repr=False)
    data: Dataset

    @property
    def facts(self) -> dict[str, Any]:
        """What training measured, such as the loss of each epoch or the singular values."""
        return self.state.facts

    @property
    def predicts_ratings(self) -> bool:
        return self.state.baseline is not None

    def recommend(
        self,
        k: int = 10,
        users: Frame | Iterable[Any] | None = None,
        *,
        rules: Rules | None = None,
        reasons: bool = False,
    ) -> DataFrame:
        """user_id, item_id, rank, score, source: the best k items for everyone or `users`.

        `users` is a table or a list of ids.
        `reasons` adds reason_model, and reason_item_id: the liked item that lies behind the row.
        """
        tables = self.lists(k, users, rules or Rules(), reasons, self.algorithm.name)
        return self.lists_frame(tables, reasons)

    def similar_items(
        self, k: int = 10, *, rules: Rules | None = None, fill: bool = False
    ) -> DataFrame:
        """item_id, similar_item_id, rank, score: at most k for each item.

        With `fill`, popular items complete short lists, and a column `source` tells which.
        """
        tables = self.similar_lists(k, rules or Rules(), self.algorithm.name if fill else None)
        return self.similar_frame(tables, fill)

    def audiences(
        self,
        items: Frame | Iterable[Any],
        n: int = 100,
        *,
        opt_out: Frame | Iterable[Any] | None = None,
        rules: Rules | None = None,
    ) -> DataFrame:
        """item_id, user_id, rank, score: the best n users for each of these items.

        A user is left out if they are in `opt_out`, or if `rules` keep the item from their list.
        """
        data, spark = self.data, self.data.workspace.spark
        n = checked_k(n, "n", audiences.MAX_USERS)
        users = data.user_blocks(None)
        declined = None if opt_out is None else of_ids(spark, opt_out, USER)
        tables = audiences.best_users(
            self.scorer(users),
            data,
            users,
            of_ids(spark, items, ITEM),
            n,
            declined,
            rules or Rules(),
        )
        return self._frame(tables, ITEM, USER, RANK, SCORE)

    def item_vectors(self) -> DataFrame:
        """item_id, vector. Its dot product with a user's vector is the score, before any rules."""
        return self._frame(vectors.of_items(self.algorithm, self.state, self.data), ITEM, VECTOR)

    def user_vectors(self, users: Frame | Iterable[Any] | None = None) -> DataFrame:
        """user_id, vector: for everyone or `users`, except those whom the model cannot score."""
        vectors.check(self.algorithm)
        blocks = self.data.user_blocks(users)
        return self._frame(vectors.of_users(self.scorer(blocks), blocks), USER, VECTOR)

    def predict(self, frame: Frame) -> DataFrame:
        """user_id, item_id, prediction for each row: a rating if the model predicts ratings."""
        rows = self.data.scatter(clean.interactions(frame).select(USER, ITEM))
        users = self.data.select(rows)
        tables = pairs.predictions(self.scorer(users), users, rows, self.data.catalogue, self.scale)
        return self._frame(tables, USER, ITEM, PREDICTION)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write Parquet and JSON to a new folder, for `load_model`.

        With `overwrite`, a saved model that is there goes once the new one is whole.
        """
        models, folder = {self.algorithm.name: self}, Location(self.data.workspace.spark, path)
        with stored.replacing(folder) if overwrite else nullcontext(folder) as target:
            save_models(models, target)

    def scorer(self, users: UserBlocks) -> Scorers:
        return self.algorithm.final_scorer(self.state, self.data, users)

    def lists(
        self,
        k: int,
        users: Frame | Iterable[Any] | None,
        rules: Rules,
        reasons: bool,
        name: str,
        for_items: ForItems | None = None,
    ) -> Blocks[pa.Table]:
        """`recommend` as blocks, with `name` as the source."""
        k, user_blocks = checked_k(k), self.data.user_blocks(users)
        if users is None:
            check_room(self.data, self.data.user_bounds, k)
        scorer = self.scorer(user_blocks)
        explainers = (
            self.algorithm.explainers(self.state, self.data, user_blocks, name) if reasons else {}
        )
        return lists.recommendations(
            scorer, self.data, user_blocks, k, rules, name, explainers, for_items
        )

    def similar_lists(self, k: int, rules: Rules, source: str | None) -> Blocks[pa.Table]:
        """`similar_items` as blocks. They are filled if the model's own rows have a `source`."""
        scorer = partial(self.algorithm.item_scorer, self.state, self.data)
        return lists.similar_items(scorer, self.data, checked_k(k), rules, source)

    def similar_frame(self, tables: Blocks[pa.Table], filled: bool) -> DataFrame:
        return self._frame(tables, ITEM, SIMILAR_ITEM, RANK, SCORE, *([SOURCE] if filled else []))

    def lists_frame(self, tables: Blocks[pa.Table], reasons: bool) -> DataFrame:
        more = [REASON_MODEL, REASON_ITEM] if reasons else []
        return self._frame(tables, USER, ITEM, RANK, SCORE, SOURCE, *more)

    @cached_property
    def scale(self) -> Broadcast[pairs.RatingScale] | None:
        baseline, scale = self.state.baseline, self.data.transform.scale
        if baseline is None or scale is None:
            return None
        return self.data.broadcast(pairs.RatingScale(*scale, baseline, self.state.trained))

    def _frame(self, tables: Blocks[pa.Table], *names: str) -> DataFrame:
        types: dict[str, DataType] = self.data.id_types | {
            SIMILAR_ITEM: self.data.id_types[ITEM],
            REASON_ITEM: self.data.id_types[ITEM],
            REASON_MODEL: StringType(),
            RANK: IntegerType(),
            SOURCE: StringType(),
            VECTOR: ArrayType(FloatType()),
        }
        schema = StructType()
        for name in names:
            schema.add(name, types.get(name, DoubleType()))
        result = to_frame(tables, schema)
        self.data.workspace.results.add(result)
        return result


def load_model(path: str | Path, data: Dataset | Frame, name: str | None = None) -> Model:
    """A saved model, to serve the users of `data`, which may be newer than what it trained on.

    The model scores under the `Signal` that it was trained with. If `data` has another, its
    interactions are read again.

    `path` is what `Model.save` wrote, or a run's `models` folder, where `name` picks one.
    """
    data = as_dataset(data)
    algorithm, state, data = stored.load(Location(data.workspace.spark, path), name, data)
    if not data.stats.ratings and any(each.baseline for each in state.family()):
        raise InputError("This model predicts from users' ratings, and the interactions have none.")
    algorithm.fold_in_items(state, data)
    for each in state.family():
        refresh_activity(each, data)
    return Model(algorithm, state, data)


def save_models(models: dict[str, Model], folder: Location) -> None:
    """Models that were trained on the same data, in one folder."""
    contents = {name: (model.algorithm.settings(), model.state) for name, model in models.items()}
    stored.save(contents, next(iter(models.values())).data, folder)
