"""A column of a raw table, with the notes that the reader left in its metadata."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from recsys_spark.errors import InputError
from recsys_spark.runtime.failures import refuse

FILE = "_source_file"
"""The column that tells which file a row came from."""

FAULT, RAW = "_fault", "_raw_row"
"""Where bad rows are allowed, the reader's columns for what is wrong with a row, and its text."""

ALLOW = "To leave such rows out, allow a share of them with `bad_rows`."

NOTES = "recsys"
"""The metadata key of a column's notes.

The reader notes `header` (the name in the file), `path`, `examples`, `decimal`, `time_format`,
`filled_rows` (empty rows are gone already) and `lenient` (an unreadable value becomes null). Times
may be noted with their `time_form`, and cleaned ids are noted as `clean`.
"""

_SHAPE = str.maketrans("123456789", "000000000")


def typical(values: Iterable[str | None]) -> list[str]:
    """One value of each shape, the commonest first. These tell how a column is spelled."""
    texts = [text[:40] for text in values if text and text.strip()]
    shapes = [(text[0] == "0", text.translate(_SHAPE)) for text in texts]
    example = dict(zip(shapes, texts, strict=True))
    return [example[shape] for shape, _ in Counter(shapes).most_common(20)]


def quoted(name: str) -> str:
    """A name for Spark, which would take a dot in it as a path into a struct."""
    return "`" + name.replace("`", "``") + "`"


def data_columns(frame: DataFrame) -> list[str]:
    """The table's own columns, without those that the reader adds."""
    return [name for name in frame.columns if name not in (FILE, FAULT, RAW)]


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
        return typical(row[self.name] for row in self._head()) or typical(
            row[0] for row in self.frame.where(~self.blank).select(self.sql).take(20)
        )

    def noted(self, name: str, **notes: Any) -> Column:
        """The column under `name`, with more notes."""
        return self.value.alias(name, metadata={NOTES: self.notes | notes})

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

    def unreadable(self, problem: str) -> Column:
        """What a value that cannot be read becomes: a refusal, or null in a lenient column."""
        if self.notes.get("lenient"):
            return F.lit(None)
        # The library's own frames have no `bad_rows` to set.
        return self.refuse(f"{problem} {ALLOW}" if "header" in self.notes else problem)

    def wrong_type(self, wanted: str) -> InputError:
        return InputError(
            f"The column '{self.header}' has the type {self.type.simpleString()}, but must hold "
            f"{wanted}. Convert it, or choose another with `columns`."
        )
