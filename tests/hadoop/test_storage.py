"""Publishing on three kinds of filesystem.

HDFS replaces a file by a rename, and S3 by a write. `PlainFileSystem` can do neither.
"""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys_spark.cli import main
from recsys_spark.engine.files import Location
from recsys_spark.publish import lock, runs
from tests import tables
from tests.hadoop import shop
from tests.hadoop.servers import PLAIN, class_path
from tests.processes import finish, start
from tests.publish.turns import assert_holders_take_turns

CHEAP = '--set=models.m={algorithm="popularity"}'


@pytest.fixture(params=["hdfs", "s3", "plain"])
def root(request, hadoop, s3, tmp_path):
    roots = {"hdfs": hadoop.hdfs, "s3": s3.bucket, "plain": f"plain:{tmp_path}"}
    return f"{roots[request.param]}/{tmp_path.name}"


@pytest.fixture
def config(spark, s3, root, tmp_path):
    tables.frame(spark, shop.RATINGS).write.parquet(f"{root}/ratings")
    places = {"interactions.path": "ratings", "output": "out", "runtime.scratch": "scratch"}
    lines = [f'{key} = "{root}/{name}"' for key, name in places.items()]
    properties = s3.properties | PLAIN | {"spark.driver.extraClassPath": class_path("s3", "plain")}
    (tmp_path / "secrets.toml").write_text(f'S3_SECRET = "{s3.secret}"')
    file = shop.config(tmp_path, *lines, properties=properties)
    return [f"--config={file}", f"--secrets={tmp_path / 'secrets.toml'}"]


def test_nights_rollback_and_retention(spark, root, config, local_lists):
    out = f"{root}/out"
    # This attempt fails after it has saved its model. SeaweedFS is slow to give up its folders.
    attempt = "--run-id=other" if root.startswith("s3a") else "--run-id=a"
    assert main(["run", *config, CHEAP, attempt, "--set=recommend.where='true'"]) == 2
    assert shop.names(spark, out) == []
    assert main(["run", *config, "--run-id=a", "--set=export.sheet.format=csv"]) == 0
    tables.assert_same_lists(shop.published_lists(spark, out), local_lists)
    assert spark.read.csv(f"{out}/runs/a/exports/sheet", header=True).count() == 1500
    assert main(["recommend", *config, "--run=latest", "--run-id=b"]) == 0
    assert shop.latest(spark, out) == "b"
    tables.assert_same_lists(shop.published_lists(spark, out), local_lists)
    assert main(["rollback", *config]) == 0
    assert shop.latest(spark, out) == "a"

    assert main(["run", *config, CHEAP, "--run-id=c", "--set=retention.keep=1"]) == 0
    assert shop.names(spark, out) == ["LATEST", "runs"]
    assert shop.names(spark, f"{out}/runs") == ["a", "c"]
    assert shop.names(spark, f"{root}/scratch") == []


def test_a_text_file_as_input(spark, root, config, local_lists):
    """It is in an encoding that Spark cannot read, so it is copied to scratch."""
    text = shop.RATINGS.to_csv(index=False, sep=";").encode("utf-16")
    Location(spark, f"{root}/ratings 1.csv").write_chunks([text])
    assert main(["run", *config, CHEAP, f"--interactions={root}/ratings 1.csv"]) == 0
    assert runs.published(Location(spark, f"{root}/out")).counts.rows == len(shop.RATINGS)


def test_holders_of_the_lock_take_turns_for_longer_than_the_lease(spark, root, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 2.0)
    Location(spark, f"{root}/_lock-of-a-killed-job").write_chunks([])
    assert_holders_take_turns(Location(spark, root), seconds=3)
    assert shop.names(spark, root) == []


def test_a_reader_always_finds_a_whole_text(spark, root):
    file = Location(spark, f"{root}/LATEST")
    texts = [f"{number:02}" * 1000 for number in range(30)]
    file.write_text(texts[0])
    seen = []
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: [file.write_text(text) for text in texts])
        while not writing.done():
            seen.append(file.current_text())
        writing.result()
    assert len(set(seen)) > 1 and set(seen) <= set(texts) and seen == sorted(seen)
    assert shop.names(spark, root) == ["LATEST"]


@pytest.mark.parametrize("root", ["s3"], indirect=True)
def test_two_runs_at_once_are_published_in_turn(spark, root, config, tmp_path):
    command = ["recsys-spark", "run", *config, CHEAP]
    for job in [start([*command, f"--run-id={name}"], tmp_path) for name in "ab"]:
        finish(job)
    last = runs.published(Location(spark, f"{root}/out"))
    assert {last.id, last.replaced} == {"a", "b"}
    assert shop.names(spark, f"{root}/out") == ["LATEST", "runs"]


KILLED = """
import os, signal, sys
from recsys_spark.cli import main
from recsys_spark.engine.files import Location

write, move = Location.write_chunks, Location.move_to
die = lambda: os.kill(os.getpid(), signal.SIGKILL)
Location.write_chunks = lambda file, data: die() if file.name == "LATEST" else write(file, data)
Location.move_to = lambda file, to: (
    die() if to.name == "LATEST" and not to.exists() else move(file, to)
)
main(sys.argv[1:])
"""


@pytest.mark.parametrize("root", ["s3", "plain"], indirect=True)
def test_a_kill_just_before_latest_moves_loses_nothing(spark, root, config, tmp_path):
    """The job holds the lock then, and on the plain filesystem it has moved LATEST aside."""
    out, status = Location(spark, f"{root}/out"), Location(spark, f"{root}/status.json")
    run = ["run", *config, CHEAP, f"--status-file={status}"]
    assert main([*run, "--run-id=a"]) == 0
    killed = start([sys.executable, "-c", KILLED, *run, "--run-id=b"], tmp_path)
    said = killed.communicate(timeout=300)
    assert killed.returncode == -signal.SIGKILL, said
    assert out.children("_lock-") and (out / "LATEST").exists() == root.startswith("s3a")
    assert runs.published(out).id == "a" and json.loads(status.read_text())["state"] == "running"

    # Even a night that publishes nothing puts LATEST back.
    tables.frame(spark, shop.RATINGS[:500]).write.parquet(f"{root}/few")
    assert main([*run, "--run-id=d", f"--interactions={root}/few"]) == 3
    assert shop.latest(spark, out.uri) == "a"
    assert main(["publish", *config, "--run=b"]) == 0
    assert runs.published(out).replaced == "a" and shop.names(spark, out.uri) == ["LATEST", "runs"]
