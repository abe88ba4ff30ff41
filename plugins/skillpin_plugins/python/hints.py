"""Type annotations: evaluating them, their JSON Schema, and turning JSON into them. pydantic does the work."""

import dataclasses
import json
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema

Json = dict[str, Any]

_SIMPLE = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


def evaluate(annotation: Any, namespace: dict[str, Any]) -> Any:
    """Raises if it names something that exists only for type checkers."""
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    # Without a `localns`, typing reuses what a forward reference meant in another version of the pack.
    return typing.get_type_hints(holder, namespace, {}, include_extras=True)["it"]


def alternatives(hint: Any) -> list[Any]:
    """The members of a union, or the one type, without `Annotated` and aliases."""
    if get_origin(hint) is Annotated:
        return alternatives(get_args(hint)[0])
    if type(hint).__name__ == "TypeAliasType":
        return alternatives(hint.__value__)
    if get_origin(hint) in (Union, types.UnionType):
        return [member for each in get_args(hint) for member in alternatives(each)]
    return [hint]


def has_fields(hint: Any) -> bool:
    """Whether it is a TypedDict, a dataclass or a pydantic model."""
    kind = get_origin(hint) or hint
    if not isinstance(kind, type) or getattr(kind, "__pydantic_root_model__", False):
        return False
    return typing_extensions.is_typeddict(kind) or dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields")


def is_mapping(hint: Any) -> bool:
    kind = get_origin(hint) or hint
    return isinstance(kind, type) and issubclass(kind, Mapping)


def schema_of(hint: Any, mode: Literal["validation", "serialization"]) -> Json:
    """Raises if no JSON value can be one."""
    if isinstance(hint, type) and hint in _SIMPLE:
        return {"type": _SIMPLE[hint]}
    return {} if hint is Any else _adapter(hint).json_schema(mode=mode, schema_generator=_AsItBehaves)


def converter(hint: Any) -> Callable[[Any], Any]:
    """A function from a JSON value to the annotated type, which raises `pydantic.ValidationError`."""
    adapter: pydantic.TypeAdapter[Any] | None = None

    def convert(value: Any) -> Any:
        nonlocal adapter
        if type(value) is hint:
            return value
        adapter = adapter or _adapter(hint)
        # As JSON, so that even a strict model takes a date from its text.
        return adapter.validate_json(json.dumps(value))

    return convert


def as_json(value: Any) -> Any:
    """Raises `ValueError` if it has no JSON form."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, by_alias=True)


def _adapter(hint: Any) -> pydantic.TypeAdapter[Any]:
    _prepare(hint, set())
    return pydantic.TypeAdapter(hint)


def _prepare(hint: Any, seen: set[type]) -> None:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so each one is told to use a twin that it accepts."""
    for argument in get_args(hint):
        _prepare(argument, seen)
    kind = get_origin(hint) or hint
    if sys.version_info >= (3, 12) or not has_fields(kind) or hasattr(kind, "model_fields") or kind in seen:
        return
    seen.add(kind)
    fields = typing.get_type_hints(kind, vars(sys.modules[kind.__module__]), {}, include_extras=True)
    for field in fields.values():
        _prepare(field, seen)
    if typing.is_typeddict(kind) and "__get_pydantic_core_schema__" not in vars(kind):
        marks = (typing.Required, typing.NotRequired)
        marked = {
            name: field if get_origin(field) in marks else marks[name in kind.__optional_keys__][field]
            for name, field in fields.items()
        }
        twin = typing_extensions.TypedDict(kind.__name__, marked)  # type: ignore[misc]
        kind.__get_pydantic_core_schema__ = classmethod(lambda _, source, handler: handler.generate_schema(twin))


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
