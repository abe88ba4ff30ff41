"""Writes the inputs of a skill or a flow as the parameters of a Python function.

Agent frameworks read a function's annotations with pydantic. So each has a plain type, by which pydantic validates,
and the input's whole schema, which pydantic passes on to the model.
"""

import inspect
import keyword
import operator
from copy import deepcopy
from functools import reduce
from typing import Annotated, Any

from pydantic import BaseModel, WithJsonSchema
from pydantic_core import MISSING

import skillpin
from skillpin_plugins.sdk.schemas import Json

_SCALARS: dict[str, Any] = {"string": str, "integer": int, "number": int | float, "boolean": bool, "null": type(None)}
# LangChain drops a parameter with one of these names, or fills it itself.
_LANGCHAIN_NAMES = {"args", "callbacks", "cls", "config", "kwargs", "run_manager", "self"}
_RESERVED = {*keyword.kwlist, *_LANGCHAIN_NAMES, *dir(BaseModel)}


class Parameters:
    """The parameters for the schema of a tool's inputs, which holds no `$ref`."""

    def __init__(self, schema: Json) -> None:
        self._schema = schema
        self._names = _parameter_names(list(schema["properties"]))  # By the input's name.
        self._input_names = {parameter: name for name, parameter in self._names.items()}

    def inputs(self, arguments: Json) -> Json:
        """Return the inputs that a call's arguments stand for."""
        return {self._input_names.get(name, name): value for name, value in arguments.items() if value is not MISSING}

    def schema(self) -> Json:
        """Return the schema of the arguments: that of the inputs, with the parameters' names."""
        schema = deepcopy(self._schema)
        schema["properties"] = {self._names[name]: field for name, field in schema["properties"].items()}
        schema["required"] = [self._names[name] for name in schema["required"]]
        return schema

    def signature(self) -> inspect.Signature:
        """Return a signature with a keyword-only parameter for each input."""
        return inspect.Signature([*map(self._parameter, self._names)], return_annotation=dict[str, Any] | str)

    def docstring(self, description: str) -> str:
        """Return the description, and then what is said of each input, in the Google style."""
        lines = [
            f"    {self._names[name]}: {' '.join(field['description'].split())}"
            for name, field in self._schema["properties"].items()
            if field.get("description")
        ]
        return "\n".join([description, "", "Args:", *lines]) if lines else description

    def _parameter(self, name: str) -> inspect.Parameter:
        field = self._schema["properties"][name]
        shown = _for_strict_models(field)
        default: Any = inspect.Parameter.empty
        if name not in self._schema["required"]:
            shown = _or_null(shown)
            # Frameworks pass the default of what the model has left out. Where null means something, None would lie.
            left_out = MISSING if _admits_null(field) else None
            default = deepcopy(field["default"]) if "default" in field else left_out
        annotation = Annotated[_python_type(shown), WithJsonSchema(shown)]  # type: ignore[valid-type]
        return inspect.Parameter(
            self._names[name], inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
        )


def _parameter_names(names: list[str]) -> dict[str, str]:
    """Return a parameter's name for each input. One that Python or a framework would refuse gets a `_` at its end."""
    parameters = {name: name for name in names}
    for name in names:
        if name in _RESERVED or name.startswith("_"):  # To pydantic, a name that starts so is private.
            stem = name.lstrip("_")
            parameter = f"{stem}_" if stem.isidentifier() else f"input{name}"
            while parameter in parameters.values():
                parameter += "_"
            parameters[name] = parameter
    return parameters


def _python_type(schema: Json) -> Any:
    """Return a type that admits every value of a schema, and that pydantic leaves as it is."""
    if "type" in schema:
        names = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
        types = [_named_type(name, schema) for name in names]
    else:
        branches = schema.get("anyOf") or schema.get("oneOf") or ()
        types = [_python_type(branch) if isinstance(branch, dict) else Any for branch in branches]
    return reduce(operator.or_, types) if types and Any not in types else Any


def _named_type(name: str, schema: Json) -> Any:
    if name == "object":
        return dict[str, Any]
    if name == "array":
        items = schema.get("items")
        has_one_type = isinstance(items, dict) and "prefixItems" not in schema
        return list[_python_type(items) if has_one_type else Any]  # type: ignore[misc, arg-type]
    return _SCALARS[name]


def _for_strict_models(schema: Any) -> Any:
    """Return a copy of a schema that loses nothing when a framework makes it strict.

    Then every field is required, so an optional one must admit null. And every object is closed, so one that has no
    fields must say that it is open, or it could only be empty.
    """
    if not isinstance(schema, dict):
        return schema
    shown = deepcopy(schema)
    if shown.pop("x-type", None) == "file":  # Strict providers refuse a keyword that they do not know.
        shown.setdefault("description", "A file, exactly as a tool or the user has given it.")
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        if key in shown:
            shown[key] = [_for_strict_models(part) for part in shown[key]]
    if "items" in shown:
        shown["items"] = _for_strict_models(shown["items"])
    for name, field in shown.get("properties", {}).items():
        is_required = name in shown.get("required", ()) or not isinstance(field, dict)
        shown["properties"][name] = _for_strict_models(field) if is_required else _or_null(_for_strict_models(field))
    if "object" in shown.get("type", ()) and not shown.get("properties"):
        shown.setdefault("additionalProperties", True)
    return shown


def _or_null(schema: Json) -> Json:
    if _admits_null(schema):
        return schema
    notes: Json = {key: schema[key] for key in ("description", "default") if key in schema}
    rules = {key: rule for key, rule in schema.items() if key not in notes}
    return {"anyOf": [rules, {"type": "null"}], **notes}


def _admits_null(schema: Json) -> bool:
    return skillpin.compile_schema(schema).is_valid(None)
