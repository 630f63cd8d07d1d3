import sys
from pathlib import Path

from tests.jobs.outputs import RATINGS, read
from tests.processes import finish, start


def test_a_users_list_and_an_items_neighbours_come_with_titles_and_reasons(job):
    items = RATINGS[["item_id"]].drop_duplicates()
    items.assign(title="Film\x1b" + items.item_id).to_csv("items.csv", index=False)
    settings = "models.knn.algorithm=item_knn", "items.path=items.csv", "recommend.k=3"
    run = job("run --interactions ratings.csv", *settings)
    top = read(run, "recommendations").query("user_id == '0'").sort_values("rank")
    seen = set(RATINGS.query("user_id == '0'").item_id)

    job("show --user 0 --reasons")
    lines = job.printed.splitlines()
    assert f"has {len(seen)} items" in lines[0] and "rated" in lines[1] and run.name in lines[-4]
    for line, item in zip(lines[-3:], top.item_id, strict=True):
        listed, reason = line.split("knn, because of Film ")
        assert f"Film {item} [{item}]" in listed and reason.split()[0] in seen

    # What the run has stored needs neither the input nor Spark.
    Path("ratings.csv").rename("elsewhere.csv")
    program = "import sys; sys.modules['pyspark'] = None; import recsys_spark.__main__"
    quick, hint = finish(start([sys.executable, "-c", program, "show", "--user", "0"], Path.cwd()))
    assert quick.splitlines() == [line.partition(", because")[0] for line in lines]
    assert hint == "For reasons, pass --reasons.\n"

    job("show --item 1")
    assert job.printed.startswith("3 items like Film 1 [1]") and job.printed.count("Film") == 4
    assert list(Path("out/runs").absolute().iterdir()) == [run]

    Path("elsewhere.csv").rename("ratings.csv")
    assert "There is no item 'x'" in job("show --item x", status=2)
    job("show --user nobody")
    assert "has 0 items" in job.printed and "worked out now" in job.printed
    next(run.glob("recommendations/part-*")).unlink()
    assert "is damaged" in job("show --user 0", status=2)
