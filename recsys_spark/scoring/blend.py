"""Scorers that are made of other scorers of the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import (
    entry_rows,
    lengths,
    locate,
    per_entry,
    row_sums,
    union,
    values_at,
    where,
    with_values,
)
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.lists import RankedLists
from recsys_spark.kernels.sparse import best_of
from recsys_spark.scoring.fusion import Points, earnings, fuse, unlisted_scores
from recsys_spark.scoring.protocol import PairScorer, Scorer


@dataclass
class RankFusion:
    """Items earn points from their places in the members' lists of `depth` items."""

    members: Sequence[Scorer]
    weights: list[float]
    method: Points
    depth: int
    shares: np.ndarray
    """For each item, the weight of the members that know it, over the total weight."""
    popularity: np.ndarray
    """Each item's, from 0 to 1."""
    default_filter: CandidateFilter
    """`score` places pairs in the members' lists, which it computes under this filter."""

    def only(self, rows: np.ndarray) -> Self:
        members: Any = self.members
        some = [member.only(rows) for member in members]
        return replace(self, members=some, default_filter=self.default_filter.rows(rows))

    def top(self, allowed: CandidateFilter, k: int) -> RankedLists:
        # A boost multiplies the blend's own score, so it must not change the members' ranks too.
        loose = allowed.for_members(k)
        lists = [member.top(loose.without_boosts(), max(k, self.depth)) for member in self.members]
        boosted = [member.top(loose, k) for member in self.members if len(allowed.rules.boosts)]
        return fuse(earnings(lists, self.weights, self.method, self.shares, boosted), allowed, k)

    def score(self, pairs: csr_array) -> np.ndarray:
        lists = [member.top(self.default_filter, self.depth) for member in self.members]
        earned = [
            m.sorted_indices() for m in earnings(lists, self.weights, self.method, self.shares)
        ]
        values = np.sum([values_at(each, pairs) for each in earned], axis=0)
        is_listed = locate(reduce(union, earned), entry_rows(pairs), pairs.indices) >= 0
        others = where(pairs, ~is_listed)
        scores = [with_values(others, member.score(others)) for member in self.members]
        values[~is_listed] = unlisted_scores(
            lists, scores, self.weights, self.method, self.popularity
        )
        return np.where(per_entry(pairs, sum(map(lengths, earned)) > 0), values, np.nan)


@dataclass
class Cascade:
    """One scorer proposes `depth` items, and another orders them."""

    proposer: Scorer
    reranker: PairScorer
    depth: int
    floor: float = -np.inf
    """Only items that the reranker scores above this are listed."""
    credited_member: int | None = None
    """The number of the member that reasons name. By default the proposer chooses it."""

    def only(self, rows: np.ndarray) -> Self:
        both: Any = self.proposer, self.reranker
        return replace(self, proposer=both[0].only(rows), reranker=both[1].only(rows))

    def top(self, allowed: CandidateFilter, k: int) -> RankedLists:
        proposed = self.proposer.top(allowed.for_members(k), max(k, self.depth))
        scores = self.reranker.score(proposed.pairs(allowed.excluded.shape[1]))
        best = reordered(proposed, np.where(scores > self.floor, scores, np.nan), allowed, k)
        if self.credited_member is not None:
            best.credit = np.full(best.items.shape, self.credited_member)
        return best

    def score(self, pairs: csr_array) -> np.ndarray:
        return self.reranker.score(pairs)


def reordered(
    proposed: RankedLists, scores: np.ndarray, allowed: CandidateFilter, k: int
) -> RankedLists:
    """The best k of the proposed items, given a new score for each. NaN leaves an item out."""
    width = allowed.excluded.shape[1]
    best = best_of(where(with_values(proposed.pairs(width), scores), ~np.isnan(scores)), allowed, k)
    if proposed.credit is not None:
        credits = RankedLists(proposed.items, proposed.credit).matrix(width)
        best.credit = np.zeros(best.items.shape, np.int32)
        best.credit[best.filled] = values_at(credits, best.pairs(width))
    return best


@dataclass
class MeanRating:
    """The weighted mean of the ratings of those members that know the user and the item."""

    members: Sequence[PairScorer]
    weights: list[float]
    knows_item: np.ndarray
    """Members by items."""
    scale: tuple[float, float]

    def score(self, pairs: csr_array) -> np.ndarray:
        ratings = np.array([member.score(pairs) for member in self.members])
        counts = self.knows_item[:, pairs.indices] & ~np.isnan(ratings)
        weights = np.array(self.weights)[:, None] * counts
        total = np.nansum(weights * np.clip(ratings, *self.scale), axis=0)
        with np.errstate(invalid="ignore"):
            return np.asarray(total / weights.sum(axis=0))


@dataclass
class PointsTable:
    """What each listed pair earns from each member at weight 1, to try many weights quickly."""

    pairs: csr_array
    points: np.ndarray
    """float32 (members, pairs)"""

    @staticmethod
    def of(relevant: csr_array, method: Points, *members: RankedLists) -> PointsTable:
        """It leaves out the rows that list nothing relevant, which no weights could change."""
        earned = earnings(list(members), [1.0] * len(members), method, np.ones(relevant.shape[1]))
        earned = [each.sorted_indices() for each in earned]
        pairs = reduce(union, earned)
        hits = locate(relevant, entry_rows(pairs), pairs.indices) >= 0
        pairs = where(pairs, per_entry(pairs, row_sums(pairs, hits) > 0))
        return PointsTable(pairs, np.array([values_at(each, pairs) for each in earned]))

    def lists(self, weights: list[float], k: int) -> RankedLists:
        scores = with_values(self.pairs, np.array(weights, np.float32) @ self.points)
        return best_of(scores, CandidateFilter(csr_array(scores.shape)), k).above(0)


@dataclass
class Precomputed:
    """Stands in for a scorer that would be asked the same question many times."""

    lists: RankedLists | None = None
    scores: np.ndarray | None = None

    def top(self, allowed: CandidateFilter, k: int) -> RankedLists:
        assert self.lists is not None
        return self.lists

    def score(self, pairs: csr_array) -> np.ndarray:
        assert self.scores is not None
        return self.scores
