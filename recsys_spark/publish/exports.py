"""A run's lists in other forms: files in its directory, or tables that follow LATEST."""

import re
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, IntegerType, StringType, StructType

from recsys_spark.engine import secrets
from recsys_spark.engine.files import Location
from recsys_spark.errors import InputError
from recsys_spark.ingest.readers.jdbc import POSTGRES_URL
from recsys_spark.publish import catalog
from recsys_spark.publish.postgres import export as postgres
from recsys_spark.publish.postgres.connection import Destination
from recsys_spark.publish.postgres.table import RUN_ID
from recsys_spark.publish.run_files import EXPORTS
from recsys_spark.schema import (
    ITEM,
    RANK,
    REASON_ITEM,
    REASON_MODEL,
    SCORE,
    SIMILAR_ITEM,
    SOURCE,
    USER,
)
from recsys_spark.settings import Settings

# Where a spreadsheet would start a formula. Some locales also start a cell after a semicolon.
_FORMULA = '(^|;)(?=[\\s"]*[-=+@\uff0d\uff1d\uff0b\uff20]|[\\t\\r\\n])'
_ID_ROLES = {USER: USER, ITEM: ITEM, SIMILAR_ITEM: ITEM, REASON_ITEM: ITEM}
# Parameters of PostgreSQL's driver that load no class, write no file and run no SQL.
_HARMLESS_PARAMETERS = {
    *("user", "password", "currentSchema", "ApplicationName", "assumeMinServerVersion"),
    *("ssl", "sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslNegotiation"),
    *("channelBinding", "gssEncMode", "targetServerType", "loadBalanceHosts", "tcpKeepAlive"),
    *("connectTimeout", "loginTimeout", "socketTimeout", "defaultRowFetchSize"),
    *("prepareThreshold", "preferQueryMode", "reWriteBatchedInserts", "stringtype"),
}


class Export(Settings):
    """[export.NAME]"""

    format: Literal["jsonl", "csv", "postgres", "catalog", "iceberg", "delta"]
    """Files go to exports/NAME in the run's directory. Tables change when a run is published."""
    data: Literal["recommendations", "similar_items"] = "recommendations"
    """Which of the run's tables to export."""
    table: str | None = Field(None, min_length=1)
    """The name of the PostgreSQL or catalog table, such as "shop.recommendations"."""
    url: str | None = None
    """PostgreSQL's address, such as "jdbc:postgresql://db:5432/shop"."""
    user: str | None = None
    """The PostgreSQL role."""
    password: str | None = Field(None, repr=False)
    """The environment variable that holds the role's password, written as "${NAME}"."""
    run_id: bool = False
    """Create the PostgreSQL table with a run_id column. Any table that has one gets it filled."""
    timeout_seconds: float = Field(600, ge=1, le=86_400)
    """How long to wait for a lock in PostgreSQL, or for a server that does not answer."""

    @model_validator(mode="after")
    def _keys_suit_the_format(self) -> Self:
        needed = {"jsonl": [], "csv": [], "postgres": ["table", "url"]}.get(self.format, ["table"])
        for key in "table", "url", "user", "password", "run_id", "timeout_seconds":
            is_set = getattr(self, key) != type(self).model_fields[key].default
            if key in needed and not is_set:
                raise ValueError(f'format = "{self.format}" needs `{key}`.')
            if is_set and key not in needed and self.format != "postgres":
                raise ValueError(f'`{key}` does not apply to format = "{self.format}".')
        if self.url is not None and not self.url.startswith(POSTGRES_URL):
            raise ValueError(f"`url` must begin with {POSTGRES_URL}")
        written_out = self.password is not None and not re.fullmatch(
            secrets.REFERENCE, self.password
        )
        if written_out or re.search(r"(?i)password=(?!\$\{)|@", self.url or ""):
            raise ValueError('keep the login out of `url`, and write password = "${NAME}".')
        return self

    @classmethod
    def recorded(cls, values: dict[str, Any]) -> Self:
        """An export as a run's manifest recorded it.

        Whoever can write a run directory must not be able to run code, so its URL may have only
        the parameters that are known to be harmless.
        """
        cure = "Pass --config, so that the config's exports are used."
        try:
            export = cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f"A run recorded an unusable export: {problem}. {cure}") from None
        # The driver sees the URL with ${NAME} filled in, which can add parameters.
        _, _, parameters = export.login().get("url", "").partition("?")
        for parameter in filter(None, parameters.split("&")):
            name, _, _ = parameter.partition("=")
            if name not in _HARMLESS_PARAMETERS:
                raise InputError(
                    f"A run recorded an export to {export.table} whose `url` has the parameter "
                    f"'{secrets.masked(name)}', which is not taken from a run directory. {cure}"
                )
        return export

    @property
    def target(self) -> Hashable:
        """Equal for exports that write the same data to a table that they name in the same words.

        Other spellings of one table are safe too: `prepare` writes the table once.
        """
        return self.format, self.url, self.table, self.data

    @property
    def in_catalog(self) -> bool:
        """Whether it goes to a table that Spark's catalog names."""
        return self.format == "catalog" or self.format in catalog.VERSIONED

    @property
    def writes_at_commit(self) -> bool:
        """Whether `prepare` cannot stage the rows, so that the commit has them still to write."""
        return self.format in catalog.VERSIONED

    def check(
        self,
        spark: SparkSession,
        ids: Mapping[str, DataFrame],
        reasons: bool,
        run_id: str | None = None,
    ) -> None:
        """Raise if the table cannot take the run's rows. Call it before training.

        `ids` maps "user_id" and "item_id" to a lazy frame that has that column, in the type that
        the lists will have. It may have repeats and nulls, and is read only if a cast could fail.
        With an empty `ids`, all but the ids is checked, which needs no data.
        `reasons` says whether the lists will have the columns of `recommend.reasons`.
        """
        if self.in_catalog:
            assert self.table is not None
            catalog.check(spark, self.table, self.format)
        if self.format != "postgres":
            return
        values = {name: ids[role].select(role) for name, role in _ID_ROLES.items() if role in ids}
        if run_id is not None:
            values[RUN_ID] = spark.range(1, numPartitions=1).select(F.lit(run_id))
        types = {name: frame.schema[0].dataType for name, frame in values.items()}
        types |= {RANK: IntegerType(), SCORE: DoubleType()}
        lists = StructType()
        for name in [*self._columns(reasons), RUN_ID]:
            lists.add(name, types.get(name, StringType()))
        postgres.check(spark, self._destination(), lists, values)

    def _columns(self, reasons: bool) -> list[str]:
        if self.data == "similar_items":
            return [ITEM, SIMILAR_ITEM, RANK, SCORE]
        columns = [USER, ITEM, RANK, SCORE, SOURCE]
        return [*columns, REASON_MODEL, REASON_ITEM] if reasons else columns

    def _destination(self) -> Destination:
        assert self.table is not None
        return Destination(self.table, self.login(), self.timeout_seconds, self.run_id)

    def login(self) -> dict[str, Any]:
        return secrets.resolve(
            self.model_dump(include={"url", "user", "password"}, exclude_none=True)
        )

    def write_files(self, run: Location, name: str) -> None:
        rows = self._rows(run)
        folder = run / EXPORTS / name
        if self.format == "jsonl":
            owner, *rest = rows.columns
            entry = F.struct(RANK, *(column for column in rest if column != RANK))
            lists = rows.groupBy(owner).agg(F.sort_array(F.collect_list(entry)).alias("items"))
            lists.write.json(folder.uri)
            return
        for field in rows.schema:
            if isinstance(field.dataType, StringType):
                rows = rows.withColumn(field.name, F.regexp_replace(field.name, _FORMULA, "$1'"))
        spaces = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
        rows.write.options(**spaces).csv(folder.uri, header=True, escape='"', quoteAll=True)
        # Tasks format the rows in parallel, and the driver only copies bytes.
        first, *others = folder.data_files()
        if others:
            header = ",".join(f'"{column}"' for column in rows.columns) + "\n"
            (folder / f"part-all-{first.name}").join([first, *others], len(header))

    def prepare(self, run: Location) -> AbstractContextManager[Callable[[], None]]:
        """Does what may take long or fail, and gives the function that shows the run to readers."""
        assert self.table is not None
        if self.format == "postgres":
            return postgres.replacing(self._rows(run), self._destination(), run)
        rows = self._rows(run)
        return nullcontext(catalog.commit_of(self.table, self.format, rows, run / self.data))

    def _rows(self, run: Location) -> DataFrame:
        if not (run / self.data).exists():
            raise InputError(f"The run {run} has no {self.data} to export.")
        return run.spark.read.parquet((run / self.data).literal)
