"""Reads a `null` for an optional field as leaving that field out.

A model in strict mode has to fill every field of a tool's schema, so it sends `null` for those that it does not want.
"""

from typing import Any

import jsonschema_rs

import skillpin
from skillpin_plugins.sdk.schemas import Json, resolve


def omit_nulls(value: Any, schema: Json) -> Any:
    """Return a JSON value without the nulls of optional fields that do not admit null, at any depth.

    Every other null stays, for validation to accept or refuse. References point into `schema`, as in `Fields.schema`.
    """
    try:
        return _NullRemover(schema).clean(value, schema) if _has_null_field(value) else value
    except RecursionError:  # The value is nested too deep for any run, and is refused as that.
        return value


def _has_null_field(value: Any) -> bool:
    if isinstance(value, dict):
        return any(part is None or _has_null_field(part) for part in value.values())
    return isinstance(value, list) and any(map(_has_null_field, value))


class _NullRemover:
    """Walks a value beside its schema."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._validators: dict[int, jsonschema_rs.Draft202012Validator] = {}
        # By the ids of a value and a schema, since each branch of a union visits the same parts. Without this, a
        # recursive union would take exponential time. An entry holds its value, so that the id is not used again.
        self._cleaned: dict[tuple[int, int], tuple[Any, Any]] = {}

    def clean(self, value: Any, schema: Any) -> Any:
        """Return a part of the value, given the part of the schema that describes it."""
        if not isinstance(schema, dict) or not isinstance(value, dict | list) or isinstance(value, skillpin.File):
            return value
        key = id(value), id(schema)
        if key not in self._cleaned:
            self._cleaned[key] = value, self._clean_container(value, schema)
        return self._cleaned[key][1]

    def _clean_container(self, value: Any, schema: Json) -> Any:
        if isinstance(schema.get("$ref"), str):
            value = self.clean(value, resolve(self._root, schema["$ref"]))
        for part in schema.get("allOf", ()):
            value = self.clean(value, part)
        for keyword in ("anyOf", "oneOf"):
            value = self._clean_union(value, schema.get(keyword, ()))
        if isinstance(value, list):
            return self._clean_list(value, schema)
        return self._clean_object(value, schema)

    def _clean_union(self, value: Any, branches: list[Any]) -> Any:
        """Return the value as it is if a branch admits it, and otherwise cleaned for the first that then does."""
        if any(self._accepts(branch, value) for branch in branches):
            return value
        for branch in branches:
            cleaned = self.clean(value, branch)
            if self._accepts(branch, cleaned):
                return cleaned
        return value

    def _clean_list(self, items: list[Any], schema: Json) -> list[Any]:
        prefix = schema.get("prefixItems", ())
        rest = schema.get("items")
        return [self.clean(item, prefix[index] if index < len(prefix) else rest) for index, item in enumerate(items)]

    def _clean_object(self, fields: Json, schema: Json) -> Json:
        properties = schema.get("properties", {})
        cleaned = {}
        for name, part in fields.items():
            is_optional = name in properties and name not in schema.get("required", ())
            if part is None and is_optional and not self._accepts(properties[name], None):
                continue
            cleaned[name] = self.clean(part, properties.get(name, schema.get("additionalProperties")))
        return cleaned

    def _accepts(self, schema: Any, value: Any) -> bool:
        if isinstance(schema, bool):
            return schema
        try:
            if id(schema) not in self._validators:
                definitions: Json = {key: self._root[key] for key in ("$defs", "definitions") if key in self._root}
                self._validators[id(schema)] = skillpin.compile_schema({**schema, **definitions})
            return self._validators[id(schema)].is_valid(value)
        except ValueError:  # The value is not JSON, or this part of the schema cannot stand alone. Validation decides.
            return True
