"""Scores the published lists on the events that have arrived since they were made."""

from recsys_spark.dataset.dataset import Dataset
from recsys_spark.engine.secrets import masked
from recsys_spark.evaluation.live import measure_since
from recsys_spark.jobs.context import Job
from recsys_spark.publish import runs
from recsys_spark.publish.manifest import LiveAccuracy, Manifest
from recsys_spark.publish.run_files import LISTS

_LARGEST_K = 100


def added_to(job: Job, draft: Manifest, data: Dataset) -> Manifest:
    """The draft with the published lists' accuracy, if there is any to measure. It never fails."""
    try:
        found = _measure(job, data)
    except Exception as error:  # Tonight's lists do not depend on this figure.
        reason = masked(str(error)).strip().partition("\n")[0]
        job.note(f"The published lists could not be scored on the new events: {reason}")
        return draft
    return draft.updated(live_accuracy=found) if found else draft


def _measure(job: Job, data: Dataset) -> LiveAccuracy | None:
    published = runs.published(job.run.output) if data.period else None
    if data.period is None or published is None or published.newest_event is None:
        return None
    # An `as_of` in the future says nothing of when the lists were made.
    since = published.clock if published.clock == published.as_of else published.newest_event
    settings = published.config["recommend"]
    if data.period[1] <= since or not settings.get("lists", True):
        return None
    k = min(settings["k"], _LARGEST_K)
    with job.progress.step("score the published lists"):
        folder = runs.folder_of(job.run.output, published.id) / LISTS
        users, metrics = measure_since(
            job.spark.read.parquet(folder.literal),
            data,
            since,
            k,
            repeats=published.config["signal"].get("repeats", False),
            repeat_after_days=settings.get("repeat_after_days"),
        )
    if not users:
        return None
    return LiveAccuracy(
        run=published.id, since=since, until=data.period[1], users=users, k=k, metrics=metrics
    )
