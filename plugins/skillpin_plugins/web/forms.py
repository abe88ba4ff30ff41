"""A form for a JSON Schema, and the value that a filled form stands for."""

import json
from functools import partial
from typing import Any

from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.typed_values import convert, fits
from skillpin_plugins.server.service import RefusalError

Json = dict[str, Any]

_SCALARS = ("string", "integer", "number")


def form_of(schema: Any) -> Json:
    """`control` is group (with `fields`), choice or several (with `choices`), lines, text, date, number or json."""
    return _field(inline(schema) if isinstance(schema, dict) else {})


def value_of(schema: Any, filled: Any) -> Any:
    """`filled` has the form's shape, with texts. What was left empty is left out, so that its default holds."""
    return _value(inline(schema) if isinstance(schema, dict) else {}, filled, "the value")


def _field(schema: Any) -> Json:
    rule = _rule(schema)
    field = {"control": (control := _control(rule))}
    field |= {key: rule[key] for key in ("title", "description", "default", "minimum", "maximum") if key in rule}
    if control == "group":
        required = rule.get("required", ())
        parts = [
            {"name": name, **_field(part), "is_required": name in required} for name, part in rule["properties"].items()
        ]
        return {**field, "fields": parts}
    if control in ("choice", "several"):
        return {**field, "choices": _choices(_rule(rule["items"]) if control == "several" else rule)}
    return field


def _value(schema: Any, filled: Any, label: str) -> Any:
    rule = _rule(schema)
    control = _control(rule)
    if control == "group" and isinstance(filled, dict):
        return {
            name: _value(rule["properties"].get(name, {}), part, f'field "{name}"') for name, part in filled.items()
        }
    if control == "several" and isinstance(filled, list):
        return [_value(rule["items"], part, label) for part in filled]
    if not isinstance(filled, str):
        raise RefusalError("bad-request", "The form has changed since it was opened. Load the page again.")
    if control == "choice":
        return next((each["value"] for each in _choices(rule) if each["key"] == filled), filled)
    if control == "lines":
        return [_value(rule["items"], line, label) for line in filled.split("\n") if line.strip()]
    return filled if control in ("text", "date") else convert(filled, partial(fits, schema), label)


def _rule(schema: Any) -> Json:
    """The schema without its null, for which a form has no control."""
    rule = schema if isinstance(schema, dict) else {}
    others = [each for each in rule.get("anyOf", ()) if each != {"type": "null"}]
    if len(others) == 1 and isinstance(others[0], dict):
        rule = {**others[0], **{key: part for key, part in rule.items() if key != "anyOf"}}
    if isinstance(rule.get("type"), list) and len(types := [each for each in rule["type"] if each != "null"]) == 1:
        rule = {**rule, "type": types[0]}
    return rule


def _control(rule: Json) -> str:
    kind = rule.get("type")
    if _choices(rule):
        return "choice"
    if kind == "object" and (rule.get("properties") or rule.get("additionalProperties") is False):
        return "group" if "properties" in rule else "json"
    if kind == "array" and "prefixItems" not in rule:
        items = _rule(rule.get("items"))
        return "several" if _choices(items) else "lines" if items.get("type") in _SCALARS else "json"
    if kind == "string":
        return "date" if rule.get("format") == "date" else "text"
    return "number" if kind in _SCALARS else "json"


def _choices(rule: Json) -> list[Json]:
    titled = rule.get("oneOf") or rule.get("anyOf") or []
    if titled and all(isinstance(each, dict) and "const" in each for each in titled):
        pairs = [(each["const"], each.get("title")) for each in titled]
    else:
        pairs = [(each, None) for each in rule.get("enum") or ([True, False] if rule.get("type") == "boolean" else [])]
    return [{"key": json.dumps(value), "value": value, "label": title or _label(value)} for value, title in pairs]


def _label(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
