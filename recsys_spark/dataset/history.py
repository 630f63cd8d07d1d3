"""A block of users' histories, and the matrices that models read from it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.dataset.events import Baskets, Events
from recsys_spark.dataset.rows import find
from recsys_spark.kernels.arrays import csr, entries_of, where, with_values
from recsys_spark.schema import ITEM, WEIGHT

Damping = Literal["log", "sqrt", "binary", "none"]

# What the worst rating counts for on a scale that starts at 0: a star out of five.
_LEAST = 0.2
_LOG_2 = np.log1p(np.float32(1))
# After this many half-lives an item leaves a decayed history, which keeps that short.
_MOST_HALF_LIVES = 6


@dataclass(frozen=True)
class FeedbackTransform:
    """How counts and ratings become interest."""

    damping: Damping
    min_rating: float | None
    scale: tuple[float, float] | None
    """The lowest and the highest rating."""
    window_days: float | None = None
    """Older pairs are left out of training, but are still never recommended."""
    half_life_days: float | None = None
    now: float = 0.0
    """The time that ages count back from, in epoch seconds."""
    has_times: bool = False
    """Whether the events have different times."""
    repeats: bool = False
    """Whether users may want an item again."""
    half_life_baskets: float | None = None
    """If set, a pair's count is capped at 1, and halves with every so many later baskets."""

    def damp(self, counts: np.ndarray) -> np.ndarray:
        """Flattens large counts as `damping` says. A count of 1 stays 1."""
        if self.damping == "log":
            return np.log1p(counts) / _LOG_2
        if self.damping == "sqrt":
            return np.sqrt(counts)
        return np.minimum(counts, 1) if self.damping == "binary" else counts

    def is_dislike(self, ratings: np.ndarray) -> np.ndarray:
        """Whether each rating shows no interest at all.

        A negative one never does. Nor does 0 where it means "no" beside 1, or "neutral" on a scale
        with negative ratings. On a scale such as 0 to 10 it is only the lowest mark.
        """
        low, high = self.scale or (0.0, 0.0)
        if low < 0 or low < high <= 1:
            return ratings <= 0
        return ratings < 0

    def liking(self, ratings: np.ndarray) -> np.ndarray:
        """In [0, 1]: the share of the top rating. An unrated interaction is a middling one."""
        low, high = self.scale or (0.0, 0.0)
        if low == high or high <= 0:
            return np.ones_like(ratings)
        least = max(low / high, 0) if low else _LEAST
        low = max(low, 0)
        place = np.where(np.isnan(ratings), 0.5, ((ratings - low) / (high - low)).clip(0, 1))
        return least + (1 - least) * place


@dataclass
class History:
    """What the users of one block have done: one entry for each pair that has any event."""

    ids: pa.Array
    """The users, one for each row."""
    seen: csr_array
    """Users by items, rows sorted. A value is the pair's net count, after any time decay."""
    columns: dict[str, np.ndarray]
    """float32 per entry of `seen`: `rating` (NaN if none) and `age` in days, where known.
    With repeats and weights there is also `net`, the plain sum of the pair's weights."""
    events: Events | None = None
    """What the entries were merged from, if order or repeats matter."""
    _baskets: dict[FeedbackTransform, Baskets] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Where every count is 1, as with ratings, the counts are not stored."""
        seen = self.seen
        counts = None if (seen.data == 1).all() else seen.data
        arrays = counts, seen.indices, seen.indptr, seen.shape[1]
        return _restored, (self.ids, arrays, self.columns, self.events)

    def interest(self, transform: FeedbackTransform, *, raw_ratings: bool = False) -> csr_array:
        """What ranking models train on.

        With `raw_ratings` a rating stands for itself, so a dislike stays as a negative entry.
        """
        values = self._amounts(transform)
        if (ratings := self.columns.get("rating")) is not None:
            middle = sum(transform.scale or (1, 1)) / 2
            values = values * (
                np.nan_to_num(ratings, nan=middle) if raw_ratings else transform.liking(ratings)
            )
        keep = self.counted(transform) if raw_ratings else self.shows_interest(transform)
        if transform.half_life_baskets:
            keep &= values != 0
        return where(with_values(self.seen, values), keep)

    def opinion(self, transform: FeedbackTransform) -> csr_array:
        """Positive for what the user liked; negative for a rating below the middle of the scale."""
        values = self._amounts(transform)
        low, high = transform.scale or (0.0, 0.0)
        if (ratings := self.columns.get("rating")) is not None and low < high:
            values = values * np.nan_to_num(
                (2 * ratings - low - high) / (high - low), nan=1.0
            ).clip(-1, 1)
        keep = np.where(values > 0, self.shows_interest(transform), values < 0)
        return where(with_values(self.seen, values), keep & self._current(transform))

    def shows_interest(self, transform: FeedbackTransform) -> np.ndarray:
        """For each entry of `seen`, whether ranking models train on it."""
        keep = self.counted(transform)
        if "rating" in self.columns:
            keep &= ~transform.is_dislike(self.columns["rating"])
        return keep

    def counted(self, transform: FeedbackTransform) -> np.ndarray:
        """For each entry of `seen`, whether its net count, age and rating let it count."""
        keep = (self.seen.data > 0) & self._current(transform)
        if transform.min_rating is not None and "rating" in self.columns:
            keep &= ~(self.columns["rating"] < np.float32(transform.min_rating))
        return keep

    def _amounts(self, transform: FeedbackTransform) -> np.ndarray:
        """For each entry of `seen`, its damped count, after any decay by baskets."""
        amounts = transform.damp(self.seen.data)
        if not transform.half_life_baskets:
            return amounts
        baskets = self.baskets(transform)
        half_lives = np.full(len(amounts), np.inf, np.float32)
        half_lives[self.shows_interest(transform)] = (
            baskets.later[baskets.pairs.last] / transform.half_life_baskets
        )
        return np.minimum(amounts, 1) * 0.5**half_lives * (half_lives <= _MOST_HALF_LIVES)

    def _current(self, transform: FeedbackTransform) -> np.ndarray | bool:
        return transform.window_days is None or self.columns["age"] <= transform.window_days

    def ratings(self, transform: FeedbackTransform) -> csr_array:
        """What rating predictors train on."""
        ratings = self.columns.get("rating", np.full(self.seen.nnz, np.nan, np.float32))
        return where(with_values(self.seen, ratings), ~np.isnan(ratings) & self._current(transform))

    def baskets(self, transform: FeedbackTransform) -> Baskets:
        """The events of the pairs that show interest, without returns, in their baskets."""
        transform = replace(transform, half_life_baskets=None)
        if transform not in self._baskets:
            kept = self.where(self.shows_interest(transform))
            events = kept.events or Events(kept.seen.indptr, {ITEM: kept.seen.indices})
            if WEIGHT in events.columns:
                events = events.where(~(events.columns[WEIGHT] <= 0))
            self._baskets[transform] = events.baskets(
                self.seen.shape[1], transform.now, transform.has_times
            )
        return self._baskets[transform]

    def excluded(self, transform: FeedbackTransform, repeat_after_days: float | None) -> csr_array:
        """The seen pairs that must not be recommended.

        With repeats those are the ones that are disliked, or rated below the middle of the scale.
        With `repeat_after_days`, they include the pairs that were active more recently than that.
        Otherwise they are all.
        """
        if repeat_after_days is None and not transform.repeats:
            return self.seen
        barred = np.zeros(self.seen.nnz, bool)
        if repeat_after_days is not None:
            barred |= self.columns["age"] < repeat_after_days
        if transform.repeats and "net" in self.columns:
            barred |= self.columns["net"] < 0
        if transform.repeats and "rating" in self.columns:
            ratings, least = self.columns["rating"], transform.min_rating
            barred |= transform.is_dislike(ratings) | (2 * ratings < sum(transform.scale or ()))
            barred |= least is not None and ratings < np.float32(least)
        return where(self.seen, barred)

    def where(self, keep: np.ndarray) -> History:
        """The entries of `seen` at which `keep` is true, with their events."""
        if keep.all():
            return self
        events = self.events and self.events.where(keep[np.cumsum(self.events.opens_pair) - 1])
        columns = {name: values[keep] for name, values in self.columns.items()}
        return History(self.ids, where(self.seen, keep), columns, events)

    def select(self, ids: pa.Array) -> History:
        """These users, in this order. An unknown one has an empty history."""
        users = find(ids, self.ids)
        entries, starts = entries_of(self.seen.indptr, users)
        seen = csr(self.seen.data[entries], self.seen.indices[entries], starts, self.seen.shape[1])
        columns = {name: values[entries] for name, values in self.columns.items()}
        return History(ids, seen, columns, self.events and self.events.of_users(users))

    def renumber(self, places: np.ndarray, width: int) -> History:
        """Item i becomes item places[i], in a larger catalogue."""
        seen = csr(self.seen.data, places[self.seen.indices], self.seen.indptr, width)
        if events := self.events:
            events = Events(events.starts, events.columns | {ITEM: places[events.columns[ITEM]]})
        return History(self.ids, seen, self.columns, events)


def _restored(
    ids: pa.Array, seen: tuple[Any, ...], columns: dict[str, np.ndarray], events: Events | None
) -> History:
    counts, items, starts, width = seen
    counts = np.ones(len(items), np.float32) if counts is None else counts
    return History(ids, csr(counts, items, starts, width), columns, events)
