"""The cores and the memory that a session has for our work."""

import math
import os
import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

from recsys_spark.engine.java.rdds import rdds_of
from recsys_spark.engine.java.status import is_local
from recsys_spark.engine.machine import machine_memory
from recsys_spark.errors import ConfigError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_BUDGET, _DRIVER_BUDGET = 256 << 20, 32 << 20


class Capacity:
    def __init__(self, spark: SparkSession, budget_mb: float | None = None) -> None:
        if type(spark).__module__.startswith("pyspark.sql.connect"):
            raise ConfigError(
                "Spark Connect has no RDDs or broadcasts, which recsys-spark needs. Use a classic "
                "session, such as spark-submit or a dedicated cluster gives."
            )
        self.spark = spark
        self.context: Any = spark.sparkContext
        self.rdds = rdds_of(self.context)
        self.is_local = is_local(spark)
        self.maps_files = not self.context._encryption_enabled
        """Whether blocks may lie in files of our own, which Spark's encryption would not cover."""
        self.spills = self.is_local and self.maps_files
        """Whether all processes see those files, so that Spark need carry only their names."""
        self._budget_mb = budget_mb

    @cached_property
    def budget(self) -> int:
        """The most bytes of a matrix of which each node gets the whole."""
        if self._budget_mb is not None:
            return int(self._budget_mb * 2**20)
        if self.spills:
            return machine_memory() // 16
        return max(self.result_bytes, self.task_memory // 4 if self.maps_files else 0)

    @property
    def driver_budget(self) -> int:
        """The most bytes of a matrix that reach the nodes through the driver.

        On a cluster that way takes nearly three times as long as a shuffle, but it ends a lineage.
        """
        if self.spills:
            return self.budget
        return min(self.result_bytes, _DRIVER_BUDGET) if self.maps_files else self.result_bytes

    @cached_property
    def result_bytes(self) -> int:
        """The most bytes that one Spark job should bring to the driver."""
        if self.spills:
            return machine_memory() // 16
        limit = self.context._jsc.getConf().getSizeAsBytes("spark.driver.maxResultSize", "1g")
        heap = self.rdds.java_class("java.lang.Runtime").getRuntime().maxMemory()
        return int(min(_BUDGET, heap // 6, limit // 2 or _BUDGET))

    @property
    def cores(self) -> int:
        """Task slots, counting the executors that dynamic allocation may still add."""
        setting = self.context.getConf().get
        executors = setting("spark.executor.instances", "0")
        if setting("spark.dynamicAllocation.enabled", "false").lower() == "true":
            executors = setting("spark.dynamicAllocation.maxExecutors", executors)
        promised = min(int(executors), 1000) * int(setting("spark.executor.cores", "1"))
        return int(max(self.context.defaultParallelism, promised))

    @cached_property
    def task_memory(self) -> int:
        """The most bytes that a task's Python process could have, outside the JVM's heap."""
        if self.is_local:
            return int(machine_memory() // self.context.defaultParallelism)
        properties = dict(self.context.getConf().getAll())
        if self.context.master.startswith(("yarn", "k8s")):
            return container_share(properties)
        return node_share(properties, *self.rdds.in_tasks(_node_size, 1)[0])

    @cached_property
    def tile_bytes(self) -> int:
        """How much of a shuffled sparse matrix a task takes in at once."""
        return min(_BUDGET, self.task_memory // 8)

    def require(self, size: float, what: str, blocks: int) -> None:
        """Refuse work that takes `size` bytes in one of `blocks` tasks, if no task has that."""
        if size > self.task_memory:
            raise ConfigError(
                f"{what} would take {size / 2**30:.1f} GiB in one task, which has at most "
                f"{self.task_memory / 2**30:.1f} GiB. Set runtime.blocks to "
                f"{math.ceil(2 * blocks * size / self.task_memory)} or more, or give executors "
                "more memory beside their heap, such as by spark.executor.memoryOverhead."
            )


def container_share(properties: dict[str, str]) -> int:
    """A task's share of the bytes that YARN or Kubernetes allows an executor beside its heap."""
    # Kubernetes has a larger default for applications in Python.
    usual_factor = "0.4" if properties["spark.master"].startswith("k8s") else "0.1"
    factor = float(properties.get("spark.executor.memoryOverheadFactor", usual_factor))
    least = _bytes(properties.get("spark.executor.minMemoryOverhead", "384m"))
    overhead = max(int(factor * _heap(properties)), least)
    if given := properties.get("spark.executor.memoryOverhead"):
        overhead = _bytes(given)
    room = overhead + _bytes(properties.get("spark.executor.pyspark.memory", "0"))
    return room // _slots(properties, usual_cores=1)


def node_share(properties: dict[str, str], memory: int, cores: int) -> int:
    """A task's share of what the executors' heaps leave of a node that enforces no limit."""
    with_heap = memory * int(properties.get("spark.task.cpus", "1")) // cores
    share = with_heap - _heap(properties) // _slots(properties, usual_cores=cores)
    return max(share, _BUDGET)


def _slots(properties: dict[str, str], usual_cores: int) -> int:
    cores = int(properties.get("spark.executor.cores", usual_cores))
    return max(cores // int(properties.get("spark.task.cpus", "1")), 1)


def _heap(properties: dict[str, str]) -> int:
    return _bytes(properties.get("spark.executor.memory", "1g"))


def _bytes(text: str) -> int:
    """A size of memory in Spark's spelling. A number with no unit is in megabytes."""
    number, unit = re.findall(r"(\d+)([bkmgtp]?)", text.lower())[0]
    return int(number) << 10 * "bkmgtp".index(unit or "m")


def _node_size() -> tuple[int, int]:
    return machine_memory(), os.process_cpu_count() or 1
