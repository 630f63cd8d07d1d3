"""Dense products: their exact top-k, and their values at given pairs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.array_types import Float, Floats, Integers, Pattern, RowArray
from recsys_spark.kernels.arrays import aligned_zeros
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.heap import Heaps, boosted, close_heaps, offer, open_heaps
from recsys_spark.kernels.jit import floats, kernel, pattern_of
from recsys_spark.kernels.lists import RankedLists
from recsys_spark.kernels.simd import as_rows, dot, load, prefetch

# BLAS scores a batch of this many users by this many items, which stays in the level 2 cache.
_BATCH_USERS, _BATCH_ITEMS = 256, 512
_CHUNK = 32
_PREFETCH_AHEAD = 8


@dataclass
class ItemVectors:
    """The vectors of a range of items."""

    first: int
    """The index of the first item."""
    vectors: Floats
    """(items, width)"""

    @cached_property
    def by_norm(self) -> tuple[Integers, Floats]:
        """The rows that are not zero by falling norm, and those norms."""
        norms = _norms(self.vectors)
        order = np.argsort(-norms)[: np.count_nonzero(norms)].astype(np.int32)
        return order, norms[order]


def dense_top(
    users: Floats,
    tiles: Iterable[ItemVectors],
    filters: CandidateFilter,
    k: int,
    earlier: RankedLists | None = None,
) -> RankedLists:
    """Each user's best k, among the `earlier` lists and the scores users @ items.T.

    `users` is (users, width). A zero vector gets no list, and is in none.

    A score is at most the product of two norms. So a tile's items are visited by falling norm, and
    a user skips the rest of them once that bound is below the user's k-th best score.
    """
    heaps = open_heaps(filters, k, earlier)
    boosts = floats(filters.rules.boosts)
    # The margin covers rounding, so that the bound never drops a tie.
    user_norms = _norms(users) * np.float32(1.0001)
    if len(users) > 1:
        served = filters.rules.served_anywhere(filters.excluded.shape[1])
        for tile in tiles:
            _offer_in_batches(users, user_norms, tile, served, boosts, heaps)
    elif len(users) and user_norms[0]:
        reach = user_norms[0] * boosts.max() if len(boosts) else user_norms[0]
        user, pieces = _in_pieces(users)
        for tile in tiles:
            items, _ = _in_pieces(tile.vectors)
            _offer_in_turn(user, items, pieces, tile.first, *tile.by_norm, reach, boosts, heaps)
    return close_heaps(heaps)


def _offer_in_batches(
    users: Floats, user_norms: Floats, tile: ItemVectors, served: np.ndarray, boosts: Floats,
    heaps: Heaps,
) -> None:  # fmt: skip
    """Score many users by BLAS. `served` says which items any of them may get."""
    first = tile.first
    if len(boosts):
        tile = ItemVectors(first, tile.vectors * boosts[first : first + len(tile.vectors), None])
    order, norms = (each[served[tile.by_norm[0] + first]] for each in tile.by_norm)
    buffer = aligned_zeros((_BATCH_USERS * _BATCH_ITEMS,))
    active = np.flatnonzero(user_norms)
    for start in range(0, len(order), _BATCH_ITEMS):
        batch = order[start : start + _BATCH_ITEMS]
        active = active[user_norms[active] * norms[start] >= heaps.scores[active, 0]]
        if not len(active):
            break
        item_vectors = tile.vectors[batch].T
        items = (batch + first).astype(np.int32)
        for at in range(0, len(active), _BATCH_USERS):
            rows = active[at : at + _BATCH_USERS]
            scores = buffer[: len(rows) * len(items)].reshape(len(rows), -1)
            np.dot(users[rows], item_vectors, out=scores)
            _offer_batch(scores, rows, items, boosts, heaps)


def pair_dots(pairs: csr_array, left: Floats, right: Floats) -> Floats:
    """left[row] . right[column] for each entry of `pairs`. Both sides have the same width."""
    left_pieces, pieces = _in_pieces(left)
    dots = np.zeros(pairs.nnz, np.float32)
    _pair_dots(pattern_of(pairs), left_pieces, _in_pieces(right)[0], pieces, dots)
    return dots


def _in_pieces(vectors: Floats) -> tuple[RowArray, int]:
    """Pieces of up to 16 numbers, so that one kernel fits any rank; and how many a vector has."""
    width = math.gcd(vectors.shape[1], 16)
    return as_rows(floats(vectors).reshape(-1, width)), vectors.shape[1] // width


def _norms(rows: Floats) -> Floats:
    return np.sqrt(np.vecdot(rows, rows))


@kernel
def _offer_in_turn(
    user: RowArray, items: RowArray, pieces: int, first: int, order: Integers, norms: Floats,
    reach: Float, boosts: Floats, heaps: Heaps,
) -> None:  # fmt: skip
    """Offer the items in `order` to one user, whose scores are at most `reach` times a norm."""
    for at in range(len(order)):
        if reach * norms[at] < heaps.scores[0, 0]:
            break
        soon = np.int64(order[min(at + _PREFETCH_AHEAD, len(order) - 1)]) * pieces
        row = np.int64(order[at])
        score: Float = np.float32(0)
        for piece in range(pieces):
            prefetch(items, soon + piece)
            score += dot(load(user, piece), load(items, row * pieces + piece))
        if len(boosts):
            score = boosted(score, boosts[first + row])
        if score >= heaps.scores[0, 0]:
            offer(heaps, 0, first + row, score)


@kernel
def _offer_batch(
    scores: Floats, rows: np.ndarray, items: Integers, boosts: Floats, heaps: Heaps
) -> None:
    """Offer (len(rows), len(items)) scores, already multiplied by any boosts, to the heaps."""
    width = len(items)
    best = heaps.scores
    for i in range(len(rows)):
        row = rows[i]
        for first in range(0, width, _CHUNK):
            # This loop vectorises, and most chunks end with it. It would misjudge a boosted
            # negative score, which is not final yet.
            if first + _CHUNK <= width and (best[row, 0] >= 0 or not len(boosts)):
                threshold = best[row, 0]
                reached = False
                for j in range(_CHUNK):
                    reached |= scores[i, np.uint64(first + j)] >= threshold
                if not reached:
                    continue
            for j in range(first, min(first + _CHUNK, width)):
                score = scores[i, np.uint64(j)]
                if score < 0 and len(boosts):  # It was multiplied, and should have been divided.
                    score = score / boosts[items[j]] / boosts[items[j]]
                if score >= best[row, 0]:
                    offer(heaps, row, np.int64(items[j]), score)


@kernel
def _pair_dots(pairs: Pattern, left: RowArray, right: RowArray, pieces: int, dots: Floats) -> None:
    """Fill `dots`, (entries,). Each vector is `pieces` consecutive rows of `left` or `right`."""
    for row in range(len(pairs.starts) - 1):
        for entry in range(pairs.starts[row], pairs.starts[row + 1]):
            for piece in range(pieces):
                left_piece = load(left, row * pieces + piece)
                right_piece = load(right, pairs.columns[entry] * pieces + piece)
                dots[entry] += dot(left_piece, right_piece)
