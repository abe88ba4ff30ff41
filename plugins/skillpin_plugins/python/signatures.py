"""Finds the signature of anything callable, behind decorators and partials, and where its annotations were written."""

import dataclasses
import dis
import functools
import inspect
from typing import Any

from skillpin_plugins.python import scopes
from skillpin_plugins.python.scopes import Scope


def layers(function: Any) -> list[Any]:
    """Return a callable and what it wraps, from the outside in. The last is what the author wrote."""
    found = [function]
    while True:
        inner = _wrapped_by(found[-1])
        if inner is None or any(inner is layer for layer in found):
            return found
        found.append(inner)


def _wrapped_by(function: Any) -> Any:
    if isinstance(function, functools.partial):
        return function.func
    if inspect.ismethod(function):
        return function.__func__
    if isinstance(function, type):
        return None
    if hasattr(function, "__wrapped__"):
        return function.__wrapped__
    call = type(function).__call__
    if inspect.isfunction(call) or hasattr(call, "__wrapped__"):
        return call
    return None


def scope_of(function: Any, parameter: str | None = None) -> Scope:
    """Return the scope of a parameter's annotation, or of the result's."""
    innermost = layers(function)[-1]
    if not isinstance(innermost, type):
        return Scope.of(innermost)
    if dataclasses.is_dataclass(innermost) and parameter:  # Its __init__ is made from fields, which may be inherited.
        for base in innermost.__mro__:
            if parameter in scopes.own_annotations(base, Scope.of(base)):
                return Scope.of(base)
    constructor = layers(inspect.getattr_static(innermost, "__init__"))[-1]
    if inspect.isfunction(constructor) and not _is_pydantic_class(innermost):
        return Scope.of(constructor)
    return Scope.of(innermost)


def signature_of(function: Any) -> inspect.Signature:
    """Return the signature of the wrapped function, unless a decorator takes other parameters than it passes on."""

    def read(**options: Any) -> inspect.Signature:
        reader = functools.partial(inspect.signature, function, **options)
        return scopes.read_lazy_annotations(reader, "annotation_format", scope_of(function))

    inner = read()
    if not (inspect.isfunction(function) and hasattr(function, "__wrapped__")):
        return inner
    outer = read(follow_wrapped=False)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in outer.parameters.values()):
        return inner
    return inner.replace(parameters=[inner.parameters.get(name, own) for name, own in outer.parameters.items()])


def validates_itself(function: Any) -> bool:
    """Return whether pydantic converts the arguments of each call, as it does under `validate_call`."""
    return any(hasattr(layer, "raw_function") or _is_pydantic_class(layer) for layer in layers(function))


def _is_pydantic_class(value: Any) -> bool:
    return isinstance(value, type) and hasattr(value, "__pydantic_validator__")


def may_inject(function: Any) -> bool:
    """Return whether a decorator may pass arguments of its own, unlike one that only passes on what it gets."""
    if not hasattr(function, "__wrapped__"):
        return False
    if inspect.isfunction(function) and any(map(_may_add_argument, dis.get_instructions(function))):
        return True
    return may_inject(function.__wrapped__)


def _may_add_argument(instruction: dis.Instruction) -> bool:
    """Return whether a bytecode instruction may put something into `*args` or `**kwargs`."""
    operation = instruction.opname
    builds_list = operation == "LIST_EXTEND"
    builds_dict = operation == "BUILD_CONST_KEY_MAP" or (operation == "BUILD_MAP" and bool(instruction.arg))
    changes_dict = operation == "STORE_SUBSCR" or instruction.argval in ("setdefault", "update")
    return builds_list or builds_dict or changes_dict
