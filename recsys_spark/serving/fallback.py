"""What completes short lists: the items that are popular now, in a segment and overall."""

from typing import TYPE_CHECKING

from scipy.sparse import csr_array

from recsys_spark.algorithms.segments import GROUP_ITEMS, MAX_GROUPS, BySegment, segments_of
from recsys_spark.dataset.feature_matrices import describe
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.kernels.arrays import scaled_rows
from recsys_spark.kernels.weighting import ones, shorten_rows
from recsys_spark.schema import USER
from recsys_spark.serving.finishing import Fallback, as_vectors

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset


def by_segment(data: Dataset) -> BySegment | None:
    """What is popular now in each segment of users, if they have categories."""
    if "by segment" not in data.derived:
        has_segments = data.has_categories(USER)
        data.derived["by segment"] = BySegment.count(data, data.trend) if has_segments else None
    found: BySegment | None = data.derived["by segment"]
    return found


def for_users(data: Dataset, users: UserBlocks) -> Blocks[Fallback]:
    segments = by_segment(data)
    if "trending" not in data.derived:
        shares = segments.shares if segments else csr_array((1, data.n_items))
        data.derived["trending"] = data.broadcast((as_vectors(data.stats.item_trend), shares))
    popular = data.derived["trending"]
    if not segments:
        return data.numbers.map(lambda _, both: Fallback(*both), popular)
    members = segments_of(data, users, segments.vocabulary)
    return members.map(lambda groups, both: Fallback(both[0], both[1], groups), popular)


def for_items(data: Dataset) -> Blocks[Fallback]:
    """For blocks of items: what is popular in an item's own categories, and then overall."""
    overall, trend = data.broadcast(as_vectors(data.stats.item_trend)), data.stats.item_trend
    described = describe(data, only="categories")
    labels = described.matrix(described.vocabulary(MAX_GROUPS)).map(ones).cache()
    size = 8 * data.n_items * (1 + 4 * len(described.fields))
    shares = labels.map(scaled_rows, data.per_item(trend / max(trend.max(), 1e-30)))
    by_category = RowBlockMatrix(shares, data.item_bounds, size).flip()
    top = by_category.map(lambda rows: shorten_rows(rows, GROUP_ITEMS, None)).materialize()
    return labels.map(
        lambda own, popular, shares: Fallback(popular, shares, own),
        overall,
        top.everywhere(labels.count),
    )
