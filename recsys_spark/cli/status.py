"""How a job ended, as an exit status and as a file for a scheduler that cannot see that."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Literal, Self

from pyspark.sql import SparkSession

from recsys_spark.cli import faults
from recsys_spark.engine.failures import unwrapped
from recsys_spark.engine.files import FILE_ERRORS, Location
from recsys_spark.engine.secrets import masked, without_password
from recsys_spark.engine.session import job_session
from recsys_spark.errors import ConfigError, RecsysError
from recsys_spark.jobs.steps.conclusion import Outcome
from recsys_spark.publish.runs import write_json


@dataclass(frozen=True)
class Status:
    state: Literal["running", "published", "complete", "backfill", "held back", "failed"]
    exit_status: int
    run: str | None = None
    """The directory of the run that the job made or published."""
    message: str = ""
    """The error, or the gate's failed checks."""

    @classmethod
    def of_result(cls, result: object) -> Self:
        """`result` is what a command's function returned."""
        if isinstance(result, Location):
            return cls("published", 0, without_password(str(result)))
        if not isinstance(result, Outcome):
            return cls("complete", 0)
        run = result.manifest
        was_to_be_used = result.asked_to_publish or run.job == "train"
        return cls(
            "published" if run.published else run.state,
            exit_status=3 if was_to_be_used and run.state == "held back" else 0,
            run=without_password(str(result.folder)),
            message=masked("\n".join(run.failed_checks)),
        )

    @classmethod
    def of_error(cls, error: Exception | KeyboardInterrupt) -> Self:
        if isinstance(error, KeyboardInterrupt):
            return cls("failed", 1, message="Stopped.")
        if plain := str(error) if isinstance(error, RecsysError) else faults.explain(error):
            return cls("failed", 2, message=masked(plain))
        return cls("failed", 1, message=masked("".join(traceback.format_exception(error))))


class StatusFile:
    """The file that `--status-file` names. With no path, nothing is written."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._file: Location | None = None
        self.properties: dict[str, str] = {}
        """The config's Spark properties once they are known. They may hold the path's login."""

    @contextmanager
    def running(self, spark: SparkSession) -> Iterator[None]:
        """Replaces any earlier attempt's status at once, and records an error of the block."""
        self._file = Location(spark, self._path) if self._path else None
        self._write(Status("running", exit_status=1))  # This is what a killed job leaves.
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            self.end(Status.of_error(error))
            raise

    def end(self, status: Status) -> None:
        """A failure to write it changes nothing about how the job has ended."""
        with suppress(ConfigError):
            return self._write(status)
        try:
            self._write(status)
        except ConfigError as error:
            print(masked(str(error)), file=sys.stderr)

    def _write(self, status: Status) -> None:
        try:
            if self._file:
                write_json(self._file, asdict(status))
        except FILE_ERRORS as error:
            raise ConfigError(f"Cannot write {self._file}: {unwrapped(error)}") from None

    def write_early_failure(self, status: Status) -> None:
        """If the job failed before Spark started, start it just for this."""
        if self._path and not self._file:
            with suppress(Exception), job_session(self.properties, light=True) as spark:
                write_json(Location(spark, self._path), asdict(status))
