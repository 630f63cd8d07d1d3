"""The titles of items, for lists that people read."""

from itertools import groupby
from typing import Any, NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.dataset.dataset import Dataset
from recsys_spark.ingest.raw_column import quoted
from recsys_spark.schema import ITEM, RANK, USER

_TITLE_COLUMNS = ("title", "name", "description")


class ExampleList(NamedTuple):
    user_id: Any
    titles: dict[int, str]
    """Each item's title, or else its id, by its rank."""


def title_table(data: Dataset) -> DataFrame | None:
    """item_id and title, both as text, for each row of the items table; None without titles."""
    names = [] if data.items is None else data.items.columns
    columns = [column for column in names if column.lower() in _TITLE_COLUMNS]
    if data.items is None or not columns:
        return None
    title = F.col(quoted(columns[0])).cast("string").alias("title")
    return data.items.select(F.col(ITEM).cast("string").alias(ITEM), title)


def titles(data: Dataset, item_ids: list[Any]) -> dict[str, str]:
    """The titles that the items table has for these items, by their ids as text."""
    if (table := title_table(data)) is None:
        return {}
    wanted = table.where(F.col(ITEM).isin(list({str(each) for each in item_ids})))
    found = wanted.groupBy(ITEM).agg(F.min("title")).collect()
    return {item_id: title for item_id, title in found if title}


def example_lists(lists: DataFrame, data: Dataset, count: int) -> list[ExampleList]:
    """The lists of the first `count` users."""
    chosen = lists.where(F.col(RANK) == 1).orderBy(USER).limit(count).select(USER)
    rows = lists.join(chosen, USER, "left_semi").orderBy(USER, RANK).collect()
    known = titles(data, [row[ITEM] for row in rows])
    return [
        ExampleList(user_id, {row[RANK]: known.get(str(row[ITEM]), str(row[ITEM])) for row in own})
        for user_id, own in groupby(rows, lambda row: row[USER])
    ]
