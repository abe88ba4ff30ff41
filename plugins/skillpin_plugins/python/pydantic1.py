"""Conversions for an isolated pack that needs pydantic 1. It has the same names as `pydantic2`.

The schemas of pydantic 1 do not say what may be null, so types go unchecked. Its annotations say nothing of how to
write a value.
"""

import copy
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Annotated, Any, get_args, get_origin

import pydantic

from skillpin_plugins.python.backends import FieldSettings, is_field


class Adapter:
    """Converts the values of one type."""

    has_own_rules = False

    def __init__(self, hint: Any) -> None:
        self._hint = hint

    @cached_property
    def _model(self) -> Any:
        return pydantic.create_model("Input", __root__=(self._hint, ...))

    def schema(self, mode: Any) -> dict[str, Any]:
        """Return a schema that accepts anything. Raises if pydantic does not know the type."""
        _ = self._model
        return {}

    def parse(self, value: Any) -> Any:
        """Convert a JSON value. Raises `ValueError`."""
        return self._model(__root__=value).__root__

    def is_stable(self, value: Any) -> bool:
        """Return whether a value that was converted stays the same if it is converted again."""
        try:
            return bool(self.parse(value) == value)
        except ValueError:
            return False

    def write(self, value: Any) -> Any:
        """Write a value as JSON data. Raises `ValueError`."""
        return as_json(value, None)


def complete(cls: Any) -> None:
    """Resolve the forward references of a model."""
    with suppress(AttributeError, NameError):
        cls.update_forward_refs()


def read_field(hint: Any, default: Any, field: Any) -> FieldSettings:
    """Read the `Field` of a parameter."""
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    constraints = {name: getattr(field, name) for name in field.get_constraints()}
    if constraints:
        hint = Annotated[hint, type(field)(**constraints)]
    aliases = (field.alias,) if field.alias else ()
    if field.default_factory:
        return FieldSettings(hint, inspect.Parameter.empty, lambda _: field.default_factory(), aliases)
    value = field.default if is_field(default) or default is inspect.Parameter.empty else default
    if value is ... or type(value).__name__ == "UndefinedType":
        return FieldSettings(hint, inspect.Parameter.empty, None, aliases)
    return FieldSettings(hint, value, lambda _: copy.deepcopy(value), aliases)


def as_json(value: Any, fallback: Callable[[Any], Any] | None) -> Any:
    """Convert a value that has no annotation to JSON data. Raises `ValueError`."""
    encoder = import_module("pydantic.json").pydantic_encoder

    def encode(part: Any) -> Any:
        try:
            if isinstance(part, pydantic.BaseModel):
                return part.dict(by_alias=True)
            return encoder(part)
        except TypeError as error:
            if fallback:
                return fallback(part)
            raise ValueError(error) from None

    return json.loads(json.dumps(value, default=encode))
