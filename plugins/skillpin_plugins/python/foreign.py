"""Carries foreign values, those that JSON cannot hold, through a conversion to JSON.

The core drops such a value if it is no output, and otherwise reports its type and its place. So each one becomes a
marker in the JSON, and afterwards an empty object of a class with the same name.
"""

import json
from typing import Any

_MARKER_KEY = "\0foreign"


class ForeignMarker:
    """A `fallback` for a conversion to JSON, which replaces each foreign value by a marker."""

    def __init__(self) -> None:
        self.was_used = False

    def __call__(self, value: object) -> dict[str, str]:
        self.was_used = True
        return {_MARKER_KEY: type(value).__name__}


def restore_foreign(data: Any) -> Any:
    """Return a copy of JSON data with a placeholder object for each marker."""
    return json.loads(json.dumps(data), object_hook=_restore_object)


def _restore_object(fields: dict[str, Any]) -> Any:
    if _MARKER_KEY not in fields:
        return fields
    placeholder_class = type(fields[_MARKER_KEY], (), {})
    return placeholder_class()
