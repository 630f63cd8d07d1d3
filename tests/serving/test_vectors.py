import faiss
import numpy as np
import pytest

from recsys_spark import ALS, FM, SVD, ConfigError, Dataset, ItemKNN, Runtime
from tests import tables

RATINGS = tables.ratings()


@pytest.fixture(scope="module")
def data(spark):
    with Dataset(RATINGS, runtime=Runtime(blocks=2)) as data:
        yield data


@pytest.mark.parametrize(
    "algorithm",
    [
        ALS(rank=4, iterations=2, regularization=0.3),
        SVD(rank=4, iterations=2, normalization=0.5),
        FM(rank=3, iterations=2, history=2, feedback="explicit"),
    ],
    ids=lambda algorithm: algorithm.name,
)
def test_a_search_index_of_the_vectors_finds_the_models_lists(data, algorithm):
    model = algorithm.fit(data)
    items, users = (
        each.orderBy(each.columns[0]).collect()
        for each in (model.item_vectors(), model.user_vectors([*range(60), 999]))
    )
    index = faiss.IndexFlatIP(len(items[0].vector))
    index.add(np.array([row.vector for row in items], np.float32))
    scores, found = index.search(np.array([row.vector for row in users], np.float32), len(items))
    is_unseen = np.isnan(np.take_along_axis(tables.dense(RATINGS), found, 1))
    top = tables.pandas(model.recommend(k=3))
    assert [row.user_id for row in users] == list(range(60))
    np.testing.assert_allclose(
        np.ravel([s[u][:3] for s, u in zip(scores, is_unseen, strict=True)]),
        top.score,
        rtol=1e-4,
        atol=1e-6,
    )
    assert (
        np.ravel([f[u][:3] for f, u in zip(found, is_unseen, strict=True)]) == top.item_id
    ).mean() > 0.98


def test_a_model_without_vectors_says_which_have_them(data):
    with pytest.raises(ConfigError, match=r"item_knn has no vectors\. Those that do are als"):
        ItemKNN().fit(data).user_vectors()
