"""Lets a task map its input from its node's files, and ask Spark only for what is not there."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyspark import TaskContext

from recsys_spark.engine.node_files import NodeFiles
from recsys_spark.engine.plan import Step, Task, consume

if TYPE_CHECKING:
    from recsys_spark.engine.workspace import Workspace


def kept_on_nodes(
    workspace: Workspace,
    source: Step,
    files: NodeFiles,
    parts: int,
    count: int,
    arrange: Callable[[Iterator[Any]], Iterable[Any]] = iter,
) -> Step:
    """A step for `count` blocks that gives the pieces of `arrange(the pieces of source)`.

    `source` has `parts` partitions: one for each block, or a single one for them all. A task reads
    its partition only if its node has no file of it yet, and then leaves one.
    """
    receive = source.compute

    def is_missing() -> bool:
        # The stage's partition is not the block's if a program coalesces a result, and a file may
        # vanish after this look. Either fails the task, so a second attempt trusts no file.
        task: Any = TaskContext.get()
        if task.attemptNumber() > 0:
            return True
        if parts == count:
            return not files.has(task.partitionId() % parts)
        return files.must_fetch(0, task.taskAttemptId())

    def read(task: Task) -> Iterator[Any]:
        task.wait()  # Spark may first have to compute the block, on this very node.
        pieces = files.read(task.number % parts, lambda: arrange(receive(task)))
        consume(receive(task))
        return pieces

    if workspace.spills and parts == count:  # The source is then tiny, and not worth a look.
        return replace(source, compute=read)
    rdd = workspace.rdds.only_if(is_missing, source.rdd, parts, count)
    return replace(source, compute=read, rdd=rdd)
