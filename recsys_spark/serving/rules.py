"""Business rules. They apply inside top-k, alike for every model, and need no retraining."""

from __future__ import annotations

from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BeforeValidator, Field, InstanceOf
from pyspark.sql import DataFrame

from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.rows import find
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.errors import ConfigError, InputError
from recsys_spark.ingest import clean
from recsys_spark.ingest.frames import as_frame
from recsys_spark.kernels.candidate_filter import CandidateFilter, ItemRules
from recsys_spark.schema import ITEM, USER
from recsys_spark.serving import columns, known_ids, personal
from recsys_spark.serving.pipeline import ListRules
from recsys_spark.settings import Settings

Frame = Annotated[
    InstanceOf[DataFrame],
    BeforeValidator(lambda v: as_frame(v) if isinstance(v, pd.DataFrame) else v),
]
ForItems = tuple[ItemRules, pa.Array | None]


class Rules(Settings):
    where: str | None = None
    """A SQL condition on the items table. Only items for which it is true are served."""
    allow: Frame | list[str] | None = None
    """Serve only these items: a table, or a list of ids."""
    block: Frame | list[str] | None = None
    """Never serve these items."""
    exclude: Frame | None = None
    """User-item pairs never to serve."""
    match: dict[str, str] = Field({}, max_length=1)
    """{ user column = item column }: a user gets only items that list the user's value. A user
    with no value gets only items with none, and those go to everyone."""
    max_per: dict[str, Annotated[int, Field(ge=1)]] = Field({}, max_length=1)
    """{ item column = n }: at most n items with the same value in a list."""
    boost: str | None = None
    """A SQL expression on the items table that multiplies scores. Null means 1."""
    pinned: list[str] = Field([], max_length=100)
    """Items that come first, in this order, for every user whom the other rules let have them."""
    repeat_after_days: float | None = Field(None, ge=0)
    """A seen item may be served again once the user's last event on it is this old."""
    new_items: int = Field(0, ge=0)
    """Where seen items may be served, keep at least this many places of a list for unseen ones."""
    min_score: float | None = None
    """List only what scores above this. Popularity then fills nothing in."""

    @property
    def restricts_items(self) -> bool:
        return bool(self.where or self.match) or self.allow is not None or self.block is not None

    def for_items(self, data: Dataset) -> ForItems:
        """The rules that depend on the item alone, and the markets' names."""
        on_table = {"where": self.where, "boost": self.boost}
        on_table["match"] = next(iter(self.match.values()), None)
        on_table["max_per"] = next(iter(self.max_per), None)
        if wanted := {rule: text for rule, text in on_table.items() if text}:
            values = columns.ItemValues(data, wanted)
        allowed = values.meeting() if self.where else np.ones(data.n_items, bool)
        if self.allow is not None:
            allowed &= known_ids.among(data, self.allow, "allow")
        if self.block is not None:
            allowed &= ~known_ids.among(data, self.block, "block")
        rules, markets = ItemRules(), None
        eligible = np.packbits(allowed[None, :], axis=1, bitorder="little")
        if self.match:
            markets, listed = values.markets()
            eligible = np.bitwise_and(listed, eligible, out=listed)
        if not eligible.any():
            raise InputError("No item is left by the rules, so every list would be empty.")
        if self.match or not allowed.all():
            rules.eligible = eligible
        for cap in self.max_per.values():
            rules.categories, rules.cap = values.categories(), cap
        if self.boost:
            rules.boosts = values.boosts()
        return rules, markets

    def for_users(
        self, data: Dataset, users: UserBlocks, explain: bool, for_items: ForItems | None = None
    ) -> Blocks[CandidateFilter]:
        """All the rules. A caller that has the result of `for_items` already passes it in."""
        rules, markets = for_items or self.for_items(data)
        if self.repeat_after_days is not None and data.period is None:
            raise ConfigError("repeat_after_days needs a timestamp column in the interactions.")
        filters = users.excluded(self.repeat_after_days).map(
            lambda h, r: CandidateFilter(h, r, explain=explain), data.broadcast(rules)
        )
        if self.exclude is not None:
            pairs = data.scatter(clean.interactions(self.exclude).select(USER, ITEM)).cache()
            known_ids.check_exclusions(pairs, data, users)
            filters = filters.map(personal.excluding, users.histories, data.catalogue, pairs)
        for column in self.match:
            values = data.scatter(columns.user_values(data, column))
            filters = filters.map(
                personal.in_markets, users.histories, data.broadcast(markets), values
            )
        return filters

    def for_lists(self, data: Dataset) -> ListRules:
        """A pinned id that is not in today's catalogue is left out, with a note."""
        ids = list(dict.fromkeys(self.pinned))
        places = find(pa.array(ids, pa.string()), data.catalogue.value.cast(pa.string()))
        for missing in np.flatnonzero(places < 0):
            data.workspace.note(f"The pinned item '{ids[missing]}' is not in the catalogue.")
        return ListRules(places[places >= 0], self.new_items, self.min_score)
