"""A factor model's vectors as tables, for a search index."""

import pyarrow as pa

from recsys_spark.algorithms import Algorithm, NextItem
from recsys_spark.algorithms.factors import FACTORS, Factorization
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.errors import ConfigError
from recsys_spark.serving.finishing import vector_table


def check(algorithm: Algorithm) -> None:
    is_svd = isinstance(algorithm, NextItem) and algorithm.method == "svd"
    if not (is_svd or isinstance(algorithm, Factorization)):
        raise ConfigError(
            f"{algorithm.name} has no vectors. Those that do are als, mllib_als, sgd_mf, svd, fm, "
            'and next_item with method = "svd".'
        )
    if getattr(algorithm, "trend", 0):
        raise ConfigError("With a `trend`, scores are no dot products. Set it to 0 for vectors.")


def of_items(algorithm: Algorithm, state: TrainedState, data: Dataset) -> Blocks[pa.Table]:
    check(algorithm)
    bounds = data.item_bounds
    ids = data.numbers.map(lambda b, all: all[bounds[b] : bounds[b + 1]], data.catalogue)
    return ids.map(vector_table, state.matrices[FACTORS].parts)


def of_users(scorers: Scorers, users: UserBlocks) -> Blocks[pa.Table]:
    """The scorers are those of a model that `check` accepts."""
    return users.histories.map(
        lambda history, dense: vector_table(history.ids, dense.rows), scorers
    )
