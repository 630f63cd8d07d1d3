from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from recsys_spark import start_session
from recsys_spark.cli import main
from tests.hadoop import shop
from tests.hadoop.servers import PLAIN, class_path, hadoop_in, s3_in


@pytest.fixture(scope="session")
def hadoop():
    # Every job leaves an unpacked environment, which is too much for pytest to keep.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, hadoop_in(Path(folder)) as up:
        yield up


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_in(tmp_path_factory.mktemp("s3")) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield server


@pytest.fixture(scope="session")
def spark(hadoop, s3, tmp_path_factory):
    """A local session that reaches HDFS, S3 and the metastore, and has Delta."""
    properties = s3.properties | {
        "spark.master": "local[2]",
        "spark.driver.extraClassPath": class_path("s3", "delta", "plain"),
        **PLAIN,
        "spark.hadoop.fs.s3a.secret.key": s3.secret,
        "spark.hadoop.dfs.replication": "1",
        "spark.hadoop.hive.metastore.uris": hadoop.metastore,
        "spark.sql.warehouse.dir": f"{hadoop.hdfs}/warehouse",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "2",
    }
    with (tmp_path_factory.mktemp("spark") / "spark.log").open("wb") as log:
        session = start_session(properties, log, light=True, hive=True)
        yield session
        session.stop()


@pytest.fixture(scope="session")
def local_lists(spark, tmp_path_factory):
    """The lists of `shop.CONFIG` in local mode, on the local disk."""
    folder = tmp_path_factory.mktemp("local")
    shop.RATINGS.to_parquet(folder / "ratings.parquet")
    (folder / "job.toml").write_text(shop.CONFIG)
    paths = {"config": "job.toml", "interactions": "ratings.parquet", "output": "out"}
    assert main(["run", *(f"--{option}={folder / name}" for option, name in paths.items())]) == 0
    return shop.published_lists(spark, folder / "out")
