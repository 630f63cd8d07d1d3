"""Interactions, numbered and packed once for any number of models."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StringType, StructType
from scipy.sparse import csr_array

from recsys_spark import heuristics
from recsys_spark.dataset.catalogue import FeatureTable, ItemCatalogue
from recsys_spark.dataset.history import FeedbackTransform, History
from recsys_spark.dataset.layout import ROW_WORK, Runtime
from recsys_spark.dataset.loading import load
from recsys_spark.dataset.period import DAY
from recsys_spark.dataset.popularity import PopularityWeights
from recsys_spark.dataset.routing import scatter
from recsys_spark.dataset.rows import UserRows, find
from recsys_spark.dataset.side_tables import feature_table
from recsys_spark.dataset.signal import Signal
from recsys_spark.dataset.stats import DatasetStats
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.frames import to_frame
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.ingest import clean
from recsys_spark.ingest.columns import mapping
from recsys_spark.ingest.features import Tables, as_features
from recsys_spark.ingest.frames import Frame, as_frame, of_ids
from recsys_spark.ingest.source import Source
from recsys_spark.kernels.arrays import balanced_bounds, csr, starts_of
from recsys_spark.schema import ITEM, USER


class Dataset(ItemCatalogue):
    """A snapshot of `interactions`, with optional tables of `items` and `users`.

    Each of those two is a DataFrame, a `Features`, or a list of them. The first has every id.
    `columns` names the column of any role whose header is not a usual one.
    The data set holds caches and scratch files until `close`, the end of a `with` block, or exit.
    With `keep_events` off it takes less room, but models see neither order nor repeats.

    Items are numbered in the order of their ids. Users are numbered in the order of their ids'
    hashes, and cut into blocks. Items are cut into as many blocks.
    """

    def __init__(
        self,
        interactions: Frame,
        *,
        columns: dict[str, str] | None = None,
        items: Tables | None = None,
        users: Tables | None = None,
        signal: Signal | None = None,
        runtime: Runtime | None = None,
        keep_events: bool = True,
    ) -> None:
        interactions = as_frame(interactions)
        if columns:
            source = Source(table="the DataFrame", columns=columns)
            interactions = mapping.with_roles(interactions, source, from_json=False)
        self._keep_events = keep_events
        self._runtime = runtime = runtime or Runtime()
        self.workspace = Workspace(interactions.sparkSession, runtime.scratch, runtime.broadcast_mb)
        self._interactions = clean.interactions(interactions)
        self.id_types = {role: self._interactions.schema[role].dataType for role in (USER, ITEM)}
        self.headers = clean.headers(self._interactions)
        """What the interactions call each role. Another table's key may go by the same header."""
        self.features = {
            role: [t.keyed(role, self.conform, self.headers[role]) for t in as_features(tables)]
            for role, tables in ((ITEM, items), (USER, users))
        }
        self.items = self.features[ITEM][0].frame if self.features[ITEM] else None
        self.users = self.features[USER][0].frame if self.features[USER] else None
        try:
            self._load(signal or Signal())
        except BaseException:
            self.close()
            raise

    def _load(self, signal: Signal) -> None:
        packed = load(
            self.workspace, self._interactions, self.items, signal, self._runtime, self._keep_events
        )
        self.signal = signal
        self.rows = packed.rows
        self.rows_without_id = packed.rows_without_id
        self.period = packed.period
        """The first and last time in epoch seconds, without stray ones. None without times."""
        self.order = packed.order
        """Which of `timestamp` and `position` order the users' events."""
        self.catalogue = packed.catalogue
        """Every item's id, sorted. An item's index is its position here."""
        self._set_histories(packed.histories, packed.transform)

    def _set_histories(self, histories: Blocks[History], transform: FeedbackTransform) -> None:
        self.transform = transform
        self.everyone = UserBlocks(histories, transform)
        """Every user who has an interaction."""
        self.numbers = histories.number
        """Each block's own number."""
        self.stats = DatasetStats.of(histories, self.n_items, transform, self.trend)
        self.user_bounds = starts_of(self.stats.block_users)
        """Block b has the users from the index user_bounds[b] up to user_bounds[b + 1]."""
        work = np.maximum(self.stats.item_users, self.stats.item_ratings) + ROW_WORK
        self.item_bounds = balanced_bounds(work, histories.count)
        """The same for items, whose blocks have about equal numbers of pairs."""
        self.fitted: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        """Models by their settings, so that a blend does not train a member again."""
        self._matrices: dict[tuple[str, bool], RowBlockMatrix] = {}
        self.derived: dict[str, Any] = {}
        """What other layers work out from this data and want to keep."""

    @property
    def columns(self) -> list[str]:
        """The interactions' column names, after `event` has become `weight`."""
        return self.signal.apply(self._interactions).columns

    @property
    def n_users(self) -> int:
        return self.stats.users

    @property
    def counts(self) -> dict[str, int]:
        return {
            "rows": self.rows,
            "rows_without_id": self.rows_without_id,
            "pairs": self.stats.pairs,
            "users": self.n_users,
            "items": self.n_items,
        }

    @property
    def trend_days(self) -> float:
        """The half-life of what is popular now, in the fallback."""
        first, last = self.period or (0.0, 0.0)
        usual = heuristics.trend_half_life_days((last - first) / DAY)
        return self.signal.trend_half_life_days or usual

    @property
    def trend(self) -> PopularityWeights:
        """How the fallback counts a pair: recent and well-liked ones count most."""
        return PopularityWeights(self.trend_days, by_liking=True)

    def feature_tables(self, role: str) -> list[FeatureTable]:
        return [feature_table(self, table, role) for table in self.features[role]]

    def has_categories(self, role: str) -> bool:
        return any(table.fields.categories or table.fields.flags for table in self.features[role])

    def user_matrix(self, parts: Blocks[Any], size: int | None = None) -> RowBlockMatrix:
        """A matrix with a row per user, from blocks that match those of `everyone`.

        `size` bounds its bytes. The default suits any matrix with an entry for each pair.
        """
        return RowBlockMatrix(
            parts, self.user_bounds, size or 8 * (self.stats.pairs + self.n_users)
        )

    def user_frame(self, users: UserBlocks) -> DataFrame:
        """A lazy DataFrame with the `user_id` of each of these users."""
        tables = users.histories.map(lambda history: pa.table({USER: history.ids}))
        return to_frame(tables, StructType().add(USER, self.id_types[USER]))

    def item_frame(self) -> DataFrame:
        """A lazy DataFrame with the `item_id` of each item of the catalogue."""
        bounds = self.item_bounds
        tables = self.numbers.map(
            lambda b, ids: pa.table({ITEM: ids[bounds[b] : bounds[b + 1]]}), self.catalogue
        )
        return to_frame(tables, StructType().add(ITEM, self.id_types[ITEM]))

    def own_indices(self, users: UserBlocks) -> Blocks[csr_array]:
        """These users by all users, with one entry in each row: at the user's own index."""
        bounds = self.user_bounds

        def mark(some: History, everyone: History, b: int) -> csr_array:
            places = find(some.ids, everyone.ids)
            known = places[places >= 0] + bounds[b]
            return csr(np.ones(len(known)), known, starts_of(places >= 0), bounds[-1])

        return users.histories.map(mark, self.everyone.histories, self.numbers)

    def by_user(self, explicit: bool) -> RowBlockMatrix:
        """The ratings or the interest, users by items."""
        if (USER, explicit) not in self._matrices:
            self._matrices[USER, explicit] = self.user_matrix(
                self.everyone.feedback(explicit)
            ).cache()
        return self._matrices[USER, explicit]

    def by_item(self, explicit: bool) -> RowBlockMatrix:
        """The ratings or the interest, items by users."""
        if (ITEM, explicit) not in self._matrices:
            flipped = self.by_user(explicit).transpose(self.item_bounds)
            self._matrices[ITEM, explicit] = flipped.cache()
        return self._matrices[ITEM, explicit]

    def conform(self, frame: DataFrame) -> DataFrame:
        """The rows of `frame` that have their ids, with those cast to this data set's types."""
        for role, kind in self.id_types.items():
            if role in frame.columns:
                frame = clean.align(frame.where(frame[role].isNotNull()), role, kind)
        return frame

    def scatter(
        self, frame: DataFrame, matching: tuple[str, ...] = (USER, ITEM)
    ) -> Blocks[UserRows]:
        """Send each row of a table with `user_id` to its user's block.

        In the `matching` columns, ids of another type than the data set's must match some known id.
        """
        histories = self.everyone.histories
        rows = scatter(self.workspace, self.conform(frame), histories.count)
        # Text such as "007" or "u7" matches no integer, and would make every id an unknown one.
        for role in set(matching) & set(frame.columns):
            given = frame.schema[role].dataType
            if self.id_types[role] == StringType() != given:
                known = histories.map(lambda h: h.ids) if role == USER else self.catalogue
                if not any(rows.map(lambda r, ids, c=role: r.overlaps(c, ids), known).collect()):
                    raise InputError(
                        f"{role} is a string in the interactions and {given.simpleString()} in "
                        "another table, and no value matches. Give both the same type."
                    )
        return rows

    def for_testing(self, rows: DataFrame) -> DataFrame:
        """Clean held-out interactions, whose events have the weights of this data's signal."""
        return self.signal.for_testing(rows).apply(clean.interactions(rows))

    def select(self, rows: Blocks[UserRows]) -> UserBlocks:
        """The users of these rows, in the order of their `ids`."""
        histories = self.everyone.histories.map(lambda all, some: all.select(some.ids), rows)
        return UserBlocks(histories, self.transform)

    def user_blocks(self, users: Frame | Iterable[Any] | None) -> UserBlocks:
        """These users; by default everyone in the interactions or the users table."""
        if users is not None:
            keyed = clean.keyed(of_ids(self.workspace.spark, users, USER), USER, self.headers[USER])
            return self.select(self.scatter(keyed.select(USER)))
        if self.users is None:
            return self.everyone
        listed = self.scatter(self.users.select(USER))
        histories = self.everyone.histories.map(
            lambda all, more: all.select(pa.concat_arrays([all.ids, more.ids]).unique()), listed
        )
        return UserBlocks(histories, self.transform)

    def with_signal(self, signal: Signal) -> Dataset:
        """The same interactions under a saved model's signal. If that differs, they are read again.

        `as_of` says which events there are and not what they are worth, so it stays.
        """
        signal = signal.model_copy(update={"as_of": self.signal.as_of})
        if signal.model_dump() == self.signal.model_dump():
            return self
        other = copy.copy(self)
        other._load(signal)
        return other

    def with_items(self, items: pa.Array, scale: tuple[float, float] | None) -> Dataset:
        """This data with a saved model's items in the catalogue too, and on its rating scale."""
        ids = pa.concat_arrays([self.catalogue.value, items]).unique().sort()
        if len(ids) == self.n_items and scale == self.transform.scale:
            return self
        new_indices, width = self.broadcast(find(self.catalogue.value, ids)), len(ids)
        histories = self.everyone.histories.map(lambda h, new: h.renumber(new, width), new_indices)
        transform = replace(self.transform, scale=scale or self.transform.scale)
        other = copy.copy(self)
        other.catalogue = self.broadcast(ids)
        other._set_histories(histories, transform)
        return other

    def with_histories(
        self,
        histories: Blocks[History],
        transform: FeedbackTransform,
        period: tuple[float, float] | None = None,
    ) -> Dataset:
        """Other histories, such as a part of these, with the same items and side tables."""
        other = copy.copy(self)
        other.period = period or self.period
        other._set_histories(histories, transform)
        return other

    def close(self) -> None:
        self.workspace.close()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Dataset({self.n_users:,} users, {self.n_items:,} items, {self.rows:,} rows)"


def as_dataset(data: Dataset | Frame) -> Dataset:
    """A table of interactions becomes a data set, which lasts until it is closed or until exit."""
    return data if isinstance(data, Dataset) else Dataset(data)
