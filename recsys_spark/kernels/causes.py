"""The largest term of a sparse dot product."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.jit import floats, kernel, position, structure


def strongest_causes(pairs: csr_array, influence: csr_array, liked: csr_array) -> np.ndarray:
    """For each pair (u, j), the i with the largest positive liked[u, i] influence[j, i], or -1."""
    causes = np.full(pairs.nnz, -1, np.int32)
    matrices = (a for m in (influence, liked) for a in (*structure(m), floats(m.data)))
    _causes(*structure(pairs), *matrices, causes)
    return causes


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
