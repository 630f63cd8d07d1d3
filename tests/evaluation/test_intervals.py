import numpy as np
import pytest
from scipy import stats

from recsys_spark.evaluation.intervals import Moments, across_folds


def test_errors_are_resampled_by_user():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 30, 500)
    first = counts * rng.gamma(4, 0.25, 500)
    second = first * rng.uniform(0.8, 1.4, 500)
    blocks = [
        Moments.of({"a": (first[part], counts[part]), "b": (second[part], counts[part])})
        for part in (slice(200), slice(200, None))
    ]

    def gap(a, b, n, axis=-1):
        return np.sqrt(a.sum(axis) / n.sum(axis)) - np.sqrt(b.sum(axis) / n.sum(axis))

    sample = first, second, counts
    drawn = stats.bootstrap(sample, gap, paired=True, method="percentile", random_state=0)
    low, high = drawn.confidence_interval
    value, half = (blocks[0] + blocks[1]).estimate("a", "b", root=True)
    assert value == pytest.approx(gap(*sample))
    assert half == pytest.approx((high - low) / 2, rel=0.05)


def test_more_folds_of_the_same_users_do_not_narrow_an_interval():
    fold = Moments.of({"a": (np.array([0, 0.5, 1]), np.ones(3))})
    assert across_folds([fold] * 4, "a", root=False) == across_folds([fold], "a", root=False)


def test_one_user_gives_no_interval():
    one = Moments.of({"a": (np.array([0.5, 0]), np.array([1, 0]))})
    assert across_folds([one], "a", root=False) == {"value": 0.5, "low": None, "high": None}
