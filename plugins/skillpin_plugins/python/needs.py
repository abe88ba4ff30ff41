"""Recognises the parameters that no input fills: those that get the pack's config, or a resource."""

import ast
import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from skillpin_plugins.python import hints, signatures
from skillpin_plugins.python.hints import Hint
from skillpin_plugins.python.scopes import Scope, UnresolvedError

ResourceScope = Literal["pack", "step"]


class Need(NamedTuple):
    """What such a parameter gets.

    Attributes:
        source: A subclass of `skillpin.Config`, or the function of a resource.
        scope: The scope of the resource, or None for config.
    """

    source: Any
    scope: ResourceScope | None


def need_of(hint: Hint, annotation: Any, function: Any, parameter: str) -> Need | None:
    """Return what a function's parameter with this annotation needs, or None if it is an input."""
    metadata = _metadata(hint.type)
    if hint.unresolved:
        metadata = _written_metadata(annotation, signatures.scope_of(function, parameter))
    for value in metadata:
        if resource_scope := getattr(value, "__dict__", {}).get("__skillpin_resource__"):
            return Need(value, resource_scope)
    for alternative in hints.alternatives(hint.type):
        if is_config(alternative):
            return Need(alternative, None)
    return None


def unmarked_resource(hint: Hint) -> str | None:
    """Return the name of a function in `Annotated` that seems meant as a resource, and lacks the decorator.

    A function that takes a value, as a validator or a reducer does, is there for another library.
    """
    for value in _metadata(hint.type):
        function = inspect.unwrap(value) if callable(value) and not isinstance(value, type) else None
        if not inspect.isfunction(function):
            continue
        yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if yields or not any(
            _takes_a_value(function, each) for each in inspect.signature(function).parameters.values()
        ):
            return function.__name__
    return None


def _takes_a_value(function: Any, parameter: inspect.Parameter) -> bool:
    """Return whether the parameter has no default, and gets neither config nor a resource."""
    if parameter.default is not parameter.empty:
        return False
    try:
        hint = Hint(signatures.scope_of(function, parameter.name).evaluate(parameter.annotation))
    except UnresolvedError:
        return True
    return not need_of(hint, parameter.annotation, function, parameter.name)


def is_config(value: Any) -> bool:
    """Return whether it is a subclass of `skillpin.Config`, without importing that."""
    return isinstance(value, type) and any(base.__module__ == "skillpin.config" for base in value.__mro__[1:])


def _metadata(hint: Any) -> Iterator[Any]:
    """Yield what `Annotated` adds to a type, also behind an alias or beside `None`."""
    if get_origin(hint) is Annotated:
        yield from get_args(hint)[1:]
    elif hints.is_alias(hint):
        with suppress(UnresolvedError, RecursionError):
            yield from _metadata(hints.alias_value(hint))
    elif type(None) in get_args(hint) and type(None) in hints.alternatives(hint):
        for member in get_args(hint):
            yield from _metadata(member)


def _written_metadata(annotation: Any, scope: Scope) -> Iterator[Any]:
    """Yield the same from an annotation whose type cannot be evaluated. A resource's type is never used."""
    written = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(written, str):
        yield from _metadata(written)
        return
    with suppress(SyntaxError):
        match ast.parse(written, mode="eval").body:
            case ast.Subscript(value=generic, slice=ast.Tuple(elts=[_, *metadata])):
                for node in metadata if ast.unparse(generic).endswith("Annotated") else ():
                    with suppress(UnresolvedError):
                        yield scope.evaluate(ast.unparse(node))
