"""A remote's JSON Schemas, in whatever draft or dialect, as fields that skill.yaml can hold.

What cannot be carried over is left out, so a field may admit more than the remote's schema does, but never less.
"""

import math
from typing import Any, NamedTuple

import skillpin
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.schemas import inline

_PLAIN = {"type", "enum", "const", "required", "pattern", "multipleOf", "uniqueItems", "description", "default"}
_PLAIN |= {end + what for end in ("min", "max") for what in ("imum", "Length", "Items", "Properties")}
_PLAIN |= {"exclusiveMinimum", "exclusiveMaximum", "deprecated"}
_DEEPEST = 16


class Field(NamedTuple):
    schema: Json
    is_required: bool


def fields_of(schema: Json, formats: bool = True) -> dict[str, Field]:
    """The properties of an object's schema, under the remote's names. A `default` is kept only if it fits.

    skillpin enforces formats, which to most remotes are mere notes; `formats=False` leaves them out.
    """
    return _fields(portable(schema, formats))


def portable(schema: Json, formats: bool = True) -> Json:
    """The schema in the keywords of skill.yaml, with no `$ref`."""
    return _cleaned(inline(schema), _PLAIN | {"format"} if formats else _PLAIN, 0)


def _fields(schema: Json) -> dict[str, Field]:
    properties, required = schema.get("properties", {}), schema.get("required", [])
    found = {name: Field(_as_field(properties.get(name, {})), name in required) for name in (*properties, *required)}
    for part in schema.get("allOf", ()):
        for name, field in _fields(part).items():
            before = found.get(name, field)
            found[name] = Field(before.schema or field.schema, before.is_required or field.is_required)
    alternatives = [_fields(part) for part in schema.get("anyOf", ())]
    for name in dict.fromkeys(name for each in alternatives for name in each if name not in found):
        first, *others = (each[name].schema for each in alternatives if name in each)
        rule = {key: first[key] for key in first if key != "default"} if all(first == each for each in others) else {}
        found[name] = Field(rule, all(name in each and each[name].is_required for each in alternatives))
    return found


def _as_field(schema: Json) -> Json:
    # In skill.yaml `default: null` would widen the type, and be sent. Left out, it is the remote's to fill in.
    is_kept = schema.get("default") is not None and skillpin.compile_schema(schema).is_valid(schema["default"])
    return {key: value for key, value in schema.items() if key != "default" or is_kept}


def _cleaned(node: Any, plain: set[str], depth: int) -> Json:
    if not isinstance(node, dict) or depth > _DEEPEST:
        return {}

    def inner(part: Any) -> Json:
        return _cleaned(part, plain, depth + 1)

    schema = {key: value for key, value in node.items() if key in plain and _is_sound(key, value)}
    if isinstance(node.get("properties"), dict):
        schema["properties"] = {name: inner(part) for name, part in node["properties"].items()}
    # Once its alternatives admit more, a value may fit several of a `oneOf`.
    lists = {"allOf": node.get("allOf"), "anyOf": node.get("anyOf") or node.get("oneOf")}
    rest = {"additionalProperties": None if "patternProperties" in node else node.get("additionalProperties")}
    if isinstance(node.get("items"), list):  # Before 2020-12
        lists["prefixItems"], rest["items"] = node["items"], node.get("additionalItems")
    else:
        lists["prefixItems"], rest["items"] = node.get("prefixItems"), node.get("items")
    schema |= {
        key: [inner(part) for part in parts] for key, parts in lists.items() if parts and isinstance(parts, list)
    }
    schema |= {key: part and inner(part) for key, part in rest.items() if part is False or isinstance(part, dict)}
    if node.get("nullable") is True:  # OpenAPI
        notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        return {"anyOf": [schema, {"type": "null"}], **notes}
    return schema


def _is_sound(keyword: str, value: Any) -> bool:
    try:
        return _is_data(value, 0) and bool(skillpin.compile_schema({keyword: value}))
    except ValueError:
        return False


def _is_data(value: Any, depth: int) -> bool:
    """Whether a YAML file can hold it."""
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return depth < _DEEPEST and all(_is_data(part, depth + 1) for part in parts)
    return not isinstance(value, float) or math.isfinite(value)
