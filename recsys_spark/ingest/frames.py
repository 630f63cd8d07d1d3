"""What a program may pass to the library in place of a Spark DataFrame."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.engine.failures import without_pandas_warning
from recsys_spark.engine.session import start_session
from recsys_spark.errors import InputError
from recsys_spark.schema import id_text

type Frame = DataFrame | pd.DataFrame | pa.Table


def as_frame(table: Frame) -> DataFrame:
    """A table of pandas or Arrow goes to the running Spark session, or else to a new one."""
    if isinstance(table, DataFrame):
        return table
    if isinstance(table, pd.DataFrame):
        # An index with a name, as after `set_index("item_id")`, is a column.
        named = [name for name in table.index.names if name and name not in table.columns]
        try:
            table = pa.Table.from_pandas(
                table.reset_index(named) if named else table, preserve_index=False
            )
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"Give each column one name and one type: {error.args[-1]}") from None
    if not isinstance(table, pa.Table):
        raise InputError(
            f"A table must be a Spark or pandas DataFrame, and not a {type(table).__name__}. Read "
            "a file with start_session().read, or with pandas."
        )
    schema = pa.schema([(each.name, _spark_type(each.type)) for each in table.schema])
    with without_pandas_warning():
        return start_session().createDataFrame(table.cast(schema, safe=False))


def of_ids(spark: SparkSession, given: Any, role: str) -> DataFrame:
    """A table as it is, or one whose column `role` has a list of ids or a single id."""
    if isinstance(given, DataFrame | pd.DataFrame | pa.Table):
        return as_frame(given)
    ids = [given] if isinstance(given, str | Real) else given
    if not isinstance(ids, Iterable):
        raise InputError(f"Pass a table or a list of ids, and not a {type(given).__name__}.")
    with without_pandas_warning():
        return spark.createDataFrame(pa.table({role: pa.array(map(id_text, ids), pa.string())}))


def _spark_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz or "UTC")
    if pa.types.is_unsigned_integer(kind):
        return pa.decimal128(20) if kind == pa.uint64() else pa.int64()
    return pa.string() if pa.types.is_large_string(kind) or pa.types.is_null(kind) else kind
