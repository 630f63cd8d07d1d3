"""What serving needs from a trained model."""

from typing import Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.lists import RankedLists


class PairScorer(Protocol):
    """The half of a `Scorer` that scores given pairs."""

    def score(self, pairs: csr_array) -> np.ndarray:
        """A float32 for each entry of `pairs`; NaN in a row that the model cannot score."""


class Scorer(PairScorer, Protocol):
    """Scores some rows against all items. The rows are users, or items to find similar ones.

    A scorer holds all that this takes: what stands for each row, such as its history or its vector,
    and the part of the model that those rows need.
    """

    def top(self, allowed: CandidateFilter, k: int) -> RankedLists:
        """Each row's best k items that are allowed; none if the model cannot score the row."""


class ItemScorer(Scorer, Protocol):
    """A scorer whose rows are items."""

    def only(self, rows: np.ndarray) -> Self:
        """The scorer of just these rows."""
