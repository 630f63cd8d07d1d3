"""Compiles the kernels that most jobs need into Numba's cache, ahead of their first use."""

import os

import numpy as np

from recsys_spark.kernels.arrays import identity_rows
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.dense import ItemVectors, dense_top
from recsys_spark.kernels.formula import ScoreFormula
from recsys_spark.kernels.objective import Objective
from recsys_spark.kernels.sparse import sparse_top


def compile_on_idle_cores() -> None:
    """Call each kernel on a tiny input. This lowers the priority, so run it in its own process."""
    os.nice(19)
    one = identity_rows(0, 1, 1)
    vectors = np.ones((1, 64), np.float32)
    sparse_top(one, one, CandidateFilter(one), 1, ScoreFormula())
    _compile_solver(rank=64)
    two = identity_rows(0, 2, 2)
    dense_top(np.vstack([vectors, vectors]), [ItemVectors(0, vectors)], CandidateFilter(two), 1)
    _compile_solver(rank=256)


def _compile_solver(rank: int) -> None:
    vectors = np.ones((1, rank), np.float32)
    objective = Objective("matrix", rank)
    objective.solve(identity_rows(0, 1, 1), vectors, None, np.eye(rank), users=True, steps=1)
