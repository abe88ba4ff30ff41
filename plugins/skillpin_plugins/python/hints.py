"""A type annotation, read once: its JSON Schema, and its values from and to JSON. pydantic does the work."""

import dataclasses
import sys
import types
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typing_extensions

from skillpin_plugins.python.scopes import Scope, UnresolvedError, own_annotations

Json = dict[str, Any]
Mode = Literal["validation", "serialization"]

_SIMPLE = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


class Annotation:
    """What one annotation says. The definition check reads `schema`, and a call converts by the same adapter.

    Attributes:
        hint: The evaluated type. It is `Any` if there is none, or if it cannot be evaluated.
        schema: The JSON Schema of its values in `mode`, or None if no JSON value can be one.
        unresolved: Why it, or a field of a class in it, cannot be evaluated.
    """

    def __init__(self, hint: Any, mode: Mode, unresolved: str | None = None) -> None:
        self.hint = hint
        self.unresolved = unresolved
        self.schema: Json | None = {}
        self.is_simple = hint is Any or (isinstance(hint, type) and hint in _SIMPLE)
        if self.is_simple:
            self.schema = {} if hint is Any else {"type": _SIMPLE[hint]}
            return
        causes = prepare(hint)
        try:
            self.schema = dict(self.adapter.schema(mode))
        except Exception:
            self.schema = None
            if causes or mode == "serialization":
                self.unresolved = causes[0] if causes else self._why_unwritable()

    def _why_unwritable(self) -> str | None:
        """Why pydantic cannot read the type's serializers. A class that it does not know is no obstacle to that."""
        try:
            _ = self.adapter.has_own_rules
        except Exception as error:
            return str(error).partition("\n")[0]
        return None

    @cached_property
    def adapter(self) -> Any:
        """An `Adapter` of `pydantic1` or `pydantic2`. A simple type rarely needs one, which saves the import."""
        return backend().Adapter(self.hint)

    def from_json(self, value: Any) -> Any:
        """Convert a JSON value to the type. Raises `ValueError`."""
        if self.hint is Any or self.schema is None or type(value) is self.hint:
            return value
        return self.adapter.parse(value)


def backend() -> Any:
    """The module for the pydantic that is installed."""
    from pydantic import VERSION

    return import_module(f"{__package__}.pydantic{VERSION[0]}")


def as_json(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    """Write a value that has no annotation.

    Raises `ValueError` for a part that has no JSON form, unless `fallback` gives it one.
    """
    try:
        return backend().as_json(value, fallback)
    except ValueError:
        if fallback is None:
            raise
        with suppress(RecursionError):  # pydantic does not ask the fallback about bytes.
            return backend().as_json(_without_binary(value, fallback), fallback)
        raise


def _without_binary(value: Any, fallback: Callable[[Any], Any]) -> Any:
    if is_binary(value):
        return fallback(bytes(value))
    if isinstance(value, list | tuple | set | frozenset):
        return [_without_binary(part, fallback) for part in value]
    if has_fields(type(value)):
        with suppress(ValueError):
            return backend().as_json(value, fallback)
    if isinstance(value, dict) or has_fields(type(value)):
        return {key: _without_binary(part, fallback) for key, part in field_values(value).items()}
    return value


def is_binary(value: Any) -> bool:
    """Whether it is bytes that are no UTF-8 text."""
    return isinstance(value, bytes | bytearray) and value.decode(errors="ignore").encode() != value


def field_values(value: Any) -> Json:
    """The fields of a dict, a dataclass or a pydantic model, as they are."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value)


def alternatives(hint: Any) -> list[Any]:
    """The members of a union, or the one type, without `Annotated` and aliases."""
    if get_origin(hint) is Annotated:
        return alternatives(get_args(hint)[0])
    if _is_alias(hint):
        with suppress(UnresolvedError, RecursionError):
            return alternatives(_value_of(hint))
    if get_origin(hint) in (Union, types.UnionType):
        return [member for each in get_args(hint) for member in alternatives(each)]
    return [hint]


def _is_alias(hint: Any) -> bool:
    return type(hint).__name__ == "TypeAliasType"


def _value_of(alias: Any) -> Any:
    scope = Scope.of(alias)
    return scope.evaluate(scope.read(lambda: alias.__value__))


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


def field_hints(kind: type, causes: list[str]) -> dict[str, Any]:
    """The types of a class's fields, each evaluated in its own module. Adds to `causes` why any is left out."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.partition(".")[0] in ("builtins", "typing", "pydantic"):
            continue
        scope = Scope.of(base)
        for name, annotation in own_annotations(base, scope).items():
            # A TypedDict has no bases, but what it inherits knows its module.
            home = sys.modules.get(getattr(annotation, "__forward_module__", None) or base.__module__)
            is_inherited = home and home.__name__ != base.__module__
            try:
                found[name] = (Scope(vars(home)) if is_inherited else scope).evaluate_field(annotation)
            except UnresolvedError as error:
                causes.append(f"in {base.__name__}.{name}, {error}")
    return found


def prepare(hint: Any) -> list[str]:
    """Make the classes and aliases within a type ready for pydantic. Gives the reasons why some may not be."""
    causes: list[str] = []
    classes: dict[type, dict[str, Any]] = {}
    seen: set[int] = set()
    pending = [hint]
    for part in pending:
        kind = get_origin(part) or part
        pending += get_args(part)
        if id(kind) in seen or getattr(kind, "__pydantic_complete__", False) is True:
            continue
        seen.add(id(kind))
        try:
            if _is_alias(kind):
                pending.append(_value_of(kind))
            elif isinstance(kind, type) and (has_fields(kind) or _is_model(kind) or issubclass(kind, tuple)):
                classes[kind] = field_hints(kind, causes)
                pending += classes[kind].values()
            pending += map(_result_of, _serializers_of(kind))
        except UnresolvedError as error:
            causes.append(str(error))
    causes += [
        f'"{alias.__name__}" holds itself, so inside a class or an alias it must be made by `type` or `TypeAliasType`'
        for alias in pending
        if _is_alias(alias) and Scope.of(alias).has_named(alias)
    ]
    for kind, fields in classes.items():
        if sys.version_info < (3, 12) and typing.is_typeddict(kind) and fields.keys() == kind.__annotations__.keys():
            _give_twin(kind, fields)
    inner_first = reversed(classes)
    # Generic ones first: pydantic forgets the arguments of one that is not complete when another class takes it in.
    for kind in sorted(inner_first, key=lambda each: not getattr(each, "__parameters__", ())):
        backend().complete(kind)
    return causes


def _serializers_of(part: Any) -> list[Any]:
    """The functions whose return annotations pydantic reads for a class, or for a serializer in `Annotated`."""
    if type(part).__name__ in ("PlainSerializer", "WrapSerializer"):
        return [part.func]
    decorators = getattr(part, "__pydantic_decorators__", None)
    groups = [getattr(decorators, name, {}) for name in ("computed_fields", "field_serializers", "model_serializers")]
    return [decorator.func for group in groups for decorator in group.values()]


def _result_of(function: Any) -> Any:
    scope = Scope.of(function)
    return scope.evaluate(scope.read(lambda: getattr(function, "__annotations__", {})).get("return", Any))


def _give_twin(kind: Any, fields: dict[str, Any]) -> None:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so tell this one to use a twin that it accepts."""
    if "__get_pydantic_core_schema__" in vars(kind):
        return
    parameters = getattr(kind, "__parameters__", ())
    bases: tuple[Any, ...] = (typing_extensions.TypedDict,)
    if parameters:
        bases += (typing.Generic[parameters],)  # type: ignore[index]
    body = {name: value for name, value in vars(kind).items() if name.startswith("__pydantic") or name[:2] != "__"}
    body |= {"__annotations__": fields, "__module__": kind.__module__}
    twin: Any = types.new_class(kind.__name__, bases, exec_body=lambda namespace: namespace.update(body))
    twin.__required_keys__ = frozenset(name for name in fields if is_required_key(kind, name, fields[name]))
    twin.__optional_keys__ = frozenset(fields) - twin.__required_keys__

    def use_twin(_: type, source: Any, handler: Any) -> Any:
        return handler.generate_schema(twin[get_args(source)] if get_args(source) else twin)

    kind.__get_pydantic_core_schema__ = classmethod(use_twin)


def is_required_key(kind: Any, name: str, hint: Any) -> bool:
    """Whether a TypedDict must have a key. The class itself cannot see a `NotRequired` inside a string."""
    while get_origin(hint) in (Annotated, typing_extensions.ReadOnly):
        hint = get_args(hint)[0]
    if get_origin(hint) in (typing.Required, typing.NotRequired):
        return get_origin(hint) is typing.Required
    return name in kind.__required_keys__


def without_qualifiers(hint: Any) -> Any:
    """The type of a TypedDict's key, without `Required`, `NotRequired` and `ReadOnly`."""
    if get_origin(hint) is Annotated:
        inner, *metadata = get_args(hint)
        return Annotated[without_qualifiers(inner), *metadata]
    if get_origin(hint) in (typing.Required, typing.NotRequired, typing_extensions.ReadOnly):
        return without_qualifiers(get_args(hint)[0])
    return hint


@dataclasses.dataclass(frozen=True)
class FieldFacts:
    """What a `pydantic.Field` says of a parameter.

    Attributes:
        hint: The parameter's type, with the field's constraints.
        default: The default, or `inspect.Parameter.empty` if there is none or a factory makes it.
        make_default: Gives a fresh default, from the arguments before this one. None if the parameter is required.
        aliases: Other names for the parameter.
    """

    hint: Any
    default: Any
    make_default: Callable[[Json], Any] | None
    aliases: tuple[str, ...]


def read_field(hint: Any, default: Any) -> FieldFacts | None:
    """Read the `pydantic.Field` that is a parameter's default or stands in its `Annotated`, if there is one."""
    metadata = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    fields = [each for each in (*metadata, default) if is_field(each)]
    if not fields:
        return None
    is_version_2 = hasattr(fields[-1], "is_required")  # pydantic 2 also ships version 1, as `pydantic.v1`.
    reader = backend() if is_version_2 else import_module(f"{__package__}.pydantic1")
    return typing.cast(FieldFacts, reader.read_field(hint, default, fields[-1]))


def is_field(value: Any) -> bool:
    """Whether it is what `pydantic.Field()` gives, without importing pydantic."""
    return any(kind.__name__ == "FieldInfo" and kind.__module__.startswith("pydantic") for kind in type(value).__mro__)
