"""Finds files in values, where no schema says that they are."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

from skillpin.files.file import File
from skillpin.files.schema import KEY

MARK = f'"{KEY}"'.encode()

_HASH = re.compile(rb'"\$file": ?"([0-9a-f]{64})"')
_FIELDS = {KEY: str, "name": str, "media_type": str, "size": int}


def hashes_in(text: bytes) -> list[str]:
    """Return the hash of whatever looks like a file in JSON text, each once."""
    return [found.decode() for found in dict.fromkeys(_HASH.findall(text))]


def is_reference(value: Any) -> bool:
    """Return whether a value is the JSON of a file."""
    if not isinstance(value, dict) or value.keys() != _FIELDS.keys():
        return False
    has_types = all(type(value[key]) is kind for key, kind in _FIELDS.items())
    return has_types and re.fullmatch("[0-9a-f]{64}", value[KEY]) is not None


def files_in(value: Any) -> dict[str, File]:
    """Return the `File` objects in a Python value, by their hashes. It looks into dataclasses and models too."""
    found = {}
    seen = {}  # By id. The parts are kept, so that no id is used again.
    pending = [value]
    while pending:
        part = pending.pop()
        if isinstance(part, File):
            found[part.sha256] = part
        elif not isinstance(part, str | int | float | None) and id(part) not in seen:
            seen[id(part)] = part
            pending += _parts_of(part)
    return found


def with_files(value: Any, file_of: Callable[[Any], File]) -> Any:
    """Return JSON data with a `File` in place of whatever looks like one."""
    if is_reference(value):
        return file_of(value)
    if isinstance(value, dict):
        return {key: with_files(part, file_of) for key, part in value.items()}
    if isinstance(value, list):
        return [with_files(part, file_of) for part in value]
    return value


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return list(vars(value).values()) if hasattr(type(value), "__pydantic_fields__") else []
