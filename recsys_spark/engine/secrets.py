"""Passwords are written as ${NAME}, come from the environment or a file, and are never shown."""

import os
import re
import tomllib
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import Column
from pyspark.sql import functions as F

from recsys_spark.errors import ConfigError

HIDDEN = "***"
REFERENCE = r"\$\{(\w+)\}"

_SECRET_IN_TEXT = r"(?i)(?:password|pwd|secret|token)=([^&;\s]+)"
_SECRET_OPTION = r"(?i)password|pwd|secret|token"
# Most keys end in the kind of their value. Azure's go on with the name of the account.
_SECRET_PROPERTY = (
    r"(?i)(pass(w|phrase)|pwd|secret|token|credential|key(_?id)?$)[^.]*$"
    r"|\.(account\.key|client\.secret|sas\.fixed\.token)\.|\.sas\..*\.windows\.net"
)
# These two also match what is often harmless, so they apply only to a reader's own errors.
_SUSPECT_OPTION = r"(?i)pass|pwd|secret|token|key|credential|url|uri"
_SUSPECT_IN_TEXT = r"[:/]([^:/@\s]+)@"
# The password in scheme://user:password@host. It cannot reach past the character `end`.
_PASSWORD_IN_URL = "(://[^/:@{end}]*:)[^@{end}]*@"
_TOO_COMMON = r"(?i).{0,3}|true|false|\d{1,4}[kmgt]?b?"
# These become part of a command line on the cluster, where its own shell fills in ${NAME}.
_COMMAND_LINE_PROPERTY = r"spark\.(executor|yarn\.am)\.(extra|default)\w+"

_used: set[str] = set()
"""The secrets that this process has resolved."""
_from_file: dict[str, str] = {}
_known = ChainMap(_from_file, os.environ)


@contextmanager
def from_file(path: str | None) -> Iterator[None]:
    """Within the block, ${NAME} may also come from this TOML file, which wins."""
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}
    except OSError as error:
        raise ConfigError(f"Cannot read the secrets: {error}") from None
    except ValueError:  # Its message could quote the file.
        values = {"": None}
    if not all(isinstance(value, str) for value in values.values()):
        raise ConfigError(f'Each line of {path} must be NAME = "value", in UTF-8.')
    _from_file.update(values)
    try:
        yield
    finally:
        _from_file.clear()


def resolve(options: Mapping[str, str | bool]) -> dict[str, str | bool]:
    """The options with each ${NAME} replaced. Afterwards `masked` hides their secrets."""

    def look_up(found: re.Match[str]) -> str:
        _used.add(_value_of(found))
        return _value_of(found)

    resolved = dict(options)
    for key, value in options.items():
        if isinstance(value, str):
            resolved[key] = text = re.sub(REFERENCE, look_up, value)
            _used.update(re.findall(_SECRET_IN_TEXT, text))
            if re.search(_SECRET_OPTION, key):
                _used.add(text)
    return resolved


def resolve_properties(properties: Mapping[str, object]) -> dict[str, str]:
    """Spark properties with each ${NAME} replaced. Afterwards `masked` hides their secrets.

    Spark's own references, such as ${env:NAME} or ${spark.app.name}, stay as they are. So does a
    name that the environment lacks, which Hadoop may define, unless the key is that of a secret.
    """
    return {key: _resolve_property(key, str(value)) for key, value in properties.items()}


def _resolve_property(key: str, value: str) -> str:
    is_secret = re.search(_SECRET_PROPERTY, key)
    secrets = []

    def look_up(found: re.Match[str]) -> str:
        if found[1] not in _known and not is_secret:
            return found[0]
        secrets.append(_value_of(found))
        return secrets[-1]

    if not re.fullmatch(_COMMAND_LINE_PROPERTY, key):
        value = re.sub(REFERENCE, look_up, value)
    secrets += re.findall(_SECRET_IN_TEXT, value)
    if is_secret:
        secrets.append(value)
    # Masking a value such as "true" or "2" would garble every message.
    _used.update(secret for secret in secrets if not re.fullmatch(_TOO_COMMON, secret))
    return value


def _value_of(reference: re.Match[str]) -> str:
    if reference[1] not in _known:
        raise ConfigError(
            f"The config uses {reference[0]}, which is not set in the environment or by --secrets."
        )
    return _known[reference[1]]


def possible_secrets(options: Mapping[str, str | bool], path: str | None) -> set[str]:
    """All that may be secret in a reader's options and path, which its errors could quote."""
    found = {str(value) for key, value in options.items() if re.search(_SUSPECT_OPTION, key)}
    for text in [*map(str, options.values()), path or ""]:
        found.update(re.findall(_SECRET_IN_TEXT, text), re.findall(_SUSPECT_IN_TEXT, text))
    return found


def masked(text: str, also: Iterable[str] = ()) -> str:
    """The text without any resolved secret, any string in `also`, or the password of any URL."""
    # The longest goes first, since it may contain another.
    for secret in sorted(filter(None, _used.union(also)), key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return without_password(text)


def without_password(text: str) -> str:
    """The text without the passwords of its URLs. A path stays usable if it has none."""
    return re.sub(_PASSWORD_IN_URL.format(end=r"\s"), rf"\1{HIDDEN}@", text)


def paths_without_password(paths: Column) -> Column:
    """`without_password` for a column that holds one path in each row."""
    return F.regexp_replace(paths, _PASSWORD_IN_URL.format(end="/"), f"$1{HIDDEN}@")
