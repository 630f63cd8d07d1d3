"""Brings the feature columns of a table of items or users from Spark to their blocks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.sql import DataFrame

from recsys_spark.dataset.catalogue import FeatureTable
from recsys_spark.dataset.rows import find
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.frames import from_frame, spark_setting
from recsys_spark.ingest.features import Features
from recsys_spark.kernels.arrays import by_block
from recsys_spark.schema import ITEM
from recsys_spark.text.terms import Placed

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset


def feature_table(data: Dataset, table: Features, role: str) -> FeatureTable:
    lists = table.lists()

    def place(numbers: list[int], users: UserBlocks | None) -> Blocks[Placed]:
        frame = table.frame.select(role, *(lists[n][3].alias(f"f{n}") for n in numbers))
        with without_constraints(frame):
            if users:
                return _among_users(data, frame, users)
            return _among_items(data, from_frame(data.workspace, frame))

    return FeatureTable([each[:3] for each in lists], place)


def without_constraints(frame: DataFrame) -> AbstractContextManager[None]:
    """From a filter on many columns, Spark would infer a constraint for every combination of their
    aliases, so that each column doubled the time to plan the query.
    """
    return spark_setting(frame.sparkSession, "spark.sql.constraintPropagation.enabled", "false")


def _among_users(data: Dataset, frame: DataFrame, users: UserBlocks) -> Blocks[Placed]:
    return data.scatter(frame).map(
        lambda rows, block: (find(rows.ids, block.ids)[rows.users], [*rows.columns.values()]),
        users.histories,
    )


def _among_items(data: Dataset, tables: Blocks[Iterator[pa.Table]]) -> Blocks[Placed]:
    bounds, count = data.item_bounds, data.numbers.count

    def split(found: Iterator[pa.Table], catalogue: pa.Array) -> Iterator[tuple[int, pa.Table]]:
        for table in found:
            indices = find(table[ITEM], catalogue)
            numbered = table.set_column(0, ITEM, pa.array(indices))
            yield from enumerate(map(numbered.take, by_block(indices, bounds)))

    def place(b: int, pieces: Iterator[pa.Table]) -> Placed:
        indices, *columns = (c.combine_chunks() for c in pa.concat_tables(pieces).columns)
        return indices.to_numpy() - bounds[b], columns

    return data.numbers.map(place, tables.map(split, data.catalogue).exchange(iter, count))
