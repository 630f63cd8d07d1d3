"""The jobs through `main`, in the tests' own Spark session."""

from pathlib import Path

import pandas as pd
import pytest

from tests.jobs.outputs import RATINGS, latest, read

KNN = ["models.knn.algorithm=item_knn"]


def test_run_needs_no_config(job):
    with Path("ratings.csv").open("a") as file:
        file.write(",3,4.0,1700000000\n")
    run = job("run --interactions ratings.csv --output out", "recommend.similar_items=2")
    assert run == Path("out/runs").absolute() / latest().strip()
    assert {p.name for p in run.iterdir()} == {
        "input_sample.json",
        "inventory.json",
        "manifest.json",
        "models",
        "online",
        "recommendations",
        "similar_items",
    }
    top, manifest = read(run, "recommendations"), read(run, "manifest.json")
    assert len(top) == 600 and top.merge(RATINGS).empty and len(read(run, "similar_items")) == 80
    assert manifest["counts"].items() >= {"rows_without_id": 1, "users_served": 60}.items()
    assert {"read", "recommend"} <= set(manifest["seconds"]) and manifest["format_version"] == 1
    assert "Skipped 1 rows without a user or an item id" in job.said


def test_train_then_recommend_and_predict(job):
    models = [*KNN, "models.mean.algorithm=popularity", "models.mean.feedback=explicit"]
    trained = job("train --interactions ratings.csv --run-id weekly", *models)
    assert trained.name == "weekly" and not Path("out/LATEST").exists()
    assert "recommend.model to one of: knn, mean" in job("recommend --run latest", status=2)

    nightly = job("recommend --run latest", "recommend.model=knn")
    assert latest() == f"{nightly.name}\n" and "knn" in set(read(nightly, "recommendations").source)

    Path("some.csv").write_text("user_id\n0\nstranger\n")
    subset = job(f"recommend --run {nightly}", "recommend.model=knn", "recommend.users=some.csv")
    assert set(read(subset, "recommendations").user_id) == {"0", "stranger"}
    assert latest() == f"{nightly.name}\n"
    assert read(subset, "manifest.json")["counts"]["fallback_users"] == 1

    Path("pairs.csv").write_text("user_id,item_id\nstranger,new\n,1\n")
    scored = job("predict --run weekly", "predict.model=mean", "predict.pairs=pairs.csv")
    assert list(read(scored, "predictions").prediction) == pytest.approx([RATINGS.rating.mean()])
    assert "Skipped 1 pairs" in job.said


@pytest.mark.parametrize("split", ["time", "last"])
def test_evaluate_measures_every_model(job, split):
    models = [*KNN, "models.mean.algorithm=popularity", "models.mean.feedback=explicit"]
    run = job("evaluate --interactions ratings.csv", *models, f"evaluate.split={split}")
    metrics = read(run, "metrics.json")
    assert metrics["train"]["rows"] + metrics["test"]["rows"] == len(RATINGS)
    assert metrics["models"]["knn"]["ndcg@10"] > metrics["models"]["mean"]["ndcg@10"]
    assert "rmse" in metrics["models"]["mean"] and "rmse" not in metrics["models"]["knn"]
    assert not Path("out/LATEST").exists()
    assert f"Report: {run / 'report.html'}" in job.said and "knn makes the best lists" in job.said


def test_run_refits_on_all_the_data_after_evaluating(job):
    run = job("run --interactions ratings.csv", *KNN, "evaluate.split=random")
    assert read(run, "metrics.json")["train"]["rows"] < len(RATINGS)
    assert ">recommend<" in (run / "report.html").read_text()
    plain = job("run --interactions ratings.csv", *KNN)
    pd.testing.assert_frame_equal(read(run, "recommendations"), read(plain, "recommendations"))


def test_a_failed_job_explains_itself_and_leaves_the_published_run(job):
    good = job("run --interactions ratings.csv --run-id good", *KNN)
    Path("bad.csv").write_text("user_id,item_id,Stars\n1,2,3\n1,3,five\n")
    Path("out/runs/mine").mkdir()
    Path("out/runs/mine/notes.txt").write_text("kept")
    diverging = ["models.m.algorithm=sgd_mf", "models.m.learning_rate=1e6"]
    for command, settings, words in [
        ("run --interactions bad.csv", [], ["bad.csv", "Stars", "five"]),
        ("run --interactions absent.csv", [], ["absent.csv"]),
        ("run --interactions ratings.csv", diverging, ["diverged"]),
        ("run --interactions ratings.csv --run-id good", [], ["complete already"]),
        ("run --interactions ratings.csv --run-id mine", [], ["files of something else"]),
        ("run --interactions ratings.csv --run-id ../up", [], ["cannot be a run id"]),
        ("run --interactions ratings.csv --output ratings.csv", [], ["Cannot write"]),
        ("recommend --run out/runs/mine", [], ["not a complete run"]),
        ("run", [], ["--interactions"]),
    ]:
        message = job(command, *settings, status=2)
        assert all(word in message for word in words) and "Traceback" not in message
    assert latest() == "good\n" and len(read(good, "recommendations")) == 600
    assert {path.name for path in Path("out/runs").iterdir()} == {"good", "mine"}


def test_a_bare_recommend_keeps_the_rules_and_columns_of_the_run(job):
    for name in "old", "new":
        RATINGS.rename(columns={"user_id": "Who"}).to_csv(f"{name}.csv", index=False)
    settings = "interactions.columns.user_id=Who", "recommend.block=['3']", "recommend.k=3"
    job("run --interactions old.csv", *KNN, *settings)
    top = read(
        job("recommend --run latest --interactions new.csv", "recommend.k=20"), "recommendations"
    )
    assert top["rank"].max() == 20 and "3" not in set(top.item_id)
