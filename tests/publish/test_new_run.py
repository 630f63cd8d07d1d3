import errno
from itertools import count

import pytest

from recsys_spark import ConfigError
from recsys_spark.engine.cleanup import liveness
from recsys_spark.engine.files import Location
from recsys_spark.engine.workspace import Workspace
from recsys_spark.publish.manifest import Counts
from recsys_spark.publish.new_run import Run, unfinished
from tests.leftovers import age, killed, mounted, names, of_a_dead_process

TOKEN = "0123456789abcdef" * 2
WRITTEN = [
    "_USES",
    "metrics.json",
    f".manifest.json.{TOKEN}",
    "models/models.json",
    "models/als/items/part-00000-a.parquet",
    "recommendations/_temporary/0/task/anything",
    f"_scratch-{TOKEN}/anything",
]


@pytest.fixture(params=["local", "viewfs"])
def output(request, spark, tmp_path):
    return Location(spark, tmp_path) if request.param == "local" else mounted(spark, tmp_path)


def write(folder, *paths, text=""):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def finish(run):
    return run.finish(run.draft_manifest("train", {}, Counts())).as_json()


def test_the_next_job_removes_a_killed_run_and_nothing_else(output, tmp_path):
    runs = tmp_path / "runs"
    started = {name: Run(output, name) for name in ("alive", "killed", "annotated", "complete")}
    for name in "alive", "killed", "annotated":
        write(runs / name, *WRITTEN)
    notes = ["notes.txt", "models/notes.txt", "copy/part-00000-a.parquet"]
    write(runs / "annotated", *notes)
    write(runs / "complete", "manifest.json", "models/models.json")
    write(tmp_path / "archive", "part-00000-a.parquet")
    (runs / "killed" / "exports").symlink_to(tmp_path / "archive")
    (runs / "annotated" / "models" / "old").symlink_to(tmp_path / "archive")
    for name in "killed", "annotated", "complete":
        killed(started[name]._claim)
    assert unfinished(output) == ["alive", "annotated", "killed"]
    untouched = names(runs / "alive")

    Run(output, "next").abandon()
    assert unfinished(output) == ["alive"] and names(runs / "alive") == untouched
    assert names(runs / "annotated") == sorted([*notes, "copy", "models", "models/old"])
    assert names(runs / "complete") == ["manifest.json", "models", "models/models.json"]
    assert not (runs / "killed").exists() and names(tmp_path / "archive")
    started["alive"].abandon()
    assert not (runs / "alive").exists() and not list(tmp_path.glob("_*"))


def test_a_run_with_a_bare_token_goes_when_it_has_long_been_idle(spark, tmp_path):
    runs = tmp_path / "runs"
    for folder in runs / "idle", runs / "busy", runs / "complete", tmp_path / "elsewhere":
        write(folder, "_STARTED", *WRITTEN, text=TOKEN)
    write(runs / "complete", "manifest.json")
    (runs / "link").symlink_to(tmp_path / "elsewhere")
    age(tmp_path, days=3)
    (runs / "busy" / WRITTEN[-1]).touch()
    before = names(tmp_path)
    Run(Location(spark, tmp_path), None).abandon()
    assert names(tmp_path) == [name for name in before if not name.startswith("runs/idle")]


def test_a_retry_keeps_a_note_and_does_not_count_it_as_its_own(spark, tmp_path):
    output = Location(spark, tmp_path)
    killed(Run(output, "night")._claim)
    write(tmp_path / "runs/night", "notes.txt", *WRITTEN)
    retry = Run(output, "night")
    write(tmp_path / "runs/night", "metrics.json")
    assert finish(retry)["files"] == ["metrics.json"]
    assert names(tmp_path / "runs/night") == ["manifest.json", "metrics.json", "notes.txt"]
    assert not list(tmp_path.glob("_*"))


def test_the_id_of_a_running_job_is_refused_unless_the_job_cannot_be_seen(
    spark, tmp_path, monkeypatch
):
    output = Location(spark, tmp_path)
    first = Run(output, "night")
    with pytest.raises(ConfigError, match="still writing"):
        Run(output, "night")
    monkeypatch.setattr(liveness, "machine_since_boot", lambda: "another")
    second = Run(output, "night")
    with pytest.raises(ConfigError, match="taken over"):
        finish(first)
    first.abandon()
    assert finish(second)["id"] == "night"


def test_a_run_that_its_process_has_forgotten_can_be_retried(spark, tmp_path):
    run = Run(Location(spark, tmp_path), "night")
    assert Workspace(spark, run.folder.uri).scratch.exists()
    del run
    finish(Run(Location(spark, tmp_path), "night"))
    assert names(tmp_path) == ["runs", "runs/night", "runs/night/manifest.json"]


@pytest.mark.parametrize("left", ["_STARTED", f"._STARTED.{TOKEN}"])
def test_a_start_that_was_cut_short_can_be_retried(spark, tmp_path, left):
    write(tmp_path / "runs/night", left)
    finish(Run(Location(spark, tmp_path), "night"))
    assert names(tmp_path) == ["runs", "runs/night", "runs/night/manifest.json"]


def test_a_retry_works_whichever_write_met_a_full_disk(spark, tmp_path, monkeypatch):
    write_chunks = Location.write_chunks

    def attempt(output, writes_that_fit):
        def filling(self, chunks):
            fits = next(writes) < writes_that_fit
            write_chunks(self, chunks if fits else [])
            if not fits:
                raise OSError(errno.ENOSPC, "No space left on device")

        writes = count()
        monkeypatch.setattr(Location, "write_chunks", filling)
        run = Run(output, "night")
        try:
            run.use_models_of(output)
            finish(run)
        finally:
            run.abandon()

    for failing in range(3):
        folder = tmp_path / str(failing)
        with pytest.raises((OSError, ConfigError), match="No space left"):
            attempt(Location(spark, folder), failing)
        assert names(folder) == ["runs"]
        attempt(Location(spark, folder), 3)
        assert names(folder) == ["runs", "runs/night", "runs/night/manifest.json"]


def test_a_failed_write_keeps_the_old_text_and_leaves_no_draft(spark, tmp_path, monkeypatch):
    file = Location(spark, tmp_path / "LATEST")
    file.write_text("old")
    monkeypatch.setattr(Location, "_replace", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        file.write_text("new")
    assert names(tmp_path) == ["LATEST"] and file.read_text() == "old"


def test_a_write_removes_the_drafts_that_killed_writers_left(output, tmp_path):
    write(tmp_path, f".LATEST.{TOKEN}", ".LATEST.swp")
    age(tmp_path, days=1)
    in_progress = liveness.named_after_this_process(".LATEST.")
    write(tmp_path, in_progress, of_a_dead_process(in_progress))
    (output / "LATEST").write_text("new")
    assert names(tmp_path) == [in_progress, ".LATEST.swp", "LATEST"]


def test_a_folder_that_another_job_removes_during_a_listing_is_empty(output, monkeypatch):
    answers = iter([True, False])
    monkeypatch.setattr(Location, "exists", lambda _: next(answers))
    assert (output / "gone").children() == []
