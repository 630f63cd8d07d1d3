"""Results as Markdown."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import median

import psutil

from benchmarks.cases import Case
from benchmarks.contenders.job import CORES, K, predicts_ratings
from benchmarks.trials import Trial

GIB = 1 << 30
OUR_PACKAGES = ("recsys-spark", "pyspark", "numba", "numpy", "pyarrow")


@dataclass
class Row:
    """A contender's trials. With a `baseline` label, its time is the unit of a ratio column."""

    label: str
    baseline: str = ""
    trials: list[Trial] = field(default_factory=list)
    failed: bool = False

    @property
    def seconds(self) -> float:
        return median(trial.usage.seconds for trial in self.trials)


def table(name: str, case: Case, rows: list[Row]) -> str:
    baselines = [row for row in rows if row.baseline and not row.failed]
    ratios = [f"Time / our {row.baseline}" for row in baselines]
    metric = "RMSE" if predicts_ratings(case.params) else f"NDCG@{K}"
    header = ["Contender", "Time", *ratios, "Peak memory", metric]
    lines = [header, ["---"] + ["---:"] * (len(header) - 1)]
    for row in rows:
        cells = ["failed"] + [""] * (len(header) - 2) if row.failed else _cells(row, baselines)
        lines.append([row.label, *cells])
    body = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    notes = {f"\n\n{row.label} {t.note}." for row in rows for t in row.trials if t.note}
    return f"### {name}\n\n{case}\n\n{body}{''.join(sorted(notes))}\n"


def setting(repeat: int) -> str:
    """The hardware, the versions and the variables that the figures depend on."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    memory = psutil.virtual_memory().total / GIB
    packages = ", ".join(f"{name} {version(name)}" for name in OUR_PACKAGES)
    blas = [f"{key}={value}" for key, value in os.environ.items() if key.startswith("OPENBLAS_")]
    return (
        f"- Hardware: {processor}, {CORES} cores, {memory:.0f} GiB\n"
        f"- Versions: Python {platform.python_version()}, {_java()}, {packages}\n"
        f"- OpenBLAS variables, for every contender: {', '.join(sorted(blas)) or 'none'}\n"
        f"- Runs per row: {repeat}" + ("; medians, with the range of times" if repeat > 1 else "")
    )


def _cells(row: Row, baselines: list[Row]) -> list[str]:
    times = [trial.usage.seconds for trial in row.trials]
    spread = f" ({min(times):.1f}-{max(times):.1f})" if len(times) > 1 else ""
    return [
        f"{row.seconds:.1f} s{spread}",
        *(f"{row.seconds / baseline.seconds:.2f}x" for baseline in baselines),
        f"{median(trial.usage.peak_bytes for trial in row.trials) / GIB:.2f} GiB",
        f"{median(trial.accuracy for trial in row.trials):.4f}",
    ]


def _java() -> str:
    home = os.environ.get("JAVA_HOME")
    try:
        text = subprocess.check_output([f"{home}/bin/java" if home else "java", "--version"])
    except FileNotFoundError:
        return "no Java"
    return " ".join(text.decode().split()[:2])
