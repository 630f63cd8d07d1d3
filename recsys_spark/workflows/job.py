"""What every job has: its config, its run directory, its inputs, and a record for the manifest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from recsys_spark import __version__
from recsys_spark.config import Config
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.read import read
from recsys_spark.data.source import Source
from recsys_spark.runtime.failures import input_errors
from recsys_spark.runtime.files import Location
from recsys_spark.runtime.workspace import Workspace
from recsys_spark.storage.runs import Run
from recsys_spark.workflows.progress import Progress


class Job:
    def __init__(self, name: str, spark: SparkSession, config: Config, run_id: str | None) -> None:
        self.spark, self.config, self.progress = spark, config, Progress(spark)
        self.run = Run(Location(spark, config.output), run_id)
        self.record: dict[str, Any] = {"job": name, "counts": {}, "models": {}, "notes": []}
        """The manifest so far."""
        self.metrics: dict[str, dict[str, float]] = {}
        self.examples: list[str] = []
        self.publish = False
        self._cleanup = ExitStack()
        root = config.runtime.scratch or self.run.folder.uri
        self._runtime = config.runtime.model_copy(update={"scratch": root})
        self.scratch = self._cleanup.enter_context(Workspace(spark, root)).scratch

    @contextmanager
    def running(self) -> Iterator[None]:
        """Complete the run if all goes well, and leave nothing of it otherwise."""
        try:
            with input_errors(), self._cleanup:
                yield
            self.run.finish(self._manifest())
        except BaseException:
            self.run.abandon()
            raise
        if self.publish:
            self.run.publish()

    def read(self, table: str | Source | None) -> DataFrame:
        """A path is read as the interactions are."""
        if isinstance(table, str):
            assert self.config.interactions is not None
            table = self.config.interactions.like(table)
        assert table is not None
        return read(self.spark, table, self.scratch)

    def pack(self, interactions: DataFrame, *, plain: bool = False) -> Dataset:
        """A data set that closes with the job. A `plain` one has no side tables, filter or decay."""
        config = self.config
        sides = {} if plain else {"items": config.items, "users": config.users}
        tables = {name: source.open(self.read) for name, source in sides.items() if source}
        signal = config.signal.for_testing(interactions) if plain else config.signal
        data = Dataset(interactions, signal=signal, runtime=self._runtime, **tables)
        data.workspace.notes = self.record["notes"]
        return self._cleanup.enter_context(data)

    def _manifest(self) -> dict[str, Any]:
        return self.record | {
            "published": self.publish,
            "seconds": self.progress.seconds,
            "versions": {"recsys-spark": __version__, "spark": self.spark.version},
            "config": self.config.for_manifest(),
        }
