"""Makes a form for a JSON Schema, and reads the value that a filled form stands for."""

import json
from functools import partial
from typing import Any, Literal, TypedDict

from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.typed_values import convert, fits
from skillpin_plugins.server.service import RefusalError
from skillpin_plugins.web.replies import Json

JsonSchema = dict[str, Any]
Control = Literal["group", "choice", "several", "lines", "text", "date", "number", "json"]

_SCALARS = ("string", "integer", "number")
_SHOWN_KEYWORDS = ("title", "description", "default", "minimum", "maximum")


class _Choice(TypedDict):
    """A value that can be chosen. The page shows `label`, and sends `key` back."""

    key: str
    value: Any
    label: str


def form_of(schema: Any) -> Json:
    """Return the form for a schema, which names its `control`.

    A group has `fields`, each a form with a `name`. The controls choice and several have `choices`.
    """
    return _field(inline(schema) if isinstance(schema, dict) else {})


def value_of(schema: Any, filled: Any) -> Any:
    """Return the value that a filled form stands for.

    `filled` has the form's shape, with texts. The page leaves out what is empty, so that its default holds.
    """
    return _value(inline(schema) if isinstance(schema, dict) else {}, filled, "the value")


def _field(schema: Any) -> Json:
    rule = _without_null(schema)
    control = _control(rule)
    field: Json = {"control": control, **{key: rule[key] for key in _SHOWN_KEYWORDS if key in rule}}
    if control == "group":
        required = rule.get("required", ())
        field["fields"] = [
            {"name": name, **_field(part), "is_required": name in required} for name, part in rule["properties"].items()
        ]
    elif control == "choice":
        field["choices"] = _choices(rule)
    elif control == "several":
        field["choices"] = _choices(_without_null(rule["items"]))
    return field


def _value(schema: Any, filled: Any, label: str) -> Any:
    """Return the value of one control. `label` names it in a fault."""
    rule = _without_null(schema)
    control = _control(rule)
    if control == "group" and isinstance(filled, dict):
        properties = rule["properties"]
        return {name: _value(properties.get(name, {}), part, f'field "{name}"') for name, part in filled.items()}
    if control == "several" and isinstance(filled, list):
        return [_value(rule["items"], part, label) for part in filled]
    if not isinstance(filled, str):
        raise RefusalError("bad-request", "The form has changed since it was opened. Load the page again.")
    if control == "choice":
        return next((choice["value"] for choice in _choices(rule) if choice["key"] == filled), filled)
    if control == "lines":
        return [_value(rule["items"], line, label) for line in filled.split("\n") if line.strip()]
    if control in ("text", "date"):
        return filled
    return convert(filled, partial(fits, schema), label)


def _without_null(schema: Any) -> JsonSchema:
    """Return the schema without its null, for which a form has no control."""
    rule = schema if isinstance(schema, dict) else {}
    branches = [branch for branch in rule.get("anyOf", ()) if branch != {"type": "null"}]
    if len(branches) == 1 and isinstance(branches[0], dict):
        rule = {**branches[0], **{key: part for key, part in rule.items() if key != "anyOf"}}
    if isinstance(rule.get("type"), list):
        types = [name for name in rule["type"] if name != "null"]
        if len(types) == 1:
            rule = {**rule, "type": types[0]}
    return rule


def _control(rule: JsonSchema) -> Control:
    """Return the control that suits a schema. What suits no other is typed as JSON."""
    if _choices(rule):
        return "choice"
    kind = rule.get("type")
    if kind == "object" and "properties" in rule:
        has_known_fields = rule["properties"] or rule.get("additionalProperties") is False
        return "group" if has_known_fields else "json"
    if kind == "array" and "prefixItems" not in rule:
        items = _without_null(rule.get("items"))
        if _choices(items):
            return "several"
        return "lines" if items.get("type") in _SCALARS else "json"
    if kind == "string":
        return "date" if rule.get("format") == "date" else "text"
    return "number" if kind in _SCALARS else "json"


def _choices(rule: JsonSchema) -> list[_Choice]:
    """Return the values that a schema allows, if it lists them."""
    branches = rule.get("oneOf") or rule.get("anyOf") or []
    if branches and all(isinstance(branch, dict) and "const" in branch for branch in branches):
        return [_choice(branch["const"], branch.get("title")) for branch in branches]
    if rule.get("enum"):
        return [_choice(value) for value in rule["enum"]]
    if rule.get("type") == "boolean":
        return [_choice(True), _choice(False)]
    return []


def _choice(value: Any, title: str | None = None) -> _Choice:
    return {"key": json.dumps(value), "value": value, "label": title or _label(value)}


def _label(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
