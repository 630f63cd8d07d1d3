"""Exports, and PostgreSQL as a source, against a server that these tests start."""

import csv
import json
import uuid
from pathlib import Path

import pytest

from recsys_spark import ConfigError
from recsys_spark.engine.files import Location
from recsys_spark.publish.exports import Export
from tests.database import JAR, PASSWORD
from tests.jobs.outputs import RATINGS, latest, read
from tests.processes import BIN, start

pytest_plugins = ["tests.database"]
COLUMNS = "user_id string, item_id string, rank int, score double"


@pytest.mark.slow
def test_tables_follow_the_gate_and_rollback_and_no_password_shows(
    job, database, spark, monkeypatch
):
    rows = ", ".join(
        f"({user}, {item})" for user, item in zip(RATINGS.user_id, RATINGS.item_id, strict=True)
    )
    database(f"CREATE TABLE events AS SELECT * FROM (VALUES {rows}) AS t(user_id, item_id)")
    login = f'url = "{database.url}", user = "shop", password = "${{SHOP_PASSWORD}}"'
    Path("shop.toml").write_text(f"""
        models.m.algorithm = "popularity"
        interactions = {{ format = "jdbc", options = {{ {login}, dbtable = "events" }} }}
        export.db = {{ format = "postgres", table = "public.lists", {login} }}
        export.lake = {{ format = "catalog", table = "default.shop_lists" }}
        export.app = {{ format = "jsonl" }}
    """)
    run = "run --config shop.toml"

    def sizes():
        spark.catalog.refreshTable("shop_lists")
        return int(database("SELECT count(*) FROM lists")[0]), spark.table("shop_lists").count()

    monkeypatch.delenv("SHOP_PASSWORD")
    assert "SHOP_PASSWORD}, which is not set" in job(run, status=2)
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    first = job(f"{run} --run-id first")
    top = read(first, "recommendations").sort_values(["user_id", "rank"])
    assert database("SELECT item_id FROM lists ORDER BY user_id, rank") == list(
        map(str, top.item_id)
    )
    lines = [json.loads(line) for file in first.glob("exports/app/part-*") for line in file.open()]
    exported = {line["user_id"]: [each["item_id"] for each in line["items"]] for line in lines}
    assert len(lines) == 60 and exported == top.groupby("user_id").item_id.agg(list).to_dict()

    database("CREATE VIEW best AS SELECT * FROM lists WHERE rank = 1")
    database("GRANT SELECT ON lists TO app; DELETE FROM events WHERE user_id >= 30")
    job(f"{run} --run-id held", "recommend.k=2", status=3)
    assert sizes() == (600, 600)
    job("publish --run held")
    assert sizes() == (60, 60) and database("SELECT count(*) FROM best") == ["30"]

    monkeypatch.setenv("SHOP_PASSWORD", wrong := uuid.uuid4().hex)
    said = job("rollback", status=2)
    assert "authentication failed" in said and wrong not in said
    assert sizes() == (60, 60) and latest() == "held\n"
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    job("rollback")
    assert sizes() == (600, 600) and database("SET ROLE app; SELECT count(*) FROM lists") == ["600"]
    assert database(r"SELECT tablename FROM pg_tables WHERE tablename LIKE '\_recsys%'") == []

    # The server quotes the value in its error, which comes up inside a task.
    failing = "(SELECT user_id, ('${SHOP_PASSWORD}' || item_id)::int AS item_id FROM events) AS t"
    settings = f"--set=interactions.options.dbtable={failing}", f"--set=spark.jars={JAR}"
    process = start([BIN / "recsys-spark", *run.split(), *settings], Path.cwd())
    said = "".join(process.communicate(timeout=120))
    assert process.returncode == 2 and "invalid input syntax" in said, said
    assert PASSWORD not in said and len(said.splitlines()) < 6
    assert not any(PASSWORD in file.read_text() for file in Path("out").glob("**/manifest.json"))


def test_ids_are_checked_before_training_and_a_renamed_export_rolls_back(job, database):
    database("CREATE TABLE lists (user_id bigint, item_id integer, rank smallint, run_id text)")
    login = f'url = "{database.url}", user = "shop", password = "${{SHOP_PASSWORD}}"'
    login += ", timeout_seconds = 30"

    def run(name, table, *settings, status=0):
        Path("shop.toml").write_text(f"""
            models.m.algorithm = "popularity"
            interactions.path = "ratings.csv"
            export.{name} = {{ format = "postgres", table = "{table}", {login} }}
        """)
        return job(f"run --config shop.toml --run-id {name}", *settings, status=status)

    Path("padded.csv").write_text("user_id,item_id\n1,5\n2,007\n")
    said = run("padded", "lists", "interactions.path=padded.csv", status=2)
    assert "'007' would become '7'" in said and "train m" not in said

    summary = "SELECT run_id, count(*) FROM lists GROUP BY 1"
    run("monday", "lists")
    assert "train m" in job.said
    run("tuesday", "public.lists")
    assert database(summary) == ["tuesday|600"]
    job("rollback")
    assert database(summary) == ["monday|600"]


def test_csv_holds_no_formula_and_a_foreign_table_is_left_alone(spark, tmp_path):
    safe = {"=1+1": "'=1+1", " @x": "' @x", "-2": "'-2", "\tx": "'\tx", "a;=b": "a;'=b"}
    safe |= {text: text for text in ("007", 'a "b",\nc', " ü ", "a-b")}
    rows = spark.createDataFrame([(text, text, 1, -0.5) for text in safe], COLUMNS)
    rows.repartition(3).write.parquet(str(tmp_path / "recommendations"))
    Export(format="csv").write_files(Location(spark, tmp_path), "sheet")
    (file,) = tmp_path.glob("exports/sheet/*.csv")
    with file.open(newline="", encoding="utf-8") as text:
        header, *found = csv.reader(text)
    assert header == rows.columns
    assert sorted(found) == sorted([text, text, "1", "-0.5"] for text in safe.values())

    rows.write.saveAsTable("theirs")
    with pytest.raises(ConfigError, match="not made by"):
        Export(format="catalog", table="theirs").prepare(Location(spark, tmp_path))
    with pytest.raises(ConfigError, match="not made by"):
        Export(format="catalog", table="theirs").check(spark, {}, reasons=False)
    with pytest.raises(ConfigError, match="no database"):
        Export(format="catalog", table="nowhere.lists").check(spark, {}, reasons=False)
