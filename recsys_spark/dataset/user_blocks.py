"""Users in blocks: everyone in a data set, or those whom a request names."""

from __future__ import annotations

from dataclasses import replace

from scipy.sparse import csr_array

from recsys_spark.dataset.history import FeedbackTransform, History
from recsys_spark.engine.blocks import Blocks


class UserBlocks:
    """Histories, and lazy matrices of users by items that `History`'s methods describe.

    Block b holds only users who belong to block b of their data set, so the two can be combined
    without a shuffle.
    """

    def __init__(self, histories: Blocks[History], transform: FeedbackTransform) -> None:
        self.histories, self.transform = histories, transform
        self.seen = histories.map(lambda history: history.seen)
        self.interest = histories.map(lambda history: history.interest(transform))
        self.ratings = histories.map(lambda history: history.ratings(transform))
        self.opinion = histories.map(lambda history: history.opinion(transform))
        self.baskets = histories.map(lambda history: history.baskets(transform))
        self._decayed: dict[float, UserBlocks] = {}

    def excluded(self, repeat_after_days: float | None = None) -> Blocks[csr_array]:
        transform = self.transform
        return self.histories.map(lambda history: history.excluded(transform, repeat_after_days))

    def decayed(self, half_life_baskets: float | None) -> UserBlocks:
        """The same users, whose interest in an item halves with every so many later baskets.

        Histories that are decayed already stay as they are.
        """
        if half_life_baskets is None or self.transform.half_life_baskets:
            return self
        # Models that ask for the same view then share its steps, which a task runs once.
        if half_life_baskets not in self._decayed:
            transform = replace(self.transform, half_life_baskets=half_life_baskets)
            self._decayed[half_life_baskets] = UserBlocks(self.histories, transform)
        return self._decayed[half_life_baskets]

    def feedback(self, explicit: bool) -> Blocks[csr_array]:
        """The ratings if the feedback is explicit, and otherwise the interest."""
        return self.ratings if explicit else self.interest
