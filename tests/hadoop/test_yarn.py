"""The documented submit line, with the driver and the executors in YARN's containers."""

import json
import re
import shlex
import sys
from functools import partial

import pytest

from recsys_spark.cli import main
from recsys_spark.engine.files import Location
from tests import tables
from tests.hadoop import shop
from tests.hadoop.servers import HOST, QUICK_JVM, SPARK_JARS, class_path
from tests.processes import ROOT, kill, start

SMALL_NODE = {
    "spark.executor.instances": 2,
    "spark.executor.cores": 1,
    "spark.sql.shuffle.partitions": 4,
    **{
        f"spark.{each}.memory{part}": "1g"
        for each in ("driver", "executor")
        for part in ("", "Overhead")
    },
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    # As on a real cluster, the nodes have Spark and the S3 connector installed.
    "spark.yarn.jars": f"local:{SPARK_JARS}/*",
    **dict.fromkeys(
        ["spark.driver.extraClassPath", "spark.executor.extraClassPath"], class_path("s3")
    ),
    "spark.ui.enabled": "false",
    "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": HOST,
}


@pytest.fixture
def submit(request, spark, hadoop, s3, tmp_path):
    """Runs the line in the folder of job.toml. Gives the job's status, and what YARN reported."""
    page = (ROOT / "docs/clusters.md").read_text()
    line = re.search(r"## YARN\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    program, *arguments = shlex.split(line.replace("\\\n", ""))
    status = Location(spark, arguments[-1].replace("hdfs://", hadoop.hdfs))
    for name in "conf", "dist", "jobs":
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "secrets.toml").write_text(f'S3_SECRET = "{s3.secret}"')

    def run(*lines, packed=False, **properties):
        """YARN takes half a minute to unpack the environment, so most jobs use the node's own."""
        if not packed:
            at = arguments.index("--archives")
            arguments[at : at + 2] = ["--conf", f"spark.pyspark.python={sys.executable}"]
        status.delete()
        shop.config(tmp_path, *lines, properties=s3.properties)
        options = [f"--conf={key}={value}" for key, value in (SMALL_NODE | properties).items()]
        places = {"HADOOP_CONF_DIR": str(hadoop.conf), "SPARK_LOCAL_IP": HOST}
        job = start(
            [program, *options, *arguments], tmp_path, SPARK_SUBMIT_OPTS=QUICK_JVM, **places
        )
        request.addfinalizer(partial(kill, job))
        said = "".join(job.communicate(timeout=600))
        ending = json.loads(status.current_text() or "{}")
        assert (job.returncode == 0) == (ending.get("exit_status") == 0), said
        assert s3.secret not in said + hadoop.container_logs()
        return ending, said

    return run


def test_from_s3_to_hdfs_and_a_hive_table(submit, spark, hadoop, s3, local_lists):
    tables.frame(spark, shop.RATINGS).write.parquet(f"{s3.bucket}/yarn/ratings")
    status, _ = submit(
        f'interactions.path = "{s3.bucket}/yarn/ratings"',
        'output = "/yarn/out"',
        'export.hive = { format = "catalog", table = "default.from_yarn" }',
        packed=True,
    )
    run = f"{hadoop.hdfs}/yarn/out/runs/2025-06-01"
    assert status == {"state": "published", "exit_status": 0, "run": run, "message": ""}
    tables.assert_same_lists(shop.published_lists(spark, f"{hadoop.hdfs}/yarn/out"), local_lists)
    tables.assert_same_lists(tables.pandas(spark.table("from_yarn")), local_lists)
    assert "Published" in hadoop.container_logs()
    java = spark._jvm.java.lang.System.getProperty("java.version")
    assert f"Java version {java}" in hadoop.container_logs()


def test_from_a_hive_table_to_s3_and_held_back(submit, spark, s3, local_lists, tmp_path):
    """Scratch is on S3 too, and nothing is broadcast."""
    tables.frame(spark, shop.RATINGS).write.format("hive").saveAsTable("orders")
    out = f"{s3.bucket}/yarn/out"
    twice = tables.frame(spark, tables.ratings(900, 80))
    twice.write.parquet(f"{s3.bucket}/yarn/more")
    before = [f"--interactions={s3.bucket}/yarn/more", f"--output={out}", "--run-id=before"]
    assert main(["run", *before, "--set=models.m.algorithm=popularity"]) == 0

    status, _ = submit(
        'interactions.table = "orders"', f'output = "{out}"', "runtime.broadcast_mb = 0"
    )
    assert (status["state"], status["exit_status"]) == ("held back", 3), status["message"]
    assert "pairs" in status["message"] and shop.latest(spark, out) == "before"
    lists = spark.read.parquet(f"{status['run']}/recommendations")
    tables.assert_same_lists(tables.pandas(lists), local_lists)


def test_a_mistake_in_the_config_reaches_the_scheduler(submit):
    status, _ = submit('interactions.path = "/ratings"', "recommend.kk = 3")
    assert (status["state"], status["exit_status"]) == ("failed", 2)
    assert "kk" in status["message"]


def test_a_relative_output_is_refused_since_it_would_vanish_with_the_container(submit):
    status, _ = submit('interactions.path = "/ratings"', **{"spark.executor.instances": 1})
    assert (status["state"], status["exit_status"]) == ("failed", 2)
    assert "would vanish" in status["message"]


def test_the_containers_memory_is_limited(submit):
    """The driver fills its heap at once, and has next to no room beside it for Python."""
    full_heap = f"{QUICK_JVM} -Xms1g -XX:+AlwaysPreTouch"
    small = {"spark.driver.extraJavaOptions": full_heap, "spark.driver.memoryOverhead": "1m"}
    status, said = submit('interactions.path = "/ratings"', 'output = "/yarn/never"', **small)
    assert "beyond the 'PHYSICAL' memory limit" in said, said[-2500:]
    assert status.get("state", "running") == "running"
