"""What serving needs from a trained model."""

from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.limits import Limits
from recsys_spark.kernels.lists import Lists
from recsys_spark.runtime.blocks import Blocks


class Scorer(Protocol):
    """Scores for blocks of rows (users, or items when asked for similar ones) against all items."""

    def top(self, limits: Blocks[Limits], k: int) -> Blocks[Lists]:
        """Each row's best k within its limits. A row it knows nothing of gets none."""

    def score(self, pairs: Blocks[csr_array]) -> Blocks[np.ndarray]:
        """A float32 for each entry of `pairs`; NaN in a row that it knows nothing of."""
