"""Keeps a cached result from outliving a default that the contract does not state.

A default that is computed at import is hashed, and the cache's key has that hash. One that a factory makes for each
call is not known beforehand, so a result that may rest on it is not cached.
"""

import dataclasses
import hashlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, get_args

from skillpin_plugins.python import hints
from skillpin_plugins.python.backends import is_field
from skillpin_plugins.python.conversion import field_values
from skillpin_plugins.python.description import DefaultsDescription, FunctionDescription
from skillpin_plugins.python.scopes import UnresolvedError

__tracebackhide__ = True

Json = dict[str, Any]
Call = Callable[[Json, Any], Any]

_EMPTY_VALUES = (list, dict, set, frozenset, tuple, str, bytes, int, float, bool)
_OF_THIS_IMPORT = re.compile(r" at 0x[0-9a-fA-F]+|\b_pack_\w+")  # An address, or the private name of a snapshot.


def describe(default: Any, hint: Any) -> DefaultsDescription:
    """Describe the defaults of a parameter, given what stands after its `=` and its type."""
    own = _declarations(default, hint)
    within = list(_fields_within(hint))
    of_fields = [(name, _values(declarations)) for name, declarations in within]
    return DefaultsDescription(
        own=_hash(_values(own)),
        of_fields=_hash(of_fields) if within else None,
        varies=_varies(own),
        varying_fields=[name for name, declarations in within if _varies(declarations)],
    )


def hashes_of(function: FunctionDescription, stated: Json) -> dict[str, str]:
    """Return `Implementation.computed_defaults`. `stated` are the defaults of the contract."""
    hashes = {}
    for name, parameter in function["parameters"].items():
        defaults = parameter["defaults"]
        if "default" in parameter and name not in stated:
            hashes[name] = defaults["own"]
        if defaults["of_fields"]:
            hashes[f"the fields of {name}"] = defaults["of_fields"]
    return hashes


def uncached_where_made(call: Call, function: FunctionDescription) -> Call:
    """Return a call that keeps its result out of the cache if it leaves a value to a factory that may vary."""
    parameters = function["parameters"]
    made = [{name, *each["aliases"]} for name, each in parameters.items() if each["defaults"]["varies"]]
    made_fields = [
        (input_name, set(each["defaults"]["varying_fields"]))
        for name, each in parameters.items()
        if each["defaults"]["varying_fields"]
        for input_name in (name, *each["aliases"])
    ]
    if not made and not made_fields:
        return call

    def may_use_factory(inputs: Json) -> bool:
        is_left_out = any(names.isdisjoint(inputs) for names in made)
        return is_left_out or any(_lacks_any(inputs.get(name), fields) for name, fields in made_fields)

    return uncached(call, may_use_factory)


def uncached(call: Call, when: Callable[[Json], bool]) -> Call:
    """Return a call that keeps its result out of the cache, for the inputs that `when` picks."""

    def call_plain(inputs: Json, attempt: Any) -> Any:
        if when(inputs):
            attempt.exclude_from_cache()
        return call(inputs, attempt)

    async def call_async(inputs: Json, attempt: Any) -> Any:
        return await call_plain(inputs, attempt)

    return call_async if inspect.iscoroutinefunction(call) else call_plain


def _lacks_any(value: Any, fields: set[str]) -> bool:
    """Return whether some object within a JSON value lacks one of the fields. It may be of another class."""
    parts = [value]
    for part in parts:  # It grows with what each holds.
        if isinstance(part, dict):
            if not fields <= part.keys():
                return True
            parts += part.values()
        elif isinstance(part, list):
            parts += part
    return False


def _fields_within(hint: Any) -> Iterator[tuple[str, list[Any]]]:
    """Yield the name and the `_declarations` of each field of each class within a type."""
    seen: set[int] = set()
    parts = [hint]
    for part in parts:  # It grows as the loop finds the types within.
        parts += get_args(part)
        origin = hints.without_arguments(part)
        if id(origin) in seen:
            continue
        seen.add(id(origin))
        if hints.is_alias(origin):
            with suppress(UnresolvedError):
                parts.append(hints.alias_value(origin))
        elif isinstance(origin, type):
            for name, field_type, default in _fields_of(origin):
                parts.append(field_type)
                yield name, _declarations(default, field_type)


def _fields_of(cls: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name and the type of each field of a class, with its default or the object that holds that."""
    if any(base.__module__.startswith("pydantic") for base in cls.__mro__) and hints.is_model(cls):
        is_version_2 = hasattr(cls, "model_fields")
        for name, field in (cls.model_fields if is_version_2 else cls.__fields__).items():
            yield name, field.annotation, field if is_version_2 else field.field_info
    elif hints.has_fields(cls) or hasattr(cls, "_field_defaults"):
        defaults = getattr(cls, "__dataclass_fields__", None) or getattr(cls, "_field_defaults", {})
        for name, field_type in hints.field_hints(cls).types.items():
            yield name, field_type, defaults.get(name)


def _declarations(default: Any, hint: Any) -> list[Any]:
    """Return all that may give a parameter or a field its default: a plain value, and objects that `_is_holder`."""
    marks = getattr(hints.without_qualifiers(hint), "__metadata__", ())
    within = [default.default] if isinstance(default, dataclasses.Field) and is_field(default.default) else []
    return [*filter(is_field, marks), *(within or [default])]


def _is_holder(declaration: Any) -> bool:
    return is_field(declaration) or isinstance(declaration, dataclasses.Field)


def _values(declarations: list[Any]) -> list[Any]:
    return [each.default if _is_holder(each) else each for each in declarations]


def _varies(declarations: list[Any], classes: tuple[Any, ...] = ()) -> bool:
    """Return whether they have a factory that may make another value next time. `classes` are being looked into."""
    for factory in (each.default_factory for each in declarations if _is_holder(each)):
        if factory in (None, dataclasses.MISSING, *_EMPTY_VALUES, *classes) or _is_literal(factory):
            continue
        if not hints.has_fields(factory):
            return True
        if any(_varies(of_field, (*classes, factory)) for _, of_field in _fields_within(factory)):
            return True
    return False


def _is_literal(factory: Any) -> bool:
    """Return whether it is a function that names nothing, such as `lambda: ["a"]`."""
    if not inspect.isfunction(factory) or factory.__defaults__ or factory.__kwdefaults__:
        return False
    code = factory.__code__
    return not (code.co_names or code.co_freevars or any(map(inspect.iscode, code.co_consts)))


def _hash(value: Any) -> str:
    return hashlib.sha256(ascii(_comparable(value, {})).encode()).hexdigest()


def _comparable(value: Any, seen: dict[int, Any]) -> Any:
    """Return a value in a form that is the same in every process: with no address, and with its sets in order.

    `seen` has the containers so far, by id. One that comes again, as in a ring, is not gone through twice.
    """
    if isinstance(value, str | bytes):
        return value
    if id(value) in seen:
        return ["seen", list(seen).index(id(value))]
    with suppress(Exception):  # Any object may be a default, and its skill must load all the same.
        parts = field_values(value) if hints.has_fields(type(value)) else value
        if isinstance(parts, Mapping):
            parts = list(parts.items())
        if isinstance(parts, set | frozenset):
            return sorted((_comparable(part, {}) for part in parts), key=ascii)
        if isinstance(parts, list | tuple):
            seen[id(value)] = value
            return [_comparable(part, seen) for part in parts]
    with suppress(Exception):
        return [_OF_THIS_IMPORT.sub("", repr(value))]
    return [type(value).__name__]
