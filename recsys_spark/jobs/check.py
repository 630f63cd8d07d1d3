"""The `check` command: reads all that a run would read, and trains nothing."""

from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.feature_matrices import describe
from recsys_spark.ingest import clean
from recsys_spark.jobs import inputs
from recsys_spark.jobs.context import Job, Request, start_job
from recsys_spark.jobs.steps import advice, measuring, serving, training
from recsys_spark.schema import ITEM, USER, WEIGHT

# A weight is huge from this multiple of the median.
_HUGE_MULTIPLE = 50
# The huge weights dominate from this share of the sum of all.
_DOMINANT_SHARE = 0.2


def check(request: Request) -> list[str]:
    with start_job(request) as job:
        config = job.config
        data = training.load(job)
        with job.progress.step("check"):
            for algorithm in config.models.values():
                algorithm.check(data)
            _read_features(data)
            _apply_rules(job, data)
            remarks = [_repeats(data), *_dominant_weights(job.read(config.interactions))]
        advice.suggest_repeats(job, data.counts)
        serving.check_exports(job, data)
        if config.evaluate:
            measuring.measure(job, algorithms={})
        sizes = {key: _size(job.read(table), key) for key, table in inputs.tables(config)}

    lines = []
    for key, facts in job.inputs.items():
        lines += [*inputs.describe(key, facts, keeps_bad_rows=False), f"  {sizes[key]}"]
        if key == "interactions":
            lines += [f"  {remark}" for remark in remarks]
    return lines + [f"Note: {note}" for note in job.notes]


def _repeats(data: Dataset) -> str:
    share = 1 - data.stats.pairs / data.rows
    return f"{share:.0%} of the rows are repeats of a user-item pair that another row has."


def _dominant_weights(interactions: DataFrame) -> list[str]:
    """A remark if a few huge quantities, such as litres of fuel, outweigh the other rows."""
    frame = clean.interactions(interactions)
    if WEIGHT not in frame.columns:
        return []
    weights = frame.where(F.col(WEIGHT) > 0)
    median = weights.agg(F.percentile_approx(WEIGHT, 0.5)).collect()[0][0]
    if median is None:
        return []
    is_huge = F.col(WEIGHT) >= _HUGE_MULTIPLE * median
    sums = F.count("*"), F.count_if(is_huge), F.sum(WEIGHT), F.sum(F.when(is_huge, F.col(WEIGHT)))
    rows, huge_rows, total, huge_total, largest = weights.agg(*sums, F.max(WEIGHT)).collect()[0]
    if not huge_rows or huge_total < _DOMINANT_SHARE * total:
        return []
    return [
        f"A few huge quantities dominate the weights: {huge_rows:,} of {rows:,} rows hold "
        f"{huge_total / total:.0%} of the total, with up to {largest:,.10g} against a median of "
        f'{median:,.10g}. To count every pair as 1, set signal.damping = "binary".'
    ]


def _read_features(data: Dataset) -> None:
    for users in None, data.user_blocks(None):
        describe(data, users).vocabulary(1)


def _apply_rules(job: Job, data: Dataset) -> None:
    rules = serving.read_rules(job)
    wanted = job.config.recommend.users
    users = None if wanted is None else job.read(wanted)
    rules.for_users(data, data.user_blocks(users), explain=False).map(lambda _: None).collect()
    rules.for_lists(data)


def _size(frame: DataFrame, key: str) -> str:
    """A line that counts the rows and the distinct ids of the table under this key."""
    role = inputs.id_role(key)
    ids = [role] if role else [USER, ITEM]
    paired = role is None and not inputs.is_ranked(key)
    frame = clean.interactions(frame) if paired else reduce(clean.keyed, ids, frame)
    no_id = F.greatest(F.lit(False), *(F.col(name).isNull() for name in ids))
    counted = (F.count_distinct(F.when(~no_id, F.col(name))) for name in ids)
    rows, lacking, *distinct = frame.agg(F.count("*"), F.count_if(no_id), *counted).collect()[0]
    found = (f"{n:,} {name.removesuffix('_id')}s" for n, name in zip(distinct, ids, strict=True))
    skipped = f"; {lacking:,} rows have no id and are skipped" if lacking else ""
    return f"{rows:,} rows: {', '.join(found)}{skipped}"
