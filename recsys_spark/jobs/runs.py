"""The `runs` command."""

from recsys_spark.jobs.context import Request
from recsys_spark.publish import new_run, runs

_HEADER = ["run", "state", "job", "finished (UTC)", "as of", "rows", "users served"]
_LIVE_HEADER = ["scored the lists of", "live NDCG", "on users"]


def list_runs(request: Request) -> list[list[str]]:
    output = request.output
    current = runs.published(output)
    complete = runs.complete(output)
    has_live = any(run.live_accuracy for run in complete)
    header = _HEADER + _LIVE_HEADER if has_live else _HEADER
    rows = []
    for run in complete:
        state = "published" if current and run.id == current.id else run.state
        as_of = run.config["signal"].get("as_of", "-")[:10]
        counts = [
            "-" if n is None else f"{n:,}" for n in (run.counts.rows, run.counts.users_served)
        ]
        rows.append([run.id, state, run.job, run.finished[:19], as_of, *counts])
        if live := run.live_accuracy:
            rows[-1] += [live.run, f"{live.ndcg:.4f} @{live.k}", f"{live.users:,}"]
    rows += [[name, "unfinished"] for name in new_run.unfinished(output)]
    return [header, *(row + ["-"] * (len(header) - len(row)) for row in rows)]
