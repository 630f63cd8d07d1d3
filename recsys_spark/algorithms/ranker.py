"""Candidates from several models, ordered by boosted trees where those beat the models' blend."""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, InstanceOf, model_validator
from scipy.sparse import csr_array

from recsys_spark import heuristics
from recsys_spark.algorithms.base import Algorithm, Iterations, Neighbors
from recsys_spark.algorithms.blend import Blend, HoldoutKind
from recsys_spark.algorithms.defaults import default_members
from recsys_spark.algorithms.recency import ACTIVITY, HistoryModel, record_activity
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.feature_matrices import field_matrices
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.trees import Trees
from recsys_spark.scoring.features import ItemField, PairFeatures
from recsys_spark.scoring.ranker import TreeModel, TreeRanking

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

# Where there is order, each member also scores these short views of the history, by half-life.
_VIEWS = {"on the latest baskets": 1.5, "on the last basket": 0.1}


class Ranker(Blend):
    """The default model. Its members propose candidates, and gradient-boosted trees order them.
    The trees learn from events that the members have not seen. Unless they beat the members' rank
    blend on held-out users, that blend is used. Members that do not suit the data are left out."""

    name = "ranker"

    feedback: Literal["implicit"] = "implicit"
    method: Literal["reciprocal_rank"] = "reciprocal_rank"
    half_life_baskets: None = None
    """A ranker has none of its own. Set it on its members."""
    members: dict[str, InstanceOf[Algorithm]] = Field({}, min_length=1, max_length=20)
    """The models, as for a blend. By default, those of the default model."""
    learn: list[str] = []
    """Members whose weights in the blend each training fits anew. The default is all of them."""
    holdout: HoldoutKind | None = None
    """What is held out to learn from: a "random" share, each user's "last" basket, or the newest
    period in "time". By default it follows `evaluate.split`, or else the data."""
    candidates: Neighbors = 100
    """How many items the trees order for each user, and at least k."""
    trees: Iterations = 200
    """The rounds of boosting."""
    leaves: int = Field(15, ge=2, le=255)
    """The most leaves of a tree."""
    learning_rate: float = Field(0.08, gt=0, le=1)
    """What each tree is multiplied by."""
    always_trees: bool = False
    """Use the trees even if the blend does as well, or the data is too small to tell."""

    @model_validator(mode="before")
    @classmethod
    def _default_members(cls, values: dict[str, Any]) -> dict[str, Any]:
        if isinstance(members := values.get("members"), dict):
            return {"learn": list(members)} | values
        defaults = default_members(values.get("seed", 0))
        return defaults | values | {"weights": defaults["weights"] | values.get("weights", {})}

    @property
    def in_use(self) -> dict[str, Algorithm]:
        return self.members

    @property
    def reads_events(self) -> bool:
        return True

    def validates_on(self, data: Dataset) -> bool:
        """Whether it holds out a part of this data to fit its own weights and trees."""
        return self.always_trees or data.stats.interests >= heuristics.LEAST_PAIRS_TO_VALIDATE

    def suited(self, data: Dataset) -> dict[str, Algorithm]:
        fitting = {name: member for name, member in self.members.items() if member.suits(data)}
        return fitting or self.members

    def similarity_members(self, state: TrainedState) -> list[str]:
        names = super().similarity_members(state)
        return [name for name in names if isinstance(self.members[name], HistoryModel)] or names

    def train(self, state: TrainedState, data: Dataset) -> None:
        """`state` has the trained members already, and any trees."""
        super().train(state, data)
        if "features" in state.facts:
            record_activity(state, data)
            record_item_fields(state, field_matrices(data), data)

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        super().fold_in_items(state, data)
        if "features" in state.facts:
            record_item_fields(state, field_matrices(data), data)

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        if "features" not in state.facts:
            return super().scorer(state, data, users)
        proposer, features = self.proposer_and_features(state, data, users)
        model = data.broadcast(TreeModel(Trees(**state.arrays), state.facts["features"]))
        ranking = partial(TreeRanking, depth=min(self.candidates, data.n_items))
        return proposer.map(ranking, features, model, users.excluded().map(CandidateFilter))

    def proposer_and_features(
        self, state: TrainedState, data: Dataset, users: UserBlocks
    ) -> tuple[Scorers, Blocks[PairFeatures]]:
        """What the trees work on, both when they learn and when they serve."""
        weights, scorers = self.active_weights(state), dict[str, Scorers]()
        for name, each in zip(weights, state.members, strict=True):
            member = self.members[name]
            scorers[name] = member.final_scorer(each, data, users)
            for view, half_life in _VIEWS.items() if state.facts["uses_order"] else ():
                if isinstance(member, HistoryModel) and member.half_life_baskets != half_life:
                    short = users.decayed(half_life)
                    scorers[f"{name} {view}"] = member.final_scorer(each, data, short)
        own = [scorers[name] for name in weights]
        proposer = self.combine(own, list(weights.values()), state.members, data, users)

        count = data.numbers.count
        item_fields = {
            name: state.matrices[f"field{number}"].everywhere(count).map(ItemField.of)
            for number, name in enumerate(state.facts["item_fields"])
        }
        features = _by_name(scorers, data).map(
            partial(PairFeatures, repeats=users.transform.repeats),
            users.baskets,
            state.matrices[ACTIVITY].everywhere(count),
            _by_name(item_fields, data),
            _by_name(field_matrices(data, users), data),
        )
        return proposer, features


def record_item_fields(
    state: TrainedState, fields: dict[str, Blocks[csr_array]], data: Dataset
) -> None:
    """Store these fields of the items. A stored field that is not among them stays as it is."""
    names = state.facts.setdefault("item_fields", list(fields))
    for number, name in enumerate(names):
        if name in fields:
            matrix = RowBlockMatrix(fields[name], data.item_bounds, 32 * data.n_items)
            state.matrices[f"field{number}"] = matrix.materialize()


def _by_name(blocks: dict[str, Blocks[Any]], data: Dataset) -> Blocks[dict[str, Any]]:
    names = list(blocks)
    return data.numbers.map(lambda _, *each: dict(zip(names, each, strict=True)), *blocks.values())
