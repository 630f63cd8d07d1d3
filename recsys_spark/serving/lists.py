"""Lists and similar items as tables of ids."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa

from recsys_spark.block_scoring.explainers import Explainer
from recsys_spark.block_scoring.item_rows import check_room, other_items
from recsys_spark.block_scoring.products import Scorers, top_k
from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.history import History
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.schema import FALLBACK, PINNED
from recsys_spark.serving import fallback
from recsys_spark.serving.finishing import ServedLists, as_table
from recsys_spark.serving.pipeline import served_lists
from recsys_spark.serving.rules import ForItems, Rules


def recommendations(
    scorers: Scorers,
    data: Dataset,
    users: UserBlocks,
    k: int,
    rules: Rules,
    source: str,
    explainers: dict[str, Explainer],
    for_items: ForItems | None = None,
) -> Blocks[pa.Table]:
    """user_id, item_id, rank, score and source. `explainers` add the two reason columns."""
    allowed = rules.for_users(data, users, bool(explainers), for_items)
    length = data.broadcast(min(k, data.n_items))
    served = served_lists(
        scorers, data, users, allowed, length, rules.for_lists(data), list(explainers.values())
    )
    sources, models = [source, FALLBACK, PINNED], list(explainers)

    def decode(lists: ServedLists, history: History, items: pa.Array) -> pa.Table:
        meanings = [pa.array(sources), pa.array(models), items]
        columns = zip(meanings, [lists.origins, *lists.reasons], strict=False)
        return as_table(lists.lists, history.ids, items, list(columns))

    return served.map(decode, users.histories, data.catalogue)


def similar_items(
    scorers: Callable[[bool], Scorers], data: Dataset, k: int, rules: Rules, source: str | None
) -> Blocks[pa.Table]:
    """item_id, similar_item_id, rank, score. `scorers(recompute)` is `item_scorer`.

    With a `source`, popular items complete short lists, and that column tells them apart.
    """
    bounds, (passing, _) = data.item_bounds, rules.model_copy(update={"match": {}}).for_items(data)
    check_room(data, bounds, k)
    narrowed = bool(len(passing.eligible) or passing.cap or len(passing.boosts))
    allowed = other_items(data, passing)
    served = top_k(scorers(narrowed), allowed, min(k, data.n_items)).map(
        lambda top: ServedLists.of(top, [])
    )
    if source:
        served = served.map(ServedLists.fill, allowed, fallback.for_items(data))

    def decode(lists: ServedLists, b: int, ids: pa.Array) -> pa.Table:
        origins = [(pa.array([source, FALLBACK]), lists.origins)] if source else []
        return as_table(lists.lists, ids[int(bounds[b]) :], ids, origins)

    return served.map(decode, data.numbers, data.catalogue)
