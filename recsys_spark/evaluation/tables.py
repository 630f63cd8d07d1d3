"""Scores any table of recommendations or predictions against held-out interactions."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame

from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.layout import Runtime
from recsys_spark.dataset.rows import UserRows
from recsys_spark.engine.blocks import Blocks
from recsys_spark.errors import ConfigError, InputError
from recsys_spark.evaluation import metrics
from recsys_spark.evaluation.evaluator import ALL, Evaluator, TestBlock
from recsys_spark.evaluation.metrics import Gain
from recsys_spark.ingest import clean
from recsys_spark.ingest.frames import Frame, as_frame
from recsys_spark.schema import ITEM, PREDICTION, RANK, RATING, SCORE, USER

_MODEL = "table"


def evaluate(
    table: Frame,
    test: Frame | Dataset,
    k: int | Iterable[int] = 10,
    *,
    min_rating: float | None = None,
    gain: Gain = "linear",
    catalogue_size: int | None = None,
    runtime: Runtime | None = None,
) -> dict[str, float]:
    """Ranking metrics at each `k` of a table with user_id, item_id and `rank` (or `score`);
    or RMSE and MAE of one with `prediction`.

    Coverage is a share of `catalogue_size`, by default the items in the lists or the test set.
    To score several tables against one test set, pass it as a `Dataset`.
    """
    table = as_frame(table)
    if not isinstance(test, Dataset):
        with Dataset(test, runtime=runtime, keep_events=False) as truth:
            return evaluate(
                table, truth, k, min_rating=min_rating, gain=gain, catalogue_size=catalogue_size
            )
    if PREDICTION in table.columns and RANK not in table.columns:
        return _errors(table, test)
    cutoffs = sorted({k} if isinstance(k, int) else set(k))
    if not cutoffs or cutoffs[0] < 1:
        raise ConfigError(f"k must be 1 or more, not {k!r}.")
    return _ranking(table, test, cutoffs, min_rating, gain, catalogue_size)


def scatter_lists(table: DataFrame, data: Dataset) -> Blocks[UserRows]:
    """A table of lists in the blocks of `data`, with a `rank` that sorts each list."""
    if not {RANK, SCORE} & set(table.columns):
        raise InputError(f"A table of lists needs a column {RANK} or {SCORE}.")
    order = clean.number(table, RANK) if RANK in table.columns else -clean.number(table, SCORE)
    return data.scatter(_with_ids(table, RANK, order), matching=(USER,))


def check_min_rating(min_rating: float | None, test_columns: list[str]) -> None:
    if min_rating is not None and RATING not in test_columns:
        raise ConfigError("min_rating needs a rating column, and the test set has none.")


def check_relevant(users: float) -> None:
    if not users:
        raise InputError("The test set has no relevant item. Check min_rating and the weights.")


def _ranking(
    table: DataFrame,
    truth: Dataset,
    cutoffs: list[int],
    min_rating: float | None,
    gain: Gain,
    catalogue_size: int | None,
) -> dict[str, float]:
    check_min_rating(min_rating, truth.columns)
    names = metrics.ranking_names(truth.columns)
    evaluator = Evaluator(_test_blocks(truth, min_rating, gain), names, cutoffs)
    totals = evaluator.total([(_MODEL, evaluator.table_of_lists(scatter_lists(table, truth)))])
    users = next(iter(totals.moments.values())).users
    check_relevant(users)
    results = {metric: totals.value(_MODEL, metric) for _, metric in totals.moments}
    shown, served = totals.sums[_MODEL]["shown"], totals.sums[_MODEL]["served"]
    in_lists = shown.ids.take(np.flatnonzero(shown.counts[-1]))
    catalogue = (
        int(catalogue_size or 0) or pa.concat_arrays([truth.catalogue.value, in_lists]).unique()
    )
    for k, coverage in zip(cutoffs, shown.coverage(catalogue), strict=True):
        results[f"coverage@{k}"] = coverage
    return results | {"users": users, "users_without_list": users - served}


def _errors(table: DataFrame, truth: Dataset) -> dict[str, float]:
    rows = truth.scatter(_with_ids(table, PREDICTION, clean.number(table, PREDICTION)))
    evaluator = Evaluator(_test_blocks(truth, None, "linear"))
    totals = evaluator.total([(_MODEL, evaluator.predictions(rows))])
    predicted = totals.moments[ALL, "rmse"].denominator(_MODEL)
    if not predicted:
        raise InputError("No prediction is for a pair that has a rating in the test set.")
    return {metric: totals.value(_MODEL, metric) for metric in metrics.ERRORS} | {
        "ratings": truth.stats.ratings,
        "ratings_without_prediction": truth.stats.ratings - predicted,
    }


def _test_blocks(truth: Dataset, min_rating: float | None, gain: Gain) -> Blocks[TestBlock]:
    build = partial(
        TestBlock.of_history, transform=truth.transform, min_rating=min_rating, gain=gain
    )
    return truth.everyone.histories.map(build, truth.catalogue)


def _with_ids(table: DataFrame, name: str, value: Column) -> DataFrame:
    keyed = clean.keyed(clean.keyed(table.withColumn(name, value), USER), ITEM)
    return keyed.select(USER, ITEM, name)
