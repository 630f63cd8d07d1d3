"""The config's keys, from the settings classes: for `--help` and for docs/config.md."""

import ast
import inspect
import json
import shutil
import textwrap
from collections.abc import Container
from itertools import pairwise
from typing import Any, Literal, NamedTuple, get_args, get_origin

from recsys_spark.algorithms import ALGORITHMS, Algorithm
from recsys_spark.config.schema import Config
from recsys_spark.ingest.source import Source
from recsys_spark.jobs.commands import RESTORING, TRAINING
from recsys_spark.settings import Settings


class Key(NamedTuple):
    name: str
    default: str
    meaning: str


class Section(NamedTuple):
    table: str
    """The config's top-level key that holds it, or "" for the top level itself."""
    title: str
    about: str
    keys: list[Key]


def sections() -> list[Section]:
    tables = {
        name: part
        for name, field in Config.model_fields.items()
        for part in reversed(_nested_types(field.annotation))
        if inspect.isclass(part) and not get_origin(part) and issubclass(part, Settings)
    }
    found = [Section("", "", "", _keys(Config, tables))]
    for name, kind in tables.items():
        if name == "items":
            about = "The keys of `[interactions]`, and:"
            keys = _keys(kind, without=Source.model_fields)
            found.append(Section(name, "[items] and [users]", about, keys))
        elif name not in ("users", "models"):
            found.append(Section(name, f"[{name}]", "", _keys(kind)))
    about = "Each `[models.NAME]` has an `algorithm`, these keys, and its own."
    found.append(Section("models", "Algorithms", about, _keys(Algorithm)))
    for name, kind in ALGORITHMS.items():
        about = " ".join((kind.__doc__ or "").split())
        found.append(Section("models", name, about, _keys(kind, Algorithm.model_fields)))
    return found


def for_job(job: str) -> str:
    """The keys that a job uses, as text for a terminal."""
    width = max(min(shutil.get_terminal_size().columns, 100) - 2, 40)
    lines = ["config keys, for --config or --set TABLE.KEY=VALUE:"]
    for section in sections():
        if _uses(job, section.table):
            if section.title:
                lines += ["", *textwrap.wrap(f"{section.title}  {section.about}", width)]
            for name, default, meaning in section.keys:
                head = f"  {name} = {default}" if default else f"  {name}"
                lines += textwrap.wrap(f"{head:<27} {meaning}", width, subsequent_indent=" " * 28)
    return "\n".join(lines)


def _uses(job: str, table: str) -> bool:
    """Whether a command reads this top-level table of the config."""
    writing_a_run = {*TRAINING, *RESTORING}
    commands_by_table = {
        "models": {*TRAINING, "check"},
        "evaluate": {*TRAINING, "check"} - {"train"},
        "recommend": {"run", "recommend", "show", "check"},
        "audiences": {"run", "recommend", "check"},
        "predict": {"predict", "check"},
        "gate": {"run", "train", "recommend"},
        "export": {"run", "recommend", "publish", "rollback"},
        "retention": writing_a_run,
    }
    # Any other table is that of the job with its name, or else of every job that reads data.
    others = {table} if table in writing_a_run else {*writing_a_run, "show", "check"}
    return not table or job in commands_by_table.get(table, others)


def _keys(kind: type[Settings], without: Container[str] = ()) -> list[Key]:
    found = []
    texts = _docstrings(kind)
    for name, field in kind.model_fields.items():
        if name not in without:
            unset = field.is_required() or field.default in (None, [], {})
            literals = (
                part for part in _nested_types(field.annotation) if get_origin(part) is Literal
            )
            choices = ", ".join(f'`"{choice}"`' for part in literals for choice in get_args(part))
            meaning = texts[name] + (f" Choices: {choices}." if choices else "")
            found.append(Key(name, "" if unset else json.dumps(field.default), meaning))
    return found


def _docstrings(kind: type[Settings]) -> dict[str, str]:
    """The docstring under each field.

    Pydantic's `use_attribute_docstrings` would read the source at the start of every job.
    """
    found = {}
    for base in reversed([base for base in kind.__mro__ if issubclass(base, Settings)]):
        definition: Any = ast.parse(inspect.getsource(base)).body[0]
        for field, after in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[ast.unparse(field.target)] = " ".join(ast.literal_eval(after.value).split())
    return found


def _nested_types(annotation: Any) -> list[Any]:
    return [annotation, *(part for inner in get_args(annotation) for part in _nested_types(inner))]
