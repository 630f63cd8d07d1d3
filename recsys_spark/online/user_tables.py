"""A table whose rows are looked up by user."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.kernels.hashing import id_keys
from recsys_spark.schema import USER


@dataclass
class UserTable:
    keys: np.ndarray
    """The hash of each row's user, ascending."""
    rows: pa.Table

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        keys = id_keys(table[USER].combine_chunks())
        order = np.argsort(keys, kind="stable")
        return cls(keys[order], table.take(order))

    def rows_of(self, user: str | None) -> pa.Table:
        if user is None:
            return self.rows.slice(0, 0)
        key = id_keys(pa.array([user]))[0]
        first, last = (np.searchsorted(self.keys, key, side) for side in ("left", "right"))
        found = self.rows.slice(first, last - first)
        return found.filter(pc.equal(found[USER].cast(pa.string()), user))
