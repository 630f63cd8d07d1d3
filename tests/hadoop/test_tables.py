"""Hive, Delta and Iceberg tables, as the source and as an export."""

import sys

import pytest

from recsys_spark import ConfigError
from recsys_spark.cli import main
from recsys_spark.publish.exports import Export
from tests import tables
from tests.hadoop import shop, versioned
from tests.hadoop.servers import FETCHED
from tests.processes import ROOT, finish, start


def test_a_hive_table_outlives_the_job_and_follows_a_rollback(spark, hadoop, tmp_path):
    """The commands that start Spark themselves are given only the metastore's address."""
    ratings = tables.frame(spark, shop.RATINGS)
    spark.sql("SET hive.exec.dynamic.partition.mode = nonstrict")
    ratings.write.format("hive").partitionBy("rating").saveAsTable("ratings")
    out = f"--output={hadoop.hdfs}/hive/out"
    export = 'export.hive = { format = "catalog", table = "default.lists" }'
    job = [
        "run",
        f"--config={shop.config(tmp_path, export)}",
        "--set=interactions.table=ratings",
        out,
    ]

    def shown():
        spark.catalog.refreshTable("lists")
        return spark.table("lists").count(), "reason_model" in spark.table("lists").columns

    assert main(job) == 0 and shown() == (1500, False)
    assert main([*job, "--set=recommend.k=6"]) == 0 and shown() == (1800, False)
    assert main([*job, "--set=recommend.reasons=true"]) == 0 and shown() == (1500, True)
    astray = start(["recsys-spark", "rollback", out], tmp_path)
    assert "which Spark does not find" in astray.communicate(timeout=300)[1]
    metastore = f"--set=spark.hadoop.hive.metastore.uris={hadoop.metastore}"
    finish(start(["recsys-spark", "rollback", out, metastore], tmp_path))
    assert shown() == (1800, False)


def test_delta(spark, hadoop, tmp_path):
    def commits():
        history = spark.sql("DESCRIBE HISTORY delta_lists").orderBy("version")
        return [row.userMetadata for row in history.collect()]

    source = "delta_ratings", f"{hadoop.hdfs}/warehouse/delta_ratings"
    versioned.check(spark, "delta", source, "default.delta_lists", commits, tmp_path)
    with pytest.raises(ConfigError, match="not made by"):
        Export(format="catalog", table="delta_lists").check(spark, {}, reasons=False)


def on_the_oldest_spark(*arguments, **environment):
    """Runs other tests in a process whose PySpark is the oldest that we support."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *arguments]
    environment["PYTHONPATH"] = str(FETCHED / "oldest")
    environment["JDK_JAVA_OPTIONS"] = "--sun-misc-unsafe-memory-access=allow"  # For its Arrow.
    said, _ = finish(start(command, ROOT, **environment))
    assert " passed" in said and "skipped" not in said


def test_iceberg(hadoop):
    on_the_oldest_spark("tests/hadoop/iceberg.py", HDFS=hadoop.hdfs, METASTORE=hadoop.metastore)


def test_the_engine_and_als_on_the_oldest_spark():
    """This is the path that clusters take, where we call the most private parts of Spark."""
    contract = "tests/algorithms/test_contract.py", "-k", "als-implicit and not mllib and not degen"
    on_the_oldest_spark(*contract, RECSYS_SHUFFLED="1")
