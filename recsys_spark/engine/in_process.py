"""Runs the steps of a single block in this process, without Spark, once for each request.

Code that builds `Blocks` for a batch job builds the same steps here. A `Routine` computes at once
all those that do not depend on the request, and keeps the rest as a list of calls.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from recsys_spark.engine import shared_files
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.plan import Step, Task
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.engine.serialization import Serialized
from recsys_spark.kernels.arrays import Rows

_TASK = Task(0, iter(()))


class InProcess:
    """Stands in for a `Workspace`. Every matrix fits it whole."""

    budget = driver_budget = task_memory = sys.maxsize
    maps_files = spills = True

    def blocks(self, count: int, step: Step) -> Blocks[Any]:
        assert count == 1
        return _OneBlock(cast(Any, self), count, step)

    def input[T](self, example: T) -> Blocks[T]:
        """What each call of a `Routine` gives anew. Until then it has the value `example`."""
        return self.blocks(1, Step(lambda _: example))

    def large_value(self, value: Any, serialized: Serialized) -> Step:
        mapped = shared_files.share(serialized)
        return Step(lambda _: mapped)

    def matrix(self, name: str, make: Callable[[], Rows]) -> RowBlockMatrix:
        """A matrix that its `name` decides, and that only the machine's first process makes."""
        whole = shared_files.share_by_name(name, make)
        mapped = cast(Any, SimpleNamespace(value=whole, step=Step(lambda _: whole)))
        return RowBlockMatrix.from_broadcast(cast(Any, self), mapped, np.array([0, whole.shape[0]]))

    def note(self, text: str) -> None:
        """The job that made the model has told its user already."""

    def require(self, size: float, what: str, blocks: int) -> None:
        """There is no task whose memory could be too small."""


class _OneBlock[T](Blocks[T]):
    def exchange[U](
        self, split: Callable[[T], Iterable[tuple[int, U]]], count: int
    ) -> Blocks[Iterator[U]]:
        return self.map(lambda value: (piece for _, piece in split(value)))

    def cache(self) -> Blocks[T]:
        return self

    def cache_now(self, *, checkpoint: bool = False) -> Blocks[T]:
        return self

    def collect(self) -> list[T]:
        return [_TASK.run(self.step)]


class Routine[T]:
    """The value of `output`, as a function of the `inputs`. Threads may call it at once."""

    def __init__(self, output: Blocks[T], inputs: Sequence[Blocks[Any]]) -> None:
        steps = [each.step for each in inputs]
        constants: dict[Step, Any] = {}
        varying = dict.fromkeys(steps)
        for step in output.step.in_order():
            if step in varying or not varying.keys().isdisjoint(step.parents):
                varying[step] = None
            else:
                constants[step] = step.compute(_TASK, *(constants[each] for each in step.parents))
        calls = list(varying)[len(steps) :]
        used = dict.fromkeys(each for step in calls for each in step.parents if each in constants)
        slots = {step: slot for slot, step in enumerate([*used, *steps, *calls])}
        self._constants = [constants[step] for step in used]
        self._calls = [(step.compute, [slots[each] for each in step.parents]) for step in calls]

    def __call__(self, *inputs: Any) -> T:
        values = [*self._constants, *inputs]
        for compute, slots in self._calls:
            values.append(compute(_TASK, *[values[slot] for slot in slots]))
        return cast(T, values[-1])
