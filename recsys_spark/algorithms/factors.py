"""What the factorization models share: item vectors are stored, and user vectors are solved for."""

from collections.abc import Callable
from dataclasses import asdict
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark import heuristics
from recsys_spark.algorithms.recency import HistoryModel
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.explainers import Explainer, by_fold_in
from recsys_spark.block_scoring.products import Scorers, dense_scorers
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import unit_rows, where
from recsys_spark.kernels.hashing import id_keys
from recsys_spark.kernels.objective import CONVERGED, Objective, gram
from recsys_spark.kernels.reasons import FoldIn

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

FACTORS = "factors"
# An item gets no reason if under this share of its vector is outside the popularity factor.
_LEAST_TASTE = 0.05


class Factorization(HistoryModel):
    """A model with a vector per item, whose direction says what the item is like.

    A user's vector is the best fit to their history, so new history needs no retraining.
    """

    def matrix(self, users: UserBlocks) -> Blocks[csr_array]:
        """Users by items: what a user's vector is fitted to."""
        return users.feedback(self.explicit)

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        return fold_in_scorer(objective_of(state), self.matrix(users), state.matrices[FACTORS])

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        # Biases say nothing of what an item is like. A row of `fm` holds several sampled vectors.
        rank, width = state.facts["rank"], objective_of(state).width
        directions = state.matrices[FACTORS].map(
            lambda rows: unit_rows(rows * (np.arange(rows.shape[1]) % width < rank))
        )
        kept = directions.materialize()
        return dense_scorers(kept.parts, kept)

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        fold_in = self.user_problem(state)
        least_taste = _LEAST_TASTE if fold_in.objective.popularity_factor else 0.0
        items = state.matrices[FACTORS]
        return by_fold_in(self.matrix(users), items, data.broadcast(fold_in), least_taste)

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        """Solve for users from the items that the model knows, then for the other items."""
        if state.trained.all():
            return
        trained, pairs = data.broadcast(state.trained), self.matrix(data.everyone)
        on_old = pairs.map(lambda matrix, old: where(matrix, old[matrix.indices]), trained)
        on_new = pairs.map(lambda matrix, old: where(matrix, ~old[matrix.indices]), trained)
        users = self.solve_users(state, data, data.everyone, on_old)
        user_bytes = state.matrices[FACTORS].size // data.n_items * data.n_users
        by_item = data.user_matrix(on_new).transpose(data.item_bounds).parts
        vectors = data.user_matrix(users, user_bytes).materialize()
        add_items(state, data, *self.solve_items(state, data, by_item, vectors))

    def user_problem(self, state: TrainedState) -> FoldIn:
        """The least-squares problem that `solve_users` solves."""
        return FoldIn(objective_of(state), [state.matrices[FACTORS].total(gram)])

    def solve_users(
        self, state: TrainedState, data: Dataset, users: UserBlocks, pairs: Blocks[csr_array]
    ) -> Blocks[np.ndarray]:
        """The vectors of `users`, given their `pairs` and the item vectors."""
        return fold_in(objective_of(state), pairs, state.matrices[FACTORS], users=True)

    def solve_items(
        self, state: TrainedState, data: Dataset, pairs: Blocks[csr_array], users: RowBlockMatrix
    ) -> tuple[Blocks[np.ndarray], np.ndarray]:
        """The items' vectors from their `pairs`, and whether each item had data to fit."""
        return fold_in(objective_of(state), pairs, users, users=False), self.active(data)


def objective_of(state: TrainedState) -> Objective:
    return Objective(**state.facts["objective"])


def fold_in(
    objective: Objective, pairs: Blocks[csr_array], other_side: RowBlockMatrix, *, users: bool
) -> Blocks[np.ndarray]:
    """The vectors of the rows of `pairs`, which are users or items, given those of its columns."""
    square = other_side.total(gram)
    prepared = objective.prepare(square, users=users)

    def solve(block: csr_array, vectors: np.ndarray) -> np.ndarray:
        return objective.solve(
            block, vectors, None, square, users=users, steps=CONVERGED, prepared=prepared
        )

    return other_side.join(pairs, solve)


def fold_in_scorer(
    objective: Objective, pairs: Blocks[csr_array], items: RowBlockMatrix
) -> Scorers:
    vectors = fold_in(objective, pairs, items, users=True)
    return dense_scorers(vectors.map(objective.for_scoring, pairs), items)


def half_step(
    objective: Objective,
    data: Dataset,
    pairs: RowBlockMatrix,
    other_side: RowBlockMatrix,
    update: Callable[..., tuple[np.ndarray, Any]],
    *inputs: Any,
    users: bool,
    checkpoint: bool,
    for_join: bool = True,
) -> tuple[RowBlockMatrix, Any]:
    """One half of an alternating iteration: new vectors for all users, or for all items.

    `update(pairs, the other side's vectors, *inputs)` runs on each block. It returns the block's
    vectors and a statistic such as its loss, whose sum over the blocks comes back too.
    `checkpoint` and `for_join` are as in `RowBlockMatrix.materialize`.
    """
    updated, statistics = other_side.join(pairs.parts, update, *inputs).observe(itemgetter(1))
    vectors = vectors_matrix(objective, updated.map(itemgetter(0)), data, users)
    kept = vectors.materialize(checkpoint=checkpoint, total=gram, for_join=for_join)
    return kept, sum(statistics())


def add_items(
    state: TrainedState, data: Dataset, vectors: Blocks[np.ndarray], usable: np.ndarray
) -> None:
    """Give each item that has no vector yet its row of `vectors`, where that is `usable`."""

    def merge(old: np.ndarray, new: np.ndarray, has_old: np.ndarray, use: np.ndarray) -> np.ndarray:
        return np.where(has_old[:, None], old, new * use[:, None]).astype(np.float32)

    flags = data.per_item(state.trained), data.per_item(usable)
    merged = state.matrices[FACTORS].map(merge, vectors, *flags)
    state.matrices[FACTORS] = merged.materialize(checkpoint=True)
    state.trained = state.trained | usable


def record(
    state: TrainedState,
    data: Dataset,
    objective: Objective,
    items: RowBlockMatrix,
    rank: int | None = None,
) -> None:
    """Store item vectors. Their first `rank` columns say what the item is like."""
    state.matrices[FACTORS] = only_trained(items, state.trained, data)
    rank = rank or objective.rank - objective.popularity_factor
    state.facts |= {"rank": rank, "objective": asdict(objective)}


def only_trained(items: RowBlockMatrix, trained: np.ndarray, data: Dataset) -> RowBlockMatrix:
    """Zero the vectors of untrained items, which keeps their random values out of every list."""
    if trained.all():
        return items
    return items.map(lambda rows, known: rows * known[:, None], data.per_item(trained)).materialize(
        checkpoint=True
    )


def vectors_matrix(
    objective: Objective, parts: Blocks[np.ndarray], data: Dataset, users: bool
) -> RowBlockMatrix:
    """Blocks of user or item vectors as one matrix, if a task can hold three copies of a block."""
    bounds = data.user_bounds if users else data.item_bounds
    size = 3 * 4 * objective.width * int(np.diff(bounds).max())
    data.workspace.require(size, f"Vectors of rank {objective.rank}", parts.count)
    return RowBlockMatrix(parts, bounds, 4 * objective.width * int(bounds[-1]))


def random_items(objective: Objective, data: Dataset, seed: int, size: float) -> RowBlockMatrix:
    """Starting vectors that depend on nothing but the seed and each item's id."""
    bounds = data.item_bounds
    keys = data.numbers.map(lambda b, ids: id_keys(ids[bounds[b] : bounds[b + 1]]), data.catalogue)
    parts = keys.map(lambda each: objective.random(each, seed, size, users=False))
    return vectors_matrix(objective, parts, data, users=False)


def rating_objective(data: Dataset, rank: int, ridge: float, per_entry: float) -> Objective:
    """Squared error on standardised ratings, with biases."""
    mean, spread = data.stats.rating_mean, data.stats.rating_spread
    return Objective("ratings", rank, ridge, per_entry, mean=mean, spread=spread)


def implicit_objective(
    data: Dataset, rank: int, strength: float = 1.0, alpha: float | None = None
) -> Objective:
    """Weighted least squares on interest, with `strength` times the penalty that suits the data.

    Half of the penalty is constant, and a part grows with a row's entries (Rendle et al. 2022).
    """
    stats = data.stats
    alpha = alpha or heuristics.als_alpha(stats.density)
    noise, pattern = heuristics.noise_level(*stats.shape), heuristics.pattern_level(*stats.shape)
    penalty = strength * heuristics.als_penalty(noise, pattern, alpha)
    confidence = alpha * stats.interests / stats.interest_sum
    return Objective("confidence", rank, penalty / 2, penalty / 4 / pattern, confidence)
