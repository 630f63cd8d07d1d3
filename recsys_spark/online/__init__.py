"""Answers for any history from a run or a saved model, with neither Spark nor Java."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recsys_spark.online.recommender import Recommender

__all__ = ["Recommender"]


def __getattr__(name: str) -> Any:
    """It loads on first use, so that `show` can read a run's files without waiting for Numba."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.recommender"), name)
