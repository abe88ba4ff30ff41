"""Keeps the free parts of a schema free. The strict modes of providers close every object, and need every type."""

from typing import Any

Json = dict[str, Any]

_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_GIVE_A_TYPE = {"type", "enum", "const", "anyOf", "oneOf", "allOf"}
_EXPECT_MORE_KEYS = {"patternProperties", "propertyNames", "minProperties"}


def with_open_objects(schema: Any) -> Any:
    """Return an inlined schema in which each free object says that it takes any key. Providers assume the opposite."""
    if isinstance(schema, list):
        return [with_open_objects(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    opened = {key: with_open_objects(value) if key in _HOLD_SCHEMAS else value for key, value in schema.items()}
    if "properties" in schema:
        opened["properties"] = {name: with_open_objects(field) for name, field in schema["properties"].items()}
    if _is_free_object(schema):
        opened.setdefault("additionalProperties", True)
    return opened


def has_free_part(schema: Any) -> bool:
    """Return whether an inlined schema has a free object or a value of any type, which no strict mode can express."""
    if isinstance(schema, list):
        return any(map(has_free_part, schema))
    if not isinstance(schema, dict):
        return schema is True
    if _is_free_object(schema) or not _GIVE_A_TYPE & schema.keys():
        return True
    parts = [*schema.get("properties", {}).values(), *(schema.get(key) for key in _HOLD_SCHEMAS)]
    return has_free_part(parts)


def _is_free_object(schema: Json) -> bool:
    """Return whether a schema is of an object that is meant to have keys which it does not list."""
    types = schema.get("type", [])
    if "object" not in ([types] if isinstance(types, str) else types) or schema.get("additionalProperties") is False:
        return False
    listed = schema.get("properties", {}).keys()
    if not listed or not listed >= set(schema.get("required", ())):
        return True
    return "additionalProperties" in schema or bool(_EXPECT_MORE_KEYS & schema.keys())
