from datetime import UTC, datetime
from decimal import Decimal

import pytest
from chispa import assert_df_equality
from pyspark.sql.types import IntegerType, LongType, StringType

from recsys_spark.data import clean
from recsys_spark.errors import InputError
from recsys_spark.runtime.failures import input_errors

MOMENT = datetime(2024, 3, 10, 2, 30, tzinfo=UTC).timestamp()  # No such time in New York.
MIDNIGHT = datetime(2024, 3, 10, tzinfo=UTC).timestamp()


@pytest.fixture(params=[("true", "America/New_York"), ("false", "Asia/Kolkata")], ids=str)
def any_session(request, spark):
    keys = "spark.sql.ansi.enabled", "spark.sql.session.timeZone"
    before = [spark.conf.get(key) for key in keys]
    for key, value in zip(keys, request.param, strict=True):
        spark.conf.set(key, value)
    yield
    for key, value in zip(keys, before, strict=True):
        spark.conf.set(key, value)


@pytest.fixture
def table(spark):
    """Builds a frame from SQL rows, which unlike Python rows need no worker."""
    return lambda names, *rows: spark.sql(
        f"SELECT * FROM VALUES {', '.join(f'({row})' for row in rows)} AS t({names})"
    )


def values(frame, column):
    with input_errors():
        return [row[column] for row in frame.collect()]


def cleaned(table, role, *literals):
    frame = table(f"user, item, {role}", *(f"1, 1, {literal}" for literal in literals))
    return values(clean.interactions(frame), role)


def test_usual_headers_get_their_roles_and_only_empty_rows_go(table):
    raw = table(
        "`Event Type`, `User ID`, StockCode, quantity, `a.b`",
        "'buy', '007', 1, '2', 'x'",
        "'', 'NA', 2, '', 'x'",
        "'view', ' ', NULL, '1e2', 'x'",
        "'', '', NULL, NULL, NULL",
    )
    expected = table(
        "user_id, item_id, weight, event",
        "'007', 1, 2D, 'buy'",
        "'NA', 2, NULL, NULL",
        "NULL, NULL, 100D, 'view'",
    )
    once = clean.interactions(raw)
    for result in once, clean.interactions(once):
        assert_df_equality(result, expected, ignore_nullable=True, ignore_metadata=True)


def test_a_roles_own_name_wins_and_two_other_candidates_are_an_error(table):
    assert values(clean.interactions(table("user, item_id, sku", "1, 2, 3")), "item_id") == [2]
    with pytest.raises(InputError, match=r"'movieId', 'sku' .* columns = \{ item_id"):
        clean.interactions(table("user, movieId, sku", "1, 2, 3"))
    with pytest.raises(InputError, match=r"'who', 'item' .* columns = \{ user_id"):
        clean.interactions(table("who, item", "1, 2"))


@pytest.mark.parametrize(
    ("literals", "expected"),
    [
        (["'17850.0'", "''", "'007.0'"], ["17850", None, "007"]),
        (["'1.0'"] * 30 + ["'1.5'"], ["1.0"] * 30 + ["1.5"]),
        ([f"{2**53}L", f"{2**53 + 1}L"], [2**53, 2**53 + 1]),
        ([f"{10**30}BD"], [Decimal(10**30)]),
        (["17850D", "double('NaN')"], [17850, None]),
    ],
)
def test_ids(table, literals, expected):
    frame = table("user, item", *(f"{literal}, 1" for literal in literals))
    found = values(clean.interactions(frame), "user_id")
    assert found == expected
    assert type(found[0]) is type(expected[0])


@pytest.mark.parametrize(
    ("literal", "message"),
    [("1.5D", "'1.5'.*exact integer"), ("1e17D", "exact integer"), ("array(1)", "array<int>")],
)
def test_what_cannot_be_an_id_is_refused(table, literal, message):
    with pytest.raises(InputError, match=f"'user'.*{message}"):
        values(clean.interactions(table("user, item", f"{literal}, 1")), "user_id")


def test_numbers(table, any_session):
    texts = "' 4 '", "'-0.5'", "'4,5'", "'1,234.5'", "'1.234,5'", "'1 234'", "''"
    assert cleaned(table, "rating", *texts) == [4, -0.5, 4.5, 1234.5, 1234.5, 1234, None]
    for bad in "'good'", "'NaN'", "'1e999'", "'5d'", "'1,234'", "double('NaN')", "float('-inf')":
        with pytest.raises(InputError, match="column 'rating' has the value"):
            cleaned(table, "rating", bad)


def test_times_as_text(table, any_session):
    moments = [
        *("2024-03-10 02:30:00", "2024-03-10T02:30:00.000Z", "2024-03-10T08:00:00+05:30"),
        *("2024-03-09 21:30:00 -0500", "2024-03-10 02:30:00 UTC", "2024/3/10 2:30"),
        *("10.03.2024 02:30", "10 March 2024 2:30 am", "Mar 10, 2024, 2:30:00 AM"),
    ]
    days = ["2024-03-10", "10-Mar-2024"]
    found = cleaned(table, "timestamp", *map(repr, [*moments, *days, ""]))
    assert found == [MOMENT] * len(moments) + [MIDNIGHT] * len(days) + [None]
    for bad in "2024-02-30", "2024-03-10 soon", "3/10/24":
        with pytest.raises(InputError, match=f"'{bad}'.*time_format"):
            cleaned(table, "timestamp", repr(bad))


def test_times_of_other_types(table, any_session):
    epochs = [f"{int(MOMENT) * 1000**power}L" for power in range(4)]
    assert cleaned(table, "timestamp", *epochs) == [MOMENT] * 4
    assert cleaned(table, "timestamp", "TIMESTAMP '2024-03-10 02:30:00Z'") == [MOMENT]
    assert cleaned(table, "timestamp", "TIMESTAMP_NTZ '2024-03-10 02:30:00.5'") == [MOMENT + 0.5]
    assert cleaned(table, "timestamp", "DATE '2024-03-10'") == [MIDNIGHT]
    assert cleaned(table, "timestamp", "'20240310'") == [MIDNIGHT]


def test_the_whole_column_settles_day_and_month(table):
    assert cleaned(table, "timestamp", *["'10/03/2024'"] * 30, "'13/03/2024'")[0] == MIDNIGHT
    assert cleaned(table, "timestamp", "'3/10/2024 2:30'", "'3/13/2024 0:00'")[0] == MOMENT
    with pytest.raises(InputError, match=r"day or the month.*time_format"):
        cleaned(table, "timestamp", "'10/03/2024'")


@pytest.mark.parametrize("names", ["movieId, id", "ID, title", "anything"])
def test_keyed_finds_the_id_and_keeps_the_rest(table, names):
    others = names.split(", ")[1:]
    frame = table(f"{names}, {clean.FILE}", ", ".join(["'5.0'"] * (2 + len(others))))
    row = clean.keyed(frame, "item_id").first().asDict()
    assert row == {"item_id": "5"} | dict.fromkeys(others, "5.0")


def test_keyed_does_not_take_a_name_for_the_id(table):
    with pytest.raises(InputError, match="'product', 'id' could each be"):
        clean.keyed(table("id, product", "1, 'Tea'"), "item_id")


def test_align(table, any_session):
    texts, longs = table("id", "'7'", "NULL"), table("id", f"{2**40}L")
    assert clean.align(texts, "id", StringType()) is texts
    assert values(clean.align(texts, "id", LongType()), "id") == [7, None]
    assert values(clean.align(longs, "id", StringType()), "id") == [str(2**40)]
    for frame, message in [
        (table("id", "'007'"), "'007'.* string here and int"),
        (table("id", "'u9'"), "'u9'.* string here and int"),
        (longs, "bigint here and int"),
    ]:
        with pytest.raises(InputError, match=message):
            values(clean.align(frame, "id", IntegerType()), "id")


def test_number_reads_a_feature_column(table):
    frame = table("`price.net`", "'2.5'", "''")
    assert values(frame.select(clean.number(frame, "price.net").alias("n")), "n") == [2.5, None]
    with pytest.raises(InputError, match=r"Did you mean 'price\.net'"):
        clean.number(frame, "price")
