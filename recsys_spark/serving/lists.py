"""From a scorer to tables of lists: limits, top-k, the fallback and the ids, written once."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.data.audience import Audience
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.history import History
from recsys_spark.kernels.arrays import identity_rows
from recsys_spark.kernels.finishing import Served, as_table, pins_for
from recsys_spark.kernels.limits import ItemRules, Limits
from recsys_spark.runtime.blocks import Blocks
from recsys_spark.runtime.table import Table
from recsys_spark.schema import FALLBACK, PINNED
from recsys_spark.scorers.protocol import Scorer
from recsys_spark.serving.popular import trending
from recsys_spark.serving.reasons import explain
from recsys_spark.serving.rules import Rules


def recommendations(
    scorer: Scorer,
    data: Dataset,
    users: Audience,
    k: int,
    rules: Rules,
    source: str,
    influences: dict[str, Table],
) -> Blocks[pa.Table]:
    """user_id, item_id, rank, score, source; with `influences`, also the reason's model and item."""
    allowed, k = rules.for_users(data, users, bool(influences)), min(k, data.n_items)
    pins, least = rules.pinned_items(data), rules.min_score
    limits = allowed.map(lambda all: all.hiding(pins_for(all, pins))) if len(pins) else allowed
    top = scorer.top(limits, k)
    if least is not None:
        top = top.map(lambda lists: lists.above(least))
    reasons: Blocks[Any] = data.numbers.map(lambda _: [])
    if influences:
        top = top.cache()
        reasons = explain(top, users.opinion, list(influences.values()))
    served = top.map(Served.of, reasons)
    if least is None:
        served = served.map(
            lambda lists, within, t: lists.fill(within, *t), limits, trending(data, users)
        )
    if len(pins):
        served = served.map(lambda lists, within: lists.pin(within, pins), allowed)
    sources, models = [source, FALLBACK, PINNED], list(influences)

    def decode(lists: Served, history: History, items: pa.Array) -> pa.Table:
        meanings = [pa.array(sources), pa.array(models), items]
        columns = zip(meanings, [lists.origins, *lists.columns], strict=False)
        return as_table(lists.lists, history.ids, items, list(columns))

    return served.map(decode, users.histories, data.catalogue)


def similar_items(scorer: Scorer, data: Dataset, k: int, rules: Rules) -> Blocks[pa.Table]:
    """item_id, similar_item_id, rank, score; from a scorer whose rows are the item blocks."""
    bounds, (item_rules, _) = (
        data.item_bounds,
        rules.model_copy(update={"match": {}}).for_items(data),
    )
    top = scorer.top(other_items(data, item_rules), min(k, data.n_items))
    return top.map(
        lambda lists, b, ids: as_table(lists, ids[int(bounds[b]) :], ids, []),
        data.numbers,
        data.catalogue,
    )


def each_item(data: Dataset) -> Blocks[csr_array]:
    """The identity matrix in the item blocks."""
    bounds = data.item_bounds
    return data.numbers.map(lambda b: identity_rows(bounds[b], bounds[b + 1], bounds[-1]))


def other_items(data: Dataset, rules: ItemRules | None = None) -> Blocks[Limits]:
    return each_item(data).map(Limits, *([data.share(rules)] if rules else []))
