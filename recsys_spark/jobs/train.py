"""The `train` command."""

from recsys_spark.jobs.context import Request, start_job
from recsys_spark.jobs.steps import advice, conclusion, training


def train(request: Request) -> conclusion.Outcome:
    with start_job(request) as job:
        data = training.load(job)
        advice.suggest_repeats(job, data.counts)
        models = training.fit(job, job.config.models, data)
        training.save(job, models)
        draft = conclusion.describe(request, job, data).updated(models=training.facts(models))
        return conclusion.Outcome(job.run.folder, conclusion.conclude(request, job, draft, data))
