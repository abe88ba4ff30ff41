"""Converts text that people type into values that fit a schema."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import skillpin
from skillpin_plugins.sdk.syntax import is_mistyped_data, load_yaml_or_blame_json


def convert(text: str, accepts: Callable[[Any], bool], label: str, *, may_be_prose: bool = False) -> Any:
    """Read `text` as JSON, as itself or else as YAML, whichever fits first. If none fits, return what best shows why.

    Mistyped data raises `CheckError`, with `label` and the place of the mistake. With `may_be_prose`, only a text that
    was plainly meant as data does.
    """
    as_json = _read_json(text)
    with suppress(ValueError):  # The text is not valid Unicode.
        if accepts(as_json):
            return as_json
        if accepts(text):
            return text
        if text.strip() and as_json is text:
            as_yaml = _read_yaml(text, label, may_be_prose=may_be_prose)
            if accepts(as_yaml):
                return as_yaml
    return as_json


def fits(schema: Any, value: Any) -> bool:
    """Tell whether a value is valid by a JSON Schema."""
    return skillpin.compile_schema(schema).is_valid(value)


def _read_json(text: str) -> Any:
    """Return the value that a text spells in JSON. If that is none, or a string, return the text with its quotes."""
    try:
        value = json.loads(text, parse_constant=int)  # int("NaN") raises: JSON has no such value.
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, str) else value


def _read_yaml(text: str, label: str, *, may_be_prose: bool) -> Any:
    """Read a text that is not JSON as YAML. One that is neither, and does not look like data, stays a text."""
    try:
        return load_yaml_or_blame_json(text.encode(), label)
    except skillpin.CheckError as error:
        is_bracketed = text.lstrip().startswith(("{", "[")) and not may_be_prose
        if not is_bracketed and not is_mistyped_data(text, error):
            return text
        fault = error.faults[0]
        place = f", line {fault.line}, column {fault.column}" if fault.line and fault.column else ""
        raise skillpin.CheckError(skillpin.Fault("bad-input", f"{label}{place}: {fault.message}", fault.hint)) from None
