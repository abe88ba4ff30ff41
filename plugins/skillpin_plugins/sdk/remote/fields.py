"""Converts a remote's JSON Schemas, in whatever draft or dialect, to fields that skill.yaml can hold.

What cannot be carried over is left out, so a field may accept more than the remote's schema does, but never less.
"""

import math
from typing import Any, NamedTuple

import skillpin
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.schemas import inline

# The keywords that hold no schema, and so are copied as they are.
_PLAIN_KEYWORDS = {
    *("type", "enum", "const", "required", "pattern", "multipleOf", "uniqueItems"),
    *("minimum", "minLength", "minItems", "minProperties", "exclusiveMinimum"),
    *("maximum", "maxLength", "maxItems", "maxProperties", "exclusiveMaximum"),
    *("description", "default", "deprecated"),
}
_MAX_DEPTH = 16


class Field(NamedTuple):
    """An input or an output of a remote."""

    schema: Json
    is_required: bool


def fields_of(schema: Json, *, formats: bool = True) -> dict[str, Field]:
    """Return the properties of an object's schema, under the remote's names. A `default` is kept only if it fits.

    skillpin enforces formats, which to most remotes are mere notes; `formats=False` leaves them out.
    """
    return _fields(portable(schema, formats=formats))


def portable(schema: Json, *, formats: bool = True) -> Json:
    """Return the schema in the keywords of skill.yaml, with no `$ref`."""
    keywords = _PLAIN_KEYWORDS | {"format"} if formats else _PLAIN_KEYWORDS
    return _convert(inline(schema), keywords, depth=0)


def _fields(schema: Json) -> dict[str, Field]:
    """Return the fields of a portable schema, with those of its `allOf` and `anyOf`."""
    properties = schema.get("properties", {})
    required = schema.get("required", [])
    fields = {
        name: Field(_without_bad_default(properties.get(name, {})), is_required=name in required)
        for name in (*properties, *required)
    }
    for part in schema.get("allOf", ()):
        for name, field in _fields(part).items():
            earlier = fields.get(name, field)
            fields[name] = Field(earlier.schema or field.schema, earlier.is_required or field.is_required)
    alternatives = [_fields(part) for part in schema.get("anyOf", ())]
    for alternative in alternatives:
        for name in alternative:
            if name not in fields:
                fields[name] = _common_field(name, alternatives)
    return fields


def _common_field(name: str, alternatives: list[dict[str, Field]]) -> Field:
    """Return what holds of a field in every alternative. If their schemas differ, it accepts anything."""
    found = [alternative[name] for alternative in alternatives if name in alternative]
    schema = {}
    if all(field.schema == found[0].schema for field in found):
        schema = {key: value for key, value in found[0].schema.items() if key != "default"}
    is_required = len(found) == len(alternatives) and all(field.is_required for field in found)
    return Field(schema, is_required)


def _without_bad_default(schema: Json) -> Json:
    # In skill.yaml `default: null` would widen the type, and be sent. Left out, it is the remote's to fill in.
    is_good = schema.get("default") is not None and skillpin.compile_schema(schema).is_valid(schema["default"])
    return {key: value for key, value in schema.items() if key != "default" or is_good}


def _convert(node: Any, keywords: set[str], depth: int) -> Json:
    """Return a schema with only the valid `keywords`, and those that hold further schemas."""
    if not isinstance(node, dict) or depth > _MAX_DEPTH:
        return {}

    def convert(part: Any) -> Json:
        return _convert(part, keywords, depth + 1)

    schema = {key: value for key, value in node.items() if key in keywords and is_valid_keyword(key, value)}
    if isinstance(node.get("properties"), dict):
        schema["properties"] = {name: convert(part) for name, part in node["properties"].items()}

    has_old_tuple = isinstance(node.get("items"), list)  # As drafts before 2020-12 write it.
    schema_lists = {
        "allOf": node.get("allOf"),
        # Once its alternatives accept more, a value may fit several of a `oneOf`.
        "anyOf": node.get("anyOf") or node.get("oneOf"),
        "prefixItems": node.get("items" if has_old_tuple else "prefixItems"),
    }
    for key, parts in schema_lists.items():
        if parts and isinstance(parts, list):
            schema[key] = [convert(part) for part in parts]
    single_schemas = {
        # `patternProperties` is left out, and the keys that it allows must not count as additional.
        "additionalProperties": None if "patternProperties" in node else node.get("additionalProperties"),
        "items": node.get("additionalItems" if has_old_tuple else "items"),
    }
    for key, part in single_schemas.items():
        if part is False:
            schema[key] = False
        elif isinstance(part, dict):
            schema[key] = convert(part)

    if node.get("nullable") is True:  # As OpenAPI writes it.
        notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        return {"anyOf": [schema, {"type": "null"}], **notes}
    return schema


def is_valid_keyword(keyword: str, value: Any) -> bool:
    """Return whether skill.yaml would accept that value for the keyword."""
    try:
        return _fits_in_yaml(value, depth=0) and bool(skillpin.compile_schema({keyword: value}))
    except ValueError:
        return False


def _fits_in_yaml(value: Any, depth: int) -> bool:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return depth < _MAX_DEPTH and all(_fits_in_yaml(part, depth + 1) for part in parts)
    return not isinstance(value, float) or math.isfinite(value)
