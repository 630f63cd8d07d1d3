"""Owns what a data set and its models keep in Spark: caches, broadcasts and scratch files."""

from __future__ import annotations

import atexit
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark.engine import spark_broadcast
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.capacity import Capacity
from recsys_spark.engine.cleanup.claims import Claim
from recsys_spark.engine.cleanup.scratch import claim_spill_folder, shared_folder
from recsys_spark.engine.failures import GatewayError
from recsys_spark.engine.files import Location
from recsys_spark.engine.java.status import has_executors
from recsys_spark.engine.node_files import NodeFiles, NodeFolder
from recsys_spark.engine.plan import Step
from recsys_spark.engine.serialization import Serialized
from recsys_spark.engine.spark_blocks import CLOSED, SparkBlocks
from recsys_spark.errors import ConfigError


class Lease:
    """A cache, a broadcast or a folder lasts while its lease is referenced."""


class _Closed:
    """Takes the place of a result's DataFrame in the JVM."""

    def __getattr__(self, name: str) -> Any:
        raise ConfigError(CLOSED)


class Workspace(Capacity):
    def __init__(
        self, spark: SparkSession, scratch: str | None = None, budget_mb: float | None = None
    ) -> None:
        super().__init__(spark, budget_mb)
        self.notes: list[str] = []
        """What the user should know about the work, such as a cap that applied."""
        self._scratch_root = scratch
        self._scratch_claim: Claim | None = None
        self._held: dict[weakref.ref[Lease], Callable[[], Any]] = {}
        self._in_use: list[tuple[Any, Any]] = []
        self._closed = False
        self.results: weakref.WeakSet[Any] = weakref.WeakSet()
        """The lazy DataFrames that a program has been given, and that `close` makes unusable."""
        self._files_in_use: set[int] = set()
        self._newest_files = 0

    @cached_property
    def _node_folder(self) -> NodeFolder:
        name = f"blocks-{uuid.uuid4().hex}"
        if not self.is_local:
            return NodeFolder(name, None)
        claim_spill_folder(self.context._temp_dir)
        return NodeFolder(name, self.context._temp_dir)

    @cached_property
    def scratch(self) -> Location:
        """A private folder that every executor can reach. `close` removes it."""
        root = self._scratch_root or self.context.getCheckpointDir()
        if not root and self.context.master.startswith("local"):
            root = f"file:{tempfile.gettempdir()}"
        parent = Location(self.spark, root or "/tmp")
        if not root and parent.uri.startswith("file:"):
            raise ConfigError(
                "This cluster has no shared default filesystem. Name a folder that all executors "
                "can reach: Dataset(..., runtime=Runtime(scratch='s3a://bucket/tmp'))."
            )
        folder, self._scratch_claim = shared_folder(parent)
        atexit.register(self.close)
        return folder

    def blocks(self, count: int, step: Step) -> Blocks[Any]:
        return SparkBlocks(self, count, step)

    def large_value(self, value: Any, serialized: Serialized) -> Step:
        """The step of a `Broadcast` that is too large to travel with each task."""
        return spark_broadcast.large_value(self, value, serialized)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def lease(self, release: Callable[[], Any]) -> Lease:
        """`release` runs once nothing refers to the lease any more, or else in `close`."""
        lease = Lease()
        self._held[weakref.ref(lease)] = release
        return lease

    def new_files(self) -> tuple[NodeFiles, Lease]:
        """Files on the nodes' own disks, which last while the lease is referenced."""
        self._newest_files += 1
        files = NodeFiles(self._node_folder, self._newest_files)
        self._files_in_use.add(files.number)

        def release() -> None:
            self._files_in_use.remove(files.number)
            if self.is_local:
                files.remove()

        return files, self.lease(release)

    def sweeper(self) -> Callable[[], None]:
        """A function with which a task removes the files from its node that are no longer used.

        Spark has no way to run code on every node, so each task does this first.
        """
        if self.spills:  # The driver removes them itself.
            return lambda: None
        return partial(
            self._node_folder.remove_unused, frozenset(self._files_in_use), self._newest_files
        )

    def spiller(self) -> tuple[Callable[[Any], Any], Lease | None]:
        """A function that makes a value fit for a message, and the lease of any files it writes."""
        if not self.spills:
            return lambda value: value, None
        files, lease = self.new_files()
        return files.spill, lease

    def persist(self, rdd: Any) -> Lease:
        self.rdds.persist(rdd)
        return self.lease(lambda: rdd.unpersist(False))

    def checkpoint(self, rdd: Any) -> Lease:
        """Compute a persisted RDD and copy it to scratch, for as long as the lease lasts."""
        with self.checkpoints():
            rdd.checkpoint()
        self.rdds.compute(rdd)
        return self.lease(Location(self.spark, rdd.getCheckpointFile().get()).parent.delete)

    def keep_while_in_use(self, rdd: Any, needs: Any) -> None:
        """Keep `needs` alive for as long as a DataFrame in the JVM is built on `rdd`."""
        self._in_use.append((self.rdds.java_class("java.lang.ref.WeakReference")(rdd), needs))

    def tidy(self) -> None:
        """Release what nothing refers to any more. Runs before each Spark job.

        A finaliser cannot do this: it might interrupt another call to the JVM.
        """
        if self._closed:
            raise ConfigError(CLOSED)
        self._in_use = [each for each in self._in_use if each[0].get() is not None]
        for reference in [reference for reference in self._held if reference() is None]:
            self._held.pop(reference)()

    @contextmanager
    def checkpoints(self) -> Iterator[None]:
        """Send checkpoints to scratch inside a `with` statement, and then restore the setting."""
        context = self.context._jsc.sc()
        before = context.getCheckpointDir()
        context.setCheckpointDir(self.scratch.uri)
        try:
            yield
        finally:
            getattr(context, "checkpointDir_$eq")(before)

    @contextmanager
    def borrowed_by(self, *cache_names: str) -> Iterator[None]:
        """Let MLlib checkpoint to scratch, and drop the caches of these names that it leaves."""
        before = set(self.context._jsc.getPersistentRDDs())
        with self.checkpoints():
            yield
        for number, rdd in dict(self.context._jsc.getPersistentRDDs()).items():
            if number not in before and rdd.name() in cache_names:
                rdd.unpersist(False)

    def close(self) -> None:
        with suppress(GatewayError, ConnectionError):
            for frame in list(self.results):
                if not frame.is_cached:
                    frame.schema  # noqa: B018 - It is kept from here on.
                    frame._jdf = _Closed()
        self.results.clear()
        self._closed = True
        self._in_use = []
        atexit.unregister(self.close)
        try:
            # After the session has stopped, there is nothing left to release.
            has_any = self._held or self._newest_files
            if has_any and self.context._jsc and not self.context._jsc.sc().isStopped():
                while self._held:
                    self._held.popitem()[1]()
                self._remove_node_folders()
        finally:
            self._newest_files = 0
            if self._scratch_claim:
                self._scratch_claim.release()

    def _remove_node_folders(self) -> None:
        """A node that gets no task here keeps its folder until the application ends."""
        folder = self._node_folder
        if self.is_local:
            folder.remove()
        elif has_executors(self.spark):
            with suppress(GatewayError):
                self.rdds.in_tasks(folder.remove, self.context.defaultParallelism)

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
