"""JSON, the only thing that crosses between steps."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from typing import Any

import pydantic_core
from pydantic_core import to_json, to_jsonable_python

from skillpin import limits
from skillpin.shortening import shorten

Path = tuple[str | int, ...]
_IS_BINARY = (
    "is binary data (bytes that are not UTF-8 text), which JSON cannot hold. "
    "Encode it as base64, or write it to a file and give the path."
)
_LONGEST_SECRET = 4096  # So much more than `brief` shows is read, so that a secret is masked before it is cut.


class NotJsonError(ValueError):
    """Its message says which part of a value has no JSON form."""


def freeze(value: Any) -> tuple[Any, bytes]:
    """A private copy of `value` exactly as it will read back from the journal, and its JSON text.

    Dates, tuples, sets, enums, paths, models and dataclasses become what pydantic writes for them.
    """
    try:
        # Not to_json alone: that would write a NaN inside a pydantic model as null.
        text = to_json(to_jsonable_python(value, by_alias=True))
        return pydantic_core.from_json(text, allow_inf_nan=False), text
    except ValueError as error:
        raise NotJsonError(_first_flaw(value) or str(error)) from None


def from_json(text: str | bytes) -> Any:
    """Read what skillpin wrote itself, where data that is just within its depth may stand inside a record."""
    try:
        return pydantic_core.from_json(text)
    except ValueError:
        return json.loads(text)


def measure(value: Any, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """The least length of plain data as JSON, and its levels. A part that it holds many times is visited once."""
    if not isinstance(value, dict | list | tuple):
        return len(value) + 2 if isinstance(value, str) else 1, 0
    if id(value) not in known:
        size, levels = len(value) + 1, 0
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            its_size, its_levels = measure(part, known)
            size, levels = size + its_size, max(levels, its_levels)
        known[id(value)] = size, levels + 1
    return known[id(value)]


def _first_flaw(value: Any) -> str | None:
    marker, too_deep = "\0foreign:", f"nests more than {limits.DATA_LEVELS} levels deep. Flatten it."
    try:
        pending: list[tuple[Path, Any]] = [
            ((), to_jsonable_python(value, by_alias=True, fallback=lambda found: marker + type(found).__name__))
        ]
    except ValueError as error:
        return f"the value {too_deep}" if "depth exceeded" in str(error) else _binary_flaw(value)
    while pending:
        path, part = pending.pop()
        if len(path) > limits.DATA_LEVELS:
            return f"{dotted(path[:1])} {too_deep}"
        if isinstance(part, dict | list):
            entries = part.items() if isinstance(part, dict) else enumerate(part)
            pending += reversed([((*path, key), child) for key, child in entries])
        elif isinstance(part, float) and not math.isfinite(part):
            return f"{dotted(path) or 'the value'} is {json.dumps(part)}, which JSON cannot hold"
        elif part == marker + "bytes":  # A worker's stand-in for them.
            return f"{dotted(path) or 'the value'} {_IS_BINARY}"
        elif isinstance(part, str) and part.startswith(marker):
            return f"{dotted(path) or 'the value'} is a Python {part.removeprefix(marker)}, which JSON cannot hold"
        elif isinstance(part, str) and not is_unicode(part):
            return f"{dotted(path) or 'the value'} is not UTF-8 text"
    return None


def _binary_flaw(value: Any) -> str | None:
    """Say where `value` holds bytes that are no text, if it does."""
    as_python = pydantic_core.SchemaSerializer(pydantic_core.core_schema.any_schema()).to_python
    try:
        pending: list[tuple[Path, Any]] = [((), as_python(value, by_alias=True))]
    except ValueError:
        return None
    while pending:
        path, part = pending.pop()
        if isinstance(part, dict | list | tuple | set | frozenset) and len(path) <= limits.DATA_LEVELS:
            entries = part.items() if isinstance(part, dict) else enumerate(part)
            pending += reversed([((*path, key), child) for key, child in entries])
        elif isinstance(part, bytes | bytearray) and not is_unicode(part.decode(errors="surrogateescape")):
            return f"{dotted(path) or 'the value'} {_IS_BINARY}"
    return None


def is_unicode(text: str) -> bool:
    """False for a lone surrogate, which is how Python holds the bytes of a name or an argument that is not UTF-8."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def is_same(first: Any, second: Any) -> bool:
    """Equal as JSON, where true is not 1."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(is_same(part, second[key]) for key, part in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(is_same, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def fingerprint(value: Any) -> str:
    """A short name for a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def dotted(path: Iterable[object]) -> str:
    """`("rows", 0, "id")` as `rows[0].id`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def brief(value: Any, most: int = 80) -> str:
    """A value as JSON for a message, cut short without writing all of a large one."""
    text, enough = "", most + _LONGEST_SECRET
    for piece in json.JSONEncoder(ensure_ascii=False, default=repr).iterencode(value):
        text += piece[: enough + 1]
        if len(text) > enough:
            return shorten(text + "…", most)
    return shorten(text, most)
