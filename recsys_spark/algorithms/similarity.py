"""The search for similar users or items, and `ItemWeights`, the base of item-by-item models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, get_args

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.algorithms.base import fit_baseline
from recsys_spark.algorithms.recency import HistoryModel
from recsys_spark.algorithms.state import NEIGHBORS, TrainedState
from recsys_spark.block_scoring.explainers import Explainer, by_weights
from recsys_spark.block_scoring.item_rows import each_item
from recsys_spark.block_scoring.products import Scorers, SparseProduct
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import lengths, values_at, where, with_values
from recsys_spark.kernels.formula import FormulaKind, ScoreFormula
from recsys_spark.kernels.weighting import Weigher, Weighting, inverse, ones, shorten_rows, squares
from recsys_spark.settings import Search

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

Name = Literal[
    "cosine", "pearson", "pearson_baseline", "adjusted_cosine", "jaccard", "euclidean", "lift"
]
Statistic = Callable[[csr_array], np.ndarray]
MAX_POSTINGS = 5000
_CENTERED = ("pearson", "pearson_baseline", "adjusted_cosine")


class Neighborhood(HistoryModel):
    """The settings that compare two items by their users, or two users by their items."""

    ranking_shrinkage: ClassVar[float]

    similarity: Name | None = None
    """How rows are compared. The default is "cosine", or "pearson_baseline" to predict ratings."""
    shrinkage: Annotated[float | None, Search(0.3, 300.0)] = Field(None, ge=0)
    """A similarity that rests on n shared entries is multiplied by n / (n + shrinkage).
    The default is 10 between items and 0 between users, or 100 to predict ratings."""
    min_support: int = Field(1, ge=1)
    """The fewest shared entries that make a neighbour."""
    min_similarity: float = Field(0.0, ge=0)
    """A neighbour's similarity is above this."""
    weighting: Annotated[Weighting, Search(choices=get_args(Weighting), feedback="implicit")] = (
        "none"
    )
    """Makes sharing a very active user, or a very popular item, count for less."""
    damping: Annotated[float, Search(0.01, 1.0, feedback="explicit")] = Field(0.1, ge=0)
    """Added to the sum of similarities under a predicted rating, to temper weak neighbours."""
    max_postings: int = Field(MAX_POSTINGS, ge=1)
    """A shared user or item with more entries than this contributes a seeded sample of them."""

    @property
    def _name(self) -> Name:
        return self.similarity or ("pearson_baseline" if self.explicit else "cosine")

    @property
    def _on_ratings(self) -> bool:
        return self.explicit or self._name in _CENTERED

    def check(self, data: Dataset) -> None:
        super().check(data)
        if self._on_ratings and not data.stats.ratings:
            raise InputError(
                f'similarity = "{self._name}" compares ratings, and the interactions have none. '
                'Use "cosine", "jaccard" or "lift".'
            )

    def compare(self, data: Dataset, state: TrainedState, *, users: bool) -> SimilaritySearch:
        name, on_ratings, stats = self._name, self._on_ratings, data.stats
        reweightings: list[Callable[[csr_array], csr_array]] = []
        if name == "pearson_baseline":
            reweightings.append((state.baseline or fit_baseline(data)).residuals)
        if name in ("jaccard", "lift"):
            reweightings.append(ones)
        elif name == "adjusted_cosine" or self.weighting != "none":
            counts = stats.item_ratings if on_ratings else stats.item_users
            means = stats.item_rating_sums / np.maximum(stats.item_ratings, 1)
            center = name == "adjusted_cosine"
            reweightings.append(Weigher(users, center, self.weighting, data.n_users, counts, means))
        usual = 100.0 if self.explicit else self.ranking_shrinkage
        shrinkage = usual if self.shrinkage is None else self.shrinkage
        form, statistic = _form(name, self.explicit, data.n_items if users else data.n_users)
        formula = ScoreFormula(form, shrinkage, self.min_support, self.min_similarity)
        return SimilaritySearch(
            data, on_ratings, reweightings, formula, statistic, self.max_postings, self.seed
        )


class ItemWeights(HistoryModel):
    """A model in which each item of a history adds its row of weights to the scores."""

    def history(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Blocks[csr_array]:
        """Users by items: what each item's row of weights is multiplied by."""
        return users.interest

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        return SparseProduct(self.history(state, data, users), state.matrices[NEIGHBORS]).scorers()

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        return SparseProduct(each_item(data), state.matrices[NEIGHBORS]).scorers()

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        influence = state.matrices[NEIGHBORS].transpose(data.item_bounds)
        # With repeats an item may add to its own score, but it is never its own reason.
        others = influence.map(lambda m, own: where(m, values_at(own, m) == 0), each_item(data))
        return by_weights(self.history(state, data, users), others)


class ClippedItemWeights(ItemWeights):
    """Item weights that can ignore how much of an item a user took."""

    feedback: Literal["implicit"] = "implicit"
    max_interest: Annotated[float | None, Search(choices=(None, 1.0))] = Field(None, gt=0)
    """Interest is capped at this. With 1, buying a dozen is like buying one."""

    def clipped(self, interest: Blocks[csr_array]) -> Blocks[csr_array]:
        most = self.max_interest
        return interest.map(lambda m: with_values(m, m.data.clip(max=most))) if most else interest

    def history(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Blocks[csr_array]:
        return self.clipped(users.interest)


def _form(name: Name, explicit: bool, total: int) -> tuple[FormulaKind, Statistic | None]:
    """How sums become a similarity, and the number that this needs for each row."""
    if name in _CENTERED:
        return FormulaKind.SHARED_PEARSON if name == "pearson" else FormulaKind.SHARED_COSINE, None
    if name == "euclidean":
        # A missing rating is unknown, where a missing interaction is a zero.
        return (FormulaKind.SHARED_DISTANCE, None) if explicit else (FormulaKind.DISTANCE, squares)
    if name == "jaccard":
        return FormulaKind.JACCARD, lengths
    if name == "lift":
        return FormulaKind.PRODUCT, lambda rows: total**0.5 * inverse(lengths(rows))
    return FormulaKind.PRODUCT, lambda rows: inverse(squares(rows), 0.5)


@dataclass
class SimilaritySearch:
    """Finds similar items or similar users, by a sparse product of the weighted interactions."""

    data: Dataset
    on_ratings: bool
    reweightings: list[Callable[[csr_array], csr_array]]
    """Applied in turn to blocks of users by items."""
    formula: ScoreFormula
    statistic: Statistic | None
    """The number per row that the formula needs, such as its inverse norm."""
    max_postings: int
    seed: int

    def weighted(self, users: UserBlocks) -> Blocks[csr_array]:
        """These users by items, after the reweightings."""
        blocks = users.feedback(self.on_ratings)
        for reweighting in self.reweightings:
            blocks = blocks.map(
                lambda matrix, apply: apply(matrix), self.data.broadcast(reweighting)
            )
        return blocks

    def sides(self) -> tuple[RowBlockMatrix, RowBlockMatrix]:
        """The reweighted matrix, by user and by item."""
        data = self.data
        if not self.reweightings:
            return data.by_user(self.on_ratings), data.by_item(self.on_ratings)
        by_user = data.user_matrix(self.weighted(data.everyone)).cache()
        return by_user, by_user.transpose(data.item_bounds).cache()

    def of_items(self) -> SparseProduct:
        by_user, by_item = self.sides()
        longest = self.data.stats.block_longest.max()
        postings = capped(by_user, self.max_postings, longest, "users have", "items", self.seed)
        return self.product(by_item.parts, by_item, postings)

    def product(
        self, rows: Blocks[csr_array], candidates: RowBlockMatrix, postings: RowBlockMatrix
    ) -> SparseProduct:
        """Compare `rows` with `candidates`, whose transpose is `postings`."""
        if self.statistic is None:
            return SparseProduct(rows, postings, self.formula)
        columns = candidates.map(self.statistic, size=8 * int(candidates.bounds[-1]))
        return SparseProduct(rows, postings, self.formula, rows.map(self.statistic), columns)


def capped(
    postings: RowBlockMatrix, limit: int, longest: float, rows: str, entries: str, seed: int
) -> RowBlockMatrix:
    """Sample rows down to `limit` entries, since a crawler with n items makes n * n pairs.

    `longest` is the longest row's length. `rows` and `entries` are words for the note to the user.
    """
    count = longest > limit and postings.total(lambda part: int((lengths(part) > limit).sum()))
    if not count:
        return postings
    postings.workspace.note(
        f"{count:,} {rows} more than {limit:,} {entries} (max_postings); a seeded sample counted."
    )
    return postings.map(lambda part: shorten_rows(part, limit, seed))


def shared_users(data: Dataset, seed: int) -> Scorers:
    """Plain cosine between items, for models that have no similarity of their own."""
    form, statistic = _form("cosine", False, data.n_users)
    search = SimilaritySearch(data, False, [], ScoreFormula(form), statistic, MAX_POSTINGS, seed)
    return search.of_items().scorers()
