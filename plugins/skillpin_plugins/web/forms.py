"""Makes a form for a JSON Schema. `filling` reads what is typed into it."""

import json
from typing import Any, Literal, TypedDict

from skillpin_plugins.sdk.files import is_file_schema
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.web.replies import Json

JsonSchema = dict[str, Any]
Control = Literal["group", "choice", "several", "lines", "text", "secret", "date", "number", "file", "files", "json"]

_SCALARS = ("string", "integer", "number")
_SHOWN_KEYWORDS = ("description", "default")


class Choice(TypedDict):
    """A value that can be chosen. The page shows `label`, and sends `key` back."""

    key: str
    value: Any
    label: str


def form_of(schema: Any, title: str = "") -> Json:
    """Return the form for a schema, which names its `control`. `title` stands in if the schema has none.

    A group has `fields`, each a form with a `name`. The controls choice and several have `choices`.
    """
    return _field(inline(schema) if isinstance(schema, dict) else {}, title)


def title_of(schema: Any, name: str) -> str:
    """Return the label of a field."""
    title: str = without_null(schema).get("title") or name[:1].upper() + name[1:].replace("_", " ")
    return title


def without_null(schema: Any) -> JsonSchema:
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


def control_of(rule: JsonSchema) -> Control:
    """Return the control that suits a schema. What suits no other is typed as JSON."""
    if is_file_schema(rule):
        return "file"
    if choices_of(rule):
        return "choice"
    kind = rule.get("type")
    if kind == "object" and "properties" in rule:
        has_known_fields = rule["properties"] or rule.get("additionalProperties") is False
        return "group" if has_known_fields else "json"
    if kind == "array" and "prefixItems" not in rule:
        return _control_of_list(without_null(rule.get("items")))
    if kind == "string":
        if rule.get("format") == "password" or rule.get("writeOnly"):
            return "secret"
        return "date" if rule.get("format") == "date" else "text"
    return "number" if kind in _SCALARS else "json"


def choices_of(rule: JsonSchema) -> list[Choice]:
    """Return the values that a schema allows, if it lists them."""
    branches = rule.get("oneOf") or rule.get("anyOf") or []
    if branches and all(isinstance(branch, dict) and "const" in branch for branch in branches):
        return [_choice(branch["const"], branch.get("title")) for branch in branches]
    if rule.get("enum"):
        return [_choice(value) for value in rule["enum"]]
    if rule.get("type") == "boolean":
        return [_choice(True), _choice(False)]
    return []


def _field(schema: Any, name: str) -> Json:
    rule = without_null(schema)
    control = control_of(rule)
    field: Json = {"control": control, "title": title_of(rule, name)}
    field |= {key: rule[key] for key in _SHOWN_KEYWORDS if key in rule}
    if control == "group":
        required = rule.get("required", ())
        field["fields"] = [
            {"name": name, **_field(part, name), "is_required": name in required}
            for name, part in rule["properties"].items()
        ]
    elif control == "choice":
        field["choices"] = choices_of(rule)
    elif control == "several":
        field["choices"] = choices_of(without_null(rule["items"]))
    return field


def _control_of_list(items: JsonSchema) -> Control:
    if is_file_schema(items):
        return "files"
    if choices_of(items):
        return "several"
    return "lines" if items.get("type") in _SCALARS else "json"


def _choice(value: Any, title: str | None = None) -> Choice:
    return {"key": json.dumps(value), "value": value, "label": title or _label(value)}


def _label(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
