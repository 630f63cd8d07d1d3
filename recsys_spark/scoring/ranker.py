"""Orders a proposer's candidates by boosted trees."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from recsys_spark.kernels import arrays
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.lists import RankedLists
from recsys_spark.kernels.trees import Trees
from recsys_spark.scoring.blend import reordered
from recsys_spark.scoring.features import MISSING, Columns, PairFeatures, batches
from recsys_spark.scoring.protocol import Scorer


@dataclass
class TreeModel:
    trees: Trees
    features: list[str]
    """The names of the features, in the order in which the trees number them."""

    def score(self, columns: Columns) -> np.ndarray:
        """Between 0 and 1. A feature that `columns` lacks counts as missing."""
        values = np.empty((len(self.features), len(next(iter(columns.values())))), np.float32)
        for row, name in zip(values, self.features, strict=True):
            row[:] = columns.get(name, MISSING)
        return expit(self.trees.predict(values))


@dataclass
class TreeRanking:
    """Lists hold the best of `depth` candidates. Any other pair can be scored too."""

    proposer: Scorer
    features: PairFeatures
    model: TreeModel
    default_filter: CandidateFilter
    """`score` compares pairs with the candidates that pass this filter."""
    depth: int

    def top(self, allowed: CandidateFilter, k: int) -> RankedLists:
        proposed = self.proposer.top(allowed.for_members(k), max(k, self.depth))
        return reordered(proposed, self._of_candidates(proposed), allowed, k)

    def score(self, pairs: csr_array) -> np.ndarray:
        proposed = self.proposer.top(self.default_filter, self.depth)
        candidates = proposed.pairs(pairs.shape[1])
        scores = self._by_trees(pairs, candidates)
        if self._are_new(pairs.indices).any():
            listed = arrays.with_values(candidates, self._of_candidates(proposed)).sorted_indices()
            scores = np.maximum(scores, arrays.values_at(listed, pairs))
        return np.where(arrays.per_entry(pairs, proposed.filled[:, 0]), scores, np.nan)

    def _are_new(self, items: np.ndarray) -> np.ndarray:
        return np.asarray(self.features.activity[items, 0] == 0)

    def _of_candidates(self, proposed: RankedLists) -> np.ndarray:
        """The trees' scores. An item with no interactions keeps at least the place it was given.

        The trees have seen few such items or none, and would never let one into a list.
        """
        candidates, filled = proposed.pairs(len(self.features.activity)), proposed.filled
        scores = np.zeros(filled.shape, np.float32)
        scores[filled] = self._by_trees(candidates, candidates)
        is_new = self._are_new(proposed.items) & filled
        if is_new.any():
            at_each_place = -np.sort(-scores, axis=1) * np.float32(1.0001)
            scores = np.where(is_new, np.maximum(scores, at_each_place), scores)
        return scores[filled]

    def _by_trees(self, pairs: csr_array, candidates: csr_array) -> np.ndarray:
        scores = []
        for first, last in batches(pairs):
            some = arrays.only_rows(pairs, first, last)
            rivals = some if pairs is candidates else arrays.only_rows(candidates, first, last)
            scores.append(self.model.score(self.features.of(some, rivals)))
        return np.concatenate(scores)
