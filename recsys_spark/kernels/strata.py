"""Stratified SGD (Gemulla et al. 2011): what one stratum of users holds, and does in a round.

With s strata, user u belongs to stratum u % s and item i to group i % 2s. In a round each stratum
holds one even and one odd group, and no two hold the same, so all updates are true SGD. The odd
groups shift by one each epoch, so that a ranking loss meets other items as negatives.
One stratum has a single group.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels import arrays
from recsys_spark.kernels.hashing import mix
from recsys_spark.kernels.objective import Objective
from recsys_spark.kernels.sgd import Side, descend

Cell = tuple[csr_array, csr_array]
"""A stratum's training and validation entries in one group of items."""


@dataclass
class Stratum:
    users: Side
    groups: dict[int, Side]
    losses: np.ndarray
    """The last round's summed training loss, its entries, and the same two for validation."""


@dataclass(frozen=True)
class Schedule:
    strata: int
    objective: Objective
    pairwise: bool
    rate: float
    validation: float
    seed: int

    @property
    def groups(self) -> int:
        return 2 * self.strata if self.strata > 1 else 1

    def offsets(self, epoch: int, turn: int) -> list[int]:
        """In this round, stratum b holds the group (2b + offset) % groups for each offset."""
        return [2 * turn, (2 * (turn + epoch) + 1) % self.groups][: self.groups]

    def holder(self, group: int, offsets: list[int]) -> int:
        return (group - offsets[group % 2]) % self.groups // 2

    def side(self, vectors: np.ndarray, counts: np.ndarray) -> Side:
        """Spreads each vector's constant penalty over its entries."""
        penalties = self.objective.ridge_per_entry + self.objective.ridge / np.maximum(counts, 1)
        return Side(vectors, penalties.astype(np.float32))

    def deal(self, block: csr_array, first: int) -> Iterator[tuple[int, tuple[int, csr_array]]]:
        """A block of users that starts at index `first`, as a piece for each stratum."""
        for stratum in range(self.strata):
            yield stratum, (first, block[(stratum - first) % self.strata :: self.strata])

    def cell(self, rows: csr_array, stratum: int, offset: int) -> Cell:
        group = (2 * stratum + offset) % self.groups
        rows = rows[:, group :: self.groups] if self.groups > 1 else rows
        rows = arrays.with_values(rows, self.objective.standardise(rows.data))
        held = np.zeros(rows.nnz, bool)
        if self.validation:
            users = arrays.per_entry(rows, np.arange(rows.shape[0]) * self.strata + stratum)
            pairs = (users << 32) + rows.indices * self.groups + group
            held = mix(pairs, self.seed) / 2.0**64 < self.validation
        return arrays.where(rows, ~held), arrays.where(rows, held)

    def run(self, users: Side, groups: dict[int, Side], cells: list[Cell], seed: int) -> Stratum:
        """One round. `groups` and `cells` are in the order of the round's offsets."""
        sides = list(groups.values())
        items = Side(
            arrays.stack([side.vectors for side in sides]),
            np.concatenate([side.penalties for side in sides]),
        )
        users = Side(np.require(users.vectors, requirements="W"), users.penalties)
        train, valid = (arrays.side_by_side(list(each)) for each in zip(*cells, strict=True))
        rank, pairwise = self.objective.rank, self.pairwise
        trained = descend(train, users, items, rank, self.rate, seed, pairwise=pairwise)
        checked = valid.nnz and descend(valid, users, items, rank, 0, self.seed, pairwise=pairwise)
        moved = np.split(items.vectors, [len(sides[0].vectors)])
        after = {
            g: Side(v, old.penalties) for (g, old), v in zip(groups.items(), moved, strict=False)
        }
        return Stratum(users, after, np.array([trained, train.nnz, checked, valid.nnz]))
