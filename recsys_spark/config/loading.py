"""Reads a TOML file and `--set` overrides into a `Config`, before Spark starts."""

import re
import tomllib
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from recsys_spark.config.schema import Config
from recsys_spark.engine.secrets import HIDDEN
from recsys_spark.errors import ConfigError


def load_config(file: str | None, overrides: Iterable[tuple[str, Any]]) -> Config:
    """`overrides` are (dotted key, value), applied in order."""
    try:
        values = tomllib.loads(Path(file).read_text("utf-8-sig")) if file else {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the config {file}: {error}") from None
    for key, value in overrides:
        # One Spark property may be the start of another, as with s3a.endpoint and its .region.
        *tables, last = key.split(".", 1 if key.startswith("spark.") else -1)
        target = values
        for name in tables:
            target = target.setdefault(name, {})
            if not isinstance(target, dict):
                raise ConfigError(f"Cannot set {key}: '{name}' is a value, not a table.")
        target[last] = value
    if re.search(rf"'{re.escape(HIDDEN)}'|:{re.escape(HIDDEN)}@", str(values)):
        raise ConfigError(f"The config has {HIDDEN} in place of a secret. Fill it in.")
    if isinstance(signal := values.get("signal"), dict) and "as_of" in signal:
        signal["as_of"] = _as_of(signal["as_of"])
    try:
        config = Config(**values)
    except ValidationError as error:
        raise ConfigError("\n".join(_problems(error))) from None
    config._from_file = file is not None
    return config


def parse_override(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where VALUE is TOML or else plain text."""
    key, equals, raw = text.partition("=")
    if not equals:
        raise ConfigError("--set takes KEY=VALUE, such as --set recommend.k=20.")
    try:
        value = tomllib.loads(f"value = {raw}")["value"]
    except tomllib.TOMLDecodeError:
        value = raw
    # As text, a date or a number still suits its own keys, and also a path such as 2027.10.
    return key.strip(), raw if isinstance(value, date | float) else value


def _as_of(value: Any) -> Any:
    """A bare date stands for the end of that day."""
    if str(value).isdigit():  # Pydantic would take 20270131 as seconds since 1970.
        raise ConfigError("signal.as_of: write a date such as 2027-01-31, with a time if you like.")
    return f"{value}T23:59:59.999999" if re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)) else value


def _problems(error: ValidationError) -> list[str]:
    """A line for each mistake, which starts with its key."""
    lines = []
    for problem in error.errors():
        # Pydantic also reports each branch of a union, under the name of its type.
        if problem["loc"][-1:] not in [("str",), ("constrained-str",), ("list[str]",)]:
            where = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
            lines.append(f"{where or 'config'}: {problem['msg'].removeprefix('Value error, ')}")
    return lines
