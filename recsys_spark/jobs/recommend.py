"""The `recommend` command."""

from recsys_spark.jobs.context import Request
from recsys_spark.jobs.steps import conclusion, live_accuracy, restoring, serving


def recommend(request: Request, earlier_run: str) -> conclusion.Outcome:
    with restoring.start_job_from(request, earlier_run) as (job, trained):
        wanted = job.config.recommend
        serving.check_exports(job)
        restored = restoring.restore(job, trained, wanted.model, "recommend.model")
        data = restored.model.data
        serving.check_exports(job, data)
        served = serving.serve(job, restored.name, restored.model)
        draft = restored.added_to(conclusion.describe(request, job, data))
        draft = live_accuracy.added_to(job, draft, data)
        manifest = conclusion.conclude(request, job, served.added_to(draft), data, served)
        return conclusion.Outcome(
            job.run.folder, manifest, asked_to_publish=wanted.publishes, examples=served.examples
        )
