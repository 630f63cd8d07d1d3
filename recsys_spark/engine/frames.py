"""Converts DataFrames to blocks and back, both by way of Arrow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import ArrayType, BinaryType, StringType, StructType

from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.failures import input_errors, without_pandas_warning
from recsys_spark.engine.plan import Step
from recsys_spark.engine.spark_blocks import SparkBlocks
from recsys_spark.engine.workspace import Workspace

_ROWS_IN = 1 << 21
_BYTES_IN = 256 << 20
_BYTES_OUT = 2 << 20
_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
# The JVM holds a batch several times over, and bounds it by rows alone. This many rows of the
# longest ids take 40 MB.
_WIDE_BATCH_ROWS = 2048
_OF_ANY_LENGTH = StringType, ArrayType, BinaryType


def from_frame(workspace: Workspace, frame: DataFrame) -> Blocks[Iterator[pa.Table]]:
    """A block for each partition: an iterator over one or more Arrow tables of bounded size."""
    large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes", "false")
    schema = to_arrow_schema(frame.schema)
    received = to_arrow_schema(frame.schema, prefers_large_types=str(large).lower() == "true")
    with input_errors(), spark_setting(frame.sparkSession, _BATCH_ROWS, _batch_rows(frame)):
        # The conversion behind toPandas. It takes half the time of mapInArrow.
        rdd = frame._jdf.toArrowBatchRdd().toJavaRDD()
        if not rdd.getNumPartitions():
            rdd = workspace.context.parallelize([], 1)._jrdd

    def tables(task: Any) -> Iterator[pa.Table]:
        batches: list[pa.RecordBatch] = []
        rows = size = 0
        for message in task.stream:
            if rows >= _ROWS_IN or size >= _BYTES_IN:
                yield pa.Table.from_batches(batches, received).cast(schema)
                batches = []
                rows = size = 0
            batches.append(pa.ipc.read_record_batch(pa.py_buffer(message), received))
            rows += batches[-1].num_rows
            size += len(message)
        yield pa.Table.from_batches(batches, received).cast(schema)

    return SparkBlocks(workspace, rdd.getNumPartitions(), Step(tables, rdd=rdd), NoOpSerializer())


@contextmanager
def spark_setting(spark: SparkSession, key: str, value: str | int) -> Iterator[None]:
    """Change a setting of the session inside a `with` statement, and then restore it."""
    before = spark.conf.get(key, None)
    spark.conf.set(key, value)
    try:
        yield
    finally:
        if before is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, before)


def _batch_rows(frame: DataFrame) -> int:
    """The session's rows per Arrow batch (0 for no limit), or fewer if rows may be long."""
    rows = int(str(frame.sparkSession.conf.get(_BATCH_ROWS)))
    may_be_long = any(isinstance(each.dataType, _OF_ANY_LENGTH) for each in frame.schema)
    return _WIDE_BATCH_ROWS if may_be_long and not 0 < rows < _WIDE_BATCH_ROWS else rows


def collect_table(workspace: Workspace, frame: DataFrame) -> pa.Table:
    """A whole DataFrame on the driver. Only for a few values per item."""
    partitions: Iterator[list[pa.Table]] = from_frame(workspace, frame).map(list).each()
    return pa.concat_tables(table for tables in partitions for table in tables)


def to_frame(tables: Blocks[pa.Table], schema: StructType) -> DataFrame:
    """A lazy DataFrame with one partition per block. Columns match `schema` by position."""
    spark = tables.workspace.spark
    arrow_schema = to_arrow_schema(schema)

    def encode(table: pa.Table) -> Iterator[bytes]:
        typed = table.rename_columns(arrow_schema.names).cast(arrow_schema)
        rows = max(1, _BYTES_OUT * len(typed) // max(typed.nbytes, 1))
        return (batch.serialize().to_pybytes() for batch in typed.to_batches(rows))

    def decode(batches: Any) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for cell in batch.column(0):
                yield pa.ipc.read_record_batch(cell.as_buffer(), arrow_schema)

    # Each batch passes through the JVM as one binary cell, and `mapInArrow` makes rows of it.
    binary = tables.workspace.rdds.java_class("org.apache.spark.sql.Encoders").BINARY()
    rdd = tables.to_rdd(encode, NoOpSerializer())
    cells = DataFrame(spark._jsparkSession.createDataset(rdd.rdd(), binary).toDF(), spark)
    tables.workspace.keep_while_in_use(rdd.rdd(), tables)
    with without_pandas_warning():
        return cells.mapInArrow(decode, schema)
