"""Matches the ids that rules name with the data's, so that no rule is ignored in silence."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.history import History
from recsys_spark.dataset.rows import UserRows, find
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine.blocks import Blocks
from recsys_spark.errors import InputError
from recsys_spark.ingest import clean
from recsys_spark.schema import ITEM, USER
from recsys_spark.serving import columns


def among(data: Dataset, items: Any, rule: str) -> np.ndarray:
    """Whether each item of the catalogue is one of `items`: a table, or a list of ids."""
    if isinstance(items, DataFrame):
        keyed = clean.keyed(items, ITEM, data.headers[ITEM])
        ids = columns.collected(data, keyed.select(ITEM))[ITEM].cast(pa.string())
    else:
        ids = pa.array(items, pa.string())
    catalogue = data.catalogue.value.cast(pa.string())
    places = find(ids, catalogue)
    if len(unknown := np.flatnonzero(places < 0)):
        data.workspace.note(
            f"{len(unknown):,} ids in `{rule}`, such as '{ids[unknown[0]]}', match no item."
        )
    # A blocked item may have left the catalogue, but not if it is there in another spelling.
    if len(unknown) == len(ids):
        for given, known in (True, True), (True, False), (False, True):
            twins = find(_plain(ids, prefix=given), _plain(catalogue, prefix=known))
            for at in np.flatnonzero(twins >= 0)[:1]:
                raise InputError(
                    f"None of the ids in `{rule}` is known, but '{ids[at]}' looks like the item "
                    f"'{catalogue[twins[at]]}'. Spell them as the interactions do."
                )
    return np.isin(np.arange(data.n_items), places)


def _plain(ids: pa.Array, *, prefix: bool) -> pa.Array:
    """Ids in lower case, with no zeros before a number or ".0" after it, and perhaps no prefix."""
    lower = pc.utf8_lower(pc.utf8_trim_whitespace(ids))
    return pc.replace_substring_regex(lower, r"^(\D*)0*(\d+)(\.0)?$", r"\1\2" if prefix else r"\2")


def check_exclusions(pairs: Blocks[UserRows], data: Dataset, users: UserBlocks) -> None:
    """Refuse exclusions that can match no pair, since every pair that they mean would be served."""

    def look(rows: UserRows, asked: History, all: History, items: pa.Array) -> dict[str, Any]:
        if not len(rows.ids):
            return {}
        return {
            USER: (
                rows.overlaps(USER, asked.ids) or rows.overlaps(USER, all.ids),
                rows.ids[0].as_py(),
            ),
            ITEM: (rows.overlaps(ITEM, items), rows.columns[ITEM][0].as_py()),
        }

    blocks = pairs.map(look, users.histories, data.user_blocks(None).histories, data.catalogue)
    found = list(filter(None, blocks.collect()))
    for role in (USER, ITEM) if found else ():
        if not any(block[role][0] for block in found):
            raise InputError(
                f"None of the {role} values in `exclude`, such as '{found[0][role][1]}', is known, "
                "so it would exclude nothing. Spell them as the interactions do, and check which "
                "column is which."
            )
