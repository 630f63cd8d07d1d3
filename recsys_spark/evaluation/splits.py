"""Splits into training and test rows. None depends on row order or partitioning.

The rows have our column names, and their times keep the type that they had.
"""

from datetime import UTC, date, datetime

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from recsys_spark.dataset.events import ORDER
from recsys_spark.engine.failures import input_errors
from recsys_spark.errors import ConfigError, InputError
from recsys_spark.ingest import clean
from recsys_spark.ingest.frames import Frame
from recsys_spark.schema import ITEM, TIMESTAMP, USER

_BUCKETS = 1_000_000
_SAMPLE = 100_000
_HELD = "held_out"
_DRAW = "draw"


def split_random(
    interactions: Frame, fraction: float = 0.2, seed: int = 0, *, repeats: bool = False
) -> tuple[DataFrame, DataFrame]:
    """Hold out about `fraction` of the pairs, each with all its rows.

    With `repeats`, single rows are held out, so a pair may be on both sides.
    """
    return _divide(_with_draws(interactions, seed, repeats), F.col(_DRAW) < fraction, _DRAW)


def split_last(
    interactions: Frame, n: int = 1, *, repeats: bool = False
) -> tuple[DataFrame, DataFrame]:
    """Hold out each user's last `n` baskets, but never their first or only one.

    A basket is a user's rows with the same timestamp and position. A row that lacks a value comes
    before those that have one. Without `repeats`, all rows of a pair count as in its last basket.
    """
    frame = clean.interactions(interactions, with_given_time=True)
    order = [name for name in ORDER if name in frame.columns]
    if not order:
        raise InputError(
            'The "last" split needs times or positions, and the interactions have neither. Name '
            'the column in interactions.columns.timestamp or .position, or use the "random" split.'
        )
    basket = F.struct(*order)
    if not repeats:
        basket = F.max(basket).over(Window.partitionBy(USER, ITEM))
    by_user = Window.partitionBy(USER)
    frame = frame.withColumn("basket", basket)
    frame = frame.withColumn("place", F.dense_rank().over(by_user.orderBy(F.desc("basket"))))
    held = (F.col("place") <= n) & (F.col("place") < F.max("place").over(by_user))
    return _divide(frame, held, "basket", "place")


def split_time(
    interactions: Frame,
    fraction: float = 0.2,
    at: datetime | date | str | None = None,
    *,
    repeats: bool = False,
) -> tuple[DataFrame, DataFrame]:
    """Hold out everything from the time `at` (UTC unless it says), or about the newest `fraction`.

    Rows with the same time stay together, and those with none go to training. Time alone decides,
    so a pair may be on both sides with or without `repeats`.
    """
    return split_rolling(interactions, 1, fraction, at, repeats=repeats)[0]


def split_folds(
    interactions: Frame, folds: int = 5, seed: int = 0, *, repeats: bool = False
) -> list[tuple[DataFrame, DataFrame]]:
    """k-fold: every pair, or with `repeats` every row, is held out in exactly one of the splits."""
    frame = _with_draws(interactions, seed, repeats)
    fold = F.floor(F.col(_DRAW) * folds)
    return [_divide(frame, fold == number, _DRAW) for number in range(folds)]


def split_rolling(
    interactions: Frame,
    folds: int,
    fraction: float = 0.2,
    at: datetime | date | str | None = None,
    *,
    repeats: bool = False,
) -> list[tuple[DataFrame, DataFrame]]:
    """What `split_time` holds out, in windows of about equal rows. Each trains on all before it.

    As there, the result is the same with or without `repeats`.
    """
    frame = clean.interactions(interactions, with_given_time=True)
    if TIMESTAMP not in frame.columns:
        raise InputError(
            'The "time" split needs times, and the interactions have none. Name the column in '
            'interactions.columns.timestamp, or use the "random" split.'
        )
    time = F.col(TIMESTAMP)
    steps = [number / folds for number in range(folds)]
    if at is None:
        starts = _from_quantiles(frame, [1 - fraction * (1 - step) for step in steps])
    else:
        starts = [time >= _seconds(at)]
        starts += _from_quantiles(frame.where(starts[0]), steps[1:]) if folds > 1 else []
    untils = [frame.where(~F.coalesce(end, F.lit(False))) for end in starts[1:]]
    return [_divide(rows, start) for rows, start in zip([*untils, frame], starts, strict=True)]


def _seconds(at: datetime | date | str) -> float:
    try:
        moment = datetime.fromisoformat(str(at) if isinstance(at, date) else at.strip())
    except ValueError, AttributeError:
        raise ConfigError(
            f'`at` takes a datetime, or text such as "2017-01-05", not {at!r}.'
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _with_draws(interactions: Frame, seed: int, repeats: bool) -> DataFrame:
    """The clean rows with a number in [0, 1) for each pair or, with `repeats`, for each row.

    It is the same whether the ids are text or integers.
    """
    frame = clean.interactions(interactions, with_given_time=True)
    keys = [F.col(name).cast("string") for name in (USER, ITEM)]
    if repeats:
        order = [name for name in ORDER if name in frame.columns]
        # Rows that tie in this window are identical, so it does not matter which gets which number.
        same_event = Window.partitionBy(USER, ITEM, *order).orderBy(*frame.columns)
        keys += [*map(F.col, order), F.row_number().over(same_event)]
    hashed = F.xxhash64(F.lit(seed).cast("long"), *keys)
    return frame.withColumn(_DRAW, F.pmod(hashed, F.lit(_BUCKETS)) / _BUCKETS)


def _from_quantiles(frame: DataFrame, shares: list[float]) -> list[Column]:
    """For each share, whether a row comes after that share of the rows. The oldest never do."""
    time = F.col(TIMESTAMP)
    # Spark's approximate quantiles vary with the partitioning; a sample by hash does not.
    draw = F.xxhash64(F.col(USER).cast("string"), F.col(ITEM).cast("string"), time)
    sample = frame.where(time.isNotNull()).orderBy(draw).limit(_SAMPLE).select(time)
    quantiles = (F.percentile(time, share) for share in shares)
    with input_errors():
        first, *cuts = sample.agg(F.min(time), *quantiles).collect()[0]
    return [time > cut if cut == first else time >= cut for cut in cuts]


def _divide(frame: DataFrame, held: Column, *helpers: str) -> tuple[DataFrame, DataFrame]:
    marked = frame.withColumn(_HELD, F.coalesce(held, F.lit(False)))
    if clean.GIVEN_TIME in frame.columns:
        names = [name for name in marked.columns if name != clean.GIVEN_TIME]
        given = F.col(clean.GIVEN_TIME).alias(TIMESTAMP)
        marked = marked.select([given if name == TIMESTAMP else name for name in names])
    train, test = (
        marked.where(F.col(_HELD) == side).drop(_HELD, *helpers) for side in (False, True)
    )
    return train, test
