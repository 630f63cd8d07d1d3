"""The Spark properties that a session gets where the user's own say nothing."""

import os
import re
import sys
from pathlib import Path

from pyspark import SparkConf

from recsys_spark.engine.capacity import machine_memory
from recsys_spark.engine.startup.compilers import compiler_options

# Elsewhere, forking after the numeric libraries have loaded is not safe.
CAN_FORK = sys.platform == "linux"

_ANYWHERE = {
    "spark.app.name": "recsys-spark",
    "spark.log.level": "FATAL",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "65536",
    # This one difference would give DataFrames and RDDs a set of Python workers each.
    "spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled": "false",
    # Recording the Python line behind every column takes a third of a job's calls to the JVM.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # Blocks are dense arrays, which shrink too little for the time that it takes.
    **{f"spark.{kind}.compress": "false" for kind in ("shuffle", "broadcast", "rdd", "checkpoint")},
    # Workers reuse their memory. Taking fresh pages for each array costs more than filling them.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(256 << 20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(512 << 20),
    "spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system",
}

_ONE_MACHINE = {
    "spark.ui.enabled": "false",
    "spark.python.unix.domain.socket.enabled": "true",
    # A shuffle holds little but files' names, which are not worth a file for each destination.
    "spark.shuffle.sort.bypassMergeThreshold": "1",
}

_DAEMON = {"spark.python.daemon.module": "recsys_spark.engine.startup.daemon"}

_JAVA_OPTIONS = [
    "-Xss4m",  # Reading a task with a long lineage recurses deeply.
    "-XX:MetaspaceSize=256m",
    "-XX:+UseTransparentHugePages",
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
    "-Darrow.enable_unsafe_memory_access=true",
]
_LOCAL_JAVA_OPTIONS = [
    "-XX:+UseG1GC",
    "-XX:InitialRAMPercentage=4",
    "-XX:MaxNewSize=128m",  # Reusing a small nursery is quicker than touching fresh memory.
    "-Duser.timezone=UTC",  # Most JDBC drivers read a time with no zone in the JVM's.
]


def for_session(given: dict[str, str], hive: bool) -> dict[str, str]:
    chosen = _ANYWHERE | {"spark.master": given.get("spark.master", "local[*]")}
    if is_local(chosen):
        chosen |= _ONE_MACHINE | {"spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1))}
    if hive:  # Spark's own catalog is empty at the start of each job.
        chosen["spark.sql.catalogImplementation"] = "hive"
    return chosen


def is_local(properties: dict[str, str]) -> bool:
    return bool(re.fullmatch(r"local(\[.*\])?", properties["spark.master"]))


def sockets_in(folder: Path) -> dict[str, str]:
    """A Unix socket's path has at most 104 bytes, of which Spark's name for it takes 43."""
    is_short = len(os.fsencode(folder)) <= 60
    return {"spark.python.unix.domain.socket.dir": str(folder) if is_short else "/tmp"}


def for_executors(conf: SparkConf, light: bool) -> dict[str, str]:
    chosen = {
        "spark.executor.extraJavaOptions": " ".join([compiler_options(light), *_JAVA_OPTIONS]),
        # Up to this many destinations, a task writes a file for each and then copies them all.
        "spark.shuffle.sort.bypassMergeThreshold": "8",
    }
    # Files from --py-files reach a worker's path only after its daemon has started.
    return chosen | _DAEMON if CAN_FORK and not conf.get("spark.submit.pyFiles") else chosen


def for_own_jvm(light: bool) -> dict[str, str]:
    """The properties of a local JVM that this process starts."""
    # The heap takes at most a quarter of the memory, since the Python workers hold the data.
    heap_mb = max(1024, min((machine_memory() // 4) >> 20, 768 * (os.cpu_count() or 1)))
    properties = {
        "spark.driver.memory": f"{heap_mb}m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": " ".join(
            [compiler_options(light), *_LOCAL_JAVA_OPTIONS, *_JAVA_OPTIONS]
        ),
    }
    if CAN_FORK:
        properties |= _DAEMON
    return properties
