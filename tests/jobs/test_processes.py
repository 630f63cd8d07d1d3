"""Jobs as processes of their own: installed, submitted, killed and run side by side."""

import json
import shutil
import signal
import sys
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from recsys_spark import Dataset, ItemKNN, load_model
from tests import tables
from tests.processes import BIN, ROOT, finish, kill, start, survivors

pytestmark = pytest.mark.slow
RATINGS = tables.ratings()
SECRET = "opensesame"
CONFIG = """
models.m.algorithm = "popularity"

[spark]
hadoop.fs.s3a.secret.key = "${SHOP_SECRET}"
driver.extraJavaOptions = "-XX:TieredStopAtLevel=1 '-Dshop.password=a ${SHOP_SECRET}'"
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(
        ROOT / "recsys_spark", source / "recsys_spark", ignore=lambda *_: ["__pycache__"]
    )
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, source)
    finish(start([sys.executable, "-m", "build", "--wheel", "--no-isolation"], source))
    return next((source / "dist").glob("*.whl"))


def test_spark_submit_ships_a_zip_and_writes_to_another_filesystem(spark, wheel, tmp_path):
    """With no writable home, a small result limit, and more users than fit the budget."""
    ids = "md5(string(id div 2)) AS user_id", "pmod(hash(id), 50) AS item_id"
    rows = spark.range(400_000, numPartitions=2).selectExpr(*ids)
    rows.write.parquet(str(tmp_path / "events"))
    (tmp_path / "disk").mkdir()
    mount = "fs.viewfs.mounttable.test.link./data", (tmp_path / "disk").as_uri()
    command = [
        BIN / "spark-submit", "--master", "local[2]",
        "--py-files", shutil.copy(wheel, tmp_path / "package.zip"),
        "--conf", "spark.driver.maxResultSize=1m", "--conf", "spark.hadoop.{}={}".format(*mount),
        ROOT / "jobs" / "run.py", "--interactions", "events", "--output", "viewfs://test/data/out",
        "--run-id", "night", "--set", "models.knn.algorithm=item_knn",
        "--set", "models.als={algorithm='als', rank=4, iterations=1}",
        "--set", "recommend={model='knn', k=2}", "--set", "spark.driver.maxResultSize=1",
    ]  # fmt: skip
    out, _ = finish(start(command, tmp_path, HOME="/dev/null", XDG_CACHE_HOME="/dev/null"))
    assert out.splitlines()[-1] == "viewfs://test/data/out/runs/night"
    assert (tmp_path / "disk/out/LATEST").read_text() == "night\n"

    spark.conf.set(*mount)
    with Dataset(rows) as data:
        written = spark.read.parquet(f"{tmp_path}/disk/out/runs/night/recommendations")
        model = load_model("viewfs://test/data/out/runs/night/models", data, "knn")
        assert model.algorithm == ItemKNN() and written.count() == 400_000
        assert model.recommend(k=2).drop("source").subtract(written.drop("source")).count() == 0


def test_an_installed_job_survives_a_kill_and_a_rival(wheel, tmp_path):
    site, runs = tmp_path / "site", tmp_path / "out" / "runs"
    finish(
        start(
            [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wheel], tmp_path
        )
    )
    RATINGS.to_parquet(tmp_path / "ratings.parquet")

    temporary, local = tmp_path / "tmp", tmp_path / "local"
    temporary.mkdir()
    (tmp_path / "spark-defaults.conf").write_text(f"spark.local.dir {local}\n")
    (tmp_path / "job.toml").write_text(CONFIG)
    environment = {
        "PYTHONPATH": str(site),
        "SHOP_SECRET": SECRET,
        "SPARK_CONF_DIR": str(tmp_path),
        "TMPDIR": str(temporary),
    }

    def run(name):
        arguments = f"run --config job.toml --interactions ratings.parquet --run-id {name}"
        return start([site / "bin" / "recsys-spark", *arguments.split()], tmp_path, **environment)

    def published():
        folder = runs / (tmp_path / "out" / "LATEST").read_text().strip()
        assert json.loads((folder / "manifest.json").read_text())["published"]
        assert len(pd.read_parquet(folder / "recommendations")) == 600
        return folder.name

    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "LATEST").write_text("earlier\n")
    doomed = run("retried")
    while doomed.poll() is None and not (runs / "retried" / "recommendations").exists():
        time.sleep(0.005)
    doomed.suspend()
    for process in doomed.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            assert SECRET not in " ".join(process.cmdline())
    kill(doomed)
    doomed.communicate()
    assert list(local.glob("blockmgr-*")) and list(runs.glob("retried/_scratch-*"))
    for left in *temporary.iterdir(), *local.iterdir(), *runs.glob("retried/_scratch-*"):
        assert not left.stat().st_mode & 0o077
    assert (tmp_path / "out" / "LATEST").read_text() == "earlier\n"

    for out, err in map(finish, [run("retried"), run("rival")]):
        assert len(out.splitlines()) == 1 and "WARN" not in err and len(err.splitlines()) < 15
    assert published() in ("retried", "rival")
    assert {p.name for p in (runs / "retried").iterdir()} == {
        "input_sample.json",
        "inventory.json",
        "manifest.json",
        "models",
        "online",
        "recommendations",
    }
    assert len(pd.read_parquet(runs / "retried" / "recommendations")) == 600
    assert not survivors(tmp_path)
    assert not [*temporary.iterdir(), *local.iterdir(), *runs.parent.glob("_*")]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_a_job_that_is_stopped_while_its_jvm_starts(tmp_path, stop):
    command = [sys.executable, "-m", "recsys_spark", "runs"]
    job = start(command, tmp_path, PYTHONPATH=str(ROOT), TMPDIR=str(tmp_path))

    def has_jvm():
        with suppress(psutil.NoSuchProcess):
            return any(child.name() == "java" for child in job.children())

    while job.poll() is None and not has_jvm():
        time.sleep(0.01)
    job.send_signal(stop)
    _, err = job.communicate()
    assert not survivors(tmp_path)
    if stop == signal.SIGTERM:
        assert err == "Stopped.\n" and not list(tmp_path.iterdir())
