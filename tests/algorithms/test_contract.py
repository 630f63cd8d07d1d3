"""What every algorithm must do, with each kind of feedback that it takes."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest

from recsys_spark import ConfigError, Dataset, Runtime, Signal, load_model
from recsys_spark.algorithms import ALGORITHMS, from_settings
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.online import Recommender
from tests import tables

USERS, ITEMS = 60, 40
RATINGS = tables.ratings(USERS, ITEMS)
RATINGS["position"] = np.random.default_rng(0).integers(8, size=len(RATINGS))
QUICK = {
    "als": {"rank": 4, "iterations": 2, "regularization": 0.3},
    "mllib_als": {"rank": 4, "iterations": 2, "regularization": 0.3},
    "sgd_mf": {"rank": 4, "iterations": 2, "strata": 2},
    "fm": {"rank": 3, "iterations": 2, "history": 2},
    "svd": {"rank": 4, "iterations": 2},
    "next_item": {"half_life_baskets": 3},
    "ranker": {"always_trees": True, "trees": 20, "learn": [], "holdout": "random"},
}
VARIANTS = {
    "svd-normalised": {"algorithm": "svd", "normalization": 0.5} | QUICK["svd"],
    "next_item-svd": {"algorithm": "next_item", "method": "svd", "rank": 30},
}


def members(name, feedback):
    kinds = {"blend": ("item_knn", "user_knn"), "ranker": ("rp3beta", "popularity")}.get(name)
    return {"members": {k: {"algorithm": k, "feedback": feedback} for k in kinds}} if kinds else {}


def described(spark):
    """Each item has its own word and one that it shares, in amounts that leave no ties."""
    texts = [(i, f"own{i} " * (1 + i) + f"shared{i % 3} " * 5) for i in range(ITEMS)]
    return tables.frame(spark, texts, "item_id long, title string")


CASES = [
    pytest.param(
        from_settings(
            {"algorithm": name, "feedback": feedback}
            | QUICK.get(name, {})
            | members(name, feedback)
        ),
        id=f"{name}-{feedback}",
    )
    for name, kind in ALGORITHMS.items()
    for feedback in get_args(kind.model_fields["feedback"].annotation)
] + [pytest.param(from_settings(settings), id=name) for name, settings in VARIANTS.items()]
COLLABORATIVE = [
    name for name in ALGORITHMS if name not in ("popularity", "content", "buy_again", "blend")
]


@pytest.fixture(scope="module")
def data(spark):
    with Dataset(
        tables.frame(spark, RATINGS), items=described(spark), runtime=Runtime(blocks=2)
    ) as data:
        yield data


@pytest.fixture(scope="module")
def shuffled(spark):
    """The same data in another row order, file count and block count, with nothing broadcast."""
    rows = tables.frame(spark, RATINGS.sample(frac=1, random_state=1), partitions=5)
    with Dataset(rows, items=described(spark), runtime=Runtime(blocks=3, broadcast_mb=0)) as data:
        data.workspace.tile_bytes = 3000
        yield data


@pytest.fixture(scope="module")
def tomorrow(spark):
    """User 0 adds an item, user 100 is new with the same history, and item -1 is new."""
    unseen = min(set(range(ITEMS)) - set(RATINGS.item_id[RATINGS.user_id == 0]))
    added = pd.DataFrame({"user_id": [0], "item_id": [unseen], "rating": [5.0], "position": [9]})
    history = pd.concat([RATINGS[RATINGS.user_id == 0], added])
    twin = RATINGS[(RATINGS.item_id == 1) & (RATINGS.user_id > 0)].assign(item_id=-1)
    rows = pd.concat([RATINGS, added, history.assign(user_id=100), twin])
    with Dataset(tables.frame(spark, rows), runtime=Runtime(blocks=2)) as data:
        yield data, set(history.item_id)


@pytest.fixture(scope="module", params=CASES)
def model(request, data):
    return request.param.fit(data)


@pytest.fixture(scope="module")
def top(model):
    return tables.pandas(model.recommend(k=5))


@pytest.fixture(scope="module")
def predicted(spark, model):
    """With one unknown user and one unknown item at the end."""
    return tables.scores(spark, model, USERS + 1, ITEMS + 1)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "a [model]"
    model.save(path)
    return path


def test_lists_are_full_ordered_and_unseen(top):
    assert list(top.columns) == ["user_id", "item_id", "rank", "score", "source"]
    assert list(top["rank"]) == [1, 2, 3, 4, 5] * USERS
    assert not top.duplicated(["user_id", "item_id"]).any()
    assert top.merge(RATINGS).empty
    assert (top.groupby("user_id").score.diff().dropna() <= 0).all()
    assert (top.source != "popularity_fallback").mean() > 0.9


def test_lists_are_the_best_of_the_predictions(model, top, predicted):
    unseen = np.where(np.isnan(tables.dense(RATINGS)), predicted[:USERS, :ITEMS], -np.inf)
    own = top[top.source != "popularity_fallback"]
    listed = own.score.clip(1, 5) if model.predicts_ratings else own.score
    best = -np.sort(-unseen, axis=1)[own.user_id, own["rank"] - 1]
    np.testing.assert_allclose(listed, unseen[own.user_id, own.item_id], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(listed, best, rtol=1e-3, atol=1e-5)


def test_predictions_are_finite_and_on_the_scale(model, predicted):
    assert np.isfinite(predicted).all()
    if model.predicts_ratings:
        assert predicted.min() >= 1 and predicted.max() <= 5
        assert predicted[USERS, ITEMS] == pytest.approx(RATINGS.rating.mean())
        means = RATINGS.groupby("item_id").rating.mean()
        assert np.corrcoef(predicted[USERS, :ITEMS], means)[0, 1] > 0.8
    else:
        assert not predicted[USERS].any() and not predicted[:, ITEMS].any()


def test_shuffling_gives_the_same_lists(model, top, shuffled):
    if model.algorithm.name == "mllib_als":
        pytest.skip("MLlib draws its starting values per block")
    tables.assert_same_lists(tables.pandas(model.algorithm.fit(shuffled).recommend(k=5)), top)


def test_a_loaded_model_gives_the_same_lists(folder, top, shuffled):
    tables.assert_same_lists(tables.pandas(load_model(folder, shuffled).recommend(k=5)), top)


def test_new_history_and_new_users_need_no_retraining(spark, folder, tomorrow):
    data, history = tomorrow
    users = tables.frame(spark, [(0,), (100,), (999,)], "user_id long")
    top = tables.pandas(load_model(folder, data).recommend(k=ITEMS + 1, users=users))
    old, new, cold = (top[top.user_id == user].set_index("item_id") for user in (0, 100, 999))
    assert set(old.index) == set(new.index) == set(range(-1, ITEMS)) - history
    np.testing.assert_allclose(old.score, new.score[old.index], rtol=1e-4, atol=1e-5)
    assert new.source.iloc[0] != "popularity_fallback"
    assert len(cold) == ITEMS + 1 and set(cold.source) == {"popularity_fallback"}


def test_a_blocks_scorer_works_on_the_driver_from_its_arrays_alone(model, top, data):
    blocks = model.scorer(data.everyone).map(lambda *both: both, data.everyone.histories).collect()
    own = top[top.source != "popularity_fallback"].groupby("user_id").item_id.agg(list)
    for scorer, history in blocks:
        lists = scorer.top(CandidateFilter(history.seen), 5)
        for user, items in zip(history.ids.to_pylist(), lists.items, strict=True):
            assert list(items[items >= 0]) == own.get(user, [])


def test_similar_items(model):
    similar = tables.pandas(model.similar_items(k=3))
    assert list(similar.columns) == ["item_id", "similar_item_id", "rank", "score"]
    assert similar.item_id.nunique() > 0.9 * ITEMS and similar["rank"].max() == 3
    assert (similar.item_id != similar.similar_item_id).all()
    assert np.isfinite(similar.score).all()


@pytest.fixture(scope="module")
def groups(spark):
    """Two groups of 5 users and 5 items. User n lacks item n."""
    rows = [(u, i) for u in range(10) for i in range(10) if u // 5 == i // 5 and u != i]
    with Dataset(tables.frame(spark, rows, "user_id int, item_id int")) as data:
        yield data


@pytest.mark.parametrize("name", COLLABORATIVE)
def test_with_defaults_the_missing_item_of_the_group_comes_first(name, groups):
    top = tables.lists(ALGORITHMS[name]().fit(groups).recommend(k=1))
    assert top == {user: [user] for user in range(10)}


@pytest.fixture(scope="module")
def meagre(spark):
    """One user who gave a and b the same rating, in a catalogue of a, b and c."""
    rows = tables.frame(
        spark, [("u", "a", 3.0), ("u", "b", 3.0)], "user_id string, item_id string, rating double"
    )
    with Dataset(
        rows, items=tables.frame(spark, [("a",), ("b",), ("c",)], "item_id string")
    ) as data:
        yield data


@pytest.mark.parametrize("algorithm", CASES)
def test_degenerate_data_gives_exactly_the_unseen_item(algorithm, meagre):
    top = tables.pandas(algorithm.fit(meagre).recommend(k=3))
    assert list(top.item_id) == ["c"] and np.isfinite(top.score).all()


@pytest.mark.parametrize("today", [Signal(), Signal(damping="binary", min_rating=4)])
def test_a_loaded_model_scores_under_the_signal_that_it_was_trained_with(spark, tmp_path, today):
    events = RATINGS.assign(
        event=np.where(RATINGS.index % 3, "view", "buy"), timestamp=10**9 + 9000 * RATINGS.index
    )
    rows = tables.frame(spark, events)
    signal = Signal(event_weights={"view": 1, "buy": 9}, half_life_days=9, damping="none")
    with Dataset(rows, signal=signal) as data:
        model = ALGORITHMS["item_knn"]().fit(data)
        model.save(tmp_path / "model")
        expected = tables.pandas(model.recommend(k=5))
    with Dataset(rows, signal=today) as data:
        loaded = load_model(tmp_path / "model", data)
        tables.assert_same_lists(tables.pandas(loaded.recommend(k=5)), expected)
        assert data.signal == today


def test_online_answers_equal_the_batch_jobs(model, folder, top, predicted):
    if "user_knn" in str(model.algorithm.settings()):
        with pytest.raises(ConfigError, match="scores from other users' rows"):
            Recommender.load(folder)
        return
    online = Recommender.load(folder)
    histories = dict(list(RATINGS.groupby("user_id")))
    lists = [
        {"user_id": user} | row
        for user, events in histories.items()
        for row in online.recommend(events, k=5)
    ]
    tables.assert_same_lists(pd.DataFrame(lists), top, tolerance=1e-4)
    assert list(pd.DataFrame(lists).source) == list(top.source)
    ranked = pd.DataFrame(online.rank(histories[0], range(ITEMS + 1)))
    np.testing.assert_allclose(ranked.score, predicted[0, ranked.item_id], rtol=1e-3, atol=1e-5)
    assert ranked.score[:-1].is_monotonic_decreasing and ranked.item_id[ITEMS] == ITEMS
