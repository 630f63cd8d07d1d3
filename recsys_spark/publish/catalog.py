"""Lists as a table in Spark's catalog: external Parquet, Iceberg or Delta."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recsys_spark.engine.files import Location
from recsys_spark.engine.java.status import has_temporary_driver
from recsys_spark.errors import ConfigError
from recsys_spark.ingest.raw_column import quoted

VERSIONED = {"iceberg": "snapshot-property.run_id", "delta": "userMetadata"}
"""The formats whose tables change by commits, with the option that labels a commit."""

_COMMENT = "Lists published by recsys-spark"
# What a catalog's class is called, if it can keep tables of the format.
_CATALOG_CLASSES = {
    "iceberg": "org.apache.iceberg.spark.SparkCatalog",
    "delta": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


def is_in_metastore(table: str) -> bool:
    """A name of three parts begins with that of a catalog, which may be another than Hive's."""
    return table.count(".") < 2 or table.startswith("spark_catalog.")


def exists(spark: SparkSession, table: str) -> bool:
    database, _, _ = table.rpartition(".")
    return _has_database(spark, database) and spark.catalog.tableExists(_name(table))


def check(spark: SparkSession, table: str, kind: str) -> None:
    """Raise if the lists cannot go to this table. `kind` is the export's format."""
    if kind in VERSIONED:
        _check_connector(spark, table, kind)
    database, _, _ = table.rpartition(".")
    is_there = exists(spark, table)
    # With no address of a metastore, Hive has just made one of its own in the working directory.
    if is_in_metastore(table) and has_temporary_driver(spark) and Path("metastore_db").exists():
        raise ConfigError(
            f"The table {table} would vanish with this job, whose driver knows no metastore. "
            "Ship hive-site.xml with --files, or set spark.hadoop.hive.metastore.uris."
        )
    if not (is_there or _has_database(spark, database)):
        raise ConfigError(f"The catalog has no database for the table {table}. Create it first.")
    if is_there and spark.catalog.getTable(_name(table)).description != _comment(kind):
        raise ConfigError(
            f'The table {table} was not made by recsys-spark with format = "{kind}". '
            "Name a new one."
        )


def commit_of(table: str, kind: str, rows: DataFrame, folder: Location) -> Callable[[], None]:
    """The function that makes the table show `rows`, which a run has as Parquet in `folder`."""
    spark, name = folder.spark, _name(table)
    check(spark, table, kind)
    has_same_columns = spark.catalog.tableExists(name) and spark.table(name).dtypes == rows.dtypes
    if kind not in VERSIONED:
        return partial(_point_at, name, rows, folder, has_same_columns)
    writer = rows.writeTo(name).option(VERSIONED[kind], folder.parent.name)
    if has_same_columns:  # This keeps what the table's owner has set since, such as its partitions.
        return partial(writer.overwrite, F.lit(True))
    return writer.using(kind).tableProperty("comment", _comment(kind)).createOrReplace


def _point_at(name: str, rows: DataFrame, folder: Location, has_same_columns: bool) -> None:
    """Move an external table to the run's files, in one step if its columns stay."""
    spark = folder.spark
    if has_same_columns:
        literal = re.sub(r"(['\\])", r"\\\1", folder.uri)
        spark.sql(f"ALTER TABLE {name} SET LOCATION '{literal}'")
    else:
        spark.sql(f"DROP TABLE IF EXISTS {name}")
        spark.catalog.createTable(name, folder.uri, "parquet", rows.schema, _COMMENT)


def _has_database(spark: SparkSession, database: str) -> bool:
    """`databaseExists` would start Hive even for another catalog's. "" is the current one."""
    try:
        return not database or bool(spark.sql(f"DESCRIBE NAMESPACE {_name(database)}").collect())
    except AnalysisException:
        return False


def _check_connector(spark: SparkSession, table: str, kind: str) -> None:
    """Spark's own catalog can keep neither format. A platform's, or a connector's, is trusted."""
    names = table.partition(".")[0], spark.catalog.currentCatalog()
    classes = {spark.conf.get(f"spark.sql.catalog.{name}", None) for name in names}
    if classes <= {None, "builtin"}:
        raise ConfigError(
            f"The table {table} is in no catalog that can keep {kind.title()} tables. Add the "
            f"connector's jar, and set spark.sql.catalog.NAME to {_CATALOG_CLASSES[kind]}. "
            "See docs/exports.md."
        )


def _comment(kind: str) -> str:
    """It names the format, since an export of one format would damage a table of another."""
    return f"{_COMMENT}, as {kind.title()}" if kind in VERSIONED else _COMMENT


def _name(table: str) -> str:
    return ".".join(quoted(part) for part in table.split("."))
