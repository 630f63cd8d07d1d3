"""Single requests without Spark: python -m benchmarks.online [MODEL:SHAPE ...]

A job first trains and publishes the model. Each contender then answers the same histories of 20
items, drawn from users who have that many, in a process of its own on one core. `implicit` gets
item vectors of the same shape and solves for the user; its search takes the same time for any.
The start is timed from outside, to the first answer, with the kernels cached: for a machine's first
process, which unpacks the model, and for a further one, which maps the same files.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import scale, trials, workspace
from benchmarks.contenders.job import Job, columns, read
from recsys_spark.engine import shared_files

REQUESTS, LENGTH = 2000, 20
USUAL = "als:100m", "als:shop-10m", "default:100m", "default:shop-10m", "default:orders-1m"


def histories(shape: str) -> np.ndarray:
    """(REQUESTS, LENGTH) item ids."""
    users, items = columns(read(workspace.data(shape) / "train"), "user_id", "item_id")
    rng = np.random.default_rng(0)
    chosen = rng.choice(np.flatnonzero(np.bincount(users) >= LENGTH), REQUESTS)
    own = np.isin(users, chosen)
    users, items = users[own], items[own]
    return np.array([rng.choice(items[users == user], LENGTH, replace=False) for user in chosen])


def ask(python: Path, contender: str, job: Job) -> list[str]:
    """The median and the 99th percentile, and the time to the first answer."""
    core = {min(os.sched_getaffinity(0))}
    started = time.perf_counter()
    with subprocess.Popen(
        trials.script(python, contender, job),
        cwd=workspace.ROOT,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: os.sched_setaffinity(0, core),
        stdout=subprocess.PIPE,
    ) as process:
        process.stdout.readline()
        start = time.perf_counter() - started
        seconds = json.loads(process.stdout.readline())
    median, tail = 1000 * np.percentile(seconds, [50, 99])
    return [f"{median:.2f} ms", f"{tail:.2f} ms", f"{start:.1f} s"]


def main(cases: list[str]) -> None:
    print("| Shape | Model | Contender | Median | 99th percentile | First answer | Further |")
    print("|---|---|---|---:|---:|---:|---:|")
    for model, shape in (case.split(":") for case in cases or USUAL):
        folder = workspace.WORK / "runs/online" / f"{model}-{shape}"
        if not (folder / "LATEST").exists():
            repeats = {"signal.repeats": True} if shape.startswith("orders") else {}
            scale.timed(scale.MODELS[model], shape, settings=repeats)
            (scale.FOLDER / "cli").rename(workspace.empty(folder))
        if not (folder / "histories.npy").exists():
            np.save(folder / "histories.npy", histories(shape))
        job = Job(model, workspace.data(shape), folder, scale.MODELS[model][1])
        ask(Path(sys.executable), "online", job)  # This compiles the kernels.
        shared_files.remove_unused()
        first = ask(Path(sys.executable), "online", job)
        rows = {"ours": [*first, ask(Path(sys.executable), "online", job)[-1]]}
        if model == "als":
            rows["implicit"] = [*ask(workspace.python("peers"), "implicit_online", job)[:2], "", ""]
        for contender, cells in rows.items():
            print(f"| `{shape}` | {model} | {contender} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
