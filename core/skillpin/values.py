"""JSON, the only thing that crosses between steps."""

import hashlib
import json
import math
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json, to_json, to_jsonable_python

Path = tuple[str | int, ...]


class NotJsonError(ValueError):
    """Its message says which part of a value has no JSON form."""


def freeze(value: Any) -> tuple[Any, bytes]:
    """A private copy of `value` exactly as it will read back from the journal, and its JSON text.

    Dates, tuples, sets, enums, paths, models and dataclasses become what pydantic writes for them.
    """
    try:
        # Not to_json alone: that would write a NaN inside a pydantic model as null.
        text = to_json(to_jsonable_python(value, by_alias=True))
        return from_json(text, allow_inf_nan=False), text
    except ValueError as error:
        raise NotJsonError(_first_flaw(value) or str(error)) from None


def _first_flaw(value: Any) -> str | None:
    marker = "\0foreign:"
    try:
        pending: list[tuple[Path, Any]] = [
            ((), to_jsonable_python(value, by_alias=True, fallback=lambda found: marker + type(found).__name__))
        ]
    except ValueError:
        return None
    while pending:
        path, part = pending.pop()
        if isinstance(part, dict | list):
            entries = part.items() if isinstance(part, dict) else enumerate(part)
            pending += reversed([((*path, key), child) for key, child in entries])
        elif isinstance(part, float) and not math.isfinite(part):
            return f"{dotted(path) or 'the value'} is {json.dumps(part)}, which JSON cannot hold"
        elif isinstance(part, str) and part.startswith(marker):
            return f"{dotted(path) or 'the value'} is a Python {part.removeprefix(marker)}, which JSON cannot hold"
    return None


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
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False, default=repr).iterencode(value):
        text += piece[: most + 1]
        if len(text) > most:
            return text[: most - 1] + "…"
    return text
