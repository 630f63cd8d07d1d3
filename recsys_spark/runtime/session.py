"""The Spark session of a job: a quiet local one, unless `spark-submit` has chosen."""

import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from recsys_spark.errors import ConfigError, RecsysError
from recsys_spark.kernels.hashing import id_keys
from recsys_spark.kernels.warm import compile_on_idle_cores
from recsys_spark.runtime.capacity import machine_memory
from recsys_spark.runtime.executors import check_executors

# Elsewhere, forking after the numeric libraries have loaded is not safe.
_CAN_FORK = sys.platform == "linux"

# Every setting here applies only where the user's own say nothing.
_ANYWHERE = {
    "spark.app.name": "recsys-spark",
    "spark.log.level": "FATAL",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "65536",
    # This one difference would give DataFrames and RDDs a set of Python workers each.
    "spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled": "false",
}

_ONE_MACHINE = {
    "spark.ui.enabled": "false",
    # Compression only pays when bytes cross a network.
    "spark.shuffle.compress": "false",
    "spark.broadcast.compress": "false",
    "spark.rdd.compress": "false",
    "spark.python.unix.domain.socket.enabled": "true",
    # Workers reuse their memory. Taking fresh pages for each array costs more than filling them.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(256 << 20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(512 << 20),
    "spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system",
}

# The optimising compiler wins back the cores that it takes only on long loops over rows.
_NEVER_OPTIMISE = "-XX:TieredStopAtLevel=1"
_OPTIMISE_LATE = (
    "-XX:Tier4InvocationThreshold=300000 -XX:Tier4MinInvocationThreshold=50000 "
    "-XX:Tier4CompileThreshold=600000 -XX:Tier4BackEdgeThreshold=600000"
)
_JAVA_OPTIONS = [
    "-XX:+UseG1GC",
    "-XX:InitialRAMPercentage=4",
    "-XX:MaxNewSize=128m",  # Reusing a small nursery is quicker than touching fresh memory.
    "-XX:MetaspaceSize=256m",
    "-XX:+UseTransparentHugePages",
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
    "-Darrow.enable_unsafe_memory_access=true",
]


@contextmanager
def job_session(properties: dict[str, str], light: bool = False) -> Iterator[SparkSession]:
    """The running session, or one that lasts for the block."""
    if active := SparkSession.getActiveSession():
        check_executors(active)
        yield active
        return
    with tempfile.TemporaryFile() as log:
        try:
            spark = start_session(properties, log, light)
            try:
                check_executors(spark)
                yield spark
            finally:
                # Stopping Python's side too would only wait for its servers to poll.
                spark.sparkContext._jsc.stop()
        except RecsysError:
            raise
        except Exception as error:
            log.seek(0)
            if output := log.read()[-3000:].decode(errors="replace"):
                error.add_note(f"Spark's own output ended with:\n{output}")
            raise


def start_session(
    properties: dict[str, str] | None = None, log: IO[bytes] | None = None, light: bool = False
) -> SparkSession:
    """Start Spark with these extra properties. A JVM started here writes its output to `log`.

    `light` says that the JVM will have few rows to handle.
    """
    properties, submitted = properties or {}, "PYSPARK_GATEWAY_PORT" in os.environ
    if submitted:
        SparkContext._ensure_initialized()
    conf = SparkConf()
    master = conf.get("spark.master", properties.get("spark.master", "local[*]"))
    local = re.fullmatch(r"local(\[.*\])?", master)
    chosen = _ANYWHERE | {"spark.master": master}
    if local:
        chosen |= _ONE_MACHINE | _sizes() | ({} if submitted else _own_jvm(light))
    for key, value in (chosen | properties).items():
        conf.setIfMissing(key, value)
    if SparkContext._gateway is None:
        _require_java()
        if local and _CAN_FORK:
            multiprocessing.get_context("fork").Process(
                target=compile_on_idle_cores, daemon=True
            ).start()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        SparkContext._ensure_initialized(
            gateway=launch_gateway(conf, {"stdout": log, "stderr": log})
        )
    context = SparkContext.getOrCreate(conf)
    if local:
        threading.Thread(target=_start_workers, args=(context,), daemon=True).start()
    return SparkSession(context)


def _start_workers(context: Any) -> None:
    """Python workers load their libraries while Spark SQL loads its own on another core."""

    with suppress(Exception):  # The job's own first task meets any fault, and reports it.
        context.parallelize(range(context.defaultParallelism)).foreach(lambda _: id_keys)


def _sizes() -> dict[str, str]:
    return {"spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1))}


def _own_jvm(light: bool) -> dict[str, str]:
    """The heap is for blocks in flight; the rest of the memory is for the Python workers."""
    heap_mb = max(1024, min(machine_memory() >> 22, 768 * (os.cpu_count() or 1)))
    properties = {
        "spark.driver.memory": f"{heap_mb}m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": " ".join(
            [_NEVER_OPTIMISE if light else _OPTIMISE_LATE, *_JAVA_OPTIONS]
        ),
    }
    if _CAN_FORK:
        properties["spark.python.daemon.module"] = "recsys_spark.runtime.daemon"
    return properties


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{home}/bin/java" if home else "java"):
        raise ConfigError(
            "Spark needs Java 17 or newer, and none is on PATH or under JAVA_HOME. Install it with "
            "'apt install default-jre-headless' or 'brew install openjdk@17'."
        )
