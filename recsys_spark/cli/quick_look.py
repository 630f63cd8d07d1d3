"""`show` without Spark, for a run on a local disk that has stored the answer."""

import argparse
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

from recsys_spark import online
from recsys_spark.cli.terminal import printable
from recsys_spark.errors import RecsysError
from recsys_spark.online import look, stored_run
from recsys_spark.online.places import Place
from recsys_spark.schema import ITEM, SIMILAR_ITEM


def show_stored(options: argparse.Namespace) -> bool:
    """Whether it has printed the answer. If not, the job on Spark answers or tells the fault."""
    if (
        options.reasons
        or options.set
        or options.interactions
        or options.as_of
        or options.status_file
    ):
        return False
    with suppress(RecsysError, OSError, ValueError, AttributeError):
        if (run := _served_run(options)) and (lines := _answer(run, options.user, options.item)):
            print(*printable(lines), sep="\n")
            if options.user is not None and not any("because of" in line for line in lines):
                print("For reasons, pass --reasons.", file=sys.stderr)
            return True
    return False


def _served_run(options: argparse.Namespace) -> Place | None:
    """The run that is asked about, if it is local, and has served the model that is asked about."""
    config = tomllib.loads(Path(options.config).read_text("utf-8-sig")) if options.config else {}
    output, wanted = str(options.output or config.get("output", "out")), options.run
    if ":" in f"{output}{wanted}" or wanted == "latest":
        return None
    if not wanted:
        run = stored_run.resolved(Place.of(output))
    else:
        run = Place.of(
            wanted if Path(wanted, "manifest.json").exists() else f"{output}/runs/{wanted}"
        )
    served = (run / "manifest.json").json().get("served_model")
    is_asked_for = config.get("recommend", {}).get("model", served) == served
    return run if is_asked_for and (run / "online").exists() else None


def _answer(run: Place, user: str | None, item: str) -> list[str] | None:
    stored = look.StoredAnswers(run)
    stored.check()
    if user is not None:
        return stored.of_user(user)
    if lines := stored.of_item(item):
        return lines
    k = (run / "manifest.json").json()["config"]["recommend"]["k"]
    found = online.Recommender.load(run.path).similar_items(item, k)
    rows = [row | {SIMILAR_ITEM: row[ITEM]} for row in found]
    return look.item_lines(item, rows, "worked out now", stored.titles) if rows else None
