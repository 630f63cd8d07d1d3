"""The base of every algorithm, which trains a state and makes scorers from it."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.explainers import Explainer, by_weights
from recsys_spark.block_scoring.item_rows import check_room, other_items
from recsys_spark.block_scoring.products import Scorers, SparseProduct, top_k
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.errors import InputError
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.scoring.baseline import Baseline
from recsys_spark.settings import Search, Settings

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset
    from recsys_spark.ingest.frames import Frame
    from recsys_spark.model.model import Model

_REASON_NEIGHBORS = 200

KINDS: dict[str, type[Algorithm]] = {}
"""Every algorithm that is defined so far by its name, a program's own subclasses included."""

Feedback = Literal["implicit", "explicit"]
Rank = Annotated[int, Field(ge=1, le=1024)]
Iterations = Annotated[int, Field(ge=1, le=10_000)]
Neighbors = Annotated[int, Field(ge=1, le=10_000)]


class Algorithm(Settings):
    """The settings of a model, and how to train and apply it."""

    name: ClassVar[str]

    feedback: Feedback = "implicit"
    """With "implicit" a model ranks by interest; with "explicit" it predicts ratings."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Fixes every random choice. In a config file it defaults to the top-level `seed`."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """A name stands for one class in configs and saved models, so no subclass inherits it."""
        if "name" not in vars(cls):
            if cls.__module__.startswith("recsys_spark."):
                return  # A base that several algorithms share.
            cls.name = cls.__name__
        owner = KINDS.get(cls.name, cls)
        if owner is not cls and owner.__module__.startswith("recsys_spark."):
            raise TypeError(f"{cls.__name__} cannot take the name of the algorithm '{cls.name}'.")
        KINDS[cls.name] = cls

    @property
    def explicit(self) -> bool:
        return self.feedback == "explicit"

    @property
    def trains_in_jvm(self) -> bool:
        """Whether Spark's JVM does the arithmetic."""
        return False

    @property
    def reads_events(self) -> bool:
        """Whether it needs single events, and not only each pair's sum of them."""
        return False

    def fit(self, data: Dataset | Frame) -> Model:
        """Train on `data`. While a model is in use, fitting the same settings again is free."""
        # Fitting may validate, which needs the layers above this one.
        from recsys_spark.tuning.fitting import fit

        return fit(self, data)

    def untrained(self, data: Dataset) -> TrainedState:
        """The state that `train` fills in. To predict ratings, it has the bias estimate already."""
        baseline = fit_baseline(data) if self.explicit else None
        return TrainedState(baseline=baseline, trained=self.active(data))

    def identity(self) -> Hashable:
        """Equal for algorithms that train the same model on the same data."""
        return type(self), json.dumps(self.settings())

    def settings(self) -> dict[str, Any]:
        """As plain values that `from_settings` turns back into this algorithm."""
        return {"algorithm": self.name} | self.model_dump(mode="json")

    def space(self) -> dict[str, Search]:
        """The settings that `tune` searches."""
        return {
            key: search
            for key, field in type(self).model_fields.items()
            for search in field.metadata
            if isinstance(search, Search) and search.feedback in (None, self.feedback)
        }

    def check(self, data: Dataset) -> None:
        """Refuse data that this model cannot train on, before any work."""
        if self.explicit and not data.stats.ratings:
            raise InputError(
                f'{self.name} with feedback = "explicit" needs ratings, and the interactions have '
                'none. Name the column in interactions.columns.rating, or use "implicit".'
            )
        if not self.explicit and not data.stats.interests:
            raise InputError(
                "No interaction shows interest: every weight is 0 or less, every rating is a "
                "dislike or below signal.min_rating, or every event is outside signal.window_days."
            )

    def suits(self, data: Dataset) -> bool:
        """Whether the data has what makes this model useful. A ranker leaves out the others."""
        return True

    def sized_for(self, data: Dataset) -> Algorithm:
        """This algorithm, with the capacity that it would have on `data` even on a sample of it."""
        return self

    def lists_any_item(self, data: Dataset) -> bool:
        """Whether some history would bring up any given item that has interactions."""
        return False

    @abstractmethod
    def train(self, state: TrainedState, data: Dataset) -> None:
        """Fill in the matrices and facts of the state that `untrained` gave."""

    @abstractmethod
    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        """A scorer for each block of `users`, from their histories."""

    def view(self, users: UserBlocks) -> UserBlocks:
        """The histories as `scorer` and `explainer` are to get them."""
        return users

    def final_scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        """`scorer`, under the settings for recency that algorithms share."""
        return self.scorer(state, data, self.view(users))

    @abstractmethod
    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        """A scorer for each block of items, whose scores are similarities to all items.

        With `recompute`, a model that stores only each item's nearest neighbours searches all items
        again, as it must when rules remove some.
        """

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        """How to find the history item behind each recommendation for `users`."""
        return self.by_similarity(state, data, users.interest)

    def by_similarity(
        self, state: TrainedState, data: Dataset, history: Blocks[csr_array]
    ) -> Explainer:
        """An estimate of what a history item adds: its weight times its similarity to the item."""
        return by_weights(history, nearest(self.item_scorer(state, data), data, _REASON_NEIGHBORS))

    def explainers(
        self, state: TrainedState, data: Dataset, users: UserBlocks, name: str
    ) -> dict[str, Explainer]:
        """The `explainer` of each model that may get the credit for a recommendation."""
        return {name: self.explainer(state, data, self.view(users))}

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        """Extend a state that was just loaded to the items that are new in `data`."""

    def active(self, data: Dataset) -> np.ndarray:
        """Whether each item has anything for this model to learn from."""
        return (data.stats.item_ratings if self.explicit else data.stats.item_users) > 0


def nearest(
    similarities: Scorers | SparseProduct, data: Dataset, k: int, with_self: bool = False
) -> RowBlockMatrix:
    """Items by items, with the best k in each row. The row's own item counts only `with_self`."""
    width, k = data.n_items, min(k, data.n_items)
    check_room(data, data.item_bounds, k)
    allowed = other_items(data)
    if with_self:
        allowed = allowed.map(lambda each: CandidateFilter(csr_array(each.excluded.shape)))
    if isinstance(similarities, SparseProduct):
        lists = similarities.top(allowed, k)
    else:
        lists = top_k(similarities, allowed, k)
    return RowBlockMatrix(
        lists.map(lambda top: top.matrix(width)), data.item_bounds, 8 * (k + 1) * width
    )


def fit_baseline(data: Dataset) -> Baseline:
    """The bias estimate of this data's ratings."""
    stats = data.stats
    sums = stats.item_ratings, stats.item_rating_sums
    total = partial(data.by_user(explicit=True).total, length=data.n_items)
    return Baseline.fit(total, stats.rating_mean, *sums)
