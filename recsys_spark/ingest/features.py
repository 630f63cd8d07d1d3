"""Which columns of a table of items or users describe them, and how."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, NumericType, StringType

from recsys_spark.errors import InputError
from recsys_spark.ingest import clean, roles
from recsys_spark.ingest.frames import Frame, as_frame
from recsys_spark.ingest.raw_column import RawColumn, data_columns, nearly_all
from recsys_spark.schema import USER
from recsys_spark.settings import Settings, suggest
from recsys_spark.text.terms import Kind

Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
MAX_TEXT = 1_000_000
_NOT_WORDS = re.compile(r"[-+.,\d\s]*|true|false|yes|no|\w+://.*", re.IGNORECASE)


class Fields(Settings):
    """With none of these set, columns of words are an item's text and a user's categories, and
    arrays of numbers are vectors."""

    text: Names = []
    """Free text, in any script."""
    categories: Names = []
    """Labels: one value, an array, or values joined by "|"."""
    flags: Names = []
    """Columns of 0 and 1, or false and true. Each is one label of the field "flags"."""
    numbers: Names = []
    """Quantities, such as a price or an age."""
    vectors: Names = []
    """Ready-made embeddings: arrays of numbers, or the same in JSON."""
    weights: dict[str, Annotated[float, Field(gt=0)]] = {}
    """How much each field counts. The default is 1."""

    @property
    def declared(self) -> list[str]:
        return [*self.text, *self.categories, *self.flags, *self.numbers, *self.vectors]

    @model_validator(mode="after")
    def _weights_name_fields(self) -> Self:
        names = {*self.declared, "flags"} - set(self.flags)
        for name in self.weights.keys() - names:
            raise ValueError(f"`weights` names '{name}', which is no field. {suggest(name, names)}")
        return self


class Features:
    """A table and its feature columns, as `Fields` lists them. An id may have many rows."""

    def __init__(self, frame: Frame, **columns: Any) -> None:
        self.frame = as_frame(frame)
        self.fields = Fields(**columns)

    def keyed(
        self, role: str, conform: Callable[[DataFrame], DataFrame], known_as: str | None = None
    ) -> Features:
        """A copy with a clean id column named `role`, and the default fields if none were named.

        `conform` gives ids the type that they have in the interactions, and `known_as` is their
        header there.
        """
        frame = conform(clean.keyed(self.frame, role, known_as))
        return Features(frame, **dict(chosen_fields(self.fields, frame, role)))

    def lists(self) -> list[tuple[str, Kind, float, Column]]:
        """Each field's name, kind and weight, and its values as an array of strings or doubles."""
        chosen = self.fields
        frame = self.frame
        makers: dict[Kind, Callable[[RawColumn], Column]] = {
            "text": _texts,
            "categories": _labels,
            "numbers": lambda field: F.array(clean.number(frame, field.name)),
            "vectors": to_vector,
        }
        found = [
            (name, kind, make(RawColumn(frame, column_named(frame, name))))
            for kind, make in makers.items()
            for name in getattr(chosen, kind)
        ]
        if chosen.flags:
            names = (column_named(frame, name) for name in chosen.flags)
            flags = (F.when(to_flag(RawColumn(frame, name)), name) for name in names)
            found.append(("flags", "categories", F.array(*flags)))
        return [(name, kind, chosen.weights.get(name, 1.0), value) for name, kind, value in found]


type Tables = Frame | Features | Sequence[Frame | Features]


def as_features(tables: Tables | None) -> list[Features]:
    if tables is None:
        return []
    listed: Any = tables if isinstance(tables, list | tuple) else [tables]
    return [table if isinstance(table, Features) else Features(table) for table in listed]


def column_named(frame: DataFrame, name: str) -> str:
    """The frame's own spelling of a column's name."""
    found = [name] if name in frame.columns else roles.matching(frame.columns, name)
    if len(found) != 1:
        raise InputError(f"There is no column '{name}'. {suggest(name, frame.columns)}")
    return found[0]


def chosen_fields(given: Fields, frame: DataFrame, role: str) -> Fields:
    """The given fields, which the frame must have, or else the default ones."""
    for name in given.declared:
        column_named(frame, name)
    return given if given.declared else Fields.model_validate(_guess(frame, role))


def _guess(frame: DataFrame, role: str) -> dict[str, list[str]]:
    """The default fields: the columns of words, and the arrays of numbers."""
    words = []
    vectors = []
    for name in data_columns(frame):
        field = RawColumn(frame, name)
        element = field.type.elementType if isinstance(field.type, ArrayType) else field.type
        # From a text file everything is a string, so the reader's sample tells what is words.
        examples = field.notes.get("examples") or ["words"]
        wordy = not nearly_all(_NOT_WORDS.fullmatch(each) for each in examples)
        if isinstance(element, StringType) and wordy and not roles.plain(name).endswith("id"):
            words.append(name)
        elif isinstance(element, NumericType) and element != field.type:
            vectors.append(name)
    return {"categories" if role == USER else "text": words, "vectors": vectors}


def _texts(field: RawColumn) -> Column:
    texts = field.value if isinstance(field.type, ArrayType) else F.array(field.value)
    too_long = field.refuse(f"which is longer than the limit of {MAX_TEXT:,} characters.")
    checked = texts.cast("array<string>")
    return F.when(F.length(F.array_join(checked, "")) > MAX_TEXT, too_long).otherwise(checked)


def _labels(field: RawColumn) -> Column:
    return F.split(F.array_join(_texts(field), "|"), r"\|")


def to_flag(field: RawColumn) -> Column:
    text = F.lower(F.trim(field.value.cast("string")))
    off = field.blank | text.isin("0", "0.0", "false", "no")
    on = text.isin("1", "1.0", "true", "yes")
    return (
        F.when(on, True).when(off, False).otherwise(field.unreadable("which is neither 0 nor 1."))
    )


def to_vector(field: RawColumn) -> Column:
    if not (field.is_text or isinstance(field.type, ArrayType)):
        raise field.wrong_type("vectors, which are arrays of numbers")
    parsed = F.from_json(field.value, "array<double>") if field.is_text else field.value
    vector = parsed.cast("array<double>")
    finite = F.forall(vector, lambda x: x.isNotNull() & (F.abs(x) < 1e15))
    bad = field.unreadable("which is not a list of finite numbers.")
    return F.when(finite, vector).when(~field.blank, bad)
