"""Finds the reason for a recommendation: the history's item that adds most to its score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.array_types import Csr, Floats, Integers, Pattern
from recsys_spark.kernels.arrays import (
    entry_rows,
    lengths,
    per_entry,
    referred_rows,
    row_maxima,
    stack,
    values_at,
    where,
    with_values,
)
from recsys_spark.kernels.jit import arrays_of, find_entry, kernel, pattern_of
from recsys_spark.kernels.objective import Objective


def strongest_reasons(pairs: csr_array, influence: csr_array, liked: csr_array) -> Integers:
    """For each pair (u, j), the i with the largest positive liked[u, i] influence[j, i], or -1."""
    reasons = np.full(pairs.nnz, -1, np.int32)
    _strongest(pattern_of(pairs), arrays_of(influence), arrays_of(liked), reasons)
    return reasons


@kernel
def _strongest(pairs: Pattern, influence: Csr, liked: Csr, reasons: Integers) -> None:
    for user in range(len(pairs.starts) - 1):
        for pair in range(pairs.starts[user], pairs.starts[user + 1]):
            item = pairs.columns[pair]
            strongest = 0.0
            for entry in range(influence.starts[item], influence.starts[item + 1]):
                at = find_entry(liked.starts, liked.columns, user, influence.columns[entry])
                if at >= 0 and liked.values[at] * influence.values[entry] > strongest:
                    strongest = liked.values[at] * influence.values[entry]
                    reasons[pair] = influence.columns[entry]


@dataclass
class FoldIn:
    """The least-squares problem that gives a user's vector from the vectors of their items.

    A model that averages several samples has their vectors side by side, and a Gram matrix and a
    prior's precision for each.
    """

    objective: Objective
    grams: Sequence[np.ndarray]
    precisions: Sequence[np.ndarray | None] = (None,)

    @cached_property
    def prepared(self) -> list[tuple[Floats, Floats]]:
        samples = zip(self.grams, self.precisions, strict=True)
        return [self.objective.prepare(*each, users=True) for each in samples]


def fold_in_reasons(
    joined: csr_array,
    vectors: Floats,
    recommended: tuple[csr_array, Floats],
    history: csr_array,
    pairs: csr_array,
    liked: csr_array,
    fold_in: FoldIn,
    least_taste: float,
) -> Integers:
    """For each pair (u, j), the liked item other than j that adds most to its score, or -1.

    A user's vector is linear in the entries of `history`, so a score is a sum of one term for each
    (Hu, Koren and Volinsky 2008, section 5).

    joined, vectors: `history` with its columns renumbered to rows of `vectors`, the items' vectors.
    recommended: the same two things for `pairs`.
    history, pairs, liked: (users, items).
    least_taste: an item gets no reason if the columns that users learn make up less than this share
        of its vector's length, since it is then recommended for its popularity.
    """
    objective = fold_in.objective
    joined_pairs, pair_vectors = recommended
    joined, vectors = referred_rows(joined, vectors)
    samples = [stack([sample]) for sample in np.hsplit(vectors, len(fold_in.grams))]
    is_liked = values_at(liked, history) > 0
    entry_users = entry_rows(history)
    reasons = np.full(pairs.nnz, -1, np.int32)
    # Each pass explains one pair of every user, which takes one solve for each sample.
    for position in range(lengths(pairs).max(initial=0)):
        users = np.flatnonzero(lengths(pairs) > position)
        entries = pairs.indptr[users] + position
        items = np.full(pairs.shape[0], -1)
        items[users] = pairs.indices[entries]
        item_vectors = np.zeros((pairs.shape[0], vectors.shape[1]), np.float32)
        item_vectors[users] = pair_vectors[joined_pairs.indices[entries]]
        taste = np.linalg.norm(item_vectors[:, objective.free(users=True)], axis=1)
        item_vectors[taste < least_taste * np.linalg.norm(item_vectors, axis=1)] = 0
        item_samples = np.hsplit(item_vectors, len(samples))
        by_sample = zip(
            samples, fold_in.grams, fold_in.precisions, fold_in.prepared, item_samples, strict=True
        )
        terms = np.sum([objective.score_terms(joined, *each) for each in by_sample], axis=0)
        terms *= is_liked & (history.indices != items[entry_users])
        reasons[entries] = _largest_columns(with_values(history, terms))[users]
    return reasons


def _largest_columns(matrix: csr_array) -> Integers:
    """The column of each row's largest value if that is positive, or else -1."""
    positive = where(matrix, matrix.data > 0)
    filled = lengths(positive) > 0
    best = where(positive, positive.data == per_entry(positive, row_maxima(positive)))
    columns = np.full(matrix.shape[0], -1, np.int32)
    columns[filled] = best.indices[best.indptr[:-1][filled]]
    return columns
