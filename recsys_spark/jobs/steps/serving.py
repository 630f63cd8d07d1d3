"""Writes a model's lists, its similar items and the exported files."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from recsys_spark.dataset.dataset import Dataset
from recsys_spark.ingest.source import Source
from recsys_spark.jobs.context import Job
from recsys_spark.jobs.steps import for_online
from recsys_spark.jobs.steps.list_counter import ListCounter, ListStats
from recsys_spark.jobs.steps.titles import ExampleList, example_lists
from recsys_spark.model.model import Model
from recsys_spark.publish.manifest import Manifest
from recsys_spark.publish.run_files import AUDIENCES, ITEM_VECTORS, LISTS, SIMILAR, USER_VECTORS
from recsys_spark.schema import ITEM, USER
from recsys_spark.serving.rules import ForItems, Rules


@dataclass(frozen=True)
class Served:
    name: str
    model: Model
    stats: ListStats
    examples: list[ExampleList]
    """The lists that `recommend.show` asks for."""

    def added_to(self, manifest: Manifest) -> Manifest:
        data = self.model.data
        return manifest.updated(
            served_model=self.name,
            counts=manifest.counts.updated(**self.stats.counts.as_json()),
            quality=manifest.quality.updated(**self.stats.quality.as_json()),
            trend_half_life_days=data.trend_days if data.period else None,
        )


def check_exports(job: Job, data: Dataset | None = None) -> None:
    """Stop a job early if its lists could not go to a table. With `data`, their ids count too."""
    wanted = job.config.recommend
    tables = [export for export in job.config.export.values() if export.table]
    if not (tables and wanted.publishes):
        return
    ids = {}
    if data is not None:
        users = data.user_blocks(_users(job))
        ids = {USER: data.user_frame(users), ITEM: data.item_frame()}
    for export in tables:
        export.check(job.spark, ids, wanted.reasons, job.run.id)


def serve(job: Job, name: str, model: Model) -> Served:
    """Write all that [recommend], [audiences] and [export] ask for. Publishes nothing."""
    wanted, run, rules = job.config.recommend, job.run.folder, read_rules(job)
    if wanted.vectors:
        with job.progress.step("vectors"):
            model.item_vectors().write.parquet((run / ITEM_VECTORS).uri)
            model.user_vectors(_users(job)).write.parquet((run / USER_VECTORS).uri)
    with job.progress.step("recommend" if wanted.lists else "similar items"):
        item_rules = rules.for_items(model.data)
        lists = counted_lists(job, name, model, item_rules)
        if wanted.lists:
            model.lists_frame(lists.tables, wanted.reasons).write.parquet((run / LISTS).uri)
        else:
            model.similar_frame(lists.tables, filled=True).write.parquet((run / SIMILAR).uri)
        stats = lists.stats()
    if wanted.similar_items and wanted.lists:
        with job.progress.step("similar items"):
            model.similar_items(wanted.similar_items, rules=rules).write.parquet(
                (run / SIMILAR).uri
            )
    if asked := job.config.audiences:
        with job.progress.step("audiences"):
            items = asked.items if isinstance(asked.items, list) else job.read(asked.items)
            opt_out = None if asked.opt_out is None else job.read(asked.opt_out)
            found = model.audiences(items, asked.n, opt_out=opt_out, rules=rules)
            found.write.parquet((run / AUDIENCES).uri)
    with job.progress.step("store for online use"):
        for_online.write(run, name, model, rules, item_rules)
        for_online.write_for_show(run, model.data, with_histories=wanted.lists)
    _export_files(job)
    examples = []
    if wanted.show:
        examples = example_lists(
            job.spark.read.parquet((run / LISTS).literal), model.data, wanted.show
        )
    return Served(name, model, stats, examples)


def counted_lists(
    job: Job, name: str, model: Model, item_rules: ForItems | None = None
) -> ListCounter:
    """The lists that the gate judges: the users' or, if they get none, the items'.

    They are lazy, and are counted as they are computed.
    """
    wanted, rules = job.config.recommend, read_rules(job)
    item_rules = item_rules or rules.for_items(model.data)
    allowed_items = None
    if rules.restricts_items:
        allowed_items = int(item_rules[0].served_anywhere(model.data.n_items).sum())
    if wanted.lists:
        tables = model.lists(wanted.k, _users(job), rules, wanted.reasons, name, item_rules)
    else:
        tables = model.similar_lists(wanted.similar_items, rules, name)
    return ListCounter(tables, model.data, allowed_items)


def _users(job: Job) -> DataFrame | None:
    table = job.config.recommend.users
    return None if table is None else job.read(table)


def read_rules(job: Job) -> Rules:
    """The rules of [recommend], with a DataFrame in place of each table's name."""
    values = {key: getattr(job.config.recommend, key) for key in Rules.model_fields}
    for key in "allow", "block", "exclude":
        if isinstance(table := values[key], str | Source):
            values[key] = job.read(table)
    return Rules(**values)


def _export_files(job: Job) -> None:
    for key, export in job.config.export.items():
        if not export.table:
            with job.progress.step(f"export {key}"):
                export.write_files(job.run.folder, key)
        elif export.format == "catalog" and not _has_metastore(job):
            job.note(f"Spark has no metastore here, so the table {export.table} ends with it.")


def _has_metastore(job: Job) -> bool:
    return job.spark.conf.get("spark.sql.catalogImplementation") != "in-memory"
