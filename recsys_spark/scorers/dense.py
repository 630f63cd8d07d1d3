"""Scores that are dot products of vectors. Biases are extra columns."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.lists import Lists
from recsys_spark.kernels.solve import pair_dots
from recsys_spark.kernels.topk import dense_top
from recsys_spark.runtime.blocks import Blocks
from recsys_spark.runtime.table import Table


@dataclass
class Dense:
    rows: Blocks[np.ndarray]
    """float32 (rows, width). A zero vector stands for a row that the model knows nothing of."""
    items: Table

    def top(self, hidden: Blocks[csr_array], k: int) -> Blocks[Lists]:
        tiles = self.items.tiles(self.rows.count)
        return self.rows.map(lambda rows, skip, t: dense_top(rows, t, skip, k), hidden, tiles)

    def score(self, pairs: Blocks[csr_array]) -> Blocks[np.ndarray]:
        return self.items.join(pairs, lambda at, items, rows: pair_dots(at, rows, items), self.rows)
