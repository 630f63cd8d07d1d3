"""Splits the interactions, trains every model and scores what it serves."""

from pyspark.sql import DataFrame

from recsys_spark.algorithms.popularity import Popularity
from recsys_spark.data import clean
from recsys_spark.data.dataset import Dataset
from recsys_spark.errors import ConfigError, InputError
from recsys_spark.evaluation.metrics import evaluate
from recsys_spark.evaluation.plan import Evaluate
from recsys_spark.evaluation.splits import split_last, split_random, split_time
from recsys_spark.model import Model
from recsys_spark.schema import ITEM, USER
from recsys_spark.workflows import steps
from recsys_spark.workflows.job import Job


def measure(job: Job, served: str | None = None) -> tuple[DataFrame, dict[str, Model]]:
    """Write metrics.json. Returns all the interactions as they were read, and the models.

    The model to be `served` is also compared with popularity, for the gate.
    """
    plan = job.config.evaluate or Evaluate()
    with job.progress.step("split"):
        whole, train, test = _split(job, plan)
        data = _packed(job, train, "training", plain=False)
        truth = _packed(job, test, "test", plain=True)
    models = steps.fit(job, data, "" if plan.method == "given" else " on the split")
    for name, model in models.items():
        with job.progress.step(f"evaluate {name}"):
            job.metrics[name] = _score(model, name, test, truth, plan)
    if served and plan.k and job.config.gate.min_lift:
        with job.progress.step("compare with popularity"):
            key = f"ndcg@{max(plan.k)}"
            known = [job.metrics[n] for n, m in models.items() if m.algorithm == Popularity()]
            base = known[0] if known else _score(Popularity().fit(data), "", test, truth, plan)
            if base[key] > 0:
                job.record["quality"] = {"lift": job.metrics[served][key] / base[key]}
    counts = {"train": data.counts, "test": truth.counts}
    job.record["counts"] |= data.counts
    job.record["evaluation"] = counts
    job.run.write_json("metrics.json", {"models": job.metrics, "split": plan.method} | counts)
    return whole, models


def _split(job: Job, plan: Evaluate) -> tuple[DataFrame, DataFrame, DataFrame]:
    until_now, seed = job.config.signal.until_now, job.config.seed
    whole = until_now(clean.interactions(job.read(job.config.interactions)))
    if plan.method == "given":
        return whole, whole, until_now(clean.interactions(job.read(plan.test)))
    # Both sides, and the final models, must see the same rows even if the source changes.
    snapshot = job.scratch / "interactions"
    whole.write.parquet(snapshot.uri)
    whole = job.spark.read.schema(whole.schema).parquet(snapshot.literal)
    if plan.method == "random":
        return whole, *split_random(whole, plan.fraction, seed)
    if plan.method == "last":
        return whole, *split_last(whole, plan.n, seed)
    train, test = split_time(whole, plan.fraction, plan.at)
    # A repeat of an earlier pair is a seen item, which no list can hold.
    return whole, train, test.join(train, [USER, ITEM], "left_anti")


def _packed(job: Job, frame: DataFrame, side: str, *, plain: bool) -> Dataset:
    try:
        return job.pack(frame, plain=plain)
    except InputError as error:
        raise InputError(f"In the {side} set: {error}") from None


def _score(
    model: Model, name: str, test: DataFrame, truth: Dataset, plan: Evaluate
) -> dict[str, float]:
    metrics: dict[str, float] = {}
    if plan.k:
        top = model.recommend(max(plan.k), test.select(USER))
        options = {"min_rating": plan.min_rating, "catalogue_size": model.data.n_items}
        metrics |= evaluate(top, truth, plan.k, gain=plan.gain, **options)  # type: ignore[arg-type]
    if model.predicts_ratings and truth.census.ratings:
        metrics |= evaluate(model.predict(test.select(USER, ITEM)), truth)
    if not metrics:
        raise ConfigError(
            f"evaluate.k is empty, and '{name}' has no rating errors to measure: that takes "
            'feedback = "explicit" and ratings in the test set.'
        )
    return metrics
