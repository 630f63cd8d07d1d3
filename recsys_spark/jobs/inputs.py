"""The tables that a config names, and how each was understood, in words."""

from collections.abc import Iterator
from typing import Any, get_args

from recsys_spark.config.schema import Config
from recsys_spark.engine.secrets import masked
from recsys_spark.ingest.roles import listed
from recsys_spark.ingest.source import Source
from recsys_spark.publish.run_files import BAD_ROWS
from recsys_spark.schema import ITEM, USER
from recsys_spark.settings import Settings

_ID_ROLES = {
    **dict.fromkeys(["items", "recommend.allow", "recommend.block", "audiences.items"], ITEM),
    **dict.fromkeys(["users", "recommend.users", "audiences.opt_out"], USER),
}


def tables(settings: Settings, prefix: str = "") -> Iterator[tuple[str, str | Source]]:
    """Every table under its key, such as "evaluate.test" or "items.join.1"."""
    for name, field in type(settings).model_fields.items():
        key = prefix + name
        value = getattr(settings, name)
        # Text names a table only where a `Source` could stand in its place.
        kinds = get_args(field.annotation)
        entries = {key: value}
        if isinstance(value, list):
            kinds = ()
            entries = {f"{key}.{n}": each for n, each in enumerate(value, 1)}
        elif isinstance(value, dict) and kinds:
            kinds = get_args(kinds[-1])
            entries = {f"{key}.{n}": each for n, each in value.items()}
        for place, each in entries.items():
            if isinstance(each, Source) or (isinstance(each, str) and Source in kinds):
                yield place, each
            if isinstance(each, Settings):
                yield from tables(each, f"{place}.")


def key_of(config: Config, table: str | Source) -> str:
    """The key of a table of the config, or of the path that a `Source` was made from."""
    found = list(tables(config))
    path = table if isinstance(table, str) else table.path
    # One file may serve under two keys, and then only identity tells them apart.
    same = [key for key, each in found if each is table]
    same += [key for key, each in found if each is path]
    same += [key for key, each in found if each in (table, path)]
    return same[0] if same else masked(str(path))


def id_role(key: str) -> str | None:
    """The id column of a table of items or of users. None for a table of user-item pairs."""
    return _ID_ROLES.get(key.partition(".join.")[0])


def is_ranked(key: str) -> bool:
    """Whether a table holds recommendations, whose `score` is no rating."""
    return key.startswith("evaluate.tables.")


def describe(key: str, facts: dict[str, Any], *, keeps_bad_rows: bool) -> list[str]:
    """A line on how a table is stored, one on its columns, and one on any bad rows."""
    lines = [f"{key}: {_storage(facts)}", f"  {_columns(facts, id_role(key))}"]
    if (bad := facts.get("bad_rows")) and bad["count"]:
        lines.append("  Left out {count:,} of {of:,} rows. For one, {example}.".format(**bad))
        if keeps_bad_rows:
            lines[-1] += f" All are in {BAD_ROWS}/{key}."
    return lines


def _storage(facts: dict[str, Any]) -> str:
    files = facts.get("files", 1)
    parts = [facts["source"], facts["format"]]
    if files > 1:
        parts.append(f"{files:,} files")
    dialects = [
        "{encoding}, split at {delimiter!r}, ".format(**each)
        + (f"header on line {each['header_line']}" if each["header_line"] else "no header")
        for each in facts.get("dialects", [])
    ]
    return ", ".join(filter(None, [*parts, " or ".join(dialects)]))


def _columns(facts: dict[str, Any], role: str | None) -> str:
    parts = [f"{use} = {listed(headers)}" for use, headers in facts["columns"].items()]
    parts += [f"decimal mark {mark!r}" for mark in sorted(set(facts["decimal"].values()))]
    if "time_format" in facts:
        parts += [f"times: {facts['time_format']}"]
    if facts["ignored"]:
        # Rules may still use any column of items or users.
        parts += [f"{'not features' if role else 'ignored'}: {listed(facts['ignored'])}"]
    return "; ".join(parts)
