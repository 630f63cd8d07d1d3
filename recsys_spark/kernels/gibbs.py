"""One side of a factorization machine, fitted by an approximate Gibbs sampler.

A row's vector has a Gaussian prior whose mean is linear in the row's features, so its posterior
mean is an ALS solve. The same solve, with noise added to the ratings and to the prior, gives a draw
from the posterior (Papandreou and Yuille 2010).

This differs from an exact Gibbs sampler as follows.

- That noise is uniform with unit variance, and not Gaussian. A draw is linear in the noise, so this
  keeps the posterior's mean and covariance. It does not keep the posterior's shape: draws are
  bounded and have lighter tails, most of all for a row with few ratings.
- The solve is six conjugate-gradient steps from the last draw, so it is not exact at a high rank.
- The ratings' variance, the prior's covariance and the penalty on the features' weights are point
  estimates, which each sweep updates. Only vectors and weights are drawn, the weights with Gaussian
  noise.

So the samples serve to average predictions. Their spread is not a calibrated uncertainty.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels import arrays
from recsys_spark.kernels.array_types import Floats
from recsys_spark.kernels.dense import pair_dots
from recsys_spark.kernels.hashing import mix, uniform
from recsys_spark.kernels.objective import CONVERGED, Objective, gram

_STEPS = 6
# The estimate of a side's covariance is pulled towards this variance, by one row's worth of
# evidence for each of its columns.
_PRIOR_VARIANCE = 0.02


@dataclass
class Prior:
    """The Gaussian prior of one side's vectors."""

    weights: Floats
    """(features, width): a row's features times this are its prior mean."""
    precision: Floats
    """(width, width): the inverse of the covariance, times the ratings' variance."""

    def means(self, objective: Objective, design: csr_array, users: bool) -> Floats:
        return objective.blank(design.shape[0], users=users) + design @ self.weights


@dataclass
class Drawn:
    vectors: Floats
    """(rows, width)"""
    sums: np.ndarray
    """(width + features + 1, width), to be added up over blocks for `Regression.update`.

    With V the vectors and X the features of the rows that have entries, it is V'V above X'V. For
    sampled items, the last row starts with the ratings' sum of squared errors.
    """


def draw(
    objective: Objective, matrix: csr_array, other_side: Floats, design: csr_array,
    start: Floats | None, other_gram: np.ndarray, prior: Prior, first: int,
    *, users: bool, noise: float, seed: int,
) -> Drawn:  # fmt: skip
    """Draw a vector for each row of a block, given the other side. See `Objective.improve`.

    design: (rows, features).
    first: the index of the block's first row. A row's noise depends only on its index and the seed.
    noise: the variance of a standardised rating's error. With 0, nothing is random, as in ALS.
    """
    prior_rhs = design @ prior.weights @ prior.precision
    perturbed = matrix
    if noise:
        free = objective.free(users)
        row_keys = mix(np.arange(first, first + matrix.shape[0]), seed)
        root = np.linalg.cholesky(noise * prior.precision[np.ix_(free, free)])
        prior_rhs[:, free] += uniform(row_keys, len(free), seed) @ root.T.astype(np.float32)
        # An entry's key is its row's key plus its position in the row.
        entry_keys = arrays.per_entry(matrix, row_keys - matrix.indptr[:-1].astype(np.uint64))
        # They start past the row's own key, which the prior's noise uses.
        entry_keys += np.arange(1, matrix.nnz + 1, dtype=np.uint64)
        errors = uniform(entry_keys, 1, seed)[:, 0] * (noise**0.5 * objective.spread)
        perturbed = arrays.with_values(matrix, matrix.data + errors)
    has_entries = (arrays.lengths(matrix) > 0)[:, None]
    vectors, _ = objective.improve(
        perturbed, other_side, start, other_gram, users=users, steps=_STEPS,
        precision=prior.precision, extra_rhs=prior_rhs * has_entries,
    )  # fmt: skip
    squared_error = np.zeros((1, objective.width))
    if noise and not users:
        residuals = objective.standardise(matrix.data) - pair_dots(matrix, vectors, other_side)
        squared_error[0, 0] = np.square(residuals, dtype=float).sum()
    fitted = vectors * has_entries
    return Drawn(vectors, np.vstack([gram(fitted), design.T @ fitted, squared_error]))


def fold_in(
    objective: Objective, matrix: csr_array, other_side: Floats, design: csr_array,
    grams: np.ndarray, priors: list[Prior], *, users: bool,
) -> Floats:  # fmt: skip
    """Each row's posterior mean under each sample of the other side: (rows, samples * width).

    `other_side` holds its samples side by side, and each has its Gram matrix and its prior. A row
    with no entries gets its prior mean.
    """
    has_entries = (arrays.lengths(matrix) > 0)[:, None]
    matrix, other_side = arrays.referred_rows(matrix, other_side)
    samples = np.hsplit(other_side, len(priors))
    parts = []
    for sample, sample_gram, prior in zip(samples, grams, priors, strict=True):
        means = prior.means(objective, design, users)
        solved, _ = objective.improve(
            matrix, arrays.stack([sample]), means, sample_gram, users=users, steps=CONVERGED,
            precision=prior.precision, extra_rhs=means @ prior.precision,
        )  # fmt: skip
        parts.append(np.where(has_entries, solved, means))
    return np.hstack(parts).astype(np.float32)


class Regression:
    """Learns a side's prior, by a ridge regression of vectors on features (Simm et al. 2017).

    It needs only `Drawn.sums`, so it runs on the driver. It holds the free columns alone.
    """

    def __init__(self, objective: Objective, moments: np.ndarray, users: bool, seed: int) -> None:
        """`moments` is X'X over the rows with entries. The last feature is 1 for every row."""
        self._objective = objective
        self._free = objective.free(users)
        self._rows = moments[-1, -1]
        # In this basis the regression is a division, whatever the penalty.
        self._eigenvalues, self._basis = np.linalg.eigh(moments)
        self._random = np.random.default_rng([seed, users])
        self._penalty = 5.0
        self._covariance = np.eye(len(self._free)) * _PRIOR_VARIANCE * 5
        self._weights = np.zeros((len(moments), len(self._free)))

    def prior(self, noise: float) -> Prior:
        """The prior for `draw` with this `noise`. With 0, its precision is the ridge penalty."""
        width, free = self._objective.width, self._free
        weights = np.zeros((len(self._weights), width), np.float32)
        weights[:, free] = self._weights
        precision = np.zeros((width, width), np.float32)
        if noise:
            precision[np.ix_(free, free)] = noise * np.linalg.inv(self._covariance)
        else:
            precision[free, free] = self._objective.ridge
        return Prior(weights, precision)

    def update(self, sums: np.ndarray, *, sample: bool) -> None:
        """Fit the weights. With `sample`, draw them, and re-estimate the covariance and penalty."""
        width, free = self._objective.width, self._free
        # `cross` is X'V, and it and `weights` are in the eigenbasis.
        cross = self._basis.T @ sums[width:-1, free]
        diagonal = (np.maximum(self._eigenvalues, 0) + self._penalty)[:, None]
        weights = cross / diagonal
        if sample:
            # Drawn per feature, so that the draw does not depend on the choice of eigenvectors.
            normal = self._basis.T @ self._random.normal(size=weights.shape)
            weights += normal @ np.linalg.cholesky(self._covariance).T / diagonal**0.5
            # (V - XW)'(V - XW) + penalty W'W, multiplied out.
            mixed = cross.T @ weights
            scatter = sums[np.ix_(free, free)] - mixed - mixed.T + weights.T @ (diagonal * weights)
            scatter += _PRIOR_VARIANCE * len(free) * np.eye(len(free))
            self._covariance = scatter / (self._rows + len(weights) + len(free))
            squared_norm = np.trace(np.linalg.solve(self._covariance, weights.T @ weights))
            self._penalty = (weights.size + 1) / (squared_norm + 1)
        self._weights = self._basis @ weights


def design(features: csr_array, counts: np.ndarray, typical: float, taste: np.ndarray) -> csr_array:
    """The design matrix of a side's regression, with a row for each user or item.

    Its columns are the `features`; `taste`, a dense summary of the row's history, at length 1; the
    log of the row's count of entries over the `typical` count; and a constant 1.
    """
    activity = np.where(counts > 0, np.log1p(counts) - np.log1p(typical), 0)
    dense = np.column_stack([arrays.unit_rows(taste), activity, np.ones(len(counts))])
    return arrays.side_by_side([features, csr_array(dense.astype(np.float32))])
