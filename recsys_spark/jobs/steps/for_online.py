"""Writes a run's `online` folder, which `online.stored_run` describes and reads."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql.types import BinaryType, LongType, StructType

from recsys_spark.dataset.dataset import Dataset
from recsys_spark.dataset.latest import as_cells
from recsys_spark.dataset.side_tables import without_constraints
from recsys_spark.engine import columnar
from recsys_spark.engine.files import Location
from recsys_spark.engine.frames import to_frame
from recsys_spark.ingest import clean
from recsys_spark.jobs.steps.titles import title_table
from recsys_spark.model.model import Model, save_models
from recsys_spark.online import stored_run
from recsys_spark.publish.run_files import MODELS, ONLINE
from recsys_spark.schema import ITEM, USER
from recsys_spark.serving import columns, fallback
from recsys_spark.serving.rules import ForItems, Rules

_CHUNK_BYTES = 16 << 20


def write(run: Location, name: str, model: Model, rules: Rules, for_items: ForItems) -> None:
    folder, data = run / ONLINE, model.data
    if not (run / MODELS).exists():  # The model has taken in today's items since it was saved.
        save_models({name: model}, folder / MODELS)
    item_rules, markets = for_items
    list_rules = rules.for_lists(data)
    arrays = {key: getattr(item_rules, key) for key in stored_run.ITEM_RULES}
    arrays["pins"] = list_rules.pins
    if rules.min_score is None and (segments := fallback.by_segment(data)):
        shares = segments.shares
        arrays |= segments.vocabulary.to_arrays("segment")
        arrays |= {"shares": shares.data, "columns": shares.indices, "starts": shares.indptr}
    _write_arrays(folder / stored_run.ARRAYS, arrays)
    facts = {
        "format_version": stored_run.FORMAT_VERSION,
        "model": name,
        "arrays": {key: [array.dtype.str, array.shape] for key, array in arrays.items()},
        "cap": item_rules.cap,
        "markets": None if markets is None else markets.to_pylist(),
        "new_items": rules.new_items,
        "min_score": rules.min_score,
        "repeat_after_days": rules.repeat_after_days,
        "excludes": rules.exclude is not None,
        "user_fields": _write_user_tables(folder, data, rules),
    }
    (folder / stored_run.FACTS).write_text(json.dumps(facts, indent=2))


def write_for_show(run: Location, data: Dataset, with_histories: bool) -> None:
    if (titles := title_table(data)) is not None:
        titles.write.parquet((run / ONLINE / stored_run.TITLES).uri)
    if with_histories:
        schema = (
            StructType().add("first", LongType()).add("last", LongType()).add("rows", BinaryType())
        )
        cells = to_frame(data.everyone.histories.map(as_cells), schema)
        cells.write.parquet((run / ONLINE / stored_run.HISTORIES).uri, compression="none")


def _write_arrays(file: Location, arrays: dict[str, np.ndarray]) -> None:
    content = pa.BufferOutputStream()
    pq.write_table(columnar.to_cells(arrays), content, compression="zstd")
    whole = memoryview(content.getvalue())
    file.write_chunks(
        bytes(whole[at : at + _CHUNK_BYTES]) for at in range(0, len(whole), _CHUNK_BYTES)
    )


def _write_user_tables(folder: Location, data: Dataset, rules: Rules) -> list[Any]:
    """Returns the fields of each table of features."""
    if rules.exclude is not None:
        pairs = data.conform(clean.interactions(rules.exclude).select(USER, ITEM))
        pairs.write.parquet((folder / stored_run.EXCLUDED).uri)
    for column in rules.match:
        columns.user_values(data, column).write.parquet((folder / stored_run.MARKETS).uri)
    fields: list[Any] = []
    for table in data.features[USER]:
        if lists := table.lists():
            frame = table.frame.select(USER, *(v.alias(f"f{n}") for n, (*_, v) in enumerate(lists)))
            with without_constraints(frame):
                frame.write.parquet((folder / f"{stored_run.USERS}{len(fields)}").uri)
            fields.append([each[:3] for each in lists])
    return fields
