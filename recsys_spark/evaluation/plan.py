"""What an evaluation holds out, and what it measures."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from recsys_spark.data.source import Source
from recsys_spark.evaluation.measures import Gain
from recsys_spark.settings import K, Settings


class Evaluate(Settings):
    split: Literal["random", "time", "last", "given"] | None = None
    """What is held out. The default is "given" if `test` is set, or else "random"."""
    test: str | Source | None = None
    """The test set of the "given" split. A path is read as the interactions are."""
    fraction: float = Field(0.2, gt=0, lt=1)
    """The share that "random" or "time" holds out."""
    at: datetime | None = None
    """Where "time" cuts, in place of `fraction`. UTC unless it has an offset."""
    n: int = Field(1, ge=1)
    """How many of each user's items "last" holds out."""
    k: Annotated[list[K], BeforeValidator(lambda k: [k] if isinstance(k, int) else k)] = [10]
    """The cut-offs. An empty list measures rating errors alone."""
    min_rating: float | None = None
    """Only test ratings of at least this are relevant."""
    gain: Gain = "linear"
    """What a rating or count g is worth in graded NDCG: g, or 2^g - 1."""

    @property
    def method(self) -> str:
        return self.split or ("given" if self.test else "random")

    @model_validator(mode="after")
    def _keys_suit_the_split(self) -> Self:
        if self.method == "given" and not self.test:
            raise ValueError('split = "given" needs `test`.')
        uses = {"test": ["given"], "at": ["time"], "n": ["last"], "fraction": ["random", "time"]}
        for key, splits in uses.items():
            if key in self.model_fields_set and self.method not in splits:
                raise ValueError(f'`{key}` does not apply to split = "{self.method}".')
        return self
