"""The end of a job: its manifest, the gate, publishing and retention."""

import sys
from dataclasses import dataclass, field
from typing import Any

from recsys_spark import __version__
from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.pair_sample import PairSample
from recsys_spark.engine.failures import JvmError, unwrapped
from recsys_spark.engine.files import Location
from recsys_spark.jobs.context import Job, Request
from recsys_spark.jobs.steps import judging
from recsys_spark.jobs.steps.input_checks import TodaysInput
from recsys_spark.jobs.steps.serving import Served
from recsys_spark.jobs.steps.titles import ExampleList
from recsys_spark.publish import inventory, publishing, runs
from recsys_spark.publish.lock import locked
from recsys_spark.publish.manifest import Counts, Manifest
from recsys_spark.publish.run_files import SAMPLE


@dataclass(frozen=True)
class Outcome:
    """A complete run, with what its summary shows beyond the manifest."""

    folder: Location
    manifest: Manifest
    asked_to_publish: bool = False
    results: dict[str, Any] = field(default_factory=dict)
    """The content of metrics.json."""
    examples: list[ExampleList] = field(default_factory=list)


def describe(request: Request, job: Job, data: Dataset) -> Manifest:
    """The draft manifest of a run whose input is `data`."""
    counts = Counts(**data.counts, interest_pairs=data.stats.interests_of_any_age)
    return begin_manifest(request, job, counts, data.period)


def begin_manifest(
    request: Request, job: Job, counts: Counts, period: tuple[float, float] | None
) -> Manifest:
    """A draft manifest. `period` has the times of the input's oldest and newest events."""
    draft = job.run.draft_manifest(request.command, job.config.for_manifest(), counts)
    return draft.updated(
        versions={"recsys-spark": __version__, "spark": job.spark.version},
        as_of=job.config.signal.now,
        newest_event=period[1] if period else None,
        models={},
    )


def finish(job: Job, draft: Manifest) -> Manifest:
    """Complete a run that has neither models nor lists, and so nothing for the gate to judge."""
    return _apply_retention(job, _complete(job, draft))


def conclude(
    request: Request, job: Job, draft: Manifest, data: Dataset, served: Served | None = None
) -> Manifest:
    """Judge a run that has models or lists, complete it, and publish it if it asks and may."""
    today = TodaysInput(data, PairSample.of(data))
    (job.run.folder / SAMPLE).write_text(today.sample.to_json())
    if served and job.config.recommend.publishes:
        return _apply_retention(job, _publish(job, draft, today, served, request.force))
    has_own_models = draft.models_from is None
    if has_own_models and (reference := _reference(job, runs.published(job.run.output))):
        judgement = judging.judge_training(job, draft, today, reference)
        draft = _with_judgement(job, draft, judgement, request.force)
    return finish(job, draft)


def _publish(
    job: Job, draft: Manifest, today: TodaysInput, served: Served, force: bool
) -> Manifest:
    output = job.run.output
    with locked(output) as confirm_lock:
        (output / runs.LATEST).restore()
        current = runs.published(output)
        reference = _reference(job, current)
        if reference and draft.is_older_than(reference):
            return _complete(job, draft.updated(older_than=reference.id))
        judgement = judging.judge_serving(job, draft, today, served, reference)
        draft = _with_judgement(job, draft, judgement, force)
        if reference:
            _note_abandoned_tables(job, reference)
        manifest = _complete(job, draft)
        if manifest.state == "held back":
            return manifest
        try:
            manifest = publishing.as_successor(output, manifest, current)
            publishing.switch(output, manifest, job.config.export.values(), confirm_lock)
        except Exception:
            print(f"The run is complete. Retry with `publish --run {job.run.id}`.", file=sys.stderr)
            raise
        return manifest


def _reference(job: Job, current: Manifest | None) -> Manifest | None:
    """The run that the gate compares with: the published one, or else the last that ever was."""
    if current:
        return current
    if stand_in := runs.newest_ever_published(job.run.output):
        job.note(f"LATEST names no complete run, so the gate compared with {stand_in.id}.")
    elif (job.run.output / runs.LATEST).exists():
        job.note("LATEST names no complete run, so the gate's comparisons were skipped.")
    return stand_in


def _with_judgement(
    job: Job, draft: Manifest, judgement: judging.Judgement, force: bool
) -> Manifest:
    verdict = judgement.verdict
    for note in verdict.notes:
        job.note(note)
    draft = draft.updated(failed_checks=verdict.failed, skipped_checks=verdict.skipped)
    if judgement.quality.model_fields_set:
        draft = draft.updated(quality=judgement.quality)
    if judgement.older_than:
        draft = draft.updated(older_than=judgement.older_than)
    return draft.updated(forced=True) if force and verdict.failed else draft


def _note_abandoned_tables(job: Job, published: Manifest) -> None:
    tables = {export.table for export in job.config.export.values()}
    for export in published.config.get("export", {}).values():
        if export.get("table") and export["table"] not in tables:
            job.note(f"This config has no export to {export['table']}, which keeps old lists.")


def _complete(job: Job, draft: Manifest) -> Manifest:
    """Release the job's data, and write the inventory and the manifest."""
    job.cleanup.close()
    inventory.write(job.run.folder)
    draft = draft.updated(inputs=job.inputs, seconds=job.progress.seconds, notes=list(job.notes))
    return job.run.finish(draft)


def _apply_retention(job: Job, manifest: Manifest) -> Manifest:
    """Returns the manifest with a note on what happened, for the summary. Its file has none."""
    try:
        if removed := job.config.retention.apply(job.run.output):
            job.note(f"Retention removed {', '.join(removed)}.")
    except JvmError as error:  # The run itself is done, and the next job tries again.
        job.note(f"Retention stopped: {unwrapped(error)}")
    return manifest.updated(notes=list(job.notes))
