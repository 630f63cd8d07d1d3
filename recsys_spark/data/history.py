"""A block of users' histories, and the matrices that models read from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.data.rows import UserRows, find
from recsys_spark.kernels.arrays import csr, entries_of, entry_rows, per_entry, where, with_values
from recsys_spark.kernels.hashing import id_keys, mix
from recsys_spark.schema import ITEM, RATING

Damping = Literal["log", "sqrt", "binary", "none"]

# What the worst rating counts for on a scale that reaches 0 or below: a star out of five.
_LEAST = 0.2


@dataclass(frozen=True)
class Reading:
    """How counts and ratings become interest."""

    damping: Damping
    min_rating: float | None
    scale: tuple[float, float] | None
    """The lowest and the highest rating."""
    window_days: float | None = None
    """Pairs older than this are seen, and nothing more."""

    def damp(self, counts: np.ndarray) -> np.ndarray:
        """A count of 1 stays 1."""
        if self.damping == "log":
            return np.log1p(counts) / np.log1p(np.float32(1))
        if self.damping == "sqrt":
            return np.sqrt(counts)
        return np.minimum(counts, 1) if self.damping == "binary" else counts

    def liking(self, ratings: np.ndarray) -> np.ndarray:
        """In (0, 1]: the share of the top rating. An unrated interaction is a middling one."""
        low, high = self.scale or (0.0, 0.0)
        if low == high:
            return np.ones_like(ratings)
        least = low / high if low > 0 else _LEAST
        place = np.nan_to_num(np.clip((ratings - low) / (high - low), 0, 1), nan=0.5)
        return least + (1 - least) * place


@dataclass
class History:
    ids: pa.Array
    seen: csr_array
    """Users by items, rows sorted. A value is the pair's net count, after any time decay."""
    columns: dict[str, np.ndarray]
    """float32 per entry of `seen`: `rating` (NaN if none) and `age` in days, where known."""

    def interest(self, reading: Reading, *, raw_ratings: bool = False) -> csr_array:
        """What ranking models train on. With `raw_ratings`, a rating stands for itself."""
        values = reading.damp(self.seen.data)
        if (ratings := self.columns.get("rating")) is not None:
            middle = sum(reading.scale or (1, 1)) / 2
            values = values * (
                np.nan_to_num(ratings, nan=middle) if raw_ratings else reading.liking(ratings)
            )
        return where(with_values(self.seen, values), self._interested(reading))

    def opinion(self, reading: Reading) -> csr_array:
        """Positive for what the user liked; negative for a rating below the middle of the scale."""
        values = reading.damp(self.seen.data)
        low, high = reading.scale or (0.0, 0.0)
        if (ratings := self.columns.get("rating")) is not None and low < high:
            values = values * np.nan_to_num((2 * ratings - low - high) / (high - low), nan=1.0)
            if reading.min_rating is not None:
                values = np.where(ratings < reading.min_rating, np.minimum(values, 0), values)
        return where(with_values(self.seen, values), (values != 0) & self._current(reading))

    def recent(self, reading: Reading, half_life: float | None, window: float | None) -> csr_array:
        """1 for each pair with interest, halved every `half_life` days, within `window` days."""
        ages = self.columns.get("age", np.zeros(self.seen.nnz, np.float32))
        # The floor lets old pairs order the items that have no new ones.
        weights = np.maximum(0.5 ** (np.floor(ages) / (half_life or np.inf)), 1e-9)
        keep = self._interested(reading) & (ages <= (window or np.inf))
        return where(with_values(self.seen, weights), keep)

    def _interested(self, reading: Reading) -> np.ndarray:
        keep = (self.seen.data > 0) & self._current(reading)
        if reading.min_rating is not None and "rating" in self.columns:
            keep &= ~(self.columns["rating"] < np.float32(reading.min_rating))
        return keep

    def _current(self, reading: Reading) -> np.ndarray | bool:
        return reading.window_days is None or self.columns["age"] <= reading.window_days

    def ratings(self, reading: Reading) -> csr_array:
        ratings = self.columns.get("rating", np.full(self.seen.nnz, np.nan, np.float32))
        return where(with_values(self.seen, ratings), ~np.isnan(ratings) & self._current(reading))

    def select(self, ids: pa.Array) -> History:
        """These users, in this order. An unknown one has an empty history."""
        entries, starts = entries_of(self.seen.indptr, find(ids, self.ids))
        seen = csr(self.seen.data[entries], self.seen.indices[entries], starts, self.seen.shape[1])
        return History(ids, seen, {name: values[entries] for name, values in self.columns.items()})

    def renumber(self, places: np.ndarray, width: int) -> History:
        """Item i becomes item places[i], in a larger catalogue."""
        seen = csr(self.seen.data, places[self.seen.indices], self.seen.indptr, width)
        return replace(self, seen=seen)


def divided(
    history: History,
    catalogue: pa.Array,
    item_keys: np.ndarray,
    *,
    reading: Reading,
    share: float,
    seed: int,
) -> tuple[History, UserRows]:
    """The history without about `share` of the pairs that show interest, and those pairs."""
    seen, keys = history.seen, id_keys(history.ids)
    draws = mix(per_entry(seen, mix(keys, seed)) ^ item_keys[seen.indices])
    held = (draws < np.uint64(share * 2**64)) & history._interested(reading)
    columns = {ITEM: catalogue.take(seen.indices[held])}
    if "rating" in history.columns:
        columns[RATING] = pa.array(history.columns["rating"][held])
    rest = {name: values[~held] for name, values in history.columns.items()}
    rows = UserRows(history.ids, keys, entry_rows(seen)[held].astype(np.int32), columns)
    return History(history.ids, where(seen, ~held), rest), rows
