"""Names the types of a description. A name depends on the whole description, and not on what is imported of it."""

import re
from contextlib import suppress
from typing import Any

from skillpin_plugins.http.openapi.description import Description, Pointer, UnsupportedError, pointer_of
from skillpin_plugins.http.openapi.operations import operations_of
from skillpin_plugins.sdk.remote.names import short_hash, valid_names

_COMPONENTS = ("components", "schemas")
_REQUEST_SUFFIX = " input"


class TypeNames:
    """Gives `simple-user` the name `SimpleUser`. If replies hold that type, its other side is `SimpleUserInput`."""

    def __init__(self, description: Description) -> None:
        responses = [operation.node.get("responses") for operation in operations_of(description)]
        self._in_replies = _reached_from(description, responses)
        components = description.section(*_COMPONENTS)
        in_replies = [name for name in components if (*_COMPONENTS, name) in self._in_replies]
        self._names = valid_names([*components, *(name + _REQUEST_SUFFIX for name in in_replies)], _type_name)

    def of(self, pointer: Pointer, *, is_request: bool) -> str:
        """Return the name of one side of the schema that a pointer leads to."""
        suffix = _REQUEST_SUFFIX if is_request and pointer in self._in_replies else ""
        if pointer[:-1] == _COMPONENTS and pointer[-1] + suffix in self._names:
            return self._names[pointer[-1] + suffix]
        return f"{_type_name(pointer[-1] + suffix)}_{short_hash(repr(pointer))}"


def _reached_from(description: Description, start: Any) -> set[Pointer]:
    """Return the targets of the references in a part of the description, at any depth."""
    reached: set[Pointer] = set()
    pending = [start]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            pending += node.values()
            if "$ref" in node:
                with suppress(UnsupportedError):
                    if (pointer := pointer_of(node["$ref"])) not in reached:
                        reached.add(pointer)
                        pending.append(description.at(pointer))
    return reached


def _type_name(name: str) -> str:
    """Return a name that starts with a capital, so that it is never one of skillpin's own types."""
    joined = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", name))[:100]
    return joined if joined[:1].isalpha() and joined not in ("Null", "NULL") else f"Type{joined}"
