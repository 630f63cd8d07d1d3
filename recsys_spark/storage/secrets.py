"""Passwords come from the environment, as ${NAME}, and are masked in whatever a job says."""

import os
import re
from collections.abc import Mapping
from typing import Any

from recsys_spark.errors import ConfigError

HIDDEN = "***"
REFERENCE = r"\$\{(\w+)\}"
_SPELLED = r"(?i)((?:password|pwd|secret|token|key|sig)=)(?!\$\{)[^&;\s]+"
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


def hide_secrets(value: Any, key: str = "") -> Any:
    """Dumped settings without the values of reader options and Spark properties."""
    if isinstance(value, dict) and key in ("options", "spark"):
        return dict.fromkeys(value, HIDDEN)
    if isinstance(value, dict):
        return {name: hide_secrets(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [hide_secrets(inner) for inner in value]
    return without_password(value) if isinstance(value, str) else value


def without_secrets(value: Any, key: str = "") -> Any:
    """Dumped settings that still run, but for any secret that is spelled out in them."""
    if isinstance(value, dict):
        return {name: without_secrets(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [without_secrets(inner) for inner in value]
    if not isinstance(value, str) or re.fullmatch(REFERENCE, value):
        return value
    if re.search(r"(?i)pass|pwd|secret|token|key|credential|auth", key):
        return HIDDEN
    return without_password(re.sub(_SPELLED, rf"\1{HIDDEN}", value))


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*:)[^@\s]*@", rf"\1{HIDDEN}@", text)
