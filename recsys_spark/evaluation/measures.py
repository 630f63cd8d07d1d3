"""The metrics of one block of users, as sums that add up across blocks."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.data.history import History
from recsys_spark.data.rows import UserRows, encode, find
from recsys_spark.kernels.arrays import (
    entry_rows,
    lengths,
    locate,
    per_entry,
    starts_of,
    where,
    with_values,
)
from recsys_spark.schema import ITEM, PREDICTION, RANK

Gain = Literal["linear", "exponential"]


@dataclass
class Sums:
    totals: Counter[str]
    listed: dict[int, pa.Array]
    """The distinct items within each cut-off, for coverage."""

    def __add__(self, other: Sums) -> Sums:
        totals = self.totals.copy()
        totals.update(other.totals)
        both = {k: pa.concat_arrays([ids, other.listed[k]]) for k, ids in self.listed.items()}
        return Sums(totals, {k: ids.unique() for k, ids in both.items()})


def relevant(truth: History, min_rating: float | None, gain: Gain) -> csr_array:
    """The relevant pairs and their gains: the rating, or else the count."""
    values, keep = truth.columns.get("rating", truth.seen.data), truth.seen.data > 0
    if min_rating is not None:
        keep &= values >= np.float32(min_rating)
    gains = where(with_values(truth.seen, np.fmax(values, 0)), keep)
    if gain == "linear":
        return gains
    # 2^g - 1, divided through by 2^top so that large gains do not overflow. NDCG is a ratio.
    top = np.zeros(gains.shape[0])
    np.maximum.at(top, entry_rows(gains), gains.data)
    return with_values(
        gains, 2.0 ** (gains.data - per_entry(gains, top)) - per_entry(gains, 2.0**-top)
    )


def ranking_sums(
    truth: History, gains: csr_array, catalogue: pa.Array, lists: UserRows, cutoffs: list[int]
) -> Sums:
    listed_ids, listed = encode(lists.columns[ITEM])
    # The rank column gives the order. A repeat of an item takes a place but cannot hit again.
    order = np.lexsort(
        (find(listed_ids, listed_ids.sort())[listed], lists.array(RANK), lists.users)
    )
    users, listed = lists.users[order], listed[order]
    places = _places(users, len(lists.ids))
    shown = {k: listed_ids.take(np.flatnonzero(np.bincount(listed[places <= k]))) for k in cutoffs}

    owners, wanted = find(lists.ids, truth.ids), lengths(gains)
    entries = locate(gains, owners[users], find(listed_ids, catalogue)[listed])
    hits = np.flatnonzero(entries >= 0)
    hits = np.sort(hits[np.unique(entries[hits], return_index=True)[1]])
    user, place, gain = owners[users[hits]], places[hits], gains.data[entries[hits]]
    nth_hit = _places(users[hits], len(lists.ids))

    rows, count = entry_rows(gains), len(truth.ids)
    ideal_gain, ideal_place = gains.data[np.lexsort((-gains.data, rows))], _places(rows, count)
    served = np.count_nonzero(wanted[owners[owners >= 0]])
    totals = Counter(users=int(np.count_nonzero(wanted)), users_served=int(served))
    for k in cutoffs:
        inside, discount = place <= k, (place <= k) / np.log2(place + 1)
        ideal = (ideal_place <= k) / np.log2(ideal_place + 1)
        best, best_graded = (np.bincount(rows, w, count)[user] for w in (ideal, ideal * ideal_gain))
        per_hit = {
            "precision": inside / k,
            "recall": inside / wanted[user],
            "map": inside * nth_hit / place / np.minimum(wanted[user], k),
            "mrr": inside * (nth_hit == 1) / place,
            "ndcg": discount / best,
            "graded_ndcg": discount * gain / np.maximum(best_graded, 1e-300),
            "hit_rate": inside * (nth_hit == 1),
        }
        totals.update({f"{name}@{k}": float(values.sum()) for name, values in per_hit.items()})
    return Sums(totals, shown)


def error_sums(
    truth: History, ratings: csr_array, catalogue: pa.Array, predictions: UserRows
) -> np.ndarray:
    """The count, absolute sum and squared sum of the errors, each rated pair counting once."""
    values = predictions.array(PREDICTION)
    users = find(predictions.ids, truth.ids)[predictions.users]
    entries = locate(ratings, users, find(predictions.columns[ITEM], catalogue))
    found = (entries >= 0) & ~np.isnan(values)
    counts = np.bincount(entries[found], minlength=ratings.nnz)
    means = np.bincount(entries[found], values[found], ratings.nnz) / np.maximum(counts, 1)
    errors = (means - ratings.data)[counts > 0]
    return np.array([len(errors), np.abs(errors).sum(), np.square(errors).sum()])


def _places(groups: np.ndarray, count: int) -> np.ndarray:
    """1, 2, ... within each run of sorted group numbers."""
    return np.arange(1, len(groups) + 1) - starts_of(np.bincount(groups, minlength=count))[groups]
