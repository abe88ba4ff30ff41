"""Helpers for JSON values, which are the only thing that passes between steps."""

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
    "Give that field the type `file`, or encode it as base64."
)
_TOO_DEEP = f"nests more than {limits.DATA_LEVELS} levels deep. Flatten it."
_FOREIGN = "\0foreign:"  # With a type's name after it, this stands in for a value that has no JSON form.
_LOOK_AHEAD = 4096  # `brief` reads this much more than it shows, so that a secret is masked before it is cut.


class NotJsonError(ValueError):
    """A value has no JSON form. The message says which part of it."""


def freeze(value: Any) -> tuple[Any, bytes]:
    """Return a private copy of `value` exactly as it will read back from the journal, and its JSON text.

    Dates, tuples, sets, enums, paths, models and dataclasses become what pydantic writes for them.

    Raises:
        NotJsonError: The value has no JSON form.
    """
    try:
        # Not to_json alone: that would write a NaN inside a pydantic model as null.
        text = to_json(to_jsonable_python(value, by_alias=True))
        return pydantic_core.from_json(text, allow_inf_nan=False), text
    except ValueError as error:
        raise NotJsonError(_describe_flaw(value) or str(error)) from None


def from_json(text: str | bytes) -> Any:
    """Parse JSON that skillpin wrote itself.

    Inside a record, a user's data may be too deep for pydantic's faster parser. Python's own then reads it.
    """
    try:
        return pydantic_core.from_json(text)
    except ValueError:
        return json.loads(text)


def measure(value: Any, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """Return the least length of plain data as JSON, and how many levels it has.

    `known` holds the results by `id`, so that a part which occurs many times is visited once. Pass an empty dict.
    """
    if isinstance(value, str):
        return len(value) + 2, 0
    if not isinstance(value, dict | list | tuple):
        return 1, 0
    if id(value) not in known:
        parts = (*value, *value.values()) if isinstance(value, dict) else value
        size = len(value) + 1
        levels = 0
        for part in parts:
            part_size, part_levels = measure(part, known)
            size += part_size
            levels = max(levels, part_levels)
        known[id(value)] = size, levels + 1
    return known[id(value)]


def _describe_flaw(value: Any) -> str | None:
    """Say which part of `value` is the first that JSON cannot hold, and why."""
    try:
        marked = to_jsonable_python(value, by_alias=True, fallback=lambda found: _FOREIGN + type(found).__name__)
    except ValueError as error:
        return f"the value {_TOO_DEEP}" if "depth exceeded" in str(error) else _describe_binary(value)
    pending: list[tuple[Path, Any]] = [((), marked)]
    while pending:
        path, part = pending.pop()
        if len(path) > limits.DATA_LEVELS:
            return f"{dotted(path[:1])} {_TOO_DEEP}"
        if isinstance(part, dict | list):
            entries = part.items() if isinstance(part, dict) else enumerate(part)
            pending += reversed([((*path, key), child) for key, child in entries])
        elif flaw := _describe_scalar(part):
            return f"{dotted(path) or 'the value'} {flaw}"
    return None


def _describe_scalar(value: Any) -> str | None:
    if isinstance(value, float) and not math.isfinite(value):
        return f"is {json.dumps(value)}, which JSON cannot hold"
    if not isinstance(value, str):
        return None
    if value == _FOREIGN + "bytes":  # An isolated worker sends this in place of them.
        return _IS_BINARY
    if value.startswith(_FOREIGN):
        return f"is a Python {value.removeprefix(_FOREIGN)}, which JSON cannot hold"
    if not is_unicode(value):
        return "is not UTF-8 text"
    return None


def _describe_binary(value: Any) -> str | None:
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
    """Return false if `text` has a lone surrogate, as Python makes of a name or an argument that is not UTF-8."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def is_same(first: Any, second: Any) -> bool:
    """Return whether two values are equal as JSON, where true is not 1."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(is_same(part, second[key]) for key, part in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(is_same, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def fingerprint(value: Any) -> str:
    """Return a short hash of a JSON value, whatever the order of its keys. Step paths hold it: never change it."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def dotted(path: Iterable[object]) -> str:
    """Return a path as text: `("rows", 0, "id")` as `rows[0].id`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def brief(value: Any, limit: int = 80) -> str:
    """Return a value as JSON for a message, cut to `limit` characters without writing all of a large one."""
    text = ""
    enough = limit + _LOOK_AHEAD
    for piece in json.JSONEncoder(ensure_ascii=False, default=repr).iterencode(value):
        text += piece[: enough + 1]
        if len(text) > enough:
            return shorten(text + "…", limit)
    return shorten(text, limit)
