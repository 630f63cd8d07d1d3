"""The JVM's RDDs of byte arrays, and the few ways in which blocks combine them."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache, cached_property, lru_cache, reduce
from typing import Any

from pyspark import StorageLevel
from pyspark.core.rdd import _prepare_for_python_RDD
from pyspark.serializers import CPickleSerializer, Serializer
from pyspark.util import _load_from_socket

from recsys_spark.engine.java.streams import BlockSerializer
from recsys_spark.engine.serialization import Message

_PICKLES = CPickleSerializer()


@lru_cache(maxsize=1)
def rdds_of(context: Any) -> Rdds:
    return Rdds(context)


class Rdds:
    """Every RDD here has a partition per block, and claims the hash partitioner of that count."""

    def __init__(self, context: Any) -> None:
        self.context = context
        self.java_class = cache(lambda name: getattr(context._jvm, name))
        """A class by its name. Each look-up searches all of Spark's JARs."""
        self.empty = cache(self._empty)
        """An RDD that gives each of so many blocks a task."""
        self._partitioner = cache(lambda n: self.java_class("org.apache.spark.HashPartitioner")(n))
        self._level = context._getJavaStorageLevel(StorageLevel.MEMORY_AND_DISK_DESER)
        self._environment = cache(self._java_map)

    def python(
        self,
        inputs: list[Any],
        run: Callable[[int, Iterable[Any]], Iterable[Any]],
        reader: Serializer,
        writer: Serializer,
        *,
        shuffles: bool = False,
    ) -> Any:
        """An RDD of `run(block number, that block's elements of each input in turn)`.

        This is PySpark's `mapPartitionsWithIndex`, with a fifth of its calls to the JVM.
        """
        context = self.context
        # A union of RDDs that share a partitioner chains them partition by partition.
        chained = reduce(lambda left, right: left.union(right), inputs)
        command, broadcasts, environment, includes = _prepare_for_python_RDD(
            context, (run, None, reader, writer)
        )
        function = self.java_class("SimplePythonFunction")(
            bytearray(command), self._environment(*environment.items()), includes,
            context.pythonExec, context.pythonVer, broadcasts, context._javaAccumulator,
        )  # fmt: skip
        # Spark would skip a shuffle of an RDD that still claimed the same partitioner.
        rdd = self.java_class("PythonRDD")(chained.rdd(), function, not shuffles, False)
        return rdd.asJavaRDD()

    def collect(self, rdd: Any, partitions: range, reader: Serializer) -> list[Any]:
        address = self.java_class("PythonRDD").runJob(self.context._jsc.sc(), rdd, list(partitions))
        stream: Any = _load_from_socket(address, reader)
        # Spark 4.1 gives the elements themselves.
        with stream if hasattr(stream, "__exit__") else nullcontext(stream) as elements:
            return list(elements)

    def in_tasks(self, function: Callable[[], Any], count: int) -> list[Any]:
        """The results of calling a function in so many tasks."""
        rdd = self.python(
            [self.empty(count)], lambda _, nothing: [*nothing, function()], _PICKLES, _PICKLES
        )
        return self.collect(rdd, range(count), _PICKLES)

    def shuffle(self, keyed: Any, count: int) -> Any:
        """From an RDD in which each element follows the number of the block that it is for."""
        pairs = self.java_class("org.apache.spark.api.python.PairwiseRDD")(keyed.rdd())
        return self._partitioned(pairs.asJavaPairRDD(), count)

    def write_shuffle(self, shuffled: Any) -> None:
        """Run the tasks that write a result of `shuffle`, and none that read it."""
        self.context._jsc.sc().submitMapStage(_shuffle_of(shuffled)).get()

    def remove_shuffle(self, shuffled: Any) -> None:
        """Spark itself would keep a shuffle's files until a garbage collection found it unused."""
        if (cleaner := self.context._jsc.sc().cleaner()).isDefined():
            cleaner.get().doCleanupShuffle(_shuffle_of(shuffled).shuffleId(), False)

    def persist(self, rdd: Any) -> None:
        rdd.persist(self._level)

    def compute(self, rdd: Any) -> None:
        """Run a task for each partition. Unlike `count`, it does not read back what is stored."""
        identity = getattr(self.java_class("scala.$less$colon$less$"), "MODULE$").refl()
        rdd.rdd().foreachPartition(identity)

    def only_if(self, is_wanted: Callable[[], bool], rdd: Any, parts: int, count: int) -> Any:
        """`rdd` in each of `count` tasks for which `is_wanted()` is true, and nothing in others.

        `rdd` has `parts` partitions: one for each task, or a single one for them all.

        A Cartesian product opens its right side once for each element on its left. So where the
        left side is empty, Spark neither fetches, reads nor computes the right one.
        """

        def ask(_: int, nothing: Iterable[Any]) -> list[Message]:
            return [*nothing, Message(0, True)] if is_wanted() else [*nothing]

        question = self.python(
            [self.empty(count // parts)], ask, BlockSerializer(), BlockSerializer()
        )
        product = question.cartesian(rdd)
        partitioner = self.java_class("scala.Some")(self._partitioner(count))
        self._partitioner_field.set(product.rdd(), partitioner)
        return self.java_class("PythonRDD").valueOfPair(product)

    def _java_map(self, *items: tuple[str, str]) -> Any:
        return self.java_class("java.util.HashMap")(dict(items))

    def _empty(self, count: int) -> Any:
        pairs = self.java_class("org.apache.spark.api.java.JavaPairRDD")
        return self._partitioned(pairs.fromJavaRDD(self.context._jsc.emptyRDD()), count)

    def _partitioned(self, pairs: Any, count: int) -> Any:
        return self.java_class("PythonRDD").valueOfPair(pairs.partitionBy(self._partitioner(count)))

    @cached_property
    def _partitioner_field(self) -> Any:
        rdd_class = self.java_class("org.apache.spark.rdd.RDD")._java_lang_class
        field = rdd_class.getDeclaredField("partitioner")
        field.setAccessible(True)
        return field


def _shuffle_of(shuffled: Any) -> Any:
    """The `ShuffleDependency` behind a result of `Rdds.shuffle`."""
    return shuffled.rdd().dependencies().head().rdd().dependencies().head()
