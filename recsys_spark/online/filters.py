"""Which items a request may get: the run's rules, and on top of them the request's own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.dataset.history import History
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import csr
from recsys_spark.kernels.candidate_filter import CandidateFilter, ItemRules
from recsys_spark.online.requests import HistoryReader, listed
from recsys_spark.online.served_data import ServedData
from recsys_spark.schema import ITEM


@dataclass
class RequestFilters:
    """`Recommender` describes the arguments that come from a request."""

    data: ServedData
    reader: HistoryReader

    def for_user(
        self, history: History, user: str | None, market: str | None, exclude: Any, allow: Any
    ) -> CandidateFilter:
        rules = self.data.rules
        excluded = history.excluded(self.data.transform, rules.repeat_after_days)
        allowed = CandidateFilter(excluded, self._item_rules(allow), self._markets(user, market))
        barred = listed(exclude, "exclude")
        if rules.excluded and user is not None:
            barred += rules.excluded.rows_of(user)[ITEM].to_pylist()
        return allowed.excluding(self._row_of(barred)) if barred else allowed

    def for_item(self, item: Any, exclude: Any, allow: Any) -> CandidateFilter:
        rules = self._item_rules(allow)
        if len(rules.eligible) > 1:  # With no user there is no market.
            rules = replace(rules, eligible=np.bitwise_or.reduce(rules.eligible, keepdims=True))
        return CandidateFilter(self._row_of([item, *listed(exclude, "exclude")]), rules)

    def _item_rules(self, allow: Any) -> ItemRules:
        rules = self.data.rules.items
        if allow is None:
            return rules
        is_allowed = np.zeros((1, self.data.n_items), bool)
        is_allowed[0, self._row_of(listed(allow, "allow")).indices] = True
        bits = np.packbits(is_allowed, axis=1, bitorder="little")
        return replace(rules, eligible=rules.eligible & bits if len(rules.eligible) else bits)

    def _markets(self, user: str | None, market: str | None) -> np.ndarray | None:
        """As in the batch job, a user with several markets gets the last in their sorted order."""
        names, of_users = self.data.rules.markets, self.data.rules.user_markets
        if names is None or of_users is None:
            if market is not None:
                raise InputError("`market` needs a run with the rule `match`.")
            return None
        if market is None:
            values = of_users.rows_of(user)["value"].to_pylist()
        else:
            values = [str(market).strip().lower()]
        return np.array([max((names.index(each) for each in values if each in names), default=-1)])

    def _row_of(self, ids: list[Any]) -> csr_array:
        """A matrix of one row, with an entry for each known item."""
        items = np.unique(self.reader.indices(ids))
        items = items[items >= 0]
        return csr(np.ones(len(items)), items, np.array([0, len(items)]), self.data.n_items)
