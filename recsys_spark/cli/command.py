"""Runs one command: its config, its Spark session, what it prints and how it ends."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from recsys_spark.cli.progress import ConsoleProgress
from recsys_spark.cli.status import Status, StatusFile
from recsys_spark.cli.summary import aligned, summary
from recsys_spark.cli.terminal import printable
from recsys_spark.config.loading import load_config, parse_override
from recsys_spark.config.schema import Config
from recsys_spark.engine import secrets
from recsys_spark.engine.secrets import masked
from recsys_spark.engine.session import job_session
from recsys_spark.engine.startup.executors import check_executors
from recsys_spark.jobs import requirements
from recsys_spark.jobs.check import check
from recsys_spark.jobs.context import Request
from recsys_spark.jobs.evaluate import evaluate
from recsys_spark.jobs.predict import predict
from recsys_spark.jobs.publish import publish, rollback
from recsys_spark.jobs.recommend import recommend
from recsys_spark.jobs.run import run
from recsys_spark.jobs.runs import list_runs
from recsys_spark.jobs.show import show
from recsys_spark.jobs.train import train
from recsys_spark.jobs.tune import tune
from recsys_spark.publish.new_run import check_run_id

_LIGHT_BYTES = 128 << 20


COMMANDS: dict[str, Callable[..., Any]] = {
    "run": run,
    "train": train,
    "evaluate": evaluate,
    "tune": tune,
    "recommend": recommend,
    "predict": predict,
    "check": check,
    "show": show,
    "runs": list_runs,
    "publish": publish,
    "rollback": rollback,
}


def run_command(options: argparse.Namespace) -> int:
    """Returns the exit status."""
    # PySpark 4 logs a stack trace even for an error that is then told in plain words.
    for name in "SQLQueryContextLogger", "DataFrameQueryContextLogger":
        logging.getLogger(name).disabled = True
    # A scheduler stops a job with SIGTERM. As an exception, it lets the job clean up.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    status_file = StatusFile(options.status_file)
    cleanup = ExitStack()
    try:
        cleanup.enter_context(secrets.from_file(options.secrets))
        return _execute(options, status_file).exit_status
    except (Exception, KeyboardInterrupt) as error:
        status = Status.of_error(error)
        _say(f"error: {status.message}" if status.exit_status == 2 else status.message)
        status_file.write_early_failure(status)
        return status.exit_status
    finally:
        cleanup.close()
        signal.signal(signal.SIGTERM, previous)


def _execute(options: argparse.Namespace, status_file: StatusFile) -> Status:
    command = options.command
    config = _config_from(options)
    status_file.properties = config.spark
    requirements.check(command, config)
    run_id = options.run_id and check_run_id(options.run_id)
    # A command's function takes the request, and then those of these options that it has.
    extras = [getattr(options, name) for name in ("run", "user", "item") if name in options]
    hive = requirements.may_use_catalog(command, config)
    with job_session(config.spark, _is_light(config), hive) as spark, status_file.running(spark):
        check_executors(spark)
        request = Request(command, spark, config, ConsoleProgress(spark), run_id, options.force)
        result = COMMANDS[command](request, *extras)
        status = Status.of_result(result)
        status_file.end(status)
    _print(command, result)
    if status.run:
        print(status.run)
    return status


def _config_from(options: argparse.Namespace) -> Config:
    """The config file, overridden by the options that stand for one key, and then by `--set`."""
    shortcuts = {
        "interactions.path": options.interactions,
        "output": options.output,
        "signal.as_of": options.as_of,
    }
    overrides = [(key, value) for key, value in shortcuts.items() if value is not None]
    return load_config(options.config, overrides + [parse_override(each) for each in options.set])


def _print(command: str, result: Any) -> None:
    match command:
        case "runs":
            print(*printable(aligned(result)), sep="\n")
        case "show":
            print(*printable(result), sep="\n")
        case "check":
            print(masked("\n".join(printable(result))))
        case "publish" | "rollback":
            _say(f"Published run {result.name}.")
        case _:
            _say("\n".join(summary(result)))


def _is_light(config: Config) -> bool:
    """Whether the interactions are small local files, and no model computes in the JVM."""
    path = config.interactions.path if config.interactions else None
    if not (path and os.access(path, os.R_OK)) or any(
        m.trains_in_jvm for m in config.models.values()
    ):
        return False
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    sizes = (file.stat().st_size for file in chain([Path(path)], inside) if file.is_file())
    return all(total < _LIGHT_BYTES for total in accumulate(sizes))


def _say(text: str) -> None:
    print(masked(text), file=sys.stderr, flush=True)
