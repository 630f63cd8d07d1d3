"""The command line, for `recsys-spark JOB` and for `spark-submit jobs/JOB.py` alike."""

import argparse
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from itertools import accumulate, chain
from pathlib import Path

from recsys_spark.cli import faults
from recsys_spark.cli.arguments import COMMANDS, build_parser, config_from
from recsys_spark.cli.progress import ConsoleProgress
from recsys_spark.cli.summary import aligned, printable, summary
from recsys_spark.config.schema import Config
from recsys_spark.engine.secrets import masked, without_password
from recsys_spark.engine.session import job_session
from recsys_spark.errors import RecsysError
from recsys_spark.jobs import requirements
from recsys_spark.jobs.context import Request
from recsys_spark.jobs.steps.conclusion import Outcome
from recsys_spark.publish.new_run import check_run_id

_LIGHT_BYTES = 128 << 20


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 done, 2 bad config or input, 3 held back by the gate, 1 anything else."""
    options = build_parser().parse_args(arguments)
    # PySpark 4 logs a stack trace even for an error that is then told in plain words.
    for name in "SQLQueryContextLogger", "DataFrameQueryContextLogger":
        logging.getLogger(name).disabled = True
    # A scheduler stops a job with SIGTERM. As an exception, it lets the job clean up.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _execute(options)
    except RecsysError as error:
        _say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        _say("Stopped.")
        return 1
    except Exception as error:
        plain = faults.explain(error)
        _say(f"error: {plain}" if plain else traceback.format_exc())
        return 2 if plain else 1
    finally:
        signal.signal(signal.SIGTERM, previous)


def _execute(options: argparse.Namespace) -> int:
    config = config_from(options)
    requirements.check(options.command, config)
    run_id = options.run_id and check_run_id(options.run_id)
    # A command's function takes the request, and then those of these options that it has.
    extras = [getattr(options, name) for name in ("run", "user", "item") if name in options]
    with job_session(config.spark, _is_light(config)) as spark:
        progress = ConsoleProgress(spark)
        request = Request(options.command, spark, config, progress, run_id, options.force)
        result = COMMANDS[options.command](request, *extras)
    match options.command:
        case "runs":
            print(*printable(aligned(result)), sep="\n")
        case "show":
            print(*printable(result), sep="\n")
        case "check":
            print(masked("\n".join(printable(result))))
        case "publish" | "rollback":
            _say(f"Published run {result.name}.")
            print(without_password(str(result)))
        case _:
            return _report(result)
    return 0


def _report(outcome: Outcome) -> int:
    """Print the summary and the run's directory. Returns the exit status."""
    _say("\n".join(summary(outcome)))
    print(without_password(str(outcome.folder)))
    was_to_be_used = outcome.asked_to_publish or outcome.manifest.job == "train"
    return 3 if was_to_be_used and outcome.manifest.state == "held back" else 0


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
