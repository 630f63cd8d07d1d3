"""Splits into training and test rows. Each depends on the ids, the times and the seed alone."""

from datetime import UTC, datetime

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from recsys_spark.data import clean
from recsys_spark.errors import InputError
from recsys_spark.runtime.failures import input_errors
from recsys_spark.schema import ITEM, TIMESTAMP, USER

_BUCKETS = 1_000_000
_SAMPLE = 100_000
_HELD = "held_out"


def split_random(
    interactions: DataFrame, fraction: float = 0.2, seed: int = 0
) -> tuple[DataFrame, DataFrame]:
    """Hold out about `fraction` of the pairs. All rows of a pair go to the same side."""
    return _divide(clean.interactions(interactions), pair_draw(seed) < fraction)


def split_last(interactions: DataFrame, n: int = 1, seed: int = 0) -> tuple[DataFrame, DataFrame]:
    """Hold out each user's last `n` items, but never their only one. The seed breaks ties."""
    frame = _timed(interactions, "last")
    frame = frame.withColumn("latest", F.max(TIMESTAMP).over(Window.partitionBy(USER, ITEM)))
    by_user = Window.partitionBy(USER)
    newest_first = by_user.orderBy(F.desc("latest"), pair_draw(seed), F.col(ITEM).cast("string"))
    frame = frame.withColumn("place", F.dense_rank().over(newest_first))
    held = (F.col("place") <= n) & (F.col("place") < F.max("place").over(by_user))
    return _divide(frame, held, "latest", "place")


def split_time(
    interactions: DataFrame, fraction: float = 0.2, at: datetime | None = None
) -> tuple[DataFrame, DataFrame]:
    """Hold out everything from the time `at` (UTC unless it says), or about the newest `fraction`.

    Rows with the same time stay together, and those with none go to training.
    """
    frame, time = _timed(interactions, "time"), F.col(TIMESTAMP)
    if at is not None:
        return _divide(frame, time >= at.replace(tzinfo=at.tzinfo or UTC).timestamp())
    # Spark's approximate quantiles vary with the partitioning; a sample by hash does not.
    draw = F.xxhash64(F.col(USER).cast("string"), F.col(ITEM).cast("string"), time)
    sample = frame.where(time.isNotNull()).orderBy(draw).limit(_SAMPLE).select(time)
    with input_errors():
        first, cut = sample.agg(F.min(time), F.percentile(time, 1 - fraction)).collect()[0]
    return _divide(frame, time > cut if cut == first else time >= cut)


def pair_draw(seed: int) -> Column:
    """A number in [0, 1) for each pair, the same whether its ids are text or integers."""
    ids = (F.col(name).cast("string") for name in (USER, ITEM))
    return F.pmod(F.xxhash64(F.lit(seed).cast("long"), *ids), F.lit(_BUCKETS)) / _BUCKETS


def _timed(interactions: DataFrame, split: str) -> DataFrame:
    frame = clean.interactions(interactions)
    if TIMESTAMP not in frame.columns:
        raise InputError(
            f'The "{split}" split needs times, and the interactions have none. Name the column in '
            'interactions.columns.timestamp, or use the "random" split.'
        )
    return frame


def _divide(frame: DataFrame, held: Column, *helpers: str) -> tuple[DataFrame, DataFrame]:
    marked = frame.withColumn(_HELD, F.coalesce(held, F.lit(False)))
    train, test = (
        marked.where(F.col(_HELD) == side).drop(_HELD, *helpers) for side in (False, True)
    )
    return train, test
