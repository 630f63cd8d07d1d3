"""The Dockerfile's Python steps, run without Docker under another prefix than /opt."""

import re
import shutil

import pytest

from tests import tables
from tests.processes import ROOT, finish, start

pytestmark = pytest.mark.skipif(not (ROOT / "dist").exists(), reason="run by `make test-cluster`")


def test_the_images_own_spark_runs_a_job(tmp_path):
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "").replace("/opt/", f"{tmp_path}/")
    *sources, target = re.search(r"^COPY (dist.*)", text, re.MULTILINE)[1].split()
    (tmp_path / target).mkdir()
    for file in (file for pattern in sources for file in ROOT.glob(pattern)):
        shutil.copy(file, target)
    (install,) = re.findall(r"^RUN (python .*)", text, re.MULTILINE)
    version = re.search(r"ARG SPARK_VERSION=(.*)", text)[1]
    # Compiling every library would only take time.
    finish(start(["sh", "-ec", install], tmp_path, SPARK_VERSION=version, PIP_NO_COMPILE="0"))

    tables.ratings().to_parquet(tmp_path / "ratings.parquet")
    (variables,) = re.findall(r"^ENV (.*)", text, re.MULTILINE)
    job = f"local://{target}run.py --interactions ../ratings.parquet --set models.m.algorithm=als"
    (tmp_path / "work").mkdir()
    finish(
        start(
            ["sh", "-ec", f'export {variables}; "$SPARK_HOME/bin/spark-submit" {job}'],
            tmp_path / "work",
        )
    )
    assert (tmp_path / "work/out/LATEST").exists()
    shutil.rmtree(tmp_path / "venv")
