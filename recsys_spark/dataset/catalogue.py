"""What scoring needs of a data set beside its users' histories. It loads no Spark."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.broadcast import Broadcast
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.text.terms import Kind, Placed

if TYPE_CHECKING:
    from recsys_spark.engine.workspace import Workspace


@dataclass
class FeatureTable:
    """A side table of items or of users."""

    fields: list[tuple[str, Kind, float]]
    """The name, the kind and the weight of each."""
    place: Callable[[list[int], UserBlocks | None], Blocks[Placed]]
    """Brings the fields with these numbers to the blocks of these users or, with None, of items."""


class ItemCatalogue(ABC):
    """The items and their blocks. `Dataset` and the online `ServedData` both build on this.

    `Dataset` explains the attributes.
    """

    workspace: Workspace
    catalogue: Broadcast[pa.Array]
    numbers: Blocks[int]
    item_bounds: np.ndarray
    derived: dict[str, Any]

    @abstractmethod
    def feature_tables(self, role: str) -> list[FeatureTable]:
        """Those of the items or of the users. `role` is the name of their id column."""

    @property
    def n_items(self) -> int:
        return len(self.catalogue.value)

    def broadcast[T](self, value: T) -> Broadcast[T]:
        return Broadcast(self.workspace, value)

    def item_matrix(self, rows: np.ndarray) -> RowBlockMatrix:
        """A matrix with a row per item, from an array on the driver."""
        return RowBlockMatrix.of(self.workspace, rows.astype(np.float32), self.item_bounds)

    def per_item(self, values: np.ndarray) -> Blocks[np.ndarray]:
        """A number for each item, cut into the item blocks."""
        return RowBlockMatrix.of(self.workspace, values, self.item_bounds).parts
