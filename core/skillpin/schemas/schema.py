"""Looks inside a JSON Schema: at its alternatives and its parts. Also describes it in words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from urllib.parse import unquote

from skillpin.files.schema import is_file_schema
from skillpin.values import brief

TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_NOUNS = {"integer": "an integer", "array": "a list", "object": "an object", "null": "null"}
_MAX_BRANCHES = 256
_MAX_HOPS = 32

# The keywords of JSON Schema, by what their values hold: one schema, a list of them, or a mapping of them.
HOLDS_SCHEMA = {"items", "additionalProperties", "contains", "not", "if", "then", "else", "propertyNames"}
HOLDS_SCHEMA |= {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
HOLDS_LIST = {"anyOf", "oneOf", "allOf", "prefixItems"}
HOLDS_MAPPING = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}


def type_of(value: Any) -> str:
    """Return the narrowest JSON Schema type of a JSON value."""
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    kinds = ((bool, "boolean"), (int, "integer"), (str, "string"), (list, "array"), (dict, "object"))
    return next((name for kind, name in kinds if isinstance(value, kind)), "null")


def noun(type_name: str) -> str:
    """Return a type's name as it stands in a sentence, such as "a list"."""
    return _NOUNS.get(type_name, f"a {type_name}")


@dataclass(frozen=True)
class Schema:
    """One node of a schema, with the `$defs` that its references point into."""

    node: dict[str, Any]
    defs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, document: dict[str, Any]) -> Schema:
        """Return the root of a whole schema, in which every `$ref` starts with `#/$defs/`."""
        return cls({key: value for key, value in document.items() if key != "$defs"}, document.get("$defs", {}))

    @property
    def document(self) -> dict[str, Any]:
        """This node as a schema that stands alone."""
        return {**self.node, "$defs": self.defs} if self.defs else self.node

    @property
    def type(self) -> str | None:
        """The type of a branch, or None if it accepts any."""
        return self.node.get("type")

    @property
    def properties(self) -> dict[str, Any]:
        """The properties that it names, each with its schema."""
        return self.node.get("properties") or {}

    @property
    def is_closed(self) -> bool:
        """Whether this branch accepts only the properties that it names."""
        return self.node.get("additionalProperties") is False and not self.node.get("patternProperties")

    def at(self, node: dict[str, Any] | bool) -> Schema:
        """Return another node of the same schema. `true` accepts any value, and `false` none."""
        if isinstance(node, dict):
            return Schema(node, self.defs)
        return Schema({} if node else {"enum": []}, self.defs)

    def branches(self) -> list[Schema]:
        """Return the alternatives, each with at most one type, and with no reference or combinator at its top.

        Together they accept at least what the schema accepts, and may accept more.
        """
        found = list(islice(self._expand(self.node, [_MAX_BRANCHES * _MAX_HOPS], 0), _MAX_BRANCHES + 1))
        if len(found) > _MAX_BRANCHES:
            return [self.at(True)]
        return [self.at(node) for node in found]

    def _expand(self, node: dict[str, Any], fuel: list[int], hops: int) -> Iterator[dict[str, Any]]:
        """Yield the alternatives of a node.

        `hops` counts the references and combinators on the way here. `fuel` is one counter that all calls share, which
        bounds the whole work. Past either limit, the alternative accepts anything.
        """
        fuel[0] -= 1
        rest = dict(node)
        if hops > _MAX_HOPS or fuel[0] < 0:
            yield {}
        elif "$ref" in rest:
            target = self.at(self.target(rest.pop("$ref"))).node
            yield from self._expand(_merge(target, rest), fuel, hops + 1)
        elif "allOf" in rest:
            for part in rest.pop("allOf"):
                resolved = self.target(part["$ref"]) if _is_reference(part) else part
                rest = _merge(self.at(resolved).node, rest)
            yield from self._expand(rest, fuel, hops + 1)
        elif key := next((key for key in ("anyOf", "oneOf") if key in rest), None):
            for part in rest.pop(key):
                yield from self._expand(_merge(rest, self.at(part).node), fuel, hops + 1)
        else:
            yield from _split_by_type(rest)

    def target(self, reference: str) -> Any:
        """Return the node that a `$ref` points at."""
        node: Any = {"$defs": self.defs}
        for part in unquote(reference).split("/")[1:]:
            key = int(part) if isinstance(node, list) else part.replace("~1", "/").replace("~0", "~")
            node = node[key]
        return node

    def part(self, key: str | int | None) -> Schema:
        """Return the schema of one property or one element of this branch. None stands for any element."""
        if isinstance(key, str):
            others = True if self.node.get("patternProperties") else self.node.get("additionalProperties", True)
            return self.at(self.properties.get(key, others))
        leading = self.node.get("prefixItems", [])
        if key is not None and 0 <= key < len(leading):
            return self.at(leading[key])
        rest = self.node.get("items", True)
        if not leading or (key is not None and key >= 0):
            return self.at(rest)
        is_tuple = self.node.get("maxItems") == len(leading)
        return self.at({"anyOf": leading if is_tuple else [*leading, rest]})

    def __str__(self) -> str:
        return " or ".join(dict.fromkeys(branch._describe_branch() for branch in self.branches())) or "nothing"

    def _describe_branch(self) -> str:
        if self.type != "null" and "enum" in self.node:
            return " or ".join(brief(value) for value in self.node["enum"][:12])
        if is_file_schema(self.node):
            return "a file"
        if self.type == "array":
            items = self.part(None).branches()
            inner = sorted({"file" if is_file_schema(item.node) else item.type or "" for item in items})
            if inner and all(inner):
                return "a list of " + " or ".join(f"{noun(name).split()[-1]}s" for name in inner)
        if self.type == "string" and "format" in self.node:
            return f"a string ({self.node['format']})"
        return noun(self.type) if self.type else "any value"


def nodes_of(schema: Any) -> Iterator[dict[str, Any]]:
    """Yield a schema and those written inside it. Data, such as a `default`, is passed over whatever it looks like."""
    pending = [schema]
    while pending:
        node = pending.pop()
        if not isinstance(node, dict):
            continue
        yield node
        for key, part in node.items():
            if key in HOLDS_SCHEMA:
                pending.append(part)
            elif key in HOLDS_LIST and isinstance(part, list):
                pending += part
            elif key in HOLDS_MAPPING and isinstance(part, dict):
                pending += part.values()


def points_into_defs(schema: Any) -> bool:
    """Return whether every `$ref` in a schema starts with `#/$defs/`, as `Schema.of` needs."""
    references = (node.get("$ref") for node in nodes_of(schema))
    return all(reference.startswith("#/$defs/") for reference in references if isinstance(reference, str))


def _is_reference(node: Any) -> bool:
    return isinstance(node, dict) and node.keys() == {"$ref"}


def _merge(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Return a node that accepts at least the values that both nodes accept."""
    merged = {**first, **second}
    if "properties" in first and "properties" in second:
        merged["properties"] = {**first["properties"], **second["properties"]}
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys([*first["required"], *second["required"]]))
    return merged


def _split_by_type(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a copy of the node for each type that it accepts."""
    declared = node.get("type")
    names = [declared] if isinstance(declared, str) else declared
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "enum" in node:
        for name in dict.fromkeys(map(type_of, node["enum"])):
            if names is None or name in names or (name == "integer" and "number" in names):
                yield {**node, "type": name, "enum": [value for value in node["enum"] if type_of(value) == name]}
    elif names is None:
        yield node
    else:
        yield from ({**node, "type": name} for name in names)
