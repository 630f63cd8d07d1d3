"""From a good published run, one thing goes wrong, and the published lists must stay good."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.jobs.outputs import RATINGS, latest, read

KNN = "models.m.algorithm=item_knn"
RUN = "run --interactions ratings.csv"
STOCK = "items.path=stock.csv", "recommend.where=in_stock"


def write_stock(count):
    items = np.arange(40)
    pd.DataFrame({"item_id": items, "in_stock": items < count}).to_csv("stock.csv", index=False)


def models_of(run):
    return read(run, "manifest.json")["models_from"].rsplit("/", 1)[-1]


@pytest.fixture
def good(job):
    """The rows of the published run `good`."""
    write_stock(38)
    job(f"{RUN} --run-id good", KNN, *STOCK)
    return pd.read_csv("ratings.csv")


@pytest.mark.slow
def test_an_export_with_other_ids_or_fewer_pairs_is_held_back(job, good):
    swapped = {"user_id": "item_id", "item_id": "user_id"}
    for rows, check in [
        (good.assign(user_id="u" + good.user_id.astype(str)), "0% of their users"),
        (good.assign(item_id=good.item_id + 39), "earlier pairs"),
        (good.assign(user_id=(good.user_id + 1) % 60), "earlier pairs"),
        (good.rename(columns=swapped), "earlier pairs"),
        (pd.concat([good.sample(frac=0.4, random_state=0)] * 2), "input pairs"),
        (good.assign(timestamp=good.timestamp.where(good.index % 5 == 0, 0)), "earlier pairs"),
        (good.drop(columns="timestamp"), "times: the input has none"),
        (good.assign(rating=np.where(good.index % 3, -1, 5)), "pairs that show interest"),
    ]:
        rows.to_csv("ratings.csv", index=False)
        said = job(RUN, KNN, *STOCK, "signal.damping=sqrt", status=3)
        assert any(line.startswith("Failed") and check in line for line in said.splitlines())
    assert latest() == "good\n"


def test_models_trained_on_too_little_are_never_served_by_default(job, good):
    good[::8].to_csv("week.csv", index=False)
    train = "train --interactions week.csv"
    assert "`--run latest` passes over them" in job(f"{train} --run-id bad", KNN, status=3)
    recommend = "recommend --interactions ratings.csv --run"
    assert models_of(job(f"{recommend} latest")) == "good"
    assert "the models' input pairs" in job(f"{recommend} bad", status=3)

    # Elsewhere nothing is published, so only the job that serves them can tell.
    good.rename(columns={"user_id": "item_id", "item_id": "user_id"}).to_csv("swapped.csv")
    foreign = job("train --interactions swapped.csv --output other", KNN)
    assert "the models' earlier pairs" in job(f"{recommend} {foreign}", status=3)

    job(f"{train} --run-id meant --force", KNN)
    assert models_of(job(f"{recommend} latest", "gate.max_fallback_rise=1")) == "meant"
    assert "Skipped check: the models' data, since meant was run with --force" in job.said


def test_training_follows_an_input_that_shrinks_night_by_night(job, good):
    for share in 0.8, 0.62:
        good.sample(frac=1, random_state=0)[: int(share * len(good))].to_csv("ratings.csv")
        job("recommend --run latest")
    job("train --interactions ratings.csv --run-id smaller", KNN)
    assert models_of(job("recommend --run latest")) == "smaller"


def test_a_backfills_models_are_never_the_latest(job):
    job(f"{RUN} --run-id first --as-of 2023-11-15", KNN)
    job("recommend --run latest --as-of 2023-11-17")
    job(f"{RUN} --as-of 2023-11-16", "models.m.algorithm=popularity")
    assert models_of(job("recommend --run latest --as-of 2023-11-17")) == "first"


def test_a_rollback_lasts_until_new_models_pass_the_gate(job, good):
    job(f"{RUN} --run-id bad", "models.m.algorithm=popularity", "recommend.k=1")
    assert job("rollback").name == "good"
    for _ in range(2):
        assert models_of(job("recommend --run latest", "retention.keep=1")) == "good"
    job("train --interactions ratings.csv --run-id new", KNN)
    assert models_of(job("recommend --run latest")) == "new"


def test_a_rollback_returns_to_what_was_published_before(job):
    job(f"{RUN} --run-id a", KNN)
    for name in "bcd":
        job(f"recommend --run a --run-id {name}")
    job("publish --run b")
    assert [job("rollback").name for _ in range(4)] == list("dcba")
    assert "No earlier run" in job("rollback", status=2)


def test_an_edit_excuses_only_the_difference_that_it_makes(job, good):
    write_stock(3)
    for edit in [
        "recommend.block=['1']",
        "recommend.where=in_stock AND true",
        "models.m.neighbors=9",
    ]:
        assert "Failed check: items allowed: " in job(RUN, KNN, *STOCK, edit, status=3)
    assert "Skipped check: items in some list" in job.said and "the model changed" in job.said

    write_stock(38)
    run = job(RUN, KNN, *STOCK, "recommend.allow=['1', '2', '3']")
    skipped = read(run, "manifest.json")["skipped_checks"]
    assert any(each.startswith("items allowed: 3 is 8%") for each in skipped)
    assert all(
        f"Skipped check: {each}" in job.said and "recommend.allow" in each for each in skipped
    )
    assert read(run, "recommendations").item_id.nunique() == 3


def test_a_first_run_with_no_list_fails(job):
    assert "no one gets a list" in job(RUN, KNN, "recommend.min_score=1000", status=3)
    assert not Path("out/LATEST").exists()


def test_a_growing_shop_with_new_visitors_and_a_new_catalogue_each_day_passes(job):
    """Each day has twice the visitors of the day before, and items of its own."""
    days = []
    for day in range(1, 4):
        copies = [RATINGS.assign(user_id=f"{day}-{n}-" + RATINGS.user_id) for n in range(2**day)]
        rows = pd.concat(copies)
        days.append(rows.assign(item_id=f"{day}-" + rows.item_id, time=f"2026-03-0{day} 12:00"))
        pd.concat(days).to_csv("ratings.csv", index=False)
        days[-1][["item_id"]].drop_duplicates().assign(in_stock=True).to_csv("stock.csv")
        job(f"{RUN} --as-of 2026-03-0{day}", "models.m.algorithm=popularity", *STOCK)
        assert "check" not in job.said


def test_a_damaged_run_is_refused(job, good):
    job("recommend --run good --run-id next", "recommend.similar_items=2")
    shutil.copytree("out", "whole")

    def cut_short(file):
        file.write_bytes(file.read_bytes()[:50])

    for pattern, damage, commands in [
        ("recommendations/part-*", Path.unlink, ["rollback", "show --user 0 --run good"]),
        ("recommendations/part-*", cut_short, ["publish --run good"]),
        ("manifest.json", cut_short, ["rollback", "recommend --run good"]),
        ("models/items/part-*", Path.unlink, ["recommend --run latest", "rollback"]),
        ("models/items/part-*", cut_short, ["recommend --run latest"]),
        ("models/models.json", cut_short, ["recommend --run latest"]),
    ]:
        damage(max(Path("out/runs/good").glob(pattern)))
        for command in commands:
            said = job(command, status=2)
            assert "damaged" in said.splitlines()[-1] and "Traceback" not in said
        shutil.copytree("whole", "out", dirs_exist_ok=True)
    assert latest() == "next\n"


def test_retention_removes_a_link_but_not_what_it_leads_to(job, good):
    for name in "linked", "b", "c":
        job(f"{RUN} --run-id {name}", KNN, *STOCK)
    Path("archive").mkdir()
    for path in Path("out/runs/good/models"), Path("out/runs/linked"):
        path.symlink_to(path.rename(Path("archive", path.name)).absolute())
    copy = shutil.copytree("archive/models/items", "out/runs/good/recommendations/my copy")
    archived = sorted(Path("archive").rglob("*"))
    job("recommend --run c", "retention.keep=1")
    assert sorted(Path("archive").rglob("*")) == archived and list(Path(copy).glob("part-*"))
    assert [path.name for path in Path("out/runs/good").iterdir()] == ["recommendations"]
    assert not Path("out/runs/linked").is_symlink() and not Path("out/runs/b").exists()


def test_a_run_directory_cannot_make_a_job_run_code(job, good, spark):
    file = Path("out/runs/good/manifest.json")
    manifest = json.loads(file.read_text())
    call = "reflect('java.lang.System', 'setProperty', 'recsys.ran', 'yes')"
    for section, change in [
        ("recommend", {"where": f"{call} IS NULL OR in_stock"}),
        ("recommend", {"boost": f"coalesce(length(java_method{call[7:]}), 1)"}),
        ("recommend", {"where": f"IDENTIFIER('ref' || 'lect'){call[7:]} IS NULL"}),
        ("recommend", {"where": f"(SELECT {call}) IS NULL"}),
        ("recommend", {"where": f"true) AS boolean) OR try_cast(({call}"}),
        ("items", {"format": "org.example.Reader"}),
        ("items", {"options": {"url": "jdbc:postgresql:db"}}),
    ]:
        config = manifest["config"] | {section: manifest["config"][section] | change}
        file.write_text(json.dumps(manifest | {"config": config}))
        assert "could run code" in job("recommend --run good", status=2)
    assert spark._jvm.System.getProperty("recsys.ran") is None

    harmless = "CASE WHEN item_id IN ('1', '2') OR lower(item_id) LIKE '3%' THEN abs(-2) * 1.5 END"
    manifest["config"]["recommend"]["boost"] = harmless
    file.write_text(json.dumps(manifest))
    job("recommend --run good")


def test_as_of_needs_times_unless_it_chooses_the_file(job):
    for name in "ratings.csv", "2026-03-01.csv":
        RATINGS.to_csv(name, index=False)
    assert "--as-of" in job(f"{RUN} --as-of 2026-03-01", KNN, status=2)
    job("run --interactions {date}.csv --as-of 2026-03-01", KNN)
    job("show --user 0")
