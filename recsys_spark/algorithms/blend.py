"""Several models as one: Burke 2002; reciprocal rank after Cormack, Clarke and Buettcher 2009."""

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast

import numpy as np
from pydantic import Field, InstanceOf, model_validator

from recsys_spark.algorithms.base import Algorithm, Neighbors, nearest
from recsys_spark.algorithms.similarity import ItemWeights
from recsys_spark.algorithms.state import NEIGHBORS, TrainedState
from recsys_spark.block_scoring.explainers import Explainer, by_any
from recsys_spark.block_scoring.item_rows import other_items
from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.broadcast import Broadcast
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.scoring.blend import Cascade, MeanRating, RankFusion
from recsys_spark.scoring.fusion import Points
from recsys_spark.scoring.protocol import Scorer
from recsys_spark.settings import suggest

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

Method = Literal["reciprocal_rank", "rank", "score", "interleave", "mean", "cascade", "neighbors"]
HoldoutKind = Literal["random", "last", "time"]


class Blend(ItemWeights):
    """Any models, blends included. An item that is missing from a member's list earns 0 from it."""

    name = "blend"

    members: dict[str, InstanceOf[Algorithm]] = Field(min_length=1, max_length=20)
    """The models. In a config, a list of names; or leave it out, and `weights` names them."""
    weights: dict[str, Annotated[float, Field(ge=0)]] = {}
    """Each member's weight. The default is 1."""
    learn: list[str] = []
    """Members whose weights each training fits anew, on what it holds out. They keep their
    total weight, and train twice."""
    holdout: HoldoutKind | None = "random"
    """What is held out to `learn`: a "random" 15%, each user's "last" basket, or the newest period
    in "time"."""
    method: Method = "reciprocal_rank"
    """How members are combined. With explicit feedback the default is "mean"."""
    depth: Neighbors = 50
    """The length of each member's list, and at least k."""

    @model_validator(mode="before")
    @classmethod
    def _ratings_go_with_their_methods(cls, values: dict[str, Any]) -> dict[str, Any]:
        members, method = values.get("members"), values.get("method")
        last = list(members.values())[-1] if isinstance(members, dict) and members else None
        if method == "mean" or (method == "cascade" and getattr(last, "explicit", False)):
            return {"feedback": "explicit"} | values
        return ({"method": "mean"} if values.get("feedback") == "explicit" else {}) | values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in {*self.weights, *self.learn} - self.members.keys():
            key = "weights" if name in self.weights else "learn"
            raise ValueError(
                f"`{key}` names '{name}', which is no member. {suggest(name, self.members)}"
            )
        if not self.active_weights() or (
            self.learn and not self.active_weights().keys() & self.learn
        ):
            raise ValueError("every weight is 0.")
        if self.learn and not self.has_weights:
            raise ValueError(f'`learn` does not go with method = "{self.method}".')
        members = list(self.in_use.values())
        if self.method == "cascade" and len(members) != 2:
            raise ValueError("a cascade has two members: the first proposes, the second orders.")
        rating = (
            members if self.method == "mean" else members[1:] if self.method == "cascade" else []
        )
        if (self.explicit or self.method == "mean") and not (
            self.explicit and rating and all(m.explicit for m in rating)
        ):
            raise ValueError(
                'ratings come from method = "mean" over members with feedback = "explicit", or '
                "from a cascade that ends in one."
            )
        return self

    @property
    def has_weights(self) -> bool:
        """Whether the method uses weights that can change without training again."""
        return self.method not in ("cascade", "neighbors") and self.explicit == (
            self.method == "mean"
        )

    def active_weights(self, state: TrainedState | None = None) -> dict[str, float]:
        """The weights above 0. Those that `state` has learned replace the given ones."""
        given = self.weights | (state.facts.get("weights", {}) if state else {})
        return {name: weight for name in self.members if (weight := given.get(name, 1.0))}

    @property
    def in_use(self) -> dict[str, Algorithm]:
        """The members that have a weight, or may learn one."""
        names = {*self.active_weights(), *self.learn}
        return {name: member for name, member in self.members.items() if name in names}

    @property
    def trains_in_jvm(self) -> bool:
        return any(member.trains_in_jvm for member in self.in_use.values())

    @property
    def reads_events(self) -> bool:
        of_members = any(member.reads_events for member in self.in_use.values())
        return super().reads_events or of_members or self.holdout != "random"

    def suited(self, data: Dataset) -> dict[str, Algorithm]:
        """The members that train on this data."""
        return self.in_use

    def identity(self) -> Hashable:
        return super().identity(), *(member.identity() for member in self.members.values())

    def settings(self) -> dict[str, Any]:
        members = {name: member.settings() for name, member in self.members.items()}
        return (
            {"algorithm": self.name}
            | self.model_dump(mode="json", exclude={"members"})
            | {"members": members}
        )

    def check(self, data: Dataset) -> None:
        self.check_recency(data)
        for member in self.suited(data).values():
            member.check(data)

    def train(self, state: TrainedState, data: Dataset) -> None:
        """`state.members` has the trained members already, so this only combines them."""
        names = self.active_weights(state)
        state.facts["members"] = {n: s.facts for n, s in zip(names, state.members, strict=True)}
        self._merge_members(state, data)

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        for member, each in self._trained(state):
            member.fold_in_items(each, data)
        if any((each.trained & ~state.trained).any() for each in state.members):
            self._merge_members(state, data)

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        if self.method == "neighbors":
            return super().scorer(state, data, users)
        scorers = [member.final_scorer(each, data, users) for member, each in self._trained(state)]
        weights = list(self.active_weights(state).values())
        return self.combine(scorers, weights, state.members, data, users)

    def combine(
        self,
        scorers: list[Scorers],
        weights: list[float],
        states: list[TrainedState],
        data: Dataset,
        users: UserBlocks,
    ) -> Scorers:
        """The scorers of this blend's method over some members, with any weights."""
        depth, scale = self.depth, data.transform.scale
        if self.method == "cascade":
            return scorers[0].map(partial(Cascade, depth=depth, credited_member=1), scorers[1])
        points = cast(Points, "reciprocal_rank" if self.method == "mean" else self.method)
        fused = self._fused(
            scorers, points, weights, states, data, users.excluded().map(CandidateFilter)
        )
        if self.method != "mean":
            return fused

        def by_mean_rating(fusion: RankFusion, knows_item: np.ndarray) -> Scorer:
            assert scale is not None
            mean = MeanRating(fusion.members, weights, knows_item, scale)
            return Cascade(fusion, mean, depth * len(weights))

        return fused.map(by_mean_rating, data.broadcast(np.array([s.trained for s in states])))

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        if NEIGHBORS in state.matrices and not recompute:
            return super().item_scorer(state, data)
        names = self.similarity_members(state)
        states = dict(zip(self.active_weights(state), state.members, strict=True))
        scorers = [self.members[n].item_scorer(states[n], data, recompute) for n in names]
        points: Points = "sum" if self.method == "neighbors" else "reciprocal_rank"
        weights = [self.active_weights(state)[name] for name in names]
        return self._fused(
            scorers, points, weights, [states[n] for n in names], data, other_items(data)
        )

    def similarity_members(self, state: TrainedState) -> list[str]:
        """The members that have a say in which items are similar."""
        return list(self.active_weights(state))

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        return by_any(list(self.explainers(state, data, users, self.name).values()))

    def explainers(
        self, state: TrainedState, data: Dataset, users: UserBlocks, name: str
    ) -> dict[str, Explainer]:
        if self.method == "neighbors":
            return {name: super().explainer(state, data, self.view(users))}
        users = self.view(users)
        explainers = (m.explainer(each, data, m.view(users)) for m, each in self._trained(state))
        return dict(zip(self.active_weights(state), explainers, strict=True))

    def _trained(self, state: TrainedState) -> list[tuple[Algorithm, TrainedState]]:
        members = (self.members[name] for name in self.active_weights(state))
        return list(zip(members, state.members, strict=True))

    def _merge_members(self, state: TrainedState, data: Dataset) -> None:
        deciding = state.members[1:] if self.method == "cascade" else state.members
        state.trained = cast(np.ndarray, np.any([each.trained for each in deciding], axis=0))
        if self.method == "neighbors":
            state.matrices.clear()
            merged = nearest(self.item_scorer(state, data), data, self.depth)
            state.matrices[NEIGHBORS] = merged.materialize(checkpoint=True)

    def _fused(
        self,
        scorers: list[Scorers],
        points: Points,
        weights: list[float],
        states: list[TrainedState],
        data: Dataset,
        default_filters: Blocks[CandidateFilter],
    ) -> Scorers:
        known = np.array([each.trained for each in states])
        shares = np.where(known.all(axis=0), 1, np.average(known, 0, weights))
        depth = min(self.depth, data.n_items)

        def fusion(
            default_filter: CandidateFilter,
            shares: np.ndarray,
            popular: np.ndarray,
            *members: Scorer,
        ) -> Scorer:
            return RankFusion(members, weights, points, depth, shares, popular, default_filter)

        return default_filters.map(
            fusion, data.broadcast(shares.astype(np.float32)), _popularity(data), *scorers
        )


def _popularity(data: Dataset) -> Broadcast[np.ndarray]:
    if "popularity" not in data.derived:
        users = np.log1p(data.stats.item_users, dtype=np.float32)
        data.derived["popularity"] = data.broadcast(users / max(users.max(), 1))
    return data.derived["popularity"]
