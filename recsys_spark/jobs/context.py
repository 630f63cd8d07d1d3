"""What a job works in: its settled config, its run directory, and the tables that it reads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pyspark.sql import DataFrame, SparkSession

from recsys_spark.config.schema import Config
from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.layout import Runtime
from recsys_spark.engine import secrets
from recsys_spark.engine.failures import GatewayError, input_errors
from recsys_spark.engine.files import Location
from recsys_spark.engine.java.status import has_temporary_driver
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import ConfigError
from recsys_spark.ingest import bad_rows, clean
from recsys_spark.ingest.meaning import interpret
from recsys_spark.ingest.read import read_with_layout
from recsys_spark.ingest.source import Source
from recsys_spark.jobs import inputs
from recsys_spark.publish.new_run import Run
from recsys_spark.publish.run_files import BAD_ROWS
from recsys_spark.schema import TIMESTAMP


class Progress(Protocol):
    """Tells the user which step a job is at."""

    seconds: dict[str, float]
    """How long each finished step took."""

    def step(self, name: str) -> AbstractContextManager[None]: ...


@dataclass(frozen=True)
class Request:
    """A command as the user gave it. Its config has inherited nothing from an earlier run."""

    command: str
    spark: SparkSession
    config: Config
    progress: Progress
    run_id: str | None = None
    force: bool = False
    """Whether to accept the lists and the models even if the gate objects."""

    @property
    def output(self) -> Location:
        output = Location(self.spark, self.config.dated(self.config.output))
        if has_temporary_driver(self.spark) and Path(str(output)).is_relative_to(Path.cwd()):
            raise ConfigError(
                f"output = '{self.config.output}' is on the driver's own disk, and would vanish "
                "with its container. Give a full URI, such as hdfs:///shop/out."
            )
        return output


@dataclass(frozen=True)
class Job:
    """A job in progress. Its config is final, and it holds no results: steps return those."""

    spark: SparkSession
    config: Config
    progress: Progress
    run: Run
    scratch: Location
    cleanup: ExitStack
    """Closes the job's data sets, and removes its scratch folder."""
    notes: list[str] = field(default_factory=list)
    """What the user should know, such as a cap that applied."""
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    """How each table that has been read was understood, by its key in the config."""
    _frames: dict[tuple[str, str], DataFrame] = field(default_factory=dict)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def read(self, table: str | Source | None) -> DataFrame:
        """A table of the config, which is opened only once."""
        assert table is not None
        key = inputs.key_of(self.config, table)
        source = self._source_for_path(key, table) if isinstance(table, str) else table
        identity = key, source.model_dump_json()
        if identity not in self._frames:
            self._frames[identity] = self._open(key, self._with_dates_and_secrets(source))
        return self._frames[identity]

    def dataset(
        self, interactions: DataFrame, keep_events: bool = True, *, ends_early: bool = False
    ) -> Dataset:
        """These interactions with the config's side tables, as a data set that the job closes.

        With `ends_early` they are the rows before a cut in time, and days count back from their own
        newest event, not from `as_of`.
        """
        config = self.config
        sides = {"items": config.items, "users": config.users}
        tables = {name: source.open(self.read) for name, source in sides.items() if source}
        signal = config.signal
        # The snapshot of a day needs no times: there, `as_of` has chosen the file.
        if ends_early or (
            config.has_dated_interactions and TIMESTAMP not in clean.role_columns(interactions)
        ):
            signal = signal.model_copy(update={"as_of": None})
        data = Dataset(
            interactions,
            signal=signal,
            runtime=self._runtime(),
            keep_events=keep_events or signal.repeats,
            items=tables.get("items"),
            users=tables.get("users"),
        )
        for note in data.workspace.notes:
            self.note(note)
        data.workspace.notes = self.notes  # The notes of later work on the data are the job's too.
        return self.cleanup.enter_context(data)

    def _runtime(self) -> Runtime:
        """[runtime], with blocks small enough for the longest lists that this job makes."""
        config = self.config
        lengths = [config.runtime.list_length, config.recommend.k, config.recommend.similar_items]
        if config.evaluate:
            lengths += config.evaluate.k
        scratch = _scratch_root(config, self.run)
        return config.runtime.model_copy(update={"scratch": scratch, "list_length": max(lengths)})

    def _source_for_path(self, key: str, path: str) -> Source:
        """A table that is given as a bare path is read as the interactions are."""
        template = self.config.interactions
        assert template is not None
        if role := inputs.id_role(key):
            # A list of ids has a layout of its own, but may name its column as the interactions do.
            header = {each: name for each, name in template.columns.items() if each == role}
            template = Source(path=path, columns=header)
        return template.like(path)

    def _with_dates_and_secrets(self, table: Source) -> Source:
        dated = self.config.dated
        options = {k: dated(v) if isinstance(v, str) else v for k, v in table.options.items()}
        names = {key: dated(name) for key in ("path", "table") if (name := getattr(table, key))}
        return table.model_copy(update={"options": secrets.resolve(options), **names})

    def _open(self, key: str, source: Source) -> DataFrame:
        frame, layout = read_with_layout(self.spark, source, self.scratch)
        role = inputs.id_role(key)
        is_ranked = inputs.is_ranked(key)
        id_headers = {}
        if (role or is_ranked) and self.config.interactions:
            id_headers = clean.headers(self.read(self.config.interactions))
        frame, meaning = interpret(frame, source, role, is_ranked, id_headers)
        place = source.path or source.table
        facts = {"source": place and secrets.masked(place)} | layout | meaning.facts
        if source.bad_rows:
            # The gate may read a second table under the same key. Its rows are not the run's.
            is_second = any(key == known for known, _ in self._frames)
            folder = (self.scratch if is_second else self.run.folder) / BAD_ROWS / key
            snapshot = self.scratch / f"rows-{len(self._frames)}"
            frame, facts["bad_rows"] = bad_rows.set_aside(
                frame, meaning.uses, source.bad_rows, snapshot, folder
            )
        self.inputs[key] = facts
        return frame


@contextmanager
def start_job(request: Request) -> Iterator[Job]:
    """A job that inherits nothing, in a new run directory."""
    with start_run(request) as run, open_job(request, run, request.config) as job:
        yield job


@contextmanager
def start_run(request: Request) -> Iterator[Run]:
    """A new run directory. Nothing is left of it unless the block makes the run complete."""
    run = Run(request.output, request.run_id)
    try:
        yield run
    finally:
        with suppress(GatewayError, ConnectionError):  # The first failure is the one to report.
            run.abandon()


@contextmanager
def open_job(request: Request, run: Run, config: Config) -> Iterator[Job]:
    """A job in `run` with this final config."""
    with input_errors(), ExitStack() as cleanup:
        workspace = cleanup.enter_context(Workspace(request.spark, _scratch_root(config, run)))
        yield Job(request.spark, config, request.progress, run, workspace.scratch, cleanup)


def _scratch_root(config: Config, run: Run) -> str:
    return config.runtime.scratch or run.folder.uri
