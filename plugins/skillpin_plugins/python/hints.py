"""Type annotations: evaluating them, their JSON Schema, and turning JSON into them. pydantic does the work."""

import dataclasses
import sys
import types
import typing
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typing_extensions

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
    if type(annotation) is type:
        return annotation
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
    return typing_extensions.is_typeddict(kind) or dataclasses.is_dataclass(kind) or _is_model(kind)


def _is_model(kind: type) -> bool:
    return hasattr(kind, "model_fields") or hasattr(kind, "__fields__")


def is_mapping(hint: Any) -> bool:
    kind = get_origin(hint) or hint
    return isinstance(kind, type) and issubclass(kind, Mapping)


def schema_of(hint: Any, mode: Literal["validation", "serialization"]) -> Json:
    """Raises if no JSON value can be one."""
    if isinstance(hint, type) and hint in _SIMPLE:
        return {"type": _SIMPLE[hint]}
    return {} if hint is Any else dict(_pydantic(hint).schema_of(hint, mode))


def converter(hint: Any) -> Callable[[Any], Any]:
    """A function from a JSON value to the annotated type, which raises `ValueError`."""
    parse: Callable[[Any], Any] | None = None

    def convert(value: Any) -> Any:
        nonlocal parse
        if type(value) is hint:
            return value
        parse = parse or _pydantic(hint).parser(hint)
        return parse(value)

    return convert


def as_json(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    """Raises `ValueError` for a part that has no JSON form, unless `fallback` gives it one."""
    return _pydantic(None).as_json(value, fallback)


def _pydantic(hint: Any) -> Any:
    """The module for the pydantic that is installed, made ready for `hint`."""
    from pydantic import VERSION

    _prepare(hint, set())
    return import_module(f"{__package__}.pydantic{VERSION[0]}")


def _prepare(hint: Any, seen: set[type]) -> None:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so each one is told to use a twin that it accepts."""
    for argument in get_args(hint):
        _prepare(argument, seen)
    kind = get_origin(hint) or hint
    if sys.version_info >= (3, 12) or not has_fields(kind) or _is_model(kind) or kind in seen:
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
