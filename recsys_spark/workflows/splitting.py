"""The training and test rows that a config's [evaluate] table describes."""

from pyspark.sql import DataFrame

from recsys_spark.data import clean
from recsys_spark.data.source import Source
from recsys_spark.evaluation import splits
from recsys_spark.evaluation.plan import Evaluate
from recsys_spark.schema import ITEM, USER
from recsys_spark.workflows.job import Job


def training_rows(job: Job) -> DataFrame:
    """The training rows of the split, or of its first fold. A given test set is never opened."""
    plan = job.config.evaluate or Evaluate()
    whole = all_rows(job, plan)
    return whole if plan.method == "given" else folds(job, plan, whole)[0][0]


def all_rows(job: Job, plan: Evaluate) -> DataFrame:
    """The clean interactions."""
    whole = _read(job, job.config.interactions)
    if plan.method == "given":
        return whole
    # Both sides, and the final models, must see the same rows even if the source changes.
    snapshot = job.scratch / "interactions"
    if not snapshot.exists():
        whole.write.parquet(snapshot.uri)
    return job.spark.read.schema(whole.schema).parquet(snapshot.literal)


def folds(job: Job, plan: Evaluate, whole: DataFrame) -> list[tuple[DataFrame, DataFrame]]:
    """The training and the test rows of each fold."""
    seed = job.config.seed
    if plan.method == "given":
        return [(whole, _read(job, plan.test))]
    if plan.method == "last":
        return [splits.split_last(whole, plan.n, seed)]
    if plan.method == "time":
        windows = splits.split_rolling(whole, plan.folds, plan.fraction, plan.at)
        # A repeat of an earlier pair is a seen item, which no list can hold.
        return [(train, test.join(train, [USER, ITEM], "left_anti")) for train, test in windows]
    if plan.folds > 1:
        return splits.split_folds(whole, plan.folds, seed)
    return [splits.split_random(whole, plan.fraction, seed)]


def _read(job: Job, table: str | Source | None) -> DataFrame:
    return job.config.signal.until_now(clean.interactions(job.read(table)))
