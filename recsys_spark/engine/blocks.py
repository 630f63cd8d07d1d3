"""A value for each of a fixed number of blocks, computed lazily.

A `Blocks` is like an RDD whose every partition holds exactly one value, such as the histories of
a few thousand users as one CSR matrix. Unlike RDDs, several can meet in a task without a shuffle:

    doubled = blocks.map(lambda x: 2 * x)              # Nothing runs yet.
    both = blocks.map(lambda x, y: x + y, doubled)     # Block b meets block b of `doubled`.
    both.collect()                                     # One stage runs, and reads each x once.

`map` only adds a `plan.Step`. `spark_blocks` runs the steps on Spark, and `in_process` runs those
of a single block without it.

Functions given to these methods run on executors. Their modules must need only NumPy, SciPy,
PyArrow and Numba, so a function takes plain values with it and never a settings object.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any

from recsys_spark.engine.broadcast import Broadcast
from recsys_spark.engine.plan import Step

if TYPE_CHECKING:
    from recsys_spark.engine.workspace import Workspace

FAN_IN = 8
"""`reduce` brings at most this many values to one task, or to the driver."""


class Blocks[T]:
    def __init__(self, workspace: Workspace, count: int, step: Step) -> None:
        self.workspace = workspace
        self.count = count
        self.step = step
        self.derived: dict[Hashable, Any] = {}
        """Results that were computed from these blocks, and are kept for as long as they are."""

    @staticmethod
    def numbers(workspace: Workspace, count: int) -> Blocks[int]:
        """Blocks whose values are their own numbers, from 0 to count - 1."""
        return workspace.blocks(count, Step(lambda task: task.number))

    @property
    def number(self) -> Blocks[int]:
        """Each block's number, to pass to `map`."""
        return Blocks.numbers(self.workspace, self.count)

    def map[U](
        self, function: Callable[..., U], *others: Blocks[Any] | Broadcast[Any]
    ) -> Blocks[U]:
        """`function(block, *others)` for each block.

        Another `Blocks` gives its block of the same number, and a `Broadcast` its whole value.
        """
        assert all(other.count == self.count for other in others if isinstance(other, Blocks))
        parents = (self.step, *(other.step for other in others))
        return self._with_step(Step(lambda _, *values: function(*values), parents))

    def _with_step(self, step: Step) -> Blocks[Any]:
        return self.workspace.blocks(self.count, step)

    def exchange[U](
        self, split: Callable[[T], Iterable[tuple[int, U]]], count: int
    ) -> Blocks[Iterator[U]]:
        """Shuffle into `count` blocks. `split(block)` yields (destination block, piece).

        Each new block is an iterator over its pieces, in no fixed order. It reads the task's input
        as it goes, so pass the result to only one `map`, as its last argument.
        """
        raise NotImplementedError

    def cache(self) -> Blocks[T]:
        """Keep each block from the first time that it is computed."""
        raise NotImplementedError

    def cache_now(self, *, checkpoint: bool = False) -> Blocks[T]:
        """Compute and keep the blocks. A checkpoint in scratch also ends their lineage."""
        raise NotImplementedError

    def collect(self) -> list[T]:
        """Bring the blocks to the driver by one job, which `Workspace.result_bytes` must allow."""
        raise NotImplementedError

    def reduce(self, combine: Callable[[T, T], T]) -> T:
        """Combine all blocks. Executors first combine groups, so the driver receives only a few."""
        if self.count <= FAN_IN:
            return reduce(combine, self.collect())
        addressed = self.map(lambda value, number: (number // FAN_IN, value), self.number)
        groups = addressed.exchange(lambda pair: [pair], math.ceil(self.count / FAN_IN))
        return groups.map(lambda values: reduce(combine, values)).reduce(combine)

    # Only Spark has the rest, which scoring does not need.

    def detached(self) -> Blocks[T]:
        """The result of `exchange`, written now, so that the caches that went into it can go."""
        raise NotImplementedError

    def on_every_node(
        self, count: int, arrange: Callable[[Iterator[T]], Iterable[Any]] = iter, now: bool = False
    ) -> Blocks[Iterator[Any]]:
        """Give each of `count` blocks the pieces of `arrange(all these blocks, in any order)`.

        They are shuffled once, `now` or when first needed, and fetched once by each node. The
        driver never sees them.
        """
        raise NotImplementedError

    def snapshot(self: Blocks[Any]) -> Blocks[Iterator[Any]]:
        """Checkpoint blocks that are iterators, piece by piece, so none is ever whole in memory.

        Two attempts of a task may read different rows, so on a cluster only Spark's copy counts.
        """
        raise NotImplementedError

    def observe[U](self, look: Callable[[T], U]) -> tuple[Blocks[T], Callable[[], list[U]]]:
        """The same blocks, and a function that gives `look(block)` for those computed so far.

        This costs no job of its own, and a task that runs twice counts once.
        """
        raise NotImplementedError

    def each(self) -> Iterator[T]:
        """Bring blocks of any total size to the driver, in order."""
        raise NotImplementedError

    def to_rdd(
        self, emit: Callable[[T], Iterable[Any]], serializer: Any = None, *, shuffles: bool = False
    ) -> Any:
        """A JVM RDD whose task b runs all the steps for block b, and yields from `emit(block)`."""
        raise NotImplementedError
