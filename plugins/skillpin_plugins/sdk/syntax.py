"""JSON and YAML that people type as data: read strictly, and refused with the place of a mistake."""

import json
import re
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
        fault = skillpin.Fault("json-syntax", message, _JSON_HINT, name, error.lineno, error.colno)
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
    if key := _key_without_value(content.decode("utf-8-sig")):
        message = f"the key {json.dumps(getattr(key, 'value', '')[:60], ensure_ascii=False)} has no value"
        line, column = key.start_mark.line + 1, key.start_mark.column + 1
        raise skillpin.CheckError(skillpin.Fault("no-value", message, _NO_VALUE_HINT, name, line, column))
    return data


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
            load_json(content, name)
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


def _key_without_value(text: str) -> Any:
    """Find the parser's event for the first such key."""
    # For each open collection: whether it is a `{...}`, and the key that waits for its value.
    in_braces: list[bool] = [False]
    keys: list[Any] = [None]
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.NodeEvent) and in_braces[-1]:
            is_missing = isinstance(event, yaml.ScalarEvent) and not (event.value or event.style or event.tag)
            if keys[-1] and is_missing:
                return keys[-1]
            keys[-1] = None if keys[-1] else event
        if isinstance(event, yaml.CollectionStartEvent):
            in_braces.append(isinstance(event, yaml.MappingStartEvent) and bool(event.flow_style))
            keys.append(None)
        elif isinstance(event, yaml.CollectionEndEvent):
            in_braces.pop()
            keys.pop()
    return None
