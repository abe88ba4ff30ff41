"""Cuts text short for a message, without leaving a part of a secret in it."""

from collections.abc import Callable

# What masks the secrets of each open project. Values are quoted far from any run, so this is the process's own.
maskers: set[Callable[[str], str]] = set()


def shorten(text: str, most: int) -> str:
    """Mask the known secrets in `text`, and then cut it to `most` characters."""
    for mask in maskers.copy():
        text = mask(text)
    return text if len(text) <= most else text[: most - 1] + "…"
