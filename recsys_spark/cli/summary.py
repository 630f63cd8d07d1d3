"""The few lines that a job ends with."""

from typing import Any

from recsys_spark.cli.terminal import printable
from recsys_spark.evaluation.metrics import ERRORS
from recsys_spark.evaluation.segments import REPEAT_SEGMENTS
from recsys_spark.jobs import inputs
from recsys_spark.jobs.steps.conclusion import Outcome
from recsys_spark.publish.manifest import Counts, Evaluation, LiveAccuracy
from recsys_spark.publish.run_files import BEST_CONFIG, REPORT
from recsys_spark.report.ranker import ranker_choices
from recsys_spark.report.wording import figure


def summary(outcome: Outcome) -> list[str]:
    run = outcome.manifest
    lines = [""]
    for key, facts in run.inputs.items():
        lines += inputs.describe(key, facts, keeps_bad_rows=True)
    lines.append("")
    if run.evaluation:
        lines += _evaluation(run.evaluation, outcome.results)
    if run.job == "tune":
        lines += _tuning(outcome)
    for user_id, titles in outcome.examples:
        lines += [f"For user {user_id}:", *(f"{n:4}. {title}" for n, title in titles.items()), ""]
    lines += _counts(run.counts, run.config["recommend"].get("lists", True))
    if not run.models_from:
        lines += [choice.sentence for choice in ranker_choices(run.models)]
    if run.live_accuracy:
        lines.append(_live_accuracy(run.live_accuracy))
    lines += [f"Skipped check: {check}." for check in run.skipped_checks]
    lines += [f"Failed check: {check}." for check in run.failed_checks]
    lines += _fate(outcome)
    if run.counts.predictions is not None:
        lines.append(f"{run.counts.predictions:,} predictions.")
    if run.evaluation:
        lines.append(f"Report: {outcome.folder}/{REPORT}")
    return printable(lines) + [f"Note: {note}" for note in run.notes]


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a table whose first column is aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in rows
    ]


def _evaluation(evaluation: Evaluation, results: dict[str, Any]) -> list[str]:
    train, test = evaluation.train, evaluation.test
    sizes = f"Trained on {train['pairs']:,} pairs and tested on {test['pairs']:,}"
    if evaluation.folds > 1:
        sizes += f" in the last of {evaluation.folds} folds"
    lines = [f'{sizes}, by the "{evaluation.split}" split.']
    lines += _skipped(test["rows_without_id"], "test rows")
    if dropped := test["dropped_pairs"]:
        lines.append(f"Dropped {dropped:,} test pairs that were seen, and that no list may hold.")
    if seen := test["seen_pairs"]:
        lines.append(f"{seen:,} relevant test pairs were seen, and no list may hold them.")
    return [*lines, *aligned(_metrics(results)), *evaluation.verdicts, ""]


def _metrics(results: dict[str, Any]) -> list[list[str]]:
    """A row for each metric, and a column for each model."""
    models = results["models"]
    by_metric: dict[str, dict[str, float]] = {}
    for model, values in models.items():
        for metric, value in values.items():
            if "@" in metric or metric in ERRORS:
                by_metric.setdefault(metric, {})[model] = value
    for segment in REPEAT_SEGMENTS:
        for metric, found in results["segments"].get(segment, {}).items():
            values = {model: each["value"] for model, each in found["models"].items()}
            by_metric[f"{metric}, {segment} items"] = values
    rows = [
        [metric, *(figure(values[model]) if model in values else "-" for model in models)]
        for metric, values in by_metric.items()
    ]
    return [["", *models], *rows]


def _live_accuracy(live: LiveAccuracy) -> str:
    scored = f"NDCG@{live.k} {live.ndcg:.4f} for {live.users:,} users"
    return f"On the events since run {live.run}, its lists scored {scored}."


def _tuning(outcome: Outcome) -> list[str]:
    rows = [["On validation data", "metric", "trials", "first", "best"]]
    for name, found in outcome.manifest.tuning.items():
        first = f"{found['first']:.4f}" if found["trials"] > 1 else "-"
        rows.append([name, found["metric"], str(found["trials"]), first, f"{found['best']:.4f}"])
    split = f'Validated by the "{outcome.manifest.tuning_split}" split of the training rows.'
    return [split, *aligned(rows), f"Best settings: {outcome.folder}/{BEST_CONFIG}", ""]


def _counts(counts: Counts, for_users: bool) -> list[str]:
    lines = [f"{counts.rows:,} rows: {counts.users:,} users, {counts.items:,} items."]
    lines += _skipped(counts.rows_without_id, "rows")
    lines += _skipped(counts.pairs_without_id, "pairs")
    if counts.recommendations is not None:
        rows, owners = ("recommendations", "users") if for_users else ("similar items", "items")
        served = f"{counts.recommendations:,} {rows} for {counts.users_served:,} {owners}"
        if counts.fallback_rows:
            served += f"; popularity filled in {counts.fallback_rows:,}"
            served += f", with {counts.fallback_users:,} whole lists"
        lines.append(f"{served}.")
    return lines


def _fate(outcome: Outcome) -> list[str]:
    """What became of the run's lists and models."""
    run = outcome.manifest
    if run.published:
        return [f"Published run {run.id}."]
    if run.state == "held back" and outcome.asked_to_publish:
        return [
            f"Held back: run {run.id}. The published lists stay.",
            f"If the run is right, use `publish --run {run.id}`, or run again with --force.",
        ]
    if run.state == "held back":
        return [
            f"Held back: the models of run {run.id}. `--run latest` passes over them.",
            "If they are right, run again with --force.",
        ]
    if run.older_than:
        return [f"Not published: run {run.id}. The published run {run.older_than} is newer."]
    return [f"Not published: run {run.id}."] if run.served_model else []


def _skipped(count: int, what: str) -> list[str]:
    return [f"Skipped {count:,} {what} without a user or an item id."] if count else []
