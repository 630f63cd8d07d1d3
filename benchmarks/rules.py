"""What business rules add to serving on `10m`: python -m benchmarks.rules

Each figure is a whole `recommend` job from the same saved ALS model, as a process of its own, with
and without rules; the two take turns, and the median counts.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks import workspace
from benchmarks.meter import measure

REPEATS = 3
RULES = (
    "where='in_stock', match={market='sold_in'}, max_per={brand=2}, boost='1 + margin', pinned=[1]"
)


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
    folder, train = (
        workspace.empty(workspace.WORK / "runs" / "rules"),
        workspace.data("10m") / "train",
    )
    side_tables(folder, train)
    command = Path(sys.executable).with_name("recsys-spark")
    common = ["--interactions", train, "--output", folder]
    common += [f"--set={name}.path={folder / name}" for name in ("users", "items")]
    subprocess.run(
        [command, "train", *common, "--set=models.m.algorithm=als"], check=True, capture_output=True
    )
    times = {"": [], RULES: []}
    for number, rules in enumerate([*times] * REPEATS):
        job = [
            command,
            "recommend",
            "--run=latest",
            f"--run-id={number}",
            f"--set=recommend={{{rules}}}",
        ]
        usage = measure([*job, *common], folder / "log.txt", None, workspace.ROOT)
        manifest = json.loads((folder / "runs" / str(number) / "manifest.json").read_text())
        times[rules].append((usage.seconds, manifest["seconds"]["recommend"]))
    for n, what in enumerate(["whole job", "its recommend step"]):
        plain, ruled = (median(each[n] for each in runs) for runs in times.values())
        print(f"{what}: {plain:.2f} s without rules, {ruled:.2f} s with ({ruled / plain - 1:+.0%})")


if __name__ == "__main__":
    main()
