import numpy as np
import pandas as pd
import pytest

from recsys_spark import ALS, ConfigError, Dataset, InputError, ItemKNN, Rules, Runtime
from recsys_spark.scoring import audiences
from tests import tables

RATINGS = tables.ratings(90, 40)
FACTORS = ALS(rank=4, iterations=2, regularization=0.3)


@pytest.fixture(scope="module")
def data(spark):
    items = pd.DataFrame({"item_id": range(40), "sold_in": ["", "fr"] * 20})
    users = pd.DataFrame({"user_id": range(90), "country": ["fr", "de", "de"] * 30})
    with Dataset(RATINGS, items=items, users=users, runtime=Runtime(blocks=3)) as data:
        yield data


@pytest.mark.parametrize("algorithm", [FACTORS, ItemKNN(neighbors=3)], ids=["dense", "sparse"])
def test_audiences_are_the_best_of_all_predictions(spark, data, algorithm):
    model, wanted, n = algorithm.fit(data), [3, 4, 7, 20], 12
    scores = tables.scores(spark, model, 90, 40)
    barred = pd.DataFrame({"user_id": np.argsort(-scores[:, 4])[:20:2], "item_id": 4})
    rules = Rules(exclude=barred, match={"country": "sold_in"}, block=["20"])
    found = model.audiences([*wanted, 999], n, opt_out=range(0, 90, 5), rules=rules)

    scores[RATINGS.user_id, RATINGS.item_id] = scores[barred.user_id, 4] = 0
    scores[::5] = scores[:, 20] = scores[1::3, 1::2] = scores[2::3, 1::2] = 0
    expected = [
        (item, user, rank, scores[user, item])
        for item in wanted
        for rank, user in enumerate(
            sorted(scores[:, item].nonzero()[0], key=lambda u: -scores[u, item])[:n], 1
        )
    ]
    expected = pd.DataFrame(expected, columns=["item_id", "user_id", "rank", "score"])
    tables.assert_same_lists(tables.pandas(found), expected, tolerance=1e-5)


def test_ties_go_to_the_smaller_user_id_across_blocks(spark, monkeypatch):
    monkeypatch.setattr(audiences, "_PAIRS_AT_ONCE", 1)
    rows = pd.DataFrame({"user_id": [*range(30), 0], "item_id": ["a"] * 30 + ["b"]})
    with Dataset(rows, runtime=Runtime(blocks=3)) as data:
        assert tables.lists(ItemKNN().fit(data).audiences(["a", "b"], 4)) == {"b": [1, 2, 3, 4]}


def test_mistakes_that_would_change_an_audience_stop_it(data):
    model = FACTORS.fit(data)
    with pytest.raises(InputError, match="would leave nobody out"):
        model.audiences([1], opt_out=[1000])
    with pytest.raises(InputError, match="None of the items"):
        model.audiences([999])
    with pytest.raises(ConfigError, match="n must be"):
        model.audiences([1], n=0)
