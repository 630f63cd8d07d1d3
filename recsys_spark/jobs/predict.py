"""The `predict` command."""

from recsys_spark.jobs.context import Request
from recsys_spark.jobs.steps import conclusion, restoring
from recsys_spark.publish.run_files import PREDICTIONS


def predict(request: Request, earlier_run: str) -> conclusion.Outcome:
    with restoring.start_job_from(request, earlier_run) as (job, trained):
        wanted = job.config.predict.model or job.config.recommend.model
        restored = restoring.restore(job, trained, wanted, "predict.model")
        with job.progress.step("predict"):
            pairs = job.read(job.config.predict.pairs)
            folder = job.run.folder / PREDICTIONS
            restored.model.predict(pairs).write.parquet(folder.uri)
            written = job.spark.read.parquet(folder.literal).count()
            skipped = pairs.count() - written
        draft = restored.added_to(conclusion.describe(request, job, restored.model.data))
        counts = draft.counts.updated(predictions=written, pairs_without_id=skipped)
        manifest = conclusion.finish(job, draft.updated(counts=counts))
        return conclusion.Outcome(job.run.folder, manifest)
