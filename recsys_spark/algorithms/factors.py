"""What the factorization models share: item vectors are stored, and user vectors are solved for."""

from dataclasses import asdict

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.algorithms.base import Algorithm
from recsys_spark.data.audience import Audience
from recsys_spark.data.dataset import Dataset
from recsys_spark.kernels.arrays import per_entry, unit_rows, where
from recsys_spark.kernels.hashing import id_keys
from recsys_spark.kernels.objective import CONVERGED, Objective, gram
from recsys_spark.runtime.blocks import Blocks
from recsys_spark.runtime.table import Table
from recsys_spark.scorers.dense import Dense
from recsys_spark.scorers.protocol import Scorer
from recsys_spark.state import State

FACTORS = "factors"


class Factorization(Algorithm):
    """A user's vector is the best fit to their history, so new history needs no retraining."""

    def scorer(self, state: State, data: Dataset, users: Audience) -> Scorer:
        objective, items = Objective(**state.facts["objective"]), state.tables[FACTORS]
        matrix = users.signal(self.explicit)
        vectors = half_step(objective, matrix, items, users=True)
        return Dense(vectors.map(objective.for_scoring, matrix), items)

    def item_scorer(self, state: State, data: Dataset, k: int) -> Scorer:
        return by_cosine(state.tables[FACTORS], state.facts["objective"]["rank"])

    def adopt(self, state: State, data: Dataset) -> None:
        if state.trained.all():
            return
        objective, items = Objective(**state.facts["objective"]), state.tables[FACTORS]
        known, bounds, numbers = data.share(state.trained), data.item_bounds, data.numbers
        by_user = data.by_user(self.explicit).parts
        old = by_user.map(lambda matrix, k: where(matrix, k[matrix.indices]), known)
        vectors = half_step(objective, old, items, users=True)
        users = data.user_table(vectors, 4 * objective.width * data.n_users).keep()
        keep = numbers.map(lambda b, k: k[bounds[b] : bounds[b + 1]], known)
        new = data.by_item(self.explicit).parts.map(lambda m, k: where(m, ~per_entry(m, k)), keep)
        solved = half_step(objective, new, users, users=False)
        merged = items.map(lambda was, now, k: np.where(k[:, None], was, now), solved, keep)
        state.tables[FACTORS] = merged.keep()
        census = data.census
        state.trained = state.trained | (
            (census.item_ratings if self.explicit else census.item_users) > 0
        )


def record(state: State, objective: Objective, items: Table) -> None:
    state.tables[FACTORS], state.facts["objective"] = items, asdict(objective)


def half_step(
    objective: Objective,
    matrix: Blocks[csr_array],
    source: Table,
    *,
    users: bool,
    start: Table | None = None,
    steps: int = CONVERGED,
) -> Blocks[np.ndarray]:
    """The vectors of the matrix's rows (users, or items), given those of its columns."""
    square = source.total(gram)

    def solve(block: csr_array, rows: np.ndarray, first: np.ndarray | None = None) -> np.ndarray:
        return objective.solve(block, rows, first, square, users=users, steps=steps)

    return source.join(matrix, solve, *([start.parts] if start else []))


def random_items(objective: Objective, data: Dataset, seed: int, size: float) -> Table:
    """Starting vectors that depend on nothing but the seed and each item's id."""
    bounds = data.item_bounds
    keys = data.numbers.map(lambda b, ids: id_keys(ids[bounds[b] : bounds[b + 1]]), data.catalogue)
    parts = keys.map(lambda each: objective.random(each, seed, size, users=False))
    return Table(parts, bounds, 4 * objective.width * data.n_items)


def by_cosine(items: Table, rank: int) -> Scorer:
    """The cosine between the first `rank` columns of item vectors."""
    directions = items.map(lambda rows: unit_rows(rows[:, :rank])).keep()
    return Dense(directions.parts, directions)
