"""The gate's checks of the lists, and whether an edit of the rules explains their failures."""

from dataclasses import replace
from typing import Any

from recsys_spark.config.schema import Recommend
from recsys_spark.errors import RecsysError
from recsys_spark.jobs.context import Job
from recsys_spark.jobs.steps import inherited
from recsys_spark.jobs.steps.serving import Served, counted_lists
from recsys_spark.publish.gate import Failure, ListFigures
from recsys_spark.publish.manifest import Manifest
from recsys_spark.publish.verdict import Change, Verdict
from recsys_spark.serving.rules import Rules

_LIST_SETTINGS = ("k", "users", "lists", "similar_items", *Rules.model_fields)


def check_lists(
    job: Job, run: Manifest, served: Served, published: Manifest, changes: list[Change]
) -> Verdict:
    """Are the lists worse than the published ones, beyond what changes of settings explain?

    An edit of [recommend] explains a failure only if the lists would have passed without it. To
    see that, they are computed again with the published values.
    """
    before = ListFigures.of(published.counts, published.quality)
    excused = {figure for change in changes for figure in change.explains}

    def are_excused(failures: list[Failure]) -> bool:
        return all(each.figure in excused for each in failures)

    failures = job.config.gate.lists(ListFigures.of(run.counts, run.quality), before)
    verdict = Verdict.of(failures, changes)
    # Manifests of earlier releases lack these two.
    now, then = (
        {"new_items": 0, "lists": True} | each.config["recommend"] for each in (run, published)
    )
    old_values = {key: then.get(key) for key in _LIST_SETTINGS if now.get(key) != then.get(key)}
    if now["lists"] and then["lists"]:  # The similar items are then not among the figures.
        old_values.pop("similar_items", None)
    if not old_values or are_excused(failures):
        return verdict

    attempts = [old_values]
    # A rule that was dropped may have lost its table too, and need not come back.
    still_set = {key: value for key, value in old_values.items() if now.get(key)}
    if still_set and still_set != old_values:
        attempts.append(still_set)
    notes = []
    for values in attempts:
        try:
            unedited = _figures_with(job, served, values)
        except (RecsysError, ValueError) as error:
            notes.append(f"The published rules could not be tried on today's data: {error}")
            continue
        if are_excused(job.config.gate.lists(unedited, before)):
            edit = ", ".join(f"recommend.{key}" for key in old_values)
            skipped = [f"{each}, but the change of {edit} explains it" for each in failures]
            verdict = Verdict(skipped=skipped)
        break
    return verdict + Verdict(notes=notes)


def _figures_with(job: Job, served: Served, old_values: dict[str, Any]) -> ListFigures:
    """The figures of today's lists with these values in [recommend]. None stands for a default."""
    kept = {key: value for key, value in job.config.recommend if key not in old_values}
    restored = {key: value for key, value in old_values.items() if value is not None}
    config = job.config.model_copy(update={"recommend": Recommend(**kept, **restored)})
    inherited.refuse_code(job.spark, job.config, config)
    # The tables that this trial reads are not among the run's inputs.
    trial = replace(job, config=config, inputs={})
    with job.progress.step("try the published rules"):
        lists = counted_lists(trial, served.name, served.model)
        lists.tables.map(len).collect()
        stats = lists.stats()
    return ListFigures.of(stats.counts, stats.quality)
