import numpy as np
import pytest
from chispa import assert_approx_df_equality
from pyspark.sql import functions as F

from recsys_spark import Dataset, InputError, ItemKNN, RP3beta, Runtime, Signal, UserKNN
from tests import tables

USERS, ITEMS = 50, 30
RATINGS = tables.ratings(USERS, ITEMS, seed=1)
STARS = tables.dense(RATINGS)
RATED, INTEREST = ~np.isnan(STARS), np.nan_to_num(STARS) / 5


@pytest.fixture(scope="module")
def data(spark):
    with Dataset(tables.frame(spark, RATINGS), runtime=Runtime(blocks=2)) as data:
        yield data


def baseline():
    mean = np.nanmean(STARS)
    items = np.nansum(STARS - mean, axis=0) / (RATED.sum(axis=0) + 5)
    for final in (False, False, False, True):
        users = np.nansum(STARS - mean - items, axis=1) / (RATED.sum(axis=1) + 5)
        if not final:
            items = np.nansum(STARS - mean - users[:, None], axis=0) / (RATED.sum(axis=0) + 5)
    return mean + users[:, None] + items


def cosine(x, y):
    norms = np.linalg.norm(x) * np.linalg.norm(y)
    return x @ y / norms if norms > 1e-9 else 0


def oracle(name, users, explicit=False, weighting="none", shrinkage=3, min_support=2):
    """Similarities between the rows of items (or users), one pair at a time."""
    stars, residuals = (m if users else m.T for m in (STARS, STARS - baseline()))
    rated, values = ~np.isnan(stars), np.nan_to_num(stars) / (1 if explicit else 5)
    if weighting == "bm25":
        sizes = rated.sum(axis=1, keepdims=True)
        values = values * 2.2 / (values + 1.2 * (0.25 + 0.75 * sizes / sizes.mean()))
    if weighting != "none":
        values = values * (np.log((1 + len(rated)) / (1 + rated.sum(axis=0))) + 1)
    adjusted, result = stars - np.nanmean(stars, axis=0), np.zeros((len(stars),) * 2)
    for a, b in np.ndindex(result.shape):
        both = rated[a] & rated[b]
        if a == b or both.sum() < min_support:
            continue
        x, y, n = stars[a, both], stars[b, both], both.sum()
        distance = (
            np.sqrt(np.mean((x - y) ** 2)) if explicit else np.linalg.norm(values[a] - values[b])
        )
        result[a, b] = (
            n
            / (n + shrinkage)
            * {
                "cosine": cosine(values[a], values[b]),
                "pearson": cosine(x - x.mean(), y - y.mean()),
                "pearson_baseline": cosine(residuals[a, both], residuals[b, both]),
                "adjusted_cosine": cosine(adjusted[a, both], adjusted[b, both]),
                "jaccard": n / (rated[a] | rated[b]).sum(),
                "euclidean": 1 / (1 + distance),
                "lift": both.mean() / (rated[a].mean() * rated[b].mean()),
            }[name]
        )
    return np.maximum(result, 0)


def best(matrix, k):
    return matrix * (matrix >= np.sort(matrix)[:, [-k]])


NAMES = ["cosine", "pearson", "pearson_baseline", "adjusted_cosine", "jaccard", "euclidean", "lift"]
VARIANTS = [(name, False, "none") for name in NAMES]
VARIANTS += [("euclidean", True, "none"), ("cosine", False, "tfidf"), ("cosine", False, "bm25")]


@pytest.mark.parametrize(("name", "explicit", "weighting"), VARIANTS)
def test_item_similarities(data, name, explicit, weighting):
    settings = {"feedback": "explicit" if explicit else "implicit", "weighting": weighting}
    model = ItemKNN(similarity=name, shrinkage=3, min_support=2, **settings).fit(data)
    table, found = tables.pandas(model.similar_items(ITEMS)), np.zeros((ITEMS, ITEMS))
    found[table.item_id, table.similar_item_id] = table.score
    np.testing.assert_allclose(found, oracle(name, False, explicit, weighting), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "weighting"), [(n, w) for n, explicit, w in VARIANTS if not explicit]
)
def test_user_neighbours_vote_for_their_items(spark, data, name, weighting):
    model = UserKNN(similarity=name, weighting=weighting, shrinkage=3, min_support=2).fit(data)
    expected = oracle(name, True, weighting=weighting) @ INTEREST
    np.testing.assert_allclose(tables.scores(spark, model, USERS, ITEMS), expected, atol=1e-3)


def test_cosine_matches_a_dataframe_self_join(spark):
    # Fractional ratings, so that rounding decides no tie.
    rows = tables.frame(spark, RATINGS.assign(rating=RATINGS.rating + RATINGS.index / 1000))
    norms = rows.groupBy("item_id").agg(F.sqrt(F.sum(F.col("rating") ** 2)).alias("norm"))
    left = rows.join(norms, "item_id").selectExpr("user_id", "item_id", "rating / norm AS x")
    right = left.selectExpr("user_id", "item_id AS similar_item_id", "x AS y")
    pairs = left.join(right, "user_id").where("item_id != similar_item_id")
    score = F.expr("sum(x * y) * count(*) / (count(*) + 10)").alias("score")
    rank = "row_number() OVER (PARTITION BY item_id ORDER BY score DESC, similar_item_id) AS rank"
    ranked = pairs.groupBy("item_id", "similar_item_id").agg(score).selectExpr("*", rank)
    expected = ranked.where("rank <= 5").select("item_id", "similar_item_id", "rank", "score")
    with Dataset(rows, runtime=Runtime(blocks=3)) as data:
        found = ItemKNN(neighbors=5).fit(data).similar_items(k=10)
        assert_approx_df_equality(
            found, expected, 1e-5, ignore_nullable=True, ignore_row_order=True
        )


def test_an_item_scores_by_its_neighbours_in_the_history(spark, data):
    model = ItemKNN(neighbors=6, shrinkage=3, min_support=2).fit(data)
    expected = INTEREST @ best(oracle("cosine", False), 6).T
    np.testing.assert_allclose(tables.scores(spark, model, USERS, ITEMS), expected, atol=1e-4)


def test_item_ratings_are_the_baseline_plus_damped_residuals(spark, data):
    model = ItemKNN(feedback="explicit", neighbors=6, shrinkage=3, min_support=2).fit(data)
    weights = best(oracle("pearson_baseline", False), 6).T
    offsets = np.nan_to_num(STARS - baseline()) @ weights / (RATED @ weights + 0.1)
    expected = np.clip(baseline() + offsets, 1, 5)
    np.testing.assert_allclose(tables.scores(spark, model, USERS, ITEMS), expected, atol=1e-3)


def test_user_ratings_are_mean_centred_over_neighbours_above_a_threshold(spark, data):
    settings = {"shrinkage": 3, "min_support": 2, "min_similarity": 0.3, "damping": 0.2}
    model = UserKNN(feedback="explicit", **settings).fit(data)
    weights, means = oracle("pearson_baseline", True), np.nanmean(STARS, axis=1, keepdims=True)
    weights *= weights > 0.3
    offsets = weights @ np.nan_to_num(STARS - means) / (weights @ RATED + 0.2)
    expected = np.clip(means + offsets, 1, 5)
    np.testing.assert_allclose(tables.scores(spark, model, USERS, ITEMS), expected, atol=1e-3)


def test_rp3beta_is_a_discounted_walk(spark, data):
    def step(matrix):
        return (matrix / matrix.sum(axis=1, keepdims=True)) ** 0.8

    walk = step(INTEREST.T) @ step(INTEREST) / INTEREST.sum(axis=0) ** 0.3 * (1 - np.eye(ITEMS))
    found = tables.scores(spark, RP3beta(alpha=0.8, beta=0.3, neighbors=7).fit(data), USERS, ITEMS)
    np.testing.assert_allclose(found, INTEREST @ best(walk, 7), atol=1e-5)


@pytest.fixture(scope="module")
def tribes(spark):
    """Two tribes of 100 users. Each has item 0, their tribe's 20 items, and one of their own."""
    rows = [(u, i) for u in range(200) for i in [0, 1000 + u, *range(1 + u % 2, 41, 2)]]
    with Dataset(tables.frame(spark, rows, "user_id int, item_id int")) as data:
        yield data


def neighbours_of_user_0(spark, model):
    """A user's own item shows whether they voted."""
    return set(np.flatnonzero(tables.scores(spark, model, 1, 1200)[0, 1000:]))


def test_neighbours_come_from_the_top_a_sample_or_the_cluster(spark, tribes):
    def found(**settings):
        return neighbours_of_user_0(spark, UserKNN(**{"neighbors": 500} | settings).fit(tribes))

    tribe = set(range(2, 200, 2))
    assert found() == set(range(1, 200))
    assert found(neighbors=99) == found(clusters=2) == tribe
    assert 30 < len(found(sample=0.25)) < 70 and found(sample=0.25) != found(sample=0.25, seed=1)


def test_cosine_of_parallel_and_zero_vectors(spark):
    rows = [(0, "a", 3), (1, "a", 4), (0, "b", 6), (1, "b", 8), (0, "c", 0), (1, "c", 0)]
    frame = tables.frame(spark, rows, "user_id int, item_id string, weight int")
    with Dataset(frame, signal=Signal(damping="none")) as data:
        similar = tables.pandas(ItemKNN(shrinkage=0).fit(data).similar_items())
        assert list(similar.item_id + similar.similar_item_id) == ["ab", "ba"]
        assert list(similar.score) == pytest.approx([1, 1])
        with pytest.raises(InputError, match="compares ratings"):
            ItemKNN(similarity="pearson").fit(data)


def test_a_crawler_and_a_hot_item_are_capped_and_reported(spark):
    numbers = spark.range(1, 20_001, numPartitions=2)
    columns = [("id", "0"), ("id", "id"), ("0", "id")]
    parts = [numbers.selectExpr(f"{u} AS user_id", f"{i} AS item_id") for u, i in columns]
    with Dataset(parts[0].union(parts[1]).union(parts[2])) as data:
        for algorithm in ItemKNN(), UserKNN():
            assert algorithm.fit(data).recommend(k=2).count() == 2 * 20_000 + 1
        notes = " ".join(data.workspace.notes)
    assert "1 users have more than 5,000 items" in notes
    assert "1 items have more than 5,000 users" in notes
