"""Derives a contract from the description of a function."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import skillpin
from skillpin_plugins.python.contract import ResultField, fields_of
from skillpin_plugins.python.description import FunctionDescription, ParameterDescription, ResultDescription
from skillpin_plugins.python.files import TYPE_NAME, is_bytes_schema, with_files_for_names
from skillpin_plugins.sdk.files import is_file_schema

Json = dict[str, Any]

RESULT = "result"  # The output that holds a result which has no fields.

_HOLDS_SCHEMAS = {"items", "additionalProperties", "contains", "not", "if", "then", "else", "propertyNames"}
_HOLDS_SCHEMAS |= {
    "unevaluatedItems",
    "unevaluatedProperties",
    "contentSchema",
    "anyOf",
    "oneOf",
    "allOf",
    "prefixItems",
}
_HOLDS_MAPPING = {"properties", "patternProperties", "dependentSchemas"}
_HOLDS_DATA = {"type", "enum", "const", "required", "dependentRequired", "format", "pattern", "multipleOf"}
_HOLDS_DATA |= {"uniqueItems", "exclusiveMinimum", "exclusiveMaximum", "contentEncoding", "contentMediaType"}
_HOLDS_DATA |= {end + what for end in ("min", "max") for what in ("imum", "Length", "Items", "Properties", "Contains")}
_HOLDS_DATA |= {"description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
_REDUNDANT: tuple[tuple[str, Any], ...] = (("additionalProperties", True), ("items", {}), ("format", "path"))
_JSON_TYPES = {"string", "integer", "number", "boolean", "null", "array", "object"}
_REFERENCE = "#/$defs/"
_MODULE_PREFIX = re.compile(r".*__(?=[^_])")  # pydantic tells classes of one name apart by their modules.
_DEFINE_IT = "Each name in it must be imported or defined at the top of its module, from what is installed."


class Problem(NamedTuple):
    """Why an annotation cannot be a contract. `at` is `("inputs", name)` or `("outputs",)`."""

    at: tuple[str, ...]
    message: str
    hint: str


def problems_of(function: FunctionDescription) -> Iterator[Problem]:
    """Yield each annotation of a function that no field can stand for."""
    for name, parameter in _inputs_of(function).items():
        at = ("inputs", name)
        if opener := parameter.get("unmarked_resource"):
            hint = f'Put `@skillpin.resource` above it. If "{name}" is an input, take the function out.'
            yield Problem(at, f'the annotation of "{name}" names the function "{opener}", which is no resource', hint)
        elif parameter["unresolved"]:
            yield Problem(at, f'the annotation of "{name}" cannot be read: {parameter["unresolved"]}', _DEFINE_IT)
        elif parameter["schema"] is None:
            hint = (
                "Use JSON's types, a dataclass, a TypedDict, a pydantic model, or another type that pydantic knows. "
                "For an object such as a connection, use a resource."
            )
            yield Problem(at, f'"{name}" cannot be an input: no JSON value is of its type', hint)
    result = function["result"]
    if result["unresolved"]:
        yield Problem(("outputs",), f"the return annotation cannot be read: {result['unresolved']}", _DEFINE_IT)
    elif not result["has_schema"]:
        hint = "Return JSON's types, a dataclass, a TypedDict, a pydantic model, or another type that pydantic knows."
        yield Problem(("outputs",), "the result cannot be an output: its type has no JSON form", hint)


def derive(function: FunctionDescription) -> skillpin.DerivedContract:
    """Return the contract of a function. An annotation that has one of the `problems_of` it accepts any value."""
    types = _Types()
    parameters = _inputs_of(function)
    inputs = {}
    for name, parameter in parameters.items():
        input_name = _input_name(name, parameter, parameters)
        inputs[input_name] = _input_rule(types, parameter)
        if input_name != name:
            inputs[input_name]["x-parameter"] = name
    outputs = {}
    for name, field in _outputs_of(function["result"]).items():
        outputs[name] = types.rule(field.schema)
        if field.is_optional:
            outputs[name]["optional"] = True
    return skillpin.DerivedContract(inputs, outputs, types.by_name, function["doc"])


def derive_for(skill: skillpin.Skill, function: FunctionDescription) -> skillpin.DerivedContract:
    """Return the contract of a skill's function. Raises `CheckError` for a problem with a field that is not written."""
    faults = []
    for at, message, hint in problems_of(function):
        written = skill.option(at[0])
        if written is None or (len(at) > 1 and at[1] not in written):
            faults.append(skill.fault("bad-annotation", message, hint, at))
    if faults:
        raise skillpin.CheckError(faults)
    return derive(function)


def is_one_output(result: ResultDescription) -> bool:
    """Return whether the whole result is the output `result`, since its annotation names no fields to be outputs."""
    return result["shape"] != "nothing" and _result_fields(result) is None


def _inputs_of(function: FunctionDescription) -> dict[str, ParameterDescription]:
    """Return the parameters that are inputs. A private one keeps its default."""
    parameters = function["parameters"].items()
    return {name: parameter for name, parameter in parameters if not (name[0] == "_" and "default" in parameter)}


def _input_name(name: str, parameter: ParameterDescription, taken: Collection[str]) -> str:
    aliases = (alias for alias in parameter["aliases"] if alias.isidentifier() and alias not in taken)
    return next(aliases, name)


def _input_rule(types: "_Types", parameter: ParameterDescription) -> Json:
    rule = types.rule(_with_name(parameter["schema"] or {}))
    if "json_default" in parameter and types.accepts(rule, parameter["json_default"]):
        rule["default"] = parameter["json_default"]
    elif "default" in parameter:
        rule["optional"] = True
    return rule


def _outputs_of(result: ResultDescription) -> dict[str, ResultField]:
    if is_one_output(result):
        return {RESULT: ResultField(_with_name(result["schema"]))}
    return _result_fields(result) or {}


def _result_fields(result: ResultDescription) -> dict[str, ResultField] | None:
    if result["shape"] != "fields" or "anyOf" in result["schema"]:
        return None
    fields = fields_of(result["schema"])
    if untyped := result["untyped_fields"]:
        fields = {name: ResultField({}, is_optional=not is_required) for name, is_required in untyped.items()}
    return fields if fields is not None and all(name.isidentifier() for name in fields) else None


def _with_name(schema: Json) -> Json:
    """Turn the schema of a class, which pydantic writes out at the top, into a reference to a named type."""
    if (
        "title" not in schema
        or not schema.keys() & {"properties", "enum"}
        or schema["title"] in schema.get("$defs", ())
    ):
        return schema
    definition = {key: value for key, value in schema.items() if key not in ("$defs", "default")}
    definitions = {**schema.get("$defs", {}), schema["title"]: definition}
    return {"$ref": _REFERENCE + quote(schema["title"]), "$defs": definitions}


class _Types:
    """Turns pydantic's schemas into fields, and collects the named types that they use."""

    def __init__(self) -> None:
        self.by_name: Json = {}

    def rule(self, schema: Json) -> Json:
        """Return a schema as a field, with no default."""
        definitions = schema.get("$defs", {})
        names = self._add(definitions)
        rule: Json = _cleaned(schema, names)
        rule.pop("default", None)
        if "examples" in rule and not all(self.accepts(rule, example) for example in rule["examples"]):
            del rule["examples"]
        return rule

    def _add(self, definitions: Json) -> dict[str, str]:
        """Add the named types of one schema, and return the name that each has got.

        Two classes may have one name, and one class may be written otherwise than it is read.
        """
        stems = {key: _type_name(key) for key in definitions}
        numbers = dict.fromkeys(definitions, 1)
        while True:
            names = {key: stem if numbers[key] == 1 else f"{stem}{numbers[key]}" for key, stem in stems.items()}
            added: Json = {}
            for key, definition in definitions.items():
                cleaned = _cleaned(definition, names)
                if names[key] in added or self.by_name.get(names[key], cleaned) != cleaned:
                    numbers[key] += 1
                    break
                added[names[key]] = cleaned
            else:
                self.by_name |= added
                return names

    def accepts(self, rule: Json, value: Any) -> bool:
        """Return whether a value is JSON, and is valid for a field."""
        with suppress(ValueError):
            json.dumps(value, allow_nan=False)
            schema = with_files_for_names({"allOf": [rule], "$defs": self.by_name})
            return skillpin.compile_schema(schema).is_valid(value)
        return False


def _type_name(key: str) -> str:
    name = re.sub(r"\W", "_", _MODULE_PREFIX.sub("", re.sub(r"__\d+$", "", key)))
    return name if name.isidentifier() and name not in _JSON_TYPES else f"Type_{name}"


def _cleaned(schema: Any, names: dict[str, str]) -> Any:
    """Return a schema with only the keywords of a contract, and with these names in its references."""
    if isinstance(schema, list):
        return [_cleaned(item, names) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if is_file_schema(schema) or is_bytes_schema(schema):
        return {"type": TYPE_NAME, **{key: schema[key] for key in ("description", "deprecated") if key in schema}}
    rule: Json = {}
    for key, value in sorted(schema.items(), key=lambda entry: entry[0] != "type"):  # The type comes first.
        if (key, value) in _REDUNDANT:
            continue
        if key == "$ref":
            rule[key] = _REFERENCE + quote(names.get(unquote(value.removeprefix(_REFERENCE)), ""))
        elif key in _HOLDS_MAPPING:
            rule[key] = {name: _cleaned(part, names) for name, part in value.items()}
        elif key in _HOLDS_SCHEMAS:
            rule[key] = _cleaned(value, names)
        elif key in _HOLDS_DATA and _is_finite(value):
            rule[key] = value
    return rule


def _is_finite(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (ValueError, TypeError):
        return False
    return True
