"""The base of every settings class: one definition serves the constructor and the config file."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from recsys_spark.errors import ConfigError

MAX_K = 10_000
K = Annotated[int, Field(ge=1, le=MAX_K)]


def checked_k(k: Any, name: str = "k", most: int = MAX_K) -> int:
    if not isinstance(k, Integral) or not 1 <= int(k) <= most:
        raise ConfigError(f"{name} must be a whole number from 1 to {most:,}, not {k!r}.")
    return int(k)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of an error message about an unknown `word`."""
    names = sorted(choices)
    nearest = get_close_matches(word, names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


@dataclass(frozen=True)
class Search:
    """In a field's annotation: the range that `tune` searches, on a log scale unless it has 0."""

    low: float = 0
    high: float = 0
    choices: tuple[Any, ...] = ()
    feedback: str | None = None
    """The kind of feedback that it is for; by default both."""
    needs: Literal["order", "times"] | None = None
    """What the data must have for the setting to be searched."""


class Settings(BaseModel):
    """Immutable, validated settings. A docstring under a field is its documentation."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(key, cls.model_fields)}")
        return values
