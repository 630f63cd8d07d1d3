"""The simple rankings that every evaluation puts beside the models."""

from collections.abc import Callable

import numpy as np

from recsys_spark.algorithms.popularity import Popularity
from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.events import Baskets
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.kernels import arrays
from recsys_spark.scoring.repeats import below_identity, own_plus_popular
from recsys_spark.scoring.sparse import SparseScorer

Baseline = Callable[[Dataset, UserBlocks], Scorers]


def suited(data: Dataset, lists_repeats: bool) -> dict[str, Baseline]:
    """By name, the baselines for lists that this data allows. Plain popularity is the first."""
    baselines: dict[str, Baseline] = {Popularity.name: _popularity}
    if data.period and data.period[0] < data.period[1]:
        baselines["recent_popularity"] = _recent_popularity
    if lists_repeats:
        baselines["personal_frequency"] = _personal_frequency
    return baselines


def _popularity(data: Dataset, users: UserBlocks) -> Scorers:
    return Popularity().fit(data).scorer(users)


def _recent_popularity(data: Dataset, users: UserBlocks) -> Scorers:
    return Popularity(half_life_days=data.trend_days).fit(data).scorer(users)


def _personal_frequency(data: Dataset, users: UserBlocks) -> Scorers:
    """A user's own items by their number of events. Popularity orders ties and all other items."""
    # An own item may get its share twice, and that must stay below the 1 of an event.
    shares = (data.stats.item_users / (2 * data.stats.item_users.max() + 1)).astype(np.float32)

    def scorer(baskets: Baskets, shares: np.ndarray) -> SparseScorer:
        events = baskets.sums(np.ones(len(baskets.ages)))
        own = arrays.with_values(events, events.data + shares[events.indices])
        return own_plus_popular(own, np.ones(own.shape[0], bool), below_identity(shares))

    return users.baskets.map(scorer, data.broadcast(shares))
