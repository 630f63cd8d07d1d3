"""The Spark session of a job: a quiet local one, unless `spark-submit` has chosen."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from recsys_spark.errors import ConfigError, RecsysError

# Applied only where the submitted settings say nothing.
_DEFAULTS = {
    "spark.app.name": "recsys-spark",
    "spark.log.level": "FATAL",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "65536",
}

_LOCAL = {
    "spark.master": "local[*]",
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:-UsePerfData",
}

_ONE_MACHINE = {
    # Compression only pays when bytes cross a network.
    "spark.shuffle.compress": "false",
    "spark.broadcast.compress": "false",
    "spark.rdd.compress": "false",
    "spark.python.unix.domain.socket.enabled": "true",
}


@contextmanager
def job_session(properties: dict[str, str]) -> Iterator[SparkSession]:
    """The running session, or one that lasts for the block."""
    if active := SparkSession.getActiveSession():
        yield active
        return
    with tempfile.TemporaryFile() as log:
        try:
            spark = start_session(properties, log)
            try:
                yield spark
            finally:
                # Stopping Python's side too would only wait for its servers to poll.
                spark.sparkContext._jsc.stop()
        except RecsysError:
            raise
        except Exception as error:
            log.seek(0)
            error.add_note(
                f"Spark's own output ended with:\n{log.read()[-3000:].decode(errors='replace')}"
            )
            raise


def start_session(properties: dict[str, str], log: IO[bytes] | None = None) -> SparkSession:
    """Start Spark with these extra properties. A local JVM writes its own output to `log`."""
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        SparkContext._ensure_initialized()
        conf = SparkConf()
        local = re.fullmatch(r"local(\[.*\])?", conf.get("spark.master", "local"))
        for key, value in (_DEFAULTS | (_ONE_MACHINE if local else {}) | properties).items():
            conf.setIfMissing(key, value)
    else:
        _require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        chosen = _DEFAULTS | _LOCAL | _ONE_MACHINE | _sizes() | properties
        conf = SparkConf().setAll(list(chosen.items()))
        SparkContext._ensure_initialized(
            gateway=SparkContext._gateway or launch_gateway(conf, {"stdout": log, "stderr": log})
        )
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _sizes() -> dict[str, str]:
    """A heap for blocks in flight; the rest of the memory is for the Python workers."""
    cores = os.cpu_count() or 1
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    return {
        "spark.driver.memory": f"{max(1024, min(memory_mb // 4, 1024 * cores))}m",
        "spark.sql.shuffle.partitions": str(2 * cores),
    }


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{home}/bin/java" if home else "java"):
        raise ConfigError(
            "Spark needs Java 17 or newer, and none is on PATH or under JAVA_HOME. Install it with "
            "'apt install default-jre-headless' or 'brew install openjdk@17'."
        )
