"""Errors that the user can fix. Jobs report them in a few lines and exit with status 2."""


class RecsysError(Exception):
    """Says what is wrong, where, and what to do."""


class ConfigError(RecsysError):
    """A setting is missing, unknown or unusable."""


class InputError(RecsysError):
    """A table or a saved run cannot be used as it is."""
