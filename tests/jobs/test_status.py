"""What a scheduler gives a job, and learns from it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from recsys_spark.cli import command
from recsys_spark.config.loading import load_config, parse_override
from recsys_spark.jobs.requirements import may_use_catalog
from tests.jobs.outputs import RATINGS
from tests.processes import ROOT

RUN = "run --interactions ratings.csv --status-file status.json"
CHEAP = "models.m.algorithm=popularity"


def status():
    return json.loads(Path("status.json").read_text())


def test_each_ending_replaces_the_status_before_it(job, monkeypatch):
    first = job(RUN, CHEAP)
    assert status() == {"state": "published", "exit_status": 0, "run": str(first), "message": ""}

    job(RUN, "recommend.kk=3", status=2)
    assert (status()["state"], status()["exit_status"]) == ("failed", 2)
    assert "Did you mean 'k'" in status()["message"]

    RATINGS[:99].to_csv("ratings.csv", index=False)
    job(f"{RUN} --run-id few", CHEAP, status=3)
    assert (status()["state"], status()["exit_status"]) == ("held back", 3)
    assert "input pairs" in status()["message"]

    job("publish --run few --status-file status.json")
    assert status()["state"] == "published" and status()["run"].endswith("runs/few")

    def crash(request):
        assert status()["state"] == "running"
        raise KeyError("boom")

    monkeypatch.setitem(command.COMMANDS, "run", crash)
    job(RUN, CHEAP, status=1)
    assert status()["exit_status"] == 1 and "KeyError: 'boom'" in status()["message"]


def test_secrets_come_from_a_file_and_show_nowhere(job):
    options = 'interactions.options.nullValue="${WORD}"'
    Path("secrets.toml").write_text('WORD = "open sesame"')
    run = job(f"{RUN} --secrets secrets.toml", CHEAP, options)
    assert "sesame" not in job.said + (run / "manifest.json").read_text()
    assert "not set in the environment or by --secrets" in job(RUN, CHEAP, options, status=2)
    Path("secrets.toml").write_text("WORD=open sesame")
    said = job(f"{RUN} --secrets secrets.toml", CHEAP, options, status=2)
    assert 'must be NAME = "value"' in said and "sesame" not in said + status()["message"]


@pytest.mark.parametrize(
    ("name", "setting", "expected"),
    [
        ("run", "seed=1", False),
        ("run", "items.table=shop.items", True),
        ("run", "export.t={format='delta', table='t'}", True),
        ("run", "export.t={format='iceberg', table='lake.shop.t'}", False),
        ("recommend", "seed=1", True),
        ("rollback", "seed=1", True),
    ],
)
def test_the_hive_catalog_is_on_where_a_table_may_be_named(name, setting, expected):
    config = load_config(None, [parse_override(setting), ("interactions.path", "a.csv")])
    assert may_use_catalog(name, config) == expected


def test_one_spark_property_may_begin_with_another():
    given = {"spark.hadoop.fs.s3a.endpoint": "here", "spark.hadoop.fs.s3a.endpoint.region": "north"}
    assert load_config(None, given.items()).spark == given


def test_gcloud_gets_yaml_whose_values_are_all_text():
    lines = (ROOT / "conf/spark/dataproc.conf").read_text().splitlines()
    assert all(re.fullmatch(r'#[^=]*|spark\.[\w.]+: "[^"=]+"', line) for line in lines)


def test_windows_is_told_to_use_wsl():
    program = (
        "import shutil, sys; from recsys_spark.cli import main; sys.platform = 'win32'\n"
        "sys.modules['fcntl'] = None; sys.exit(main(['run']))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (
        done.returncode == 2 and "wsl --install" in done.stderr and "Traceback" not in done.stderr
    )
