"""The result of a skill's function: what the definition check is told of it, and how it becomes outputs."""

import collections.abc
import types
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, get_args, get_origin

from skillpin import SkillError
from skillpin_plugins.python import hints
from skillpin_plugins.python.contract import resolved
from skillpin_plugins.python.protocol import mark_foreign, restore_foreign

Json = dict[str, Any]
# How a result fills the outputs: by its fields, as the only one, not at all, or as the value turns out to be.
Shape = Literal["fields", "value", "nothing", "open"]
_DEEPEST = 200


class Result:
    """What a function returns. `is_lenient` is as for a `Parameter`."""

    def __init__(self, hint: Any, unresolved: str | None, is_lenient: bool) -> None:
        if get_origin(hint) in (collections.abc.Awaitable, collections.abc.Coroutine):
            hint = get_args(hint)[-1]
        if get_origin(hint) is collections.abc.Iterator and get_args(hint):  # pydantic knows only the wider type.
            hint, is_lenient = types.GenericAlias(collections.abc.Iterable, get_args(hint)), True
        elif hint in (typing.NoReturn, typing.Never):
            hint = Any
        self.annotation = hints.Annotation(hint, "serialization", unresolved)
        self.is_lenient = is_lenient

    @cached_property
    def shape(self) -> Shape:
        hint = self.annotation.hint
        members = [member for member in hints.alternatives(hint) if member is not type(None)]
        if not members:
            return "nothing"
        if resolved(self.annotation.schema or {}).get("type", "object") != "object":  # A serializer may make it so.
            return "value"
        if all(map(hints.has_fields, members)):
            return "fields"
        if hint in (Any, object) or any(map(_is_object, members)):
            return "open"
        return "value"

    def as_outputs(self, result: Any, shape: str, outputs: list[str]) -> Any:
        """A result as outputs by name. `shape` is the one that the definition check settled on."""
        if shape == "nothing":
            return {}
        if shape == "value":
            return {outputs[0]: self._write(result, outputs[0])}
        if isinstance(result, Mapping):
            return self._write_fields(result if type(result) is dict else dict(result), outputs)
        if hints.has_fields(type(result)):
            return self._write_fields(result, outputs)
        if len(outputs) == 1 and shape != "fields":
            return {outputs[0]: self._write(result, outputs[0])}
        return result

    @cached_property
    def _writer(self) -> Any:
        """The adapter, if the annotation says more about how to write a value than the value itself does."""
        with suppress(Exception):  # pydantic cannot read the annotation, so the check has not either.
            if not self.annotation.is_simple and self.annotation.adapter.has_own_rules:
                return self.annotation.adapter
        return None

    def _write(self, value: Any, name: str) -> Any:
        if not self._writer:
            return value
        try:
            return _keeping_foreign(lambda mark: self._writer.write(value, mark))
        except ValueError as error:
            raise self._failure(value, name, error) from None

    def _write_fields(self, result: Any, outputs: list[str]) -> Any:
        if self._writer:
            return self._write_declared(result, outputs)
        if isinstance(result, dict):
            return result
        try:
            return hints.as_json(result)
        except ValueError:  # Leave it to the core to drop the field, or to say where it is.
            return hints.field_values(result)

    def _write_declared(self, result: Any, outputs: list[str]) -> Any:
        with suppress(ValueError):
            return _keeping_foreign(lambda mark: self._writer.write(result, mark))
        # What cannot be written may be in a field that is no output, and is dropped anyway.
        dropped = {name for name in hints.field_values(result) if self._writer.written_names(name).isdisjoint(outputs)}
        try:
            return _keeping_foreign(lambda mark: self._writer.write(result, mark, exclude=dropped))
        except ValueError as error:
            raise self._failure(result, "", error, dropped) from None

    def _failure(self, value: Any, name: str, error: ValueError, dropped: set[str] | None = None) -> SkillError:
        with suppress(ValueError):
            if refusal := _binary_refusal(self._writer.as_python(value, exclude=dropped), name):
                return refusal
        message = f"the result cannot be written as the function's return annotation says: {error}"
        return SkillError(message, "bad-output", retry=False)


def _binary_refusal(value: Any, name: str = "") -> SkillError | None:
    """The error for a result that holds bytes which are no text, if it does. `name` is that of the whole value."""
    pending: list[tuple[str, Any, int]] = [(name, value, 0)]
    seen: set[int] = set()
    for where, part, depth in pending:
        if hints.is_binary(part):
            message = (
                f"the result is not JSON: {where.removeprefix('.')} is binary data (bytes that are not UTF-8 text), "
                "which JSON cannot hold. Encode it as base64, or write it to a file and give the path."
            )
            return SkillError(message, "bad-output", retry=False)
        if id(part) in seen or depth > _DEEPEST:
            continue
        seen.add(id(part))
        if isinstance(part, list | tuple | set | frozenset):
            pending += [(f"{where}[{index}]", child, depth + 1) for index, child in enumerate(part)]
        elif isinstance(part, dict) or hints.has_fields(type(part)):
            pending += [(f"{where}.{key}", child, depth + 1) for key, child in hints.field_values(part).items()]
    return None


def _keeping_foreign(write: Callable[[Callable[[Any], Any]], Any]) -> Any:
    """Write a value, but keep a stand-in for each part that JSON cannot hold. The core drops it or says where it is."""
    foreign = []

    def mark(part: object) -> Json:
        foreign.append(part)
        return mark_foreign(part)

    written = write(mark)
    return restore_foreign(written) if foreign else written


def _is_object(hint: Any) -> bool:
    return hints.has_fields(hint) or hints.is_mapping(hint)
