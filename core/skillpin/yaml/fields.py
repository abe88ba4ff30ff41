"""Reads fields as users write them (`string[]`, `Card`, `optional: true`) into plain JSON Schema."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

import jsonschema_rs

from skillpin.faults import Fault, choices, nearest
from skillpin.files.schema import TYPE_NAMES, file_schema
from skillpin.schemas.fields import Fields
from skillpin.schemas.schema import HOLDS_LIST, HOLDS_MAPPING, HOLDS_SCHEMA, TYPES
from skillpin.schemas.validation import Validator, compile_schema, problems
from skillpin.values import dotted
from skillpin.yaml.nodes import Node

Json = dict[str, Any]

_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment"}
_KEYWORDS = sorted(
    HOLDS_SCHEMA
    | HOLDS_LIST
    | HOLDS_MAPPING
    | _ANNOTATIONS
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
    "bytes": "file",
}


class _PackTypes(dict[str, Any]):
    """The named types of a pack. They may be a thousand that all use each other, so each is searched only once."""

    @cached_property
    def uses(self) -> dict[str, list[str]]:
        """For each type, the names that it refers to."""
        return {name: list(_names_in(schema)) for name, schema in self.items()}


def node_of(data: Any, place: Node) -> Node:
    """Return plain data as if it had been read from a file, with all its parts at one place."""
    node = Node(place.document, place.line, place.column, 0, data)
    if isinstance(data, dict):
        node.value = {key: node_of(value, place) for key, value in data.items()}
        node.keys = {key: node_of(key, place) for key in data}
    elif isinstance(data, list):
        node.value = [node_of(item, place) for item in data]
    else:
        node.text = "null" if data is None else str(data)
    return node


def read_types(pack: Node, faults: list[Fault]) -> Json:
    """Read the `types:` of pack.yaml, as the `$defs` that its skills' fields refer to."""
    entries = list(pack.entries("types"))
    reader = _FieldReader({key.text: {} for key, _ in entries}, faults)
    for key, node in entries:
        if key.text in TYPES or not key.text.isidentifier():
            faults.append(key.fault("bad-name", f'"{key.text}" cannot name a type', "Use a name such as Card."))
        reader.defs[key.text] = reader.field(node, f"types.{key.text}")
    for key, node in entries:
        reader.defs[key.text] = reader.validated(reader.defs[key.text], node)
    return _PackTypes(reader.defs)


def read_fields(owner: Node, side: str, types: Json, faults: list[Fault]) -> Fields:
    """Read the fields under `side`, which is "inputs" or "outputs". A field with a fault accepts any value."""
    reader = _FieldReader(dict(types), faults)
    properties, required = {}, []
    for key, node in owner.entries(side):
        if not key.text.isidentifier():
            hint = "Use letters, digits and _, and do not start with a digit."
            faults.append(key.fault("bad-name", f'"{key.text}" cannot name an {side[:-1]}', hint))
        properties[key.text] = reader.validated(reader.field(node, f"{side}.{key.text}"), node)
        optional = node.get("optional")
        if optional and not isinstance(optional.value, bool):
            faults.append(optional.fault("bad-value", "optional must be true or false", "Write `optional: true`."))
        if not node.get("default") and not (optional and optional.value):
            required.append(key.text)
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    used = reachable_defs(schema, reader.defs, types.uses if isinstance(types, _PackTypes) else None)
    return Fields({**schema, "$defs": used} if used else schema)


class _FieldReader:
    """Turns fields into JSON Schema. `defs` holds the named types, and the fields that refer to themselves."""

    def __init__(self, defs: Json, faults: list[Fault]) -> None:
        self.defs = defs
        self._names = dict.fromkeys(name for name in defs if "." not in name)
        self._faults = faults
        self._def_name = ""
        self._refers_to_itself = False

    def field(self, node: Node, def_name: str) -> Json:
        """Return a field's schema. One that refers to its own parts is moved into `defs`, as `def_name`."""
        self._def_name = def_name
        self._refers_to_itself = False
        schema = self._schema(node, is_top=True)
        if not isinstance(schema, dict):
            schema = {}
        if self._refers_to_itself:
            self.defs[def_name] = schema
            schema = {"$ref": _reference(def_name), **{key: schema[key] for key in schema if key in _ANNOTATIONS}}
        has_null_default = "default" in schema and schema["default"] is None
        return _or_null(schema) if has_null_default else schema

    def validated(self, schema: Json, node: Node) -> Json:
        """Return the schema if it is a valid one, and otherwise `{}`. Check its default and its examples too."""
        is_plain = schema.keys() <= {"type", "description"} and isinstance(schema.get("description", ""), str)
        if is_plain and schema.get("type") in TYPES:
            return schema
        has_samples = bool(node.get("default") or node.get("examples"))
        defs = reachable_defs(schema, self.defs) if has_samples else self._own_defs(schema)
        try:
            # One level down, or the pack's `$defs` would replace the field's own and leave them unchecked.
            validator = compile_schema({"allOf": [schema], "$defs": defs})
        except ValueError as error:
            self._faults.append(_schema_fault(node, error))
            return {}
        if default := node.get("default"):
            self._check_sample(validator, default, "default")
        for example in node.elements("examples"):
            self._check_sample(validator, example, "example")
        return schema

    def _own_defs(self, schema: Json) -> Json:
        """Return the `defs` that a field needs, with `{}` for each named type, which is validated by itself."""
        own = {name: self.defs[name] for name in _names_in(schema) if name in self.defs and name not in self._names}
        return {name: {} for name in _names_in([schema, own]) if name in self.defs} | own

    def _check_sample(self, validator: Validator, sample: Node, what: str) -> None:
        for problem in problems(validator, sample.data(), 1):
            cause = f"{dotted(problem.path)} {problem.text}".lstrip()
            message = f"the {what} breaks its own schema: {cause}"
            hint = f"Change the {what}, or the schema."
            self._faults.append(sample.descend(problem.path).fault(f"bad-{what}", message, hint))

    def _schema(self, node: Node, is_top: bool = False) -> Any:
        """Read a type's name, or a mapping of keywords. Only the one that `is_top` may have `optional`."""
        if node.value is None and not node.text:
            hint = "Name a type, or write {} for any value."
            self._faults.append(node.fault("bad-schema", "the type is missing", hint))
            return {}
        if node.value is None or isinstance(node.value, str):
            return self._named_type(node)
        if not isinstance(node.value, dict):
            return node.data()
        schema: Json = {}
        for key, child in node.value.items():
            if key.startswith("x-") or key in ("$schema", "type") or (is_top and key == "optional"):
                continue
            if key in _KEYWORDS:
                schema[key] = self._keyword(key, child)
            else:
                self._faults.append(
                    node.key(key).fault("unknown-key", f'unknown key "{key}"', _keyword_hint(key, is_top))
                )
        declared = node.get("type")
        return self._with_type(schema, declared) if declared else schema

    def _keyword(self, key: str, node: Node) -> Any:
        """Read the value of one keyword."""
        if key in HOLDS_SCHEMA:
            return self._schema(node)
        if key in HOLDS_LIST and isinstance(node.value, list):
            return [self._schema(child) for child in node.value]
        if key in HOLDS_MAPPING and isinstance(node.value, dict):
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
        return _reference(self._def_name) + node.text[1:]

    def _with_type(self, schema: Json, declared: Node) -> Json:
        """Return `schema` with the type that `declared` names. That may be a named type, or a list of types."""
        is_list = isinstance(declared.value, list)
        options = [self._named_type(node) for node in (declared.value if is_list else [declared])]
        if all(option.keys() == {"type"} for option in options):
            names = [option["type"] for option in options]
            return {"type": names if is_list else names[0], **schema}
        typed = options[0] if len(options) == 1 else {"anyOf": options}
        return {"allOf": [typed], **schema} if typed.keys() & schema.keys() else {**typed, **schema}

    def _named_type(self, node: Node, name: str | None = None) -> Json:
        """Return the schema of a type's name, such as `Card[]`. By default the name is the text of `node`."""
        if name is None:
            name = "null" if node.value is None else node.text.strip()
        if name.endswith("[]") and name.count("[") < 16:
            return {"type": "array", "items": self._named_type(node, name[:-2])}
        if name in TYPES:
            return {"type": name}
        if name in self._names:
            return {"$ref": _reference(name)}
        if name in TYPE_NAMES:
            return file_schema()
        hint = choices("Types here", _PYTHON_NAMES.get(name, name), dict.fromkeys([*TYPES, "file", *self._names]))
        if name in ("date", "time", "date-time", "email", "uri", "uuid"):
            hint = f"Write {{type: string, format: {name}}}."
        elif name.lower() == "any":
            hint = "Write {} for any value."
        self._faults.append(node.fault("unknown-type", f'unknown type "{name}"', hint))
        return {}


def _schema_fault(node: Node, error: ValueError) -> Fault:
    """Return the fault of a field that the library refuses as a schema."""
    path = tuple(error.instance_path) if isinstance(error, jsonschema_rs.ValidationError) else ()
    if path[:1] == ("allOf",):  # Not the user's: see `validated`.
        path = path[2:]
    hint = "Correct it by the rules of JSON Schema 2020-12."
    if path[-1:] == ("required",):
        hint = "A field is required unless it has `default` or `optional: true`."
    place = f"{dotted(path)}: " if path else ""
    message = f"not a valid schema: {place}{getattr(error, 'message', error)}"
    return node.descend(path).fault("bad-schema", message, hint)


def _keyword_hint(key: str, is_top: bool) -> str:
    if key == "optional":
        return "Inside a field, a property is optional unless its object lists it under `required`."
    if key == "nullable":
        return "Write `type: [string, null]`."
    known = [*_KEYWORDS, "optional"] if is_top else _KEYWORDS
    if guess := nearest(key, known):
        return f'Did you mean "{guess}"?'
    return "It is no JSON Schema keyword. An object's fields go under `properties`."


def _reference(name: str) -> str:
    return f"#/$defs/{quote(name)}"


def _or_null(schema: Json) -> Json:
    """Return a schema that also accepts null, as `default: null` implies."""
    rules = {key: value for key, value in schema.items() if key not in _ANNOTATIONS}
    declared = rules.get("type")
    names = [declared] if isinstance(declared, str) else declared
    if not rules:
        return schema
    if isinstance(names, list) and not rules.keys() & {*HOLDS_LIST, "$ref", "enum", "const", "not", "if"}:
        return {**schema, "type": names if "null" in names else [*names, "null"]}
    return {"anyOf": [rules, {"type": "null"}], **{key: schema[key] for key in schema if key in _ANNOTATIONS}}


def reachable_defs(schema: Json, defs: Json, uses: dict[str, list[str]] | None = None) -> Json:
    """Return the entries of `defs` that a schema refers to, at any depth. `uses` has what some of them refer to."""
    found: Json = {}
    pending = list(_names_in(schema)) if defs else []
    while pending:
        name = pending.pop()
        if name in defs and name not in found:
            found[name] = defs[name]
            pending += uses[name] if uses and name in uses else _names_in(defs[name])
    return dict(sorted(found.items()))


def _names_in(schema: Any) -> Iterator[str]:
    """Yield the name of each entry of `$defs` that a schema itself refers to."""
    pending = [schema]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            pending += node.values()
            reference = node.get("$ref")
            if isinstance(reference, str) and reference.startswith("#/$defs/"):
                yield unquote(reference.split("/")[2])
