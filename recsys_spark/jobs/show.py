"""The `show` command on Spark, for what a run has not stored. It reads the input again."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.config.schema import Config
from recsys_spark.dataset.latest import latest_items
from recsys_spark.dataset.signal import Signal
from recsys_spark.engine.files import Location
from recsys_spark.errors import InputError
from recsys_spark.jobs.context import Job, Request, open_job, start_run
from recsys_spark.jobs.steps import inherited, restoring, serving
from recsys_spark.jobs.steps.titles import titles
from recsys_spark.model.model import Model
from recsys_spark.online import look
from recsys_spark.publish import inventory, runs
from recsys_spark.publish.manifest import Manifest
from recsys_spark.publish.run_files import LISTS, SIMILAR
from recsys_spark.schema import (
    ITEM,
    RANK,
    USER,
)


def show(request: Request, wanted: str | None, user: str | None, item: str | None) -> list[str]:
    with start_run(request) as run:
        if not wanted:
            current = runs.published(run.output)
            wanted = current.id if current else "latest"
        folder = runs.find(run.output, wanted)
        manifest = runs.read_manifest(folder)
        inventory.check(folder, manifest)
        config = _config_of_the_time(request, manifest)
        model_name = config.recommend.model or manifest.served_model
        trained = restoring.reserve_models(run, folder.uri)
        config = inherited.inherit_config(request.spark, config, trained.manifest)
        with open_job(request, run, config) as job:
            restored = restoring.restore(job, trained, model_name, "recommend.model")
            # The run's own lists answer, unless the question is about another model.
            stored = folder if restored.name == manifest.served_model else None
            with job.progress.step("look"):
                if user is not None:
                    return _user(job, restored.model, restored.name, stored, user)
                return _item(job, restored.model, stored, str(item))


def _config_of_the_time(request: Request, manifest: Manifest) -> Config:
    """The run's settings and, unlike for other jobs, its `as_of`: histories end where they did."""
    config = inherited.inherit_config(request.spark, request.config, manifest, "recommend")
    as_of_applies = manifest.newest_event or config.has_dated_interactions
    if config.signal.as_of is not None or not as_of_applies:
        return config
    as_of = Signal(**manifest.config["signal"]).as_of
    return config.model_copy(update={"signal": config.signal.model_copy(update={"as_of": as_of})})


def _user(job: Job, model: Model, name: str, run: Location | None, user: str) -> list[str]:
    data = model.data
    history = next(h for h in data.user_blocks([user]).histories.collect() if len(h.ids))
    tables = model.lists(job.config.recommend.k, [user], serving.read_rules(job), True, name)
    fresh = _rows(model.lists_frame(tables, True), USER, user)
    stored = _stored(run, LISTS, USER, user)
    # A stored list may have no reasons, and then takes those of the fresh one.
    fresh_by_item = {row[ITEM]: row for row in fresh}
    rows = [fresh_by_item.get(row[ITEM], {}) | row for row in stored or fresh]
    (latest,) = latest_items(history).to_pylist()
    origin = _origin(run, stored)
    return look.user_lines(user, latest, data.catalogue.value, rows, origin, partial(titles, data))


def _item(job: Job, model: Model, run: Location | None, item: str) -> list[str]:
    if model.data.catalogue.value.cast("string").index(item).as_py() < 0:
        raise InputError(f"There is no item '{item}' in the catalogue.")
    k = job.config.recommend.k
    stored = _stored(run, SIMILAR, ITEM, item)
    rows = stored or _rows(model.similar_items(k, rules=serving.read_rules(job)), ITEM, item)
    return look.item_lines(item, rows, _origin(run, stored), partial(titles, model.data))


def _rows(lists: DataFrame, column: str, value: str) -> list[look.Row]:
    found = lists.where(F.col(column).cast("string") == value).orderBy(RANK).collect()
    return [row.asDict() for row in found]


def _stored(run: Location | None, table: str, column: str, value: str) -> list[look.Row]:
    if run is None or not (run / table).exists():
        return []
    return _rows(run.spark.read.parquet((run / table).literal), column, value)


def _origin(run: Location | None, stored: list[look.Row]) -> str:
    return f"from run {run.name}" if run and stored else "worked out now"
