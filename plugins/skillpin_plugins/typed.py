"""Values as people type them."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import skillpin


def convert(text: str, accepts: Callable[[Any], bool]) -> Any:
    """What `text` spells as JSON or else as YAML, if that fits. If nothing fits, what best shows why."""
    spelt = text
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_constant=int)  # int("NaN") raises: JSON has no such value.
        spelt = text if isinstance(value, str) else value
    with suppress(skillpin.CheckError, ValueError):
        for value in (spelt, text):
            if accepts(value):
                return value
        if text.strip() and accepts(value := skillpin.load_yaml(text.encode(), "-i")):
            return value
    return spelt


def fits(schema: Any, value: Any) -> bool:
    return skillpin.compile_schema(schema).is_valid(value)
