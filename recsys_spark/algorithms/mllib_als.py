"""Spark's own ALS, trained on our indices and served by our path."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark import heuristics
from recsys_spark.algorithms import factors
from recsys_spark.algorithms.als import LeastSquares
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import per_entry, with_values

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset


class MLlibALS(LeastSquares):
    """`pyspark.ml.recommendation.ALS`. For ratings it factorizes what the biases leave."""

    name = "mllib_als"

    @property
    def trains_in_jvm(self) -> bool:
        return True

    def train(self, state: TrainedState, data: Dataset) -> None:
        # Scoring without Spark loads this module too.
        from pyspark.ml.recommendation import ALS as Estimator
        from pyspark.sql.types import FloatType, IntegerType, StructType

        from recsys_spark.engine.frames import from_frame, to_frame

        objective, matrix, stats = self.objective(data), self.matrix(data.everyone), data.stats
        # MLlib has only a penalty per entry, so that stands in for the constant one too.
        if self.explicit:
            typical = stats.ratings / data.n_users
        else:
            typical = heuristics.pattern_level(*stats.shape)
        penalty = objective.ridge_per_entry + 0.4 * objective.ridge / typical
        if state.baseline is None:
            objective = replace(objective, ridge=0.0, ridge_per_entry=penalty)
        else:
            spread = objective.spread
            matrix = matrix.map(lambda m, b: b.residuals(m), data.broadcast(state.baseline))
            matrix = matrix.map(lambda m: with_values(m, m.data / spread))
        first_users = data.user_bounds

        def triples(block: csr_array, b: int) -> pa.Table:
            users = per_entry(block, first_users[b] + np.arange(block.shape[0]))
            return pa.table({"user": users, "item": block.indices, "rating": block.data})

        schema = StructType().add("user", IntegerType()).add("item", IntegerType())
        frame = to_frame(matrix.map(triples, data.numbers), schema.add("rating", FloatType()))
        estimator = Estimator(
            rank=objective.rank,
            maxIter=self.iterations,
            regParam=penalty,
            implicitPrefs=not self.explicit,
            alpha=objective.confidence,
            seed=self.seed,
        ).setNumBlocks(data.numbers.count)
        with data.workspace.borrowed_by("userFactors", "itemFactors"):
            found = from_frame(data.workspace, estimator.fit(frame).itemFactors)
            rank = objective.rank

            def rows(tables: Iterator[pa.Table]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
                for table in tables:
                    values = table["features"].combine_chunks().flatten().to_numpy()
                    yield table["id"].to_numpy(), values.reshape(-1, rank)

            placed = RowBlockMatrix.place(found.map(rows), data.item_bounds, rank)
            biases = state.baseline.items if state.baseline else np.zeros(data.n_items)
            parts = placed.parts.map(objective.items, data.per_item(biases))
            items = factors.vectors_matrix(objective, parts, data, users=False).materialize(
                checkpoint=True
            )
        factors.record(state, data, objective, items)
