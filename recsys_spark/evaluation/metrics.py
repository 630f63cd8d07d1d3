"""Scores any table of recommendations or predictions against held-out interactions."""

import operator
from collections.abc import Iterable
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame

from recsys_spark.data import clean
from recsys_spark.data.dataset import Dataset, Runtime
from recsys_spark.errors import ConfigError, InputError
from recsys_spark.evaluation.measures import Gain, error_sums, ranking_sums, relevant
from recsys_spark.schema import ITEM, PREDICTION, RANK, RATING, SCORE, USER, WEIGHT


def evaluate(
    table: DataFrame,
    test: DataFrame | Dataset,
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
    if isinstance(test, DataFrame):
        with Dataset(test, runtime=runtime) as truth:
            return evaluate(
                table, truth, k, min_rating=min_rating, gain=gain, catalogue_size=catalogue_size
            )
    if PREDICTION in table.columns and RANK not in table.columns:
        return _errors(table, test)
    cutoffs = sorted({k} if isinstance(k, int) else set(k))
    if not cutoffs or cutoffs[0] < 1:
        raise ConfigError(f"k must be 1 or more, not {k!r}.")
    return _ranking(table, test, cutoffs, min_rating, gain, catalogue_size)


def _ranking(
    table: DataFrame,
    truth: Dataset,
    cutoffs: list[int],
    min_rating: float | None,
    gain: Gain,
    catalogue_size: int | None,
) -> dict[str, float]:
    if not {RANK, SCORE} & set(table.columns):
        raise InputError(f"The table needs a column {RANK}, {SCORE} or {PREDICTION}.")
    if min_rating is not None and RATING not in truth.columns:
        raise ConfigError("min_rating needs a rating column, and the test set has none.")
    order = clean.number(table, RANK) if RANK in table.columns else -clean.number(table, SCORE)
    lists = truth.scatter(_with_ids(table, RANK, order), matching=(USER,))
    histories = truth.everyone.histories
    gains = histories.map(lambda history: relevant(history, min_rating, gain))
    sums = histories.map(partial(ranking_sums, cutoffs=cutoffs), gains, truth.catalogue, lists)
    result = sums.reduce(operator.add)

    users, served = result.totals.pop("users"), result.totals.pop("users_served")
    if not users:
        raise InputError("The test set has no relevant item. Check min_rating and the weights.")
    graded = {RATING, WEIGHT} & set(truth.columns)
    metrics = {n: v / users for n, v in result.totals.items() if graded or "graded" not in n}
    known = pa.concat_arrays([truth.catalogue.value, result.listed[cutoffs[-1]]]).unique()
    for k, listed in result.listed.items():
        metrics[f"coverage@{k}"] = len(listed) / (catalogue_size or len(known))
    return metrics | {"users": int(users), "users_without_list": int(users - served)}


def _errors(table: DataFrame, truth: Dataset) -> dict[str, float]:
    rows = truth.scatter(_with_ids(table, PREDICTION, clean.number(table, PREDICTION)))
    sums = truth.everyone.histories.map(error_sums, truth.everyone.ratings, truth.catalogue, rows)
    count, absolute, squared = sums.reduce(operator.add).tolist()
    if not count:
        raise InputError("No prediction is for a pair that has a rating in the test set.")
    return {
        "rmse": (squared / count) ** 0.5,
        "mae": absolute / count,
        "ratings": truth.census.ratings,
        "ratings_without_prediction": truth.census.ratings - int(count),
    }


def _with_ids(table: DataFrame, name: str, value: Column) -> DataFrame:
    keyed = clean.keyed(clean.keyed(table.withColumn(name, value), USER), ITEM)
    return keyed.select(USER, ITEM, name)
