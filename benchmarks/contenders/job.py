"""What every contender's script is told, and where it leaves its answer.

    python -m benchmarks.contenders.SCRIPT ALGORITHM DATA_DIR OUTPUT_DIR PARAMS_AS_JSON JOB

This module imports its libraries late, so that no contender pays for one that it does not use.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

K, TRIALS = 10, 3
CORES = len(os.sched_getaffinity(0))
# An executor for each core, each a process of its own.
EXECUTORS = {
    "spark.master": f"local-cluster[{CORES},1,2048]",
    "spark.executor.memory": "2g",
    "spark.ui.enabled": "false",
}

# Names under an output folder. The first three are also those of this project's run directory.
LISTS = "recommendations"
PREDICTIONS = "predictions"
SIMILAR = "similar_items"
USER_FACTORS = "user_factors"
ITEM_FACTORS = "item_factors"
NOTE = "note.txt"


@dataclass(frozen=True)
class Job:
    algorithm: str
    data: Path
    output: Path
    params: dict[str, Any]
    name: str = "run"
    """Which of our jobs to do."""

    @classmethod
    def from_arguments(cls) -> Job:
        algorithm, data, output, params, name = sys.argv[1:]
        return cls(algorithm, Path(data), Path(output), json.loads(params), name)

    def arguments(self) -> list[str]:
        return [
            self.algorithm,
            str(self.data),
            str(self.output),
            json.dumps(self.params),
            self.name,
        ]

    @property
    def train(self) -> str:
        return str(self.data / "train")

    @property
    def test(self) -> str:
        return str(self.data / "test")

    @property
    def items(self) -> str | None:
        """With a table of items, the task is each item's neighbours."""
        return str(self.data / "items") if (self.data / "items").exists() else None

    @property
    def described(self) -> str | None:
        """Texts of the items, for the content model's lists."""
        return (
            str(self.data / "described") if self.algorithm == "content" and not self.items else None
        )

    def write(self, name: str, table: pa.Table) -> None:
        import pyarrow.parquet as pq

        pq.write_table(table, self.output / name)


def predicts_ratings(our_params: dict[str, Any]) -> bool:
    return our_params.get("feedback") == "explicit"


def read(path: str | Path, *names: str) -> pa.Table:
    """The user_id and item_id columns of a Parquet file or folder, and then the named ones."""
    import pyarrow.parquet as pq

    return pq.read_table(path, columns=["user_id", "item_id", *names])


def columns(table: pa.Table, *names: str) -> list[np.ndarray]:
    return [table[name].to_numpy() for name in names]


def lists_table(users: np.ndarray, items: np.ndarray) -> pa.Table:
    """Rows (user_id, item_id, rank) from `items` (users, K), where -1 pads a short list."""
    import pyarrow as pa

    row, position = (items >= 0).nonzero()
    return pa.table({"user_id": users[row], "item_id": items[row, position], "rank": position + 1})


def time_requests(job: Job, answer: Callable[[list[int]], object]) -> None:
    """Print a line after the first answer, and then one with the seconds of each later one."""
    import numpy as np

    first, *others = np.load(job.output / "histories.npy").tolist()
    answer(first)
    print(flush=True)
    seconds = []
    for history in others:
        started = time.perf_counter()
        answer(history)
        seconds.append(time.perf_counter() - started)
    print(json.dumps(seconds))
