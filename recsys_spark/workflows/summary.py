"""The few lines that a job ends with."""

from itertools import groupby

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.data.dataset import Dataset
from recsys_spark.data.fields import quoted
from recsys_spark.schema import ITEM, RANK, USER
from recsys_spark.workflows.job import Job

_LABELS = ("title", "name", "description")


def summary(job: Job) -> list[str]:
    counts, lines = job.record["counts"], [""]
    if "evaluation" in job.record:
        train, test = (job.record["evaluation"][side] for side in ("train", "test"))
        lines += [f"Trained on {train['pairs']:,} pairs and tested on {test['pairs']:,}."]
        lines += [*_skipped(test["rows_without_id"], "test rows"), *_metrics(job.metrics), ""]
    lines += [*job.examples, "{rows:,} rows: {users:,} users, {items:,} items.".format(**counts)]
    lines += _skipped(counts["rows_without_id"], "rows") + _skipped(
        counts.get("pairs_without_id", 0), "pairs"
    )
    if "recommendations" in counts:
        served = "{recommendations:,} recommendations for {users_served:,} users"
        filled = "; popularity filled in {fallback_rows:,}, with {fallback_users:,} whole lists"
        lines += [(served + filled * bool(counts["fallback_rows"]) + ".").format(**counts)]
        lines += [f"{'Published' if job.publish else 'Not published:'} run {job.run.id}."]
    if "predictions" in counts:
        lines += [f"{counts['predictions']:,} predictions."]
    return lines + [f"Note: {note}" for note in job.record["notes"]]


def example_lists(lists: DataFrame, data: Dataset, count: int) -> list[str]:
    """The first users' lists, with the items' names if the items table has them."""
    chosen = lists.where(F.col(RANK) == 1).orderBy(USER).limit(count).select(USER)
    shown = lists.join(chosen, USER, "left_semi").withColumn("label", F.col(ITEM).cast("string"))
    columns = [] if data.items is None else data.items.columns
    if data.items is not None and (labels := [c for c in columns if c.lower() in _LABELS]):
        names = data.items.groupBy(ITEM).agg(F.min(quoted(labels[0])).cast("string").alias("named"))
        shown = shown.join(names, ITEM, "left").withColumn("label", F.coalesce("named", "label"))
    lines = []
    for user, rows in groupby(shown.orderBy(USER, RANK).collect(), lambda row: row[USER]):
        lines += [f"For user {user}:", *(f"{row[RANK]:4}. {row['label']}" for row in rows), ""]
    return ["".join(c if c.isprintable() else " " for c in line) for line in lines]


def _skipped(count: int, what: str) -> list[str]:
    return [f"Skipped {count:,} {what} without a user or an item id."] if count else []


def _metrics(metrics: dict[str, dict[str, float]]) -> list[str]:
    names = dict.fromkeys(name for values in metrics.values() for name in values)
    rows = [["", *metrics]] + [
        [name, *(f"{values[name]:.4f}" if name in values else "-" for values in metrics.values())]
        for name in names
        if "@" in name or name in ("rmse", "mae")
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
