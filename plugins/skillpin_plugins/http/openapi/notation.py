"""Writes converted schemas as a person would in skill.yaml: `Pet[]` for a list of references."""

from typing import Any

from skillpin_plugins.http.openapi.schemas import notes_of, rules_of, type_name
from skillpin_plugins.sdk.remote.fields import Field
from skillpin_plugins.sdk.remote.settings import Json


def field_yaml(field: Field) -> Json | str:
    """Return an input or an output."""
    if field.is_required or "default" in field.schema:
        return schema_yaml(field.schema)
    return schema_yaml({**field.schema, "optional": True})


def schema_yaml(schema: Json) -> Json | str:
    """Return a schema. One with nothing but a type is just that type's name."""
    written = _written(schema)
    return _name_of(written) or written


def _written(schema: Json) -> Json:
    written: Json = {"type": type_name(schema)} if "$ref" in schema else {}
    for key, value in (rules_of(schema) | notes_of(schema)).items():
        if key == "properties":
            written[key] = {name: schema_yaml(part) for name, part in value.items()}
        elif key in ("allOf", "anyOf", "prefixItems"):
            written[key] = [schema_yaml(part) for part in value]
        elif key in ("items", "additionalProperties"):
            # No object is closed. A service may add a field, and two closed parts of an `allOf` would fit nothing.
            written |= {key: schema_yaml(value)} if value else {}
        elif key != "$ref":
            written[key] = value

    alternatives = written.get("anyOf", ())
    if alternatives and "type" not in written and all(isinstance(part, str) for part in alternatives):
        return {"type": list(dict.fromkeys(written.pop("anyOf"))), **written}
    if written.get("type") == "array" and isinstance(written.get("items"), str) and "prefixItems" not in written:
        written["type"] = f"{written.pop('items')}[]"
    return written


def _name_of(written: dict[str, Any]) -> str | None:
    return written["type"] if written.keys() == {"type"} and isinstance(written["type"], str) else None
