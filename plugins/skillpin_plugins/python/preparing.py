"""Makes the classes and aliases within a type ready for pydantic, which cannot resolve all of their names itself."""

import sys
import types
import typing
from typing import Any, get_args

import typing_extensions

from skillpin_plugins.python import hints
from skillpin_plugins.python.backends import backend
from skillpin_plugins.python.scopes import Scope, UnresolvedError


def prepare(hint: Any) -> list[str]:
    """Resolve the names in all classes and aliases within a type, and return why any could not be resolved."""
    unresolved: list[str] = []
    classes: dict[type, dict[str, Any]] = {}  # The types of each one's fields. Outer classes come first.
    seen: set[int] = set()
    parts = [hint]
    for part in parts:  # The list grows as the loop finds the types within.
        origin = hints.without_arguments(part)
        parts += get_args(part)
        if id(origin) in seen or getattr(origin, "__pydantic_complete__", False) is True:
            continue
        seen.add(id(origin))
        try:
            if hints.is_alias(origin):
                parts.append(hints.alias_value(origin))
            elif _has_annotated_fields(origin):
                fields = hints.field_hints(origin)
                unresolved += fields.unresolved
                classes[origin] = fields.types
                parts += fields.types.values()
            parts += map(_return_type, _serializers_of(origin))
        except UnresolvedError as error:
            unresolved.append(str(error))
    for part in parts:
        if hints.is_alias(part) and Scope.of(part).is_generated_alias(part):
            remedy = "inside a class or an alias it must be made by `type` or `TypeAliasType`"
            unresolved.append(f'"{part.__name__}" holds itself, so {remedy}')
    _complete(classes)
    return unresolved


def _has_annotated_fields(origin: Any) -> bool:
    if not isinstance(origin, type):
        return False
    return hints.has_fields(origin) or hints.is_model(origin) or issubclass(origin, tuple)


def _complete(classes: dict[type, dict[str, Any]]) -> None:
    """Have pydantic build each class, now that the names in its fields are defined."""
    for cls, fields in classes.items():
        if sys.version_info < (3, 12) and typing.is_typeddict(cls) and fields.keys() == cls.__annotations__.keys():
            _add_accepted_copy(cls, fields)
    inner_first = reversed(classes)
    # Generic ones first: pydantic forgets the arguments of one that is not complete when another class takes it in.
    for cls in sorted(inner_first, key=lambda cls: not getattr(cls, "__parameters__", ())):
        backend().complete(cls)


def _serializers_of(part: Any) -> list[Any]:
    """Return the functions whose return annotations pydantic reads for a class, or for a serializer in `Annotated`."""
    if type(part).__name__ in ("PlainSerializer", "WrapSerializer"):
        return [part.func]
    decorators = getattr(part, "__pydantic_decorators__", None)
    groups = [getattr(decorators, name, {}) for name in ("computed_fields", "field_serializers", "model_serializers")]
    return [decorator.func for group in groups for decorator in group.values()]


def _return_type(function: Any) -> Any:
    scope = Scope.of(function)
    annotations = scope.read(lambda: getattr(function, "__annotations__", {}))
    return scope.evaluate(annotations.get("return", Any))


def _add_accepted_copy(typed_dict: Any, fields: dict[str, Any]) -> None:
    """Make a `typing.TypedDict` give pydantic a copy of itself that is based on `typing_extensions.TypedDict`.

    Before Python 3.12, pydantic accepts only the second.
    """
    if "__get_pydantic_core_schema__" in vars(typed_dict):
        return
    parameters = getattr(typed_dict, "__parameters__", ())
    bases: tuple[Any, ...] = (typing_extensions.TypedDict,)
    if parameters:
        bases += (typing.Generic[parameters],)  # type: ignore[index]
    body = {
        name: value
        for name, value in vars(typed_dict).items()
        if name.startswith("__pydantic") or not name.startswith("__")
    }
    body |= {"__annotations__": fields, "__module__": typed_dict.__module__}
    copy: Any = types.new_class(typed_dict.__name__, bases, exec_body=lambda namespace: namespace.update(body))
    copy.__required_keys__ = frozenset(name for name in fields if hints.is_required_key(typed_dict, name, fields[name]))
    copy.__optional_keys__ = frozenset(fields) - copy.__required_keys__

    def schema_of_copy(_: type, source: Any, handler: Any) -> Any:
        arguments = get_args(source)
        return handler.generate_schema(copy[arguments] if arguments else copy)

    typed_dict.__get_pydantic_core_schema__ = classmethod(schema_of_copy)
