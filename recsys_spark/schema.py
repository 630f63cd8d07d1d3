"""Names of columns and files. An id is the user's own value; an index is our number for it."""

import re

USER = "user_id"
ITEM = "item_id"
RATING = "rating"
WEIGHT = "weight"
EVENT = "event"
TIMESTAMP = "timestamp"
POSITION = "position"

RANK = "rank"
SCORE = "score"
SOURCE = "source"
SIMILAR_ITEM = "similar_item_id"
REASON_MODEL = "reason_model"
REASON_ITEM = "reason_item_id"
PREDICTION = "prediction"
VECTOR = "vector"

FALLBACK = "popularity_fallback"
"""The `source` of rows that popularity filled in."""
PINNED = "pinned"


def id_text(an_id: object) -> str:
    """As in a file, 7, "7" and 7.0 are the same id."""
    text = str(an_id)
    return text[:-2] if text.endswith(".0") and re.fullmatch(r"-?(0|[1-9]\d*)\.0", text) else text


def backup_name(name: str) -> str:
    """What a file is called while it is replaced, where that takes more than one step."""
    return f"_{name}.previous"
