"""What people try first."""

import sys
from datetime import date

import pandas as pd
import pytest

from recsys_spark import (
    ConfigError,
    Dataset,
    InputError,
    ItemKNN,
    Popularity,
    evaluate,
    load_model,
    split_last,
    split_random,
    split_time,
)
from tests import tables
from tests.processes import finish, start

RATINGS = tables.ratings()
DAYS = pd.Timestamp("2017-01-01") + pd.to_timedelta(RATINGS.index % 10, "D")


def test_pandas_and_lists_give_what_spark_frames_give(spark):
    with Dataset(tables.frame(spark, RATINGS)) as data:
        top = ItemKNN().fit(data).recommend(3, tables.frame(spark, [(1,), (2,)], "user_id long"))
        expected = tables.pandas(top)
    odd = RATINGS.astype({"user_id": "uint16", "item_id": "category"}).set_index("user_id")
    model = ItemKNN().fit(odd)
    with model.data:
        for users in [1, 2], {"2", 1.0}, pd.Series([1, 2]), pd.DataFrame({"user_id": [1, 2]}):
            pd.testing.assert_frame_equal(tables.pandas(model.recommend(3, users)), expected)
        assert model.recommend(3, 1).count() == 3 and model.recommend(3, []).count() == 0
        assert model.predict(RATINGS[:5]).count() == 5
    assert evaluate(expected, expected[["user_id", "item_id"]], k=3)["ndcg@3"] == pytest.approx(1)


def test_columns_names_unusual_headers(spark):
    rows = RATINGS.rename(columns={"user_id": "who"})
    with pytest.raises(
        InputError, match=r'columns = \{ user_id = "..." \} in the config or in `Dataset`'
    ):
        Dataset(rows)
    with Dataset(rows, columns={"user_id": "who", "rating": ""}) as data:
        assert data.n_users == 60 and data.columns == ["user_id", "item_id"]


@pytest.mark.parametrize("wrong", ["ratings.csv", [(1, 2)], None])
def test_what_is_no_table_is_named(wrong):
    with pytest.raises(
        InputError, match=f"Spark or pandas DataFrame, and not a {type(wrong).__name__}"
    ):
        ItemKNN().fit(wrong)


@pytest.mark.parametrize(
    "times", [DAYS, DAYS.date, DAYS.as_unit("ms").asi8, DAYS.strftime("%Y-%m-%d")],
    ids=["timestamp", "date", "milliseconds", "text"],
)  # fmt: skip
def test_splits_keep_the_times_as_they_were(spark, times):
    rows = tables.frame(spark, RATINGS.assign(timestamp=times))
    train, test = split_time(rows, at="2017-01-05")
    assert (
        train.union(test).exceptAll(rows).isEmpty() and train.count() == (DAYS < "2017-01-05").sum()
    )
    for side in train, *split_random(rows), *split_last(test):
        assert side.dtypes == rows.dtypes


def test_a_cut_may_be_a_date_but_not_any_text(spark):
    rows = RATINGS.assign(timestamp=DAYS)
    assert split_time(rows, at=date(2017, 1, 10))[1].count() == (DAYS.day == 10).sum()
    with pytest.raises(ConfigError, match='such as "2017-01-05"'):
        split_time(rows, at="5/1/2017")


def test_overwrite_replaces_a_model_and_nothing_else(spark, tmp_path):
    path = tmp_path / "model"
    with Dataset(RATINGS) as data:
        Popularity().fit(data).save(path, overwrite=True)
        model = ItemKNN().fit(data)
        with pytest.raises(InputError, match="overwrite=True"):
            model.save(path)
        model.save(path, overwrite=True)
        assert load_model(path, data).algorithm == model.algorithm
        assert list(tmp_path.iterdir()) == [path]
        (path / "notes.txt").touch()
        with pytest.raises(InputError, match="something other than a saved model"):
            model.save(path, overwrite=True)


def test_a_result_after_close_says_so(spark):
    with Dataset(RATINGS) as data:
        model = ItemKNN().fit(data)
        top, kept = model.recommend(), model.recommend(k=1).cache()
        first = top.where("rank = 1")
        kept.count()
    assert top.columns[0] == "user_id" and kept.count() == 60
    kept.unpersist()
    for use in top.count, top.show, lambda: top.write.parquet("never"), model.recommend:
        with pytest.raises(ConfigError, match="This Dataset is closed"):
            use()
    with pytest.raises(Exception, match="This Dataset is closed"):
        first.count()


@pytest.mark.slow
def test_a_script_that_reads_only_a_part_of_a_result_ends_in_silence(tmp_path):
    tables.ratings(1500).to_parquet(tmp_path / "ratings.parquet")
    program = (
        "import pandas; from recsys_spark import Popularity\n"
        "Popularity().fit(pandas.read_parquet('ratings.parquet')).recommend().show(2)"
    )
    out, err = finish(start([sys.executable, "-c", program], tmp_path))
    assert "popularity" in out and "Error" not in err and "Traceback" not in err
