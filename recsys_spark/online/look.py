"""What `show` prints, and how it finds that in a run's files without Spark."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.errors import InputError
from recsys_spark.kernels.hashing import id_keys
from recsys_spark.online import stored_run
from recsys_spark.online.places import Place
from recsys_spark.schema import (
    FALLBACK,
    ITEM,
    PINNED,
    RANK,
    RATING,
    REASON_ITEM,
    REASON_MODEL,
    SCORE,
    SIMILAR_ITEM,
    SOURCE,
    USER,
)

type Row = dict[str, Any]
type Titles = Callable[[list[Any]], dict[str, str]]
"""Gives the titles of these items, by their ids as text."""


def user_lines(
    user: str, latest: Row, ids: pa.Array, rows: list[Row], origin: str, titles: Titles
) -> list[str]:
    """`latest` is the user's row of `latest_items`, `ids` the catalogue, and `rows` their list."""
    seen = [ids[index].as_py() for index in latest[ITEM]]
    named = titles([*seen, *(row.get(key) for row in rows for key in (ITEM, REASON_ITEM))])
    lines = [f"User {user} has {latest['items']:,} items in their history."]
    for at in range(len(seen)):
        facts = [f"{latest['age'][at]:.0f} days ago"] if "age" in latest else []
        if RATING in latest and not isnan(latest[RATING][at]):
            facts += [f"rated {latest[RATING][at]:g}"]
        lines += [f"      {_label(seen[at], named)}  {', '.join(facts)}".rstrip()]
    lines += ["", f"Their list, {origin}:"]
    for row in rows:
        why = {FALLBACK: "popular now", PINNED: "pinned"}.get(row[SOURCE])
        why = why or row.get(REASON_MODEL) or row[SOURCE]
        if row.get(REASON_ITEM) is not None:
            why += f", because of {_label(row[REASON_ITEM], named)}"
        lines += [f"{row[RANK]:4}. {_label(row[ITEM], named)}  {row[SCORE]:.3g}  {why}"]
    return lines


def item_lines(item: str, rows: list[Row], origin: str, titles: Titles) -> list[str]:
    named = titles([item, *(row[SIMILAR_ITEM] for row in rows)])
    return [
        f"{len(rows)} items like {_label(item, named)}, {origin}:",
        *(f"{r[RANK]:4}. {_label(r[SIMILAR_ITEM], named)}  {r[SCORE]:.3g}" for r in rows),
    ]


def _label(item: Any, named: dict[str, str]) -> str:
    return f"{named[str(item)]} [{item}]" if str(item) in named else str(item)


@dataclass
class StoredAnswers:
    """The answers that a run's files hold. Each is None if they hold none."""

    run: Place

    def check(self) -> None:
        """Refuse a run whose lists are not as its job wrote them."""
        sizes = (self.run / "inventory.json").json()
        for table in "recommendations", "similar_items":
            written = {
                path: size for path, size in sizes.items() if path.startswith(f"{table}/part")
            }
            files = (self.run / table).files() if written else []
            if {f"{table}/{file.name}": file.size() for file in files} != written:
                raise InputError(f"The run {self.run} is damaged: {table} has changed.")

    def of_user(self, user: str) -> list[str] | None:
        if not (rows := self._list_of("recommendations", USER, user)):
            return None
        key = int(id_keys(pa.array([user]))[0]) >> 1
        latest: Row = {"items": 0, ITEM: []}
        cells = (self.run / "online" / stored_run.HISTORIES).rows_where(
            ["first", "last"],
            lambda first, last: pc.and_(pc.less_equal(first, key), pc.greater_equal(last, key)),
        )
        for cell in cells:
            table = pa.ipc.open_stream(cell["rows"]).read_all()
            latest = next(iter(table.filter(pc.equal(table[USER], user)).to_pylist()), latest)
        return user_lines(
            user, latest, self._catalogue, rows, f"from run {self.run.name}", self.titles
        )

    def of_item(self, item: str) -> list[str] | None:
        rows = self._list_of("similar_items", ITEM, item)
        return item_lines(item, rows, f"from run {self.run.name}", self.titles) if rows else None

    def titles(self, items: Iterable[Any]) -> dict[str, str]:
        table = self.run / "online" / stored_run.TITLES
        wanted = pa.array([str(item) for item in items], pa.string())
        rows = table.rows_where([ITEM], lambda ids: pc.is_in(ids, wanted)) if table.exists() else []
        pairs = [(row[ITEM], row["title"]) for row in rows if row["title"]]
        return dict(sorted(pairs, reverse=True))  # The least of an item's titles stays.

    @cached_property
    def _catalogue(self) -> pa.Array:
        items = (stored_run.served_models(self.run) / "items").table([ITEM, "index"])
        return items.sort_by("index")[ITEM].combine_chunks()

    def _list_of(self, table: str, column: str, owner: str) -> list[Row]:
        def is_owner(ids: pa.ChunkedArray) -> pa.ChunkedArray:
            try:
                value = pa.scalar(owner).cast(ids.type)
            except pa.ArrowInvalid:
                value = pa.scalar(None, ids.type)
            return pc.equal(ids, value)

        place = self.run / table
        rows = place.rows_where([column], is_owner) if place.exists() else []
        return sorted((row for row in rows if str(row[column]) == owner), key=lambda row: row[RANK])
