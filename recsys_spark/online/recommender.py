"""The online recommender's public methods, and its move from one run to the next."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from recsys_spark.engine import shared_files
from recsys_spark.online import stored_run
from recsys_spark.online.answers import Answers, Row
from recsys_spark.online.places import Place
from recsys_spark.settings import checked_k

if TYPE_CHECKING:
    import pandas as pd

type Id = str | int
type History = Iterable[Id | Iterable[Id]] | pd.DataFrame
"""Item ids, oldest first, where an inner list is one basket. Or a user's rows of interactions."""


class Recommender:
    """Gives the lists that the batch job would give for the same history. Threads may share it.

    Each answer is a list of dicts, best first, with `item_id`, `rank` and `score`.
    """

    def __init__(self, path: str | Path, name: str | None = None) -> None:
        self._place, self._name = Place.of(path), name
        self._loading = threading.Lock()
        self._answers = Answers(stored_run.resolved(self._place), name)
        shared_files.remove_unused()

    @classmethod
    def load(cls, path: str | Path, name: str | None = None) -> Self:
        """A run, a job's `output` for its published run, or a saved model.

        `name` picks a model other than the one that the run served.
        """
        return cls(path, name)

    @property
    def run_id(self) -> str:
        """The name of the folder that answers come from."""
        return self._answers.place.name

    def refresh(self) -> bool:
        """Move to the published run if that has changed, and say whether it has.

        Until the new run is ready, or if it fails to load, the old one answers.
        """
        with self._loading:
            place = stored_run.resolved(self._place)
            if place == self._answers.place:
                return False
            answers = Answers(place, self._name)
            answers.prepare_like(self._answers)
            self._answers = answers
            shared_files.remove_unused()
            return True

    def recommend(
        self,
        history: History,
        k: int = 10,
        *,
        user: Id | None = None,
        market: str | None = None,
        exclude: Iterable[Id] = (),
        allow: Iterable[Id] | None = None,
        reasons: bool = False,
    ) -> list[Row]:
        """The best k items under the run's rules, each with its `source`.

        user: whose features, market and excluded pairs apply. By default the history's `user_id`.
        market: the value for the rule `match`, in place of the user's own.
        exclude, allow: never these items, and only these, on top of the run's rules.
        reasons: adds `reason_model` and `reason_item_id`.
        """
        return self._answers.recommend(history, checked_k(k), user, market, exclude, allow, reasons)

    def rank(
        self, history: History, candidates: Iterable[Id], *, user: Id | None = None
    ) -> list[Row]:
        """Every candidate once, by the score that `predict` gives. No rule applies.

        Ties go to the more popular item, and unknown items come last.
        """
        return self._answers.rank(history, candidates, user)

    def similar_items(
        self,
        item: Any,
        k: int = 10,
        *,
        exclude: Iterable[Id] = (),
        allow: Iterable[Id] | None = None,
    ) -> list[Row]:
        """At most k items like this one, under the run's rules. An unknown item has none."""
        return self._answers.similar_items(item, checked_k(k), exclude, allow)
