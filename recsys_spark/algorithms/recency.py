"""Recency for any model that scores from a history: decay along the history, and item trends."""

from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from recsys_spark.algorithms.base import Algorithm
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.activity import item_activity
from recsys_spark.dataset.activity_columns import ACTIVITY_COLUMNS
from recsys_spark.dataset.events import ORDER
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.errors import InputError
from recsys_spark.scoring.trend import Boosted
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

ACTIVITY = "activity"
"""The name of the matrix of items by `ACTIVITY_COLUMNS`."""
_TREND = ACTIVITY_COLUMNS.index("trend, usual half-life")


class HistoryModel(Algorithm):
    """A model whose scores follow from the items of a user's history."""

    half_life_baskets: Annotated[
        float | None, Search(0.5, 50.0, feedback="implicit", needs="order")
    ] = Field(None, gt=0)
    """When scoring, an item of a history counts half for every so many baskets that came after it,
    however much of it the user took. By default the whole history counts alike."""
    trend: Annotated[float, Search(0.0, 1.0, feedback="implicit", needs="times")] = Field(
        0.0, ge=0, le=4
    )
    """Scores are multiplied by this power of the item's share of recent events over its share of
    all events. `signal.trend_half_life_days` says what is recent."""

    @model_validator(mode="after")
    def _recency_is_for_ranking(self) -> Self:
        if self.explicit and (self.half_life_baskets or self.trend):
            raise ValueError("`half_life_baskets` and `trend` go only with implicit feedback.")
        return self

    @property
    def reads_events(self) -> bool:
        return bool(self.half_life_baskets or self.trend)

    def check(self, data: Dataset) -> None:
        super().check(data)
        self.check_recency(data)

    def check_recency(self, data: Dataset) -> None:
        if self.trend and not data.transform.has_times:
            raise InputError(f"{self.name} with a `trend` needs a timestamp in the interactions.")
        if self.half_life_baskets and not (data.order or set(ORDER) & set(data.columns)):
            data.workspace.note(
                f"The interactions have no timestamp or position, so {self.name} takes each "
                "history for one basket."
            )

    def lists_any_item(self, data: Dataset) -> bool:
        return True

    def untrained(self, data: Dataset) -> TrainedState:
        state = super().untrained(data)
        if self.half_life_baskets:
            state.facts["order"] = list(data.order)
        if self.trend:
            record_activity(state, data)
        return state

    def view(self, users: UserBlocks) -> UserBlocks:
        return users.decayed(self.half_life_baskets)

    def final_scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        scorers, power = super().final_scorer(state, data, users), np.float32(self.trend)
        if not power:
            return scorers
        activity = state.matrices[ACTIVITY].everywhere(scorers.count)
        # An item that the model has no figures for has a row of zeros.
        factors = activity.map(lambda a: np.where(a[:, _TREND] > 0, a[:, _TREND], 1) ** power)
        return scorers.map(Boosted, factors)


def record_activity(state: TrainedState, data: Dataset) -> None:
    state.matrices[ACTIVITY] = item_activity(data)
    state.facts |= {"activity_pairs": data.stats.interests, "order": list(data.order)}


def refresh_activity(state: TrainedState, data: Dataset) -> None:
    """Bring a loaded model's item activity up to date with `data`.

    Data that has lost its order, or has under half of the pairs, such as a few users' baskets,
    would give a false picture. The stored figures then stay.
    """
    if lost := [name for name in state.facts.get("order", []) if name not in data.order]:
        data.workspace.note(
            f"The model was trained on events in order of {lost[0]}, and these interactions have "
            f"none that differ. Its lists may be much worse. Check interactions.columns.{lost[0]}."
        )
    elif ACTIVITY in state.matrices and 2 * data.stats.interests >= state.facts["activity_pairs"]:
        record_activity(state, data)
