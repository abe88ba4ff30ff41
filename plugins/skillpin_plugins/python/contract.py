"""Writes what a signature says as the fields of a skill.yaml."""

import json
import re
from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]
_DATA = ("default", "enum", "const", "examples", "required")
_NOISE: tuple[tuple[str, Any], ...] = (("additionalProperties", True), ("items", {}), ("format", "path"))
_BARE = re.compile(r"(?!(?:true|false|null)$)[A-Za-z_][\w-]*(?: [\w-]+)*", re.IGNORECASE)


def resolved(schema: Json) -> Json:
    """The named type that a schema refers to, or the schema itself."""
    found: Json = schema["$defs"][_name(schema["$ref"])] if "$ref" in schema else schema
    return found


def fields_of(schema: Json) -> Json | None:
    """The fields of the one object type that `schema` describes, each as `{schema, optional}`."""
    defs = schema.get("$defs", {})
    members = [member for member in schema.get("anyOf", [schema]) if member != {"type": "null"}]
    whole = defs[_name(members[0]["$ref"])] if "$ref" in members[0] else members[0]
    if len(members) != 1 or "properties" not in whole or whole.get("additionalProperties"):
        return None
    return {
        name: {"schema": {**rule, "$defs": defs} if defs else rule, "optional": name not in whole.get("required", ())}
        for name, rule in whole["properties"].items()
    }


def field_yaml(name: str, field: Json) -> str:
    """One line of YAML for a parameter, or for a field of the result."""
    schema = field["schema"] or {}
    recursive: Json = {}
    rule = _plain(schema, schema.get("$defs", {}), (), recursive)
    rule.pop("default", None)
    if recursive:
        rule["$defs"] = recursive
    if "json_default" in field:
        rule["default"] = field["json_default"]
    elif "default" in field or field.get("optional"):
        rule["optional"] = True
    return f"{_flow(name)}: {_shorthand(rule) or _flow(rule)}"


def _name(reference: str) -> str:
    return unquote(reference.rpartition("/")[2])


def _plain(node: Any, defs: Json, within: tuple[str, ...], recursive: Json) -> Any:
    """Without titles, and with named types written out unless they hold themselves."""
    if not isinstance(node, dict):
        return [_plain(each, defs, within, recursive) for each in node] if isinstance(node, list) else node
    rule: Json = {}
    for key, value in node.items():
        if key in ("properties", "patternProperties"):
            rule[key] = {name: _plain(each, defs, within, recursive) for name, each in value.items()}
        elif key not in ("title", "$defs", "discriminator") and (key, value) not in _NOISE:
            rule[key] = value if key in _DATA else _plain(value, defs, within, recursive)
    if "$ref" in rule:
        name = _name(rule["$ref"])
        if name not in within:
            return {
                **_plain(defs[name], defs, (*within, name), recursive),
                **{k: v for k, v in rule.items() if k != "$ref"},
            }
        if name not in recursive:
            recursive[name] = {}
            recursive[name] = _plain(defs[name], defs, (name,), recursive)
    if rule.get("anyOf") and all(member.keys() == {"type"} for member in rule["anyOf"]):
        rule = {"type": [member["type"] for member in rule.pop("anyOf")], **rule}
    return dict(sorted(rule.items(), key=lambda entry: entry[0] != "type"))


def _shorthand(rule: Json) -> str | None:
    if rule.keys() == {"type"} and isinstance(rule["type"], str):
        return rule["type"]
    inner = _shorthand(rule["items"]) if rule.keys() == {"type", "items"} and rule["type"] == "array" else None
    return f"{inner}[]" if inner else None


def _flow(value: Any, is_type: bool = False) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(part, key == 'type')}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_flow(part, is_type) for part in value) + "]"
    is_bare = isinstance(value, str) and (_BARE.fullmatch(value) or (is_type and value == "null"))
    return value if is_bare else json.dumps(value, ensure_ascii=False)
