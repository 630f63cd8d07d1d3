"""How likely a user is to take one of their own items again."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.dataset.events import Baskets
from recsys_spark.kernels import arrays
from recsys_spark.kernels.weighting import shorten_rows
from recsys_spark.scoring.sparse import SparseScorer

# An item's figures count this much of the average item's: chances to repeat, and gaps.
_PRIOR_CHANCES, _PRIOR_GAPS = 20, 3
# A pair's usual gap counts this many of its item's.
_ITEM_GAPS = 2
# Regularity is judged on pairs whose mean gap is at least this many days or baskets.
_LEAST_GAP = 6
_EARLY = 1 / 3
_MOST_REGULAR = 0.9
# After a user's own items come this many popular ones, and then the fallback's.
_POPULAR_ITEMS = 1000


def repeat_sums(baskets: Baskets) -> np.ndarray:
    """(items, 5): the sums over a block's pairs that `item_habits` needs."""
    pairs, elapsed = baskets.pairs, baskets.elapsed
    gaps = pairs.counts.data.astype(float) - 1
    span = (elapsed[pairs.first] - elapsed[pairs.last]).astype(float)
    mean_gap = span / np.maximum(gaps, 1)
    is_judged = (gaps > 1) & (mean_gap >= _LEAST_GAP)

    pair = np.repeat(np.arange(len(gaps)), pairs.counts.data.astype(int))
    is_gap = pair[1:] == pair[:-1]
    is_early = is_gap & (-np.diff(elapsed[pairs.baskets]) < _EARLY * mean_gap[pair[1:]])
    early = np.bincount(pair[1:], is_early, len(gaps))
    # How many of a pair's gaps would be that short, if its events fell at random in its span.
    by_chance = gaps * (1 - (1 - _EARLY / np.maximum(gaps, 1)) ** (gaps - 1))

    sums = gaps, baskets.later[pairs.first], span, early * is_judged, by_chance * is_judged
    return np.column_stack([arrays.column_sums(pairs.counts, each) for each in sums])


def item_habits(sums: np.ndarray) -> np.ndarray:
    """(items, 3), each shrunk towards the average item's:

    - the repeat rate: the share of a user's later baskets that have the item again;
    - the usual gap between repeats;
    - the regularity: 0 if repeats come early as often as by chance, and near 1 if they never do.
    """

    def ratio(above: np.ndarray, below: np.ndarray, prior: float, otherwise: float) -> np.ndarray:
        overall = (above.sum() + otherwise) / (below.sum() + 1)
        return (above + prior * overall) / (below + prior)

    repeats, chances, span, early, by_chance = sums.T
    rate, gap = ratio(repeats, chances, _PRIOR_CHANCES, 0), ratio(span, repeats, _PRIOR_GAPS, 1)
    regularity = 1 - ratio(early, by_chance, _PRIOR_GAPS, 1)
    return np.column_stack([rate, gap, regularity.clip(0, _MOST_REGULAR)])


@dataclass(frozen=True)
class RepeatFormula:
    half_life: float
    """In days or, if the data has no times, in baskets."""
    shrinkage: float
    rhythm: float

    def scores(self, baskets: Baskets, habits: np.ndarray) -> csr_array:
        """Users by their own items."""
        pairs, elapsed = baskets.pairs, baskets.elapsed
        rate, item_gap, regularity = habits[pairs.counts.indices].T
        # The floor keeps a pair of any age, so that these entries are those of `pairs`.
        frequency = baskets.sums(np.maximum(0.5 ** (elapsed / self.half_life), 1e-9)).data
        span = elapsed[pairs.first] - elapsed[pairs.last]
        usual_gap = (span + _ITEM_GAPS * item_gap) / (pairs.counts.data - 1 + _ITEM_GAPS)
        too_soon = np.maximum(1 - elapsed[pairs.last] / np.maximum(usual_gap, 1e-9), 0)
        scores = (frequency + self.shrinkage * rate) * (1 - self.rhythm * regularity * too_soon)
        return arrays.with_values(pairs.counts, scores)


def own_plus_popular(own: csr_array, served: np.ndarray, popular: csr_array) -> SparseScorer:
    """Scores that are `own`, users by items, plus the popularity of the most popular items.

    Only the users at which `served` is true get the latter. It is one sparse product:
    [own, served] @ `popular`, which is what `below_identity` gave.
    """
    ends, width = own.indptr[1:][served], own.shape[1]
    values, columns = np.insert(own.data, ends, 1), np.insert(own.indices, ends, width)
    left = arrays.csr(values, columns, own.indptr + arrays.starts_of(served), width + 1)
    return SparseScorer(left, [(arrays.WHOLE, popular)])


def below_identity(popularity: np.ndarray) -> csr_array:
    """The items' identity matrix, and a last row with the popularity of the most popular ones."""
    width = len(popularity)
    popular = shorten_rows(arrays.csr_of(popularity[None, :]), _POPULAR_ITEMS, None)
    return arrays.stack([arrays.identity_rows(0, width, width), popular])
