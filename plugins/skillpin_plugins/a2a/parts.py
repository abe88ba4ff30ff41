"""JSON in the parts of a message. A data part is a protobuf `Value`, in which every number is a double."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from a2a.helpers import new_data_part
from a2a.types import Part
from google.protobuf.json_format import MessageToDict

import skillpin

Json = dict[str, Any]

JSON, TEXT = "application/json", "text/plain"
_EXACT = 2**53
_DEEPEST = 24  # Protobuf stops at 100 messages in each other, and an object takes three.


def json_part(value: Any) -> Part:
    """A data part or, if that could not hold the value exactly, a text part of the type application/json."""
    if _is_carried(value, _DEEPEST):
        return new_data_part(value, JSON)
    return Part(text=json.dumps(value, ensure_ascii=False), media_type=JSON)


def data_in(parts: Sequence[Part], schema: Json) -> Any:
    """Objects are merged; of other values the last counts. None if no part holds data. Raises `SkillError`."""
    found = None
    for part in parts:
        if part.HasField("data"):
            value = with_integers(MessageToDict(part.data), schema)
        elif _is_json_text(part):
            value = _parsed(part.text)
        else:
            continue
        found = {**found, **value} if isinstance(found, dict) and isinstance(value, dict) else value
    return found


def has_data(parts: Sequence[Part]) -> bool:
    return any(part.HasField("data") or _is_json_text(part) for part in parts)


def text_in(parts: Sequence[Part], between: str = "\n") -> str | None:
    texts = [part.text for part in parts if part.HasField("text") and not _is_json_text(part)]
    return between.join(texts) if texts else None


def with_integers(value: Any, schema: Json) -> Any:
    """Whole numbers become integers, unless the schema, which has no `$ref`, says `number`. Raises `SkillError`."""
    if isinstance(value, dict):
        return {key: with_integers(part, _below(schema, key)) for key, part in value.items()}
    if isinstance(value, list):
        rest, most = _below(schema, None), max(len(each.get("prefixItems", ())) for each in _branches(schema))
        return [with_integers(part, _below(schema, at) if at < most else rest) for at, part in enumerate(value)]
    if not isinstance(value, float) or not value.is_integer():
        return value
    types = types_of(schema)
    if abs(value) < _EXACT:
        return value if "number" in types and "integer" not in types else int(value)
    if "integer" in types and "number" not in types:
        message = f"the integer {value:.0f} may have lost digits in a data part. Send it in a text part of type {JSON}"
        raise skillpin.SkillError(message, "inexact-number", retry=False)
    return value


def types_of(schema: Json) -> set[str]:
    """Those that the schema names."""
    names = {str: "string", int: "integer", bool: "boolean", float: "number"}
    found: set[str] = set()
    for branch in _branches(schema):
        named = branch.get("type", [])
        found.update([named] if isinstance(named, str) else named)
        found.update(names[type(each)] for each in branch.get("enum", ()) if type(each) in names)
    return found


def text_input(inputs: skillpin.Fields) -> str | None:
    """The input that plain text stands for: the only one that is required, or the only one at all, if it takes text."""
    names = inputs.required or inputs.names
    return names[0] if len(names) == 1 and "string" in (types_of(inputs.field(names[0])) or {"string"}) else None


def _branches(schema: Any) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        for keyword in ("allOf", "anyOf", "oneOf"):
            for each in schema.get(keyword, ()):
                yield from _branches(each)


def _below(schema: Json, key: str | int | None) -> Json:
    """The schema of a property, of an item, or with None of the items past `prefixItems`."""

    def part(branch: Json) -> Any:
        if isinstance(key, str):
            return branch.get("properties", {}).get(key, branch.get("additionalProperties"))
        first = branch.get("prefixItems", ())
        return first[key] if key is not None and key < len(first) else branch.get("items")

    return {"anyOf": [part(branch) for branch in _branches(schema)]}


def _is_json_text(part: Part) -> bool:
    return part.HasField("text") and part.media_type.partition(";")[0].strip().lower() == JSON


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise skillpin.SkillError(f"a part of type {JSON} is not JSON: {error}", "bad-part", retry=False) from None


def _is_carried(value: Any, levels: int) -> bool:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return levels > 0 and all(_is_carried(part, levels - 1) for part in parts)
    return not isinstance(value, int) or abs(value) < _EXACT
