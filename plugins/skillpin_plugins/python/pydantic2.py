"""Schemas and conversions by pydantic 2."""

import json
from collections.abc import Callable
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

Json = dict[str, Any]


def schema_of(hint: Any, mode: Any) -> Json:
    return pydantic.TypeAdapter(hint).json_schema(mode=mode, schema_generator=_AsItBehaves)


def parser(hint: Any) -> Callable[[Any], Any]:
    adapter = pydantic.TypeAdapter(hint)
    # As JSON, so that even a strict model takes a date from its text.
    return lambda value: adapter.validate_json(json.dumps(value))


def as_json(value: Any, fallback: Callable[[Any], Any] | None) -> Any:
    return to_jsonable_python(value, by_alias=True, fallback=fallback)


class _AsItBehaves(GenerateJsonSchema):
    """Claims no more than is sure of what a type takes, and all that is sure of what it gives."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def field_is_required(self, field: Any, total: bool) -> bool:
        if self.mode == "serialization" and field["type"] != "typed-dict-field":
            return not field.get("serialization_exclude") and not field.get("serialization_exclude_if")
        return super().field_is_required(field, total)

    def function_before_schema(self, schema: Any) -> Json:
        return {} if self.mode == "validation" else super().function_before_schema(schema)

    def function_wrap_schema(self, schema: Any) -> Json:
        return {} if self.mode == "validation" else super().function_wrap_schema(schema)

    def model_schema(self, schema: Any) -> Json:
        found = super().model_schema(schema)
        config = schema["cls"].model_config
        if self.mode == "validation" and (config.get("populate_by_name") or config.get("validate_by_name")):
            aliases = {field.alias for field in schema["cls"].model_fields.values()}
            found["required"] = [name for name in found.get("required", ()) if name not in aliases]
        return found
