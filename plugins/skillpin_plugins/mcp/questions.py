"""A run's question as an elicitation form, which may hold only flat, simple fields."""

import json
from contextlib import suppress
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext

from skillpin_plugins.sdk.schemas import inline

Json = dict[str, Any]

_KEPT = {
    "type",
    "title",
    "description",
    "default",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
}
_FORMATS = ("date", "date-time", "email", "uri")


def can_ask(request: ServerRequestContext[Any]) -> bool:
    offered = (request.session.client_capabilities or types.ClientCapabilities()).elicitation
    return offered is not None and (offered.form is not None or offered.url is None)


class Form:
    """An object of simple fields is a form as it is. Any other answer is the field `answer`, as JSON if it must be."""

    def __init__(self, question: Json) -> None:
        self._question = question
        self._schema = schema = inline(question["schema"]) if isinstance(question["schema"], dict) else {}
        fields = {name: _field(each) for name, each in schema.get("properties", {}).items()}
        self._fields = fields if schema.get("type") == "object" and all(fields.values()) else {}

    def request(self, complaint: str | None) -> types.ElicitRequestFormParams:
        lines = [self._question["question"], complaint]
        if "inputs" in self._question:
            lines.append(f"Inputs: {json.dumps(self._question['inputs'], ensure_ascii=False)}")
        as_json = {"type": "string", "description": f"JSON that fits {json.dumps(self._schema, ensure_ascii=False)}"}
        form = {
            "type": "object",
            "properties": self._fields or {"answer": _field(self._schema) or as_json},
            "required": self._schema.get("required", []) if self._fields else ["answer"],
        }
        message = "\n".join(filter(None, lines))
        return types.ElicitRequestFormParams(message=message, requested_schema=form)

    def answer(self, content: Json) -> Any:
        if self._fields:
            return content
        value = content.get("answer")
        if isinstance(value, str) and not _field(self._schema):
            with suppress(ValueError, RecursionError):
                return json.loads(value)
        return value


def _field(schema: Any) -> Json | None:
    if not isinstance(schema, dict):
        return None
    kept = {key: value for key, value in schema.items() if key in _KEPT or (key == "format" and value in _FORMATS)}
    if schema.get("type") == "array":
        items = _choices(schema.get("items"), "anyOf")
        return items and {**kept, "items": items}
    if choices := _choices(schema, "oneOf"):
        return {**kept, **choices}
    return kept if schema.get("type") in ("string", "number", "integer", "boolean") and "enum" not in schema else None


def _choices(schema: Any, union: str) -> Json | None:
    """A choice among texts, with or without titles. `union` is the keyword that a form wants for titled ones."""
    if not isinstance(schema, dict):
        return None
    if "enum" in schema and all(isinstance(each, str) for each in schema["enum"]):
        return {"type": "string", **{key: schema[key] for key in ("enum", "enumNames") if key in schema}}
    options = schema.get("oneOf") or schema.get("anyOf")
    if options and all(isinstance(each, dict) and isinstance(each.get("const"), str) for each in options):
        titled = [{"const": each["const"], "title": each.get("title", each["const"])} for each in options]
        return {"type": "string", union: titled}
    return None
