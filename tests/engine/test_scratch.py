import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from recsys_spark import ConfigError
from recsys_spark.engine.cleanup import claims, liveness, scratch
from recsys_spark.engine.files import Location
from recsys_spark.engine.local_files import LocalFile
from recsys_spark.engine.workspace import Workspace
from tests.leftovers import age, killed, mounted, names
from tests.processes import ROOT, kill, start

OWNER = """
import time
from recsys_spark.engine.cleanup.scratch import temporary_folder
print(temporary_folder()[0], flush=True)
time.sleep(300)
"""


@pytest.fixture(params=["local", "viewfs"])
def root(request, spark, tmp_path):
    """`tmp_path`, as a local folder and through a filesystem that only Hadoop can reach."""
    return Location(spark, tmp_path) if request.param == "local" else mounted(spark, tmp_path)


def wait_for(process, status):
    while process.status() != status:
        time.sleep(0.005)


def test_a_folder_stays_while_its_process_lives_and_goes_when_it_is_killed(tmp_path, monkeypatch):
    owner = start([sys.executable, "-c", OWNER], ROOT, TMPDIR=str(tmp_path))
    try:
        folder = Path(owner.stdout.readline().strip())
        (claim,) = tmp_path.glob("_owner-*")
        owner.suspend()
        wait_for(owner, psutil.STATUS_STOPPED)
        age(tmp_path, days=30)
        assert liveness.is_running(claim.name) is (True if sys.platform == "linux" else None)
        monkeypatch.setattr(liveness, "_pid_namespace", lambda: "of another container")
        scratch.remove_abandoned(LocalFile(tmp_path))
        assert folder.exists()
    finally:
        kill(owner)
    wait_for(owner, psutil.STATUS_ZOMBIE)
    while sys.platform == "linux" and owner.num_threads() > 1:  # The last one closes its files.
        time.sleep(0.005)
    os.utime(claim)
    scratch.remove_abandoned(LocalFile(tmp_path))
    assert names(tmp_path) == []
    monkeypatch.undo()
    assert not liveness.is_running(claim.name)
    owner.communicate()


def test_scratch_is_private_and_the_next_workspace_removes_only_a_killed_one(root, tmp_path):
    with Workspace(root.spark, root.uri) as alive, Workspace(root.spark, root.uri) as doomed:
        kept, lost = (tmp_path / each.scratch.name for each in (alive, doomed))
        assert kept.stat().st_mode & 0o777 == 0o700
        (tmp_path / "_scratch-0123").mkdir()
        (tmp_path / "_scratch-0123" / "mine").touch()
        (lost / "link").symlink_to(tmp_path / "_scratch-0123")
        killed(doomed._scratch_claim)
        with Workspace(root.spark, root.uri) as following:
            assert following.scratch.exists() and kept.exists() and not lost.exists()
    assert names(tmp_path) == ["_scratch-0123", "_scratch-0123/mine"]


def test_another_machines_folder_goes_only_after_its_heartbeat_has_stopped(
    root, tmp_path, monkeypatch
):
    monkeypatch.setattr(claims, "HEARTBEAT_SECONDS", 0.02)
    folder, claim = scratch.shared_folder(root)
    monkeypatch.setattr(liveness, "machine_since_boot", lambda: "another")
    age(tmp_path, days=1)
    while time.time() - (tmp_path / claim.file.name).stat().st_mtime > 60:
        time.sleep(0.01)
    killed(claim)
    scratch.remove_abandoned(root.direct())
    assert folder.exists()
    age(tmp_path, days=1)
    scratch.remove_abandoned(root.direct())
    assert names(tmp_path) == []


def test_a_claim_cannot_name_any_other_folder(tmp_path):
    root = tmp_path / "root"
    for path in "../_scratch-1", "data":
        (root / path).resolve().mkdir(parents=True)
        root.mkdir(exist_ok=True)
        killed(claims.Claim(LocalFile(root), path, print))
    scratch.remove_abandoned(LocalFile(root))
    assert (tmp_path / "_scratch-1").exists() and (root / "data").exists()


def test_files_written_after_an_interrupt_are_removed_at_exit(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder, claim = scratch.temporary_folder()
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        claim.release()
    assert not folder.exists()
    (folder / "of a task that still ran").mkdir(parents=True)
    claim.release()
    assert names(tmp_path) == []


@pytest.mark.parametrize(("umask", "mode"), [("022", 0o700), ("002", 0o711), ("000", 0o711)])
def test_executors_of_another_user_get_in_only_by_an_unlisted_name(spark, tmp_path, umask, mode):
    filesystem = Location(spark, tmp_path)._fs
    folder = Location(spark, tmp_path / "scratch")
    filesystem.getConf().set("fs.permissions.umask-mode", umask)
    try:
        usable = Path(str(scratch._make_private(folder, is_local_mode=False)))
    finally:
        filesystem.getConf().set("fs.permissions.umask-mode", "022")
    assert (tmp_path / "scratch").stat().st_mode & 0o777 == mode
    if mode == 0o711:
        assert usable.parent.name == "scratch"
        assert usable.stat().st_mode & 0o777 == 0o777 - int(umask, 8)


def test_a_scratch_folder_that_cannot_be_written_is_named(spark, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match=r"Cannot write scratch files to .*file"):
        Workspace(spark, str(tmp_path / "file")).scratch.exists()


def test_spilled_blocks_are_claimed_in_a_session_that_someone_else_started(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_claimed", set())
    monkeypatch.setattr(scratch, "Claim", lambda *both, remove: killed(claims.Claim(*both, remove)))
    for name in "pyspark-1/blocks-1", "userFiles-1":
        (tmp_path / "spark-1" / name).mkdir(parents=True)
    scratch.claim_spill_folder(str(tmp_path / "spark-1/pyspark-1"))
    scratch.remove_abandoned(LocalFile(tmp_path))
    assert names(tmp_path) == ["spark-1", "spark-1/userFiles-1"]
