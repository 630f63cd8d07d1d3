"""The online recommender on runs of the job. The contract suite covers each algorithm."""

import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from recsys_spark import ConfigError, InputError
from recsys_spark.cli import main
from recsys_spark.engine import shared_files
from recsys_spark.engine.serialization import Serialized
from recsys_spark.online import Recommender
from tests import tables
from tests.processes import ROOT

_rng = np.random.default_rng(0)
_visits = tables.visits(150, 40, steps=12)
EVENTS = pd.DataFrame(
    {
        "Customer": "u" + _visits.user_id.astype(str),
        "Code": "SKU-" + _visits.item_id.astype(str),
        "When": pd.to_datetime(_visits.timestamp + 60 * _visits.position, unit="s"),
        "action": _rng.choice(["view", "buy", "orderRefunded"], len(_visits), p=[0.6, 0.35, 0.05]),
        "Quantity": _rng.integers(1, 4, len(_visits)),
    }
)
ITEMS = pd.DataFrame({"Code": [f"SKU-{n}" for n in range(42)], "price": range(42)}).assign(
    title=lambda t: "thing " + t.Code + " kind" + (t.price % 4).astype(str),
    brand=lambda t: t.price % 7,
    sold_in=lambda t: np.array(["", "fr", "fr|de"])[t.price % 3],
)
USERS = pd.DataFrame({"Customer": [f"u{n}" for n in range(152)], "age": range(152)}).assign(
    country=lambda t: np.array(["FR", "DE", ""])[t.age % 3]
)
CONFIG = """
interactions = { path = "events.csv", columns = { item_id = "Code", timestamp = "When" } }
users = { path = "users.csv", categories = ["country"], numbers = ["age"] }
signal = { repeats = true, half_life_days = 20 }
runtime.blocks = 2
models.m = { algorithm = "ranker", always_trees = true, trees = 10, learn = [] }
[items]
path = "items.csv"
columns.item_id = "Code"
text = ["title"]
categories = ["brand"]
numbers = ["price"]
[recommend]
k = 6
reasons = true
where = "price != 5"
exclude = "excluded.csv"
match = { country = "sold_in" }
max_per = { brand = 2 }
boost = "1 + price / 100"
pinned = ["SKU-3"]
repeat_after_days = 3
new_items = 2
"""
KNN = ["run", "--interactions=events.csv", "--set=interactions.columns.item_id=Code"]
KNN += ["--set=interactions.columns.timestamp=When"]
KNN += ["--set=models.knn.algorithm=item_knn", "--set=recommend.similar_items=4"]


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    """A folder with the tables, a run of the default model in out/, and one of item_knn in knn/."""
    folder = tmp_path_factory.mktemp("shop")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        excluded = pd.DataFrame({"Customer": "u1", "Code": ITEMS.Code[:20]})
        for name, table in {
            "events": EVENTS,
            "items": ITEMS,
            "users": USERS,
            "excluded": excluded,
        }.items():
            table.to_csv(f"{name}.csv", index=False)
        Path("shop.toml").write_text(CONFIG)
        assert main([*KNN, "--output=knn", "--run-id=a", "--set=recommend.block=['SKU-0']"]) == 0
        yield folder


def assert_as_published(online, run, events):
    published = pd.read_parquet(run / "recommendations").sort_values(
        ["user_id", "rank"], ignore_index=True
    )
    answers = pd.DataFrame(
        {"user_id": user} | row
        for user in published.user_id.unique()
        for row in online.recommend(events[events.Customer == user], 6, user=user, reasons=True)
    )
    tables.assert_same_lists(answers.astype({"rank": "int32"}), published, tolerance=1e-3)
    columns = ["item_id", "source", "reason_model", "reason_item_id"]
    assert (answers[columns].fillna("") == published[columns].fillna("")).mean().min() > 0.97
    assert set(published.source) >= {"m", "pinned", "popularity_fallback"}


@pytest.mark.slow
def test_the_default_with_every_rule_gives_the_published_lists_also_on_a_later_day(shop):
    assert main(["run", "--config=shop.toml", "--run-id=first"]) == 0
    online = Recommender.load("out")
    assert_as_published(online, shop / "out/runs/first", EVENTS)
    assert ids(online.recommend([], market=" Fr", allow=["SKU-1"])) == ["SKU-1"]
    assert online.recommend([], market="de", allow=["SKU-1"]) == []
    known = EVENTS[EVENTS.Customer == "u3"]
    unknown = known[:1].assign(Code="new", When=pd.Timestamp("2020-01-01"))
    assert online.recommend(pd.concat([known, unknown]).set_index("When")) == online.recommend(
        known
    )
    with pytest.raises(InputError, match="stored only in a run that made lists"):
        Recommender.load("out/runs/first/models").recommend(known)

    today = EVENTS.When.max() + pd.Timedelta(days=2)
    later = pd.concat([EVENTS, EVENTS[::9].assign(Code="SKU-41", When=today)])
    later.to_csv("later.csv", index=False)
    assert (
        main(
            [
                "recommend",
                "--config=shop.toml",
                "--interactions=later.csv",
                "--run=first",
                "--run-id=second",
            ]
        )
        == 0
    )
    shutil.rmtree("out/runs/first")
    assert online.refresh() and online.run_id == "second"
    assert_as_published(online, shop / "out/runs/second", later)


@pytest.fixture(scope="module")
def online(shop):
    return Recommender.load(shop / "knn")


def ids(rows):
    return [row["item_id"] for row in rows]


def test_requests_narrow_the_runs_own_lists(online):
    history = ["SKU-1", "SKU-2"]
    full = ids(online.recommend(history, k=100))
    assert set(full) == set(EVENTS.Code) - {"SKU-0", *history}
    assert ids(online.recommend(["new", *history, None], k=5)) == full[:5]
    assert ids(online.recommend(history, 3, exclude={full[0], "new"})) == full[1:4]
    assert ids(online.recommend(history, allow=[full[9], full[2], "SKU-0", "SKU-1"])) == [
        full[2],
        full[9],
    ]
    assert online.recommend(history, allow=[]) == []
    for same in (
        [np.array(history)],
        [{"Code": each} for each in history],
        pd.DataFrame({"Code": [history]}),
    ):
        assert ids(online.recommend(same, k=5)) == full[:5]
    assert {row.source for row in online.recommend([]) + online.recommend(["new"])} == {
        "popularity_fallback"
    }
    assert online.recommend(EVENTS[:0]) == online.recommend([])
    assert (
        json.loads(json.dumps(online.recommend(history, reasons=True)))[0]["reason_item_id"]
        in history
    )


def test_similar_items_are_the_stored_ones(online, shop):
    stored = pd.read_parquet(shop / "knn/runs/a/similar_items").sort_values("rank")
    for item, rows in stored.groupby("item_id"):
        np.testing.assert_allclose(
            [row.score for row in online.similar_items(item, 4)], rows.score, 1e-5
        )
    assert online.similar_items("new") == []


@pytest.mark.parametrize(
    "spelled",
    [
        lambda times: times.astype(str),
        lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda times: times.dt.as_unit("ms").astype("int64"),
    ],
)
def test_times_may_be_spelled_in_any_usual_way(online, spelled):
    events = EVENTS[EVENTS.Customer == "u3"]
    assert online.recommend(events.assign(When=spelled(events.When))) == online.recommend(events)


@pytest.mark.parametrize(
    ("history", "options", "message"),
    [
        ("SKU-1", {}, "takes a list of item ids, and not a str"),
        ([], {"exclude": "SKU-1"}, "`exclude` takes a list"),
        ([], {"allow": ITEMS}, "not a DataFrame"),
        ([[["SKU-1"]]], {}, "text or a number, not a list"),
        ([], {"k": 0}, "k must be a whole number"),
        ([], {"market": "fr"}, "needs a run with the rule"),
        (["SKU-1"] * 100_001, {}, "up to 100,000 events"),
        (EVENTS, {}, "of 150 users"),
        (EVENTS[:1].drop(columns="Code"), {}, "no column Code"),
        (EVENTS[:1].assign(Quantity="two"), {}, "'Quantity' must hold finite numbers"),
        (EVENTS[:1].assign(When="1/2/2027"), {}, "pandas.to_datetime"),
        (EVENTS[:1].assign(When=20270131), {}, "no time since 1970"),
    ],
    ids=range(12),
)
def test_a_bad_request_is_told_what_to_pass(online, history, options, message):
    with pytest.raises((InputError, ConfigError), match=message):
        online.recommend(history, **options)


def test_threads_get_whole_answers_while_it_moves_to_a_new_run(shop, tmp_path):
    out = shutil.copytree(shop / "knn", tmp_path / "out")
    online = Recommender.load(out)
    histories = [[f"SKU-{n}", f"SKU-{n + 1}"] for n in range(30)]
    old = [online.recommend(each) for each in histories]
    assert main([*KNN, f"--output={out}", "--run-id=b", "--set=recommend.pinned=['SKU-39']"]) == 0
    new = list(map(Recommender.load(out).recommend, histories))
    with ThreadPoolExecutor(5) as pool:
        answers = [pool.submit(online.recommend, each) for each in histories * 5]
        moved = pool.submit(online.refresh)
        answers += [pool.submit(online.recommend, each) for each in histories * 20]
    assert moved.result() and not online.refresh() and old != new
    assert all(answer.result() in (old[n % 30], new[n % 30]) for n, answer in enumerate(answers))
    assert list(map(online.recommend, histories)) == new

    (out / "LATEST").write_text("a\n")
    next(out.glob("runs/a/models/items/part-*")).write_text("cut")
    with pytest.raises(InputError, match="damaged"):
        online.refresh()
    assert list(map(online.recommend, histories)) == new


def test_what_cannot_be_served_is_named(tmp_path):
    with pytest.raises(InputError, match="neither a complete run nor a saved model"):
        Recommender.load(tmp_path)
    with pytest.raises(ConfigError, match="Only Java can read hdfs"):
        Recommender.load("hdfs:///out")


def test_it_loads_neither_spark_nor_java(shop):
    program = (
        "import sys; from recsys_spark.online import Recommender\n"
        "print(Recommender.load('knn').recommend(['SKU-1'], reasons=True)[0].reason_item_id)\n"
        "assert not {'pyspark', 'py4j'} & set(sys.modules)"
    )
    environment = {"PATH": "", "PYTHONPATH": str(ROOT)}
    said = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert said.stdout == b"SKU-1\n" and not said.returncode, said.stderr


def test_equal_arrays_are_one_mapped_file_that_goes_with_its_last_user(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    first, second = (shared_files.share(Serialized(np.arange(10**5))) for _ in range(2))
    (file,) = tmp_path.glob("*/*")
    if sys.platform == "linux":
        assert [each.path for each in psutil.Process().memory_maps(False)].count(str(file)) == 2
    del first
    shared_files.remove_unused()
    assert file.exists() and second[-1] == 10**5 - 1
    del second
    shared_files.remove_unused()
    assert not file.exists()

    file.parent.chmod(0o777)
    with pytest.raises(ConfigError, match="not a private folder"):
        shared_files.share(Serialized(0))
