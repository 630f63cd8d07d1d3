"""The features of items or users as matrices in their blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.kernels.arrays import csr, csr_of, group_rows
from recsys_spark.schema import ITEM, USER
from recsys_spark.text.terms import FeatureField, Kind, Terms, with_terms
from recsys_spark.text.vocabulary import Vocabulary, merged, tally

if TYPE_CHECKING:
    from recsys_spark.dataset.dataset import Dataset

_MOST_ROWS = 10_000
_LABEL_COLUMNS = 1 << 18


@dataclass
class FeatureTerms:
    """The terms of each block's rows, and how many rows that is."""

    data: Dataset
    fields: list[FeatureField]
    terms: Blocks[list[Terms]]
    counts: Blocks[int]

    def vocabulary(self, limit: int, least_rows: int = 1) -> Vocabulary:
        """At most `limit` features: the commonest. Those that tie at the limit are all left out."""
        if not self.fields:
            return Vocabulary.of(tally([]), [], 0)
        self.terms, count = self.terms.cache(), self.terms.count

        def split(tallies: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
            return enumerate(
                tallies[at] for at in group_rows((tallies["key"] % count).astype(int), count)
            )

        pieces = self.terms.map(tally).exchange(split, count)
        tallies = pieces.map(lambda got: merged(np.concatenate(list(got)))).cache()
        spread = tallies.map(
            lambda t, rows: np.append(
                np.bincount(t["rows"].clip(0, _MOST_ROWS), None, _MOST_ROWS + 1), rows
            ),
            self.counts,
        ).reduce(np.add)
        least = max(least_rows, int(np.count_nonzero(np.cumsum(spread[-2::-1]) > limit)))
        kept = np.concatenate(list(tallies.map(lambda t: t[t["rows"] >= least]).each()))
        return Vocabulary.of(kept[np.argsort(kept["key"])], self.fields, int(spread[-1]))

    def matrix(self, vocabulary: Vocabulary) -> Blocks[csr_array]:
        return self.data.numbers.map(
            lambda _, terms, rows, known: known.encode(terms, rows),
            self.terms,
            self.counts,
            self.data.broadcast(vocabulary),
        )


def describe(
    data: Dataset, users: UserBlocks | None = None, only: Kind | None = None
) -> FeatureTerms:
    """The features of these users or, with none, of the items; `only` those of one kind."""
    role = USER if users else ITEM
    fields: list[FeatureField] = []
    terms: Blocks[list[Terms]] = data.numbers.map(lambda _: [])
    for table in data.feature_tables(role):
        wanted = [n for n, (_, kind, _) in enumerate(table.fields) if only in (None, kind)]
        if not wanted:
            continue
        own = [FeatureField(len(fields) + at, *table.fields[n]) for at, n in enumerate(wanted)]
        fields += own
        placed = table.place(wanted, users)
        terms = terms.map(with_terms, placed, data.broadcast(own))
    bounds = data.item_bounds
    items = data.numbers.map(lambda b: int(bounds[b + 1] - bounds[b]))
    return FeatureTerms(
        data, fields, terms, users.seen.map(lambda m: m.shape[0]) if users else items
    )


def field_matrices(data: Dataset, users: UserBlocks | None = None) -> dict[str, Blocks[csr_array]]:
    """Each field of numbers or categories of these users or, with none, of the items, by name.

    A number's matrix has one column, and an entry where it is known. A label is a 1 in a column
    that is its hash, so it means the same on any day without a vocabulary.
    """

    def matrix(terms: list[Terms], rows: int, number: int) -> csr_array:
        own = terms[number]
        if own.field.kind == "numbers":
            return csr(own.values, 0 * own.rows, np.searchsorted(own.rows, range(rows + 1)), 1)
        entries = np.ones(len(own.rows)), (own.rows, own.keys % _LABEL_COLUMNS)
        return csr_of(csr_array(entries, shape=(rows, _LABEL_COLUMNS)))

    matrices = {}
    for found in describe(data, users, "numbers"), describe(data, users, "categories"):
        terms = found.terms.cache() if found.fields else found.terms
        for field in found.fields:
            matrices[field.name] = terms.map(partial(matrix, number=field.number), found.counts)
    return matrices
