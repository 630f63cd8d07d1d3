"""Times of any usual type or spelling, to epoch seconds. A time with no zone is in UTC."""

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DateType, NullType, NumericType, TimestampNTZType, TimestampType

from recsys_spark.data.fields import Field
from recsys_spark.data.numbers import to_number
from recsys_spark.errors import InputError

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SERIAL_OF_1970 = 25569
_UNREADABLE = (
    "which is not a time like the others. Correct it, give its pattern in `time_format`, "
    'or do without times: columns = { timestamp = "" }.'
)

_EPOCH, _TEXT, _DAY_FIRST, _MONTH_FIRST = "epoch", "text", "day first", "month first"
_ORDERS = {_DAY_FIRST: "d[-][/]M[-][/]yyyy", _MONTH_FIRST: "M[-][/]d[-][/]yyyy"}

_SERIAL = r"[34]\d{4}([.,]\d+)?"
_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?"
_ZONED = r"(?i):\d\d(\.\d+)?( ?[AP]M)? ?(Z|[+-]\d\d(:?\d\d)?)$"
_COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
_EITHER_ORDER = r"^(\d\d?)[-/](\d\d?)[-/]\d{4}"
_CLOCK = "[,][ ]['T'][h:mm[:ss][ ]a][H:mm[:ss][.SSSSSSSSS]][ ]['UTC']['GMT'][XXX][XX][X]"
_DATES = {
    r"^\d{4}[-/.]": "yyyy[-][/][.]M[-][/][.]d",
    r"^\d\d?\.\d": "d.M.yyyy",
    r"^\d\d?[- ][A-Za-z]": "d[-][ ][MMMM][MMM][-][ ]yyyy",
    r"^[A-Za-z]": "[MMMM][MMM] d[,] yyyy",
}


def form(field: Field) -> str:
    """How the times are written: the `time_format`, or what the type and the values tell."""
    if isinstance(field.type, TimestampType | TimestampNTZType | DateType):
        return field.type.simpleString()
    if not (field.is_text or isinstance(field.type, NumericType | NullType)):
        raise field.wrong_type("times")
    if known := field.notes.get("time_form") or field.notes.get("time_format"):
        return str(known)
    if not (field.is_text and field.examples):
        return _EPOCH
    if not _is_number(field.examples[0]):
        either = any(re.match(_EITHER_ORDER, example.strip()) for example in field.examples)
        return _day_and_month(field) if either else _TEXT
    numbers = list(filter(_is_number, field.examples))
    # Text such as 20240131 is a date, though it would pass for an epoch.
    for shape, pattern in (_COMPACT, "yyyyMMdd"), (_COMPACT + r"\d{6}", "yyyyMMddHHmmss"):
        if all(re.fullmatch(shape, text) for text in numbers if len(text) == len(numbers[0])):
            return pattern
    if "examples" in field.notes and all(re.fullmatch(_SERIAL, text) for text in numbers):
        raise InputError(
            f"The column '{field.header}' has times such as '{numbers[0]}'. Set time_format = "
            '"serial" if these are a spreadsheet\'s day numbers, or "s" if they are seconds.'
        )
    return _EPOCH


def with_seconds(field: Field) -> DataFrame:
    """The field's frame, with the field as a double of epoch seconds, or null where empty."""
    written = form(field)
    if written != _EPOCH:
        return field.frame.withColumn(field.name, _seconds(field, written))
    # The units of an epoch do not overlap for any time between 1974 and 5000.
    size = F.abs(field.value)
    per_second = F.when(size < 1e11, 1.0).when(size < 1e14, 1e3).when(size < 1e17, 1e6)
    # In two steps, so that text is parsed once and not for each comparison.
    epochs = field.frame.withColumn(field.name, to_number(field, _UNREADABLE))
    return epochs.withColumn(field.name, field.value / per_second.otherwise(1e9))


def _seconds(field: Field, pattern: str) -> Column:
    if isinstance(field.type, TimestampType):
        return field.value.cast("double")
    if isinstance(field.type, TimestampNTZType):
        # A cast to a timestamp would bring in the session's time zone.
        elapsed = f"CAST({field.sql} - TIMESTAMP_NTZ '1970-01-01 00:00:00' AS INTERVAL SECOND)"
        return F.expr(f"CAST({elapsed} AS decimal(18, 6))").cast("double")
    if isinstance(field.type, DateType):
        return F.unix_date(field.value) * 86400.0
    if pattern in _PER_SECOND:
        return to_number(field, _UNREADABLE) / _PER_SECOND[pattern]
    if pattern == "serial":
        return F.round((to_number(field, _UNREADABLE) - _SERIAL_OF_1970) * 86400, 3)
    if pattern in (_TEXT, *_ORDERS):
        time = _by_spelling(field, _ORDERS.get(pattern))
    else:
        time = _by_pattern(F.trim(field.value.cast("string")), pattern)
    return F.when(~field.blank, F.coalesce(time.cast("double"), field.unreadable(_UNREADABLE)))


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r" *-?[\d ,]+(\.\d+)?([eE]\+?\d+)? *|\d+(\.\d{3})+", text))


def _by_pattern(text: Column, pattern: str) -> Column:
    # Spark raises, even in a try, if its legacy parser can read what the present one cannot.
    # The legacy one never matches an optional section.
    if re.search("[VzOXxZ]", re.sub("'[^']*'", "", pattern)):
        return F.try_to_timestamp(text, F.lit(f"{pattern}[ ]"))
    return F.try_to_timestamp(F.concat(text, F.lit(" Z")), F.lit(f"{pattern}[ X]"))


def _by_spelling(field: Field, order: str | None) -> Column:
    text = F.trim(field.value)
    in_utc = F.concat(text, F.lit("Z"))
    zoned = F.when(text.rlike(_ZONED), text).otherwise(in_utc)
    dates = _DATES | ({_EITHER_ORDER: order} if order else {})
    # With no pattern Spark takes a much faster route.
    time = F.when(text.rlike(_ISO + "$"), F.try_to_timestamp(in_utc))
    time = time.when(text.rlike(_ISO + r"(Z|[+-]\d\d:\d\d)$"), F.try_to_timestamp(text))
    for start, date in dates.items():
        time = time.when(text.rlike(start), F.try_to_timestamp(zoned, F.lit(date + _CLOCK)))
    return time


def _day_and_month(field: Field) -> str:
    """The order in dates like 01/02/2024, from the whole column: its start may be all one day."""
    text = F.trim(field.value)
    first, second = (F.regexp_extract(text, _EITHER_ORDER, part).cast("int") for part in (1, 2))
    dates = field.frame.where(text.rlike(_EITHER_ORDER))
    proofs = (F.max(a.between(13, 31) & (b <= 12)) for a, b in [(first, second), (second, first)])
    day_first, month_first = dates.agg(*proofs).collect()[0]
    if day_first == month_first:
        raise InputError(
            f"The column '{field.header}' has dates such as '{field.examples[0]}', and they do not "
            "settle whether the day or the month comes first. Set `time_format`, for example to "
            '"d/M/yyyy" or "M/d/yyyy H:mm".'
        )
    return _DAY_FIRST if day_first else _MONTH_FIRST
