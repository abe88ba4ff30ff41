"""Writes the body of a request: JSON, a form, a multipart form or text."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import skillpin
from skillpin_plugins.http import media_types, styles
from skillpin_plugins.http.styles import Parameter
from skillpin_plugins.sdk.remote.kind import as_text
from skillpin_plugins.sdk.remote.settings import Json

Given = list[tuple[Parameter, Any]]
# The name of a part of a multipart body, and its file name, content and content type.
Part = tuple[str, tuple[str | None, Any, str | None]]


class Payload(NamedTuple):
    """A body to send: its `content`, or else its `parts`, for which the HTTP library makes the content type."""

    content_type: str | None = None
    content: Any = None
    parts: list[Part] | None = None


class Body:
    """The key `body` of a skill.

    Attributes:
        input: The input that is the whole body, or None if each input is a field of it.
        content_type: As the skill states it, or None.
    """

    def __init__(self, skill: skillpin.Skill, spec: Json) -> None:
        self.input: str | None = spec.get("input")
        self.content_type: str | None = spec.get("content_type")
        self._skill = skill
        self._is_optional = spec.get("optional", False)
        self._media_type = media_types.essence(self.content_type or media_types.JSON)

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

    def payload(self, given: Given) -> Payload:
        """Return the body for the inputs that go in it. Raise `SkillError` if they cannot make one."""
        if not given and (self._is_optional or self.input):
            return Payload()
        content_type = self.content_type or media_types.JSON
        if media_types.is_json(content_type):
            value = given[0][1] if self.input else {parameter.name: value for parameter, value in given}
            return Payload(content_type, styles.as_json(value).encode())
        if self.input and given[0][1] is None:
            return Payload()
        if self._media_type == media_types.FORM:
            return Payload(content_type, styles.query_string(self._fields(given)).encode())
        if self._media_type == media_types.MULTIPART:
            return Payload(parts=[part for field in self._fields(given) for part in _parts(*field)])
        return Payload(content_type, as_text(given[0][1]).encode())

    def _fields(self, given: Given) -> Given:
        """Return the fields of a form. Those of a whole body all take its style."""
        if not self.input:
            return given
        parameter, value = given[0]
        if not isinstance(value, dict):
            message = f'{self._skill.pin}: input "{self.input}" is sent as a form, so it must be an object'
            raise skillpin.SkillError(message, "bad-input", retry=False)
        return [(parameter._replace(name=name), field) for name, field in value.items()]


def _parts(parameter: Parameter, value: Any) -> Iterator[Part]:
    """Yield the parts of one field. A list has a part for each item, unless it is to be JSON."""
    if parameter.style:
        for name, text in styles.pairs(parameter, value, str):
            yield name, (None, text, parameter.content_type)
        return
    is_json = media_types.is_json(parameter.content_type or "")
    items = value if isinstance(value, list) and not is_json else [value]
    for item in items:
        if item is None:
            continue
        if is_json or isinstance(item, dict | list):
            yield parameter.name, (None, styles.as_json(item), parameter.content_type or media_types.JSON)
        else:
            yield parameter.name, (None, as_text(item), parameter.content_type)
