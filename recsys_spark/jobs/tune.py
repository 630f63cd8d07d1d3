"""The `tune` command: searches on a validation split, and writes a config that can be run."""

import csv
import hashlib
import io
import json
from typing import Any

import numpy as np
import tomli_w
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.algorithms import Algorithm, Blend
from recsys_spark.dataset.dataset import Dataset
from recsys_spark.engine.secrets import HIDDEN
from recsys_spark.evaluation.metrics import ERRORS
from recsys_spark.evaluation.plan import Evaluate
from recsys_spark.jobs.context import Job, Request, start_job
from recsys_spark.jobs.steps import conclusion, measuring, splitting
from recsys_spark.publish import runs, secrets
from recsys_spark.publish.run_files import BEST_CONFIG, TRIALS
from recsys_spark.tuning.search import Tuner

_JOURNAL = "tuning.json"


def tune(request: Request) -> conclusion.Outcome:
    with start_job(request) as job:
        config = job.config
        plan = config.evaluate or Evaluate()
        with job.progress.step("split"):
            split, [(train, held_out)] = splitting.validation_folds(job, plan)
        with job.progress.step("read"):
            data = job.dataset(train, ends_early=split == "time")
        # This refuses a `repeat_after_days` that the data has no times for.
        measuring.repeat_rules(job).for_users(data, data.everyone, explain=False)
        journal = _open_journal(job, data)
        if plan.folds > 1 and split == "random":
            job.note(
                "Tuning saw the test rows of every fold but the first, so judge it on that one."
            )

        def save_journal() -> None:
            runs.write_json(job.run.output / _JOURNAL, journal)

        with job.progress.step("tune"):
            k = max(plan.k, default=10)
            tuner = Tuner(
                data,
                held_out,
                config.tune,
                k,
                plan.min_rating,
                journal["trials"],
                save_journal,
                config.recommend.repeat_after_days,
            )
            models = tuner.run(config.models)
        (job.run.folder / TRIALS).write_text(_as_csv(tuner.table))
        (job.run.folder / BEST_CONFIG).write_text(_as_toml(job, models, tuner.outcomes))
        draft = conclusion.describe(request, job, data).updated(
            tuning=tuner.outcomes, tuning_split=split
        )
        return conclusion.Outcome(job.run.folder, conclusion.finish(job, draft))


def _open_journal(job: Job, data: Dataset) -> dict[str, Any]:
    """The trials of earlier searches on the same data under this `output`, or else none."""
    file = job.run.output / _JOURNAL
    fingerprint = _fingerprint(job, data)
    if file.exists() and (earlier := json.loads(file.read_text()))["data"] == fingerprint:
        job.note(f"The search went on from the trials in {_JOURNAL}. Delete it to start anew.")
        return earlier
    return {"data": fingerprint, "trials": {}}


def _fingerprint(job: Job, data: Dataset) -> str:
    """Trials carry over only while the data and the split are the same."""
    config = job.config.for_manifest()
    digest = hashlib.sha256()
    parts = [
        config.get(key) for key in ("seed", "signal", "evaluate", "interactions", "items", "users")
    ]
    parts.append(job.config.recommend.repeat_after_days)
    stats = data.stats
    sums = [f"{total:.7g}" for total in (stats.interest_sum, stats.rating_squares)]
    features = [_checksum(table.frame) for tables in data.features.values() for table in tables]
    digest.update(json.dumps([parts, data.counts, data.period, sums, *features]).encode())
    for vector in stats.item_users, stats.item_rating_sums:
        digest.update(np.round(vector, 2).tobytes())
    return digest.hexdigest()[:16]


def _checksum(table: DataFrame) -> str:
    """The same for tables with the same rows, in any order."""
    row_hash = F.xxhash64(F.to_json(F.struct("*"))).cast("decimal(38, 0)")
    return str(table.agg(F.sum(row_hash)).collect()[0][0])


def _as_csv(table: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, ["model", "trial", "metric", "value", "seconds", "settings"])
    writer.writeheader()
    for row in table:
        name = row["model"]
        if name.startswith(tuple("=+-@\t\r")):  # A spreadsheet would run it as a formula.
            name = f"'{name}"
        writer.writerow(row | {"model": name, "settings": json.dumps(row["settings"])})
    return text.getvalue()


def _as_toml(job: Job, models: dict[str, Algorithm], found: dict[str, dict[str, Any]]) -> str:
    def table(algorithm: Algorithm) -> dict[str, Any]:
        settings = {k: v for k, v in algorithm.settings().items() if v is not None}
        if isinstance(algorithm, Blend):
            named = all(models.get(name) == each for name, each in algorithm.members.items())
            tables = {name: table(each) for name, each in algorithm.members.items()}
            settings["members"] = list(tables) if named else tables
        return settings

    given = job.config.model_dump(
        mode="json", exclude={"models"}, exclude_unset=True, exclude_none=True
    )
    given.get("signal", {}).pop("as_of", None)  # It would hide all later events from every night.
    config = secrets.hide_secrets(given, keep=secrets.is_harmless)
    if config != given:
        job.note(f"{BEST_CONFIG} has {HIDDEN} for what may be secret. Fill that in to run it.")
    if len(models) > 1 and job.config.recommend.model is None:
        config.setdefault("recommend", {})["model"] = _best_model(models, found)
    return tomli_w.dumps(config | {"models": {name: table(m) for name, m in models.items()}})


def _best_model(models: dict[str, Algorithm], found: dict[str, dict[str, Any]]) -> str:
    """The model that ranks best or, if none was tuned for ranking, has the least rating error."""
    best = {name: found[name]["best"] for name in models if name in found}
    if rankers := [name for name in best if found[name]["metric"] not in ERRORS]:
        return max(rankers, key=best.__getitem__)
    return min(best, key=best.__getitem__)
