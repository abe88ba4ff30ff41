"""The result of a skill's function: its description for the definition check, and its conversion to outputs."""

import collections.abc
import dataclasses
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, get_args, get_origin

from skillpin import File, SkillError
from skillpin_plugins.python import hints
from skillpin_plugins.python.contract import resolved
from skillpin_plugins.python.conversion import Annotation, as_json, field_values, is_binary
from skillpin_plugins.python.description import ResultDescription, Shape
from skillpin_plugins.python.files import result_with_files
from skillpin_plugins.python.foreign import ForeignMarker, restore_foreign

_MAX_DEPTH = 200


class Result:
    """What a function returns, according to its return annotation."""

    def __init__(self, hint: hints.Hint) -> None:
        self.is_lenient = hint.is_lenient
        returned = hint.type
        if get_origin(returned) in (collections.abc.Awaitable, collections.abc.Coroutine):
            returned = get_args(returned)[-1]
        if get_origin(returned) is collections.abc.Iterator and get_args(returned):
            # pydantic knows only the wider type.
            returned = types.GenericAlias(collections.abc.Iterable, get_args(returned))
            self.is_lenient = True
        elif returned in (typing.NoReturn, typing.Never):
            returned = Any
        self.annotation = Annotation(returned, "serialization", hint.unresolved)

    @cached_property
    def shape(self) -> Shape:
        """How the result fills the outputs, as far as the annotation says."""
        hint = self.annotation.hint
        members = [member for member in hints.alternatives(hint) if member is not type(None)]
        if not members:
            return "nothing"
        if File in members:
            return "value"
        # A serializer may turn even a class with fields into something other than an object.
        if resolved(self.annotation.schema or {}).get("type", "object") != "object":
            return "value"
        if all(map(hints.has_fields, members)):
            return "fields"
        if hint in (Any, object) or any(hints.has_fields(member) or hints.is_mapping(member) for member in members):
            return "open"
        return "value"

    def describe(self) -> ResultDescription:
        """Describe the result for the definition check."""
        return ResultDescription(
            shape=self.shape,
            schema=self.annotation.schema or {},
            has_schema=self.annotation.schema is not None,
            untyped_fields=self._untyped_fields(),
            unresolved=self.annotation.unresolved,
            is_lenient=self.is_lenient,
        )

    def _untyped_fields(self) -> dict[str, bool] | None:
        members = hints.alternatives(self.annotation.hint)
        if self.shape != "fields" or self.annotation.schema != {} or len(members) != 1:
            return None
        cls = hints.without_arguments(members[0])
        if hints.is_model(cls):
            aliases = [field.alias for field in getattr(cls, "__fields__", {}).values()]
            return None if "__root__" in aliases else dict.fromkeys(aliases, True)
        if dataclasses.is_dataclass(cls):
            return {field.name: True for field in dataclasses.fields(cls)}
        return {name: hints.is_required_key(cls, name, hint) for name, hint in hints.field_hints(cls).types.items()}

    def as_outputs(self, result: Any, shape: Shape, outputs: list[str], file_outputs: list[str]) -> Any:
        """Convert a result to outputs by name.

        Args:
            shape: The one that the definition check decided on.
            file_outputs: Those of the `outputs` that are files, or hold any.
        """
        if shape == "nothing":
            return {}
        if file_outputs:
            has_names = not isinstance(result, File) and (isinstance(result, Mapping) or hints.has_fields(type(result)))
            if len(outputs) == 1 and shape == "open" and not has_names:
                shape = "value"
            result = result_with_files(result, file_outputs, outputs, is_one_value=shape == "value")
        if shape == "value":
            return {outputs[0]: self._write_value(result, outputs[0])}
        if isinstance(result, Mapping):
            return self._write_fields(result if type(result) is dict else dict(result), outputs)
        if hints.has_fields(type(result)):
            return self._write_fields(result, outputs)
        if len(outputs) == 1 and shape != "fields":
            return {outputs[0]: self._write_value(result, outputs[0])}
        return result

    @cached_property
    def _writer(self) -> Any:
        """The adapter, if the annotation says more about how to write a value than the value itself does."""
        with suppress(Exception):  # If pydantic cannot read the annotation, the definition check ignored it too.
            if not self.annotation.is_simple and self.annotation.adapter.has_own_rules:
                return self.annotation.adapter
        return None

    def _write_value(self, value: Any, name: str) -> Any:
        if not self._writer:
            return value
        try:
            return self._write(value)
        except ValueError as error:
            raise self._bad_output(value, name, error) from None

    def _write_fields(self, result: Any, outputs: list[str]) -> Any:
        if self._writer:
            return self._write_declared_fields(result, outputs)
        if isinstance(result, dict):
            return result
        try:
            return as_json(result)
        except ValueError:  # Leave it to the core to drop the field, or to say where it is.
            return field_values(result)

    def _write_declared_fields(self, result: Any, outputs: list[str]) -> Any:
        with suppress(ValueError):
            return self._write(result)
        # What cannot be written may be in a field that is no output, and would be dropped anyway.
        dropped = {name for name in field_values(result) if self._writer.written_names(name).isdisjoint(outputs)}
        try:
            return self._write(result, exclude=dropped)
        except ValueError as error:
            raise self._bad_output(result, "", error, exclude=dropped) from None

    def _write(self, value: Any, exclude: set[str] | None = None) -> Any:
        """Write a value by the annotation's rules, with a placeholder for each part that JSON cannot hold."""
        marker = ForeignMarker()
        written = self._writer.write(value, marker, exclude=exclude)
        return restore_foreign(written) if marker.was_used else written

    def _bad_output(self, value: Any, name: str, error: ValueError, exclude: set[str] | None = None) -> SkillError:
        message = f"the result cannot be written as the function's return annotation says: {error}"
        with suppress(ValueError):
            path = _find_binary(self._writer.as_python(value, exclude=exclude), name)
            if path is not None:
                message = (
                    f"the result is not JSON: {path} is binary data (bytes that are not UTF-8 text), "
                    "which JSON cannot hold. Give that output the type `file`, or encode it as base64."
                )
        return SkillError(message, "bad-output", retry=False)


def _find_binary(value: Any, name: str) -> str | None:
    """Return the path of the first bytes within a value that are not text. `name` is the path of the value itself."""
    queue: list[tuple[str, Any, int]] = [(name, value, 0)]
    seen: set[int] = set()
    for path, part, depth in queue:
        if is_binary(part):
            return path.removeprefix(".")
        if id(part) in seen or depth > _MAX_DEPTH:
            continue
        seen.add(id(part))
        if isinstance(part, list | tuple | set | frozenset):
            queue += [(f"{path}[{index}]", child, depth + 1) for index, child in enumerate(part)]
        elif isinstance(part, dict) or hints.has_fields(type(part)):
            queue += [(f"{path}.{key}", child, depth + 1) for key, child in field_values(part).items()]
    return None
