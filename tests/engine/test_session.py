import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from py4j.clientserver import ClientServerConnection
from py4j.protocol import Py4JNetworkError

from recsys_spark import ConfigError
from recsys_spark.engine import secrets, session
from recsys_spark.engine.startup import defaults, jvm, properties
from recsys_spark.engine.startup.executors import check_executors
from tests.processes import ROOT


def test_local_conf_gives_the_jvm_of_the_command(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 4 << 20, "SC_PAGE_SIZE": 4096}.get)
    own = {
        key: value for key, value in defaults.for_own_jvm(light=False).items() if ".driver." in key
    }
    lines = (ROOT / "conf/spark/local.conf").read_text().splitlines()
    written = dict(line.split(maxsplit=1) for line in lines if not line.startswith("#"))
    assert written == own | {"spark.master": "local[*]"}


def test_a_local_session_runs_no_job_to_check_executors(spark, monkeypatch):
    monkeypatch.setattr(spark.sparkContext, "parallelize", None)
    assert check_executors(spark) is None


def test_a_running_session_takes_what_it_can_for_the_job_and_names_the_rest(spark, capsys):
    changed = {
        "spark.sql.shuffle.partitions": "7",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.catalog.shop.url": "somewhere",
    }
    fixed = {"spark.driver.memory": "77g", "spark.sql.warehouse.dir": "/elsewhere"}
    given = changed | fixed | {"spark.master": "local[2]", "spark.hadoop.shop.region": "north"}
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    before = {key: spark.conf.get(key, None) for key in given}
    with pytest.raises(ZeroDivisionError), session.job_session(given) as running:
        assert {key: running.conf.get(key) for key in changed} == changed
        assert hadoop.get("shop.region") == "north"
        raise ZeroDivisionError
    assert {key: spark.conf.get(key, None) for key in given} == before
    assert hadoop.get("shop.region") is None
    said = capsys.readouterr().err
    assert "properties: spark.driver.memory, spark.sql.warehouse.dir." in said
    assert not any(value in said for value in fixed.values())


def test_a_value_that_the_session_refuses_is_an_error_that_names_only_the_key(spark):
    given = {"spark.sql.adaptive.enabled": "false", "spark.sql.shuffle.partitions": "many"}
    with pytest.raises(ConfigError, match=r"shuffle\.partitions\.$"), session.job_session(given):
        pass
    assert spark.conf.get("spark.sql.adaptive.enabled") == "true"


def test_start_session_gives_the_running_session_also_on_another_thread(spark, capsys):
    given = {"spark.sql.shop": "open", "spark.executor.memory": "77g"}
    with ThreadPoolExecutor() as pool:
        again = pool.submit(session.start_session, given).result()
    assert again.sparkContext is spark.sparkContext and again.conf.get("spark.sql.shop") == "open"
    assert "properties: spark.executor.memory." in capsys.readouterr().err


def test_a_job_that_is_interrupted_in_a_call_to_the_jvm_logs_no_traceback(
    spark, monkeypatch, caplog
):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    def job():
        with pytest.raises(KeyboardInterrupt), session.job_session({}):
            monkeypatch.setattr(ClientServerConnection, "send_command", interrupt)
            spark.conf.get("spark.app.name")

    with ThreadPoolExecutor() as pool:  # Py4J closes the interrupted thread's connection.
        pool.submit(job).result()
    assert caplog.text == ""
    # The JVM may drop the first call after such an interrupt, which must not be the next test's.
    with suppress(Py4JNetworkError):
        spark.conf.get("spark.app.name")
    assert spark.conf.get("spark.app.name")


def test_submitted_properties_win_and_those_read_at_launch_come_too_late(
    spark, monkeypatch, capsys
):
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "1")  # The JVM's own then count as submitted.
    given = {"spark.sql.session.timeZone": "Asia/Tokyo", "spark.master": "local[2]"}
    with session.job_session(given):
        assert spark.conf.get("spark.sql.session.timeZone") == "UTC"
    assert "properties: spark.sql.session.timeZone." in capsys.readouterr().err
    given |= {"spark.jars.packages": "a:b:1", "spark.executor.memory": "2g"}
    late = ["spark.sql.session.timeZone", "spark.jars.packages"]
    assert properties.settled_at_launch(given) == late


def test_properties_take_secrets_from_the_environment_and_leave_sparks_own_syntax(monkeypatch):
    monkeypatch.setattr(secrets, "_used", set())
    monkeypatch.setenv("SHOP_LOGIN", "opensesame")
    monkeypatch.setenv("SHOP_CORES", "2")
    unchanged = {
        "spark.a": "${env:SHOP_LOGIN} ${spark.app.name} ${system:user.name} ${defined_by_hadoop}",
        "spark.executor.extraJavaOptions": "-Dhome=${SHOP_LOGIN} -Dkeystore.password=changeit",
        "spark.hadoop.fs.s3a.secret.key": "swordfish",
        "spark.hadoop.fs.azure.account.key.shop.dfs.core.windows.net": "azurekey",
        "spark.hadoop.fs.s3a.aws.credentials.provider": "org.Provider",
        "spark.shop.token": "e",
        "spark.security.credentials.hive.enabled": "true",
    }
    given = unchanged | {"spark.b": "u/${SHOP_LOGIN}", "spark.task.cpus": "${SHOP_CORES}"}
    filled = {"spark.b": "u/opensesame", "spark.task.cpus": "2"}
    assert secrets.resolve_properties(given) == unchanged | filled
    said = "opensesame changeit swordfish azurekey org.Provider true 2"
    assert secrets.masked(said) == "*** *** *** *** org.Provider true 2"
    with pytest.raises(ConfigError, match="SHOP_UNSET"):
        secrets.resolve_properties({"spark.ssl.keyPassword": "${SHOP_UNSET}"})


def test_sparks_own_output_is_masked_before_it_is_cut(monkeypatch):
    monkeypatch.setattr(secrets, "_used", {"opensesame"})
    with pytest.raises(ZeroDivisionError) as raised, session._log_for_errors() as log:
        log.write(b"opensesame" + b"." * 2994)
        raise ZeroDivisionError
    assert raised.value.__notes__[0].splitlines()[1].rstrip(".") == "***"


@pytest.mark.parametrize("arguments", ["", "--properties-file {}", "--properties-file={}"])
def test_spark_reads_the_users_defaults_and_then_any_value_intact(
    spark, tmp_path, monkeypatch, arguments
):
    own = tmp_path / ("named.conf" if arguments else "spark-defaults.conf")
    own.write_text("spark.a default\nspark.b default\\")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"{arguments.format(own)} pyspark-shell")
    given = {"spark.a": "é =:#!\\u0041\n\"x'", "spark.odd key": "\N{DOG}"}
    _, option, file, last = jvm._command(given, tmp_path)
    read = spark._jvm.org.apache.spark.util.Utils.getPropertiesFromFile(file)
    assert (option, last) == ("--properties-file", "pyspark-shell")
    assert {key: read.apply(key) for key in given} == given and read.apply("spark.b") == "default"
