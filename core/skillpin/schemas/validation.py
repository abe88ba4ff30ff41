"""Whether a value fits a schema and, if not, which part does not, what was expected and what came."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import jsonschema_rs

from skillpin.schemas.schema import noun, type_of
from skillpin.values import Path, brief

Validator = jsonschema_rs.Draft202012Validator

# What each keyword asks for, in words. `{}` stands for its value.
DEMANDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "pattern": "text matching {}",
    "format": "the format {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "uniqueItems": "items that all differ",
    "minProperties": "at least {} fields",
    "maxProperties": "at most {} fields",
    "const": "{}",
}


class Problem(NamedTuple):
    """`path` leads to the value that is wrong, or to the field that is missing or unknown."""

    path: Path
    keyword: str
    text: str
    schema_path: Path


def compile_schema(document: dict[str, Any]) -> Validator:
    """Raises `jsonschema_rs.ValidationError` if it is no schema."""
    # Without `offline` the library would fetch http: and file: references.
    return Validator(document, validate_formats=True, offline=True)


def problems(validator: Validator, value: Any, most: int | None = None) -> list[Problem]:
    """Why `value` does not fit; empty if it does."""
    found = (problem for error in validator.iter_errors(value) for problem in _explain(error))
    return list(islice(found, most))


def _explain(error: jsonschema_rs.ValidationError) -> Iterator[Problem]:
    path, where = tuple(error.instance_path), tuple(error.schema_path)
    keyword, detail = error.kind.name, error.kind.as_dict()
    if keyword == "required":
        yield Problem((*path, detail["property"]), keyword, "is required, but missing", where)
    elif keyword == "additionalProperties":
        for name in detail["unexpected"]:
            yield Problem((*path, name), keyword, "is not a known field", where)
    elif "context" in detail and (alike := _alternatives_of_its_type(error, detail["context"])):
        for inner in min(alike, key=len):
            yield from _explain(inner)
    else:
        expected = _expected(error)
        got = brief(error.instance)
        if keyword in ("type", "anyOf", "oneOf") and error.instance is not None:
            got = f"{noun(type_of(error.instance))}: {got}"
        yield Problem(path, keyword, f"expected {expected}, got {got}" if expected else error.message[:300], where)


def _alternatives_of_its_type(
    error: jsonschema_rs.ValidationError, alternatives: list[list[jsonschema_rs.ValidationError]]
) -> list[list[jsonschema_rs.ValidationError]]:
    """Of a union's alternatives, the errors of those that the value was probably meant to fit."""
    if not all(alternatives):  # It fits more than one alternative of a oneOf.
        return []
    return [
        errors
        for errors in alternatives
        if not any(inner.kind.name == "type" and inner.instance_path == error.instance_path for inner in errors)
    ]


def _expected(error: jsonschema_rs.ValidationError) -> str | None:
    keyword, detail = error.kind.name, error.kind.as_dict()
    if keyword == "type":
        return " or ".join(noun(name) for name in sorted(detail["types"], key=lambda name: name == "null"))
    if keyword == "enum":
        return "one of " + brief(detail["options"], 200).removeprefix("[").removesuffix("]")
    if "context" in detail and all(detail["context"]):
        return " or ".join(_expected(errors[0]) or "something else" for errors in detail["context"])
    if keyword in DEMANDS:
        return DEMANDS[keyword].format(brief(next(iter(detail.values()), None)))
    return None
