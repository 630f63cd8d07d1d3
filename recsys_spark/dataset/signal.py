"""What counts as interest, and how much."""

from collections.abc import Container
from datetime import UTC, datetime

from pydantic import Field
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.dataset import event_names
from recsys_spark.dataset.events import ORDER
from recsys_spark.dataset.history import Damping
from recsys_spark.engine.failures import refuse
from recsys_spark.errors import ConfigError
from recsys_spark.ingest import clean
from recsys_spark.schema import EVENT, ITEM, RATING, TIMESTAMP, USER, WEIGHT
from recsys_spark.settings import Settings

_LARGEST = 1e15
_NEEDS = {
    "min_rating": RATING,
    "event_weights": EVENT,
    "half_life_days": TIMESTAMP,
    "trend_half_life_days": TIMESTAMP,
    "window_days": TIMESTAMP,
    "as_of": TIMESTAMP,
}


class Signal(Settings):
    """How interactions become the interest that ranking models train on."""

    repeats: bool = False
    """Whether a user may want an item again. Seen items may then be recommended, unless disliked,
    and they count in splits, validation, tuning and metrics."""
    min_rating: float | None = None
    """Ratings below this are left out of training for ranking. The item stays seen."""
    event_weights: dict[str, float] | None = None
    """A weight for every value of the `event` column. Without it each event counts 1, but one
    that begins or ends with return, refund, cancel, remove or unlike counts -1. A dislike,
    downvote, thumbs down or "not interested" cancels all of the pair's other events."""
    half_life_days: float | None = Field(None, gt=0)
    """An event counts half for every so many days that it is old."""
    trend_half_life_days: float | None = Field(None, gt=0)
    """The same for the popularity that fills in short lists. The default is a twentieth of the
    data's span, from 7 to 90 days."""
    window_days: float | None = Field(None, gt=0)
    """Train only on pairs that were active within this many days. Older ones stay seen."""
    as_of: datetime | None = None
    """Ignore later events, and count days back from this time, not from the newest event.
    It is in UTC unless it has an offset."""
    damping: Damping = "log"
    """What a pair's total count c counts for: log2(1 + c), sqrt(c), min(c, 1) or c."""

    def apply(self, frame: DataFrame) -> DataFrame:
        """Clean interactions, with `event` folded into `weight` and numbers as float32."""
        self.check_columns(frame.columns)
        frame = self.until_now(frame)
        if EVENT in frame.columns:
            amount = F.coalesce(WEIGHT, F.lit(1.0)) if WEIGHT in frame.columns else F.lit(1.0)
            worth = self._event_weight()
            sign = F.when((amount < 0) | (worth < 0), -1).otherwise(1)
            frame = frame.withColumn(WEIGHT, sign * F.abs(amount * worth))
        numbers = [_narrow(name) for name in (RATING, WEIGHT) if name in frame.columns]
        return frame.select(USER, ITEM, *numbers, *(n for n in ORDER if n in frame.columns))

    def check_columns(
        self, present: Container[str], among: Container[str] = (RATING, EVENT, TIMESTAMP)
    ) -> None:
        """Refuse a setting that needs a column which is in `among` but not in `present`."""
        for key, role in _NEEDS.items():
            if getattr(self, key) is not None and role in among and role not in present:
                name = "signal.as_of (--as-of)" if key == "as_of" else f"signal.{key}"
                raise ConfigError(
                    f"{name} needs a {role} column with values, and the interactions have none. "
                    f"Name it in interactions.columns.{role}."
                )

    @property
    def now(self) -> float | None:
        time = self.as_of
        return None if time is None else time.replace(tzinfo=time.tzinfo or UTC).timestamp()

    def until_now(self, frame: DataFrame) -> DataFrame:
        """The clean interactions that had happened by `as_of`. Those with no time count as old."""
        if self.now is None or TIMESTAMP not in frame.columns:
            return frame
        return frame.where(F.coalesce(F.col(TIMESTAMP) <= self.now, F.lit(True)))

    def for_testing(self, test: DataFrame) -> Signal:
        """Held-out events keep their weights, but none is too old or too low to count."""
        has_events = EVENT in clean.interactions(test).columns
        return Signal(event_weights=self.event_weights if has_events else None)

    def _event_weight(self) -> Column:
        if self.event_weights is None:
            words = F.lower(F.regexp_replace(F.trim(EVENT), event_names.CAMEL_CASE, "$1 $2"))
            usual = [
                F.when(words.rlike(names), w) for names, w in event_names.USUAL_WEIGHTS.items()
            ]
            return F.coalesce(*usual, F.lit(1.0))
        event = F.lower(F.trim(EVENT))
        known = [F.when(event == name.lower(), w) for name, w in self.event_weights.items()]
        unknown = refuse(
            "The event '", F.col(EVENT), "' has no weight. Add it to signal.event_weights; "
            "a weight of 0 leaves it out of training."
        )  # fmt: skip
        return F.coalesce(*known, unknown)


def _narrow(name: str) -> Column:
    """float32, in which squares and sums of the value must still be finite."""
    too_large = refuse(f"The {name} ", F.col(name), f" is beyond the limit of {_LARGEST:g}.")
    return (
        F.when(F.abs(name) > _LARGEST, too_large).otherwise(F.col(name)).cast("float").alias(name)
    )
