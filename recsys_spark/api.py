"""The public names, all of which `recsys_spark` exports."""

from recsys_spark.algorithms import (
    ALS,
    EASE,
    SGDMF,
    SVD,
    Algorithm,
    ItemKNN,
    MLlibALS,
    Popularity,
    RP3beta,
    UserKNN,
    load_model,
)
from recsys_spark.data.dataset import Dataset, Runtime
from recsys_spark.data.signal import Signal
from recsys_spark.errors import ConfigError, InputError, RecsysError
from recsys_spark.evaluation.metrics import evaluate
from recsys_spark.evaluation.splits import split_last, split_random, split_time
from recsys_spark.model import Model

__all__ = [
    "ALS",
    "EASE",
    "SGDMF",
    "SVD",
    "Algorithm",
    "ConfigError",
    "Dataset",
    "InputError",
    "ItemKNN",
    "MLlibALS",
    "Model",
    "Popularity",
    "RP3beta",
    "RecsysError",
    "Runtime",
    "Signal",
    "UserKNN",
    "evaluate",
    "load_model",
    "split_last",
    "split_random",
    "split_time",
]
