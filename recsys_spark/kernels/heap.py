"""The running top-k of each row, as a binary heap with its worst item at the root.

Slot s has the children 2s + 1 and 2s + 2, and neither is worse than it. So `scores[row, 0]` is the
score to beat, and most candidates cost one comparison. A heap always has k slots: the unused ones
score -inf. The `CandidateFilter` is checked only for the few candidates that beat the root.
"""

from typing import NamedTuple

import numpy as np

from recsys_spark.kernels.array_types import Bits, Float, Floats, Index, Integers, Pattern
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.jit import find_entry, helper, integers, kernel, pattern_of, writable
from recsys_spark.kernels.lists import RankedLists


class Heaps(NamedTuple):
    """A heap for each row, and then the arrays of a `CandidateFilter`."""

    items: Integers
    """(rows, k)"""
    scores: Floats
    """(rows, k)"""
    excluded: Pattern
    markets: Integers
    eligible: Bits
    categories: Integers
    cap: int


def open_heaps(filters: CandidateFilter, k: int, earlier: RankedLists | None = None) -> Heaps:
    """Heaps that are empty, or that hold the `earlier` lists."""
    rows = filters.excluded.shape[0]
    lists = RankedLists.empty(rows, k)
    if earlier is not None:  # A list that is sorted worst first is a valid heap.
        lists.items[:], lists.scores[:] = earlier.items[:, ::-1], earlier.scores[:, ::-1]
    return Heaps(
        lists.items,
        lists.scores,
        pattern_of(filters.excluded),
        integers(np.full(rows, -1) if filters.markets is None else filters.markets),
        writable(np.ascontiguousarray(filters.rules.eligible)),
        integers(filters.rules.categories),
        filters.rules.cap,
    )


def close_heaps(heaps: Heaps) -> RankedLists:
    """Sort the heaps in place, best first."""
    _heapsort(heaps.items, heaps.scores)
    return RankedLists(heaps.items, heaps.scores)


@helper
def offer(heaps: Heaps, row: int, item: Index, score: Float) -> None:
    """Put the item in the row's heap, if it is allowed and beats the item that it would evict."""
    items, scores, excluded, markets, eligible, categories, cap = heaps
    if not _beats(score, item, scores[row, 0], items[row, 0]):
        return
    if len(eligible) and not eligible[markets[row], item >> 3] >> (item & 7) & 1:
        return
    if find_entry(excluded.starts, excluded.columns, row, item) >= 0:
        return
    evicted = 0
    if cap and categories[item] >= 0:
        # In a full category the item competes with that category's worst, and not with the root.
        count = worst = 0
        for slot in range(items.shape[1]):
            if items[row, slot] >= 0 and categories[items[row, slot]] == categories[item]:
                count += 1
                if count == 1 or _beats(
                    scores[row, worst], items[row, worst], scores[row, slot], items[row, slot]
                ):
                    worst = slot
        if count >= cap:
            if not _beats(score, item, scores[row, worst], items[row, worst]):
                return
            evicted = worst
    _sift_down(items, scores, row, evicted, items.shape[1], item, score)


@helper
def _beats(score: Float, item: Index, other_score: Float, other: Index) -> bool | np.bool_:
    """A tie goes to the smaller index, so that a list does not depend on the order of offers."""
    return (score > other_score) | ((score == other_score) & (item < other))


@helper
def _sift_down(
    items: Integers, scores: Floats, row: int, slot: Index, size: int, item: Index, score: Float
) -> None:
    """Replace the item in `slot` by a better one, which sinks until no child is worse than it."""
    while 2 * slot + 1 < size:
        child = np.uint64(2 * slot + 1)
        other = np.uint64(min(2 * slot + 2, size - 1))
        if _beats(scores[row, child], items[row, child], scores[row, other], items[row, other]):
            child = other
        if not _beats(score, item, scores[row, child], items[row, child]):
            break
        items[row, slot], scores[row, slot] = items[row, child], scores[row, child]
        slot = np.int64(child)
    items[row, slot], scores[row, slot] = item, score


@kernel
def _heapsort(items: Integers, scores: Floats) -> None:
    """Shrink each heap a slot at a time, moving its root to the slot that becomes free."""
    for row in range(len(items)):
        for size in range(items.shape[1] - 1, 0, -1):
            item, score = items[row, size], scores[row, size]
            items[row, size], scores[row, size] = items[row, 0], scores[row, 0]
            _sift_down(items, scores, row, np.int64(0), size, item, score)


@helper
def boosted(score: Float, boost: Float) -> Float:
    """A boost above 1 raises any score."""
    return score * boost if score >= 0 else score / boost
