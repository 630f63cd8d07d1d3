"""What release 0.1.0 stored must open in every later one.

`stored/0.1.0` is a working directory of that release, with format 1 of models and manifests. Its
`all.toml` trained every algorithm in the run `first`, and `lists.csv` has what each then served.
`second` recommended from those models. `regretted` was published after it, and rolled back.
"""

import json
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from recsys_spark import Dataset, Features, InputError, Rules, Runtime, Signal, load_model
from recsys_spark.cli import main
from recsys_spark.online import Recommender
from tests import tables

STORED = Path(__file__).parent / "stored" / "0.1.0"
CONFIG = tomllib.loads((STORED / "all.toml").read_text())
LISTS = pd.read_csv(STORED / "lists.csv", dtype={"user_id": str, "item_id": str})


@pytest.fixture(scope="module")
def data(spark):
    ratings, items, users = (
        spark.read.csv(str(STORED / f"{name}.csv"), header=True)
        for name in ("ratings", "items", "users")
    )
    items = Features(items, text=["title"], categories=["genre"])
    signal, runtime = Signal(**CONFIG["signal"]), Runtime(blocks=3)
    with Dataset(ratings, items=items, users=users, signal=signal, runtime=runtime) as data:
        yield data


@pytest.mark.parametrize("name", CONFIG["models"])
def test_a_stored_model_gives_the_lists_that_it_gave(data, name):
    model = load_model(STORED / "out/runs/first/models", data, name)
    top = tables.pandas(model.recommend(k=3, rules=Rules(block=["7"])))
    # The fallback is no part of a model, and may improve.
    own = top[top.source != "popularity_fallback"]
    expected = LISTS[LISTS.model == name].drop(columns="model").reset_index(drop=True)
    assert len(top) == len(expected) and len(own) > len(top) / 2
    tables.assert_same_lists(own, expected.loc[own.index])


@pytest.fixture
def command(spark, tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of the stored directory. Gives all that it printed."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "shop"))

    def run(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    return run


@pytest.mark.slow
def test_a_stored_run_answers_online_after_the_step_that_its_error_names(command):
    for place in "out", "out/runs/first/models":
        with pytest.raises(InputError, match="Run `recommend --run` on it"):
            Recommender.load(place)
    command("recommend --run first --run-id third")
    online, ratings = Recommender.load("out"), pd.read_csv("ratings.csv")
    lists = pd.read_parquet("out/runs/third/recommendations").sort_values("rank")
    for user, events in ratings.groupby("user_id"):
        expected = lists[lists.user_id == str(user)]
        scores = [row.score for row in online.recommend(events, len(expected))]
        assert scores == pytest.approx(list(expected.score), rel=1e-3)


@pytest.mark.slow
def test_stored_runs_are_listed_judged_against_rolled_back_and_removed(command, data):
    states = [line.split()[:2] for line in command("runs").splitlines()[1:]]
    assert states == [["first", "complete"], ["second", "published"], ["regretted", "complete"]]
    assert "from run second" in command("show --user 0")

    ratings = pd.read_csv("ratings.csv")
    ratings.assign(user_id=ratings.user_id + 1000).to_csv("renamed.csv", index=False)
    assert "0% of their users" in command("recommend --run latest --interactions renamed.csv", 3)
    command("recommend --run latest --run-id third")
    manifest = json.loads(Path("out/runs/third/manifest.json").read_text())
    assert manifest["models_from"].endswith("/first")
    cheap = "--set models.m.algorithm=popularity"
    command(f"train --interactions ratings.csv {cheap} --set retention.keep=1")
    assert not Path("out/runs/regretted").exists()

    command("rollback")
    assert Path("out/LATEST").read_text() == "second\n"
    for table in "recommendations", "models/items":
        max(Path("out/runs/first", table).glob("part-*")).unlink()
    assert "damaged" in command("rollback", 2)
    with pytest.raises(InputError, match="damaged"):
        load_model("out/runs/first/models", data, "als")
