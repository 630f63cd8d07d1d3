"""Delimited text, read by Spark with no job of its own and no row lost in silence."""

import atexit
import codecs
import operator
import re
import shutil
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame, DataFrameReader
from pyspark.sql import functions as F

from recsys_spark.data import roles
from recsys_spark.data.dialect import Dialect, sniff
from recsys_spark.data.fields import ALLOW, FAULT, FILE, NOTES, RAW, quoted, typical
from recsys_spark.data.folders import check_is_table, file_column, load, partitions, sample
from recsys_spark.data.source import Source
from recsys_spark.errors import InputError
from recsys_spark.runtime.failures import refuse
from recsys_spark.runtime.files import Location

_SAMPLE_BYTES = 1 << 20
_SMALL_BYTES = 32 << 20
_MALFORMED = "_malformed_row"
_TOTALS = [
    spelled
    for word in ("Total", "Totals", "Total:", "Grand total", "Subtotal", "Sum", "Summe", "Gesamt")
    for spelled in dict.fromkeys([word, word.lower(), word.title(), word.upper()])
]


def read_delimited(
    root: Location, files: list[Location], source: Source, scratch: Location | None
) -> tuple[DataFrame, list[Dialect]]:
    """String columns and FILE. Spark reads by position, so each dialect gets its own scan."""
    size = max(_SAMPLE_BYTES // len(files), _SAMPLE_BYTES // 16)
    groups: dict[Dialect, list[Location]] = defaultdict(list)
    examples: dict[str, list[str]] = defaultdict(list)
    for file in files:
        start = sample(file, size)
        check_is_table(file, start)
        small = file.name.endswith(".gz") or file.size() < _SMALL_BYTES
        try:
            sniffed = sniff(start, len(start) < size, small, source)
        except InputError as error:
            raise InputError(f"Cannot read {file}: {error}") from None
        if sniffed:
            dialect, rows = sniffed
            groups[dialect].append(file)
            whole = [row for row in rows if len(row) == len(dialect.names)]
            for name, values in zip(dialect.names, zip(*whole, strict=True), strict=False):
                examples[roles.plain(name)] += typical(values)
    if not groups:
        raise InputError(f"{root} is empty.")

    spelling = {roles.plain(name): name for name in next(iter(groups)).names if name}
    shared = {"path": str(root), "filled_rows": True}
    frames = []
    for dialect, members in groups.items():
        notes = {
            name: shared | {"examples": typical(examples[roles.plain(name)])}
            for name in _column_names(dialect, members[0], spelling)
        }
        if _needs_copy(dialect):
            scratch = scratch or _local_scratch(members[0])
            for file in members:
                folder, copy = _copy(root, file, dialect, scratch)
                raw = load(_reader(root, file, dialect, notes, source), folder, [copy])
                raw = raw.withColumn(FILE, F.lit(str(file)))
                frames.append(_checked(raw, dialect, notes, source))
        else:
            reader = _reader(root, members[0], dialect, notes, source)
            raw = load(reader, root, members, everything=len(members) == len(files))
            frames.append(
                _checked(raw.withColumn(FILE, file_column(members)), dialect, notes, source)
            )
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames), list(groups)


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


def _reader(
    root: Location, file: Location, dialect: Dialect, names: Iterable[str], source: Source
) -> DataFrameReader:
    # Declared as strings, partition values keep their leading zeros.
    columns = dict.fromkeys([*names, _MALFORMED, *partitions(root, file)])
    return (
        root.spark.read.format("csv")
        .schema(", ".join(f"{quoted(name)} string" for name in columns))
        .options(
            header=dialect.has_header,
            escape=dialect.escape,
            multiLine=dialect.multiline,
            unescapedQuoteHandling="RAISE_ERROR" if dialect.multiline else "STOP_AT_DELIMITER",
            ignoreLeadingWhiteSpace=True,
            ignoreTrailingWhiteSpace=True,
            columnNameOfCorruptRecord=_MALFORMED,
        )
        .options(**source.options)
        .option("sep", dialect.delimiter.replace("\\", "\\\\"))
    )


def _checked(
    frame: DataFrame, dialect: Dialect, notes: dict[str, dict[str, Any]], source: Source
) -> DataFrame:
    """Drop empty rows and repeats of the header. A row that Spark would misread stops the job.

    If the source allows bad rows, they stay, with FAULT and RAW.
    """
    file, row = F.col(FILE), F.col(_MALFORMED)
    cells = [F.col(quoted(name)) for name in notes]
    content = F.concat_ws(dialect.delimiter, *cells)
    # Spark counts a row's fields only if the query uses every one of them, as this does.
    filled = F.coalesce(*cells).isNotNull()
    ragged = row.isNotNull() & (filled | row.rlike(r"\w"))
    cure = "Correct it, or check `delimiter`."
    if not dialect.multiline:
        cure += " If a quoted field has a line break, set options = { multiLine = true }."
    faults = [(ragged, f"does not have {len(notes)} fields", cure)]
    # Among names, "Total" may be one more. Among numbers, codes and dates it is not.
    if re.search(r"\d", "".join(next(iter(notes.values()))["examples"][:1])):
        faults += [(cells[0].isin(_TOTALS), "is a row of totals", "Remove it.")]
    text, keep = F.coalesce(F.trim(row), content), F.when(F.lit(False), False)
    for found, what, advice in faults:
        refusal = refuse(
            file, ": the row '", F.substring(text, 1, 200), f"' {what}. {advice} {ALLOW}"
        )
        keep = keep.when(found, True if source.bad_rows else refusal)
    fault = F.coalesce(*(F.when(found, what) for found, what, _ in faults))
    marks = [fault.alias(FAULT), F.when(fault.isNotNull(), text).alias(RAW)]
    if dialect.multiline and len(cells) > 1:
        # A quote left open in the last column runs to the end of the file, and ends in a row.
        between = re.escape(dialect.delimiter)
        a_row = rf"[\r\n][^\s{between}]+{between}(?! )"
        a_row += rf"([^{between}\n]*{between}){{{len(cells) - 2}}}.*\s*\z"
        advice = "' runs on over whole rows. Close its quote."
        unclosed = refuse(file, ": the value '", F.substring(cells[-1], 1, 100), advice)
        keep = keep.when(cells[-1].contains("\n") & cells[-1].rlike(a_row), unclosed)
    if dialect.unproven:
        advice = '\' is not UTF-8. Set `encoding`, for example to "cp1252".'
        garbled = refuse(file, ": the text '", F.substring(content, 1, 200), advice)
        keep = keep.when(content.contains("\ufffd"), garbled)
    if dialect.has_header and any(dialect.names):
        same = [cell == name for cell, name in zip(cells, dialect.names, strict=True) if name]
        keep = keep.when(reduce(operator.and_, same[:3]), False)
    return frame.where(keep.otherwise(filled)).select(
        *(F.col(quoted(name)).alias(name, metadata={NOTES: notes[name]}) for name in notes),
        *(quoted(name) for name in frame.columns if name not in (*notes, _MALFORMED)),
        *(marks if source.bad_rows else []),
    )


def _needs_copy(dialect: Dialect) -> bool:
    """Spark cannot skip a title, and reads few encodings but UTF-8, or splits lines in them."""
    return dialect.title_lines > 0 or dialect.encoding not in ("utf-8", "utf-8-sig", "ascii")


def _copy(
    root: Location, file: Location, dialect: Dialect, scratch: Location
) -> tuple[Location, Location]:
    """A new root, and in the same partition under it the file as UTF-8 without its title."""
    folder = scratch / f"text-{uuid.uuid4().hex}"
    levels = [f"{name}={value}" for name, value in partitions(root, file).items()]
    copy = folder / "/".join([*levels, "copy.csv"])
    try:
        copy.write_chunks(_as_utf8(file, dialect))
    except UnicodeError:
        raise InputError(f"{file} is not all {dialect.encoding} text. Set `encoding`.") from None
    return folder, copy


def _as_utf8(file: Location, dialect: Dialect) -> Iterator[bytes]:
    pieces = codecs.iterdecode(file.read_chunks(4 * _SAMPLE_BYTES), dialect.encoding)
    title = rf"\A\ufeff?(?:[^\r\n]*(?:\r\n|\r|\n)){{{dialect.title_lines}}}"
    yield re.sub(title, "", next(pieces)).encode()
    yield from (piece.encode() for piece in pieces)


def _local_scratch(file: Location) -> Location:
    if not file.spark.sparkContext._jsc.sc().isLocal():
        raise InputError(
            f"{file} has a title or is not UTF-8, so Spark needs a copy of it. "
            "Give a scratch folder that the executors can read."
        )
    folder = tempfile.mkdtemp(prefix="recsys-text-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Location(file.spark, f"file:{folder}")
