"""A linear model of each item on all the others, in closed form: Steck 2019."""

import logging
from typing import Literal

import numpy as np
from pydantic import Field

from recsys_spark.algorithms.base import Neighbors
from recsys_spark.algorithms.similarity import ItemWeights
from recsys_spark.data.dataset import Dataset
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import csr, starts_of
from recsys_spark.kernels.inverse import dense_product, regression_weights
from recsys_spark.runtime.table import Table
from recsys_spark.runtime.workspace import machine_memory
from recsys_spark.state import NEIGHBORS, State

MAX_ITEMS = 50_000
_PART_BYTES = 32 << 20
log = logging.getLogger(__name__)


class EASE(ItemWeights):
    """Inverts the items' Gram matrix on the driver, which takes 4 n^2 bytes for n items."""

    name = "ease"

    feedback: Literal["implicit"] = "implicit"
    regularization: float = Field(1.0, gt=0)
    """A multiple of the penalty that suits the data's size and density."""
    neighbors: Neighbors = 500
    """How many weights each item keeps, the largest in size."""

    def check(self, data: Dataset) -> None:
        super().check(data)
        count = np.count_nonzero(self.active(data))
        limit = min(MAX_ITEMS, int((machine_memory() / 2 / 4) ** 0.5))
        if count > limit:
            raise InputError(
                f"ease takes at most {limit:,} items with interactions on this driver (never more "
                f"than {MAX_ITEMS:,}), and there are {count:,}: it would need "
                f"{4 * count**2 / 2**30:.0f} GiB. Use rp3beta or als, which have no such limit."
            )

    def train(self, state: State, data: Dataset) -> None:
        active = np.flatnonzero(state.trained)
        gram = _gram(data, state.trained)
        # The largest eigenvalue that the Gram matrix of random data of this shape would have.
        noise = data.census.noise**2 * np.trace(gram, dtype=float) / data.census.interests
        log.info("inverting %s items", f"{len(active):,}")
        weights = regression_weights(gram, self.regularization * noise, self.neighbors)
        counts = np.zeros(data.n_items, int)
        counts[active] = np.diff(weights.indptr)
        rows = csr(weights.data, active[weights.indices], starts_of(counts), data.n_items)
        state.tables[NEIGHBORS] = Table.of(data.workspace, rows, data.item_bounds)
        state.facts["penalty"] = self.regularization * noise


def _gram(data: Dataset, active: np.ndarray) -> np.ndarray:
    """X'X over the active items, fetched in parts that are small enough for any driver."""
    count, numbers = int(active.sum()), data.share(np.cumsum(active) - 1)
    by_user = data.by_user(explicit=False).map(
        lambda m, to: csr(m.data, to[m.indices], m.indptr, count), numbers
    )
    parts = max(data.numbers.count, -(-4 * count**2 // _PART_BYTES))
    bounds = np.linspace(0, count, parts + 1).astype(int)
    rows = by_user.join(by_user.transpose(bounds).parts, dense_product)
    gram = np.empty((count, count), np.float32)
    at_once = max(1, min(data.workspace.cores, data.workspace.budget // _PART_BYTES))
    for first, part in zip(bounds, rows.each(at_once), strict=False):
        gram[first : first + len(part)] = part
    return gram
