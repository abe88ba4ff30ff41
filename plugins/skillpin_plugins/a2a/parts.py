"""Puts JSON into the parts of a message, and takes it out.

A data part is a protobuf `Value`, in which every number is a double. So integers need care in both directions.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from a2a.helpers import new_data_part
from a2a.types import Part
from google.protobuf.json_format import MessageToDict

import skillpin
from skillpin_plugins.sdk.files import is_file_schema
from skillpin_plugins.sdk.schemas import inline

JsonSchema = dict[str, Any]

JSON = "application/json"
TEXT = "text/plain"
ANY = "*/*"
INPUT = "input"  # The key in a file part's metadata that names the input which it is.
_EXACT_LIMIT = 2**53  # A double holds every integer below this.
_MAX_DEPTH = 24  # Protobuf stops at 100 messages in each other, and an object takes three.
_TYPE_NAMES = {str: "string", int: "integer", bool: "boolean", float: "number"}


def json_part(value: Any) -> Part:
    """Return a data part or, if that could not hold the value exactly, a text part of the type application/json."""
    if _fits_data_part(value, _MAX_DEPTH):
        return new_data_part(value, JSON)
    return Part(text=json.dumps(value, ensure_ascii=False), media_type=JSON)


def data_in(parts: Sequence[Part], schema: JsonSchema) -> Any:
    """Return the data in these parts, or None. Objects are merged; of other values the last counts.

    Raises:
        SkillError: A part is not the JSON that it claims to be, or an integer may have lost digits.
    """
    data = None
    for part in parts:
        if part.HasField("data"):
            value = _restore_integers(MessageToDict(part.data), schema)
        elif _is_json_text(part):
            value = _parse(part.text)
        else:
            continue
        data = {**data, **value} if isinstance(data, dict) and isinstance(value, dict) else value
    return data


def has_data(parts: Sequence[Part]) -> bool:
    """Return whether any part holds data, be it as JSON text."""
    return any(part.HasField("data") or _is_json_text(part) for part in parts)


def text_in(parts: Sequence[Part], separator: str = "\n") -> str | None:
    """Return the plain text in these parts, or None if there is none."""
    texts = [part.text for part in parts if part.HasField("text") and not _is_json_text(part)]
    return separator.join(texts) if texts else None


def types_of(schema: JsonSchema) -> set[str]:
    """Return the types that a schema names, and those of its `enum`, in any of its branches."""
    types: set[str] = set()
    for branch in _branches(schema):
        named = branch.get("type", [])
        types.update([named] if isinstance(named, str) else named)
        types.update(_TYPE_NAMES[type(value)] for value in branch.get("enum", ()) if type(value) in _TYPE_NAMES)
    return types


def is_file_part(part: Part) -> bool:
    """Return whether a part holds a file's bytes, or its address."""
    return part.HasField("raw") or part.HasField("url")


def file_fields(fields: skillpin.Fields) -> dict[str, bool]:
    """Return the fields that file parts can fill, each with whether it is a list of files and not a single one."""
    found = {}
    for name in fields.names if fields.has_files else ():
        branches = list(_branches(inline(fields.field(name))))
        if any(is_file_schema(item) for branch in branches for item in _branches(branch.get("items"))):
            found[name] = True
        elif any(map(is_file_schema, branches)):
            found[name] = False
    return found


def text_input(inputs: skillpin.Fields) -> str | None:
    """Return the input that plain text stands for: the only required one, or the only one at all, if it takes text.

    Files do not count, since they have parts of their own.
    """
    files = file_fields(inputs)
    others = [name for name in inputs.names if name not in files]
    names = [name for name in others if name in inputs.required] or others
    if len(names) != 1:
        return None
    types = types_of(inputs.field(names[0]))
    return names[0] if not types or "string" in types else None


def _restore_integers(value: Any, schema: JsonSchema) -> Any:
    """Make integers of whole numbers, unless the schema, which has no `$ref`, says `number`."""
    if isinstance(value, dict):
        return {key: _restore_integers(part, _schema_below(schema, key)) for key, part in value.items()}
    if isinstance(value, list):
        prefix_length = max(len(branch.get("prefixItems", ())) for branch in _branches(schema))
        rest = _schema_below(schema, None)
        return [
            _restore_integers(item, _schema_below(schema, index) if index < prefix_length else rest)
            for index, item in enumerate(value)
        ]
    if not isinstance(value, float) or not value.is_integer():
        return value
    types = types_of(schema)
    if abs(value) < _EXACT_LIMIT:
        return value if "number" in types and "integer" not in types else int(value)
    if "integer" in types and "number" not in types:
        message = f"the integer {value:.0f} may have lost digits in a data part. Send it in a text part of type {JSON}"
        raise skillpin.SkillError(message, "inexact-number", retry=False)
    return value


def _branches(schema: Any) -> Iterator[JsonSchema]:
    """Yield a schema and, at any depth, those in its `allOf`, `anyOf` and `oneOf`."""
    if isinstance(schema, dict):
        yield schema
        for keyword in ("allOf", "anyOf", "oneOf"):
            for branch in schema.get(keyword, ()):
                yield from _branches(branch)


def _schema_below(schema: JsonSchema, key: str | int | None) -> JsonSchema:
    """Return the schema of a property, of an item, or with None of the items past `prefixItems`."""

    def in_branch(branch: JsonSchema) -> Any:
        if isinstance(key, str):
            return branch.get("properties", {}).get(key, branch.get("additionalProperties"))
        prefix = branch.get("prefixItems", ())
        return prefix[key] if key is not None and key < len(prefix) else branch.get("items")

    return {"anyOf": [in_branch(branch) for branch in _branches(schema)]}


def _is_json_text(part: Part) -> bool:
    return part.HasField("text") and part.media_type.partition(";")[0].strip().lower() == JSON


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise skillpin.SkillError(f"a part of type {JSON} is not JSON: {error}", "bad-part", retry=False) from None


def _fits_data_part(value: Any, levels_left: int) -> bool:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return levels_left > 0 and all(_fits_data_part(part, levels_left - 1) for part in parts)
    return not isinstance(value, int) or abs(value) < _EXACT_LIMIT
