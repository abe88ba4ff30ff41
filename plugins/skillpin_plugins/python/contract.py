"""Writes what a signature says as the fields of a skill.yaml."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import unquote

from skillpin_plugins.python.description import ParameterDescription
from skillpin_plugins.sdk.files import is_file_schema

Json = dict[str, Any]

_DATA_KEYWORDS = ("default", "enum", "const", "examples", "required")  # Their values are not schemas.
_DROPPED_KEYWORDS = ("title", "$defs", "discriminator")
_REDUNDANT: tuple[tuple[str, Any], ...] = (("additionalProperties", True), ("items", {}), ("format", "path"))
_NEEDS_NO_QUOTES = re.compile(r"(?!(?:true|false|null)$)[A-Za-z_][\w-]*(?: [\w-]+)*", re.IGNORECASE)


class ResultField(NamedTuple):
    """A field of the object that a function returns."""

    schema: Json
    is_optional: bool = False


def resolved(schema: Json) -> Json:
    """Return the named type that a schema refers to, or the schema itself."""
    if "$ref" not in schema:
        return schema
    definition: Json = schema["$defs"][_type_name(schema["$ref"])]
    return definition


def fields_of(schema: Json) -> dict[str, ResultField] | None:
    """Return the fields of the one object type that a schema allows besides null, or None if it is anything else."""
    definitions = schema.get("$defs", {})
    members = [member for member in schema.get("anyOf", [schema]) if member != {"type": "null"}]
    object_type = members[0]
    if "$ref" in object_type:
        object_type = definitions[_type_name(object_type["$ref"])]
    if len(members) != 1 or "properties" not in object_type or object_type.get("additionalProperties"):
        return None
    required = object_type.get("required", ())
    fields = {}
    for name, field_schema in object_type["properties"].items():
        standalone = {**field_schema, "$defs": definitions} if definitions else field_schema
        fields[name] = ResultField(standalone, is_optional=name not in required)
    return fields


def input_yaml(name: str, parameter: ParameterDescription) -> str:
    """Return one line of YAML that declares the input for a parameter."""
    return _line(name, input_rule(parameter))


def input_rule(parameter: ParameterDescription) -> Json:
    """Return the field that a parameter takes, with its types written out."""
    rule = _rule(parameter["schema"] or {})
    if "json_default" in parameter:
        rule["default"] = parameter["json_default"]
    elif "default" in parameter:
        rule["optional"] = True
    return rule


def output_yaml(name: str, field: ResultField) -> str:
    """Return one line of YAML that declares an output."""
    return _line(name, output_rule(field))


def output_rule(field: ResultField) -> Json:
    """Return the field that a part of the result fills, with its types written out."""
    rule = _rule(field.schema or {})
    if field.is_optional:
        rule["optional"] = True
    return rule


def _type_name(reference: str) -> str:
    return unquote(reference.rpartition("/")[2])


def _rule(schema: Json) -> Json:
    """Return a schema as a person would write it, without its default."""
    simplifier = _Simplifier(schema.get("$defs", {}))
    rule: Json = simplifier.simplify(schema, ())
    rule.pop("default", None)
    if simplifier.recursive_types:
        rule["$defs"] = simplifier.recursive_types
    return rule


class _Simplifier:
    """Drops the noise from a schema of pydantic's, and writes named types out unless they hold themselves.

    Attributes:
        recursive_types: The named types that had to stay, by name.
    """

    def __init__(self, definitions: Json) -> None:
        self._definitions = definitions
        self.recursive_types: Json = {}

    def simplify(self, node: Any, enclosing: tuple[str, ...]) -> Any:
        """Return a simpler copy of a part of the schema, which lies within the named types `enclosing`."""
        if isinstance(node, list):
            return [self.simplify(item, enclosing) for item in node]
        if not isinstance(node, dict):
            return node
        if is_file_schema(node):
            return {"type": "file", **{key: node[key] for key in ("description",) if key in node}}
        rule = self._simplify_keywords(node, enclosing)
        if "$ref" in rule:
            name = _type_name(rule["$ref"])
            if name not in enclosing:
                del rule["$ref"]
                return self.simplify(self._definitions[name], (*enclosing, name)) | rule
            if name not in self.recursive_types:
                self.recursive_types[name] = {}  # Ends the recursion of the next line.
                self.recursive_types[name] = self.simplify(self._definitions[name], (name,))
        if rule.get("anyOf") and all(member.keys() == {"type"} for member in rule["anyOf"]):
            type_names = [member["type"] for member in rule.pop("anyOf")]
            rule = {"type": type_names, **rule}
        return dict(sorted(rule.items(), key=lambda entry: entry[0] != "type"))  # The type comes first.

    def _simplify_keywords(self, node: Json, enclosing: tuple[str, ...]) -> Json:
        rule: Json = {}
        for key, value in node.items():
            if key in ("properties", "patternProperties"):
                rule[key] = {name: self.simplify(schema, enclosing) for name, schema in value.items()}
            elif key in _DATA_KEYWORDS:
                rule[key] = value
            elif key not in _DROPPED_KEYWORDS and (key, value) not in _REDUNDANT:
                rule[key] = self.simplify(value, enclosing)
        return rule


def _line(name: str, rule: Json) -> str:
    return f"{_inline_yaml(name)}: {shorthand(rule) or _inline_yaml(rule)}"


def shorthand(rule: Json) -> str | None:
    """Return a short form such as `string[]`, if the rule has one."""
    if rule.keys() == {"type"} and isinstance(rule["type"], str):
        return rule["type"]
    if rule.keys() == {"type", "items"} and rule["type"] == "array":
        item = shorthand(rule["items"])
        return f"{item}[]" if item else None
    return None


def _inline_yaml(value: Any, *, is_type: bool = False) -> str:
    """Write a value in YAML's flow style. As the name of a type, "null" needs no quotes."""
    if isinstance(value, dict):
        entries = [f"{_inline_yaml(key)}: {_inline_yaml(part, is_type=key == 'type')}" for key, part in value.items()]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_inline_yaml(item, is_type=is_type) for item in value) + "]"
    if isinstance(value, str) and (_NEEDS_NO_QUOTES.fullmatch(value) or (is_type and value == "null")):
        return value
    return json.dumps(value, ensure_ascii=False)
