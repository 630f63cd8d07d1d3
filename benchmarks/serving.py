"""What rules, reasons, similar items, audiences, vectors and exports cost.

    python -m benchmarks.serving [--postgres JDBC_URL --jar DRIVER] [--interface executors]
        [--only JOB,...] ALGORITHM SHAPE

A model is trained once, and then serves in a few `recommend` jobs. The figures are the times of
their steps, from their manifests. An `orders` shape has `signal.repeats`.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import trials, workspace
from benchmarks.contenders.job import Job, K

RULES = {
    "recommend.where": "in_stock",
    "recommend.match.market": "sold_in",
    "recommend.max_per.brand": 2,
    "recommend.boost": "1 + margin",
    "recommend.pinned": [1],
}
SIMILAR = {"recommend.similar_items": K}
AUDIENCES = {"audiences.items": list(range(100)), "audiences.n": 1000}


def side_tables(folder: Path, train: Path) -> None:
    rng, ids = np.random.default_rng(0), pd.read_parquet(train, columns=["user_id", "item_id"])
    users, items = (ids[[name]].drop_duplicates() for name in ids)
    users.assign(market=rng.integers(5, size=len(users))).to_parquet(folder / "users", index=False)
    items.assign(
        in_stock=rng.random(len(items)) < 0.8,
        sold_in=[rng.choice(5, 3, replace=False) for _ in range(len(items))],
        brand=rng.integers(50, size=len(items)),
        margin=rng.random(len(items)) / 5,
    ).to_parquet(folder / "items", index=False)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    for name in "algorithm", "shape", "--postgres", "--jar":
        parser.add_argument(name)
    parser.add_argument("--interface", default="cli")
    parser.add_argument("--only", default="plain,rules,reasons,outputs")
    args = parser.parse_args()
    folder, data = workspace.empty(workspace.WORK / "runs" / "serving"), workspace.data(args.shape)
    side_tables(folder, data / "train")
    exports = {f"export.{name}.format": name for name in ("jsonl", "csv")}
    if args.postgres:
        table = {"format": "postgres", "url": args.postgres, "table": "benchmark_lists"}
        exports |= {f"export.postgres.{key}": value for key, value in table.items()}
        exports["spark.jars"] = args.jar
    tables = {f"{name}.path": folder / name for name in ("users", "items")}
    # Training gets no side tables, whose random columns a model would take for features.
    jobs: dict[str, dict[str, Any]] = {
        "train": {},
        "plain": tables | SIMILAR | exports,
        "rules": tables | SIMILAR | RULES,
        "reasons": tables | {"recommend.reasons": True},
        "outputs": AUDIENCES | {"recommend.vectors": args.algorithm == "als"},
    }
    jobs = {name: jobs[name] for name in ["train", *args.only.split(",")]}
    for name, settings in jobs.items():
        job = Job(args.algorithm, data, folder, {}, "train" if name == "train" else "recommend")
        settings["signal.repeats"] = args.shape.startswith("orders")
        command = [*trials.our_command(args.interface, job, settings), "--run-id", name, "--force"]
        usage = trials.run_timed(command, Path(sys.executable), job)
        seconds = json.loads((folder / "runs" / name / "manifest.json").read_text())["seconds"]
        steps = ", ".join(f"{step} {each:.1f} s" for step, each in seconds.items())
        print(f"{name}: {usage.seconds:.1f} s ({steps})", flush=True)


if __name__ == "__main__":
    main()
