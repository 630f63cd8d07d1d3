"""The `run` command."""

from recsys_spark.config.schema import choose_model
from recsys_spark.jobs.context import Request, start_job
from recsys_spark.jobs.steps import (
    advice,
    conclusion,
    live_accuracy,
    measuring,
    serving,
    training,
)


def run(request: Request) -> conclusion.Outcome:
    with start_job(request) as job:
        config = job.config
        name = choose_model(config.recommend.model, config.models, "recommend.model")
        serving.check_exports(job)
        measured = measuring.measure(job, config.models, name) if config.evaluate else None
        if measured and measured.models:
            models = measured.models
            data = models[name].data
        else:
            data = training.load(job, measured.interactions if measured else None)
            serving.check_exports(job, data)
            models = training.fit(job, config.models, data)
        advice.suggest_repeats(job, data.counts)
        draft = conclusion.describe(request, job, data).updated(models=training.facts(models))
        training.save(job, models)
        served = serving.serve(job, name, models[name])
        draft = live_accuracy.added_to(job, draft, data)
        if measured:
            measuring.write_report(job, measured)
            draft = measured.added_to(draft)
        manifest = conclusion.conclude(request, job, served.added_to(draft), data, served)
    return conclusion.Outcome(
        job.run.folder,
        manifest,
        asked_to_publish=config.recommend.publishes,
        results=measured.results if measured else {},
        examples=served.examples,
    )
