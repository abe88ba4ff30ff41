"""Reads fields as users write them (`string[]`, `Card`, `optional: true`) into plain JSON Schema."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import jsonschema_rs

from skillpin.faults import Fault, choices
from skillpin.schemas.fields import Fields
from skillpin.schemas.schema import TYPES
from skillpin.schemas.validation import compile_schema, problems
from skillpin.values import dotted
from skillpin.yaml.nodes import Node

Json = dict[str, Any]

_ONE = {"items", "additionalProperties", "contains", "not", "if", "then", "else", "propertyNames"}
_ONE |= {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
_MANY = {"anyOf", "oneOf", "allOf", "prefixItems"}
_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_NOTES = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment"}
_KEYWORDS = sorted(
    _ONE
    | _MANY
    | _NAMED
    | _NOTES
    | {"type", "enum", "const", "required", "dependentRequired", "format", "pattern", "multipleOf", "uniqueItems"}
    | {end + what for end in ("min", "max") for what in ("imum", "Length", "Items", "Properties", "Contains")}
    | {"exclusiveMinimum", "exclusiveMaximum", "contentEncoding", "contentMediaType", "$ref", "$schema"}
)
_PYTHON_NAMES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def read_types(pack: Node, faults: list[Fault]) -> Json:
    """The `types:` of pack.yaml, as the `$defs` that its skills' fields refer to."""
    entries = list(pack.entries("types"))
    reader = _Reader({key.text: {} for key, _ in entries}, faults)
    for key, node in entries:
        if key.text in TYPES or not key.text.isidentifier():
            faults.append(key.fault("bad-name", f'"{key.text}" cannot name a type', "Use a name such as Card."))
        reader.defs[key.text] = reader.field(node, f"types.{key.text}")
    for key, node in entries:
        reader.defs[key.text] = reader.verified(reader.defs[key.text], node)
    return reader.defs


def read_fields(owner: Node, side: str, types: Json, faults: list[Fault]) -> Fields:
    """The fields under `side`, which is "inputs" or "outputs". A field with a fault admits any value."""
    reader = _Reader(dict(types), faults)
    properties, required = {}, []
    for key, node in owner.entries(side):
        if not key.text.isidentifier():
            hint = "Use letters, digits and _, and do not start with a digit."
            faults.append(key.fault("bad-name", f'"{key.text}" cannot name an {side[:-1]}', hint))
        properties[key.text] = reader.verified(reader.field(node, f"{side}.{key.text}"), node)
        optional = node.get("optional")
        if optional and not isinstance(optional.value, bool):
            faults.append(optional.fault("bad-value", "optional must be true or false", "Write `optional: true`."))
        if not node.get("default") and not (optional and optional.value):
            required.append(key.text)
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    used = reachable_defs(schema, reader.defs)
    return Fields({**schema, "$defs": used} if used else schema)


class _Reader:
    def __init__(self, defs: Json, faults: list[Fault]) -> None:
        self.defs = defs
        self._names = [name for name in defs if "." not in name]
        self._faults = faults
        self._home = ""
        self._refers_to_itself = False

    def field(self, node: Node, home: str) -> Json:
        """A field that refers to its own parts is moved into `$defs`, under the name `home`."""
        self._home, self._refers_to_itself = home, False
        schema = self._schema(node, top=True)
        schema = schema if isinstance(schema, dict) else {}
        if self._refers_to_itself:
            self.defs[home] = schema
            schema = {"$ref": _reference(home), **{key: schema[key] for key in schema if key in _NOTES}}
        return _or_null(schema) if schema.get("default", ...) is None else schema

    def verified(self, schema: Json, node: Node) -> Json:
        """The schema if it is one, with faults for a default or an example that breaks it."""
        is_plain = schema.keys() <= {"type", "description"} and isinstance(schema.get("description", ""), str)
        if is_plain and schema.get("type") in TYPES:
            return schema
        try:
            # One level down, or the pack's `$defs` would replace the field's own and leave them unchecked.
            validator = compile_schema({"allOf": [schema], "$defs": reachable_defs(schema, self.defs)})
        except ValueError as error:
            path = tuple(error.instance_path) if isinstance(error, jsonschema_rs.ValidationError) else ()
            path = path[2:] if path[:1] == ("allOf",) else path
            hint = "Correct it by the rules of JSON Schema 2020-12."
            if path[-1:] == ("required",):
                hint = "A field is required unless it has `default` or `optional: true`."
            message = f"not a valid schema: {dotted(path)}{': ' if path else ''}{getattr(error, 'message', error)}"
            self._faults.append(node.descend(path).fault("bad-schema", message, hint))
            return {}
        given = [("default", default)] if (default := node.get("default")) else []
        for what, value in [*given, *(("example", example) for example in node.elements("examples"))]:
            for problem in problems(validator, value.data(), 1):
                message = f"the {what} breaks its own schema: {dotted(problem.path)} {problem.text}".replace(
                    "  ", " ", 1
                )
                self._faults.append(
                    value.descend(problem.path).fault(f"bad-{what}", message, f"Change the {what}, or the schema.")
                )
        return schema

    def _schema(self, node: Node, top: bool = False) -> Any:
        if node.value is None and not node.text:
            self._faults.append(
                node.fault("bad-schema", "the type is missing", "Name a type, or write {} for any value.")
            )
            return {}
        if node.value is None or isinstance(node.value, str):
            return self._named(node)
        if not isinstance(node.value, dict):
            return node.data()
        schema: Json = {}
        for key, child in node.value.items():
            if key.startswith("x-") or key in ("$schema", "type") or (top and key == "optional"):
                continue
            if key in _KEYWORDS:
                schema[key] = self._keyword(key, child)
            else:
                self._faults.append(node.key(key).fault("unknown-key", f'unknown key "{key}"', _keyword_hint(key, top)))
        return self._typed(schema, declared) if (declared := node.get("type")) else schema

    def _keyword(self, key: str, node: Node) -> Any:
        if key in _ONE:
            return self._schema(node)
        if key in _MANY and isinstance(node.value, list):
            return [self._schema(child) for child in node.value]
        if key in _NAMED and isinstance(node.value, dict):
            return {name: self._schema(child) for name, child in node.value.items()}
        if key != "$ref":
            return node.data()
        if node.text.removeprefix("#/$defs/") in self._names:
            return _reference(node.text.removeprefix("#/$defs/"))
        if node.text != "#" and not node.text.startswith("#/"):
            hint = "Name the schema under `types:` in pack.yaml. Files and URLs are never fetched."
            self._faults.append(node.fault("bad-schema", "a $ref may only point inside its own field", hint))
            self.defs["any.value"] = {}
            return _reference("any.value")
        self._refers_to_itself = True
        return _reference(self._home) + node.text[1:]

    def _typed(self, schema: Json, declared: Node) -> Json:
        options = [self._named(node) for node in (declared.value if isinstance(declared.value, list) else [declared])]
        if all(option.keys() == {"type"} for option in options):
            names = [option["type"] for option in options]
            return {"type": names if isinstance(declared.value, list) else names[0], **schema}
        typed = options[0] if len(options) == 1 else {"anyOf": options}
        return {"allOf": [typed], **schema} if typed.keys() & schema.keys() else {**typed, **schema}

    def _named(self, node: Node, name: str | None = None) -> Json:
        name = name if name is not None else "null" if node.value is None else node.text.strip()
        if name.endswith("[]") and name.count("[") < 16:
            return {"type": "array", "items": self._named(node, name[:-2])}
        if name in TYPES:
            return {"type": name}
        if name in self._names:
            return {"$ref": _reference(name)}
        hint = choices("Types here", _PYTHON_NAMES.get(name, name), [*TYPES, *self._names])
        if name in ("date", "time", "date-time", "email", "uri", "uuid"):
            hint = f"Write {{type: string, format: {name}}}."
        elif name.lower() == "any":
            hint = "Write {} for any value."
        self._faults.append(node.fault("unknown-type", f'unknown type "{name}"', hint))
        return {}


def _keyword_hint(key: str, top: bool) -> str:
    if key == "optional":
        return "Inside a field, a property is optional unless its object lists it under `required`."
    if key == "nullable":
        return "Write `type: [string, null]`."
    guess = choices("", key, [*_KEYWORDS, *(["optional"] if top else [])]).partition(" Did")
    return f"Did{guess[2]}" if guess[1] else "It is no JSON Schema keyword. An object's fields go under `properties`."


def _reference(name: str) -> str:
    return f"#/$defs/{quote(name)}"


def _or_null(schema: Json) -> Json:
    """`default: null` also admits null."""
    rules = {key: value for key, value in schema.items() if key not in _NOTES}
    declared = rules.get("type")
    names = [declared] if isinstance(declared, str) else declared
    if not rules:
        return schema
    if isinstance(names, list) and not rules.keys() & {*_MANY, "$ref", "enum", "const", "not", "if"}:
        return {**schema, "type": names if "null" in names else [*names, "null"]}
    return {"anyOf": [rules, {"type": "null"}], **{key: schema[key] for key in schema if key in _NOTES}}


def reachable_defs(schema: Json, defs: Json) -> Json:
    """Pick the entries of `defs` that a schema refers to, at any depth."""
    names = {_reference(name): name for name in defs}
    found: Json = {}
    pending: list[Any] = [schema] if defs else []
    while pending:
        node = pending.pop()
        children: Iterable[Any] = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        pending += children
        if isinstance(node, dict) and isinstance(node.get("$ref"), str):
            name = names.get("/".join(node["$ref"].split("/")[:3]))
            if name and name not in found:
                found[name] = defs[name]
                pending.append(defs[name])
    return dict(sorted(found.items()))
