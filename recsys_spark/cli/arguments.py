"""The commands, their options and their help."""

import argparse

from recsys_spark import __version__
from recsys_spark.jobs.commands import PURPOSES, RESTORING, TRAINING


class _CommandParser(argparse.ArgumentParser):
    def format_help(self) -> str:
        """The keys' descriptions are read from the source, so only when help is asked for."""
        from recsys_spark.cli import reference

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
    for name, purpose in PURPOSES.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        _add_options(name, command)
    return parser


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
        add("--reasons", action="store_true", help="work out reasons that the run has not stored")
        subject = command.add_mutually_exclusive_group(required=True)
        subject.add_argument("--user", metavar="ID")
        subject.add_argument("--item", metavar="ID")
