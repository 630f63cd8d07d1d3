"""Updates item vectors in ALS from sums over the blocks of users, whose vectors then stay put.

An item's least-squares problem involves its users only through sums over them. So there are two
ways to solve it. Its users' vectors can go to the item's task, or its vector can go to the users'
tasks, which send back their parts of the sums. The second way moves less for a popular item, and
spreads its work over all blocks. Both give the same vector, up to rounding.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.broadcast import Broadcast
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.engine.sums import summed
from recsys_spark.kernels.arrays import where
from recsys_spark.kernels.objective import Objective, gram
from recsys_spark.kernels.solve_by_sums import curvatures, descend, error_sums

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset


@dataclass
class SummedItems:
    """The items that are solved from sums, and the pairs of both kinds of item."""

    indices: np.ndarray
    counts: np.ndarray
    """The number of pairs of each of these items."""
    by_user: Blocks[csr_array]
    """Users by these items."""
    others: RowBlockMatrix | None
    """All items by users, with these items' rows left empty. None if no item is left."""

    @staticmethod
    def of(data: Dataset, objective: Objective, steps: int) -> SummedItems:
        key = f"summed items {objective.biased} {objective.width} {steps}"
        if key not in data.derived:
            data.derived[key] = _split(data, objective, steps)
        return data.derived[key]

    def improve(
        self, objective: Objective, users: RowBlockMatrix, start: np.ndarray, steps: int
    ) -> tuple[np.ndarray, float]:
        """As `Objective.improve` for these items, whose vectors are on the driver."""
        workspace, losses = users.workspace, []

        def errors(vectors: np.ndarray, with_targets: bool) -> np.ndarray:
            weight, target = objective.weight_and_target(with_targets)
            found, loss = self.by_user.map(
                lambda m, x, y: error_sums(objective.entries(m), x, y, weight, target),
                users.parts,
                Broadcast(workspace, vectors),
            ).observe(lambda result: result[1])
            total = summed(found.map(lambda result: result[0]), vectors.shape, np.float32)
            losses.append(sum(loss()))
            return total

        def curvature(directions: np.ndarray) -> np.ndarray:
            weight, _ = objective.weight_and_target()
            found = self.by_user.map(
                lambda m, x, d: curvatures(m, x, d, weight),
                users.parts,
                Broadcast(workspace, directions),
            )
            return summed(found, (len(directions),), np.float32)

        square = users.total(gram)
        common = objective.common(square)
        vectors = objective.blank(len(start), users=False)
        np.copyto(vectors, start, where=(self.counts > 0)[:, None])
        descend(
            vectors, errors, curvature, common, objective.ridge_per_entry * self.counts,
            objective.preconditioner(common, square, users=False), steps,
        )  # fmt: skip
        return vectors, losses[0]


def worth_summing(
    counts: np.ndarray, users: int, blocks: int, steps: int, most: int, users_are_shuffled: bool
) -> np.ndarray:
    """The ascending indices of at most `most` items for which sums move fewer vectors.

    `counts` has each item's number of users. In each step, an item's vector goes to each block
    that has one of those, and a sum comes back. The other way, each block of items needs the vector
    of each of its users once. Using both ways pays only if those vectors have to be shuffled.
    """
    by_sums = 2 * steps * blocks * -np.expm1(-counts / blocks)
    by_users = blocks * users * -np.expm1(-counts.sum() / blocks / users)
    if len(counts) <= most and by_sums.sum() < by_users:
        return np.arange(len(counts))
    if not users_are_shuffled:
        return np.arange(0)
    popular = np.argsort(-counts, kind="stable")[:most]
    return np.sort(popular[by_sums[popular] < counts[popular]])


def _split(data: Dataset, objective: Objective, steps: int) -> SummedItems:
    workspace, explicit, row_bytes = data.workspace, objective.biased, 4 * objective.width
    counts = data.stats.item_ratings if explicit else data.stats.item_users
    most = min(workspace.result_bytes, workspace.tile_bytes) // row_bytes
    are_shuffled = row_bytes * data.n_users > workspace.budget
    indices = worth_summing(counts, data.n_users, data.numbers.count, steps, most, are_shuffled)
    by_user = data.by_user(explicit)
    if len(indices) == data.n_items:
        return SummedItems(indices, counts, by_user.parts, None)
    if not len(indices):
        return SummedItems(indices, counts[indices], by_user.parts, data.by_item(explicit))
    chosen = data.broadcast(indices)
    own = by_user.parts.map(lambda m, columns: m[:, columns], chosen)
    others = by_user.map(lambda m, columns: where(m, ~np.isin(m.indices, columns)), chosen)
    return SummedItems(
        indices, counts[indices], own.cache(), others.transpose(data.item_bounds).cache()
    )
