"""A linear model of each item on all the others, in closed form: Steck 2019."""

import logging
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from recsys_spark import heuristics
from recsys_spark.algorithms import gram
from recsys_spark.algorithms.base import Neighbors
from recsys_spark.algorithms.similarity import ClippedItemWeights
from recsys_spark.algorithms.state import NEIGHBORS, TrainedState
from recsys_spark.engine.machine import machine_memory
from recsys_spark.errors import InputError
from recsys_spark.kernels.inverse import regression_weights
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

MAX_ITEMS = 50_000
log = logging.getLogger(__name__)


class EASE(ClippedItemWeights):
    """Inverts the items' Gram matrix on the driver, which takes 4 n^2 bytes for n items."""

    name = "ease"

    regularization: Annotated[float, Search(0.1, 10.0)] = Field(1.0, gt=0)
    """A multiple of the penalty that suits the data's size and density."""
    neighbors: Neighbors = 500
    """How many weights each item keeps, the largest in size."""
    catalogue: Literal["all", "head"] = "all"
    """With "head", only the most popular items get weights."""
    head_items: int | None = Field(None, ge=1, le=MAX_ITEMS)
    """How many items the head has. The default is 3,000 up to 100,000 pairs, and grows to 8,000.
    Setting it implies catalogue = "head"."""

    def check(self, data: Dataset) -> None:
        super().check(data)
        count = len(self._items(data))
        limit = min(MAX_ITEMS, int((machine_memory() / 2 / 4) ** 0.5))
        if count > limit:
            raise InputError(
                f"ease takes at most {limit:,} items with interactions on this driver (never more "
                f"than {MAX_ITEMS:,}), and there are {count:,}: it would need "
                f'{4 * count**2 / 2**30:.0f} GiB. Set catalogue = "head", or use rp3beta or als.'
            )

    def lists_any_item(self, data: Dataset) -> bool:
        return len(self._items(data)) == data.stats.shape[2]

    def train(self, state: TrainedState, data: Dataset) -> None:
        items, by_user = self._items(data), data.by_user(explicit=False)
        interest = data.user_matrix(self.clipped(by_user.parts))
        square = gram.cross_product(data, interest, interest, items)
        # The largest eigenvalue that the Gram matrix of random data of this shape would have.
        mean_square = np.trace(square, dtype=float) / data.stats.item_users[items].sum()
        penalty = self.regularization * heuristics.noise_level(*data.stats.shape) ** 2 * mean_square
        log.info("inverting %s items", f"{len(items):,}")
        weights = regression_weights(square, penalty, self.neighbors)
        state.matrices[NEIGHBORS] = gram.in_catalogue(data, weights, items)
        state.trained = np.isin(np.arange(data.n_items), items)
        state.facts |= {"penalty": penalty, "items": len(items)}

    def _items(self, data: Dataset) -> np.ndarray:
        """The indices of the items that get weights."""
        head = heuristics.ease_head_items(data.stats.interests)
        usual = head if self.catalogue == "head" else data.n_items
        return gram.most_popular(data, self.head_items or usual)
