"""Column names. An id is the user's own value; an index is our dense number for it."""

USER = "user_id"
ITEM = "item_id"
RATING = "rating"
WEIGHT = "weight"
EVENT = "event"
TIMESTAMP = "timestamp"

RANK = "rank"
SCORE = "score"
SOURCE = "source"
SIMILAR_ITEM = "similar_item_id"
PREDICTION = "prediction"

FALLBACK = "popularity_fallback"
"""The `source` of rows that popularity filled in."""
