"""Spherical k-means over users' histories (Dhillon and Modha 2001), by the sparse join."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.algorithms.factors import random_items
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import lengths, unit_rows
from recsys_spark.kernels.objective import Objective
from recsys_spark.kernels.weighting import inverse, ones

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_PASSES = 8


def find_centroids(data: Dataset, count: int, seed: int) -> RowBlockMatrix:
    """Items by clusters, each column of length 1."""
    seen = data.user_matrix(data.everyone.seen.map(ones))
    by_item = seen.transpose(data.item_bounds).cache()
    start = random_items(Objective("matrix", count), data, seed, size=1.0)
    # Start at right angles to the items' popularity, or one cluster could attract all users.
    common = data.per_item(unit_rows(data.stats.item_users[None, :])[0])
    along = start.parts.map(lambda rows, c: c @ rows, common).reduce(np.add)
    centroids = start.map(
        lambda rows, c: (rows - np.outer(c, along))[:, :count], common
    ).materialize()

    def membership(clusters: np.ndarray, matrix: csr_array) -> np.ndarray:
        return np.eye(count, dtype=np.float32)[clusters] * inverse(lengths(matrix), 0.5)[:, None]

    for _ in range(_PASSES):
        members = cluster_of(data.everyone, centroids).map(membership, seen.parts)
        by_user = data.user_matrix(members, 4 * count * data.n_users).materialize()
        parts = by_user.join(by_item.parts, lambda matrix, rows: matrix @ rows)
        sums = RowBlockMatrix(parts, data.item_bounds, start.size).materialize(checkpoint=True)
        scale = inverse(sums.total(lambda rows: np.square(rows, dtype=float).sum(axis=0)), 0.5)
        centroids = sums.rowwise(partial(np.multiply, scale))
    return centroids


def cluster_of(users: UserBlocks, centroids: RowBlockMatrix) -> Blocks[np.ndarray]:
    return centroids.join(users.seen, lambda seen, rows: (ones(seen) @ rows).argmax(axis=1))
