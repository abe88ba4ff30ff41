"""Joins the sections of skillpin.yaml that plugins declare."""

from collections.abc import Iterable, Mapping
from typing import Any

from skillpin.faults import Fault

JsonSchema = dict[str, Any]


def merge_sections(answers: Iterable[Mapping[str, JsonSchema]], faults: list[Fault]) -> dict[str, JsonSchema]:
    """Return the schema of each section. Where two plugins define one setting differently, the first wins."""
    sections: dict[str, JsonSchema] = {}
    for answer in answers:
        for name, schema in answer.items():
            sections[name] = _merge(name, sections[name], schema, faults) if name in sections else schema
    return sections


def _merge(name: str, first: JsonSchema, second: JsonSchema, faults: list[Fault]) -> JsonSchema:
    """Return a schema that accepts the keys of both mappings, as when two plugins each add an `engine`."""
    if first == second:
        return first
    if "properties" not in first or second.get("type", "object") != "object":
        faults.append(_clash(name))
        return first

    properties = dict(first["properties"])
    for key, schema in second.get("properties", {}).items():
        if properties.setdefault(key, schema) != schema:
            faults.append(_clash(f"{name}.{key}"))
    merged = {**first, "properties": properties}
    if second.get("additionalProperties") is not False and "properties" not in second:
        merged.pop("additionalProperties", None)  # The second plugin names no keys, so any may be its own.
    return merged


def _clash(setting: str) -> Fault:
    message = f"two plugins define `{setting}` of skillpin.yaml"
    return Fault("duplicate-setting", message, "The second definition is not used. Uninstall one.", severity="warning")
