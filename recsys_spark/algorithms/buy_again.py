"""A user's own items again, by how often, how lately and how regularly they took each."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.algorithms.base import Algorithm
from recsys_spark.algorithms.similarity import shared_users
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.explainers import Explainer, by_nothing
from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.events import Baskets
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.sums import summed
from recsys_spark.kernels import arrays
from recsys_spark.scoring.repeats import (
    RepeatFormula,
    below_identity,
    item_habits,
    own_plus_popular,
    repeat_sums,
)
from recsys_spark.scoring.sparse import SparseScorer
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_HALF_LIFE_DAYS, _HALF_LIFE_BASKETS = 60.0, 12.0


class BuyAgain(Algorithm):
    """Scores an item by the user's own baskets with it, and adds a little of what others do."""

    name = "buy_again"

    feedback: Literal["implicit"] = "implicit"
    half_life: Annotated[float | None, Search(5.0, 400.0)] = Field(None, gt=0)
    """A basket counts half after this many days, or baskets if the data has no times. The default
    is 60 days or 12 baskets."""
    shrinkage: Annotated[float, Search(0.5, 20.0)] = Field(4.0, ge=0)
    """A user's count gains this many times the item's repeat rate among its buyers. Any item gains
    this many times the share of all baskets in which a user first took it."""
    rhythm: Annotated[float, Search(0.0, 1.0)] = Field(1.0, ge=0, le=1)
    """How far to hold back an item until its usual gap has passed, if its repeats are regular."""

    @property
    def reads_events(self) -> bool:
        return True

    def suits(self, data: Dataset) -> bool:
        return data.signal.repeats

    def train(self, state: TrainedState, data: Dataset) -> None:
        if not data.signal.repeats:
            data.workspace.note("buy_again lists seen items only with signal.repeats = true.")
        baskets = data.everyone.baskets
        counted, counts = baskets.observe(lambda each: len(each.ages))
        habits = item_habits(summed(counted.map(repeat_sums), (data.n_items, 5)))
        count = sum(counts())
        shares = data.stats.item_users / count  # The chance of a first purchase in any one basket.
        state.matrices["habits"] = data.item_matrix(np.column_stack([habits, shares]))
        usual = _HALF_LIFE_DAYS if data.transform.has_times else _HALF_LIFE_BASKETS
        state.facts["half_life"] = self.half_life or usual

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        formula = RepeatFormula(state.facts["half_life"], self.shrinkage, self.rhythm)

        def scorer(baskets: Baskets, habits: np.ndarray, popular: csr_array) -> SparseScorer:
            own = formula.scores(baskets, habits[:, :3])
            return own_plus_popular(own, arrays.lengths(own) > 0, popular)

        habits = state.matrices["habits"].everywhere(data.numbers.count)
        popular = habits.map(lambda each: below_identity(formula.shrinkage * each[:, 3]))
        return users.baskets.map(scorer, habits, popular)

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        return shared_users(data, self.seed)

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        return by_nothing
