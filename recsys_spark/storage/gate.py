"""The quality gate: is this run fit to replace the published one?"""

from collections.abc import Iterator
from statistics import median_low
from typing import Any

import numpy as np
from pydantic import Field

from recsys_spark.data.pack import DAY
from recsys_spark.settings import Settings
from recsys_spark.storage.runs import Manifest, clock

_WEEK, _WEEKS = 7 * 24, 4
HOURS = _WEEKS * _WEEK + 24
"""How far back from the newest event the gate looks."""
# Data that has never been fresher than this many days is a fixed file, and cannot go stale.
_ARCHIVE_DAYS = 7
# With no earlier week to compare with, a silence may still be a weekend.
_WEEKEND_DAYS = 2.5
# Where fewer pairs than these are expected, none at all, or only a few, may be chance.
_NOTICED_MISSING, _NOTICED_THIN = 10, 50


class Gate(Settings):
    """[gate]. A `min_` is a share of the published run's figure, and 0 turns its check off."""

    min_rows: float = Field(0.75, ge=0)
    """Rows of input. Losing only repeated rows does not count."""
    max_late_days: float = Field(0.9, gt=0)
    """How much older than usual the newest event may be, unless those hours are always quiet."""
    min_last_day: float = Field(0.2, ge=0)
    """Pairs active on the last day, as a share of the same weekday in the four weeks before."""
    min_users: float = Field(0.75, ge=0)
    """Users who get a list."""
    max_fallback_rise: float = Field(0.2, ge=0)
    """How much the share of rows that popularity fills in may rise: 0.2 is from 5% to 25%."""
    min_coverage: float = Field(0.5, ge=0)
    """The share of the catalogue that is in some list."""
    min_lift: float = Field(0.7, ge=0)
    """NDCG as a multiple of popularity's, when the run is evaluated."""

    def judge(self, run: Manifest, published: Manifest | None, activity: np.ndarray) -> list[str]:
        """The failed checks. Adds to the run's `quality` what the next run is compared with.

        `activity[h]` counts the pairs that were last active h hours before the newest event.
        """
        now, failures = run["quality"], []
        age = _age(run)
        now["lag_days"] = age
        if not published or "quality" not in published:
            return []
        before, counts, earlier = published["quality"], run["counts"], published["counts"]
        if counts["pairs"] < earlier["pairs"]:
            failures += _fell("min_rows", "input rows", counts["rows"], earlier["rows"], self)
        lag = age
        if age is not None and before.get("lag_days") is not None:
            if _scheduled(run) == _scheduled(published):
                lag = min(age, before["lag_days"])
            failures += self._freshness(run, published, age - (lag or 0), activity)
        # Another model, k or rule is meant to change the lists, though not to empty them.
        if now["recipe"] == before["recipe"] or not counts["users_served"]:
            served = counts["users_served"], earlier["users_served"]
            failures += [
                *_fell("min_users", "users served", *served, self),
                *self._lists(now, before),
            ]
        # A run that is published in spite of the gate sets a new normal.
        now["lag_days"] = age if failures else lag
        return failures

    def _lists(self, now: dict[str, Any], before: dict[str, Any]) -> Iterator[str]:
        if now["fallback"] > before["fallback"] + self.max_fallback_rise:
            yield (
                f"fallback rows: {now['fallback']:.0%} against {before['fallback']:.0%} published; "
                f"gate.max_fallback_rise is {self.max_fallback_rise:g}"
            )
        yield from _fell("min_coverage", "coverage", now["coverage"], before["coverage"], self)
        if "lift" in before:
            lift = now.setdefault("lift", before["lift"])
            yield from _fell("min_lift", "lift over popularity", lift, before["lift"], self)

    def _freshness(
        self, run: Manifest, published: Manifest, late: float, activity: np.ndarray
    ) -> Iterator[str]:
        limit = f"gate.max_late_days is {self.max_late_days:g}"
        gained = (run["newest_event"] - published["newest_event"]) / DAY
        if -gained > self.max_late_days:
            yield f"newest event: {-gained:.1f} days older than the published run's; {limit}"
            return
        live, hours = (_age(run) or 0) - late <= _ARCHIVE_DAYS, round(24 * late)
        weeks = range(_WEEK, min(len(activity), _WEEKS * _WEEK + 1), _WEEK)

        def usual(first: int, last: int) -> int:
            """The pairs between these hours before the newest event, in earlier weeks."""
            sums = [activity[max(w + first, 0) : max(w + last, 0)].sum() for w in weeks]
            return int(median_low(sums or [0]))

        if live and late > self.max_late_days:
            busy = usual(-hours, 0) >= max(_NOTICED_MISSING, usual(-_WEEK, 0) / 7 / 4)
            if busy if weeks else late > _WEEKEND_DAYS:
                yield f"newest event: {late:.1f} days older than usual (stale input); {limit}"
                return
        # Only --as-of says when the day ends. Otherwise the job may just be running late.
        ahead = hours if live and _scheduled(run) else 0
        found, expected = int(activity[: max(24 - ahead, 0)].sum()), usual(-ahead, 24 - ahead)
        if gained and expected >= _NOTICED_THIN:
            yield from _fell("min_last_day", "last day's pairs", found, expected, self, "usual")


def _age(run: Manifest) -> float | None:
    """Days from the newest event to the run's time. Events in the future make it meaningless."""
    newest = run.get("newest_event")
    return None if newest is None or newest > clock(run) + DAY else (clock(run) - newest) / DAY


def _scheduled(run: Manifest) -> bool:
    return bool(clock(run) == run.get("as_of"))


def _fell(
    key: str, what: str, now: float, before: float, gate: Gate, whose: str = "published"
) -> list[str]:
    if now >= (least := getattr(gate, key)) * before:
        return []
    form = "," if isinstance(now, int) else ".3g"
    return [
        f"{what}: {now:{form}} is {now / before:.0%} of the {whose} {before:{form}}; "
        f"gate.{key} is {least:g}"
    ]
