"""Truncated SVD by subspace iteration (Halko et al. 2011), used as in Cremonesi et al. 2010."""

import logging
import operator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark import heuristics
from recsys_spark.algorithms import factors
from recsys_spark.algorithms.base import Iterations, Rank
from recsys_spark.algorithms.factors import FACTORS
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.explainers import Explainer, by_fold_in
from recsys_spark.block_scoring.products import Scorers, dense_scorers
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import column_sums, lengths, scaled_rows, with_values
from recsys_spark.kernels.objective import Objective, gram
from recsys_spark.kernels.reasons import FoldIn
from recsys_spark.kernels.weighting import inverse
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_DISCOUNTS = "discounts"
_AUTOMATIC_RANK, _SPARE = 128, 16
# Below this share of the largest, a singular value is float32 rounding.
_NEGLIGIBLE = 1e-3
log = logging.getLogger(__name__)


class SVD(factors.Factorization):
    """The best low-rank form of the matrix whose empty cells are 0: of the ratings as they are or,
    to predict ratings, of what the biases leave. `facts["singular_values"]` lists its values."""

    name = "svd"

    rank: Annotated[Rank | None, Search(4, 512)] = None
    """How many singular values to keep. By default, those that stand out from noise, up to 128.
    With `normalization`, the default is one for every 64 items or users, from 16 to 400."""
    normalization: Annotated[
        float | None, Search(choices=(0.0, 0.25, 0.5), feedback="implicit")
    ] = Field(None, ge=0, le=1)
    """To rank, divide each cell by this power of its user's and its item's numbers of pairs, and
    scale the scores back by the item's. The default is 0.5 for sparse data, and otherwise 0."""
    iterations: Iterations = 8
    """Passes over the matrix. More make the smallest values that are kept more exact."""

    def matrix(self, users: UserBlocks) -> Blocks[csr_array]:
        if self.explicit:
            return users.ratings
        transform = users.transform
        return users.histories.map(lambda history: history.interest(transform, raw_ratings=True))

    def train(self, state: TrainedState, data: Dataset) -> None:
        power = self.normalization
        if power is None:
            power = 0.0 if self.explicit else heuristics.svd_normalization(*data.stats.shape)
        if power and not self.explicit:
            return self._train_normalised(state, data, power)
        matrix = self.matrix(data.everyone)
        if state.baseline:
            matrix = matrix.map(lambda m, b: b.residuals(m), data.broadcast(state.baseline))
        by_user = data.user_matrix(matrix).cache()
        values, directions = decompose(
            by_user, data, self.rank or _AUTOMATIC_RANK, self.iterations, self.seed
        )
        rank = self.rank or _above_noise(values, by_user, data)
        values = values[:rank]
        objective = Objective("matrix", len(values))
        scale, biases = np.ones(len(values)), np.zeros(data.n_items)
        if state.baseline:
            # Lengths like those that ALS reaches, so that its penalty suits the users' vectors.
            objective = factors.rating_objective(data, len(values), 8, 0.04)
            scale, biases = (values / objective.spread) ** 0.5, state.baseline.items
        parts = directions.parts.map(
            lambda rows, b: objective.items(rows[:, : len(scale)] * scale, b), data.per_item(biases)
        )
        items = factors.vectors_matrix(objective, parts, data, users=False).materialize(
            checkpoint=True
        )
        factors.record(state, data, objective, items)
        state.facts["singular_values"] = values.tolist()

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        if _DISCOUNTS not in state.matrices:
            return super().scorer(state, data, users)
        vectors = state.matrices[FACTORS].join(_discounted(state, users.interest), operator.matmul)
        return dense_scorers(vectors, state.matrices[FACTORS])

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        if _DISCOUNTS not in state.matrices:
            return super().explainer(state, data, users)
        objective = factors.objective_of(state)
        projection = data.broadcast(FoldIn(objective, [np.eye(objective.width)]))
        return by_fold_in(_discounted(state, users.interest), state.matrices[FACTORS], projection)

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        if _DISCOUNTS not in state.matrices:
            return super().fold_in_items(state, data)
        if state.trained.all():
            return
        # A right singular vector is A'A times itself, over its squared singular value.
        power, items = 2 * state.facts["normalization"], state.matrices[FACTORS]
        squares = np.ones(factors.objective_of(state).width, np.float32)
        squares[: state.facts["rank"]] = np.square(state.facts["singular_values"])
        by_user = data.by_user(explicit=False).parts
        users = items.join(_discounted(state, by_user), operator.matmul).map(
            lambda rows, pairs: rows * inverse(lengths(pairs), power)[:, None] / squares, by_user
        )
        vectors = data.user_matrix(users, 4 * len(squares) * data.n_users).materialize()
        state.matrices[_DISCOUNTS] = (
            state.matrices[_DISCOUNTS]
            .map(
                lambda old, new: np.where(old > 0, old, new[:, None]),
                data.per_item(inverse(data.stats.item_users, power)),
            )
            .materialize()
        )
        new = vectors.join(data.by_item(explicit=False).parts, operator.matmul)
        factors.add_items(state, data, new, self.active(data))

    def _train_normalised(self, state: TrainedState, data: Dataset, power: float) -> None:
        """With D the items' degrees to this power, a user's scores are x D^-1 V V' D.

        That is x D^-2 W W' for W = D V, so W is stored, and the discounts D^-2 beside it.
        """
        degrees = data.stats.item_users

        def normalised(matrix: csr_array, per_item: np.ndarray) -> csr_array:
            by_item = with_values(matrix, matrix.data * per_item[matrix.indices])
            return scaled_rows(by_item, inverse(lengths(matrix), power))

        matrix = data.by_user(explicit=False).map(
            normalised, data.broadcast(inverse(degrees, power))
        )
        rank = self.rank or heuristics.normalised_svd_rank(*data.stats.shape)
        values, directions = decompose(matrix.cache(), data, rank, self.iterations, self.seed)
        objective = Objective("matrix", min(rank, len(values)))
        parts = directions.parts.map(
            lambda rows, d: objective.items(rows[:, :rank] * d[:, None], 0 * d),
            data.per_item(degrees**power),
        )
        items = factors.vectors_matrix(objective, parts, data, users=False)
        factors.record(state, data, objective, items.materialize(checkpoint=True))
        state.matrices[_DISCOUNTS] = data.item_matrix(inverse(degrees, 2 * power)[:, None])
        state.facts |= {"singular_values": values[:rank].tolist(), "normalization": power}


def _discounted(state: TrainedState, interest: Blocks[csr_array]) -> Blocks[csr_array]:
    discounts = state.matrices[_DISCOUNTS].everywhere(interest.count)
    return interest.map(lambda m, d: with_values(m, m.data * d[m.indices, 0]), discounts)


def decompose(
    rows: RowBlockMatrix, data: Dataset, rank: int, iterations: int, seed: int
) -> tuple[np.ndarray, RowBlockMatrix]:
    """Singular values, falling, and the right singular vectors of users or items by items."""
    wide = Objective("matrix", rank + _SPARE)
    transposed = rows.transpose(data.item_bounds).cache()
    basis = factors.random_items(replace(wide, rank=wide.width), data, seed, 1.0).materialize()
    for iteration in range(1, iterations + 1):
        log.info("iteration %d of %d", iteration, iterations)
        # With U orthonormal, the singular values and vectors of A'U approach those of A.
        for matrix in rows, transposed:
            parts = basis.join(matrix.parts, operator.matmul)
            product = factors.vectors_matrix(wide, parts, data, matrix.bounds is data.user_bounds)
            values, basis = _orthonormal(product.materialize(checkpoint=iteration % 4 == 0))
    return values, basis


def _orthonormal(tall: RowBlockMatrix) -> tuple[np.ndarray, RowBlockMatrix]:
    """The singular values and left singular vectors of a tall matrix, from its Gram matrix."""
    squares, vectors = np.linalg.eigh(tall.total(lambda rows: gram(rows.astype(np.float64))))
    values, vectors = np.sqrt(np.maximum(squares[::-1], 0)), vectors[:, ::-1]
    # Rounding can flip an eigenvector, so each is turned to have its largest entry positive.
    vectors = vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(len(vectors))])
    kept = max(1, np.count_nonzero(values > _NEGLIGIBLE * values[0]))
    turn = (vectors[:, :kept] / np.maximum(values[:kept], 1e-30)).astype(np.float32)
    return values[:kept], tall.rowwise(lambda rows: rows @ turn)


def _above_noise(values: np.ndarray, matrix: RowBlockMatrix, data: Dataset) -> int:
    def sums(block: csr_array) -> np.ndarray:
        return np.append(column_sums(block), np.square(block.data, dtype=float).sum())

    # The matrix also holds dislikes, so its shape is not that of the data's interest.
    entries_per_item, (squares,) = np.split(matrix.total(sums, data.n_items + 1), [-1])
    entries = int(entries_per_item.sum())
    shape = entries, data.n_users, int(np.count_nonzero(entries_per_item))
    noise, pattern = heuristics.noise_level(*shape), heuristics.pattern_level(*shape)
    rank = heuristics.svd_rank(values, (squares / entries) ** 0.5, noise, pattern)
    return min(rank, _AUTOMATIC_RANK)
