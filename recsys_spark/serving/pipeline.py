"""From scorers to finished lists, for the batch job and the online recommender alike."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys_spark.block_scoring.explainers import Explainer
from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.broadcast import Broadcast
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.lists import RankedLists
from recsys_spark.scoring.protocol import Scorer
from recsys_spark.serving import fallback
from recsys_spark.serving.finishing import ServedLists, pins_for
from recsys_spark.serving.personal import with_few_repeats
from recsys_spark.serving.reasons import explain

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset


@dataclass(frozen=True)
class ListRules:
    """Those of the `Rules` that shape a whole list. `pins` has the indices of the pinned items."""

    pins: np.ndarray
    new_items: int = 0
    min_score: float | None = None


def served_lists(
    scorers: Scorers,
    data: Dataset,
    users: UserBlocks,
    allowed: Blocks[CandidateFilter],
    k: Blocks[int] | Broadcast[int],
    rules: ListRules,
    explainers: list[Explainer],
) -> Blocks[ServedLists]:
    """Top-k among what is `allowed`, then any reasons, the fallback and the pinned items."""
    pins, new_items, least = rules.pins, rules.new_items, rules.min_score

    def with_room_for_new(allowed: CandidateFilter, scorer: Scorer, seen: Any, k: int) -> Any:
        most = max(k - len(pins) - new_items, 0)
        return with_few_repeats(scorer, allowed, seen, k=k, most=most)

    def best(scorer: Scorer, allowed: CandidateFilter, k: int) -> RankedLists:
        lists = scorer.top(allowed, k)
        return lists if least is None else lists.above(least)

    filters = allowed.map(lambda all: all.excluding(pins_for(all, pins))) if len(pins) else allowed
    if new_items:
        filters = filters.map(with_room_for_new, scorers, users.seen, k)
    top = scorers.map(best, filters, k)
    reasons: Blocks[Any] = data.numbers.map(lambda _: [])
    if explainers:
        top = top.cache()
        reasons = explain(top, users.opinion, explainers)
    served = top.map(ServedLists.of, reasons)
    if least is None:
        served = served.map(ServedLists.fill, filters, fallback.for_users(data, users))
    if len(pins):
        served = served.map(lambda lists, passing: lists.pin(passing, pins), allowed)
    return served
