"""What the ranker's trees know of a user-item pair. Training and serving both use this class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.dataset.activity_columns import ACTIVITY_COLUMNS
from recsys_spark.dataset.events import Baskets
from recsys_spark.kernels import arrays
from recsys_spark.kernels.formula import ScoreFormula
from recsys_spark.kernels.ranks import count_above
from recsys_spark.kernels.sparse import row_pairs
from recsys_spark.scoring.fusion import RANK_OFFSET
from recsys_spark.scoring.protocol import PairScorer

Columns = dict[str, np.ndarray]
"""Features by name, each with a value per pair. A name is "source: what it is"."""

MISSING = -1e9
"""Stands for an unknown value. It is below all others, so that one split sets it apart."""


@dataclass
class ItemField:
    """A field of numbers or of categories, with what follows from it for any user."""

    matrix: csr_array
    """Items by the labels that some item has. A number has a single column."""
    values: np.ndarray
    """Each item's number, or the hash of its first label."""
    is_known: np.ndarray | None
    """For a number, 1 for each item that has it."""
    ones: np.ndarray

    @staticmethod
    def of(field: csr_array) -> ItemField:
        values, unscaled = _first_values(field), np.ones(field.shape[0], np.float32)
        if field.shape[1] == 1:
            return ItemField(field, values, (arrays.lengths(field) > 0) * unscaled, unscaled)
        return ItemField(arrays.compact_columns(field)[0], values, None, unscaled)


@dataclass
class PairFeatures:
    """The features of any pairs of one block of users. No id is among them."""

    scorers: dict[str, PairScorer]
    baskets: Baskets
    activity: np.ndarray
    """Items by `ACTIVITY_COLUMNS`."""
    item_fields: dict[str, ItemField]
    user_fields: dict[str, csr_array]
    """Users by a field's labels. The matrix of a number has a single column."""
    repeats: bool

    def of(self, pairs: csr_array, candidates: csr_array) -> Columns:
        """The features of each entry of `pairs`. Ranks are those among the user's `candidates`."""
        users, items = arrays.entry_rows(pairs), pairs.indices
        columns = self._of_scorers(pairs, candidates, users)
        columns |= {
            f"item: {name}": values
            for name, values in zip(ACTIVITY_COLUMNS, self.activity[items].T, strict=True)
        }
        columns |= {f"user: {name}": values[users] for name, values in self._of_users.items()}
        columns |= _relative_to_user(columns)
        columns |= self._of_item_fields(pairs, users)
        return columns | self._of_own_baskets(users, items) if self.repeats else columns

    def _of_scorers(self, pairs: csr_array, candidates: csr_array, users: np.ndarray) -> Columns:
        columns, agreement = {}, np.zeros(pairs.nnz, np.float32)
        for name, scorer in self.scorers.items():
            scores = _scored(scorer, pairs)
            rivals = scores if pairs is candidates else _scored(scorer, candidates)
            ranks = count_above(scores, rivals).astype(np.float32)
            best = np.maximum(arrays.row_maxima(rivals), 1e-20)
            columns[f"{name}: score"] = scores.data
            columns[f"{name}: score over the best"] = scores.data / best[users]
            columns[f"{name}: rank"] = ranks
            agreement += (scores.data > 0) / (1 + RANK_OFFSET + ranks)
        return columns | {"members: agreement": agreement}

    @cached_property
    def _of_users(self) -> Columns:
        baskets, counts = self.baskets, self.baskets.pairs.counts
        sizes = np.diff(baskets.starts)
        last = np.where(sizes > 0, baskets.starts[1:] - 1, -1)
        events = arrays.row_sums(counts, counts.data)
        history = self._history
        popularity = np.log1p(self.activity[history.indices, 0])
        columns = {
            "items": arrays.lengths(counts),
            "baskets": sizes,
            "days since last basket": np.append(baskets.ages, MISSING)[last],
            "size of last basket": np.append(arrays.lengths(baskets.items), 0)[last],
            "repeat rate": 1 - arrays.lengths(counts) / np.maximum(events, 1),
            "popularity of items": arrays.row_sums(history, history.data * popularity),
        }
        columns |= {f"'{name}'": _first_values(each) for name, each in self.user_fields.items()}
        return {name: values.astype(np.float32) for name, values in columns.items()}

    @cached_property
    def _history(self) -> csr_array:
        """Users by items. Each row adds up to 1, and newer baskets have more of that."""
        history = self.baskets.sums(1 / (1 + self.baskets.later))
        return arrays.scaled_rows(history, 1 / arrays.row_sums(history, history.data).clip(1e-9))

    @cached_property
    def _usual(self) -> dict[str, csr_array | np.ndarray]:
        """For each item field, each user's shares of its labels, or their mean of its number."""
        history = self._history

        def usual(field: ItemField) -> csr_array | np.ndarray:
            if field.is_known is None:
                return csr_array(history @ field.matrix)
            known = history @ field.is_known
            return np.asarray((history @ field.matrix).toarray()[:, 0] / np.maximum(known, 1e-9))

        return {name: usual(field) for name, field in self.item_fields.items()}

    def _of_item_fields(self, pairs: csr_array, users: np.ndarray) -> Columns:
        columns = {}
        for name, field in self.item_fields.items():
            columns[f"item: '{name}'"] = values = field.values[pairs.indices]
            if isinstance(usual := self._usual[name], np.ndarray):
                columns[f"pair: '{name}' over the user's mean"] = values - usual[users]
            else:
                unscaled = np.ones(pairs.shape[0], np.float32), field.ones
                shares = row_pairs(pairs, usual, field.matrix, ScoreFormula(), *unscaled)
                columns[f"pair: share of the history with its '{name}'"] = shares
        return columns

    @cached_property
    def _own(self) -> tuple[np.ndarray, Columns]:
        """The pairs of the histories as sorted keys, and their features with MISSING at the end."""
        baskets, pairs = self.baskets, self.baskets.pairs
        counts, elapsed = pairs.counts.data, baskets.elapsed
        usual_gap = (elapsed[pairs.first] - elapsed[pairs.last]) / np.maximum(counts - 1, 1)
        columns = {
            "baskets": counts,
            "share of the user's baskets": counts
            / np.diff(baskets.starts)[baskets.users[pairs.last]],
            "days since last": baskets.ages[pairs.last],
            "days since first": baskets.ages[pairs.first],
            "baskets since last": baskets.later[pairs.last],
            "baskets since first": baskets.later[pairs.first],
            "time since last over the usual gap": np.where(
                counts > 1, (elapsed[pairs.last] + 1) / (usual_gap + 1), MISSING
            ),
        }
        keys = arrays.entry_rows(pairs.counts) * len(self.activity) + pairs.counts.indices
        return keys, {n: np.append(v, MISSING).astype(np.float32) for n, v in columns.items()}

    def _of_own_baskets(self, users: np.ndarray, items: np.ndarray) -> Columns:
        keys, columns = self._own
        entries = arrays.positions_in_sorted(users * len(self.activity) + items, keys)
        return {f"pair: {name}": values[entries] for name, values in columns.items()}


def batches(pairs: csr_array, size: int = 300_000) -> Iterator[tuple[int, int]]:
    """Ranges of rows with about `size` pairs each, whose features take little memory."""
    bounds = arrays.balanced_bounds(arrays.lengths(pairs), pairs.nnz // size + 1)
    return pairwise(bounds)


def _scored(scorer: PairScorer, pairs: csr_array) -> csr_array:
    scores = scorer.score(pairs)
    return arrays.with_values(pairs, np.where(np.isnan(scores), 0, scores))


def _relative_to_user(columns: Columns) -> Columns:
    """Differences, which trees could form only by many splits."""
    idle = columns["user: days since last basket"]
    return {
        "pair: popularity over the user's usual": np.log1p(columns["item: popularity"])
        - columns["user: popularity of items"],
        "pair: history length over the item's usual": np.log1p(columns["user: baskets"])
        - columns["item: usual place in a history"],
        "pair: item's age at the last basket": columns["item: days since first event"] - idle,
        "pair: last basket before the item's events": idle - columns["item: mean age of events"],
    }


def _first_values(field: csr_array) -> np.ndarray:
    """Each row's number or, of its labels, the lowest column. Columns are hashes of the labels."""
    values = field.data if field.shape[1] == 1 else field.indices
    firsts = np.where(arrays.lengths(field) > 0, field.indptr[:-1], -1)
    return np.append(values, MISSING).astype(np.float32)[firsts]
