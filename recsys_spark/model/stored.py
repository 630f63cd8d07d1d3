"""Writes and reads saved models through Spark. `layout` describes their files."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from recsys_spark.algorithms import Algorithm
from recsys_spark.algorithms.state import TrainedState
from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.rows import find
from recsys_spark.dataset.signal import Signal
from recsys_spark.engine import columnar
from recsys_spark.engine.blocks import Blocks
from recsys_spark.engine.broadcast import Broadcast
from recsys_spark.engine.failures import JvmError
from recsys_spark.engine.files import Location
from recsys_spark.engine.frames import collect_table, from_frame, to_frame
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import by_block
from recsys_spark.model import layout, migration
from recsys_spark.model.layout import FORMAT_VERSION, INDEX, LISTING, TREND, USERS
from recsys_spark.schema import ITEM, USER

# A writer holds a whole row group in the heap.
_WRITING = {"parquet.enable.dictionary": "false", "parquet.block.size": str(16 << 20)}
_UNREADABLE = (
    r"PATH_NOT_FOUND|UNABLE_TO_INFER_SCHEMA|FILE_FOOTER|FAILED_READ_FILE|not a Parquet file"
)
_CELLS = T.StructType().add("name", T.StringType()).add("bytes", T.BinaryType())


def save(
    models: dict[str, tuple[dict[str, Any], TrainedState]], data: Dataset, folder: Location
) -> None:
    """Store each named model's settings and state, by one Spark job."""
    if folder.children():
        raise InputError(f"{folder} is not empty. Save to a new folder, or pass overwrite=True.")
    states = list(dict.fromkeys(each for _, state in models.values() for each in state.family()))
    schema = T.StructType().add(ITEM, data.id_types[ITEM]).add(INDEX, T.IntegerType())
    schema.add(USERS, T.DoubleType()).add(TREND, T.DoubleType())
    vectors, parts, shapes = [data.stats.item_users, data.stats.item_trend], [], {}
    for n, state in enumerate(states):
        schema.add(f"s{n}_trained", T.BooleanType()).add(f"s{n}_bias", T.FloatType())
        vectors += [state.trained, state.baseline.items if state.baseline else 0 * state.trained]
    for n, state in enumerate(states):
        for name, matrix in state.matrices.items():
            schema.add(f"s{n}_{name}_values", T.BinaryType())
            schema.add(f"s{n}_{name}_columns", T.BinaryType())
            part, shapes[n, name] = matrix.parts.observe(columnar.describe)
            parts.append(part)
    bounds = data.item_bounds

    def rows(b: int, ids: pa.Array, per_item: list[np.ndarray], *blocks: Any) -> pa.Table:
        index = np.arange(bounds[b], bounds[b + 1])
        columns = [ids.take(index), index, *(vector[index] for vector in per_item)]
        columns += [column for block in blocks for column in columnar.to_bytes(block)]
        return pa.table(columns, names=[str(n) for n in range(len(columns))])

    tables = data.numbers.map(rows, data.catalogue, data.broadcast(vectors), *parts)
    to_frame(tables, schema).write.options(**_WRITING).parquet((folder / "items").uri)
    arrays = {
        f"s{n}_{name}": a for n, state in enumerate(states) for name, a in state.arrays.items()
    }
    if arrays:
        cells = Blocks.numbers(data.workspace, 1).map(
            lambda _, table: table, data.broadcast(columnar.to_cells(arrays))
        )
        to_frame(cells, _CELLS).write.parquet((folder / "arrays").uri)
    listing = {
        "format_version": FORMAT_VERSION,
        "items": data.n_items,
        "signal": data.signal.model_dump(mode="json", exclude={"as_of"}),
        "rating_scale": data.transform.scale,
        "data": {
            "period": data.period,
            "now": data.transform.now,
            "order": data.order,
            "headers": data.headers,
            "user_features": any(table.fields for table in data.feature_tables(USER)),
        },
        "models": {
            name: {"settings": settings, "state": states.index(state)}
            for name, (settings, state) in models.items()
        },
        "states": [
            {
                "facts": state.facts,
                "mean": state.baseline and state.baseline.mean,
                "tables": {name: shapes[n, name]()[0] for name in state.matrices},
                "arrays": {name: [a.dtype.str, a.shape] for name, a in state.arrays.items()},
                "members": [states.index(member) for member in state.members],
            }
            for n, state in enumerate(states)
        ],
    }
    (folder / LISTING).write_text(json.dumps(listing, indent=2))


@contextmanager
def replacing(folder: Location) -> Iterator[Location]:
    """A folder to save in, which then takes the place of any saved models in `folder`."""
    names = {entry.name for entry in folder.children()}
    if not names:
        yield folder
        return
    if LISTING not in names or names - {LISTING, "items", "arrays", ".DS_Store"}:
        raise InputError(f"{folder} holds something other than a saved model, so it stays.")
    if (folder.parent / "manifest.json").exists():
        raise InputError(f"{folder} belongs to a run, so it stays. Save to another folder.")
    new, old = (
        folder.parent / f"{folder.name}.{kind}-{uuid.uuid4().hex[:8]}" for kind in ("new", "old")
    )
    try:
        yield new
    except BaseException:
        new.delete()
        raise
    # A failure from here on deletes nothing, so a whole copy is always under one of the names.
    folder.move_to(old)
    new.move_to(folder)
    old.delete()


def names(folder: Location) -> list[str]:
    return list(_listing(folder)["models"])


def load(
    folder: Location, name: str | None, data: Dataset
) -> tuple[Algorithm, TrainedState, Dataset]:
    """A model's settings and state, and `data` as that model sees it.

    That is under the model's signal and rating scale, and with any items that only the model has.
    """
    listing = _listing(folder)
    name = layout.chosen_name(listing, name, folder)
    algorithm = layout.algorithm_of(listing, name, folder)

    with _reading(folder):
        frame = data.workspace.spark.read.parquet((folder / "items").literal)
        flat = [
            each.name for each in frame.schema if not each.name.endswith(("_values", "_columns"))
        ]
        head = collect_table(data.workspace, data.conform(frame.select(flat))).sort_by(INDEX)
    layout.check_indices(listing, head[INDEX].to_numpy(), folder)
    ids, scale = head[ITEM].combine_chunks(), listing["rating_scale"]
    if (find(ids, data.catalogue.value) < 0).all():
        raise InputError(
            f"None of the items of the model in {folder} ({ids[0].as_py()!r}, ...) is in this "
            f"data ({data.catalogue.value[0].as_py()!r}, ...). Check which column is the item_id."
        )
    if listing["signal"] is not None:
        data = data.with_signal(Signal(**listing["signal"]))
    data = data.with_items(ids, scale and tuple(scale))
    places = data.broadcast(find(ids, data.catalogue.value))

    def per_item(column: str) -> np.ndarray:
        stored = head[column].to_numpy()
        vector = np.zeros(data.n_items, stored.dtype)
        vector[places.value] = stored
        return vector

    def cells() -> dict[str, bytes]:
        stored = data.workspace.spark.read.parquet((folder / "arrays").literal)
        return columnar.from_cells(collect_table(data.workspace, stored))

    def matrix(prefix: str, shape: dict[str, Any], columns_are_items: bool) -> RowBlockMatrix:
        return _read_matrix(frame, prefix, shape, columns_are_items, places, data)

    with _reading(folder):
        return algorithm, layout.state_of(listing, name, matrix, per_item, cells), data


def _listing(folder: Location) -> layout.Listing:
    file = folder / LISTING
    listing = layout.parse_listing(file.read_text() if file.exists() else None, folder)
    return migration.upgrade(listing, folder)


@contextmanager
def _reading(folder: Location) -> Iterator[None]:
    """Tell a missing or broken Parquet file from any other failure."""
    try:
        yield
    except (JvmError, PySparkException) as error:
        if not re.search(_UNREADABLE, str(error)):
            raise
        raise layout.damaged(folder, "a Parquet file is missing or cut short") from None


def _read_matrix(
    frame: DataFrame,
    prefix: str,
    shape: dict[str, Any],
    columns_are_items: bool,
    places: Broadcast[np.ndarray],
    data: Dataset,
) -> RowBlockMatrix:
    """Move each stored row to its item's place in today's catalogue."""
    bounds, count = data.item_bounds, data.numbers.count
    width = data.n_items if columns_are_items else shape["width"]

    def split(tables: Iterator[pa.Table], to: np.ndarray) -> Iterator[tuple[int, pa.Table]]:
        for table in tables:
            yield from enumerate(map(table.take, by_block(to[table[INDEX].to_numpy()], bounds)))

    def assemble(b: int, to: np.ndarray, pieces: Iterator[pa.Table]) -> Any:
        index, values, columns = pa.concat_tables(pieces).columns
        rows = np.full(bounds[b + 1] - bounds[b], -1)
        rows[to[index.to_numpy()] - bounds[b]] = np.arange(len(index))
        moved = to if columns_are_items else None
        return columnar.from_bytes(values, columns if shape["sparse"] else None, rows, width, moved)

    stored = from_frame(
        data.workspace, frame.select(INDEX, f"{prefix}_values", f"{prefix}_columns")
    )
    parts = data.numbers.map(
        assemble, places, stored.map(split, places).exchange(iter, count)
    ).cache()
    return RowBlockMatrix(parts, bounds, sum(parts.map(columnar.size).collect())).materialize()
