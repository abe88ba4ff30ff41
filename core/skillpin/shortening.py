"""Cuts text short for a message, without leaving a part of a secret in it."""

from collections.abc import Callable

# A function for each open project, which masks its secrets. This is global, since values are quoted far from any run.
maskers: set[Callable[[str], str]] = set()


def shorten(text: str, limit: int) -> str:
    """Mask the known secrets in `text`, and then cut it to `limit` characters."""
    for mask in maskers.copy():
        text = mask(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"
