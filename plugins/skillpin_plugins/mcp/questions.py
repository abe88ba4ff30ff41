"""Turns a run's question into an elicitation form, which may hold only flat, simple fields."""

import json
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext

from skillpin.state import Question
from skillpin_plugins.sdk.remote.exchange import json_or_text
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.server.access import is_approval

JsonSchema = dict[str, Any]

_FORM_KEYWORDS = "type title description default minimum maximum minLength maxLength minItems maxItems".split()
_FORM_FORMATS = ("date", "date-time", "email", "uri")
_SIMPLE_TYPES = ("string", "number", "integer", "boolean")


def can_ask(request: ServerRequestContext[Any]) -> bool:
    """Return whether the client shows forms. One that names no mode of elicitation does."""
    elicitation = (request.session.client_capabilities or types.ClientCapabilities()).elicitation
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


class Form:
    """The form for a question.

    An object of simple fields is a form as it is. Any other answer is the field `answer`, as JSON if it must be.
    """

    def __init__(self, question: Question) -> None:
        self._question = question
        self._schema = inline(question["schema"]) if isinstance(question["schema"], dict) else {}
        fields = {name: _form_field(schema) for name, schema in self._schema.get("properties", {}).items()}
        is_flat_object = self._schema.get("type") == "object" and all(fields.values())
        self._fields = fields if is_flat_object else {}

    def request(self, rejection: str | None) -> types.ElicitRequestFormParams:
        """Return the request that shows the form. `rejection` says why the last answer did not fit."""
        lines = [self._question["question"], rejection]
        if is_approval(self._question):
            lines.append(f"Inputs: {json.dumps(self._question['inputs'], ensure_ascii=False)}")
        if self._fields:
            form = {"type": "object", "properties": self._fields, "required": self._schema.get("required", [])}
        else:
            about_json = f"JSON that fits {json.dumps(self._schema, ensure_ascii=False)}"
            field = _form_field(self._schema) or {"type": "string", "description": about_json}
            form = {"type": "object", "properties": {"answer": field}, "required": ["answer"]}
        return types.ElicitRequestFormParams(message="\n".join(filter(None, lines)), requested_schema=form)

    def answer(self, content: dict[str, Any]) -> Any:
        """Return the answer that a filled form stands for."""
        if self._fields:
            return content
        value = content.get("answer")
        if isinstance(value, str) and not _form_field(self._schema):
            return json_or_text(value)
        return value


def _form_field(schema: Any) -> JsonSchema | None:
    """Return a schema as the field of a form, or None if a form cannot hold it."""
    if not isinstance(schema, dict):
        return None
    field = {
        key: value
        for key, value in schema.items()
        if key in _FORM_KEYWORDS or (key == "format" and value in _FORM_FORMATS)
    }
    if schema.get("type") == "array":
        items = _choices(schema.get("items"), "anyOf")
        return {**field, "items": items} if items else None
    choices = _choices(schema, "oneOf")
    if choices:
        return {**field, **choices}
    return field if schema.get("type") in _SIMPLE_TYPES and "enum" not in schema else None


def _choices(schema: Any, keyword: str) -> JsonSchema | None:
    """Return a choice among texts, or None if the schema is none. A form wants titled ones under `keyword`."""
    if not isinstance(schema, dict):
        return None
    if "enum" in schema and all(isinstance(value, str) for value in schema["enum"]):
        return {"type": "string", **{key: schema[key] for key in ("enum", "enumNames") if key in schema}}
    options = schema.get("oneOf") or schema.get("anyOf")
    if options and all(isinstance(option, dict) and isinstance(option.get("const"), str) for option in options):
        titled = [{"const": option["const"], "title": option.get("title", option["const"])} for option in options]
        return {"type": "string", keyword: titled}
    return None
