"""Blocks of items as the rows of a scorer, to find each item's neighbours."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.engine.blocks import Blocks
from recsys_spark.kernels.arrays import identity_rows
from recsys_spark.kernels.candidate_filter import CandidateFilter, ItemRules

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_BYTES_PER_PLACE = 48


def check_room(data: Dataset, bounds: np.ndarray, k: int) -> None:
    """Refuse lists of k items for all the rows of these blocks, if a task cannot hold them."""
    size = _BYTES_PER_PLACE * min(k, data.n_items) * int(np.diff(bounds).max())
    data.workspace.require(size, f"Lists of {k:,} items", len(bounds) - 1)


def each_item(data: Dataset) -> Blocks[csr_array]:
    """The identity matrix in the item blocks."""
    bounds = data.item_bounds
    return data.numbers.map(lambda b: identity_rows(bounds[b], bounds[b + 1], bounds[-1]))


def other_items(data: Dataset, rules: ItemRules | None = None) -> Blocks[CandidateFilter]:
    """Filters that keep each item out of its own list of neighbours."""
    return each_item(data).map(CandidateFilter, *([data.broadcast(rules)] if rules else []))
