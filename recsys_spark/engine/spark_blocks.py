"""`Blocks` that Spark computes, one task per block.

An RDD is built when the blocks are shuffled, cached or collected, and all the steps since the last
shuffle or cache then run in one Python task.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pyspark import AccumulatorParam

from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.failures import input_errors
from recsys_spark.engine.java.streams import BlockSerializer
from recsys_spark.engine.node_cache import kept_on_nodes
from recsys_spark.engine.plan import Step, Task, consume, freeze_libraries
from recsys_spark.engine.serialization import Message, Serialized
from recsys_spark.errors import ConfigError
from recsys_spark.kernels.arrays import starts_of

if TYPE_CHECKING:
    from recsys_spark.engine.workspace import Workspace

CLOSED = (
    "This Dataset is closed, and its models and their lazy results with it. Write or collect a "
    "result before that, such as inside the `with` block."
)
_senders = itertools.count()


class SparkBlocks[T](Blocks[T]):
    def __init__(
        self, workspace: Workspace, count: int, step: Step, serializer: Any = None
    ) -> None:
        super().__init__(workspace, count, step)
        self._serializer = serializer or BlockSerializer()

    def _with_step(self, step: Step) -> Blocks[Any]:
        return SparkBlocks(self.workspace, self.count, step, self._serializer)

    def exchange[U](
        self, split: Callable[[T], Iterable[tuple[int, U]]], count: int
    ) -> Blocks[Iterator[U]]:
        sender = next(_senders)
        spill, lease = self.workspace.spiller()
        keyed = self.to_rdd(
            lambda value: (Message(sender, spill(p), int(to)) for to, p in split(value)),
            shuffles=True,
        )
        rdd = self.workspace.rdds.shuffle(keyed, count)
        shuffle_lease = self.workspace.lease(partial(self.workspace.rdds.remove_shuffle, rdd))
        step = Step(
            lambda task: task.receive(sender),
            rdd=rdd,
            holds=(lease, self),
            for_recovery=(shuffle_lease, *self.step.all_for_recovery()),
        )
        return SparkBlocks(self.workspace, count, step)

    def detached(self) -> Blocks[T]:
        with input_errors():
            self.workspace.rdds.write_shuffle(self.step.rdd)
        pieces_lease, _ = self.step.holds
        return SparkBlocks(self.workspace, self.count, replace(self.step, holds=pieces_lease))

    def on_every_node(
        self, count: int, arrange: Callable[[Iterator[T]], Iterable[Any]] = iter, now: bool = False
    ) -> Blocks[Iterator[Any]]:
        workspace = self.workspace
        if not workspace.maps_files:
            copies = self.exchange(lambda value: ((to, value) for to in range(count)), count)
            return copies.map(lambda values: iter(arrange(values)))
        files, lease = workspace.new_files()
        shuffled: Blocks[Any] = self.exchange(lambda value: [(0, value)], 1)
        gathered = (shuffled.detached() if now else shuffled).step
        step = kept_on_nodes(workspace, gathered, files, 1, count, arrange)
        return SparkBlocks(workspace, count, replace(step, holds=(lease, gathered)))

    def cache(self) -> Blocks[T]:
        return self._as_pieces()._store(now=False, checkpoint=False).map(_only)

    def cache_now(self, *, checkpoint: bool = False) -> Blocks[T]:
        return self._as_pieces()._store(now=True, checkpoint=checkpoint).map(_only)

    def snapshot(self: SparkBlocks[Any]) -> Blocks[Iterator[Any]]:
        return self._store(now=True, checkpoint=True, on_nodes=self.workspace.spills)

    def _as_pieces(self) -> Any:
        return self.map(lambda value: [value])

    def _store(
        self: SparkBlocks[Any], *, now: bool, checkpoint: bool, on_nodes: bool = True
    ) -> Blocks[Iterator[Any]]:
        """Cache blocks that are iterables of at least one piece.

        They go to files on the nodes that compute them. If there can be other nodes, Spark keeps a
        copy too.
        """
        workspace, sender = self.workspace, next(_senders)
        files, files_lease = workspace.new_files()
        on_nodes = on_nodes and workspace.maps_files
        written: Blocks[Any] = self
        if on_nodes:
            written = self.map(lambda pieces, b: files.writing(b, pieces), self.number)
        if workspace.spills and now:
            with input_errors():
                written.to_rdd(consume).count()
            step = Step(lambda task: files.read(task.number), holds=files_lease)
            return SparkBlocks(workspace, self.count, step)
        if workspace.spills:  # Spark's cache then only records that the file has been written.
            written = written.map(lambda pieces: [consume(pieces)])
        rdd = written.to_rdd(lambda pieces: (Message(sender, piece) for piece in pieces))
        # Until the blocks exist, the caches that they come from must stay too.
        holds = files_lease, workspace.persist(rdd), None if now else self
        step = Step(lambda task: task.receive(sender), rdd=rdd, holds=holds)
        step.for_recovery = self.step.all_for_recovery()
        with input_errors():
            if checkpoint:
                step.for_recovery = (workspace.checkpoint(rdd),)
            elif now:
                workspace.rdds.compute(rdd)
        if on_nodes:
            step = kept_on_nodes(workspace, step, files, self.count, self.count)
        return SparkBlocks(workspace, self.count, step)

    def observe[U](self, look: Callable[[T], U]) -> tuple[Blocks[T], Callable[[], list[U]]]:
        seen = self.workspace.context.accumulator({}, _ByBlock())

        def record(block: T, number: int) -> T:
            seen.add({number: look(block)})
            return block

        return self.map(record, self.number), lambda: [v for _, v in sorted(seen.value.items())]

    def collect(self) -> list[T]:
        return list(self._fetch([range(self.count)]))

    def each(self) -> Iterator[T]:
        if self.workspace.spills:
            return self._fetch([range(self.count)])
        measured, sizes = self.observe(lambda value: Serialized(value).size)
        kept: Any = measured.cache_now()
        # A job takes the blocks that start within the same half of a limit.
        jobs = starts_of(sizes())[:-1] // max(self.workspace.result_bytes // 2, 1)
        firsts = np.flatnonzero(np.diff(jobs, prepend=-1)).tolist()
        return kept._fetch([range(*pair) for pair in itertools.pairwise([*firsts, self.count])])

    def _fetch(self, jobs: list[range]) -> Iterator[T]:
        spill, _lease = self.workspace.spiller()
        rdd = self.to_rdd(lambda value: [Message(0, spill(value))])
        for numbers in jobs:
            with input_errors():
                messages = self.workspace.rdds.collect(rdd, numbers, BlockSerializer())
            yield from (message.value for message in messages)

    def to_rdd(
        self, emit: Callable[[T], Iterable[Any]], serializer: Any = None, *, shuffles: bool = False
    ) -> Any:
        rdds, step = self.workspace.rdds, self.step
        self.workspace.tidy()
        has_only_files = self.workspace.spills
        remove_unused_files = self.workspace.sweeper()

        def run(number: int, stream: Iterable[Any]) -> Iterator[Any]:
            remove_unused_files()
            task = Task(number, iter(stream))
            try:
                yield from emit(task.run(step))
            except FileNotFoundError as error:
                if has_only_files:  # They go in `close`, but a program's own DataFrames may not.
                    raise ConfigError(CLOSED) from error
                raise
            consume(task.stream)  # Spark reuses a worker only if it has read all its input.
            freeze_libraries()

        inputs = [each.rdd for each in step.in_order() if each.rdd is not None]
        serializers = self._serializer, serializer or BlockSerializer()
        return rdds.python(inputs or [rdds.empty(self.count)], run, *serializers, shuffles=shuffles)


class _ByBlock(AccumulatorParam[dict[int, Any]]):
    """Accumulates one value for each block's number."""

    def zero(self, value: dict[int, Any]) -> dict[int, Any]:
        return {}

    def addInPlace(self, value1: dict[int, Any], value2: dict[int, Any]) -> dict[int, Any]:
        return value1 | value2


def _only[T](values: Iterator[T]) -> T:
    (value,) = values
    return value
