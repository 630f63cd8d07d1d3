import re
import runpy
import shlex
import subprocess
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from recsys_spark import Dataset, Runtime, load_model
from recsys_spark.cli import main
from recsys_spark.config.schema import Config
from recsys_spark.sample import write_sample
from tests import tables

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_configs_are_valid_and_links_lead_somewhere(page):
    for text in examples(page, "toml"):
        assert Config(**tomllib.loads(text)).models
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_config_reference_is_up_to_date():
    assert (
        runpy.run_path(ROOT / "docs/make_config.py")["page"]()
        == (ROOT / "docs/config.md").read_text()
    )


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sample(Path("out/sample"))


def test_the_library_examples_run(spark, sample, capsys):
    ratings, products = (
        spark.read.csv(str(Path(f"out/sample/{n}.csv").absolute()), header=True)
        for n in ("ratings", "items")
    )
    exec(
        "\n".join(examples(ROOT / "docs/library.md", "python")),
        {"ratings": ratings, "products": products},
    )
    assert {"reason_item_id", "similar_item_id"} <= set(re.findall(r"\w+", capsys.readouterr().out))


@pytest.mark.slow
def test_the_sample_job_shows_named_lists_and_metrics(spark, sample, capsys):
    assert main(["run", "--config", str(ROOT / "conf/sample.toml")]) == 0
    said = capsys.readouterr().err
    assert len(re.findall(r"^ +\d\. [A-Z][a-z]+ [a-z]", said, re.MULTILINE)) == 15
    assert float(re.search(r"^ndcg@10 +(\S+)", said, re.MULTILINE)[1]) > 0.2


def test_the_online_and_vector_examples_run(spark, sample):
    model = '--set=models.m={algorithm="als", rank=4, iterations=2, regularization=0.3}'
    job = ["run", "--interactions=out/sample/ratings.csv", model, "--set=recommend.vectors=true"]
    assert main([*job, "--run-id=a"]) == 0
    names = {"run": "out/runs/a"}
    for page in "online", "serving":
        exec("\n".join(examples(ROOT / f"docs/{page}.md", "python")), names)
    assert len(names["cart"]) == len(names["ordered"]) == 3 and len(names["alike"]) == 4
    assert len(set(names["best"])) == 50
    client = TestClient(names["app"])
    answer = client.get("/cart", params={"item": ["P007", "P012"], "k": 2}).json()
    assert answer == names["shop"].recommend([["P007", "P012"]], 2)
    assert client.post("/refresh").json() == {"moved": False, "run": "a"}


@pytest.mark.slow
def test_the_walkthrough_runs_and_prints_what_it_shows(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/walkthrough.md").read_text()
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "toml":
            with Path("shop.toml").open("a") as config:
                config.write(text)
        elif language == "sh":
            for line in text.splitlines():
                assert run_command(line) == (3 if line.endswith("# exits with 3") else 0), line
        elif language == "text":
            assert text.strip() in capsys.readouterr().err

    def lines_served(run):
        lists = pd.read_parquet(f"out/runs/{run}/recommendations")
        return set(lists.merge(pd.read_csv("shop/items.csv"), on="item_id")["line"])

    assert lines_served("sunday") - lines_served("monday") == {"Travel"}
    assert Path("out/runs/trial/report.html").exists()
    assert Path("out/LATEST").read_text().strip() == "sunday"


def run_command(line):
    """The exit status of a shell line. Our own commands run here, in the tests' Spark session."""
    match shlex.split(line, comments=True):
        case ["recsys-spark", *arguments]:
            return main(arguments)
        case ["python", "-m", "recsys_spark.sample", folder]:
            write_sample(Path(folder))
            return 0
    return subprocess.run(line, shell=True).returncode


def test_the_toy_algorithm_gives_the_scores_of_the_tiny_matrix(spark, tmp_path):
    (tmp_path / "toy.py").write_text("\n".join(examples(ROOT / "docs/architecture.md", "python")))
    toys = runpy.run_path(str(tmp_path / "toy.py"))
    algorithm = toys["CoCounts"]()
    histories = {"ann": "hat map", "bob": "hat map pot", "cat": "map pot", "dan": "pot rug"}
    pairs = [(user, item) for user, items in histories.items() for item in items.split()]
    interactions = tables.frame(spark, pairs, "user_id string, item_id string")

    with Dataset(interactions, runtime=Runtime(blocks=2, broadcast_mb=0)) as data:
        algorithm.fit(data).save(str(tmp_path / "model"))
        model = load_model(str(tmp_path / "model"), data)
        similar = model.similar_items(k=3).where("item_id = 'pot'").collect()
        (first,) = model.recommend(k=1, reasons=True).where("user_id = 'ann'").collect()
        niche = toys["Niche"]().fit(data)
        assert tables.lists(niche.similar_items(k=1))["map"] == ["pot"]  # Both have three users.
        assert tables.lists(niche.recommend(k=1))["cat"] == ["hat"]

    assert {row.similar_item_id: row.score for row in similar} == {"hat": 1, "map": 2, "rug": 1}
    assert (first.item_id, first.score, first.reason_item_id) == ("pot", 3, "map")
    assert list(algorithm.space()) == ["half_life_baskets", "trend", "neighbors"]
