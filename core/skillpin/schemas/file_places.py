"""Finds the places in a value at which its schema has a file."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from skillpin.files.schema import KEY, is_file_schema
from skillpin.schemas.schema import Schema, nodes_of, type_of
from skillpin.values import Path

Convert = Callable[[Any, Path], Any]


class FilePlaces:
    """One place in a schema. What it learns of the places below it is kept, for the next value."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._below: dict[tuple[str, str | int | None], FilePlaces] = {}

    @cached_property
    def exist(self) -> bool:
        """Whether there can be a file at this place, or anywhere below it."""
        seen: set[str] = set()
        pending: list[Any] = [self._schema.node]
        while pending:
            for node in nodes_of(pending.pop()):
                if is_file_schema(node):
                    return True
                if isinstance(reference := node.get("$ref"), str) and reference not in seen:
                    seen.add(reference)
                    pending.append(self._schema.target(reference))
        return False

    def replace(self, value: Any, convert: Convert, path: Path = ()) -> Any:
        """Return a value with `convert(part, path)` in place of each part that is meant as a file, whatever its form.

        Only the lists and the objects on the way to such a part are copied.
        """
        if value is None or not self.exist:
            return value
        if self._is_meant_as_file(value):
            return convert(value, path)
        if isinstance(value, dict):
            return {key: self._part("object", key).replace(part, convert, (*path, key)) for key, part in value.items()}
        if isinstance(value, list | tuple):
            parts = enumerate(value)
            return [self._part("array", index).replace(part, convert, (*path, index)) for index, part in parts]
        return value

    def find(self, value: Any) -> list[tuple[Path, Any]]:
        """Return each part of a value that is meant as a file, with its path."""
        found: list[tuple[Path, Any]] = []
        self.replace(value, lambda part, path: found.append((path, part)))
        return found

    @cached_property
    def _branches(self) -> list[Schema]:
        return self._schema.branches()

    @cached_property
    def _others(self) -> list[Schema]:
        return [branch for branch in self._branches if not is_file_schema(branch.node)]

    def _is_meant_as_file(self, value: Any) -> bool:
        """Return whether a file may stand here, and the value is one or can be nothing else."""
        if len(self._others) == len(self._branches):
            return False
        if isinstance(value, bytes | bytearray) or (isinstance(value, dict) and KEY in value):
            return True
        kind = "array" if isinstance(value, tuple) else type_of(value)
        kinds = (None, kind, "number") if kind == "integer" else (None, kind)
        return not any(branch.type in kinds for branch in self._others) or kind == "null"

    def _part(self, kind: str, key: Any) -> FilePlaces:
        """Return the place of a property or an element. Those that the schema does not name share one."""
        owners = [branch for branch in self._others if branch.type in (kind, None)]
        if kind == "array":
            leading = max((len(branch.node.get("prefixItems", ())) for branch in owners), default=0)
            key = min(key, leading)
        elif not any(key in branch.properties for branch in owners):
            key = None
        if (kind, key) not in self._below:
            parts = [branch.part(key).node if key is not None else _other_properties(branch) for branch in owners]
            self._below[kind, key] = FilePlaces(self._schema.at({"anyOf": parts}))
        return self._below[kind, key]


def _other_properties(branch: Schema) -> dict[str, Any]:
    patterns = branch.node.get("patternProperties", {}).values()
    return {"anyOf": [*patterns, branch.node.get("additionalProperties", True)]}
