"""The Spark session of a job: a quiet local one, unless `spark-submit` has chosen."""

import atexit
import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from recsys_spark.engine.capacity import Capacity
from recsys_spark.engine.cleanup import scratch
from recsys_spark.engine.failures import GatewayError, without_pandas_warning
from recsys_spark.engine.local_files import LocalFile
from recsys_spark.engine.secrets import masked, resolve_properties
from recsys_spark.engine.startup import defaults
from recsys_spark.engine.startup.compilers import stop_optimising
from recsys_spark.engine.startup.jvm import Jvm
from recsys_spark.engine.startup.properties import (
    apply_to_session,
    is_submitted,
    report_ignored,
    settled_at_launch,
)
from recsys_spark.errors import RecsysError
from recsys_spark.kernels.hashing import id_keys
from recsys_spark.kernels.warm import compile_on_idle_cores


@contextmanager
def job_session(
    properties: dict[str, str], light: bool = False, hive: bool = False
) -> Iterator[SparkSession]:
    """A session for one job. A running one gets these properties until the job ends.

    Otherwise a new one is started as by `start_session`, and stopped afterwards.
    """
    with _hangup_as_interrupt(), _quiet_gateway(), ExitStack() as cleanup:
        scratch.remove_abandoned(LocalFile(tempfile.gettempdir()))
        if spark := _running_session():
            apply_to_session(spark, resolve_properties(properties), cleanup)
        else:
            log = cleanup.enter_context(_log_for_errors())
            spark = start_session(properties, log, light, hive)
            cleanup.callback(_stop_context)
        yield spark


def start_session(
    properties: dict[str, str] | None = None,
    log: IO[bytes] | None = None,
    light: bool = False,
    hive: bool = False,
) -> SparkSession:
    """Start Spark with these extra properties. A JVM started here writes its output to `log`.

    `light` says that the JVM will have few rows to handle, and `hive` that the catalog is a Hive
    metastore. If Spark is running already, it takes the properties that it can, and the others are
    named on standard error.
    """
    properties = resolve_properties(properties or {})
    if spark := _running_session():
        apply_to_session(spark, properties, ExitStack())
        return spark
    with without_pandas_warning():
        if is_submitted() or SparkContext._gateway:
            return _start_in_running_jvm(properties, light, hive)
        return _start_in_new_jvm(properties, log, light, hive)


def _start_in_running_jvm(properties: dict[str, str], light: bool, hive: bool) -> SparkSession:
    SparkContext._ensure_initialized()
    report_ignored(settled_at_launch(properties))
    at_launch = dict(SparkConf().getAll())
    given = properties | at_launch if is_submitted() else at_launch | properties
    chosen = defaults.for_session(given, hive)
    if defaults.is_local(chosen):
        if light and is_submitted():
            stop_optimising(SparkContext._gateway)
        folder, _ = scratch.temporary_folder()
        chosen |= defaults.sockets_in(folder)
    return _new_session(chosen | given, light)


def _start_in_new_jvm(
    properties: dict[str, str], log: IO[bytes] | None, light: bool, hive: bool
) -> SparkSession:
    chosen = defaults.for_session(properties, hive)
    is_local = defaults.is_local(chosen)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    jvm = Jvm(compile_on_idle_cores if is_local and defaults.CAN_FORK else None)
    try:
        if is_local:
            chosen |= defaults.for_own_jvm(light) | defaults.sockets_in(jvm.folder)
        chosen |= properties
        SparkContext._ensure_initialized(gateway=jvm.launch(chosen, log))
        # Exit handlers run last to first, so Spark stops writing before its folder is removed.
        atexit.register(_stop_context)
        return _new_session(chosen, light)
    except BaseException:
        jvm.stop()
        SparkContext._gateway = SparkContext._jvm = SparkContext._active_spark_context = None
        raise


def _new_session(properties: dict[str, str], light: bool) -> SparkSession:
    conf = SparkConf().setAll(list(properties.items()))
    if not defaults.is_local(properties):
        stop_optimising(SparkContext._gateway)  # A cluster's driver handles no rows.
        for key, value in defaults.for_executors(conf, light).items():
            conf.setIfMissing(key, value)
    context = SparkContext(conf=conf)
    if defaults.is_local(properties):
        threading.Thread(target=_start_workers, args=(context,), daemon=True).start()
    scratch.claim_spark_folders(context)
    return SparkSession(context)


def _running_session() -> SparkSession | None:
    """This thread's session, or else that of any context which has not been stopped."""
    spark = SparkSession.getActiveSession()
    if spark is None and SparkContext._active_spark_context:
        spark = SparkSession.builder.getOrCreate()
    return spark and Capacity(spark).spark  # Capacity refuses a session of Spark Connect.


def _stop_context() -> None:
    """Stop the JVM's side. Stopping Python's side too would only wait for its servers to poll."""
    context = SparkContext._active_spark_context
    SparkContext._active_spark_context = None
    if context and context._jsc:
        with suppress(GatewayError, ConnectionError):  # The JVM has died, which an error has told.
            context._jsc.stop()
        context._jsc = None


@contextmanager
def _log_for_errors() -> Iterator[IO[bytes]]:
    """A file for Spark's output, whose end is added to an unexpected error."""
    with tempfile.TemporaryFile() as log:
        try:
            yield log
        except RecsysError:
            raise
        except Exception as error:
            log.seek(0)
            # Masking comes first, since the last 3000 characters might begin inside a secret.
            if output := masked(log.read().decode(errors="replace"))[-3000:]:
                error.add_note(f"Spark's own output ended with:\n{output}")
            raise


@contextmanager
def _hangup_as_interrupt() -> Iterator[None]:
    """A closed terminal would end the process at once. As an exception, it lets a job clean up."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGHUP) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@contextmanager
def _quiet_gateway() -> Iterator[None]:
    """Py4J logs a traceback for an interrupted or failed call, although it also raises."""

    def is_not_from_py4j(record: logging.LogRecord) -> bool:
        return Path(record.pathname).parent.name != "py4j"

    loggers = logging.root, logging.getLogger("py4j.clientserver")
    for logger in loggers:
        logger.addFilter(is_not_from_py4j)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_not_from_py4j)


def _start_workers(context: Any) -> None:
    """Python workers load their libraries while Spark SQL loads its own on another core."""
    with suppress(Exception):  # The job's own first task meets any fault, and reports it.
        context.parallelize(range(context.defaultParallelism)).foreach(lambda _: id_keys)
