"""Passwords come from the environment, as ${NAME}, and are masked in whatever a job says."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from recsys_spark.errors import ConfigError

HIDDEN = "***"
REFERENCE = r"\$\{(\w+)\}"
_PLAIN_KEYS = {
    "url",
    "user",
    "driver",
    "dbtable",
    "query",
    "partitioncolumn",
    "spark.master",
    "spark.jars",
}
_used: set[str] = set()


def resolve(options: Mapping[str, str | bool]) -> dict[str, str | bool]:
    """The options with each ${NAME} replaced. From now on `masked` hides their secrets."""

    def look_up(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ConfigError(f"The config uses {found[0]}, which is not set in the environment.")
        _used.add(os.environ[found[1]])
        return os.environ[found[1]]

    resolved = dict(options)
    for key, value in options.items():
        if isinstance(value, str):
            resolved[key] = text = re.sub(REFERENCE, look_up, value)
            _used.update(re.findall(r"(?i)(?:password|pwd|secret|token)=([^&;\s]+)", text))
            if re.search(r"(?i)password|pwd|secret|token", key):
                _used.add(text)
    return resolved


def masked(text: str) -> str:
    for secret in sorted(filter(None, _used), key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return without_password(text)


def hide_secrets(value: Any, key: str = "", keep: Callable[[str, Any], bool] | None = None) -> Any:
    """Dumped settings without the values of reader options and Spark properties, but for `keep`."""
    if isinstance(value, dict) and key in ("options", "spark"):
        return {name: v if keep and keep(name, v) else HIDDEN for name, v in value.items()}
    if isinstance(value, dict):
        return {name: hide_secrets(inner, name, keep) for name, inner in value.items()}
    if isinstance(value, list):
        return [hide_secrets(inner, "", keep) for inner in value]
    return without_password(value) if isinstance(value, str) else value


def is_harmless(key: str, value: Any) -> bool:
    """Whether an option or a property surely spells out no secret."""
    text = re.sub(rf"\w+={REFERENCE}|:?{REFERENCE}@?", "", str(value))
    if text and re.search(r"(?i)passw|pwd|secret|token|key|sas|sig", key):
        return False
    if key.lower() in _PLAIN_KEYS:
        return not re.search(r"[=@]", re.sub(r"\buser=\w+", "", text)) or key.lower() != "url"
    return bool(re.fullmatch(r"(?i).?|true|false|[\d.]{1,6}[kmgt]?b?", text))


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*:)[^@\s]*@", rf"\1{HIDDEN}@", text)
