"""Reads JSON and YAML that people type as data. It is strict, and names the place of a mistake."""

import json
import re
from dataclasses import dataclass
from typing import Any

import yaml

import skillpin

_JSON_OBJECT = re.compile(r"""\s*\{\s*["']""")
_JSON_HINT = "JSON needs double quotes around keys and texts, and a comma between items, but none after the last."
_NO_VALUE_HINT = "Write `key: value` with a space after the colon, a decimal as 1.5, and null for no value."


def load_json(content: bytes, name: str) -> Any:
    """Read a JSON file. Raises `CheckError`."""
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        message = f"not valid JSON: {error.msg}"
        fault = skillpin.Fault("json-syntax", message, _JSON_HINT, file=name, line=error.lineno, column=error.colno)
    except UnicodeDecodeError:
        fault = why_not_text(content, name)
    except RecursionError:
        fault = skillpin.Fault("limit", "the JSON nests too deeply", "Flatten it.", name)
    except ValueError:
        fault = skillpin.Fault("json-syntax", "a number has too many digits", "Quote it if it is text.", name)
    raise skillpin.CheckError(fault)


def load_yaml(content: bytes, name: str) -> Any:
    """Read YAML as `skillpin.load_yaml` does, but refuse a key without a value inside `{...}`.

    YAML takes `{a:1}` for `{"a:1": null}`, and `{price: 1,5}` for `{"price": 1, "5": null}`. Nobody means that.
    """
    data = skillpin.load_yaml(content, name)
    key = _key_without_value(content.decode("utf-8-sig"))
    if not key:
        return data
    quoted_key = json.dumps(getattr(key, "value", "")[:60], ensure_ascii=False)
    message = f"the key {quoted_key} has no value"
    line = key.start_mark.line + 1
    column = key.start_mark.column + 1
    raise skillpin.CheckError(skillpin.Fault("no-value", message, _NO_VALUE_HINT, file=name, line=line, column=column))


def load_either(content: bytes, name: str) -> Any:
    """Read JSON or else YAML. If it is neither, the fault is that of the one which it looks like."""
    try:
        return load_json(content, name)
    except skillpin.CheckError:
        return load_yaml_or_blame_json(content, name)


def load_yaml_or_blame_json(content: bytes, name: str) -> Any:
    """Read YAML. If that fails and the content looks like JSON, raise the fault that it has as JSON."""
    try:
        return load_yaml(content, name)
    except skillpin.CheckError as not_yaml:
        is_json = _looks_like_json(content[:4096].decode("utf-8-sig", "replace"))
        if is_json and not_yaml.faults[0].code in ("yaml-syntax", "limit"):
            load_json(content, name)  # This raises, unless it is valid JSON.
        raise


def why_not_text(content: bytes, name: str) -> skillpin.Fault:
    """Explain content that is not UTF-8: it is an archive, an image or the like, or else has another encoding."""
    try:
        skillpin.load_yaml(content, name)
    except skillpin.CheckError as error:
        if error.faults[0].code in ("wrong-format", "encoding"):
            return error.faults[0]
    return skillpin.Fault("encoding", "the file is not UTF-8 text", "Save it as UTF-8.", name)


def is_mistyped_data(text: str, error: skillpin.CheckError) -> bool:
    """Tell whether a text that could not be read was meant as data, where prose would be welcome too."""
    return _looks_like_json(text) or error.faults[0].code == "no-value"


def _looks_like_json(text: str) -> bool:
    """Tell whether a text opens as an object with a quoted key, which prose does not."""
    return bool(_JSON_OBJECT.match(text))


@dataclass
class _OpenCollection:
    """A list or a mapping that the parser is in. `key` is the event of the key that waits for its value."""

    is_in_braces: bool = False
    key: yaml.NodeEvent | None = None


def _key_without_value(text: str) -> Any:
    """Return the parser's event for the first key in a `{...}` that has no value, or None."""
    stack = [_OpenCollection()]
    for event in yaml.parse(text, yaml.CSafeLoader):
        current = stack[-1]
        if isinstance(event, yaml.NodeEvent) and current.is_in_braces:
            is_empty = isinstance(event, yaml.ScalarEvent) and not (event.value or event.style or event.tag)
            if current.key is None:
                current.key = event
            elif is_empty:
                return current.key
            else:
                current.key = None
        if isinstance(event, yaml.CollectionStartEvent):
            is_in_braces = isinstance(event, yaml.MappingStartEvent) and bool(event.flow_style)
            stack.append(_OpenCollection(is_in_braces))
        elif isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
    return None
