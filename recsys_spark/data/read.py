"""A `Source` to a raw DataFrame whose mapped columns bear their roles' names."""

import re
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recsys_spark.data import folders, roles
from recsys_spark.data.delimited import read_delimited
from recsys_spark.data.fields import FAULT, FILE, NOTES, RAW, data_columns, quoted
from recsys_spark.data.source import Source
from recsys_spark.errors import ConfigError, InputError
from recsys_spark.runtime.files import Location
from recsys_spark.settings import suggest

_FILE_FORMATS = ("csv", "parquet", "orc", "json", "avro")
_SECRET_KEY = r"(?i)pass|pwd|secret|token|key|credential|url|uri"
_SECRET_IN_URL = r"(?i)(?:password|pwd|token|secret)=([^&;\s]+)|[:/]([^:/@\s]+)@"


def read(spark: SparkSession, source: Source, scratch: Location | None = None) -> DataFrame:
    """The table as it is stored, for `clean`. Text gives strings, and a path adds the column FILE.

    `scratch` takes copies of text that Spark cannot read as it is, and must outlive the frame.
    A local session can do without.
    """
    if source.bad_rows:
        raise ConfigError("`bad_rows` needs a job, whose run directory takes the rows left out.")
    return read_with_layout(spark, source, scratch)[0]


def read_with_layout(
    spark: SparkSession, source: Source, scratch: Location | None
) -> tuple[DataFrame, dict[str, Any]]:
    """Also how it is stored. If the source allows bad rows, FAULT and RAW may mark some."""
    try:
        frame, layout = _load(spark, source, scratch)
    except (PySparkException, Py4JJavaError) as error:
        name = source.path or source.table or f"the {source.format} source"
        # The cause is left off because it may quote the options.
        raise InputError(
            _without_secrets(f"Cannot read {name}: {_reason(error)}", source)
        ) from None
    return _with_roles(frame, source), layout


def _load(
    spark: SparkSession, source: Source, scratch: Location | None
) -> tuple[DataFrame, dict[str, Any]]:
    if source.path is None:
        _refuse_text_settings(source)
        reader = spark.read.options(**source.options)
        frame = reader.table(source.table) if source.table else reader.load(format=source.format)
        return frame, {"format": source.format or "table"}

    root = Location(spark, source.path)
    kind = source.format and source.format.lower()
    # Read as plain Parquet, a Delta table would bring back its deleted rows.
    if kind is None and (root / "_delta_log").exists():
        kind = "delta"
    if kind and kind not in _FILE_FORMATS:
        _refuse_text_settings(source)
        frame = spark.read.format(kind).options(**source.options).load(root.uri)
        return frame.withColumn(FILE, F.lit(str(root))), {"format": kind}

    files = root.data_files()
    if not files:
        raise InputError(
            f"{root} has no data. Spark skips empty files and names that start with '_' or '.'."
            if root.exists()
            else f"{root} does not exist. Check `path`."
        )
    kind = kind or folders.format_of(files)
    layout = {"format": kind, "files": len(files)}
    if kind == "csv":
        frame, dialects = read_delimited(root, files, source, scratch)
        distinct = {str(each.facts): each.facts for each in dialects}
        return frame, layout | {"dialects": list(distinct.values())}

    _refuse_text_settings(source)
    reader = spark.read.format(kind).options(mergeSchema=True, mode="FAILFAST")
    if kind == "json":
        is_array = folders.sample(files[0], 64).lstrip().startswith(b"[")
        reader = reader.option("multiLine", is_array)
        if source.bad_rows and not is_array:
            reader = reader.options(mode="PERMISSIVE", columnNameOfCorruptRecord=RAW)
    if kind == "parquet":
        # Without this, Spark refuses the nanosecond times that pandas writes. It has no option.
        spark.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")
    frame = folders.load(reader.options(**source.options), root, files)
    if not frame.columns:
        raise InputError(f"{root} is empty.")
    frame = frame.withColumn(FILE, folders.file_column(files))
    if RAW in frame.columns:
        frame = frame.withColumn(FAULT, F.when(F.col(RAW).isNotNull(), "is not a JSON record"))
    return frame, layout


def _refuse_text_settings(source: Source) -> None:
    for key in "names", "delimiter", "encoding":
        if getattr(source, key) and not source.borrowed:
            raise ConfigError(
                f"`{key}` applies only to delimited text under `path`. Remove it, or set "
                'format = "csv" if that is what the files hold.'
            )


def _with_roles(frame: DataFrame, source: Source) -> DataFrame:
    """Apply `columns`, and note in each column what cleaning needs to know of the source."""
    headers = data_columns(frame)
    renamed: dict[str, str] = {}
    for role, header in source.columns.items():
        found = roles.only(roles.matching(headers, header), role) if header else None
        if header and found is None:
            if source.borrowed:
                continue
            raise InputError(
                f"{source.path or source.table or 'The source'} has no column '{header}', which "
                f"`columns` gives as the {role}. {suggest(header, headers)}"
            )
        rivals = roles.matching(headers, role) if header else roles.usual(headers, role)
        renamed = {name: f"{name}_unused" for name in rivals} | renamed
        if found is not None:
            renamed[found] = role

    settings = source.model_dump(include={"decimal", "time_format"}, exclude_none=True)
    columns = []
    for field in frame.schema:
        notes = field.metadata.get(NOTES, {}) | settings | {"header": field.name}
        name = renamed.get(field.name, field.name)
        columns.append(F.col(quoted(field.name)).alias(name, metadata={NOTES: notes}))
    return frame.select(columns)


def _reason(error: Exception) -> str:
    """The first message and the deepest cause, without stack traces."""
    lines = str(getattr(error, "java_exception", error)).strip().splitlines() or [""]
    causes = re.findall(r"^Caused by: (.*)", str(error), re.MULTILINE)
    return causes[-1] if causes else lines[0]


def _without_secrets(message: str, source: Source) -> str:
    secrets = [str(value) for key, value in source.options.items() if re.search(_SECRET_KEY, key)]
    for text in [*map(str, source.options.values()), source.path or ""]:
        secrets += [part for found in re.findall(_SECRET_IN_URL, text) for part in found]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message
