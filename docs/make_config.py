"""Writes config.md from the settings classes: their fields, defaults and docstrings."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

from recsys_spark.algorithms import ALGORITHMS, Algorithm
from recsys_spark.config import Config
from recsys_spark.data.source import Source
from recsys_spark.settings import Settings

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """# Config

A config is TOML, and `--set models.als.rank=128` overrides one key. An unknown key is an error that
suggests the nearest one. Relative paths start at the working directory. Wherever a key takes a
table of data, it takes a path or the keys of `[interactions]`.

This page is written by `docs/make_config.py`."""


def descriptions(kind):
    found = {}
    for base in reversed([base for base in kind.__mro__ if issubclass(base, Settings)]):
        for field, after in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = " ".join(after.value.value.split()).replace("|", "\\|")
    return found


def parts(annotation):
    return [annotation, *(part for inner in get_args(annotation) for part in parts(inner))]


def tables_in(annotation):
    return [
        p
        for p in parts(annotation)
        if inspect.isclass(p) and not get_origin(p) and issubclass(p, Settings)
    ]


def keys(kind, without=()):
    lines, texts = ["| Key | Default | Meaning |", "|---|---|---|"], descriptions(kind)
    for name, field in kind.model_fields.items():
        if name not in without:
            unset = field.is_required() or field.default in (None, [], {})
            default = "" if unset else f"`{json.dumps(field.default)}`"
            choices = [
                f'`"{c}"`'
                for p in parts(field.annotation)
                if get_origin(p) is Literal
                for c in get_args(p)
            ]
            meaning = texts[name] + (f" Choices: {', '.join(choices)}." if choices else "")
            lines.append(f"| `{name}` | {default} | {meaning} |")
    return "\n".join(lines)


def page():
    sections = {
        n: found[0] for n, f in Config.model_fields.items() if (found := tables_in(f.annotation))
    }
    blocks = [INTRODUCTION, keys(Config, without=sections)]
    for name, kind in sections.items():
        if name == "items":
            blocks += [
                "## [items] and [users]",
                "The keys of `[interactions]`, and:",
                keys(kind, Source.model_fields),
            ]
        elif name not in ("users", "models"):
            blocks += [f"## [{name}]", keys(kind)]
    blocks += [
        "## Algorithms",
        "Each `[models.NAME]` has an `algorithm`, these keys, and its own.",
        keys(Algorithm),
    ]
    for name, kind in ALGORITHMS.items():
        blocks += [
            f"### {name}",
            " ".join(kind.__doc__.split()),
            keys(kind, Algorithm.model_fields),
        ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
