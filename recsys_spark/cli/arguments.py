"""The commands, their options and their help."""

import argparse
from collections.abc import Callable
from typing import Any

from recsys_spark import __version__
from recsys_spark.cli import reference
from recsys_spark.config.loading import load_config, parse_override
from recsys_spark.config.schema import Config
from recsys_spark.jobs.check import check
from recsys_spark.jobs.evaluate import evaluate
from recsys_spark.jobs.predict import predict
from recsys_spark.jobs.publish import publish, rollback
from recsys_spark.jobs.recommend import recommend
from recsys_spark.jobs.requirements import RESTORING, TRAINING
from recsys_spark.jobs.run import run
from recsys_spark.jobs.runs import list_runs
from recsys_spark.jobs.show import show
from recsys_spark.jobs.train import train
from recsys_spark.jobs.tune import tune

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
"""Each function's docstring is its command's help."""


class _CommandParser(argparse.ArgumentParser):
    def format_help(self) -> str:
        """The keys' descriptions are read from the source, so only when help is asked for."""
        return f"{super().format_help()}\n{reference.for_job(self.prog.split()[-1])}\n"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recsys-spark",
        description="Recommendations for everyone, on Apache Spark.",
        epilog="The last line on standard output is the run directory.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="JOB", parser_class=_CommandParser
    )
    parser.set_defaults(interactions=None, as_of=None, run_id=None, force=False)
    for name, function in COMMANDS.items():
        purpose = function.__doc__
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        _add_options(name, command)
    return parser


def config_from(options: argparse.Namespace) -> Config:
    """The config file, overridden by the options that stand for one key, and then by `--set`."""
    shortcuts = {
        "interactions.path": options.interactions,
        "output": options.output,
        "signal.as_of": options.as_of,
    }
    overrides = [(key, value) for key, value in shortcuts.items() if value is not None]
    return load_config(options.config, overrides + [parse_override(each) for each in options.set])


def _add_options(name: str, command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    writes_a_run = name in TRAINING + RESTORING
    add("--config", metavar="FILE", help="a TOML file of settings")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="override one key")
    add("--output", metavar="PATH", help="short for --set output=PATH")
    add("--secrets", metavar="FILE", help='lines of NAME = "value", for ${NAME} in the config')
    add("--status-file", metavar="PATH", help="write how the job ended there, for a scheduler")
    if writes_a_run or name in ("show", "check"):
        add("--interactions", metavar="PATH", help="short for --set interactions.path=PATH")
        add("--as-of", metavar="DATE", help="ignore later events, and fill {date} in paths")
    if writes_a_run:
        add("--run-id", metavar="ID", help="the new run's name; by default its time")
    if name in ("run", "train", "recommend"):
        add("--force", action="store_true", help="go ahead even if the quality gate objects")
    if name in RESTORING:
        add("--run", metavar="DIR", required=True, help="an earlier run, its id, or 'latest'")
    if name == "publish":
        add("--run", metavar="ID", required=True, help="the run to publish")
    if name == "show":
        add("--run", metavar="DIR", help="by default the published run")
        subject = command.add_mutually_exclusive_group(required=True)
        subject.add_argument("--user", metavar="ID")
        subject.add_argument("--item", metavar="ID")
