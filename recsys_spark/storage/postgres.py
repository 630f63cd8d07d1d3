"""Replaces the rows of a PostgreSQL table in one transaction, by way of a staging table."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.errors import ConfigError, InputError

URL, DRIVER = "jdbc:postgresql:", "org.postgresql.Driver"
_CONNECTIONS = 8


@contextmanager
def replacing(rows: DataFrame, table: str, login: dict[str, Any]) -> Iterator[Callable[[], None]]:
    """Does all but the commit, which it gives as a function. `login` has url, user and password.

    The table itself stays, with its views, grants and indexes. DELETE, unlike TRUNCATE, neither
    blocks readers nor shows an empty table to a transaction that began earlier.
    """
    *schema, name = table.split(".")
    target = _quoted(*schema, name)
    staging = _quoted(*schema, f"_recsys_staging_{hashlib.sha256(name.encode()).hexdigest()[:12]}")
    with closing(_connect(rows.sparkSession, login)) as connection:
        statement = connection.createStatement()
        try:
            writer = rows.write.options(dbtable=staging, driver=DRIVER, **login)
            writer.options(numPartitions=_CONNECTIONS, batchsize=10_000, reWriteBatchedInserts=True)
            writer.save(format="jdbc", mode="overwrite")
            connection.setAutoCommit(False)
            _refill(statement, target, staging, rows)
            yield connection.commit
        finally:
            with suppress(Py4JJavaError):  # The next export replaces a staging table that is left.
                if not connection.getAutoCommit():
                    connection.rollback()
                    connection.setAutoCommit(True)
                statement.execute(f"DROP TABLE IF EXISTS {staging}")


def _refill(statement: Any, target: str, staging: str, rows: DataFrame) -> None:
    def first(query: str) -> Any:
        result = statement.executeQuery(query)
        result.next()
        return result.getObject(1)

    lookup = statement.getConnection().prepareStatement("SELECT 1 WHERE to_regclass(?) IS NULL")
    lookup.setString(1, target)
    if new := lookup.executeQuery().next():
        statement.execute(f"CREATE TABLE {target} (LIKE {staging})")
    statement.execute(f"LOCK TABLE {target} IN EXCLUSIVE MODE")
    layout = statement.executeQuery(f"SELECT * FROM {target} LIMIT 0").getMetaData()
    present = {layout.getColumnName(n + 1) for n in range(layout.getColumnCount())}
    if not present.issuperset(needed := rows.columns[:3]):
        raise ConfigError(
            f"The table {target} is not a table of lists, which has the columns "
            f"{', '.join(needed)}. Name another, or one that does not exist yet."
        )
    columns, count = ", ".join(_quoted(c) for c in rows.columns if c in present), rows.count()
    # A task that Spark ran twice has staged its rows twice.
    distinct = "DISTINCT" * (first(f"SELECT count(*) FROM {staging}") > count)
    statement.execute(f"DELETE FROM {target}")
    copy = f"INSERT INTO {target} ({columns}) SELECT {distinct} {columns} FROM {staging}"
    if (copied := statement.executeLargeUpdate(copy)) != count:
        raise InputError(f"Only {copied:,} of {count:,} rows reached {target}, so it is unchanged.")
    if new:
        statement.execute(f"CREATE INDEX ON {target} ({_quoted(needed[0])}, {_quoted(needed[2])})")


def _connect(spark: SparkSession, login: dict[str, Any]) -> Any:
    jvm: Any = spark._jvm
    properties = jvm.java.util.Properties()
    for key in login.keys() - {"url"}:
        properties.setProperty(key, login[key])
    # DriverManager alone does not see a driver that came by --jars.
    registry = jvm.org.apache.spark.sql.execution.datasources.jdbc.DriverRegistry
    registry.register(DRIVER)
    return jvm.java.sql.DriverManager.getConnection(login["url"], properties)


def _quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)
