"""Makes a scorer for each block, by delivering to it the part of a matrix that it needs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import Tile
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.dense import ItemVectors
from recsys_spark.kernels.formula import ScoreFormula
from recsys_spark.kernels.jit import floats
from recsys_spark.kernels.lists import RankedLists
from recsys_spark.scoring.dense import DenseScorer
from recsys_spark.scoring.protocol import Scorer
from recsys_spark.scoring.sparse import SparseScorer

Scorers = Blocks[Scorer]
"""One scorer for each block of users, or of items."""


def top_k(scorers: Scorers, filters: Blocks[CandidateFilter], k: int) -> Blocks[RankedLists]:
    return scorers.map(lambda scorer, allowed: scorer.top(allowed, k), filters)


def dense_scorers(rows: Blocks[np.ndarray], items: RowBlockMatrix) -> Scorers:
    """Scores that are the dot products of each block's `rows` with the items' vectors.

    A row whose vector is zero gets no list from the model, so its user gets the fallback.
    """
    tiles = items.ranges(rows.count).map(lambda ranges: [ItemVectors(*each) for each in ranges])
    return rows.map(lambda vectors, tiles: DenseScorer(floats(vectors), tiles), tiles)


@dataclass
class SparseProduct:
    """left @ right over all blocks, with the arguments that `SparseScorer` describes.

    Products are summed and ranked in the task of the left block, and never shuffled.
    """

    left: Blocks[csr_array]
    right: RowBlockMatrix
    formula: ScoreFormula = field(default_factory=ScoreFormula)
    row_stats: Blocks[np.ndarray] | None = None
    column_stats: RowBlockMatrix | None = None

    def scorers(self) -> Scorers:
        """Each holds the rows of `right` that its block of `left` refers to."""
        hold = self.right.holder()

        def gather(so_far: SparseScorer | None, scorer: SparseScorer) -> SparseScorer:
            tiles = [(tile, hold(rows)) for tile, rows in scorer.right]
            return replace(scorer, right=[*(so_far.right if so_far else []), *tiles])

        return self._tile_by_tile(gather)

    def top(self, filters: Blocks[CandidateFilter], k: int) -> Blocks[RankedLists]:
        """The same lists as the scorers give, but each tile is dropped as soon as it is used."""
        return self._tile_by_tile(lambda best, tile, allowed: tile.top(allowed, k, best), filters)

    def _tile_by_tile(self, step: Any, *others: Blocks[Any]) -> Blocks[Any]:
        """Run `step(its last result or None, the scorer of one tile, *others)` for each tile."""
        formula, nothing = self.formula, self.left.number.map(lambda _: None)
        columns = self.column_stats.everywhere(self.left.count) if self.column_stats else nothing

        def run(so_far: Any, tile: Tile, left: csr_array, right: csr_array, *values: Any) -> Any:
            row_stats, column_stats, *rest = values
            scorer = SparseScorer(left, [(tile, right)], formula, row_stats, column_stats)
            return step(so_far, scorer, *rest)

        return self.right.join_tiled(self.left, run, self.row_stats or nothing, columns, *others)
