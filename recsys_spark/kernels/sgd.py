"""One pass of stochastic gradient descent over a cell: some users' entries among some items."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.hashing import mix
from recsys_spark.kernels.jit import floats, helper, kernel, structure
from recsys_spark.kernels.simd import as_rows, dot, load, prefetch, store

_AHEAD = 4


@dataclass
class Side:
    """Vectors that are updated in place, laid out as in `objective`."""

    vectors: np.ndarray
    penalties: np.ndarray
    """float32 per vector: its L2 penalty in each update."""


def visiting_order(count: int, seed: int) -> np.ndarray:
    return np.argsort(mix(np.arange(count), seed)).astype(np.uint32)


def descend(
    cell: csr_array, users: Side, items: Side, rank: int, rate: float, seed: int, *, pairwise: bool
) -> float:
    """Visit the users in a seeded order, and each one's entries in turn. Returns the summed loss.

    An entry is a rating to match or, if `pairwise`, the weight of a comparison with an item of the
    cell that the user does not have. A rate of 0 measures the loss alone.
    """
    rates = np.zeros((2, users.vectors.shape[1]), np.float32)
    rates[:, :rank] = rates[1, rank + 1] = rate
    rates[0, rank] = 0 if pairwise else rate
    arguments = (
        *structure(cell), floats(cell.data), visiting_order(cell.shape[0], seed),
        as_rows(users.vectors), floats(users.penalties),
        as_rows(items.vectors), floats(items.penalties), as_rows(rates),
    )  # fmt: skip
    if not pairwise:
        return float(_squared(*arguments))
    owners, margins = np.full(cell.shape[1], -1, np.int32), np.full(cell.nnz, np.inf, np.float32)
    _pairwise(*arguments, mix(np.zeros(1), seed)[0], owners, margins)
    losses = np.log1p(np.exp(-abs(margins))) - np.minimum(margins, 0)
    return float((cell.data * losses).sum(dtype=np.float64))


@kernel
def _squared(
    starts: Any, columns: Any, values: Any, order: Any, users: Any, user_penalties: Any, items: Any,
    item_penalties: Any, rates: Any,
) -> float:  # fmt: skip
    loss, last = 0.0, len(columns) - 1
    for user in order:
        x, penalty = load(users, user), user_penalties[user]
        for entry in range(starts[user], starts[user + 1]):
            prefetch(items, columns[min(entry + _AHEAD, last)])
            item = columns[entry]
            y = load(items, item)
            error = values[entry] - dot(x, y)
            loss += error * error
            store(items, item, y + load(rates, 1) * (error * x - item_penalties[item] * y))
            x = x + load(rates, 0) * (error * y - penalty * x)
        store(users, user, x)
    return loss


@helper
def _advance(state: Any) -> Any:
    """Knuth's 64-bit linear congruential generator."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@helper
def _pick(state: Any, count: int) -> Any:
    return (state >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)


@kernel
def _pairwise(
    starts: Any, columns: Any, values: Any, order: Any, users: Any, user_penalties: Any, items: Any,
    item_penalties: Any, rates: Any, state: Any, owners: Any, margins: Any,
) -> None:  # fmt: skip
    one, last = np.float32(1), len(columns) - 1
    for user in order:
        x, penalty = load(users, user), user_penalties[user]
        for entry in range(starts[user], starts[user + 1]):
            owners[columns[entry]] = user
        for entry in range(starts[user], starts[user + 1]):
            state = _advance(state)
            prefetch(items, _pick(_advance(_advance(state)), len(items)))
            prefetch(items, columns[min(entry + 2, last)])
            item, other = columns[entry], _pick(state, len(items))
            if owners[other] == user:
                continue
            y, z = load(items, item), load(items, other)
            margins[entry] = margin = dot(x, y - z)
            pull = values[entry] / (one + math.exp(margin))
            store(items, item, y + load(rates, 1) * (pull * x - item_penalties[item] * y))
            store(items, other, z - load(rates, 1) * (pull * x + item_penalties[other] * z))
            x = x + load(rates, 0) * (pull * (y - z) - penalty * x)
        store(users, user, x)
