"""Which column plays which role, from its header."""

import re
from collections.abc import Sequence

from recsys_spark.errors import InputError
from recsys_spark.schema import EVENT, ITEM, RATING, TIMESTAMP, USER, WEIGHT


def _id_names(nouns: str, others: str) -> list[str]:
    return [noun + end for noun in nouns.split() for end in ("", "id")] + others.split()


_USUAL = {
    USER: _id_names("user customer visitor member client reviewer shopper", "uid custid"),
    ITEM: _id_names(
        "item product movie film book article song track artist game anime business video",
        "iid sku asin isbn stockcode productcode itemcode",
    ),
    RATING: ["rating", "ratings", "stars", "score", "overall", "bookrating"],
    WEIGHT: ["weight", "quantity", "qty", "count", "plays", "playcount"],
    EVENT: ["event", "eventtype", "eventname", "action", "interactiontype"],
    TIMESTAMP: [
        *("timestamp", "time", "date", "datetime", "ts", "createdat", "ratedat", "eventtime"),
        *("eventtimestamp", "invoicedate", "orderdate", "unixreviewtime"),
    ],
}
ROLES = tuple(_USUAL)
ID_HEADERS = frozenset([*_USUAL[USER], *_USUAL[ITEM], "id"])


def plain(header: str) -> str:
    """A header without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", header.casefold())


def matching(headers: Sequence[str], name: str) -> list[str]:
    """The headers that spell `name`; the exact spelling alone if it is there."""
    exact = [header for header in headers if header == name]
    return exact or [header for header in headers if plain(header) == plain(name)]


def usual(headers: Sequence[str], role: str) -> list[str]:
    return [header for header in headers if plain(header) in _USUAL[role]]


def candidates(headers: Sequence[str], role: str) -> list[str]:
    """The headers that could be `role`. Its own name wins over the other usual ones."""
    return matching(headers, role) or usual(headers, role)


def only(found: Sequence[str], role: str) -> str | None:
    """The one header that was found for `role`, if any."""
    if len(found) > 1:
        raise InputError(
            f"The columns {listed(found)} could each be the {role}. "
            f'Choose one with columns = {{ {role} = "{found[0]}" }}.'
        )
    return found[0] if found else None


def listed(headers: Sequence[str]) -> str:
    shown = ", ".join(f"'{header[:40]}'" for header in headers[:20])
    return shown + (", ..." if len(headers) > 20 else "")
