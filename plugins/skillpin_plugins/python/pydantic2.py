"""Schemas and conversions by pydantic 2."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Annotated, Any

import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaSerializer, core_schema, to_jsonable_python

from skillpin import File
from skillpin_plugins.python import files
from skillpin_plugins.python.backends import FieldSettings
from skillpin_plugins.sdk.files import files_in

Json = dict[str, Any]
_EMPTY = inspect.Parameter.empty
# The keys of a core schema that hold the author's values, and no further schemas.
_DATA_KEYS = ("metadata", "default", "expected", "members", "serialization", "config")
_WRITING_RULES = ("serialization", "serialization_alias", "serialization_exclude", "serialization_exclude_if")
_DESCRIPTIVE = ("description", "examples", "discriminator", "json_schema_extra")


class Adapter:
    """Converts the values of one type."""

    def __init__(self, hint: Any) -> None:
        self._hint = hint

    @cached_property
    def _adapter(self) -> pydantic.TypeAdapter[Any]:
        return _type_adapter(self._hint)

    def schema(self, mode: Any) -> Json:
        """Return the JSON Schema. Raises if no JSON value can be of the type."""
        return self._adapter.json_schema(mode=mode, schema_generator=_SchemaGenerator)

    def parse(self, value: Any) -> Any:
        """Convert a JSON value. Raises `ValueError`."""
        # Validate it as JSON text, so that even a strict model takes a date from its text.
        text = json.dumps(value)
        if files.MARK in text and any(files_in(value)):
            return self._parse_with_files(value)
        return self._adapter.validate_json(text)

    def _parse_with_files(self, value: Any) -> Any:
        """Convert a value with files, which JSON text would lose. Each is read where the type wants `bytes`."""
        try:
            return self._adapter.validate_python(value, strict=False)
        except pydantic.ValidationError as error:
            refused = [each["input"] for each in error.errors() if each["type"] == "bytes_type"]
            to_read = {id(part) for part in refused if isinstance(part, File)}
            if not to_read:
                raise
        return self._adapter.validate_python(files.with_bytes(value, to_read), strict=False)

    def is_stable(self, value: Any) -> bool:
        """Return whether a value that was converted stays the same if it is converted again."""
        try:
            return bool(self._adapter.validate_python(value) == value)
        except Exception:
            return False

    @cached_property
    def has_own_rules(self) -> bool:
        """Whether the type has a serializer, an alias or a setting that changes how its values are written."""
        return any(map(_has_writing_rule, _nodes(self._core_schema)))

    def write(self, value: Any, fallback: Callable[[Any], Any] | None = None, exclude: set[str] | None = None) -> Any:
        """Write a value as JSON data, without the fields in `exclude`. Raises `ValueError`."""
        # No warnings: the run validates the outputs against the contract, and reports what does not fit.
        return self._serializer.to_python(
            value, mode="json", by_alias=True, exclude=exclude, fallback=fallback, warnings=False
        )

    def as_python(self, value: Any, exclude: set[str] | None = None) -> Any:
        """Write a value as `write` does, but leave bytes, dates and the like as they are."""
        return self._serializer.to_python(value, by_alias=True, exclude=exclude, warnings=False)

    def written_names(self, field: str) -> set[str]:
        """Return the names under which a field may be written."""
        names = {field}
        for node in _nodes(self._core_schema):
            fields = node.get("fields")
            if node.get("name") == field:  # A field of a dataclass.
                names.add(node.get("serialization_alias", field))
            elif isinstance(fields, dict) and field in fields:  # A model or a TypedDict.
                names.add(fields[field].get("serialization_alias", field))
        return names

    @cached_property
    def _core_schema(self) -> Any:
        try:
            return self._adapter.core_schema
        except pydantic.PydanticSchemaGenerationError:
            # One field is of an unknown class. The other fields must still be written by their rules.
            config = pydantic.ConfigDict(arbitrary_types_allowed=True)
            return _type_adapter(Annotated[self._hint, None] | None, config).core_schema

    @cached_property
    def _serializer(self) -> SchemaSerializer:
        config: Any = {}
        if hasattr(self._hint, "__pydantic_serializer__"):  # A model's settings also apply to its untyped values.
            configs = (node.get("config", {}) for node in _nodes(self._core_schema) if node.get("cls") is self._hint)
            config = next(configs, {})
        # pydantic would write a NaN as null. Keep it, so that the run refuses it.
        return SchemaSerializer(_keeping_extras(self._core_schema), config | {"ser_json_inf_nan": "constants"})


def _type_adapter(hint: Any, config: pydantic.ConfigDict | None = None) -> pydantic.TypeAdapter[Any]:
    # pydantic looks up forward references among its caller's names, so the caller is a frame that has none of ours.
    make = partial(pydantic.TypeAdapter, hint, config=config)
    adapter: pydantic.TypeAdapter[Any] = eval("__make__()", {"__make__": make, "__name__": __name__})
    if not getattr(adapter, "pydantic_complete", True):
        adapter.rebuild(_types_namespace={})
    return adapter


def complete(cls: Any) -> None:
    """Resolve the forward references of a model or of a pydantic dataclass."""
    with suppress(Exception):  # If this fails, so will its adapter, and that is reported.
        if issubclass(cls, pydantic.BaseModel):
            cls.model_rebuild(_types_namespace={})
        elif hasattr(cls, "__pydantic_validator__"):
            pydantic.dataclasses.rebuild_dataclass(cls, _types_namespace={})


def read_field(hint: Any, default: Any, _: FieldInfo) -> FieldSettings:
    """Read the `Field`s of a parameter, merged as they are in a model."""
    if default is _EMPTY or default is ...:
        field = FieldInfo.from_annotation(hint)
    else:
        field = FieldInfo.from_annotated_attribute(hint, default)
    # Outside a model, pydantic warns of a `Field` with a default or an alias.
    descriptive = {name: getattr(field, name) for name in _DESCRIPTIVE if getattr(field, name) is not None}
    hint = Annotated[field.annotation, *field.metadata, pydantic.Field(**descriptive)]

    def make_default(arguments: Json) -> Any:
        if getattr(field, "default_factory_takes_validated_data", False):
            value = field.get_default(call_default_factory=True, validated_data=arguments)
        else:
            value = field.get_default(call_default_factory=True)
        if field.validate_default:
            return _type_adapter(hint).validate_python(value)
        return value

    alias = field.validation_alias or field.alias
    aliases = tuple(choice for choice in getattr(alias, "choices", [alias]) if isinstance(choice, str))
    if field.is_required():
        return FieldSettings(hint, _EMPTY, None, aliases)
    return FieldSettings(hint, _EMPTY if field.default_factory else field.default, make_default, aliases)


def as_json(value: Any, fallback: Callable[[Any], Any] | None) -> Any:
    """Convert a value that has no annotation to JSON data. Raises `ValueError`."""
    return to_jsonable_python(value, by_alias=True, fallback=fallback)


def _is_node(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("type"), str)


def _nodes(part: Any) -> Iterator[Json]:
    """Yield every schema within a core schema."""
    if _is_node(part):
        yield part
        children = [value for key, value in part.items() if key not in _DATA_KEYS]
    elif isinstance(part, dict):
        children = list(part.values())
    elif isinstance(part, list | tuple):
        children = list(part)
    else:
        return
    for child in children:
        yield from _nodes(child)


def _has_writing_rule(node: Json) -> bool:
    has_setting = any(key.startswith("ser_json") for key in node.get("config", ()))
    return has_setting or any(map(node.get, (*_WRITING_RULES, "computed_fields")))


def _keeping_extras(part: Any) -> Any:
    """Return a copy of a core schema that also writes what a value has beyond its annotation.

    pydantic would drop a subclass's fields and a TypedDict's other keys without a word. Here the contract decides.
    """
    if type(part) in (list, tuple):
        return type(part)(map(_keeping_extras, part))
    if not isinstance(part, dict):
        return part
    if not _is_node(part):
        return {key: _keeping_extras(value) for key, value in part.items()}
    node = {key: value if key in _DATA_KEYS else _keeping_extras(value) for key, value in part.items()}
    if node["type"] in _WRITERS and "serialization" not in node:
        writer = partial(_WRITERS[node["type"]], part)
        node["serialization"] = core_schema.wrap_serializer_function_ser_schema(writer, info_arg=True)
    return node


def _write_model(node: Json, value: Any, write: Callable[[Any], Any], info: Any) -> Any:
    """Return a model unwritten. pydantic then writes it by its own class, which may be a subclass."""
    return value if isinstance(value, node["cls"]) else write(value)


def _write_dataclass(node: Json, value: Any, write: Callable[[Any], Any], info: Any) -> Any:
    """Write a dataclass, with the fields that a subclass adds."""
    written = write(value)
    if type(value) is node["cls"] or not isinstance(value, node["cls"]):
        return written
    added = {field.name for field in dataclasses.fields(value)} - {*node["fields"], *(info.exclude or ())}
    return written | {name: getattr(value, name) for name in sorted(added)}


def _write_typed_dict(node: Json, value: Any, write: Callable[[Any], Any], info: Any) -> Any:
    """Write a TypedDict, with the keys that it does not declare."""
    written = write(value)
    if not isinstance(value, dict):
        return written
    handled = {*node["fields"], *written, *(info.exclude or ())}
    return written | {key: part for key, part in value.items() if key not in handled}


def _write_iterable(node: Json, value: Any, write: Callable[[Any], Any], info: Any) -> Any:
    """Write a collection as an iterator, since only then does pydantic apply the rules for an `Iterable`'s items."""
    return write(iter(value) if isinstance(value, list | tuple | set | frozenset) else value)


_WRITERS = {
    "model": _write_model,
    "dataclass": _write_dataclass,
    "typed-dict": _write_typed_dict,
    "generator": _write_iterable,
}


class _SchemaGenerator(GenerateJsonSchema):
    """Generates schemas that claim only what is certain of the values that a type accepts and writes."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def field_is_required(self, field: Any, total: bool) -> bool:
        """Count a field with a default as required when it is written, since it is then always there."""
        if self.mode == "serialization" and field["type"] != "typed-dict-field":
            return not field.get("serialization_exclude") and not field.get("serialization_exclude_if")
        return super().field_is_required(field, total)

    def function_before_schema(self, schema: Any) -> Json:
        """Accept anything where a validator sees the value first."""
        return {} if self.mode == "validation" else super().function_before_schema(schema)

    def function_wrap_schema(self, schema: Any) -> Json:
        """Accept anything where a validator wraps the conversion."""
        return {} if self.mode == "validation" else super().function_wrap_schema(schema)

    def model_schema(self, schema: Any) -> Json:
        """Require no alias of a model that also accepts its fields by name."""
        found = super().model_schema(schema)
        config = schema["cls"].model_config
        if self.mode == "validation" and (config.get("populate_by_name") or config.get("validate_by_name")):
            aliases = {field.alias for field in schema["cls"].model_fields.values()}
            found["required"] = [name for name in found.get("required", ()) if name not in aliases]
        return found
