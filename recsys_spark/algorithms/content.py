"""Items whose features resemble what the user likes: Lops, de Gemmis and Semeraro 2011."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark import heuristics
from recsys_spark.algorithms.base import Neighbors, nearest
from recsys_spark.algorithms.similarity import ItemWeights
from recsys_spark.algorithms.state import NEIGHBORS, TrainedState
from recsys_spark.block_scoring.explainers import Explainer
from recsys_spark.block_scoring.products import Scorers, SparseProduct
from recsys_spark.dataset.feature_matrices import describe
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.errors import InputError
from recsys_spark.kernels import arrays, profiles
from recsys_spark.kernels.formula import FormulaKind, ScoreFormula
from recsys_spark.kernels.weighting import shorten_rows, squares
from recsys_spark.scoring.blend import Cascade
from recsys_spark.scoring.dense import ItemRanges
from recsys_spark.scoring.protocol import Scorer
from recsys_spark.scoring.sparse import SparsePairScorer
from recsys_spark.settings import Search
from recsys_spark.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

MAX_FEATURES = 2_000_000
_CANDIDATES = 100


class Content(ItemWeights):
    """Compares the feature vectors of the items table, so it also knows items that no one has."""

    name = "content"

    feedback: Literal["implicit"] = "implicit"
    method: Literal["neighbors", "profile"] = "neighbors"
    """Add up the neighbours of the items in a history; or take the cosine to the user's profile,
    the sum of the vectors of what they liked minus what they disliked."""
    similarity: Literal["cosine", "euclidean", "pearson"] = "cosine"
    """How items are compared with each other."""
    shrinkage: Annotated[float, Search(0.0, 10.0)] = Field(0.0, ge=0)
    """A cosine that rests on n shared features is multiplied by n / (n + shrinkage)."""
    neighbors: Annotated[Neighbors, Search(10, 200)] = 50
    """How many similar items each item keeps."""
    profile_features: int = Field(500, ge=1)
    """A profile keeps this many of its strongest features."""
    max_postings: int | None = Field(None, ge=1)
    """A feature that more items than this have proposes only its strongest ones as candidates. By
    default the search is exact up to a billion multiplications, or 2,000 per row."""

    def suits(self, data: Dataset) -> bool:
        return data.items is not None

    def check(self, data: Dataset) -> None:
        self.check_recency(data)
        if data.items is None:
            raise InputError("content needs a table of items. Add [items].")

    def train(self, state: TrainedState, data: Dataset) -> None:
        described = describe(data)
        vocabulary = described.vocabulary(MAX_FEATURES)
        if not len(vocabulary.keys):
            data.workspace.note("content found no features. Name some in [items], such as `text`.")
        state.arrays, state.facts["features"] = vocabulary.to_arrays("item"), len(vocabulary.keys)
        self._learn(state, data, described.matrix(vocabulary))
        self._limit_profiles(state, data)

    def fold_in_items(self, state: TrainedState, data: Dataset) -> None:
        """Encode the items that had no features with the saved vocabulary, and compare again."""
        self._limit_profiles(state, data)  # Format 1 has no such fact.
        if state.trained.all() or data.items is None:
            return
        today = describe(data).matrix(Vocabulary.from_arrays(state.arrays, "item"))
        new = today.map(
            lambda m, old: arrays.where(m, ~arrays.per_entry(m, old)), data.per_item(state.trained)
        ).cache()
        if any(new.map(lambda matrix: matrix.nnz).collect()):
            self._learn(state, data, state.matrices["features"].parts.map(lambda a, b: a + b, new))

    def scorer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Scorers:
        if self.method == "neighbors":
            return super().scorer(state, data, users)
        rows, limit = self._profiles(state, users).cache(), state.facts["profile_postings"]
        features = state.matrices["features"]
        return self._search({}, rows, features, ScoreFormula(), _CANDIDATES, limit=limit)

    def item_scorer(self, state: TrainedState, data: Dataset, recompute: bool = False) -> Scorers:
        if NEIGHBORS in state.matrices and not recompute:
            return super().item_scorer(state, data)
        return self._similarities(state.matrices["features"], {})

    def explainer(self, state: TrainedState, data: Dataset, users: UserBlocks) -> Explainer:
        if self.method == "neighbors":
            return super().explainer(state, data, users)
        return self.by_similarity(state, data, users.opinion)

    def _profiles(self, state: TrainedState, users: UserBlocks) -> Blocks[csr_array]:
        strongest = partial(profiles.profiles, keep=self.profile_features)
        return state.matrices["features"].join(users.opinion, strongest)

    def _limit_profiles(self, state: TrainedState, data: Dataset) -> None:
        """The limit is fixed for everyone, so that a list does not depend on who else is served."""
        if self.method == "profile" and "profile_postings" not in state.facts:
            rows = self._profiles(state, self.view(data.everyone))
            state.facts["profile_postings"] = self._limit(rows, state.matrices["features"])

    def _limit(self, rows: Blocks[csr_array], items: RowBlockMatrix) -> int:
        """`max_postings`, or what suits a comparison of these rows with the items."""
        if self.max_postings:
            return self.max_postings
        sums = rows.map(lambda m: np.append(arrays.column_sums(m), m.shape[0]).astype(np.float32))
        queries, (count,) = np.split(sums.reduce(np.add), [-1])
        return int(
            heuristics.content_max_postings(queries, items.total(profiles.holders), int(count))
        )

    def _learn(self, state: TrainedState, data: Dataset, parts: Blocks[csr_array]) -> None:
        parts = parts.cache()
        counts = np.concatenate(parts.map(arrays.lengths).collect())
        features = RowBlockMatrix(
            parts, data.item_bounds, 8 * int(counts.sum() + len(counts))
        ).materialize(checkpoint=True)
        state.matrices["features"], state.trained = features, counts > 0
        if self.method == "neighbors":
            similar = nearest(self._similarities(features, state.facts), data, self.neighbors)
            state.matrices[NEIGHBORS] = similar.materialize(checkpoint=True)

    def _similarities(self, features: RowBlockMatrix, facts: dict[str, Any]) -> Scorers:
        if self.similarity == "euclidean":
            return self._search(
                facts,
                features.parts,
                features,
                ScoreFormula(FormulaKind.DISTANCE),
                2 * self.neighbors,
            )
        if self.similarity == "cosine":
            return self._search(
                facts,
                features.parts,
                features,
                ScoreFormula(shrinkage=self.shrinkage),
                2 * self.neighbors,
            )
        left, right = (features.map(partial(profiles.for_pearson, sign=sign)) for sign in (-1, 1))
        return self._search(
            facts, left.parts, right, ScoreFormula(), 2 * self.neighbors, profiles.unchanged
        )

    def _search(
        self,
        facts: dict[str, Any],
        rows: Blocks[csr_array],
        items: RowBlockMatrix,
        formula: ScoreFormula,
        depth: int,
        statistic: profiles.Statistic | None = None,
        limit: int | None = None,
    ) -> Scorers:
        """Compare `rows` with all items.

        Past `max_postings`, only a feature's strongest items become candidates. The best `depth`
        candidates are then scored exactly, and `facts` records the cap.
        """
        statistic = statistic or (
            squares if formula.form == FormulaKind.DISTANCE else profiles.inverse_norms
        )
        limit, holders = limit or self._limit(rows, items), items.total(profiles.holders)
        postings = items.flip(holders)
        stats = rows.map(statistic), items.map(statistic, size=8 * int(items.bounds[-1]))
        if limit >= holders.max():
            return SparseProduct(rows, postings.materialize(), formula, *stats).scorers()
        facts["max_postings"] = limit
        items.workspace.note(
            f"content found candidates through the {limit:,} strongest items of each of "
            f"{np.count_nonzero(holders > limit):,} common features, and scored them exactly."
        )
        short = postings.map(
            lambda part: shorten_rows(part, limit, None),
            size=8 * int((np.minimum(holders, limit) + 1).sum()),
        )
        proposers = SparseProduct(rows, short.materialize(), formula, *stats).scorers()

        def cascade(proposer: Scorer, left: csr_array, ranges: ItemRanges) -> Scorer:
            return Cascade(proposer, SparsePairScorer(left, ranges, formula, statistic), depth, 0.0)

        return proposers.map(cascade, rows, items.ranges(rows.count))
