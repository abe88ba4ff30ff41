"""Makes valid names of those that a remote uses."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

_MAX_NAME_LENGTH = 64


def valid_names(names: Iterable[str], make_valid: Callable[[str], str]) -> dict[str, str]:
    """Return a valid name for each of the remote's.

    A name that is valid stays. Others that would collide end in a hash, so that their order decides nothing.
    """
    valid = {name: make_valid(name) for name in names}
    uses = Counter(valid.values())
    return {name: new if new == name or uses[new] == 1 else f"{new}_{short_hash(name)}" for name, new in valid.items()}


def slug(name: str) -> str:
    """Return a name that is valid for a pack or a skill."""
    snake_case = re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name)
    ascii_only = unicodedata.normalize("NFKD", snake_case).encode("ascii", "ignore").decode()
    words = re.sub("[^a-z0-9_-]+", "_", ascii_only.lower()).strip("_-")
    return words[:_MAX_NAME_LENGTH] or f"_{short_hash(name)}"


def identifier(name: str) -> str:
    """Return a name that is valid for an input or an output."""
    if name.isidentifier():
        return name
    word = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in name).strip("_")[:_MAX_NAME_LENGTH]
    return word if word.isidentifier() else f"_{word}"


def short_hash(text: str) -> str:
    """Return eight characters that stand for a text."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
