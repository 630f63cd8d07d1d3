"""How a delimited file is written, from a sample of its first bytes."""

import codecs
import csv
import io
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from recsys_spark.data import roles
from recsys_spark.data.source import Source
from recsys_spark.errors import InputError

# The libraries know separators of one character only, so this one stands in for longer ones.
_STAND_IN = "\x1f"
_DELIMITERS = [",", ";", "\t", "|", " ", _STAND_IN]
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_HEADER_WITHIN = 30
_EXAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Dialect:
    encoding: str
    delimiter: str
    escape: str
    multiline: bool
    """Whether a quoted field may hold a line break."""
    title_lines: int
    has_header: bool
    names: tuple[str, ...]
    """One for each field of a row; "" where the header has none."""
    unproven: bool
    """Whether the sample was all ASCII, so that the rest may not be the UTF-8 it is taken for."""


def sniff(sample: bytes, whole: bool, source: Source) -> tuple[Dialect, list[list[str]]] | None:
    """The dialect and the first data rows; None for a blank file. `whole`: the file ends here."""
    encoding = source.encoding or _encoding(sample, whole)
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(sample, whole).lstrip("\ufeff")
    except UnicodeError:
        raise InputError(f"it is not {encoding} text. Set `encoding`.") from None
    if not text.strip():
        return None
    lines = io.StringIO(text, newline="").readlines()
    lines = lines if whole else lines[:-1] or lines
    delimiter, escape = _separators(lines, source)
    quote = str(source.options.get("quote", '"'))

    def parse(strict: bool = False) -> "csv._reader":  # type: ignore[name-defined]
        mark = delimiter if len(delimiter) == 1 else _STAND_IN
        return csv.reader(
            (line.replace(delimiter, mark) for line in lines),
            delimiter=mark,
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
            escapechar=None if escape == '"' else escape,
            skipinitialspace=delimiter != " ",
            strict=strict,
        )

    # The module's limit on a field is global, and below the size of a sample.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = parse()
    rows, ends = [], [0]
    for row in islice(reader, _EXAMPLE_ROWS):
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)

    multiline = False
    if quote and quote in text:
        multiline = sum(1 for _ in parse()) < len(lines)
        reader = parse(strict=True)
        try:
            sum(1 for _ in reader)
        except csv.Error:
            if multiline and (whole or reader.line_num < len(lines)):
                raise InputError(
                    f"a quote is left open at or before line {reader.line_num}. Close it, or if "
                    'quotes are ordinary characters here, set options = { quote = "" }.'
                ) from None

    header = _header(rows, source)
    start = 0 if header is None else header + 1
    data = [row for row in rows[start:] if any(row)]
    dialect = Dialect(
        encoding=encoding,
        delimiter=delimiter,
        escape=escape,
        multiline=multiline,
        title_lines=ends[header or 0],
        has_header=header is not None,
        names=_names(None if header is None else rows[header], data, source),
        unproven=not (whole or source.encoding) and sample.isascii(),
    )
    return dialect, data


def _encoding(sample: bytes, whole: bool) -> str:
    from charset_normalizer import from_bytes

    if not whole and b"\0" not in sample:
        # Half a character at the end would rule out UTF-8.
        sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b"\r")) + 1] or sample
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    possible = {name for match in matches for name in match.could_be_from_charset}
    # The order matters: the library ranks by language, which ids and numbers do not have.
    order = _ENCODINGS[1:5] if b"\0" in sample else ["utf_8", "cp1252"]
    for name in order:
        if name in possible:
            return codecs.lookup(name).name
    raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252. Set `encoding` or `format`.")


def _separators(lines: list[str], source: Source) -> tuple[str, str]:
    """The delimiter, and the character that escapes a quote."""
    from clevercsv import Detector

    first = [line for line in lines[:100] if line.strip()][:60]
    escaped = islice((line for line in lines if '\\"' in line), 10)
    text = "".join(line.rstrip("\r\n")[:2000] + "\n" for line in [*first, *escaped])
    given = source.delimiter or source.options.get("sep") or source.options.get("delimiter")
    if source.borrowed and str(given) not in text:
        given = None
    long = str(given) if given else "::"
    found = Detector().detect(text.replace(long, _STAND_IN), [_STAND_IN] if given else _DELIMITERS)
    if found is None and not given:
        raise InputError("its separator is not clear. Set `delimiter`.")
    escape = str(source.options.get("escape", "\\" if found and found.escapechar == "\\" else '"'))
    if given or found.delimiter == _STAND_IN:
        return long, escape
    # One column under a header such as "User ID" has no separator.
    separates = found.delimiter and 2 * sum(found.delimiter in line for line in first) > len(first)
    return (found.delimiter if separates or found.delimiter not in ("", " ") else ","), escape


def _header(rows: list[list[str]], source: Source) -> int | None:
    """The number of the row that names an id column. Guessing at any other could lose a row."""
    given = [*source.columns.values(), *(source.names or [])]
    known = (roles.ID_HEADERS | {roles.plain(name) for name in given}) - {""}
    top = rows[:_HEADER_WITHIN]
    filled = [sum(map(bool, row)) for row in top]
    named = [len(known.intersection(map(roles.plain, row))) for row in top]
    best = max(range(len(top)), key=lambda number: (named[number], filled[number]))
    # A lone word such as "book" among full rows is a value.
    on_top = all(count < filled[best] for count in filled[:best])
    if named[best] > 1 or (named[best] and on_top and (not source.names or filled[best] == 1)):
        return best
    if source.names:
        return None
    first = next((row for row in rows if any(row)), [])
    raise InputError(
        f"no header names a user or an item column; the first row is {roles.listed(first)}. "
        'If there is no header, add one or set, for example, names = ["user_id", "item_id"]. '
        'If that is the header, set, for example, columns = { item_id = "..." }.'
    )


def _names(header: list[str] | None, data: list[list[str]], source: Source) -> tuple[str, ...]:
    width = Counter(map(len, data)).most_common(1)[0][0] if data else len(header or [])
    if header is not None and (source.borrowed or not source.names):
        names = header
    else:
        names = list(source.names or [])
        if names[-1] == "...":
            names = names[:-1] + [""] * (width - len(names) + 1)
        if source.borrowed and width >= 2:
            names = names[:width]
        if len(names) > width > 0 or (width > len(names) and any(r[-1] for r in data)):
            raise InputError(
                f"its rows have {width} fields, but `names` has {len(names)}. Check `names` and "
                '`delimiter`. A last name of "..." stands for all the other fields.'
            )
    # Some exports end each row with a separator, but not the header.
    if width > len(names) and not any(any(row[len(names) :]) for row in data):
        names = names + [""] * (width - len(names))
    return tuple(names)
