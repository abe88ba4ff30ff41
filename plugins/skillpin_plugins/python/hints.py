"""Answers questions about type hints, without importing pydantic."""

import dataclasses
import sys
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import typing_extensions

from skillpin_plugins.python.scopes import Scope, UnresolvedError, own_annotations


class Hint(NamedTuple):
    """An annotation that has been evaluated.

    Attributes:
        type: The type that it means. It is `Any` if there is no annotation, or if it cannot be evaluated.
        unresolved: Why it cannot be evaluated.
        is_lenient: Whether a possible mismatch with the contract is only a warning. That holds where the type is
            stated in a way that plain Python never reads, since a function that works may well disagree with it.
    """

    type: Any
    unresolved: str | None = None
    is_lenient: bool = False


class FieldHints(NamedTuple):
    """The types of a class's fields by name, and one reason for each annotation that could not be evaluated."""

    types: dict[str, Any]
    unresolved: list[str]


def without_arguments(hint: Any) -> Any:
    """Return `list` for `list[int]`, and any type without arguments as it is."""
    return get_origin(hint) or hint


def alternatives(hint: Any) -> list[Any]:
    """Return the members of a union, or the one type, without `Annotated` and aliases."""
    if get_origin(hint) is Annotated:
        return alternatives(get_args(hint)[0])
    if is_alias(hint):
        with suppress(UnresolvedError, RecursionError):
            return alternatives(alias_value(hint))
    if get_origin(hint) in (Union, types.UnionType):
        return [member for argument in get_args(hint) for member in alternatives(argument)]
    return [hint]


def is_alias(hint: Any) -> bool:
    """Return whether it is a `TypeAliasType`, from `typing` or from `typing_extensions`."""
    return type(hint).__name__ == "TypeAliasType"


def alias_value(alias: Any) -> Any:
    """Return the type that an alias stands for. Raises `UnresolvedError`."""
    scope = Scope.of(alias)
    return scope.evaluate(scope.read(lambda: alias.__value__))


def has_fields(hint: Any) -> bool:
    """Return whether it is a TypedDict, a dataclass or a pydantic model other than a root model."""
    cls = without_arguments(hint)
    if not isinstance(cls, type) or getattr(cls, "__pydantic_root_model__", False):
        return False
    return typing_extensions.is_typeddict(cls) or dataclasses.is_dataclass(cls) or is_model(cls)


def is_model(cls: type) -> bool:
    """Return whether it is a model of pydantic 1 or 2."""
    return hasattr(cls, "model_fields") or hasattr(cls, "__fields__")


def is_mapping(hint: Any) -> bool:
    """Return whether it is a `dict` or another mapping."""
    cls = without_arguments(hint)
    return isinstance(cls, type) and issubclass(cls, Mapping)


def field_hints(cls: type) -> FieldHints:
    """Evaluate the annotations of a class's fields, each in the module where it was written."""
    fields = FieldHints({}, [])
    for base in reversed(cls.__mro__):
        if base.__module__.partition(".")[0] in ("builtins", "typing", "pydantic"):
            continue
        base_scope = Scope.of(base)
        for name, annotation in own_annotations(base, base_scope).items():
            # A TypedDict does not keep its bases, but each annotation that it inherits knows its module.
            module = sys.modules.get(getattr(annotation, "__forward_module__", None) or base.__module__)
            scope = base_scope
            if module and module.__name__ != base.__module__:
                scope = Scope(vars(module))
            try:
                fields.types[name] = scope.evaluate_field(annotation)
            except UnresolvedError as error:
                fields.unresolved.append(f"in {base.__name__}.{name}, {error}")
    return fields


def is_required_key(typed_dict: Any, name: str, hint: Any) -> bool:
    """Return whether a TypedDict must have a key. The class itself cannot see a `NotRequired` inside a string."""
    while get_origin(hint) in (Annotated, typing_extensions.ReadOnly):
        hint = get_args(hint)[0]
    if get_origin(hint) in (typing.Required, typing.NotRequired):
        return get_origin(hint) is typing.Required
    return name in typed_dict.__required_keys__


def without_qualifiers(hint: Any) -> Any:
    """Return the type of a TypedDict's key, without `Required`, `NotRequired` and `ReadOnly`."""
    if get_origin(hint) is Annotated:
        inner, *metadata = get_args(hint)
        return Annotated[without_qualifiers(inner), *metadata]
    if get_origin(hint) in (typing.Required, typing.NotRequired, typing_extensions.ReadOnly):
        return without_qualifiers(get_args(hint)[0])
    return hint
