import os

from recsys_spark.runtime import session
from recsys_spark.runtime.executors import check_executors
from tests.processes import ROOT


def test_local_conf_gives_the_jvm_of_the_command(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 4 << 20, "SC_PAGE_SIZE": 4096}.get)
    own = {key: value for key, value in session._own_jvm(light=False).items() if ".driver." in key}
    lines = (ROOT / "conf/spark/local.conf").read_text().splitlines()
    written = dict(line.split(maxsplit=1) for line in lines if not line.startswith("#"))
    assert written == own | {"spark.master": "local[*]"}


def test_a_local_session_runs_no_job_to_check_executors(spark, monkeypatch):
    monkeypatch.setattr(spark.sparkContext, "parallelize", None)
    assert check_executors(spark) is None
