"""The stored form of one or more models that were trained on the same data.

    items/        Parquet, a row per item: item_id, index, its `users` and `trend` as `DatasetStats`
                  has them, and the columns of each state
    arrays/       Parquet, a row per other array: name, bytes; models.json has its type and shape
    models.json   format version, count of items, signal, rating scale, the `data`'s times, each
                  model's settings, and each state's facts

State n has the columns `s<n>_trained` and `s<n>_bias`, and for each matrix the bytes of
`s<n>_<name>_values` (little-endian float32) and of `s<n>_<name>_columns` (int32, and empty if the
matrix is dense). The columns of a `neighbors` matrix are values of `index`. A state that models
share is stored once.
models.json calls the matrices `tables`.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from recsys_spark.algorithms import Algorithm, from_settings
from recsys_spark.algorithms.state import NEIGHBORS, TrainedState
from recsys_spark.engine.row_block_matrix import RowBlockMatrix
from recsys_spark.errors import InputError
from recsys_spark.scoring.baseline import Baseline
from recsys_spark.settings import suggest

FORMAT_VERSION = 2
INDEX, LISTING = "index", "models.json"
USERS, TREND = "users", "trend"

type Listing = dict[str, Any]
"""The content of models.json."""


def parse_listing(text: str | None, folder: object) -> Listing:
    """`text` is None if the file is missing. `folder` is for messages, here and below."""
    if text is None:
        raise InputError(f"{folder} holds no saved models: it has no {LISTING}.")
    try:
        listing: Listing = json.loads(text)
    except ValueError:
        raise damaged(folder, f"{LISTING} is cut short") from None
    if listing["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The models in {folder} have format {listing['format_version']}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade recsys-spark."
        )
    return listing


def chosen_name(listing: Listing, name: str | None, folder: object) -> str:
    """The given name of a model, or else that of the only one."""
    models = listing["models"]
    if name is None and len(models) > 1:
        raise InputError(f"{folder} has several models. Name one of: {', '.join(models)}.")
    if name is not None and name not in models:
        raise InputError(f"{folder} has no model '{name}'. {suggest(name, models)}")
    return name or str(next(iter(models)))


def algorithm_of(listing: Listing, name: str, folder: object) -> Algorithm:
    try:
        return from_settings(listing["models"][name]["settings"])
    except ValueError as error:
        raise InputError(
            f"The model in {folder} cannot be loaded: {error} If it is a class of your own, define "
            "or import that first."
        ) from None


def check_indices(listing: Listing, ascending: np.ndarray, folder: object) -> None:
    if not np.array_equal(ascending, np.arange(listing["items"] or len(ascending))):
        raise damaged(folder, "a part of `items` is missing, or is there twice")


def state_of(
    listing: Listing,
    name: str,
    matrix: Callable[[str, dict[str, Any], bool], RowBlockMatrix],
    per_item: Callable[[str], np.ndarray],
    cells: Callable[[], dict[str, bytes]],
) -> TrainedState:
    """A model's state, by three readers.

    matrix: from the start of its two columns' names, its shape, and whether its columns are items.
    per_item: a column of `items`.
    cells: the content of `arrays`.
    """
    cells = cache(cells)

    @cache
    def restore(n: int) -> TrainedState:
        entry = listing["states"][n]
        matrices = {
            key: matrix(f"s{n}_{key}", shape, key == NEIGHBORS)
            for key, shape in entry["tables"].items()
        }
        arrays = {
            name: np.frombuffer(cells()[f"s{n}_{name}"], dtype).reshape(shape)
            for name, (dtype, shape) in entry["arrays"].items()
        }
        state = TrainedState(
            matrices, entry["facts"], arrays, [restore(m) for m in entry["members"]]
        )
        baseline = (
            None if entry["mean"] is None else Baseline(entry["mean"], per_item(f"s{n}_bias"))
        )
        return replace(state, baseline=baseline, trained=per_item(f"s{n}_trained"))

    return restore(listing["models"][name]["state"])


def damaged(folder: object, problem: str) -> InputError:
    return InputError(
        f"The models in {folder} are damaged: {problem}. Restore them, or train again."
    )
