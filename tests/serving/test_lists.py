import pytest
from chispa import assert_df_equality

from recsys_spark import ConfigError, Dataset, ItemKNN, Popularity, Runtime
from tests import tables

IDS = "user_id string, item_id string"
FALLBACK = "popularity_fallback"


@pytest.fixture(scope="module")
def data(spark):
    histories = {"u1": "a", "u2": "ab", "u3": "cd", "u4": "d", "u5": "de"}
    rows = [(user, item) for user, items in histories.items() for item in items]
    users = tables.frame(spark, [("u1",), ("u8",)], "user_id string")
    with Dataset(tables.frame(spark, rows, IDS), users=users, runtime=Runtime(blocks=3)) as data:
        yield data


def test_popularity_completes_short_lists_and_serves_unknown_users(spark, data):
    users = tables.frame(spark, [("u1",), ("u9",), ("u9",), (None,)], "user_id string")
    top = ItemKNN().fit(data).recommend(k=3, users=users)
    expected = [("u1", "b", 1, "item_knn"), ("u1", "d", 2, FALLBACK), ("u1", "c", 3, FALLBACK)]
    expected += [("u9", item, rank, FALLBACK) for rank, item in enumerate("dab", 1)]
    frame = tables.frame(spark, expected, f"{IDS}, rank int, source string")
    assert_df_equality(top.drop("score"), frame, ignore_row_order=True)
    assert (tables.pandas(top).groupby("user_id").score.diff().dropna() < 0).all()


def test_everyone_means_the_interactions_and_the_users_table(data):
    top = tables.lists(Popularity().fit(data).recommend(k=2))
    expected = {"u1": "db", "u2": "dc", "u3": "ab", "u4": "ab", "u5": "ab", "u8": "da"}
    assert top == {user: list(items) for user, items in expected.items()}


def test_nobody_gets_nothing(spark, data):
    nobody = tables.frame(spark, [("u1",)], "user_id string").limit(0)
    assert ItemKNN().fit(data).recommend(users=nobody).count() == 0


def test_every_pair_asked_for_gets_a_row(spark, data):
    pairs = tables.frame(spark, [("u1", "d"), ("u1", "d"), ("u1", "a"), ("u1", "z")], IDS)
    predicted = tables.pandas(Popularity().fit(data).predict(pairs))
    assert list(zip(predicted.item_id, predicted.prediction, strict=True)) == [
        ("a", 2),
        ("d", 3),
        ("d", 3),
        ("z", 0),
    ]


@pytest.mark.parametrize("k", [0, 10_001, 2.5])
def test_k_has_limits(data, k):
    with pytest.raises(ConfigError, match="k must be"):
        Popularity().fit(data).recommend(k=k)
