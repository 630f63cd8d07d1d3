"""A run's directory from the start of its job until it has a manifest."""

import gc
import re
import uuid
from datetime import UTC, datetime
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from recsys_spark.engine.cleanup.claims import Claim, FoundClaim, claims_in
from recsys_spark.engine.cleanup.liveness import is_this_process
from recsys_spark.engine.failures import unwrapped
from recsys_spark.engine.files import FILE_ERRORS, Location
from recsys_spark.errors import ConfigError
from recsys_spark.publish.killed_runs import remove_claimed_run, remove_killed_runs, remove_marks
from recsys_spark.publish.lock import locked
from recsys_spark.publish.manifest import FORMAT_VERSION, Counts, Manifest
from recsys_spark.publish.run_files import (
    MANIFEST,
    RESULTS,
    STARTED,
    USES,
    is_draft_of_start,
    remove_written,
)
from recsys_spark.publish.runs import is_complete, write_json

_in_progress: WeakValueDictionary[str, Run] = WeakValueDictionary()
"""The runs that this process works on, by the names of their claims."""


def check_run_id(run_id: str) -> str:
    """Spark's readers skip names that begin with _ or a dot, and Hadoop refuses a colon."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.+=-]{0,199}", run_id, re.ASCII) or run_id == "latest":
        raise ConfigError(
            f"'{run_id}' cannot be a run id. Start with a letter or a digit, go on with those and "
            "_ . + = -, and do not use 'latest'."
        )
    return run_id


class Run:
    """A new run's directory. An unfinished one with the same id is cleared, so a retry works.

    Starting a run also removes the runs of killed jobs under the same `output`.
    """

    def __init__(self, output: Location, run_id: str | None) -> None:
        self.started = datetime.now(UTC)
        self.id = run_id or f"{self.started:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"
        self.output = output
        self._path = f"runs/{self.id}"
        self.folder = output / self._path
        try:
            if self.folder.exists() or self._earlier_claims():
                self._clear_for_retry()
            remove_killed_runs(output)
            self._start()
        except FILE_ERRORS as error:
            reason = unwrapped(error)
            raise ConfigError(f"Cannot write to {output}: {reason}") from None

    def draft_manifest(self, job: str, config: dict[str, Any], counts: Counts) -> Manifest:
        """The start of this run's manifest, for the job to add to and then pass to `finish`."""
        return Manifest(
            format_version=FORMAT_VERSION,
            id=self.id,
            job=job,
            started=self.started.isoformat(),
            config=config,
            counts=counts,
            published=False,
        )

    def use_models_of(self, run: Location) -> None:
        """Keeps retention from removing that run while this one is in progress."""
        (self.folder / USES).write_text(run.uri)

    def finish(self, draft: Manifest) -> Manifest:
        """Make the run complete. Returns the manifest as it was written."""
        if not self._is_still_ours():
            raise ConfigError(f"Another job has taken over the run id '{self.id}'.")
        files = [entry.name for entry in self.folder.children() if entry.name in RESULTS]
        manifest = draft.updated(files=files, finished=datetime.now(UTC).isoformat())
        write_json(self.folder / MANIFEST, manifest.as_json())
        remove_marks(self.folder)
        self._claim.drop()
        return manifest

    def abandon(self) -> None:
        """Remove what the job has written, unless the run is complete."""
        _in_progress.pop(self._claim.file.name, None)
        self._claim.release()

    def _is_still_ours(self) -> bool:
        started = self.folder / STARTED
        return started.exists() and started.read_text() == self._claim.file.name

    def _start(self) -> None:
        self.output.make_folder()
        remove = partial(remove_claimed_run, self.folder.direct())
        self._claim = Claim(self.output.direct(), self._path, remove)
        _in_progress[self._claim.file.name] = self
        try:
            (self.folder / STARTED).write_chunks([self._claim.file.name.encode()])
        except BaseException:
            self.abandon()
            raise

    def _earlier_claims(self) -> list[FoundClaim]:
        return [claim for claim in claims_in(self.output.direct()) if claim.path == self._path]

    def _clear_for_retry(self) -> None:
        """Take over from an earlier attempt, unless its job is known to be running.

        A job on another machine cannot be seen. If it still runs, it fails when it finishes.
        """
        self._check_retry()  # A refusal need not wait for the lock.
        with locked(self.output):
            self._check_retry()
            if self.folder.exists() and not self.folder.remove_if_link():
                remove_written(self.folder.direct())
            for claim in self._earlier_claims():
                claim.file.delete()
        for entry in self.folder.children():
            if entry.name in RESULTS:
                raise ConfigError(f"{entry} holds files of something else. Pass a new --run-id.")

    def _check_retry(self) -> None:
        if is_complete(self.folder):
            raise ConfigError(
                f"The run {self.folder} is complete already. Pass a new --run-id, or publish this "
                f"one with `publish --run {self.id}`."
            )
        claims = self._earlier_claims()
        if any(map(_is_in_progress, claims)):
            raise ConfigError(
                f"Another job is still writing {self.folder}. Stop it, or pass a new --run-id."
            )
        names = [entry.name for entry in self.folder.children()]
        if STARTED not in names and not claims and not all(map(is_draft_of_start, names)):
            raise ConfigError(f"{self.folder} holds files of something else. Pass a new --run-id.")


def _is_in_progress(claim: FoundClaim) -> bool:
    if is_this_process(claim.file.name):
        # A job that failed before it could abandon its run may linger in a reference cycle.
        gc.collect()
        return claim.file.name in _in_progress
    return bool(claim.is_running)


def unfinished(output: Location) -> list[str]:
    """The ids of runs that are in progress or were killed."""
    claimed = (run for run in (output / "runs").children() if (run / STARTED).exists())
    return [run.name for run in claimed if not (run / MANIFEST).exists()]


def models_in_use(folder: Location) -> str:
    """The run whose models this unfinished one reads, or ""."""
    return (folder / USES).read_text() if (folder / USES).exists() else ""
