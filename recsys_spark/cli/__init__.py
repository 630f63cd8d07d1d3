"""The command line, for `recsys-spark JOB` and for `spark-submit jobs/JOB.py` alike."""

import sys
from collections.abc import Sequence
from importlib import import_module

from recsys_spark.cli.arguments import build_parser
from recsys_spark.errors import ConfigError


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 done, 2 bad config or input, 3 held back by the gate, 1 anything else."""
    options = build_parser().parse_args(arguments)
    # The imports below are slow, and a stored answer needs only the first.
    if options.command == "show":
        from recsys_spark.cli.quick_look import show_stored

        if show_stored(options):
            return 0
    try:
        import_module("recsys_spark.engine")
    except ConfigError as error:  # The engine refuses to load on this operating system.
        print(f"error: {error}", file=sys.stderr)
        return 2
    from recsys_spark.cli.command import run_command

    return run_command(options)
