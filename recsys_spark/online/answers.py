"""The answers of one loaded model, by the steps of the batch job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, cast

import numpy as np

from recsys_spark.block_scoring.products import Scorers
from recsys_spark.dataset.history import History
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.in_process import Routine
from recsys_spark.errors import ConfigError, InputError
from recsys_spark.kernels.arrays import csr
from recsys_spark.kernels.candidate_filter import CandidateFilter
from recsys_spark.kernels.lists import RankedLists
from recsys_spark.online.filters import RequestFilters
from recsys_spark.online.places import Place
from recsys_spark.online.requests import HistoryReader, listed
from recsys_spark.online.served_data import NeedsOtherUsers, ServedData
from recsys_spark.schema import (
    FALLBACK,
    ITEM,
    PINNED,
    RANK,
    REASON_ITEM,
    REASON_MODEL,
    SCORE,
    SOURCE,
    USER,
    id_text,
)
from recsys_spark.scoring.protocol import ItemScorer, Scorer
from recsys_spark.serving.finishing import ServedLists
from recsys_spark.serving.pairs import RatingScale
from recsys_spark.serving.pipeline import served_lists


class Row(dict[str, Any]):
    """A dict whose values are also its attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Answers:
    """`Recommender` describes the public methods. Nothing here changes once it is prepared."""

    def __init__(self, place: Place, name: str | None) -> None:
        self.place = place
        self._served = served = ServedData(place, name)
        self._data = cast(Any, served)  # To the algorithms it is a `Dataset`.
        self._reader = HistoryReader(served)
        self._filters = RequestFilters(served, self._reader)
        nobody, _ = self._reader.read([])
        self._histories = served.engine.input(nobody)
        self._users = UserBlocks(self._histories, served.transform)
        with self._refusing("scores"):
            self._scorers: Scorers = served.algorithm.final_scorer(
                served.state, self._data, self._users
            )
        self._lists = self._list_routine({})
        # The first calls load the kernels, and sort the items by norm.
        for history in [], [self._reader.ids[served.stats.item_users.argmax()]]:
            self.recommend(history, 1, None, None, (), None, reasons=False)

    def recommend(
        self, given: Any, k: int, user: Any, market: str | None, exclude: Any, allow: Any,
        reasons: bool,
    ) -> list[Row]:  # fmt: skip
        history, user = self._history(given, user)
        allowed = self._filters.for_user(history, user, market, exclude, allow)
        allowed.explain = reasons
        routine, members = self._lists_with_reasons if reasons else (self._lists, [])
        served: ServedLists = routine(history, user, allowed, min(k, len(self._reader.ids)))

        rows, sources = self._rows(served.lists), (self._served.name, FALLBACK, PINNED)
        for row, origin in zip(rows, served.origins[0].tolist(), strict=False):
            row[SOURCE] = sources[origin]
        meanings = (REASON_MODEL, members), (REASON_ITEM, self._reader.ids)
        for codes, (column, names) in zip(served.reasons, meanings, strict=False):
            for row, code in zip(rows, codes[0].tolist(), strict=False):
                row[column] = names[code] if code >= 0 else None
        return rows

    def rank(self, given: Any, candidates: Any, user: Any) -> list[Row]:
        history, user = self._history(given, user)
        ids = list({id_text(each): each for each in listed(candidates, "candidates")}.values())
        items, served = self._reader.indices(ids), self._served
        known = items[items >= 0]
        pairs = csr(np.ones(len(known)), known, np.array([0, len(known)]), served.n_items)
        scores = np.full(len(ids), np.nan)
        if len(known):
            scores[items >= 0] = self._scorer(history, user).score(pairs)
        state, transform = served.state, served.transform
        if state.baseline and transform.scale:
            scale = RatingScale(*transform.scale, state.baseline, state.trained)
            scores = scale.ratings(0 * items, items, scores, history.ratings(transform))
        scores = np.nan_to_num(scores)
        order = np.lexsort((-served.stats.item_trend[items] * (items >= 0), -scores, items < 0))
        return [
            Row({ITEM: ids[at], RANK: place, SCORE: float(scores[at])})
            for place, at in enumerate(order.tolist(), 1)
        ]

    def similar_items(self, item: Any, k: int, exclude: Any, allow: Any) -> list[Row]:
        scorer, index = self._item_scorer, self._reader.indices([item])
        if index[0] < 0:
            return []
        allowed = self._filters.for_item(item, exclude, allow)
        return self._rows(scorer.only(index).top(allowed, min(k, len(self._reader.ids))))

    def prepare_like(self, other: Answers) -> None:
        """Prepare all that `other` has been asked for, so that no request has to wait for it."""
        for name in vars(other).keys() & {"_lists_with_reasons", "_scorer", "_item_scorer"}:
            with suppress(ConfigError):  # The request that needs it gets this error.
                getattr(self, name)

    def _list_routine(self, explainers: dict[str, Any]) -> Callable[..., ServedLists]:
        served, new = self._served, self._served.engine.input
        allowed: Blocks[CandidateFilter] = new(cast(Any, None))
        k: Blocks[int] = new(1)
        lists = served_lists(
            self._scorers, self._data, self._users, allowed, k, served.rules.lists,
            list(explainers.values()),
        )  # fmt: skip
        return Routine(lists, [self._histories, served.user_id, allowed, k])

    @cached_property
    def _lists_with_reasons(self) -> tuple[Callable[..., ServedLists], list[str]]:
        """The routine, and the names of the models that may get the credit."""
        served = self._served
        with self._refusing("finds reasons"):
            found = served.algorithm.explainers(served.state, self._data, self._users, served.name)
        return self._list_routine(found), list(found)

    @cached_property
    def _scorer(self) -> Routine[Scorer]:
        return Routine(self._scorers, [self._histories, self._served.user_id])

    @cached_property
    def _item_scorer(self) -> ItemScorer:
        with self._refusing("finds similar items"):
            scorers: Any = self._served.algorithm.item_scorer(self._served.state, self._data)
        return cast(ItemScorer, scorers.collect()[0])

    @contextmanager
    def _refusing(self, work: str) -> Iterator[None]:
        try:
            yield
        except NeedsOtherUsers:
            raise ConfigError(
                f"The model '{self._served.name}' {work} from other users' rows, which only the "
                "batch job has. Use another algorithm, such as item_knn or als, or read the run's "
                "tables."
            ) from None

    def _history(self, given: Any, user: Any) -> tuple[History, str | None]:
        history, named = self._reader.read(given)
        user, served = named if user is None else id_text(user), self._served
        if user is not None and served.had_user_features and not served.feature_tables(USER):
            raise InputError(
                "Users' features are stored only in a run that made lists. Load such a run, or "
                "name no user, also not in a column of the history."
            )
        return history, user

    def _rows(self, lists: RankedLists) -> list[Row]:
        ids = self._reader.ids
        found = zip(lists.items[0].tolist(), lists.scores[0].tolist(), strict=True)
        return [
            Row({ITEM: ids[item], RANK: place, SCORE: score})
            for place, (item, score) in enumerate(found, 1)
            if item >= 0
        ]
