"""Turns the history of a request into the `History` that the batch job would have packed."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys_spark.dataset.event_names import usual_weight
from recsys_spark.dataset.events import Events
from recsys_spark.dataset.history import History
from recsys_spark.dataset.merging import merge
from recsys_spark.dataset.period import DAY
from recsys_spark.errors import InputError
from recsys_spark.ingest import roles
from recsys_spark.online.served_data import ServedData
from recsys_spark.schema import EVENT, ITEM, POSITION, RATING, TIMESTAMP, USER, WEIGHT, id_text

if TYPE_CHECKING:
    import pandas as pd

MAX_EVENTS = 100_000
_ID_TYPES = frozenset([str, int])
type Columns = dict[str, np.ndarray]


def listed(ids: Any, what: str) -> list[Any]:
    if not _has_several(ids) or isinstance(ids, Mapping) or hasattr(ids, "columns"):
        raise InputError(f"`{what}` takes a list of item ids, and not a {type(ids).__name__}.")
    return list(ids)


def _has_several(value: Any) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str | bytes)


class HistoryReader:
    def __init__(self, data: ServedData) -> None:
        self._data = data
        self.ids = data.catalogue.value.to_pylist()
        self._index = {str(item): index for index, item in enumerate(self.ids)}
        self._one_user = data.catalogue.value[:1]  # Only the number of ids matters.
        # Where a request does not say, its items are liked and its events are from just now.
        self._defaults: Columns = {}
        transform = data.transform
        if transform.scale and any(state.baseline for state in data.state.family()):
            self._defaults[RATING] = np.array([transform.scale[1]], np.float32)
        if data.period and (
            data.order or transform.window_days or data.rules.repeat_after_days is not None
        ):
            self._defaults[TIMESTAMP] = np.array([transform.now])

    def indices(self, ids: list[Any]) -> np.ndarray:
        """Each item's index, or -1."""
        found = list(map(self._index.get, map(str, ids)))
        if None in found:
            found = [self._index_of(each) for each in ids]
        return np.array(found, np.int32)

    def _index_of(self, an_id: Any) -> int:
        if _has_several(an_id):
            raise InputError(f"An item id is text or a number, not a {type(an_id).__name__}.")
        return self._index.get(id_text(an_id), -1)

    def read(self, given: Any) -> tuple[History, str | None]:
        """The history without its unknown items, and the user that a table of events names."""
        if isinstance(given, list) and given and isinstance(given[0], Mapping):
            import pandas as pd  # A list of ids does not need it.

            given = pd.DataFrame(given)
        is_table = hasattr(given, "iloc") and hasattr(given, "columns")
        columns, user = self._of_table(given) if is_table else (self._of_list(given), None)
        data, items = self._data, columns[ITEM]
        if len(items) > MAX_EVENTS:
            raise InputError(f"A history takes up to {MAX_EVENTS:,} events, not {len(items):,}.")
        for name in self._defaults.keys() - columns.keys():
            columns[name] = self._defaults[name].repeat(len(items))
        order = items.argsort(kind="stable")[np.count_nonzero(items < 0) :]
        events = Events(np.array([0, len(order)]), {n: c[order] for n, c in columns.items()})
        history = merge(self._one_user, events, len(self.ids), data.transform)
        has_events = data.order or data.transform.repeats
        return history if has_events else replace(history, events=None), user

    def _of_list(self, given: Any) -> Columns:
        items = listed(given, "history")
        positions = np.arange(len(items), dtype=float)
        if not _ID_TYPES.issuperset(map(type, items)):
            baskets = [listed(each, "basket") if _has_several(each) else [each] for each in items]
            items = [item for basket in baskets for item in basket]
            positions = positions.repeat(list(map(len, baskets)))
        return {ITEM: self.indices(items)} | ({POSITION: positions} if self._data.order else {})

    def _of_table(self, table: pd.DataFrame) -> tuple[Columns, str | None]:
        named = [name for name in table.index.names if name and name not in table.columns]
        table = table.reset_index(named).reset_index(drop=True) if named else table
        found, data = self._columns_by_role(table), self._data
        if ITEM in found and any(map(_has_several, found[ITEM].tolist())):
            found = self._columns_by_role(table := table.explode(found[ITEM].name))
        if table.empty:
            return self._of_list([]), None
        if ITEM not in found:
            raise InputError(f"The events have no column {data.headers[ITEM]} or {ITEM}.")
        users = set(map(id_text, found[USER].dropna())) if USER in found else set()
        if len(users) > 1:
            raise InputError(f"The events are of {len(users):,} users. Pass those of one.")
        columns = {ITEM: self.indices(found[ITEM].tolist())}
        columns |= {
            n: _numbers(found[n]).astype(np.float32) for n in (RATING, WEIGHT) if n in found
        }
        if EVENT in found:
            amount, worth = (
                np.nan_to_num(columns.get(WEIGHT, 1.0), nan=1.0),
                self._worth(found[EVENT]),
            )
            sign = np.where((amount < 0) | (worth < 0), -1, 1)
            columns[WEIGHT] = (sign * np.abs(amount * worth)).astype(np.float32)
        if POSITION in found:
            columns[POSITION] = np.nan_to_num(_numbers(found[POSITION]), nan=-np.inf)
        if TIMESTAMP in found:
            columns[TIMESTAMP] = self._times(found[TIMESTAMP], columns[ITEM] >= 0)
        elif data.order and POSITION not in found:
            columns[POSITION] = np.arange(len(table), dtype=float)
        return columns, next(iter(users), None)

    def _columns_by_role(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        """Only the roles that the model was trained with, under that header or a usual one."""
        headers, data = list(map(str, table.columns)), self._data
        wanted = {TIMESTAMP: TIMESTAMP} | data.headers
        if not data.period:
            del wanted[TIMESTAMP]
        found = {}
        for role, header in wanted.items():
            matches = roles.matching(headers, header) or roles.candidates(headers, role)
            if name := roles.only(matches, role):
                found[role] = table.iloc[:, headers.index(name)]
        return found

    def _worth(self, events: pd.Series) -> np.ndarray:
        names, given = events.fillna("").astype(str).tolist(), self._data.event_weights
        if given is None:
            return np.array(list(map(usual_weight, names)))
        weights = {name.lower(): weight for name, weight in given.items()}
        try:
            return np.array([weights[name.strip().lower()] for name in names])
        except KeyError as unknown:
            raise InputError(
                f"The event {unknown} has no weight in signal.event_weights."
            ) from None

    def _times(self, column: pd.Series, is_known: np.ndarray) -> np.ndarray:
        """Epoch seconds. Ages count back from the model's own time, or from a later event."""
        assert self._data.period
        first, now = self._data.period[0], self._data.transform.now
        times = _seconds(column, first)
        # As in the batch job, an event with no time or with a stray one counts as old.
        times = np.where(times <= max(time.time(), now) + DAY, times, first)
        return np.asarray(times - (times.max(where=is_known, initial=now) - now))


def _numbers(column: pd.Series) -> np.ndarray:
    try:
        numbers = column.to_numpy(float, na_value=np.nan)
    except TypeError, ValueError:
        numbers = np.array([np.inf])
    if (np.abs(numbers) > 1e20).any():
        raise InputError(f"The events' column '{column.name}' must hold finite numbers.")
    return np.asarray(numbers)


def _seconds(column: pd.Series, first: float) -> np.ndarray:
    """`first` is the time of the model's oldest event."""
    import pandas as pd  # Its caller has it loaded, and a list of ids does not need it.

    cure = f"Convert the events' column '{column.name}' by pandas.to_datetime."
    if pd.api.types.is_numeric_dtype(column):
        numbers = _numbers(column)
        # As in files, the size tells seconds from milli-, micro- and nanoseconds.
        seconds = numbers / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers), "right")
        if (seconds < first / 10).all() and first > 0:  # Such as 20270131.
            raise InputError(f"{numbers[0]:.0f} is no time since 1970 near the model's. {cure}")
        return np.asarray(seconds)
    try:
        times = pd.to_datetime(column, utc=True, format="ISO8601")
    except TypeError, ValueError:
        raise InputError(f"Times in text must be like 2027-01-31 12:00. {cure}") from None
    return np.asarray((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
