"""Audiences: each block finds its best users for the items, and a shuffle by item merges those."""

from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.rows import find
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.errors import InputError
from recsys_spark.ingest import clean
from recsys_spark.schema import USER
from recsys_spark.scoring import audiences
from recsys_spark.serving import known_ids
from recsys_spark.serving.rules import Rules

MAX_ITEMS, MAX_USERS, MAX_ROWS = 10_000, 1_000_000, 100_000_000


def best_users(
    scorers: Scorers,
    data: Dataset,
    users: UserBlocks,
    wanted: DataFrame,
    n: int,
    opt_out: DataFrame | None,
    rules: Rules,
) -> Blocks[pa.Table]:
    """item_id, user_id, rank, score for the `wanted` items."""
    items = np.flatnonzero(known_ids.among(data, wanted, "audiences"))
    if not len(items):
        raise InputError("None of the items to find audiences for is in the catalogue.")
    if len(items) > MAX_ITEMS or len(items) * min(n, data.n_users) > MAX_ROWS:
        raise InputError(
            f"Audiences take up to {MAX_ITEMS:,} items and {MAX_ROWS:,} rows at once, and these "
            f"are {len(items):,} items with {n:,} users each."
        )
    ids = users.histories.map(lambda history: history.ids)
    allowed = rules.for_users(data, users, explain=False)
    in_block = partial(audiences.in_block, items=items, n=n)
    found = scorers.map(in_block, allowed, ids, _willing(data, ids, opt_out))
    count = data.numbers.count
    pieces = found.exchange(partial(audiences.by_item, count=count), count)
    return data.numbers.map(
        lambda _, all, each: audiences.merged(all, each, n), data.catalogue, pieces
    )


def _willing(data: Dataset, ids: Blocks[pa.Array], opt_out: DataFrame | None) -> Blocks[np.ndarray]:
    """Whether each user has not opted out."""
    if opt_out is None:
        return ids.map(lambda each: np.ones(len(each), bool))
    declined = data.scatter(clean.keyed(opt_out, USER, data.headers[USER]).select(USER)).cache()
    willing = ids.map(lambda each, rows: find(each, rows.ids) < 0, declined)
    counts = declined.map(lambda rows, each: (len(rows.ids), (~each).sum()), willing).collect()
    listed, matched = np.sum(counts, axis=0)
    if listed and not matched:
        raise InputError(
            f"None of the {listed:,} users in `opt_out` is known, so it would leave nobody out. "
            "Spell them as the interactions do."
        )
    return willing
