"""What an event is worth by its name, where `signal.event_weights` does not say."""

import re

CAMEL_CASE = "([a-z])([A-Z])"
"""A space goes between these two letters, and then the name is put in lower case."""
_UNDOING = "(return|refund|cancel|remove|unlike)"
_OUTWEIGHS_ALL = -1e6
USUAL_WEIGHTS = {
    rf"^{_UNDOING}|[^a-z]{_UNDOING}(d|ed|led)?$": -1.0,
    r"(^|[^a-z])(dislike|downvote|thumbs?.?down|not.?interested)": _OUTWEIGHS_ALL,
}
"""By the first pattern that matches, as for "refund_issued" or "productDisliked". Others are 1."""


def usual_weight(name: str) -> float:
    words = re.sub(CAMEL_CASE, r"\1 \2", name.strip()).lower()
    return next((w for names, w in USUAL_WEIGHTS.items() if re.search(names, words)), 1.0)
