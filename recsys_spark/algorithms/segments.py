"""Popularity within segments of users, for the popularity model and for the fallback."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.block_scoring.products import SparseProduct
from recsys_spark.dataset.feature_matrices import describe
from recsys_spark.dataset.popularity import PopularityWeights
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.kernels import arrays
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.formula import ScoreFormula
from recsys_spark.kernels.weighting import ones
from recsys_spark.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

MAX_GROUPS = 2000
"""The most segments or categories. The commonest are kept."""
GROUP_ITEMS = 1000
"""How many of its most popular items each keeps."""
# A segment's counts are divided by its size plus this, so that a small segment matters less.
_DAMPING = 10


def segments_of(data: Dataset, users: UserBlocks, vocabulary: Vocabulary) -> Blocks[csr_array]:
    """Users by segments. Each value of the users table's categories is a segment."""
    return describe(data, users, "categories").matrix(vocabulary).map(ones)


@dataclass
class BySegment:
    vocabulary: Vocabulary
    shares: csr_array
    """Segments by items: the share of the segment that has each of its favourite items."""

    @staticmethod
    def count(data: Dataset, weights: PopularityWeights) -> BySegment:
        """An item needs two users of a segment, so that no list gives away one person's history."""
        terms = describe(data, data.everyone, "categories")
        vocabulary = terms.vocabulary(MAX_GROUPS, least_rows=2)
        bounds = np.linspace(0, max(len(vocabulary.keys), 1), data.numbers.count + 1).astype(int)
        by_user = data.user_matrix(terms.matrix(vocabulary).map(ones))
        members = by_user.transpose(bounds).cache().parts

        # Segments by users, times users by items, sums each segment's weights.
        pairs = data.everyone.histories.map(partial(weights.of_pairs, transform=data.transform))
        inverse_sizes = members.map(lambda rows: 1 / (arrays.lengths(rows) + _DAMPING))
        formula = ScoreFormula(min_support=2)
        product = SparseProduct(members, data.user_matrix(pairs), formula, inverse_sizes)
        width = data.n_items
        no_filter = members.map(lambda rows: CandidateFilter(csr_array((rows.shape[0], width))))
        top = product.top(no_filter, min(GROUP_ITEMS, width)).map(lambda lists: lists.matrix(width))
        return BySegment(vocabulary, arrays.stack(top.collect()))
