"""The content of manifest.json: what a run did, and what the gate and publishing made of it."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1


class Record(BaseModel):
    """An immutable JSON object. It keeps the keys that this release does not know."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True, protected_namespaces=())

    def updated(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def as_json(self) -> dict[str, Any]:
        """Only the keys that were given a value, so a record is written as it was read."""
        return self.model_dump(exclude_unset=True)


class Counts(Record):
    """The sizes of a run's input and output. A count is None if the run did not take it."""

    rows: int = 0
    rows_without_id: int = 0
    pairs: int = 0
    """Distinct user-item pairs."""
    users: int = 0
    items: int = 0
    interest_pairs: int | None = None
    """Pairs that show interest under [signal], whatever their age."""
    recommendations: int | None = None
    """The rows of all lists. Where users get none, this and the next three count items' lists."""
    fallback_rows: int = 0
    users_served: int | None = None
    fallback_users: int = 0
    """Users whose whole list came from the popularity fallback."""
    predictions: int | None = None
    pairs_without_id: int = 0


class Quality(Record):
    """The figures that the gate compares from one run to the next."""

    lift: float | None = None
    """The served model's NDCG over popularity's."""
    evaluate: dict[str, Any] | None = None
    """The settings behind `lift`: [evaluate] with the split that was used, and any rules about
    seen items. Earlier releases set it only if the lift was carried over from another run."""
    catalogue: int = 0
    """The number of items."""
    coverage: float = 0
    """The share of the catalogue that is in some list."""
    allowed_items: int | None = None
    """How many items the rules allow. None if they allow all."""
    fallback: float = 0
    """The share of the lists' rows that popularity filled in."""
    overlap: dict[str, Any] | None = None
    """The fields of the `Overlap` between this input and the one before it."""
    lag_days: float | None = None
    """How old the newest event usually is when a job runs."""


class Evaluation(Record):
    """The outline of an evaluation. Its figures are in metrics.json."""

    split: str | None = None
    """The split that was used. Earlier releases did not record it."""
    train: dict[str, Any]
    test: dict[str, Any]
    """The counts of each side of the last fold."""
    folds: int = 1
    verdicts: list[str] = []


class LiveAccuracy(Record):
    """How an earlier run's published lists did on the events that came after them."""

    run: str
    """The id of the run whose lists were scored."""
    since: float
    until: float
    """The events are those after `since` and up to `until`."""
    users: int
    """How many users were measured: those with a list and a relevant event, or a sample of them."""
    k: int
    metrics: dict[str, float]
    """By name, such as "ndcg@10"."""

    @property
    def ndcg(self) -> float:
        return self.metrics[f"ndcg@{self.k}"]


class Manifest(Record):
    """Dates are ISO 8601 text in UTC, which sorts by time. Events' times are epoch seconds."""

    format_version: int
    id: str
    job: str
    started: str
    finished: str = ""
    """Empty until the run is complete."""
    versions: dict[str, str] = {}
    config: dict[str, Any]
    """As `Config.for_manifest` gives it. It may be another release's, so it is not validated."""

    # What the job read and made.
    as_of: float | None = None
    newest_event: float | None = None
    inputs: dict[str, dict[str, Any]] = {}
    """How each table was understood, by its key in the config."""
    counts: Counts
    models: dict[str, dict[str, Any]] = {}
    """Each model's algorithm, and what its training reported."""
    models_from: str | None = None
    """The directory of the run that trained the models, if this run did not."""
    served_model: str | None = None
    trend_half_life_days: float | None = None
    evaluation: Evaluation | None = None
    live_accuracy: LiveAccuracy | None = None
    tuning: dict[str, dict[str, Any]] = {}
    """The outcome of the search for each model."""
    tuning_split: str | None = None
    """The split that made the search's validation rows."""
    files: list[str] | None = None
    """The files and folders that the job wrote at the top of the run's directory."""
    seconds: dict[str, float] = {}
    """How long each step took."""
    notes: list[str] = []

    # What the gate found.
    quality: Quality = Quality.model_construct()
    failed_checks: list[str] = []
    skipped_checks: list[str] = []
    forced: bool = False
    """Whether --force overrode a failed check."""
    older_than: str | None = None
    """The id of the published run that makes this one a backfill."""

    # What publishing adds.
    published: bool
    """Whether the run has ever been published. Only LATEST says which run is published now."""
    replaced: str | None = None
    """The id that a rollback from this run returns to."""
    published_before: list[str] = []
    """The ids that repeated rollbacks go through, from the last of them to the first."""
    models_after: str = ""
    """A rollback has left behind the models of runs that finished up to this date."""

    @property
    def state(self) -> Literal["complete", "held back", "backfill"]:
        if self.failed_checks and not (self.published or self.forced):
            return "held back"
        return "backfill" if self.older_than else "complete"

    @property
    def has_models(self) -> bool:
        """Whether the run's own directory holds models."""
        return self.job in ("run", "train") if self.files is None else "models" in self.files

    @property
    def clock(self) -> float:
        """The time that the run speaks for, in epoch seconds: its start, or an earlier `as_of`."""
        started = datetime.fromisoformat(self.started).timestamp()
        return min(started, self.as_of or started)

    def is_older_than(self, other: Manifest) -> bool:
        """Whether `other` knows of a later time than this run: its `as_of`, or its newest event."""
        known_to_other = other.as_of or other.newest_event or other.clock
        return (self.as_of or self.clock) < min(known_to_other, other.clock)
