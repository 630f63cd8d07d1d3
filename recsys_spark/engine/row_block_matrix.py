"""A matrix stored in blocks of rows, and the sparse join that delivers its rows to other blocks.

Take the factors of ten items, with bounds [0, 5, 10]. Part 0 holds the rows of items 0 to 4, and
part 1 those of items 5 to 9. Take also a *left* block: two users' histories, a column per item.

    left block                   after a shuffled join
             0  5  9                      0  1  2         rows[0] = factors of item 0
      Ann    1  .  2               Ann    1  .  2         rows[1] = factors of item 5
      Bob    .  3  .               Bob    .  3  .         rows[2] = factors of item 9

`factors.join(left, function)` calls `function(matrix, rows)` in the left block's task:

- If the factors fit the broadcast budget, `rows` is all ten and `matrix` is the block as it is.
- If not, the block requests row 0 from part 0, and rows 5 and 9 from part 1. The three replies are
  stacked, and the block's columns are renumbered to match. The requests are cached, so a later
  join with the same left blocks costs one shuffle.

Either way column j of `matrix` belongs to `rows[j]`, and `matrix @ rows` is the same.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.engine import columnar, shuffled_join
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.broadcast import Broadcast
from recsys_spark.engine.node_files import on_disk
from recsys_spark.engine.serialization import stacked
from recsys_spark.engine.shuffled_join import by_sender
from recsys_spark.engine.sums import summed
from recsys_spark.kernels.arrays import (
    WHOLE,
    Rows,
    Tile,
    aligned_zeros,
    balanced_bounds,
    by_block,
    column_sums,
    side_by_side,
    stack,
)

if TYPE_CHECKING:
    from recsys_spark.engine.workspace import Workspace

_MOST_TILES = 64
# The driver takes a partial sum from each of up to this many blocks.
_MOST_OBSERVED = 64
_REQUESTED = "The rows that a block refers to"


class RowBlockMatrix:
    """Part b holds the rows from bounds[b] up to bounds[b + 1], as a dense array or as CSR.

    `size` is an upper bound on the bytes of all parts, and decides whether a join broadcasts them.
    """

    def __init__(self, parts: Blocks[Any], bounds: np.ndarray, size: int) -> None:
        self.parts = parts
        self.bounds = bounds
        self.size = size
        self.workspace = parts.workspace
        self.fits = size <= self.workspace.budget
        """Whether each node gets the whole matrix."""
        self._fits_driver = self.fits and size <= self.workspace.driver_budget
        self._everywhere: dict[tuple[str, int], Blocks[Any]] = {}
        self._totals: dict[Any, Any] = {}

    @staticmethod
    def of(workspace: Workspace, rows: Rows, bounds: np.ndarray) -> RowBlockMatrix:
        """Rows that are on the driver already. They are broadcast whatever their size."""
        return RowBlockMatrix.from_broadcast(workspace, Broadcast(workspace, rows), bounds)

    @staticmethod
    def from_broadcast(
        workspace: Workspace, broadcast: Broadcast[Rows], bounds: np.ndarray
    ) -> RowBlockMatrix:
        numbers = Blocks.numbers(workspace, len(bounds) - 1)
        parts = numbers.map(lambda b, whole: whole[bounds[b] : bounds[b + 1]], broadcast)
        matrix = RowBlockMatrix(parts, bounds, columnar.size(broadcast.value))
        matrix.fits = matrix._fits_driver = True
        matrix._whole = broadcast
        return matrix

    @staticmethod
    def place(pieces: Blocks[Any], bounds: np.ndarray, width: int) -> RowBlockMatrix:
        """A dense matrix from blocks that yield (row indices, rows). Other rows are zero."""
        count = len(bounds) - 1

        def split(found: Iterable[tuple[np.ndarray, np.ndarray]]) -> Iterator[tuple[int, Any]]:
            for indices, rows in found:
                yield from enumerate((indices[at], rows[at]) for at in by_block(indices, bounds))

        def fill(b: int, found: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
            part = aligned_zeros((bounds[b + 1] - bounds[b], width))
            for indices, rows in found:
                part[indices - bounds[b]] = rows
            return part

        parts = Blocks.numbers(pieces.workspace, count).map(fill, pieces.exchange(split, count))
        return RowBlockMatrix(parts, bounds, 4 * width * int(bounds[-1]))

    @cached_property
    def _whole(self) -> Broadcast[Rows]:
        """All rows as a broadcast. The first use brings them to the driver."""
        return Broadcast(self.workspace, stacked(self.parts.collect()))

    def materialize(
        self,
        *,
        checkpoint: bool = False,
        total: Callable[[Any], Any] | None = None,
        for_join: bool = True,
    ) -> RowBlockMatrix:
        """Compute the rows now. One that fits goes to every node, unless it is not `for_join`.

        A function given as `total` is summed in the same job, so `self.total` needs no other.
        """
        total = total if self.parts.count <= _MOST_OBSERVED else None
        parts, sums = self.parts.observe(total) if total else (self.parts, list)
        if self._fits_driver and for_join:
            whole = Broadcast(self.workspace, stacked(parts.collect()))
            kept = RowBlockMatrix.from_broadcast(self.workspace, whole, self.bounds)
        elif self.fits and for_join and self.workspace.maps_files and not checkpoint:
            kept = RowBlockMatrix(parts, self.bounds, self.size)._on_nodes_now()
        else:
            kept = RowBlockMatrix(parts.cache_now(checkpoint=checkpoint), self.bounds, self.size)
        kept._totals = {total: sum(sums())} if total else {}
        return kept

    def _on_nodes_now(self) -> RowBlockMatrix:
        """A matrix whose parts are slices of the whole that each node has, and need no cache."""
        bounds, count = self.bounds, self.parts.count
        whole = self._on_nodes(count, now=True)
        parts = whole.map(lambda rows, b: rows[bounds[b] : bounds[b + 1]], whole.number)
        kept = RowBlockMatrix(parts, bounds, self.size)
        kept._everywhere["whole", count] = whole
        return kept

    def cache(self) -> RowBlockMatrix:
        """Keep each part on its executor from its first use, and broadcast nothing."""
        return RowBlockMatrix(self.parts.cache(), self.bounds, self.size)

    def map(
        self, function: Callable[..., Rows], *others: Any, size: int | None = None
    ) -> RowBlockMatrix:
        """A matrix with the same bounds, whose parts are `function(part, *others)`."""
        return RowBlockMatrix(self.parts.map(function, *others), self.bounds, size or self.size)

    def rowwise(self, function: Callable[[Any], Rows]) -> RowBlockMatrix:
        """`map` for a function that treats each row alone, and so can run on the driver's copy."""
        if "_whole" in self.__dict__:
            return RowBlockMatrix.of(self.workspace, function(self._whole.value), self.bounds)
        return self.map(function)

    def take(self, indices: np.ndarray) -> np.ndarray:
        """These rows of a dense matrix, on the driver. The indices ascend."""
        if "_whole" in self.__dict__:
            return self._whole.value[indices]
        chosen = self._in_parts(indices)
        return stack(self.parts.map(lambda part, found: part[found[1]], chosen).collect())

    def with_rows(self, indices: np.ndarray, rows: np.ndarray) -> RowBlockMatrix:
        """A dense matrix with these rows in place of its own. The indices ascend."""
        if len(indices) == self.bounds[-1]:
            return RowBlockMatrix.of(self.workspace, rows, self.bounds)

        def overwrite(part: np.ndarray, found: tuple[slice, np.ndarray], new: Any) -> np.ndarray:
            part = stack([part])
            part[found[1]] = new[found[0]]
            return part

        if "_whole" in self.__dict__:
            return self.rowwise(lambda whole: overwrite(whole, (slice(None), indices), rows))
        return self.map(overwrite, self._in_parts(indices), Broadcast(self.workspace, rows))

    def _in_parts(self, indices: np.ndarray) -> Blocks[tuple[slice, np.ndarray]]:
        """For each part, which of the ascending indices are its own, and their rows in it."""
        bounds = self.bounds

        def find(b: int, wanted: np.ndarray) -> tuple[slice, np.ndarray]:
            own = slice(*np.searchsorted(wanted, bounds[b : b + 2]))
            return own, wanted[own] - bounds[b]

        return self.parts.number.map(find, Broadcast(self.workspace, indices))

    def total[T](self, function: Callable[[Any], T], length: int | None = None) -> T:
        """The sum of `function(part)`, which must not depend on how the rows are divided.

        If that is a long array, such as one number per column, give its `length`.
        """
        if function not in self._totals:
            if "_whole" in self.__dict__:
                self._totals[function] = function(self._whole.value)
            elif length is None:
                self._totals[function] = self.parts.map(function).reduce(operator.add)
            else:
                self._totals[function] = summed(cast(Any, self.parts.map(function)), (length,))
        return cast(T, self._totals[function])

    def join[T](
        self, left: Blocks[csr_array], function: Callable[..., T], *others: Any
    ) -> Blocks[T]:
        """`function(matrix, rows, *others)` for each block of `left`, as described at the top."""
        if self.fits:
            return left.map(function, self.everywhere(left.count), *others)
        # Without mapped files, a task holds the replies twice while it stacks them.
        if not self.workspace.maps_files and 2 * self.size > self.workspace.task_memory:
            most = shuffled_join.most_requested(self.parts, self.bounds, left)
            self.workspace.require(2 * most, _REQUESTED, left.count)
        rows = shuffled_join.deliver(self.parts, self.bounds, left)
        return left.map(shuffled_join.renumber).map(function, rows, *others)

    def join_tiled[T](
        self, left: Blocks[csr_array], function: Callable[..., T], *others: Any
    ) -> Blocks[T]:
        """`join` for a sparse matrix whose requested rows may not fit a task's memory together.

        The columns are dealt into tiles, and the task receives the rows one tile at a time. For
        each it calls `function(result so far or None, tile, matrix, rows, *others)`.
        """
        result = left.number.map(lambda _: cast(Any, None))
        if self.fits:
            return result.map(
                _with_tile(function, WHOLE), left, self.everywhere(left.count), *others
            )
        limit = self.workspace.tile_bytes
        most = (
            shuffled_join.most_requested(self.parts, self.bounds, left) if self.size > limit else 0
        )
        count = min(most // limit + 1, _MOST_TILES)
        self.workspace.require(2 * most / count, _REQUESTED, left.count)
        parts = self.parts.cache() if count > 1 else self.parts
        renumbered = left.map(shuffled_join.renumber)
        for tile in (Tile(number, count) for number in range(count)):
            in_tile = parts.map(tile.of) if count > 1 else parts
            rows = shuffled_join.deliver(in_tile, self.bounds, left)
            result = result.map(_with_tile(function, tile), renumbered, rows, *others)
        return result

    def ranges(self, count: int) -> Blocks[list[tuple[int, Any]]]:
        """Give each of `count` blocks all rows, as (first index, rows) pieces in any order."""
        if self.fits:
            return self.everywhere(count).map(lambda whole: [(0, whole)])
        if ("ranges", count) not in self._everywhere:
            self._everywhere["ranges", count] = self._placed.on_every_node(count).map(list)
        return self._everywhere["ranges", count]

    def everywhere(self, count: int) -> Blocks[Any]:
        """Give each of `count` blocks the whole matrix."""
        if self._fits_driver:
            return Blocks.numbers(self.workspace, count).map(lambda _, whole: whole, self._whole)
        if ("whole", count) not in self._everywhere:
            self._everywhere["whole", count] = self._on_nodes(count, now=False)
        return self._everywhere["whole", count]

    def _on_nodes(self, count: int, now: bool) -> Blocks[Any]:
        limit = shuffled_join.memory_limit(self.workspace)
        as_one = stacked if self.workspace.maps_files else stack
        return self._placed.on_every_node(
            count, lambda pieces: [as_one(shuffled_join.in_order(pieces, limit))], now
        ).map(next)

    @property
    def _placed(self) -> Blocks[tuple[int, Any]]:
        bounds = self.bounds
        return self.parts.map(lambda part, b: (int(bounds[b]), part), self.parts.number)

    def holder(self) -> Callable[[Any], Any]:
        """The function that a task applies to each tile of this matrix that it must keep."""
        is_small = self.fits or self.size <= shuffled_join.memory_limit(self.workspace)
        return (lambda tile: tile) if is_small else on_disk

    def flip(self, sizes: np.ndarray | None = None) -> RowBlockMatrix:
        """`transpose` into as many parts, balanced by the `sizes` of columns, or their sums."""
        sizes = self.total(column_sums) if sizes is None else sizes
        return self.transpose(balanced_bounds(sizes.astype(np.int64) + 1, self.parts.count))

    def transpose(self, bounds: np.ndarray) -> RowBlockMatrix:
        """The transpose of a sparse matrix, in parts that are divided at `bounds`."""

        def split(part: csr_array, number: int) -> Iterator[tuple[int, tuple[int, csr_array]]]:
            flipped = part.T.tocsr()
            for to, (first, last) in enumerate(pairwise(bounds)):
                yield to, (number, flipped[first:last])

        pieces = self.parts.map(split, self.parts.number).exchange(iter, len(bounds) - 1)
        return RowBlockMatrix(
            pieces.map(lambda got: side_by_side(by_sender(got))), bounds, self.size
        )


def _with_tile[T](function: Callable[..., T], tile: Tile) -> Callable[..., T]:
    return lambda so_far, *values: function(so_far, tile, *values)
