"""A column of a raw table, with the notes that the reader left in its metadata."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from recsys_spark.errors import InputError
from recsys_spark.runtime.failures import refuse

FILE = "_source_file"
"""The column that tells which file a row came from."""

NOTES = "recsys"
"""The metadata key of a column's notes.

The reader notes `header` (the name in the file), `path`, `examples`, `decimal`, `time_format` and
`filled_rows` (empty rows are gone already). Cleaned ids are noted as `clean`.
"""


def quoted(name: str) -> str:
    """A name for Spark, which would take a dot in it as a path into a struct."""
    return "`" + name.replace("`", "``") + "`"


class Field:
    """A column of `frame`. Fields that share a `head`, the frame's first rows, share its job."""

    def __init__(self, frame: DataFrame, name: str, head: Callable[[], list[Row]] = list) -> None:
        self.frame, self.name, self._head = frame, name, head
        self.sql = quoted(name)
        self.value = F.col(self.sql)
        self.type = frame.schema[name].dataType
        self.is_text = isinstance(self.type, StringType)
        self.notes: dict[str, Any] = frame.schema[name].metadata.get(NOTES, {})
        self.header: str = self.notes.get("header", name)

    @cached_property
    def blank(self) -> Column:
        missing = self.value.isNull()
        return missing | (F.trim(self.value) == "") if self.is_text else missing

    @cached_property
    def examples(self) -> list[str]:
        """Some values of a text column. Only those that the reader did not note cost a job."""
        if self.notes.get("examples"):
            return list(self.notes["examples"])
        values = [row[self.name] for row in self._head() if (row[self.name] or "").strip()]
        return values or [row[0] for row in self.frame.where(~self.blank).select(self.sql).take(20)]

    def has(self, condition: Column) -> bool:
        """Whether any row meets `condition`. This is a job, which stops at the first that does."""
        return bool(self.frame.where(condition).select(self.value).take(1))

    def refuse(self, problem: str) -> Column:
        """An expression that stops the job, naming the file, the column and the row's value."""
        file = F.col(FILE) if FILE in self.frame.columns else F.lit(self.notes.get("path"))
        value = F.substring(self.value.cast("string"), 1, 100)
        return refuse(
            F.concat(file, F.lit(": ")),
            f"column '{self.header}' has the value '",
            value,
            f"', {problem}",
        )

    def wrong_type(self, wanted: str) -> InputError:
        return InputError(
            f"The column '{self.header}' has the type {self.type.simpleString()}, but must hold "
            f"{wanted}. Convert it, or choose another with `columns`."
        )
