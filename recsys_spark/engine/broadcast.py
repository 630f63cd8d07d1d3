"""A value on the driver that every task can read."""

from typing import TYPE_CHECKING

from recsys_spark.engine.plan import Step
from recsys_spark.engine.serialization import SMALL, Serialized

if TYPE_CHECKING:
    from recsys_spark.engine.workspace import Workspace


class Broadcast[T]:
    """A small value travels with each task. A large one is a file, which the driver and all tasks
    map, so that they hold no copy of their own.
    """

    def __init__(self, workspace: Workspace, value: T) -> None:
        serialized = Serialized(value)
        if serialized.size <= SMALL:
            data = serialized.to_bytes()
            self.step = Step(lambda _: Serialized.from_bytes(data))
        else:
            self.step = workspace.large_value(value, serialized)
        self.value: T = self.step.compute(None)
