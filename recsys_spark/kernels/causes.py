"""The item of a history that does most for a recommendation."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.jit import floats, kernel, position, structure
from recsys_spark.kernels.simd import as_rows, dot, load


def strongest_causes(pairs: csr_array, influence: csr_array, liked: csr_array) -> np.ndarray:
    """For each pair (u, j), the i with the largest positive liked[u, i] influence[j, i], or -1."""
    causes = np.full(pairs.nnz, -1, np.int32)
    matrices = (a for m in (influence, liked) for a in (*structure(m), floats(m.data)))
    _causes(*structure(pairs), *matrices, causes)
    return causes


def nearest_causes(
    pairs: csr_array, rows: np.ndarray, history: tuple[csr_array, np.ndarray], liked: csr_array
) -> np.ndarray:
    """The same with rows[j] . vectors[i] as the influence; `history` is `liked`, joined."""
    causes, (joined, vectors) = np.full(pairs.nnz, -1, np.int32), history
    sides = as_rows(floats(rows).reshape(-1, 16)), as_rows(floats(vectors).reshape(-1, 16))
    arrays = *structure(pairs), *structure(joined), floats(liked.data), structure(liked)[1]
    _nearest(*arrays, *sides, rows.shape[1] // 16, causes)
    return causes


@kernel
def _nearest(
    pair_starts: Any, pairs: Any, starts: Any, joined: Any, liking: Any, liked: Any, rows: Any,
    vectors: Any, runs: int, causes: Any,
) -> None:  # fmt: skip
    for user in range(len(pair_starts) - 1):
        for pair in range(pair_starts[user], pair_starts[user + 1]):
            strongest = 0.0
            for entry in range(starts[user], starts[user + 1]):
                cosine = np.float32(0)
                for run in range(runs):
                    x, y = (
                        load(rows, pairs[pair] * runs + run),
                        load(vectors, joined[entry] * runs + run),
                    )
                    cosine += dot(x, y)
                if liking[entry] * cosine > strongest:
                    strongest, causes[pair] = liking[entry] * cosine, liked[entry]


@kernel
def _causes(
    pair_starts: Any, pairs: Any, starts: Any, columns: Any, values: Any, liked_starts: Any,
    liked: Any, liking: Any, causes: Any,
) -> None:  # fmt: skip
    for user in range(len(pair_starts) - 1):
        for pair in range(pair_starts[user], pair_starts[user + 1]):
            strongest = 0.0
            for entry in range(starts[pairs[pair]], starts[pairs[pair] + 1]):
                at = position(liked_starts, liked, user, columns[entry])
                if at >= 0 and liking[at] * values[entry] > strongest:
                    strongest, causes[pair] = liking[at] * values[entry], columns[entry]
