"""Conversions for an isolated pack that needs pydantic 1.

Its schemas do not say what may be null, so types go unchecked.
"""

import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import pydantic

_encode = import_module("pydantic.json").pydantic_encoder


def schema_of(hint: Any, mode: Any) -> dict[str, Any]:
    return {}


def parser(hint: Any) -> Callable[[Any], Any]:
    return partial(pydantic.parse_obj_as, hint)


def as_json(value: Any, fallback: Callable[[Any], Any] | None) -> Any:
    def encode(part: Any) -> Any:
        try:
            return part.dict(by_alias=True) if isinstance(part, pydantic.BaseModel) else _encode(part)
        except TypeError as error:
            if fallback:
                return fallback(part)
            raise ValueError(error) from None

    return json.loads(json.dumps(value, default=encode))
