"""Text on its way to a terminal."""


def printable(lines: list[str]) -> list[str]:
    """The lines without control characters, so that text from the data cannot steer a terminal."""
    return ["".join(c if c.isprintable() else " " for c in line) for line in lines]
