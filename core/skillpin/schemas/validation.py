"""Validates a value by a schema, and says which part is wrong, what was expected and what came."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import jsonschema_rs

from skillpin.schemas.schema import noun, type_of
from skillpin.shortening import shorten
from skillpin.values import Path, brief

Validator = jsonschema_rs.Draft202012Validator

# What each keyword asks for, in words. `{}` stands for its value.
CONSTRAINTS = {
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

# ISO 8601. The library's own rule is RFC 3339's, which has no sign, no fraction and no gap, as in PT1H5S.
_AMOUNT = r"[0-9]+(?:[.,][0-9]+(?=.$))?"  # Only the last one may have a fraction.
_DURATION = (
    rf"[-+]?P(?=.)({_AMOUNT}Y)?({_AMOUNT}M)?({_AMOUNT}W)?({_AMOUNT}D)?(T(?=.)({_AMOUNT}H)?({_AMOUNT}M)?({_AMOUNT}S)?)?"
)
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?"
_WITHOUT_ZONE = {"date-time": rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}T{_CLOCK}", "time": _CLOCK}


class Problem(NamedTuple):
    """One way in which a value is not valid.

    Attributes:
        path: The way to the value that is wrong, or to the field that is missing or unknown.
        keyword: The JSON Schema keyword that refuses it.
        text: What is wrong, in words.
        schema_path: The way to that keyword in the schema.
    """

    path: Path
    keyword: str
    text: str
    schema_path: Path


def compile_schema(document: dict[str, Any]) -> Validator:
    """Return a `jsonschema_rs` validator for a JSON Schema, by the rules that every contract is held to.

    Formats are enforced, and no reference is fetched.

    Raises:
        jsonschema_rs.ValidationError: The document is no schema.
    """
    # Without `offline` the library would fetch http: and file: references.
    return Validator(document, validate_formats=True, formats={"duration": _is_duration}, offline=True)


def _is_duration(text: str) -> bool:
    return re.fullmatch(_DURATION, text) is not None


def problems(validator: Validator, value: Any, limit: int | None = None) -> list[Problem]:
    """Return why `value` is not valid, up to `limit` reasons. The list is empty if it is valid."""
    found = (problem for error in validator.iter_errors(value) for problem in _explain(error))
    return list(islice(found, limit))


def _explain(error: jsonschema_rs.ValidationError) -> Iterator[Problem]:
    path, where = tuple(error.instance_path), tuple(error.schema_path)
    keyword, detail = error.kind.name, error.kind.as_dict()
    if keyword == "required":
        yield Problem((*path, detail["property"]), keyword, "is required, but missing", where)
    elif keyword == "additionalProperties":
        for name in detail["unexpected"]:
            yield Problem((*path, name), keyword, "is not a known field", where)
    elif "context" in detail and (likely := _likely_alternatives(error, detail["context"])):
        for inner in min(likely, key=len):
            yield from _explain(inner)
    else:
        expected = _expected(error)
        got = brief(error.instance)
        if keyword in ("type", "anyOf", "oneOf") and error.instance is not None:
            got = f"{noun(type_of(error.instance))}: {got}"
        if keyword == "format":
            got += _format_advice(detail["format"], str(error.instance))
        text = f"expected {expected}, got {got}" if expected else shorten(error.message, 300)
        yield Problem(path, keyword, text, where)


def _format_advice(name: str, text: str) -> str:
    """Return the cause and the remedy, for text that only nearly has the format `name`."""
    if name in _WITHOUT_ZONE and re.fullmatch(_WITHOUT_ZONE[name], text):
        return (
            ", which has no time zone. Add one, such as Z or +02:00 (in Python, `tzinfo=datetime.UTC`), "
            "or take `format` out of the contract"
        )
    if name == "duration":
        return ". Write it as in ISO 8601, such as PT1H30M or P2DT0.5S"
    return ""


def _likely_alternatives(
    error: jsonschema_rs.ValidationError, alternatives: list[list[jsonschema_rs.ValidationError]]
) -> list[list[jsonschema_rs.ValidationError]]:
    """Return the errors of those alternatives of a union that have the value's own type."""
    if not all(alternatives):  # It fits more than one alternative of a oneOf.
        return []
    return [
        errors
        for errors in alternatives
        if not any(inner.kind.name == "type" and inner.instance_path == error.instance_path for inner in errors)
    ]


def _expected(error: jsonschema_rs.ValidationError) -> str | None:
    """Return what the schema asks for, in words, or None if there are no words for that keyword."""
    keyword, detail = error.kind.name, error.kind.as_dict()
    if keyword == "type":
        return " or ".join(noun(name) for name in sorted(detail["types"], key=lambda name: name == "null"))
    if keyword == "enum":
        return "one of " + brief(detail["options"], 200).removeprefix("[").removesuffix("]")
    if "context" in detail and all(detail["context"]):
        return " or ".join(_expected(errors[0]) or "something else" for errors in detail["context"])
    if keyword in CONSTRAINTS:
        return CONSTRAINTS[keyword].format(brief(next(iter(detail.values()), None)))
    return None
