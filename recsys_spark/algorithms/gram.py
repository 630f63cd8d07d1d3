"""Dense products over the most popular items, for the linear models that the driver solves."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import csr, starts_of
from recsys_spark.kernels.inverse import dense_product

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_PART_BYTES = 32 << 20


def most_popular(data: Dataset, count: int) -> np.ndarray:
    """The ascending indices of at most `count` items, all of which have users."""
    users = data.stats.item_users
    head = np.argsort(-users, kind="stable")[:count]
    return np.sort(head[users[head] > 0])


def cross_product(
    data: Dataset, left: RowBlockMatrix, right: RowBlockMatrix, items: np.ndarray
) -> np.ndarray:
    """left' @ right for these columns of both, in parts that are small enough for any driver."""
    count, columns = len(items), data.broadcast(items)
    left, right = (each.map(lambda m, kept: m[:, kept], columns) for each in (left, right))
    parts = max(data.numbers.count, -(-4 * count**2 // _PART_BYTES))
    bounds = np.linspace(0, count, parts + 1).astype(int)
    rows = right.join_tiled(
        left.transpose(bounds).parts,
        lambda so_far, _, by_item, others: dense_product(by_item, others, so_far),
    )
    product = np.empty((count, count), np.float32)
    for first, part in zip(bounds, rows.each(), strict=False):
        product[first : first + len(part)] = part
    return product


def in_catalogue(data: Dataset, weights: csr_array, items: np.ndarray) -> RowBlockMatrix:
    """Weights between these items as a matrix of all items by all items."""
    counts = np.zeros(data.n_items, int)
    counts[items] = np.diff(weights.indptr)
    rows = csr(weights.data, items[weights.indices], starts_of(counts), data.n_items)
    return RowBlockMatrix.of(data.workspace, rows, data.item_bounds)
