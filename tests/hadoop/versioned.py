"""What must hold for a table format with commits."""

from recsys_spark.cli import main
from tests import tables
from tests.hadoop import shop


def check(spark, kind, ratings, target, commits, folder):
    """`ratings` is the source's name and path. `commits` gives the labels of the target's."""
    (source, source_path), out = ratings, folder / "out"
    tables.frame(spark, shop.RATINGS).writeTo(source).using(kind).create()
    spark.sql(f"DELETE FROM {source} WHERE user_id >= 290")
    export = f'export.lake = {{ format = "{kind}", table = "{target}" }}'
    job = ["run", f"--config={shop.config(folder, export)}", f"--output={out}"]
    by_name = [*job, f"--set=interactions.table={source}"]

    def assert_published(*labels):
        spark.catalog.refreshTable(target)
        shown = tables.pandas(spark.table(target))
        assert shown.equals(shop.published_lists(spark, out)) and shown.user_id.nunique() == 290
        assert commits() == list(labels) and shop.latest(spark, out) == labels[-1]

    assert main([*by_name, "--run-id=a"]) == 0
    assert_published("a")
    assert main([*job, f"--interactions={source_path}", "--run-id=b", "--set=recommend.k=6"]) == 0
    assert_published("a", "b")
    assert main([*by_name, "--run-id=c", "--set=recommend.reasons=true"]) == 0
    assert_published("a", "b", "c")
    assert main(["rollback", f"--output={out}"]) == 0
    assert_published("a", "b", "c", "b")
    assert main([*by_name, f"--set=export.lake.table={source}"]) == 2
    assert spark.table(source).columns == list(shop.RATINGS)
