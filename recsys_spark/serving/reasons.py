"""Which liked item of a user's history lies behind each recommendation."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import where
from recsys_spark.kernels.causes import strongest_causes
from recsys_spark.kernels.lists import EMPTY, Lists
from recsys_spark.runtime.blocks import Blocks
from recsys_spark.runtime.table import Table


def explain(
    top: Blocks[Lists], opinion: Blocks[csr_array], influences: list[Table]
) -> Blocks[list[np.ndarray]]:
    """For each place, the member that contributed most and the item behind it, or -1.

    A member's influence is items by items: row j holds what each other item does for j.
    """
    pairs = top.map(lambda lists, matrix: lists.pairs(matrix.shape[1]), opinion)
    liked = opinion.map(lambda matrix: where(matrix, matrix.data > 0))
    causes = [table.join(pairs, strongest_causes, liked) for table in influences]

    def choose(lists: Lists, *found: Any) -> list[np.ndarray]:
        members = np.where(lists.filled, 0 if lists.credit is None else lists.credit, EMPTY)
        items, credited = np.full(members.shape, EMPTY), members[lists.filled]
        items[lists.filled] = np.array(found)[credited, np.arange(len(credited))]
        return [members, items]

    return top.map(choose, *causes)
