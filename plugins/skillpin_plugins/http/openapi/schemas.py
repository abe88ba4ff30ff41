"""Converts a description's schemas to JSON Schema 2020-12, and what they refer to into named types.

What cannot be carried over is left out, so a field may accept more than the description's schema does, but never less.
A schema has two sides. That of a request has the rules which catch a mistake before it is sent. That of a reply has
only types, `required` and `enum`: a call that has had its effect should not fail over the spelling of a date.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Literal

from skillpin_plugins.http import media_types
from skillpin_plugins.http.openapi.description import Description, Pointer, UnsupportedError, pointer_of, words
from skillpin_plugins.http.openapi.type_names import TypeNames
from skillpin_plugins.sdk.remote.fields import is_valid_keyword
from skillpin_plugins.sdk.remote.settings import Json

Side = Literal["request", "reply"]

NOTES = ("description", "deprecated", "readOnly", "writeOnly")
# What marks a property that does not occur on a side.
ABSENT = {"request": "readOnly", "reply": "writeOnly"}

_DEFS = "#/$defs/"
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_REQUEST_RULES = (
    *("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"),
    *("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"),
    *("multipleOf", "uniqueItems", "pattern"),
)
# Not `time`, by which services mean 09:30:00, and JSON Schema a time with its zone.
_REQUEST_FORMATS = ("date", "date-time", "duration", "email", "uuid", "uri", "ipv4", "ipv6")
_MAX_DEPTH = 12  # A level may take four of the 64 that a YAML file has.


class Types:
    """The named types of a description. Each is converted when it is first needed."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._names = TypeNames(description)
        self._sources: dict[str, tuple[Pointer, Side]] = {}
        self._schemas: dict[str, Json] = {}
        self._uses: dict[str, list[str]] = {}

    def convert(self, node: Any, side: Side) -> Json:
        """Return one side of a schema. Raise `UnsupportedError` if a reference in it leaves the description."""
        return _Converter(self, self._description, side).convert(node)

    def reference(self, pointer: Pointer, side: Side) -> Json:
        """Return the schema that refers to one side of a named type."""
        name = self._names.of(pointer, is_request=side == "request")
        self._sources[name] = (pointer, side)
        return {"$ref": _DEFS + name}

    def schema_of(self, name: str) -> Json:
        """Return the schema of a named type. Raise `UnsupportedError` if it cannot be read."""
        if name not in self._schemas:
            pointer, side = self._sources[name]
            converter = _Converter(self, self._description, side, own_pointer=pointer)
            self._schemas[name] = converter.convert(self._description.at(pointer))
            self._uses[name] = list(_names_in(self._schemas[name]))
        return self._schemas[name]

    def used_by(self, schemas: Iterable[Json]) -> set[str]:
        """Return the types that these schemas need, at any depth. Raise `UnsupportedError` if one cannot be read."""
        found: set[str] = set()
        pending = [name for schema in schemas for name in _names_in(schema)]
        while pending:
            name = pending.pop()
            if name not in found:
                found.add(name)
                self.schema_of(name)
                pending += self._uses[name]
        return found


def type_name(schema: Json) -> str | None:
    """Return the name of the type that a converted schema refers to, if it does."""
    return schema["$ref"].removeprefix(_DEFS) if "$ref" in schema else None


def notes_of(schema: Json) -> Json:
    """Return what a converted schema says besides its rules."""
    return {key: value for key, value in schema.items() if key in NOTES}


def rules_of(schema: Json) -> Json:
    """Return a converted schema without its notes."""
    return {key: value for key, value in schema.items() if key not in NOTES}


def any_of(schemas: Iterable[Json]) -> Json:
    """Return a schema that accepts what any of these does, with the notes of the first."""
    schemas = list(schemas)
    distinct = list({json.dumps(rules, sort_keys=True): rules for rules in map(rules_of, schemas)}.values())
    if not all(distinct):
        return notes_of(schemas[0])
    return schemas[0] if len(distinct) == 1 else {"anyOf": distinct, **notes_of(schemas[0])}


def _names_in(schema: Json) -> Iterator[str]:
    if name := type_name(schema):
        yield name
    parts = [*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")]
    for key in ("allOf", "anyOf", "prefixItems"):
        parts += schema.get(key, ())
    for part in filter(None, parts):
        yield from _names_in(part)


class _Converter:
    """Converts one side of one schema. `own_pointer` is where it stands, if it is a named type."""

    def __init__(self, types: Types, description: Description, side: Side, own_pointer: Pointer | None = None) -> None:
        self._types = types
        self._description = description
        self._side = side
        self._own_pointer = own_pointer

    def convert(self, node: Any, depth: int = 0, *, absent: Iterable[str] = (), is_top: bool = True) -> Json:
        """Return a converted schema.

        Args:
            node: The schema in the description.
            depth: How many schemas lie around it.
            absent: Properties which the schemas beside it, in an `allOf`, keep from this side.
            is_top: Whether it is about the whole value, and not about a property or an item.
        """
        if not isinstance(node, dict) or depth > _MAX_DEPTH:
            return {}
        if "$ref" in node and self._description.is_3_0:
            node = {key: value for key, value in node.items() if key in ("$ref", "nullable", *NOTES)}
        absent = {*absent, *self._absent_properties(node)}
        schema = {
            **_type_and_values(node),
            **(_request_rules(node) if self._side == "request" else {}),
            **self._object_parts(node, depth + 1, absent),
            **self._array_parts(node, depth + 1),
        }
        schema = self._combined(schema, node, depth + 1, absent, is_top)
        if any(part.get("nullable") is True for part in (node, *_note_parts(node))):
            schema = _or_null(schema)
        if description := words(node.get("description")):
            schema["description"] = description
        if node.get("deprecated") is True:
            schema["deprecated"] = True
        return schema

    def _object_parts(self, node: Json, depth: int, absent: set[str]) -> Json:
        schema: Json = {}
        if required := [name for name in _list(node.get("required")) if isinstance(name, str) and name not in absent]:
            schema["required"] = list(dict.fromkeys(required))
        if isinstance(node.get("properties"), dict):
            schema["properties"] = {
                name: {ABSENT[self._side]: True} if name in absent else self.convert(part, depth, is_top=False)
                for name, part in node["properties"].items()
            }
        others = node.get("additionalProperties", node.get("unevaluatedProperties"))
        if node.get("patternProperties"):
            schema["additionalProperties"] = {}
        elif others is not None:
            schema["additionalProperties"] = False if others is False else self.convert(others, depth, is_top=False)
        return schema

    def _array_parts(self, node: Json, depth: int) -> Json:
        schema: Json = {}
        has_old_tuple = isinstance(node.get("items"), list)  # As drafts before 2020-12 write it.
        if leading := _list(node.get("items" if has_old_tuple else "prefixItems")):
            schema["prefixItems"] = [self.convert(part, depth, is_top=False) for part in leading]
        if isinstance(node.get("items"), dict):
            schema["items"] = self.convert(node["items"], depth, is_top=False)
        return schema

    def _combined(self, schema: Json, node: Json, depth: int, absent: set[str], is_top: bool) -> Json:
        """Return a schema with the `$ref`, the `allOf` and the alternatives of its node.

        A type that is defined by itself, as a base is by the types that extend it, loses that part of its definition.
        """

        def convert(part: Any) -> Json:
            return self.convert(part, depth, absent=absent, is_top=is_top)

        def is_circular(part: Any, *keys: str) -> bool:
            return is_top and any(pointer == self._own_pointer for pointer, _ in self._beside(part, keys))

        parts = [convert(part) for part in _list(node.get("allOf")) if not is_circular(part, "allOf")]
        if "$ref" in node and not is_circular({"$ref": node["$ref"]}, "allOf"):
            parts.insert(0, self._types.reference(pointer_of(node["$ref"]), self._side))
        # Once its alternatives accept more, a value may fit several of a `oneOf`.
        for alternatives in filter(None, (_list(node.get("anyOf")), _list(node.get("oneOf")))):
            if not any(is_circular(part, "allOf", "anyOf", "oneOf") for part in alternatives):
                converted = [convert(part) for part in alternatives]
                parts.append({"anyOf": converted} if len(converted) > 1 else converted[0])
        notes = {key: value for part in parts for key, value in notes_of(part).items()}
        parts = [part for part in parts if rules_of(part)]
        if len(parts) == 1 and (not schema or parts[0].keys() == {"anyOf"}):
            return schema | parts[0] | notes
        return schema | ({"allOf": parts} if parts else {}) | notes

    def _absent_properties(self, node: Json) -> Iterator[str]:
        """Yield the properties of an object that do not occur on this side."""
        for _, part in self._beside(node, ("allOf",)):
            properties = part.get("properties")
            for name, schema in properties.items() if isinstance(properties, dict) else ():
                if any(each.get(ABSENT[self._side]) is True for _, each in self._beside(schema, ("allOf",))):
                    yield name

    def _beside(self, node: Any, keys: Iterable[str]) -> Iterator[tuple[Pointer, Json]]:
        """Yield a node, and those that it reaches through `$ref` and these keys. A target comes with its pointer."""
        seen: set[Pointer] = set()
        pending: list[tuple[Pointer, Any]] = [((), node)]
        while pending:
            pointer, node = pending.pop()
            if not isinstance(node, dict):
                continue
            yield pointer, node
            pending += [((), part) for key in keys for part in _list(node.get(key))]
            try:
                if "$ref" in node and (target := pointer_of(node["$ref"])) not in seen:
                    seen.add(target)
                    pending.append((target, self._description.at(target)))
            except UnsupportedError:
                continue  # It is reported if an operation needs that type.


def _type_and_values(node: Json) -> Json:
    """Return the `type` and the `enum` of a node. Values that contradict the type are taken for a slip."""
    stated = node.get("type")
    names = ["null" if name is None else name for name in stated] if isinstance(stated, list) else [stated]
    schema: Json = {}
    if names and all(name in _TYPES for name in names):
        names = list(dict.fromkeys(names))
        schema["type"] = names if len(names) > 1 else names[0]
    values = [node["const"]] if "const" in node else _list(node.get("enum"))
    if values and all(_is_plain_value(value, names if schema else _TYPES) for value in values):
        schema["enum"] = values
    return schema


def _is_plain_value(value: Any, names: Iterable[Any]) -> bool:
    """Return whether a value is null, or a number, a text or a boolean of one of these types."""
    if isinstance(value, str):
        return "string" in names and value.encode(errors="replace").decode() == value
    if isinstance(value, bool):
        return "boolean" in names
    if isinstance(value, int | float):
        return ("integer" in names or "number" in names) and abs(value) < 1e300
    return value is None


def _request_rules(node: Json) -> Json:
    rules = {key: node[key] for key in _REQUEST_RULES if key in node}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if rules.get(exclusive) is True and bound in rules:  # As 3.0 writes it.
            rules[exclusive] = rules.pop(bound)
    rules = {key: value for key, value in rules.items() if _is_valid_rule(key, json.dumps(value))}
    media_type = words(node.get("contentMediaType"))
    is_raw = media_type and not media_types.is_json(media_type) and "contentEncoding" not in node
    if node.get("format") == "binary" or node.get("type") == "file" or is_raw:
        rules["format"] = "binary"
    elif node.get("format") in _REQUEST_FORMATS:
        rules["format"] = node["format"]
    return rules


@cache
def _is_valid_rule(keyword: str, value_as_json: str) -> bool:
    """Return whether the validator can enforce a rule. JavaScript's /pattern/ would fit nothing."""
    is_literal = keyword == "pattern" and re.fullmatch(r'"/.*/[a-z]{0,3}"', value_as_json)
    return not is_literal and is_valid_keyword(keyword, json.loads(value_as_json))


def _note_parts(node: Json) -> list[Json]:
    """Return the parts of an `allOf` that hold no rule. In 3.0 that is how a note is put on a reference."""
    parts = (part for part in _list(node.get("allOf")) if isinstance(part, dict))
    return [part for part in parts if part.keys() <= {"nullable", "title", *NOTES}]


def _or_null(schema: Json) -> Json:
    rules = rules_of(schema)
    if not rules:
        return schema
    if "type" not in rules or rules.keys() & {"$ref", "allOf", "anyOf"}:
        alternatives = rules["anyOf"] if rules.keys() == {"anyOf"} else [rules]
        return {"anyOf": [*alternatives, {"type": "null"}], **notes_of(schema)}
    names = rules["type"] if isinstance(rules["type"], list) else [rules["type"]]
    nullable = {**schema, "type": list(dict.fromkeys([*names, "null"]))}
    if "enum" in rules and None not in rules["enum"]:
        nullable["enum"] = [*rules["enum"], None]
    return nullable


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
