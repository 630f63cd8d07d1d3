import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recsys_spark.kernels.candidate_filter import CandidateFilter, ItemRules
from recsys_spark.kernels.dense import ItemVectors, dense_top
from recsys_spark.kernels.formula import ScoreFormula
from recsys_spark.kernels.sparse import sparse_pairs, sparse_top

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
shapes = given(st.integers(0, 2**32), st.integers(0, 300), st.integers(1, 1200), st.integers(1, 30))


def assert_best(found, scores, k):
    """Small whole numbers make every score exact, and ties common."""
    for row, listed, values in zip(scores, found.items, found.scores, strict=True):
        best = [i for i in np.argsort(-row, kind="stable")[:k] if row[i] > -np.inf]
        assert list(listed) == best + [-1] * (k - len(best))
        assert list(values[: len(best)]) == list(row[best])


@quick
@shapes
def test_dense_top_is_exact_over_tiles_in_any_order(seed, users, items, k):
    rng = np.random.default_rng(seed)
    left = rng.integers(-2, 3, (users, 3)).astype(np.float32)
    right = (rng.integers(-2, 3, (items, 3)) * rng.integers(0, 6, (items, 1))).astype(np.float32)
    excluded, cut = rng.random((users, items)) < rng.random(), rng.integers(items + 1)
    found = dense_top(
        left,
        [ItemVectors(cut, right[cut:]), ItemVectors(0, right[:cut])],
        CandidateFilter(csr_array(excluded)),
        k,
    )
    unknown = ~left.any(axis=1, keepdims=True) | ~right.any(axis=1)
    assert_best(found, np.where(excluded | unknown, -np.inf, left @ right.T), k)


@quick
@shapes
def test_sparse_top_and_pairs_match_the_dense_product(seed, users, items, k):
    rng = np.random.default_rng(seed)
    left, right = (
        rng.integers(-1, 4, shape) * (rng.random(shape) < rng.random() ** 2)
        for shape in ((users, 20), (20, items))
    )
    marked, product = rng.random((users, items)) < 0.3, left @ right
    matrices = csr_array(left), csr_array(right), csr_array(marked)
    found = sparse_top(*matrices[:2], CandidateFilter(matrices[2]), k, ScoreFormula())
    assert_best(found, np.where(marked | (product <= 0), -np.inf, product), k)
    np.testing.assert_array_equal(sparse_pairs(*matrices, ScoreFormula()), product[marked])


def test_a_product_with_millions_of_columns_keeps_their_indices():
    rng = np.random.default_rng(0)
    left, right = rng.integers(0, 3, (7, 5)), rng.integers(0, 3, (5, 40))
    stats, boosts = rng.integers(1, 4, (2, 40)).astype(np.float32)
    excluded, spread = rng.random((7, 40)) < 0.3, 125_000

    def wide(matrix):
        narrow = csr_array(matrix)
        arrays = narrow.data, narrow.indices * spread, narrow.indptr
        return csr_array(arrays, shape=(len(matrix), 40 * spread))

    filters = CandidateFilter(wide(excluded), ItemRules(boosts=boosts.repeat(spread)))
    found = sparse_top(
        csr_array(left), wide(right), filters, 6, ScoreFormula(), None, stats.repeat(spread)
    )
    assert not (found.items[found.filled] % spread).any()
    found.items[found.filled] //= spread
    scores = left @ right * stats * boosts
    assert_best(found, np.where(excluded | (scores <= 0), -np.inf, scores), 6)
