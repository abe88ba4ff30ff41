"""Reads the value that a filled form stands for, and fills a form from a value.

What is filled has the form's shape, with texts and with the JSON of uploaded files. The page leaves out what is empty.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import skillpin
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.typed_values import convert, fits
from skillpin_plugins.server.service import RefusalError
from skillpin_plugins.web.field_errors import FieldError, FormError, describe_misfit
from skillpin_plugins.web.forms import JsonSchema, choices_of, control_of, title_of, without_null

FindFile = Callable[[Mapping[str, Any]], skillpin.File]
Path = tuple[str, ...]

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,1000}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_MASK = "***"
_LEFT_OUT = object()


def read_inputs(schema: JsonSchema, filled: Any, find_file: FindFile) -> dict[str, Any]:
    """Return the inputs of a run. One that is empty is left out, so that it gets its default. Raises `FormError`."""
    inputs: dict[str, Any] = _Reader(find_file, fills_outer_defaults=False).read(inline(schema), filled, "The form")
    return inputs


def read_answer(schema: Any, filled: Any, title: str) -> Any:
    """Return the answer to a question, with the default of whatever is empty. Raises `FormError`."""
    rule = inline(schema) if isinstance(schema, dict) else {}
    return _Reader(dict, fills_outer_defaults=True).read(rule, filled, title)


def fill_inputs(schema: JsonSchema, inputs: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return a form that is filled with a run's inputs, and the labels of those that it cannot hold as they were."""
    properties = inline(schema).get("properties", {})
    filled = {}
    lost = []
    for name, value in inputs.items():
        rule = properties.get(name)
        if rule is not None and not _has_mask(value):
            filled[name] = _text_of(rule, value)
        if name not in filled or not _stands_for(rule, filled[name], value):
            lost.append(title_of(rule, name))
    return filled, lost


class _Reader:
    """Reads one form, and collects an error for each of its controls that is wrong."""

    def __init__(self, find_file: Callable[[Mapping[str, Any]], Any], *, fills_outer_defaults: bool) -> None:
        self._find_file = find_file
        self._fills_outer_defaults = fills_outer_defaults
        self._errors: list[FieldError] = []

    def read(self, schema: JsonSchema, filled: Any, title: str) -> Any:
        value = self._field(schema, filled, (), title_of(schema, title), is_required=True)
        if self._errors:
            raise FormError(self._errors)
        return value

    def _field(self, schema: Any, filled: Any, path: Path, title: str, *, is_required: bool) -> Any:
        """Return the value of a control or a group, or `_LEFT_OUT`."""
        rule = without_null(schema)
        control = control_of(rule)
        if filled is None:
            if "default" in rule and len(path) == 1 and not self._fills_outer_defaults:
                return _LEFT_OUT
            if "default" in rule and fits(schema, rule["default"]):
                return rule["default"]
            if not is_required:
                return _LEFT_OUT
            filled = _nothing(control)
        if filled is None:
            verb = "Choose" if control in ("choice", "file") else "Fill in"
            self._errors.append({"path": list(path), "message": f"{verb} {title}."})
            return _LEFT_OUT

        errors_before = len(self._errors)
        try:
            value = self._group(rule, filled, path) if control == "group" else self._value(schema, filled, title)
            if len(self._errors) == errors_before and not fits(schema, value):
                raise _WrongError(describe_misfit(rule, value, title, has_lines=control == "lines"))
        except _WrongError as error:
            self._errors.append({"path": list(path), "message": str(error)})
            return _LEFT_OUT
        return value

    def _group(self, rule: JsonSchema, filled: Any, path: Path) -> dict[str, Any]:
        properties = rule["properties"]
        if not isinstance(filled, dict) or not filled.keys() <= properties.keys():
            raise _outdated()
        values = {}
        for name, schema in properties.items():
            is_required = name in rule.get("required", ())
            values[name] = self._field(
                schema, filled.get(name), (*path, name), title_of(schema, name), is_required=is_required
            )
        return {name: value for name, value in values.items() if value is not _LEFT_OUT}

    def _value(self, schema: Any, filled: Any, title: str) -> Any:
        rule = without_null(schema)
        control = control_of(rule)
        if control in ("several", "files") and isinstance(filled, list):
            return [self._value(rule["items"], part, title) for part in filled]
        if control == "file" and isinstance(filled, dict):
            try:
                return self._find_file(filled)
            except skillpin.SkillError:
                raise _WrongError(f"The file for {title} is no longer stored. Choose it again.") from None
        if not isinstance(filled, str) or control in ("several", "files", "file"):
            raise _outdated()
        if control == "choice":
            return next((choice["value"] for choice in choices_of(rule) if choice["key"] == filled), filled)
        if control == "lines":
            lines = [line for line in filled.split("\n") if line.strip()]
            return [self._value(rule["items"], line, f'"{line:.40}" in {title}') for line in lines]
        if control == "number":
            return _read_number(filled, title, is_whole=rule["type"] == "integer")
        return _read_data(filled, schema, title) if control == "json" else filled


class _WrongError(Exception):
    """What is typed into one control is wrong. The text says why, in that field's own words."""


def _outdated() -> RefusalError:
    return RefusalError("bad-request", "The form has changed since it was opened. Load the page again.")


def _nothing(control: str) -> Any:
    """Return what is filled into an empty control that is required, or None if it must not stay empty."""
    return {"group": {}, "several": [], "files": [], "lines": ""}.get(control)


def _read_number(text: str, title: str, *, is_whole: bool) -> int | float:
    """Read digits with a point. A comma may be a decimal one or group thousands, so it is never guessed at."""
    plain = unicodedata.normalize("NFKC", text) if all(map(_is_full_width, text.strip())) else text
    plain = plain.strip().replace("\N{MINUS SIGN}", "-")
    if _WHOLE_NUMBER.fullmatch(plain):
        return int(plain)
    if is_whole:
        raise _WrongError(f"{title} must be a whole number in digits alone, such as 1500.")
    if _NUMBER.fullmatch(plain) and math.isfinite(float(plain)):
        return float(plain)
    raise _WrongError(f"{title} must be a number with a point and no commas, such as 1.5 or 1500.")


def _is_full_width(character: str) -> bool:
    """Return whether it is ASCII, or ASCII as a Chinese or Japanese keyboard types it."""
    return character.isascii() or unicodedata.east_asian_width(character) == "F"


def _read_data(text: str, schema: Any, title: str) -> Any:
    try:
        return convert(text, partial(fits, schema), title)
    except skillpin.CheckError as error:
        raise _WrongError(f"{error.faults[0].message}. {error.faults[0].hint}".strip()) from None


def _text_of(schema: Any, value: Any) -> Any:
    """Return what a person would fill into a control for this value, or None if they would leave it empty."""
    rule = without_null(schema)
    control = control_of(rule)
    if value is None or control == "secret":
        return None
    if control == "group" and isinstance(value, dict):
        properties = rule["properties"]
        return {name: _text_of(properties[name], part) for name, part in value.items() if name in properties} or None
    if control in ("several", "files", "lines") and isinstance(value, list):
        parts = [_text_of(rule["items"], part) or "" for part in value]
        return ("\n".join(parts) if control == "lines" else parts) or None
    if control == "file":
        return value
    if isinstance(value, str) and control != "choice":
        return value.replace("\r\n", "\n").replace("\r", "\n") or None  # As a browser does.
    return json.dumps(value) if control == "choice" else json.dumps(value, ensure_ascii=False)


def _stands_for(schema: Any, filled: Any, value: Any) -> bool:
    """Return whether a control that is filled so gives this value."""
    if filled is None and "default" in without_null(schema):
        return bool(without_null(schema)["default"] == value)
    try:
        return bool(read_answer(schema, filled, "") == value)
    except RefusalError:
        return False


def _has_mask(value: Any) -> bool:
    """Return whether a secret may have been masked in a value."""
    return _MASK in json.dumps(value)
