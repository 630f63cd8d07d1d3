"""The `evaluate` command."""

from recsys_spark.jobs.context import Request, start_job
from recsys_spark.jobs.steps import advice, conclusion, measuring
from recsys_spark.publish.manifest import Counts


def evaluate(request: Request) -> conclusion.Outcome:
    with start_job(request) as job:
        measured = measuring.measure(job, job.config.models)
        advice.suggest_repeats(job, measured.results["train"])
        measuring.write_report(job, measured)
        counts = Counts(**measured.results["train"])
        draft = conclusion.begin_manifest(request, job, counts, measured.period)
        manifest = conclusion.finish(job, measured.added_to(draft).updated(models=measured.facts))
        return conclusion.Outcome(job.run.folder, manifest, results=measured.results)
