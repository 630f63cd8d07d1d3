"""Converts raw tables to the standard columns and types, whose names are in `schema`.

Bad values stop the job that meets them, so run actions inside `engine.failures.input_errors()`.
"""

import operator
from functools import reduce
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import (
    DataType,
    DecimalType,
    DoubleType,
    FloatType,
    IntegralType,
    NullType,
    NumericType,
)

from recsys_spark.errors import InputError
from recsys_spark.ingest import roles
from recsys_spark.ingest.columns import arrays, nested, time_column
from recsys_spark.ingest.frames import Frame, as_frame
from recsys_spark.ingest.raw_column import NOTES, RawColumn, data_columns, quoted
from recsys_spark.ingest.values.numbers import to_number
from recsys_spark.ingest.values.times import form, with_seconds
from recsys_spark.schema import EVENT, ITEM, POSITION, TIMESTAMP, USER
from recsys_spark.settings import suggest

GIVEN_TIME = "_given_time"
MAX_ID_BYTES = 10_000
_EXPORTED_AS_FLOAT = r"^-?[0-9]+\.0$"


def role_columns(frame: DataFrame) -> dict[str, str]:
    """The column of each role that a table of interactions has."""
    return with_roles(frame)[1]


def with_roles(frame: DataFrame) -> tuple[DataFrame, dict[str, str]]:
    """A table of interactions, and the column of each role that it has.

    If no header is a usual one for times, the frame may come back with notes on another column.
    """
    names = {role: name for role in roles.ROLES if (name := _role_column(frame, role))}
    for role in USER, ITEM:
        if role not in names:
            raise _no_column(frame, role)
    if TIMESTAMP not in names:
        spare = [name for name in data_columns(frame) if name not in names.values()]
        if times := time_column.find(frame, spare):
            return times.frame, names | {TIMESTAMP: times.name}
    return frame, names


def headers(frame: DataFrame) -> dict[str, str]:
    """What the source of a table of interactions calls the column of each role that it has."""
    names = {role: _role_column(frame, role) for role in roles.ROLES}
    return {role: RawColumn(frame, name).header for role, name in names.items() if name}


def key_column(frame: DataFrame, role: str, known_as: str | None = None) -> str:
    """The id column of a table of items or users. `known_as` is its header in the interactions."""
    names = data_columns(frame)
    found = _noted_as(frame, role) or roles.key_candidates(names, role, known_as)
    key = roles.only(found or (names if len(names) == 1 else []), role)
    if key is None:
        raise _no_column(frame, role)
    return key


def interactions(table: Frame, *, with_given_time: bool = False) -> DataFrame:
    """The columns user_id and item_id, then any of rating, weight, event, timestamp and position.

    Ids keep their type, an event is a string, and the rest are doubles; times are epoch seconds.
    Empty values are null, and a row that has nothing else goes. `with_given_time` adds the
    column GIVEN_TIME, with the times as the table has them, unless those are clean already.
    """
    frame, names = with_roles(arrays.row_per_item(as_frame(table)))
    # The other columns do not count, so that Spark need not read them.
    frame = _without_empty_rows(frame, list(names.values()))
    fields = {role: RawColumn(frame, name) for role, name in names.items()}
    columns = [_cleaned(field, role) for role, field in fields.items()]
    if times := fields.get(TIMESTAMP):
        is_clean = times.type == DoubleType() and times.notes.get("time_format") == "s"
        if with_given_time and not is_clean:
            # With the note, any part of the table is read as the whole was.
            given = times.noted(GIVEN_TIME, time_form=form(times))
            times = RawColumn(frame.select("*", given), times.name)
            columns.append(F.col(GIVEN_TIME))
        frame = with_seconds(times)
    return frame.select(columns)


def keyed(frame: DataFrame, role: str, known_as: str | None = None) -> DataFrame:
    """A table of items or users, with its id column cleaned and named `role`.

    Empty rows stay, with a null id, so that Spark reads only the columns that a query uses.
    """
    names = data_columns(frame)
    key = key_column(frame, role, known_as)
    cleaned = _id(RawColumn(frame, key), role)
    return frame.select(*(cleaned if name == key else quoted(name) for name in names))


def align(frame: DataFrame, column: str, dtype: DataType) -> DataFrame:
    """`frame` with its id `column` as `dtype`. An id that this would change stops the job."""
    field = RawColumn(frame, column)
    if field.type == dtype:
        return frame
    have = field.type.simpleString()
    want = dtype.simpleString()
    cast = F.expr(f"try_cast({field.sql} AS {want})")
    same = cast.cast("string").eqNullSafe(field.value.cast("string"))
    refusal = field.refuse(
        f"which cannot be a {want} without change. These ids are {have} here and {want} in the "
        "table that they must match. Give them one type in both."
    )
    return frame.withColumn(column, F.when(same, cast).otherwise(refusal))


def number(frame: DataFrame, column: str) -> Column:
    """`column` as a double; null where it is empty. Anything else not finite stops the job."""
    if column not in frame.columns:
        raise InputError(f"There is no column '{column}'. {suggest(column, frame.columns)}")
    return to_number(RawColumn(frame, column))


def _role_column(frame: DataFrame, role: str) -> str | None:
    return roles.only(_noted_as(frame, role) or roles.candidates(frame.columns, role), role)


def _noted_as(frame: DataFrame, role: str) -> list[str]:
    return [each.name for each in frame.schema if each.metadata.get(NOTES, {}).get("role") == role]


def _cleaned(field: RawColumn, role: str) -> Column:
    if role in (USER, ITEM):
        return _id(field, role)
    notes = {"header": field.header}  # It outlasts cleaning, for `headers`.
    if role == TIMESTAMP:
        value, notes["time_format"] = field.value, "s"
    elif role == EVENT:
        value = F.when(~field.blank, F.trim(field.value.cast("string")))
    else:
        value = _position(field) if role == POSITION else to_number(field)
    return value.alias(role, metadata={NOTES: notes})


def _position(field: RawColumn) -> Column:
    cure = 'If it does not order each user\'s events, set columns = { position = "" } or drop it.'
    if not (field.is_text or isinstance(field.type, NumericType | NullType)):
        raise InputError(f"The column '{field.header}' holds no numbers. {cure}")
    return to_number(field, f"which is not a number. {cure}")


def _id(field: RawColumn, role: str) -> Column:
    value = field.value
    dtype = field.type
    # The header outlasts cleaning, so that other tables' keys can be found by it.
    notes: dict[str, Any] = {"header": field.header}
    if field.is_text:
        if not field.notes.get("clean"):
            too_long = field.refuse(f"which is longer than an id may be: {MAX_ID_BYTES:,} bytes.")
            # An export through floats writes 7 as "7.0". Each id is mended on its own evidence,
            # so that it comes out the same in every table.
            # The first test spares most ids the slower second.
            as_float = value.endswith(".0") & value.rlike(_EXPORTED_AS_FLOAT)
            value = (
                F.when(F.octet_length(value) > MAX_ID_BYTES, too_long)
                .when(as_float, F.substring_index(value, ".", 1))
                .when(~field.blank, value)
            )
        # The note spares a second cleaning these tests.
        return value.alias(role, metadata={NOTES: notes | {"clean": True}})
    if isinstance(dtype, DoubleType | FloatType):
        # From here on a float cannot tell neighbouring integers apart.
        limit = 2.0 ** (53 if isinstance(dtype, DoubleType) else 24)
        exact = (F.abs(value) < limit) & (value == F.rint(value))
        refusal = field.refuse("which is not an exact integer. Store ids as strings or integers.")
        whole = F.when(exact, value.cast("long")).otherwise(refusal)
        value = F.when(value.isNotNull() & ~F.isnan(value), whole)
    elif not (
        isinstance(dtype, IntegralType) or (isinstance(dtype, DecimalType) and not dtype.scale)
    ):
        raise field.wrong_type("ids, which are strings or integers")
    return value.alias(role, metadata={NOTES: notes})


def _without_empty_rows(frame: DataFrame, names: list[str]) -> DataFrame:
    """The rows that have a value in one of these columns."""
    fields = [RawColumn(frame, name) for name in names]
    if all(field.notes.get("filled_rows") for field in fields):
        return frame
    return frame.where(reduce(operator.or_, (~field.blank for field in fields)))


def _no_column(frame: DataFrame, role: str) -> InputError:
    own = frame.select([quoted(name) for name in data_columns(frame)])
    return InputError(
        f"None of the columns {roles.listed(nested.names(own.schema))} is known as the {role}. "
        f'Name it with columns = {{ {role} = "..." }} in the config or in `Dataset`, or rename it '
        f"to {role}."
    )
