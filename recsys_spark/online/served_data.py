"""A saved model with its run's rules, as the algorithms expect to find them in a `Dataset`."""

from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn, cast

import numpy as np
import pyarrow as pa

from recsys_spark.algorithms.segments import BySegment
from recsys_spark.dataset.catalogue import FeatureTable, ItemCatalogue
from recsys_spark.dataset.history import FeedbackTransform
from recsys_spark.dataset.user_blocks import UserBlocks
from recsys_spark.engine import columnar
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.in_process import InProcess
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.errors import ConfigError, InputError
from recsys_spark.kernels.arrays import Rows, csr
from recsys_spark.kernels.candidate_filter import ItemRules
from recsys_spark.model import layout
from recsys_spark.online import stored_run
from recsys_spark.online.places import Place
from recsys_spark.online.user_tables import UserTable
from recsys_spark.schema import ITEM, TIMESTAMP, USER
from recsys_spark.serving.pipeline import ListRules
from recsys_spark.text.terms import Placed
from recsys_spark.text.vocabulary import Vocabulary

_CURE = "Run `recommend --run` on it, or `load_model` and `save`, and load the result."


class NeedsOtherUsers(ConfigError):
    """An algorithm has asked for the rows of users other than the one of the request."""


@dataclass
class RunRules:
    """The rules of a run's [recommend]. A model that was saved alone has none."""

    items: ItemRules = field(default_factory=ItemRules)
    lists: ListRules = field(default_factory=lambda: ListRules(np.zeros(0, int)))
    repeat_after_days: float | None = None
    markets: list[str] | None = None
    user_markets: UserTable | None = None
    excluded: UserTable | None = None


class ServedData(ItemCatalogue):
    """`place` is a run or a folder of models, and `name` picks one of several models."""

    def __init__(self, place: Place, name: str | None) -> None:
        self.engine = InProcess()
        self.workspace = cast(Any, self.engine)
        self.numbers = Blocks.numbers(self.workspace, 1)
        self.user_id: Blocks[str | None] = self.engine.input(None)
        """The user of the request, if it names one."""
        self.derived = {"by segment": None}
        self.rules = RunRules()
        self._user_features: list[FeatureTable] = []
        online = place / "online"
        facts = _facts(place)
        if facts and name in (None, facts["model"]):
            self._load_model(stored_run.served_models(place), facts["model"])
        elif facts and not (place / "models").exists():
            raise InputError(
                f"{place} has only '{facts['model']}'. Load the run that trained '{name}'."
            )
        else:
            self._load_model(place / "models" if (place / "models").exists() else place, name)
        if facts:
            self._load_run(online, facts)

    def feature_tables(self, role: str) -> list[FeatureTable]:
        return self._user_features if role == USER else []

    def __getattr__(self, name: str) -> NoReturn:
        """All else that a `Dataset` has is about its users."""
        if name.startswith("_"):
            raise AttributeError(name)
        raise NeedsOtherUsers(name)

    def _load_model(self, folder: Place, name: str | None) -> None:
        listing = layout.parse_listing((folder / layout.LISTING).current_text(), folder)
        if "data" not in listing:
            raise InputError(f"{folder} is from a release that saved no popularity. {_CURE}")
        self.name = layout.chosen_name(listing, name, folder)
        self.algorithm = layout.algorithm_of(listing, self.name, folder)
        items = folder / "items"
        head = items.table([ITEM, layout.INDEX])
        rows = np.argsort(head[layout.INDEX].to_numpy())
        layout.check_indices(listing, head[layout.INDEX].to_numpy()[rows], folder)
        self.catalogue = self.broadcast(head[ITEM].combine_chunks().take(rows))
        self.item_bounds = np.array([0, len(rows)])

        def per_item(column: str) -> np.ndarray:
            return self.broadcast(items.table([column])[column].to_numpy()[rows]).value

        def matrix(prefix: str, shape: dict[str, Any], _: bool) -> RowBlockMatrix:
            def read() -> Rows:
                values, columns = items.table([f"{prefix}_values", f"{prefix}_columns"]).columns
                sparse = columns if shape["sparse"] else None
                return columnar.from_bytes(values, sparse, rows, shape["width"])

            return self.engine.matrix(f"{prefix} of {items.fingerprint()}", read)

        def cells() -> dict[str, bytes]:
            return columnar.from_cells((folder / "arrays").table())

        self.state = layout.state_of(listing, self.name, matrix, per_item, cells)
        self.stats = SimpleNamespace(
            item_users=per_item(layout.USERS), item_trend=per_item(layout.TREND)
        )
        self._set_signal(listing)

    def _set_signal(self, listing: layout.Listing) -> None:
        signal, data, scale = listing["signal"], listing["data"], listing["rating_scale"]
        self.event_weights: dict[str, float] | None = signal["event_weights"]
        self.had_user_features: bool = data["user_features"]
        self.headers: dict[str, str] = data["headers"]
        self.period: list[float] | None = data["period"]
        self.order: list[str] = data["order"]
        own = {
            key: signal[key]
            for key in ("damping", "min_rating", "window_days", "half_life_days", "repeats")
        }
        self.transform = FeedbackTransform(
            **own, scale=scale and tuple(scale), now=data["now"], has_times=TIMESTAMP in self.order
        )

    def _load_run(self, online: Place, facts: dict[str, Any]) -> None:
        cells = columnar.from_cells((online / stored_run.ARRAYS).table())
        arrays = {
            key: self.broadcast(np.frombuffer(cells[key], dtype).reshape(shape).copy()).value
            for key, (dtype, shape) in facts["arrays"].items()
        }
        self.rules = RunRules(
            ItemRules(**{key: arrays[key] for key in stored_run.ITEM_RULES}, cap=facts["cap"]),
            ListRules(arrays["pins"], facts["new_items"], facts["min_score"]),
            facts["repeat_after_days"],
            facts["markets"],
        )
        if facts["markets"] is not None:
            self.rules.user_markets = self._user_table(online / stored_run.MARKETS)
        if facts["excludes"]:
            self.rules.excluded = self._user_table(online / stored_run.EXCLUDED)
        if "shares" in arrays:
            shares = csr(arrays["shares"], arrays["columns"], arrays["starts"], self.n_items)
            self.derived["by segment"] = BySegment(
                Vocabulary.from_arrays(arrays, "segment"), shares
            )
        for number, fields in enumerate(facts["user_fields"]):
            table = self._user_table(online / f"{stored_run.USERS}{number}")
            self._user_features.append(FeatureTable(fields, partial(self._place, table)))

    def _user_table(self, folder: Place) -> UserTable:
        return self.broadcast(UserTable.of(folder.table())).value

    def _place(self, table: UserTable, numbers: list[int], _: UserBlocks | None) -> Blocks[Placed]:
        def placed(rows: pa.Table) -> Placed:
            return np.zeros(len(rows), int), [rows[f"f{n}"].combine_chunks() for n in numbers]

        return self.user_id.map(lambda user: placed(table.rows_of(user)))


def _facts(place: Place) -> dict[str, Any] | None:
    """The content of online.json. None for a saved model, and for a run that made no lists."""
    if (place / "manifest.json").current_text() is None:
        if not (place / layout.LISTING).exists():
            raise InputError(f"{place} is neither a complete run nor a saved model.")
        return None
    file = place / "online" / stored_run.FACTS
    if not (place / "online").exists():
        if (place / "recommendations").exists():
            raise InputError(f"The run {place} does not have its rules stored. {_CURE}")
        return None
    facts: dict[str, Any] = file.json()
    if facts["format_version"] > stored_run.FORMAT_VERSION:
        raise InputError(f"The run {place} is from a later release. Upgrade recsys-spark.")
    return facts
