"""Merges the lists of a blend's members, within a block."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import (
    csr,
    entry_rows,
    locate,
    stack,
    union,
    values_at,
)
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.formula import ANY_SCORE
from recsys_spark.kernels.lists import EMPTY, RankedLists
from recsys_spark.kernels.ranks import count_above
from recsys_spark.kernels.sparse import sparse_top

Points = Literal["reciprocal_rank", "rank", "score", "interleave", "sum"]
"""A blend's `method`. "sum" is internal: the member's weight times its unscaled score."""
RANK_OFFSET = 9
# Raise the points of an item that only some members know: not at all up to 2x the best shared
# item's score, and fully from 3x. On validation data, a smaller lead cost accuracy.
_SCORE_RATIOS = 2.0, 3.0


def earnings(
    members: list[RankedLists],
    weights: list[float],
    method: Points,
    shares: np.ndarray,
    boosted: Sequence[RankedLists] = (),
) -> list[csr_array]:
    """What each listed item earns from each member. An item that is not listed earns nothing.

    The matrices' rows are not sorted.

    `shares` is, for each item, the weight of the members that know it over the total weight. Only
    they can list a new item. If one puts it far ahead of every item that all members know, it earns
    as much as if all members had listed it there.

    `boosted` has each member's best items under a boost. One that is in no list of `members` earns
    what that member's last place does, so that a large boost can lift an item from any depth.
    """
    width, awarded = len(shares), []
    for number, (lists, weight) in enumerate(zip(members, weights, strict=True)):
        points = _points(lists, method, weight, number / len(members))
        if (shares[lists.items[lists.filled]] < 1).any() and method != "interleave":
            points = points * _new_item_factor(lists, shares[lists.items])
        awarded.append(RankedLists(lists.items, np.broadcast_to(points, lists.items.shape)))
    if boosted:
        listed = reduce(union, (lists.matrix(width) for lists in members))
        awarded = [_extended(*both, listed) for both in zip(awarded, boosted, strict=True)]
    if method == "interleave":
        return _first_turns([points.matrix(width) for points in awarded])
    return [points.pairs(width) for points in awarded]


def unlisted_scores(
    members: list[RankedLists],
    scores: list[csr_array],
    weights: list[float],
    method: Points,
    popularity: np.ndarray,
) -> np.ndarray:
    """The blend's score of pairs that are in no member's list, from each member's `scores` of them.

    A pair that scores within a list, as a seen item may, earns the points of that place. The rest
    rank below all listed items, by how close they come to the lists' ends, and then by popularity.
    """
    pairs = scores[0]
    rows, earned, closeness = entry_rows(pairs), np.zeros(pairs.nnz), np.zeros(pairs.nnz)
    least = np.full(pairs.shape[0], np.inf)
    for number, (lists, own, weight) in enumerate(zip(members, scores, weights, strict=True)):
        points = np.broadcast_to(
            _points(lists, method, weight, number / len(members)), lists.items.shape
        )
        places, length = count_above(own, lists.pairs(pairs.shape[1])), lists.filled.sum(axis=1)
        is_known = (length[rows] > 0) & ~np.isnan(own.data)
        is_within = is_known & (places < length[rows])
        earned[is_within] += points[rows[is_within], places[is_within]]

        least = np.minimum(least, np.where(lists.filled, points, np.inf).min(axis=1))
        last = np.where(lists.filled, lists.scores, np.inf).min(axis=1)[rows[is_known]]
        shortfall = np.maximum(last - own.data[is_known], 0) / (abs(last) + 1e-20)
        closeness[is_known] += weight / sum(weights) / (1 + shortfall)
    closeness = 0.99 * closeness + 0.009 * popularity[pairs.indices]
    ceiling = np.where(np.isfinite(least), least, 0)[rows]
    return np.where(earned > 0, earned, np.where(ceiling > 0, ceiling * closeness, closeness - 1))


def _extended(points: RankedLists, more: RankedLists, listed: csr_array) -> RankedLists:
    """`points`, and after them the items of `more` that are not `listed`, with the least points."""
    rows = np.repeat(np.arange(len(more.items)), more.items.shape[1])
    is_listed = locate(listed, rows, more.items.ravel()).reshape(more.items.shape) >= 0
    least = np.where(points.filled, points.scores, np.inf).min(axis=1, keepdims=True)
    return RankedLists(
        np.hstack([points.items, np.where(is_listed, EMPTY, more.items)]),
        np.hstack([points.scores, np.broadcast_to(least, more.items.shape)]),
    )


def fuse(earned: list[csr_array], filters: CandidateFilter, k: int) -> RankedLists:
    """The best k by the sum of the earnings."""
    rows, width = earned[0].shape
    # Row r of the product adds up row r of each member's earnings, which are one above the other.
    count = len(earned)
    own_rows = (np.arange(rows)[:, None] + rows * np.arange(count)).ravel()
    each_member = csr(np.ones(rows * count), own_rows, count * np.arange(rows + 1), rows * count)
    best = sparse_top(each_member, stack(earned), filters, k, ANY_SCORE)
    if filters.explain:
        best.credit, pairs = np.zeros(best.items.shape, np.int32), best.pairs(width)
        best.credit[best.filled] = np.argmax(
            [values_at(each.sorted_indices(), pairs) for each in earned], axis=0
        )
    return best


def _new_item_factor(lists: RankedLists, shares: np.ndarray) -> np.ndarray:
    """What multiplies each listed item's points: 1, and up to 1 / share for a new one far ahead."""
    best_shared = np.where(lists.filled & (shares >= 1), lists.scores, 0).max(axis=1, keepdims=True)
    low, high = _SCORE_RATIOS
    lead = ((lists.scores / np.maximum(best_shared, 1e-9) - low) / (high - low)).clip(0, 1)
    return 1 + lead * (1 / np.where(shares > 0, shares, 1) - 1)


def _points(lists: RankedLists, method: Points, weight: float, turn: float) -> np.ndarray:
    """The points of each place in one member's lists. `turn`, in [0, 1), orders the members."""
    ranks, filled = np.arange(1, lists.items.shape[1] + 1, dtype=np.float32), lists.filled
    if method == "reciprocal_rank":
        return weight / (RANK_OFFSET + ranks)
    if method == "interleave":
        # A member's turns come at intervals of 1 / weight. At a tie the earlier member goes first.
        return 1 / (1 + (ranks - 1) / weight + turn / 100)
    if method == "rank":
        length = np.maximum(filled.sum(axis=1, keepdims=True), 1).astype(np.float32)
        return weight * (length - ranks + 1) / length
    scores = np.where(filled, lists.scores, np.float32(0))
    if method == "sum":
        return weight * scores
    high = scores[:, :1]
    low = np.where(filled, scores, high).min(axis=1, keepdims=True)
    return weight * np.where(high > low, (scores - low) / np.maximum(high - low, 1e-30), 1)


def _first_turns(earned: list[csr_array]) -> list[csr_array]:
    """An item that several members list earns from the one whose turn came first."""
    kept = []
    for own in earned:
        first = np.all([values_at(other, own) <= own.data for other in earned], axis=0)
        kept.append(csr(own.data * first, own.indices, own.indptr, own.shape[1]))
    return kept
