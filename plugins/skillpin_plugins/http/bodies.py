"""Writes the body of a request: JSON, a form, a multipart form, text or a file."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, BinaryIO, NamedTuple

import skillpin
from skillpin_plugins.http import media_types, styles
from skillpin_plugins.http.styles import Parameter
from skillpin_plugins.sdk.files import files_in, has_file
from skillpin_plugins.sdk.remote.kind import as_text
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.schemas import inline

_CHUNK_BYTES = 2**20

Given = list[tuple[Parameter, Any]]
# The name of a part of a multipart body, and its file name, content and content type.
Part = tuple[str, tuple[str | None, Any, str | None]]


class Payload(NamedTuple):
    """A body to send: its `content` with its `headers`, or else its `parts`, for which the library makes those."""

    headers: dict[str, str]
    content: bytes | _Upload | None = None
    parts: list[Part] | None = None


class Body:
    """The key `body` of a skill. Without a `content_type` it is JSON, unless it holds a file.

    Attributes:
        input: The input that is the whole body, or None if each input is a field of it.
        is_plain_json: Whether it is JSON because nothing else is said. A service's Content-Type then holds.
    """

    def __init__(self, skill: skillpin.Skill, spec: Json) -> None:
        self.input: str | None = spec.get("input")
        self._skill = skill
        self._is_optional = spec.get("optional", False)
        self._content_type: str | None = spec.get("content_type")
        files = file_fields(skill.inputs)
        if files and not self.input:
            self._content_type = self._content_type or media_types.MULTIPART
        self.is_plain_json = not self._content_type and not files
        self._media_type = media_types.essence(self._content_type or media_types.JSON)

    def takes_file(self, name: str) -> bool:
        """Return whether an input of the body may be a file."""
        return self._media_type == media_types.MULTIPART or (
            name == self.input and self._media_type != media_types.FORM
        )

    def faults(self, parameters: Mapping[str, Parameter]) -> Iterator[skillpin.Fault]:
        """Yield what keeps these inputs from making the body."""
        at = ("http", "body")
        if self.input in self._skill.inputs.names and list(parameters) != [self.input]:
            message = f'"{self.input}" is the whole body, so it must be the only input that goes there'
            yield self._skill.fault("bad-value", message, "Look at `in` under `parameters`.", at)
        has_fields = media_types.is_json(self._media_type) or media_types.has_fields(self._media_type)
        if not self.input and not has_fields:
            message = f"a body of {self._media_type} has no fields"
            yield self._skill.fault("bad-value", message, "Name the input that it holds, as `input: text`.", at)

    def payload(self, given: Given, opened: ExitStack) -> Payload:
        """Return the body for the inputs that go in it. Raise `SkillError` if they cannot make one.

        `opened` takes the files that must be closed once the body is sent.
        """
        if not given and (self._is_optional or self.input):
            return Payload({})
        whole = given[0][1] if self.input else {parameter.name: value for parameter, value in given}
        if whole is None and not self._can_be_null:
            return Payload({})
        if self._media_type == media_types.MULTIPART:
            return Payload({}, parts=[part for field in self._fields(given) for part in self._parts(*field, opened)])
        if isinstance(whole, skillpin.File):
            headers = {"Content-Type": self._content_type or whole.media_type, "Content-Length": str(whole.size)}
            return Payload(headers, _Upload(opened.enter_context(whole.open())))
        if self._media_type == media_types.FORM:
            text = styles.query_string(self._fields(given))
        elif media_types.is_json(self._media_type):
            text = styles.as_json(self._without_files(whole))
        else:
            text = as_text(self._without_files(whole))
        return Payload({"Content-Type": self._content_type or media_types.JSON}, text.encode())

    @property
    def _can_be_null(self) -> bool:
        return media_types.is_json(self._media_type) and not self._skill.inputs.has_files

    def _fields(self, given: Given) -> Given:
        """Return the fields of a form. Those of a whole body all take its style."""
        if not self.input:
            return given
        parameter, value = given[0]
        if not isinstance(value, dict) or isinstance(value, skillpin.File):
            raise self._bad_input(f'input "{self.input}" is sent as a form, so it must be an object')
        return [(parameter._replace(name=name), field) for name, field in value.items()]

    def _parts(self, parameter: Parameter, value: Any, opened: ExitStack) -> Iterator[Part]:
        """Yield the parts of one field. A list has a part for each item, unless it is to be JSON."""
        name, content_type = parameter.name, parameter.content_type
        if parameter.style:
            for key, text in styles.pairs(parameter, self._without_files(value), str):
                yield key, (None, text, content_type)
            return
        is_json = media_types.is_json(content_type or "")
        is_split = isinstance(value, list) and (not is_json or any(files_in(value)))
        for item in value if is_split else [value]:
            if isinstance(item, skillpin.File):
                yield name, (item.name, opened.enter_context(item.open()), content_type or item.media_type)
            elif isinstance(item, dict | list) or (is_json and item is not None):
                yield name, (None, styles.as_json(self._without_files(item)), content_type or media_types.JSON)
            elif item is not None:
                yield name, (None, as_text(item), content_type)

    def _without_files(self, value: Any) -> Any:
        """Return a value that is to be written as text. Raise `SkillError` if that would lose a file's bytes."""
        if self._skill.inputs.has_files and any(files_in(value)):
            raise self._bad_input("a file inside a value cannot be sent. It must be the whole body, or a part of it")
        return value

    def _bad_input(self, cause: str) -> skillpin.SkillError:
        return skillpin.SkillError(f"{self._skill.pin}: {cause}", "bad-input", retry=False)


class _Upload:
    """The bytes of a file, in pieces. They can be sent again after a redirect."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._stream.seek(0)
        while chunk := await asyncio.to_thread(self._stream.read, _CHUNK_BYTES):
            yield chunk


def file_fields(fields: skillpin.Fields) -> list[str]:
    """Return the names of the fields that are files, or can hold one."""
    return [name for name in fields.names if has_file(inline(fields.field(name)))] if fields.has_files else []
