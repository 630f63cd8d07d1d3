"""The features that a factorization machine sees: the side tables', and a summary of histories."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.algorithms.state import TrainedState
from recsys_spark.algorithms.svd import decompose
from recsys_spark.dataset.feature_matrices import describe
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels import arrays, gibbs
from recsys_spark.kernels.weighting import inverse, ones
from recsys_spark.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

MAX_FEATURES = 2000
"""Each side keeps this many of its commonest features, since the driver regresses on them."""

Design = tuple[Blocks[csr_array], Blocks[np.ndarray]]
"""The design matrix, of users or items by features; and whether a side table describes each."""


def learn(
    state: TrainedState, data: Dataset, explicit: bool, history: int, seed: int
) -> dict[str, Blocks[csr_array]]:
    """Store what is needed to encode features later, and return each side's design matrix.

    For ratings, `history` of the features are a user's or an item's place in an SVD of who rated
    what. The matrix "tastes" stores the items' places.
    """
    for side, users in ("user", data.everyone), ("item", None):
        state.arrays |= describe(data, users).vocabulary(MAX_FEATURES).to_arrays(side)
    counts = data.stats.item_ratings if explicit else data.stats.item_users
    state.facts["typical_counts"] = [
        float(counts.sum() / n) for n in (data.n_users, np.count_nonzero(counts))
    ]
    state.matrices["tastes"] = data.item_matrix(np.zeros((data.n_items, 1)))
    if explicit and history:
        damping = inverse(counts, 0.25)

        def normalised(ratings: csr_array, per_item: np.ndarray) -> csr_array:
            damped = arrays.with_values(ratings, per_item[ratings.indices])
            return arrays.scaled_rows(damped, inverse(arrays.lengths(ratings), 0.5))

        matrix = data.by_user(explicit).map(normalised, data.broadcast(damping)).cache()
        directions = decompose(matrix, data, history, 4, seed)[1]
        tastes = directions.map(
            lambda rows, d: rows[:, :history] * d[:, None], data.per_item(damping)
        )
        state.matrices["tastes"] = tastes.materialize(checkpoint=True)
    user_design, _ = of_users(state, data, data.everyone, data.by_user(explicit).parts)
    item_design, _ = of_items(state, data, explicit)
    return {"user": user_design.cache(), "item": item_design.cache()}


def of_users(
    state: TrainedState, data: Dataset, users: UserBlocks, matrix: Blocks[csr_array]
) -> Design:
    features = describe(data, users).matrix(Vocabulary.from_arrays(state.arrays, "user"))
    tastes = state.matrices["tastes"].join(matrix, lambda entries, rows: ones(entries) @ rows)
    return _design(
        features, matrix.map(arrays.lengths), state.facts["typical_counts"][0], tastes, data
    )


def of_items(state: TrainedState, data: Dataset, explicit: bool) -> Design:
    features = describe(data).matrix(Vocabulary.from_arrays(state.arrays, "item"))
    counts = data.per_item(data.stats.item_ratings if explicit else data.stats.item_users)
    return _design(
        features, counts, state.facts["typical_counts"][1], state.matrices["tastes"].parts, data
    )


def moments(design: Blocks[csr_array], side: RowBlockMatrix) -> np.ndarray:
    """X'X for the design matrix X, over the users or items that have interactions."""

    def square(features: csr_array, matrix: csr_array) -> np.ndarray:
        active = features[np.flatnonzero(arrays.lengths(matrix))].astype(float)
        return np.asarray((active.T @ active).toarray())

    return design.map(square, side.parts).reduce(np.add)


def _design(
    features: Blocks[csr_array],
    counts: Blocks[np.ndarray],
    typical: float,
    tastes: Blocks[np.ndarray],
    data: Dataset,
) -> Design:
    design = features.map(gibbs.design, counts, data.broadcast(typical), tastes)
    return design, features.map(lambda matrix: arrays.lengths(matrix) > 0)
