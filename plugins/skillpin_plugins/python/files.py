"""Files in a function's arguments and result: `bytes` for a `file` field, and their way to and from a worker."""

import copy
import dataclasses
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from skillpin import File
from skillpin_plugins.python.hints import has_fields
from skillpin_plugins.sdk.files import files_in

Json = dict[str, Any]
Path = tuple[str | int, ...]
Handles = list[tuple[Path, Json]]  # Each file of a message: the way to it, and its handle.

TYPE_NAME = "skillpin.File"  # Unlike `file`, it cannot be the name of a pack's own type.
MARK = '"$file"'


# Schemas


def is_bytes_schema(node: Any) -> bool:
    """Return whether one node of a schema is what pydantic writes for `bytes`."""
    return isinstance(node, dict) and node.get("type") == "string" and node.get("format") == "binary"


def file_schema() -> Json:
    """Return the schema of a file."""
    return File.__get_pydantic_json_schema__(None, lambda _: {})


def with_files_for_bytes(schema: Any) -> Any:
    """Return the schema of an annotation, with a file wherever it has `bytes`."""
    return _replaced(schema, lambda node, _: file_schema() if is_bytes_schema(node) else node)


def with_files_for_names(rule: Any) -> Any:
    """Return fields as they are written as a JSON Schema, with that of a file wherever they name the type."""
    return _replaced(rule, lambda node, _: file_schema() if _names_file(node) else node)


def _names_file(node: Any) -> bool:
    return isinstance(node, dict) and node.get("type") in ("file", TYPE_NAME)


# Arguments


def with_bytes(value: Any, files: Collection[int]) -> Any:
    """Return JSON data with the bytes of each `File` whose id is among these."""
    return _replaced(value, lambda part, _: part.read_bytes() if id(part) in files else part)


# Results


def result_with_files(result: Any, file_outputs: Collection[str], outputs: list[str], *, is_one_value: bool) -> Any:
    """Return a result with a `File` for all the bytes in the outputs that have files."""
    if is_one_value:
        return _bytes_as_files(result, (outputs[0],))
    fields = _fields_of(result)
    if fields is None:
        return result
    has_aliases = not fields.keys() >= set(file_outputs)
    names = [name for name in fields if name in file_outputs or (has_aliases and name not in outputs)]
    return _with_fields(result, {name: _bytes_as_files(fields[name], (name,)) for name in names})


def _bytes_as_files(value: Any, path: Path) -> Any:
    def as_file(part: Any, place: Path) -> Any:
        if isinstance(part, PurePath) and len(place) == 1:  # Deeper down, a path may be meant as a text beside a file.
            return File.from_path(part)
        if not isinstance(part, bytes | bytearray):
            return part
        name = next(str(key) for key in reversed(place) if not isinstance(key, int))
        stem = f"{name}-{place[-1] + 1}" if isinstance(place[-1], int) else name
        return File.from_bytes(bytes(part), name=f"{stem}.*")

    return _replaced(value, as_file, path)


# Workers


def handles_in(value: Any) -> Handles:
    """Return the files in JSON data, for another process. This blocks while any is fetched."""
    return [(path, part.to_handle()) for path, part in files_in(value)]


def with_handles(value: Any, handles: Handles) -> Any:
    """Return JSON data from another process, with a `File` at each of these places."""
    files = {tuple(path): File.from_handle(handle) for path, handle in handles}
    return _replaced(value, lambda part, path: files.get(path, part)) if files else value


def files_among(written: Any, original: Any, seen: list[File]) -> list[File]:
    """Return the files that some JSON refers to. They are in the value that it came from, or have been `seen`."""
    text = json.dumps(written)
    if MARK not in text:
        return []
    within = [part for _, part in _parts(original) if isinstance(part, File)]
    named = set(re.findall(r'"\$file": "(\w+)"', text))
    return list({file.sha256: file for file in (*seen, *within) if file.sha256 in named}.values())


# The parts of a value


def _parts(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield a value and all its parts, each with the way to it."""
    yield path, value
    for key, part in (_fields_of(value) or {}).items():
        yield from _parts(part, (*path, key))


def _replaced(value: Any, replace: Callable[[Any, Path], Any], path: Path = ()) -> Any:
    """Return a value with what `replace` gives for each part. Whatever holds a new part is copied."""
    new = replace(value, path)
    fields = _fields_of(value) if new is value else None
    if not fields:
        return new
    return _with_fields(value, {key: _replaced(part, replace, (*path, key)) for key, part in fields.items()})


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Return the parts of a list, a mapping, a dataclass or a model, or None for any other value."""
    if isinstance(value, File | str | int | float | None):
        return None
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value) if has_fields(type(value)) else None


def _with_fields(value: Any, fields: Mapping[Any, Any]) -> Any:
    """Return a copy of a value with other parts. If they are the same, return the value itself."""
    old = _fields_of(value) or {}
    changed = {key: part for key, part in fields.items() if part is not old[key]}
    if not changed:
        return value
    if isinstance(value, Mapping):
        return {**value, **changed}
    if isinstance(value, list | tuple):
        return [changed.get(index, part) for index, part in enumerate(value)]
    duplicate = copy.copy(value)
    for name, part in changed.items():
        object.__setattr__(duplicate, name, part)  # Past the validation of a model, and the lock of a frozen class.
    return duplicate
