"""Finds the signature of anything callable, behind decorators and partials, and where its annotations were written."""

import dataclasses
import dis
import functools
import inspect
from typing import Any

from skillpin_plugins.python import scopes
from skillpin_plugins.python.scopes import Scope


def layers(function: Any) -> list[Any]:
    """A callable and what it wraps, from the outside in. The last is the function or class that the author wrote."""
    found = [function]
    while (inner := _wrapped_by(found[-1])) is not None and not any(inner is layer for layer in found):
        found.append(inner)
    return found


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
    return call if inspect.isfunction(call) or hasattr(call, "__wrapped__") else None


def scope_of(function: Any, parameter: str | None = None) -> Scope:
    """The scope of a parameter's annotation, or of the result's."""
    written = layers(function)[-1]
    if not isinstance(written, type):
        return Scope.of(written)
    if dataclasses.is_dataclass(written) and parameter:  # Its __init__ is made from fields, which may be inherited.
        for base in written.__mro__:
            if parameter in scopes.own_annotations(base, Scope.of(base)):
                return Scope.of(base)
    constructor = layers(inspect.getattr_static(written, "__init__"))[-1]
    return Scope.of(constructor if inspect.isfunction(constructor) and not _is_pydantic(written) else written)


def signature_of(function: Any) -> inspect.Signature:
    """The signature of the wrapped function, unless a decorator takes other parameters than it passes on."""

    def read(**options: Any) -> inspect.Signature:
        reader = functools.partial(inspect.signature, function, **options)
        return scopes.read_lazy(reader, "annotation_format", scope_of(function))

    inner = read()
    if not (inspect.isfunction(function) and hasattr(function, "__wrapped__")):
        return inner
    outer = read(follow_wrapped=False)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in outer.parameters.values()):
        return inner
    return inner.replace(parameters=[inner.parameters.get(name, own) for name, own in outer.parameters.items()])


def validates_itself(function: Any) -> bool:
    """Whether pydantic converts the arguments of each call, as it does under `validate_call`."""
    return any(hasattr(layer, "raw_function") or _is_pydantic(layer) for layer in layers(function))


def _is_pydantic(kind: Any) -> bool:
    return isinstance(kind, type) and hasattr(kind, "__pydantic_validator__")


def may_inject(function: Any) -> bool:
    """Whether a decorator may pass arguments of its own, unlike one that only passes on what it gets."""
    if not hasattr(function, "__wrapped__"):
        return False
    if inspect.isfunction(function):
        for step in dis.get_instructions(function):
            builds_list = step.opname == "LIST_EXTEND"
            builds_dict = step.opname == "BUILD_CONST_KEY_MAP" or (step.opname == "BUILD_MAP" and step.arg)
            changes_dict = step.opname == "STORE_SUBSCR" or step.argval in ("setdefault", "update")
            if builds_list or builds_dict or changes_dict:
                return True
    return may_inject(function.__wrapped__)
