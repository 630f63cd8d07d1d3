"""The sparse join for a `RowBlockMatrix` that is too large to broadcast.

In `left @ matrix`, a left block is one block of `left`, and a part is one block of the matrix.
Each left block sends every part a request for the rows that its columns refer to, and each part
sends back those rows. `row_block_matrix` follows an example through it.
"""

import math
import operator
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.engine import columnar
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.node_files import on_disk
from recsys_spark.engine.serialization import stacked
from recsys_spark.kernels.arrays import Rows, compact_columns, stack

if TYPE_CHECKING:
    from recsys_spark.engine.workspace import Workspace

Requests = list[tuple[int, np.ndarray]]
"""What one part is asked for: each left block's number, and the part's rows that it needs."""


def deliver(parts: Blocks[Any], bounds: np.ndarray, left: Blocks[csr_array]) -> Blocks[Rows]:
    """For each block of `left`, the rows that it refers to, in the order of their indices."""

    def reply(part: Rows, requests: Requests, number: int) -> Iterator[Any]:
        return ((to, (number, part[wanted])) for to, wanted in requests)

    replies = parts.map(reply, _requests(left, bounds), parts.number)
    limit = memory_limit(left.workspace)
    delivered: Blocks[Any] = replies.exchange(iter, left.count)
    return delivered.map(lambda pieces: _stack_within(in_order(pieces, limit), limit))


def memory_limit(workspace: Workspace) -> float:
    """Past this many bytes, a task keeps the rows that it receives in mapped files."""
    return workspace.tile_bytes if workspace.maps_files else math.inf


def in_order(pieces: Iterable[tuple[int, Rows]], limit: float) -> list[Rows]:
    """`by_sender`, with all but the first `limit` bytes in mapped files."""
    held, size = [], 0
    for sender, rows in pieces:
        size += columnar.size(rows)
        held.append((sender, rows if size <= limit else on_disk(rows)))
    return by_sender(held)


def _stack_within(parts: list[Rows], limit: float) -> Rows:
    return stack(parts) if sum(map(columnar.size, parts)) <= limit else on_disk(stacked(parts))


def renumber(matrix: csr_array) -> csr_array:
    """A left block without its empty columns, so that column j belongs to delivered row j."""
    return compact_columns(matrix)[0]


def most_requested(parts: Blocks[Any], bounds: np.ndarray, left: Blocks[csr_array]) -> int:
    """The most bytes that `deliver` would send to one block. This runs a Spark job."""

    def reply_sizes(part: Rows, requests: Requests) -> np.ndarray:
        return np.array([columnar.size(part[wanted]) for wanted in by_sender(requests)])

    return int(parts.map(reply_sizes, _requests(left, bounds)).reduce(np.add).max())


def by_sender[T](pieces: Iterable[tuple[int, T]]) -> list[T]:
    """Puts shuffled (sender's number, piece) pairs in order, and drops the numbers."""
    return [piece for _, piece in sorted(pieces, key=operator.itemgetter(0))]


def _requests(left: Blocks[csr_array], bounds: np.ndarray) -> Blocks[Requests]:
    """The requests of each part. They are shuffled once, and last as long as `left`."""

    def ask(matrix: csr_array, number: int) -> Iterator[tuple[int, tuple[int, np.ndarray]]]:
        _, used = compact_columns(matrix)
        for to, (first, last) in enumerate(pairwise(np.searchsorted(used, bounds))):
            yield to, (number, (used[first:last] - bounds[to]).astype(np.int32))

    key = ("requests", bounds.tobytes())
    if key not in left.derived:
        asked: Blocks[Any] = left.map(ask, left.number).exchange(iter, len(bounds) - 1)
        left.derived[key] = asked.map(list).cache()
    return cast(Blocks[Requests], left.derived[key])
