"""Finds a run, and names what it stores in `online/` for answers without Spark.

online.json      format version, the served model's name, and the rules that are single values
arrays.parquet   the rules as `ItemRules` has them, pinned items, and popularity by segment
models/          from `recommend`, the model after it took in that day's items
users<n>/        user_id, and a column f<n> for each feature of a table of users
markets/         user_id, and the user's `value` under the rule `match`
excluded/        the pairs of the rule `exclude`
items/, histories/   for `show`: titles, and each user's latest items
"""

from recsys_spark.errors import InputError
from recsys_spark.online.places import Place

FORMAT_VERSION = 1
FACTS, ARRAYS = "online.json", "arrays.parquet"
USERS, MARKETS, EXCLUDED = "users", "markets", "excluded"
TITLES, HISTORIES = "items", "histories"
ITEM_RULES = "eligible", "categories", "boosts"


def resolved(place: Place) -> Place:
    """The published run if `place` is a job's output, and otherwise `place` itself."""
    if (run_id := (place / "LATEST").current_text()) is not None:
        return place / "runs" / run_id.strip()
    if (place / "runs").exists():
        raise InputError(f"No run under {place} is published. Name one of its runs.")
    return place


def served_models(run: Place) -> Place:
    """The folder of the model that gave this run's lists."""
    own = run / "online" / "models"
    return own if own.exists() else run / "models"
