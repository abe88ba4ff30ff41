"""Converts between Python values and JSON, and types to JSON Schemas. pydantic does the work."""

import copy
import dataclasses
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from skillpin import File
from skillpin_plugins.python.backends import backend
from skillpin_plugins.python.files import file_schema
from skillpin_plugins.python.hints import has_fields
from skillpin_plugins.python.preparing import prepare

Json = dict[str, Any]
Mode = Literal["validation", "serialization"]

_MAX_PLAIN_PARTS = 50
_SIMPLE_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


class Annotation:
    """A type with its JSON Schema. The definition check reads `schema`, and a call converts by the same adapter.

    Attributes:
        hint: The evaluated type. It is `Any` if there is none, or if it cannot be evaluated.
        schema: The JSON Schema of its values in `mode`, or None if no JSON value can be one.
        unresolved: Why it, or a field of a class in it, cannot be evaluated.
        is_simple: Whether it is `Any` or one of JSON's own types.
    """

    def __init__(self, hint: Any, mode: Mode, unresolved: str | None = None) -> None:
        self.hint = hint
        self.unresolved = unresolved
        self.is_simple = hint is Any or (isinstance(hint, type) and hint in _SIMPLE_TYPES)
        self.schema: Json | None = None
        if hint is Any:
            self.schema = {}
        elif hint is File:
            self.schema = file_schema()
        elif self.is_simple:
            self.schema = {"type": _SIMPLE_TYPES[hint]}
        else:
            self._generate_schema(mode)

    @cached_property
    def adapter(self) -> Any:
        """An `Adapter` of `pydantic1` or `pydantic2`. A simple type rarely needs one, which saves the import."""
        return backend().Adapter(self.hint)

    def from_json(self, value: Any) -> Any:
        """Convert a JSON value to the type. Raises `ValueError`."""
        if self.hint is Any or self.schema is None or type(value) is self.hint:
            return value
        if self.hint is bytes and isinstance(value, File):
            return value.read_bytes()
        return self.adapter.parse(value)

    def _generate_schema(self, mode: Mode) -> None:
        causes = prepare(self.hint)
        try:
            self.schema = dict(self.adapter.schema(mode))
        except Exception:
            if causes:
                self.unresolved = causes[0]
            elif mode == "serialization":
                self.unresolved = self._serializer_error()

    def _serializer_error(self) -> str | None:
        """Return why pydantic cannot read the type's serializers. A class that it does not know is no such reason."""
        try:
            _ = self.adapter.has_own_rules
        except Exception as error:
            return str(error).partition("\n")[0]
        return None


def as_json(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    """Convert a value that has no annotation to JSON data.

    Raises `ValueError` for a part that has no JSON form, unless `fallback` gives it one.
    """
    if _is_plain(value):  # Most defaults and many results are, and their process then need not import pydantic.
        return copy.deepcopy(value)
    try:
        return backend().as_json(value, fallback)
    except ValueError:
        if fallback is None:
            raise
        with suppress(RecursionError):  # pydantic does not call the fallback for bytes.
            return backend().as_json(_without_binary(value, fallback), fallback)
        raise


def _is_plain(value: Any) -> bool:
    """Return whether it is a small value that is JSON data already."""
    parts = [value]
    for part in parts:  # It grows with what each holds.
        if type(part) in (list, dict) and len(parts) + len(part) <= _MAX_PLAIN_PARTS:
            if type(part) is dict and not all(type(key) is str and key.isascii() for key in part):
                return False
            parts += part.values() if type(part) is dict else part
        elif type(part) not in (str, int, float, bool, type(None)):
            return False
    return True


def _without_binary(value: Any, fallback: Callable[[Any], Any]) -> Any:
    if is_binary(value):
        return fallback(bytes(value))
    if isinstance(value, list | tuple | set | frozenset):
        return [_without_binary(part, fallback) for part in value]
    if has_fields(type(value)):
        with suppress(ValueError):
            return backend().as_json(value, fallback)
    if isinstance(value, dict) or has_fields(type(value)):
        return {key: _without_binary(part, fallback) for key, part in field_values(value).items()}
    return value


def is_binary(value: Any) -> bool:
    """Return whether it is bytes that are not UTF-8 text."""
    return isinstance(value, bytes | bytearray) and value.decode(errors="ignore").encode() != value


def field_values(value: Any) -> Json:
    """Return the fields of a dict, a dataclass or a pydantic model, unconverted."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value)
