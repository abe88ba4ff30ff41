"""Reads a data set from JSON lines, YAML or a table."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import yaml

import skillpin
from skillpin_plugins.evals.cases import DataSet, Json, choices
from skillpin_plugins.evals.tables import read_table
from skillpin_plugins.sdk import syntax
from skillpin_plugins.sdk.inputs import read_file_argument

_MAX_MB = 64
# For each key of an example, the types of its value and the words for them.
_KEYS: dict[str, tuple[type | tuple[type, ...], str]] = {
    "name": (str, "a text"),
    "with": (dict, "a mapping"),
    "outputs": (dict, "a mapping"),
    "error": (str, "an error's code"),
    "mock": (dict, "a mapping"),
    "answers": ((dict, list), "a mapping or a list"),
}
# How a list of examples starts, in JSON or in YAML.
_ONE_DOCUMENT = re.compile(r'\s*(\[|-|examples:|\{\s*"examples")')
_SHAPE = 'An example is written {"with": {...}, "outputs": {...}}.'


def read_data_set(name: str, flows: Sequence[skillpin.Flow]) -> DataSet:
    """Read the file with this name. The contracts of the `flows` give a table's cells their types.

    Bad lines are noted in the data set. Raises `CheckError` if the file as a whole cannot be read.
    """
    text = _read_text(name)
    data_set = DataSet(name)
    suffix = PurePath(name).suffix.lower()
    if suffix in (".csv", ".tsv"):
        examples = read_table(text, flows, data_set)
    elif suffix in (".yaml", ".yml") or _ONE_DOCUMENT.match(text):
        examples = _read_yaml(text, data_set)
    elif suffix in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith("{"):
        examples = _read_lines(text, data_set)
    else:
        examples = read_table(text, flows, data_set)
    for line, example in examples:
        if _is_example(example, line, data_set):
            data_set.add(line, example)
    if not data_set.cases and not data_set.errors:
        raise skillpin.CheckError(skillpin.Fault("empty-file", "the data set has no cases", _SHAPE, name))
    return data_set


def _read_text(name: str) -> str:
    try:
        content = read_file_argument(name, max_mb=_MAX_MB, hint="Take a sample, or split it.")
    except OSError as error:
        message = f"cannot read the data set: {error.strerror}"
        raise skillpin.CheckError(skillpin.Fault("unreadable-file", message, "Check the path.", name)) from None
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise skillpin.CheckError(syntax.why_not_text(content, name)) from None
    if "\0" in text:
        raise skillpin.CheckError(syntax.why_not_text(content, name))
    if not text.strip():
        raise skillpin.CheckError(skillpin.Fault("empty-file", "the data set has no cases", _SHAPE, name))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_lines(text: str, data_set: DataSet) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            example = json.loads(
                line.lstrip("\ufeff"),  # Where files were joined.
                object_pairs_hook=_without_duplicates,
                parse_constant=_finite,
                parse_float=_finite,
            )
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else str(error)
            data_set.refuse(number, "json-syntax", f"not valid JSON: {cause}", "Write one whole example on each line.")
        else:
            yield number, example


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    data: Json = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f'the key "{key}" is given twice')
        data[key] = value
    return data


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a finite number")
    return number


def _read_yaml(text: str, data_set: DataSet) -> Iterator[tuple[int, Any]]:
    """Read a list of examples, which may stand under the key `examples`."""
    data = syntax.load_yaml_or_blame_json(text.encode(), data_set.name)
    node = yaml.compose(text, yaml.CSafeLoader)
    if isinstance(data, dict) and node:
        data = data.get("examples")
        node = next((value for key, value in node.value if key.value == "examples"), None)
    if not isinstance(data, list) or not node:
        hint = "Start each example with `- with:`."
        raise skillpin.CheckError(skillpin.Fault("bad-value", "a data set is a list of examples", hint, data_set.name))
    for item, example in zip(node.value, data, strict=True):
        yield item.start_mark.line + 1, example


def _is_example(example: Any, line: int, data_set: DataSet) -> bool:
    """Return whether a value has the keys of an example. If not, note why."""
    if not isinstance(example, dict):
        data_set.refuse(line, "bad-example", "this is not an example", _SHAPE)
        return False
    errors_before = len(data_set.errors)
    for key, value in example.items():
        if key in _KEYS:
            types, words = _KEYS[key]
            if value is not None and not isinstance(value, types):
                data_set.refuse(line, "bad-value", f"`{key}` must be {words}", _SHAPE)
        elif not key.startswith("x-"):
            hint = f"{choices('The keys are', key, list(_KEYS))} A key of your own starts with x-."
            data_set.refuse(line, "unknown-key", f'unknown key "{key}"', hint)
    if example.get("outputs") and example.get("error"):
        data_set.refuse(line, "bad-example", "an example expects outputs or an error, not both", "Remove one.")
    return len(data_set.errors) == errors_before
