"""The command line, for `recsys-spark JOB` and for `spark-submit jobs/JOB.py` alike."""

import argparse
import signal
import sys
import traceback
from collections.abc import Callable, Sequence

from recsys_spark import __version__
from recsys_spark.config import load_config, parse_override, without_password
from recsys_spark.errors import RecsysError
from recsys_spark.runtime.session import job_session
from recsys_spark.storage.runs import check_run_id
from recsys_spark.workflows import jobs
from recsys_spark.workflows.job import Job
from recsys_spark.workflows.summary import summary


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 when done, 2 for bad config or input, 1 for anything else."""
    options = _parser().parse_args(arguments)
    # A scheduler stops a job with SIGTERM. As an exception, it lets the job clean up.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(_execute(options))
    except RecsysError as error:
        _say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        _say("Stopped.")
        return 1
    except Exception:
        _say(traceback.format_exc())
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _execute(options: argparse.Namespace) -> str:
    shortcuts = {"interactions.path": options.interactions, "output": options.output}
    overrides = [(key, value) for key, value in shortcuts.items() if value is not None]
    config = load_config(options.config, overrides + [parse_override(s) for s in options.set])
    jobs.check(options.job, config)
    run_id = options.run_id and check_run_id(options.run_id)
    with job_session(config.spark) as spark:
        job = Job(options.job, spark, config, run_id)
        with job.running():
            if options.job in jobs.SERVING:
                jobs.SERVING[options.job](job, options.run)
            else:
                jobs.TRAINING[options.job](job)
    _say("\n".join(summary(job)))
    return without_password(str(job.run.folder))


def _say(text: str) -> None:
    print(without_password(text), file=sys.stderr, flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recsys-spark",
        description="Recommendations for everyone, on Apache Spark.",
        epilog="The last line on standard output is the run directory.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="job", required=True, metavar="JOB")
    everything: dict[str, Callable[..., None]] = {**jobs.TRAINING, **jobs.SERVING}
    for name, function in everything.items():
        command = commands.add_parser(
            name, help=function.__doc__, description=function.__doc__, allow_abbrev=False
        )
        add = command.add_argument
        add("--config", metavar="FILE", help="a TOML file of settings")
        add("--set", metavar="KEY=VALUE", action="append", default=[], help="override one key")
        add("--interactions", metavar="PATH", help="short for --set interactions.path=PATH")
        add("--output", metavar="PATH", help="short for --set output=PATH")
        add("--run-id", metavar="ID", help="the new run's name; by default its time")
        if name in jobs.SERVING:
            add("--run", metavar="DIR", required=True, help="an earlier run, its id, or 'latest'")
    return parser
