"""The steps that jobs share."""

import hashlib
import json

from pyspark.sql import DataFrame

from recsys_spark.data.dataset import Dataset
from recsys_spark.data.source import Source
from recsys_spark.model import Model, save_models
from recsys_spark.serving.rules import Rules
from recsys_spark.storage.runs import LISTS, MODELS
from recsys_spark.workflows.job import Job
from recsys_spark.workflows.summary import example_lists
from recsys_spark.workflows.tally import Tally


def load(job: Job, interactions: DataFrame | None = None) -> Dataset:
    with job.progress.step("read"):
        data = job.pack(job.read(job.config.interactions) if interactions is None else interactions)
    job.record["counts"] |= data.counts
    return data


def fit(job: Job, data: Dataset, purpose: str = "") -> dict[str, Model]:
    for algorithm in job.config.models.values():
        algorithm.check(data)
    models = {}
    for name, algorithm in job.config.models.items():
        with job.progress.step(f"train {name}{purpose}"):
            models[name] = algorithm.fit(data)
        job.record["models"][name] = {"algorithm": algorithm.name} | models[name].facts
    return models


def save(job: Job, models: dict[str, Model]) -> None:
    with job.progress.step("save"):
        save_models(models, job.run.folder / MODELS)


def serve(job: Job, name: str, model: Model) -> None:
    """Write the lists, and mark the run for publishing."""
    wanted, folder = job.config.recommend, job.run.folder / LISTS
    with job.progress.step("recommend"):
        users = None if wanted.users is None else job.read(wanted.users)
        rules = read_rules(job)
        tally = Tally(model.lists(wanted.k, users, rules, wanted.reasons, name), model.data)
        model.lists_frame(tally.tables, wanted.reasons).write.parquet(folder.uri)
    counts, coverage, job.activity = tally.results()
    job.record["counts"] |= counts
    job.record.setdefault("quality", {}).update(
        recipe=_recipe(job, model),
        coverage=coverage,
        fallback=counts["fallback_rows"] / max(counts["recommendations"], 1),
    )
    job.record["served_model"] = name
    if wanted.similar_items:
        with job.progress.step("similar items"):
            similar = model.similar_items(wanted.similar_items, rules=rules)
            similar.write.parquet((job.run.folder / "similar_items").uri)
    for key, export in job.config.export.items():
        if not export.table:
            with job.progress.step(f"export {key}"):
                export.write_files(job.run.folder, key)
        elif export.format == "catalog" and _catalog(job) == "in-memory":
            job.note(f"Spark has no metastore here, so the table {export.table} ends with it.")
    if wanted.show:
        job.shown = example_lists(job.spark.read.parquet(folder.literal), model.data, wanted.show)
    job.publish = wanted.users is None if wanted.publish is None else wanted.publish


def _catalog(job: Job) -> str | None:
    return job.spark.conf.get("spark.sql.catalogImplementation")


def _recipe(job: Job, model: Model) -> str:
    """The same for runs whose lists should differ only as their data does."""
    config = job.config.for_manifest()
    config["signal"].pop("as_of", None)
    deciding = {key: config["recommend"].get(key) for key in ("k", "users", *Rules.model_fields)}
    parts = [model.algorithm.settings(), deciding, config["signal"], config.get("evaluate")]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def read_rules(job: Job) -> Rules:
    values = {key: getattr(job.config.recommend, key) for key in Rules.model_fields}
    for key in "allow", "block", "exclude":
        if isinstance(table := values[key], str | Source):
            values[key] = job.read(table)
    return Rules(**values)
