"""Online answers of the methods that the contract suite's own cases leave out."""

import numpy as np
import pandas as pd
import pytest

from recsys_spark import (
    ALS,
    Blend,
    ConfigError,
    Content,
    Dataset,
    Features,
    ItemKNN,
    NextItem,
    Popularity,
    Runtime,
)
from recsys_spark.online import Recommender
from tests import tables

VISITS = tables.visits().drop(columns="timestamp")
ITEMS = pd.DataFrame({"item_id": range(40)}).assign(
    title=[f"own{i} " * (1 + i) + f"shared{i % 3} " * 5 for i in range(40)], shelf=np.arange(40) % 5
)
MEMBERS = {"knn": ItemKNN(), "als": ALS(rank=4, iterations=2, regularization=0.3)}


@pytest.fixture(scope="module")
def data(spark):
    items = Features(ITEMS, text=["title"], categories=["shelf"])
    with Dataset(VISITS, items=items, runtime=Runtime(blocks=2)) as data:
        yield data


def baskets_of(events):
    return events.groupby("position").item_id.agg(list).tolist()


@pytest.mark.parametrize(
    "algorithm",
    [
        Blend(members=MEMBERS),
        Blend(members=MEMBERS, method="cascade"),
        Content(method="profile", max_postings=5),
        NextItem(method="svd", rank=30),
    ],
    ids=["blend", "cascade", "profile", "svd"],
)
def test_lists_of_baskets_give_the_batch_lists_reasons_and_similar_items(algorithm, data, tmp_path):
    model = algorithm.fit(data)
    model.save(tmp_path / "model")
    online = Recommender.load(tmp_path / "model")
    batch = tables.pandas(model.recommend(k=4, reasons=True))
    answers = pd.DataFrame(
        {"user_id": user} | row
        for user, events in VISITS.groupby("user_id")
        for row in online.recommend(baskets_of(events), 4, reasons=True)
    )
    tables.assert_same_lists(answers, batch, tolerance=1e-4)
    assert (answers.reason_item_id.fillna(-1) == batch.reason_item_id.fillna(-1)).mean() > 0.97
    similar = tables.pandas(model.similar_items(k=3))
    scores = [row.score for item in range(40) for row in online.similar_items(item, 3)]
    np.testing.assert_allclose(scores, similar.score, rtol=1e-4)


def test_popularity_says_that_its_similar_items_need_other_users(data, tmp_path):
    Popularity().fit(data).save(tmp_path / "model")
    with pytest.raises(ConfigError, match="finds similar items from other users' rows"):
        Recommender.load(tmp_path / "model").similar_items(1)
