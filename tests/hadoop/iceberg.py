"""Run by `test_tables.py`, on the Spark that Iceberg has a runtime for."""

import os

from recsys_spark import start_session
from tests.hadoop import versioned
from tests.hadoop.servers import class_path


def test_iceberg(tmp_path, monkeypatch):
    """One catalog is the metastore. The other is a folder, whose tables can be read by path."""
    warehouse = f"{os.environ['HDFS']}/iceberg"
    catalogs = {
        "lake": {"type": "hive", "uri": os.environ["METASTORE"], "warehouse": warehouse},
        "files": {"type": "hadoop", "warehouse": warehouse},
    }
    properties = {
        "spark.driver.extraClassPath": class_path("iceberg"),
        "spark.hadoop.dfs.replication": "1",
        "spark.hadoop.iceberg.engine.hive.lock-enabled": "false",
    }
    for name, options in catalogs.items():
        properties[f"spark.sql.catalog.{name}"] = "org.apache.iceberg.spark.SparkCatalog"
        properties |= {f"spark.sql.catalog.{name}.{key}": value for key, value in options.items()}
    monkeypatch.chdir(tmp_path)
    spark = start_session(properties, light=True, hive=True)
    assert spark.version.startswith("4.1.")

    def commits():
        snapshots = spark.table("lake.default.iceberg_lists.snapshots").orderBy("committed_at")
        return [row.summary["run_id"] for row in snapshots.collect()]

    source = "files.shop.ratings", f"{warehouse}/shop/ratings"
    versioned.check(spark, "iceberg", source, "lake.default.iceberg_lists", commits, tmp_path)
    assert not (tmp_path / "metastore_db").exists()
