"""The least-squares problem of one side of a factorization, given the other side's vectors.

A vector holds `rank` factors, then two bias columns if the model has biases, then zeros up to a
multiple of 16. In the bias columns a user holds (their bias, 1) and an item holds (1, its bias), so
that a plain dot product adds both biases. An argument `users` says which side is meant.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.array_types import Floats
from recsys_spark.kernels.arrays import aligned_zeros, lengths, padded, with_values
from recsys_spark.kernels.dense import pair_dots
from recsys_spark.kernels.hashing import uniform
from recsys_spark.kernels.jit import floats
from recsys_spark.kernels.solve import solve_rows
from recsys_spark.kernels.weighting import inverse

CONVERGED = 50
"""More conjugate-gradient steps than a row needs to reach the solver's tolerance."""
# The preconditioner is made for a row with this many entries.
_TYPICAL_ENTRIES = 50
# Each step of the solver multiplies by two square matrices. Rotating all vectors to their
# eigenbasis avoids that, and pays for up to this many of the other side's vectors per row. It is
# far more once a matrix leaves the level 1 cache.
_WIDTH_IN_CACHE, _GAIN_PAST_CACHE, _GAIN_PER_FURTHER_STEP = 64, 32, 3


@dataclass(frozen=True)
class Objective:
    form: Literal["ratings", "confidence", "matrix"]
    """What the dot products should match.

    ratings: the entries alone, with biases.
    confidence: 0 in every empty cell, and 1 at an entry v with the weight 1 + confidence v.
    matrix: every cell, an empty one being 0.
    """
    rank: int
    ridge: float = 0.0
    ridge_per_entry: float = 0.0
    """A vector's L2 penalty is `ridge`, plus this for each entry of its row."""
    confidence: float = 0.0
    mean: float = 0.0
    spread: float = 1.0
    """Ratings are fitted as (rating - mean) / spread, so that settings carry over to any scale."""
    popularity_factor: bool = False
    """Every user's last factor is 1, so that an item's last factor is its popularity."""

    @property
    def biased(self) -> bool:
        return self.form == "ratings"

    @property
    def width(self) -> int:
        return padded(self.rank + 2 if self.biased else self.rank)

    def free(self, users: bool) -> np.ndarray:
        """The columns that this side learns. The others are constant."""
        columns = list(range(self.rank - 1 if self.popularity_factor and users else self.rank))
        if self.biased:
            columns.append(self._bias_column(users))
        return np.array(columns, int)

    def standardise(self, ratings: np.ndarray) -> np.ndarray:
        return (ratings - np.float32(self.mean)) / np.float32(self.spread)

    def blank(self, count: int, *, users: bool) -> Floats:
        """(count, width) vectors that hold their constant 1s, and zeros elsewhere."""
        vectors = aligned_zeros((count, self.width))
        if self.biased:
            vectors[:, self._bias_column(not users)] = 1
        if self.popularity_factor and users:
            vectors[:, self.rank - 1] = 1
        return vectors

    def items(self, factors: np.ndarray, biases: np.ndarray | float = 0.0) -> Floats:
        """Item vectors from (items, rank) factors, and from biases on the ratings' own scale."""
        vectors = self.blank(len(factors), users=False)
        vectors[:, : self.rank] = factors
        if self.biased:
            vectors[:, self._bias_column(users=False)] = biases / self.spread
        return vectors

    def random(self, keys: np.ndarray, seed: int, size: float, *, users: bool) -> Floats:
        """A vector for each integer key, whose random factors have about the length `size`."""
        vectors = self.blank(len(keys), users=users)
        vectors[:, : self.rank] = uniform(keys, self.rank, 2 * seed + users) * size / self.rank**0.5
        return vectors

    def solve(
        self, matrix: csr_array, other_side: Floats, start: Floats | None, gram: np.ndarray,
        *, users: bool, steps: int, prepared: tuple[Floats, Floats] | None = None,
    ) -> Floats:  # fmt: skip
        """The vectors of `improve`, without the loss."""
        return self.improve(
            matrix, other_side, start, gram, users=users, steps=steps, prepared=prepared
        )[0]

    def improve(
        self,
        matrix: csr_array,
        other_side: Floats,
        start: Floats | None,
        gram: np.ndarray,
        *,
        users: bool,
        steps: int,
        precision: np.ndarray | None = None,
        extra_rhs: np.ndarray | None = None,
        ignore_targets: bool = False,
        prepared: tuple[Floats, Floats] | None = None,
    ) -> tuple[Floats, float]:
        """The (rows, width) vectors of the matrix's rows, and `solve_rows`' loss at `start`.

        other_side: (columns, width), the vectors of the matrix's columns.
        gram: (width, width), Y'Y over all of the other side's vectors Y, in this block or not.
        precision: (width, width), a Gaussian prior's precision, which replaces `ridge`.
        extra_rhs: (rows, width), added to the right-hand side of each row's normal equations. For
            a prior, that is its precision times its mean.
        ignore_targets: makes `extra_rhs` the whole right-hand side.
        prepared: the result of `prepare`, from a caller that has many calls to make.
        """
        counts = lengths(matrix)
        vectors = self.blank(len(counts), users=users)
        weight, target = self.weight_and_target(not ignore_targets)
        if ignore_targets:
            vectors[:] = 0
        if start is not None:
            np.copyto(vectors, start, where=(counts > 0)[:, None])
        common = prepared[0] if prepared else self.common(gram, precision)
        solve = partial(
            solve_rows, self.entries(matrix), weight=weight, target=target, extra_rhs=extra_rhs,
            steps=steps, ridge=self.ridge_per_entry * counts,
        )  # fmt: skip

        can_rotate = not self.biased and precision is None and extra_rhs is None
        gain = _GAIN_PER_FURTHER_STEP * (min(steps, 5) - 1)
        gain = _GAIN_PAST_CACHE if self.width > _WIDTH_IN_CACHE else gain
        if not (can_rotate and len(other_side) < gain * len(vectors)):
            preconditioner = prepared[1] if prepared else self.preconditioner(common, gram, users)
            loss = solve(other_side, vectors, common=common, preconditioner=preconditioner)
            return vectors, loss
        basis, diagonal, preconditioner = self._eigenbasis(self.common(gram), users)
        # A diagonal cannot couple the constant columns to the free ones, so that term changes side.
        coupling = -self.blank(1, users=users) @ common @ basis
        vectors = vectors @ basis
        loss = solve(
            other_side @ basis, vectors, common=diagonal, preconditioner=preconditioner,
            extra_rhs=coupling,
        )  # fmt: skip
        return vectors @ basis.T, loss

    def prepare(
        self, gram: np.ndarray, precision: np.ndarray | None = None, *, users: bool
    ) -> tuple[Floats, Floats]:
        """`common` and the `preconditioner`, which take longer than solving a few rows."""
        common = self.common(gram, precision)
        return floats(common), floats(self.preconditioner(common, gram, users))

    def score_terms(
        self,
        matrix: csr_array,
        other_side: Floats,
        gram: np.ndarray,
        precision: np.ndarray | None,
        prepared: tuple[Floats, Floats],
        recommended: Floats,
    ) -> np.ndarray:
        """What each entry of a block of users adds to that user's score for one item.

        `recommended` is (users, width), and holds that item's vector for each user. The other
        arguments are those of `improve`.
        """
        # A user's vector is inv(A) times a sum over entries, so each entry meets inv(A) @ item.
        responses, _ = self.improve(
            matrix, other_side, None, gram, users=True, steps=CONVERGED, precision=precision,
            extra_rhs=recommended, ignore_targets=True, prepared=prepared,
        )  # fmt: skip
        values = self.entries(matrix).data
        weights, targets = (base + slope * values for base, slope in self.weight_and_target())
        # An item's bias or popularity meets a user's constant 1, and explains part of the target.
        explained = (other_side @ self.blank(1, users=True)[0])[matrix.indices]
        return (targets - weights * explained) * pair_dots(matrix, responses, other_side)

    def on_scale(self, users: Floats) -> Floats:
        """User vectors whose dot products with items are on the ratings' own scale."""
        if self.biased:
            users = users * np.float32(self.spread)
            users[:, self._bias_column(users=True)] += self.mean
        return users

    def for_scoring(self, users: Floats, matrix: csr_array) -> Floats:
        """`on_scale`, with a zero vector for a user whose row of `matrix` is empty."""
        return self.on_scale(users) * (lengths(matrix) > 0)[:, None]

    def entries(self, matrix: csr_array) -> csr_array:
        """The matrix with the values that the solver fits."""
        return with_values(matrix, self.standardise(matrix.data)) if self.biased else matrix

    def common(self, gram: np.ndarray, precision: np.ndarray | None = None) -> np.ndarray:
        """The part of the normal matrix that all rows share. The arguments are as in `improve`."""
        prior = self.ridge * np.eye(self.width) if precision is None else precision
        return prior if self.biased else gram + prior

    def weight_and_target(
        self, with_targets: bool = True
    ) -> tuple[tuple[float, float], tuple[float, float]]:
        """The `weight` and the `target` of `solve_rows`.

        Without biases, the Gram matrix already gives every cell the weight 1.
        """
        weight = (1.0, 0.0) if self.biased else (0.0, self.confidence)
        target = (1.0, self.confidence) if self.form == "confidence" else (0.0, 1.0)
        return weight, target if with_targets else (0.0, 0.0)

    def preconditioner(self, common: np.ndarray, gram: np.ndarray, users: bool) -> np.ndarray:
        """The inverse of a typical row's normal matrix in the free columns, and zeros elsewhere."""
        typical = common
        if self.biased:
            # The other side holds 1 in this side's bias column, so this cell counts its vectors.
            count = gram[self._bias_column(users), self._bias_column(users)]
            typical = common + _TYPICAL_ENTRIES * gram / max(count, 1)
        typical = typical + _TYPICAL_ENTRIES * self.ridge_per_entry * np.eye(self.width)
        free = np.ix_(self.free(users), self.free(users))
        preconditioner = np.zeros((self.width, self.width))
        preconditioner[free] = np.linalg.pinv(typical[free], 1e-9, hermitian=True)
        return preconditioner

    def _bias_column(self, users: bool) -> int:
        return self.rank if users else self.rank + 1

    def _eigenbasis(self, common: np.ndarray, users: bool) -> tuple[Floats, np.ndarray, Floats]:
        """A rotation of the free columns, and in it the diagonal `common` and preconditioner."""
        free = self.free(users)
        basis = np.eye(self.width, dtype=np.float32)
        diagonal, typical = np.zeros((2, 1, self.width))
        diagonal[0, free], basis[np.ix_(free, free)] = np.linalg.eigh(common[np.ix_(free, free)])
        typical[0, free] = diagonal[0, free] + _TYPICAL_ENTRIES * self.ridge_per_entry
        return basis, diagonal, inverse(typical * (typical > 1e-9 * typical.max()))


def gram(vectors: Floats) -> np.ndarray:
    """Y'Y in float64. It is summed over batches that are small enough to be precise in float32."""
    total = np.zeros((vectors.shape[1], vectors.shape[1]))
    for first in range(0, len(vectors), 4096):
        batch = vectors[first : first + 4096]
        total += batch.T @ batch
    return total
