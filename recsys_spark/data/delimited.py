"""Delimited text, read by Spark with no job of its own and no row lost in silence."""

import atexit
import codecs
import re
import shutil
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.data import roles
from recsys_spark.data.dialect import Dialect, sniff
from recsys_spark.data.fields import FILE, NOTES, quoted
from recsys_spark.data.folders import check_is_table, file_column, load, partitions, sample
from recsys_spark.data.source import Source
from recsys_spark.errors import InputError
from recsys_spark.runtime.failures import refuse
from recsys_spark.runtime.files import Location

_SAMPLE_BYTES = 1 << 20
_MALFORMED = "_malformed_row"
_SHAPE = str.maketrans("123456789", "000000000")


def read_delimited(
    root: Location, files: list[Location], source: Source, scratch: Location | None
) -> DataFrame:
    """String columns, and FILE. Spark reads by position, so each layout gets its own scan."""
    size = max(_SAMPLE_BYTES // len(files), _SAMPLE_BYTES // 16)
    groups: dict[Dialect, list[Location]] = defaultdict(list)
    rows: dict[Dialect, list[list[str]]] = {}
    for file in files:
        start = sample(file, size)
        check_is_table(file, start)
        try:
            sniffed = sniff(start, len(start) < size, source)
        except InputError as error:
            raise InputError(f"Cannot read {file}: {error}") from None
        if sniffed:
            groups[sniffed[0]].append(file)
            rows.setdefault(*sniffed)
    if not groups:
        raise InputError(f"{root} is empty.")

    first = next(iter(groups))
    spelling = {roles.plain(name): name for name in first.names if name}
    frames = []
    for dialect, members in groups.items():
        names = _column_names(dialect, members[0], spelling)
        notes = {
            name: {"examples": _examples(rows[dialect], place), "filled_rows": True}
            for place, name in enumerate(names)
        }
        if _needs_copy(dialect):
            scratch = scratch or _local_scratch(members[0])
            frames += [_scan_copy(root, file, dialect, notes, source, scratch) for file in members]
        else:
            frames.append(_scan(root, members, dialect, notes, source, file_column(members)))
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)


def _column_names(dialect: Dialect, file: Location, spelling: dict[str, str]) -> list[str]:
    """Names as the first file spells them, which must have the same ones in some order."""
    named = [name for name in dialect.names if name]
    if len({name.lower() for name in named}) < len(named):
        raise InputError(f"{file} has two columns of one name: {roles.listed(named)}. Rename one.")
    keys = {roles.plain(name) for name in named}
    if keys != set(spelling):
        raise InputError(
            f"{file} has the columns {roles.listed(named)}, but the files before it have "
            f"{roles.listed(list(spelling.values()))}. Narrow `path` to one table, as in "
            '"folder/ratings*.csv".'
        )
    respell = spelling if len(keys) == len(named) else {}
    return [
        respell.get(roles.plain(name), name) if name else f"_c{place}"
        for place, name in enumerate(dialect.names)
    ]


def _examples(rows: list[list[str]], place: int) -> list[str]:
    """Values of different shapes, from which cleaning learns a column's spelling with no job."""
    values = (row[place][:40] for row in rows if place < len(row) and row[place])
    return list({value.translate(_SHAPE): value for value in values}.values())[:20]


def _scan(
    root: Location,
    files: list[Location],
    dialect: Dialect,
    notes: dict[str, dict[str, Any]],
    source: Source,
    origin: Column,
) -> DataFrame:
    options = {
        "header": dialect.has_header,
        "escape": dialect.escape,
        "multiLine": dialect.multiline,
        "unescapedQuoteHandling": "RAISE_ERROR" if dialect.multiline else "STOP_AT_DELIMITER",
        "ignoreLeadingWhiteSpace": True,
        "ignoreTrailingWhiteSpace": True,
        "columnNameOfCorruptRecord": _MALFORMED,
    }
    folders = [name for name in partitions(root, files[0]) if name not in notes]
    schema = ", ".join(f"{quoted(name)} string" for name in [*notes, _MALFORMED, *folders])
    reader = root.spark.read.format("csv").schema(schema).options(**options)
    reader = reader.options(**source.options).option("sep", dialect.delimiter.replace("\\", "\\\\"))
    frame = load(reader, root, files).withColumn(FILE, origin)

    width = f"' does not have {len(notes)} fields. Correct it, or check `delimiter`."
    if not dialect.multiline:
        width += " If a quoted field has a line break, set options = { multiLine = true }."
    problems = F.when(
        F.col(_MALFORMED).isNotNull(),
        refuse(F.col(FILE), ": the row '", F.substring(F.col(_MALFORMED), 1, 200), width),
    )
    # Spark counts a row's fields only if the query uses every one of them, as this does.
    content = F.concat_ws("", *map(quoted, notes))
    if dialect.unproven:
        advice = '\' is not UTF-8. Set `encoding`, for example to "cp1252".'
        garbled = refuse(F.col(FILE), ": the text '", F.substring(content, 1, 200), advice)
        problems = problems.when(content.contains("\ufffd"), garbled)
    keep = F.when(content == "", False).otherwise(problems.otherwise(True))
    columns = [F.col(quoted(name)).alias(name, metadata={NOTES: notes[name]}) for name in notes]
    return frame.where(keep).select(*columns, *map(quoted, folders), FILE)


def _needs_copy(dialect: Dialect) -> bool:
    """Spark cannot skip a title, and reads few encodings but UTF-8, or splits lines in them."""
    return dialect.title_lines > 0 or dialect.encoding not in ("utf-8", "utf-8-sig", "ascii")


def _scan_copy(
    root: Location,
    file: Location,
    dialect: Dialect,
    notes: dict[str, dict[str, Any]],
    source: Source,
    scratch: Location,
) -> DataFrame:
    folder = scratch / f"text-{uuid.uuid4().hex}"
    levels = [f"{name}={value}" for name, value in partitions(root, file).items()]
    copy = folder / "/".join([*levels, "copy.csv"])
    try:
        copy.write_chunks(_as_utf8(file, dialect))
    except UnicodeError:
        raise InputError(f"{file} is not all {dialect.encoding} text. Set `encoding`.") from None
    return _scan(folder, [copy], dialect, notes, source, F.lit(str(file)))


def _as_utf8(file: Location, dialect: Dialect) -> Iterator[bytes]:
    pieces = codecs.iterdecode(file.read_chunks(4 * _SAMPLE_BYTES), dialect.encoding)
    title = rf"\A\ufeff?(?:[^\r\n]*(?:\r\n|\r|\n)){{{dialect.title_lines}}}"
    yield re.sub(title, "", next(pieces)).encode()
    yield from (piece.encode() for piece in pieces)


def _local_scratch(file: Location) -> Location:
    if not re.fullmatch(r"local(\[.*\])?", file.spark.sparkContext.master):
        raise InputError(
            f"{file} has a title or is not UTF-8, so Spark needs a copy of it. "
            "Give a scratch folder that the executors can read."
        )
    folder = tempfile.mkdtemp(prefix="recsys-text-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Location(file.spark, f"file:{folder}")
