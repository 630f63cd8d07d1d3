"""Raw tables to the columns and types of `schema`.

Bad values stop the job that meets them, so run actions inside `failures.input_errors()`.
"""

import operator
import re
from functools import cache, reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DecimalType, DoubleType, FloatType, IntegralType

from recsys_spark.data import roles
from recsys_spark.data.fields import FILE, NOTES, Field, data_columns, quoted
from recsys_spark.data.numbers import to_number
from recsys_spark.data.times import with_seconds
from recsys_spark.errors import InputError
from recsys_spark.schema import EVENT, ITEM, TIMESTAMP, USER
from recsys_spark.settings import suggest

__all__ = ["FILE", "align", "interactions", "key_column", "keyed", "number", "role_columns"]

MAX_ID_BYTES = 10_000
_EXPORTED_AS_FLOAT = r"^[0-9]+\.0$"


def role_columns(frame: DataFrame) -> dict[str, str]:
    """The column of each role that a table of interactions has."""
    found = {role: roles.only(roles.candidates(frame.columns, role), role) for role in roles.ROLES}
    for role in USER, ITEM:
        if found[role] is None:
            raise _no_column(frame, role)
    return {role: name for role, name in found.items() if name is not None}


def key_column(frame: DataFrame, role: str) -> str:
    """The id column of a table of items or users."""
    names = data_columns(frame)
    found = roles.candidates(names, role)
    # Beside a plain "id", a column called "product" may well be a name.
    if not any(roles.plain(name).endswith("id") for name in found):
        found += roles.matching(names, "id")
    key = roles.only(found or (names if len(names) == 1 else []), role)
    if key is None:
        raise _no_column(frame, role)
    return key


def interactions(frame: DataFrame) -> DataFrame:
    """user_id and item_id, then those present of rating, weight, event and timestamp.

    Ids keep their type, an event is a string, and the rest are doubles; times are epoch seconds.
    Empty values are null, and a row that has nothing else goes.
    """
    names = role_columns(frame)
    # The other columns do not count, so that Spark need not read them.
    frame = _without_empty_rows(frame, list(names.values()))
    head = cache(lambda: frame.select([f.sql for f in fields.values() if f.is_text]).take(20))
    fields: dict[str, Field] = {role: Field(frame, name, head) for role, name in names.items()}
    if TIMESTAMP in fields:
        frame = with_seconds(fields[TIMESTAMP])
    return frame.select(*(_cleaned(field, role) for role, field in fields.items()))


def keyed(frame: DataFrame, role: str) -> DataFrame:
    """A table of items or users, with its id column cleaned and named `role`."""
    names, key = data_columns(frame), key_column(frame, role)
    frame = _without_empty_rows(frame, names)
    cleaned = _id(Field(frame, key), role)
    return frame.select(*(cleaned if name == key else quoted(name) for name in names))


def align(frame: DataFrame, column: str, dtype: DataType) -> DataFrame:
    """`frame` with its id `column` as `dtype`. An id that this would change stops the job."""
    field = Field(frame, column)
    if field.type == dtype:
        return frame
    have, want = field.type.simpleString(), dtype.simpleString()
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
    return to_number(Field(frame, column))


def _cleaned(field: Field, role: str) -> Column:
    if role in (USER, ITEM):
        return _id(field, role)
    if role == TIMESTAMP:
        return field.value.alias(role, metadata={NOTES: {"time_format": "s"}})
    if role == EVENT:
        return F.when(~field.blank, F.trim(field.value.cast("string"))).alias(role)
    return to_number(field).alias(role, metadata={})


def _id(field: Field, role: str) -> Column:
    value, dtype = field.value, field.type
    if field.is_text:
        if not field.notes.get("clean"):
            if _all_exported_as_floats(field):
                value = F.substring_index(value, ".", 1)
            too_long = field.refuse(f"which is longer than an id may be: {MAX_ID_BYTES:,} bytes.")
            value = F.when(F.octet_length(field.value) > MAX_ID_BYTES, too_long).when(
                ~field.blank, value
            )
        # The note spares a second cleaning its look at the data.
        return value.alias(role, metadata={NOTES: {"clean": True}})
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
    return value.alias(role, metadata={})


def _all_exported_as_floats(field: Field) -> bool:
    if not field.examples or not re.match(_EXPORTED_AS_FLOAT, field.examples[0]):
        return False
    return not field.has(~field.blank & ~field.value.rlike(_EXPORTED_AS_FLOAT))


def _without_empty_rows(frame: DataFrame, names: list[str]) -> DataFrame:
    """The rows that have a value in one of these columns."""
    fields = [Field(frame, name) for name in names]
    if all(field.notes.get("filled_rows") for field in fields):
        return frame
    return frame.where(reduce(operator.or_, (~field.blank for field in fields)))


def _no_column(frame: DataFrame, role: str) -> InputError:
    return InputError(
        f"None of the columns {roles.listed(data_columns(frame))} is known as the {role}. "
        f'Name it with columns = {{ {role} = "..." }}.'
    )
