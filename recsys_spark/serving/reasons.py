"""Which liked item of a user's history lies behind each recommendation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import where
from recsys_spark.kernels.causes import nearest_causes, strongest_causes
from recsys_spark.kernels.lists import EMPTY, Lists
from recsys_spark.runtime.blocks import Blocks
from recsys_spark.runtime.table import Table

Causes = Callable[[Blocks[csr_array], Blocks[csr_array]], Blocks[np.ndarray]]
"""From the recommended pairs and what each user liked, to an item (or -1) for each pair."""


def by_weights(influence: Table) -> Causes:
    """From items by items: row j holds what each item of a history does for j."""
    kept = influence.keep()
    return lambda pairs, liked: kept.join(pairs, strongest_causes, liked)


def by_direction(items: Table) -> Causes:
    """From unit vectors: the nearest liked item."""

    def causes(pairs: Blocks[csr_array], liked: Blocks[csr_array]) -> Blocks[np.ndarray]:
        history = items.join(liked, lambda matrix, rows: (matrix, rows))
        return items.join(pairs, nearest_causes, history, liked)

    return causes


def by_any(members: list[Causes]) -> Causes:
    """The answer of the first member that has one."""

    def first(_: csr_array, *found: np.ndarray) -> np.ndarray:
        return np.select([each >= 0 for each in found], found, EMPTY)

    return lambda pairs, liked: pairs.map(first, *(member(pairs, liked) for member in members))


def explain(
    top: Blocks[Lists], opinion: Blocks[csr_array], members: list[Causes]
) -> Blocks[list[np.ndarray]]:
    """For each place, the member that contributed most and the item behind it, or -1."""
    pairs = top.map(lambda lists, matrix: lists.pairs(matrix.shape[1]), opinion)
    liked = opinion.map(lambda matrix: where(matrix, matrix.data > 0))

    def choose(lists: Lists, *found: Any) -> list[np.ndarray]:
        credit = np.where(lists.filled, 0 if lists.credit is None else lists.credit, EMPTY)
        items, credited = np.full(credit.shape, EMPTY), credit[lists.filled]
        items[lists.filled] = np.array(found)[credited, np.arange(len(credited))]
        return [credit, items]

    return top.map(choose, *(member(pairs, liked) for member in members))
