"""Puts a skill's contract in words: its fields at every depth with their bounds, its checks and its policies."""

import json
from collections.abc import Iterator
from typing import Any, TypedDict

import skillpin
from skillpin_plugins.sdk.files import is_file_schema
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.web.forms import JsonSchema, without_null
from skillpin_plugins.web.replies import Json

_POLICIES = (
    *("approve", "approver", "expires", "retry", "timeout", "at_most_once", "cache"),
    *("concurrency", "breaker", "budget", "isolation"),
)
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "over {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "under {}",
    "multipleOf": "a multiple of {}",
    "minLength": "length at least {}",
    "maxLength": "length at most {}",
    "pattern": "matches {}",
    "minItems": "length at least {}",
    "maxItems": "length at most {}",
    "const": "always {}",
}
_BRANCHES = {"anyOf": "either", "oneOf": "either", "allOf": "and"}
# The keywords that a row shows in another way, or that bind nobody. Any other is shown as it is written.
_NO_BOUNDS = {
    *("type", "format", "title", "description", "default", "examples", "properties", "required"),
    *("items", "prefixItems", "additionalProperties", *_BRANCHES),
}
_CHOICES_IN_TYPE = 12  # `Fields.describe` names no more.


class _Field(TypedDict):
    """One field. `path` is such as `lines[].price`, and `need` is "optional", its default or nothing."""

    path: str
    depth: int
    type: str
    need: str
    bounds: list[str]
    description: str


def describe_contract(skill: skillpin.Skill) -> Json:
    """Return what a skill takes and gives, its checks and policies as they are written, and its pack's config."""
    checks = skill.option("checks", [])
    policies = {key: skill.option(key) for key in _POLICIES}
    return {
        "inputs": list(_inner_fields(inline(skill.inputs.schema), "", 0)),
        "outputs": list(_inner_fields(inline(skill.outputs.schema), "", 0)),
        "checks": [check for check in (checks if isinstance(checks, list) else [checks]) if isinstance(check, dict)],
        "policies": [(key, _in_words(value)) for key, value in policies.items() if value is not None],
        "config": [{"name": name, **value} for name, value in skill.pack.config.items()],
    }


def _fields(schema: JsonSchema, path: str, depth: int, need: str = "") -> Iterator[_Field]:
    """Yield a field, and then those inside it."""
    rule = without_null(schema)
    if "default" in rule:
        need = f"default {_as_json(rule['default'])}"
    alone = skillpin.Fields({"type": "object", "properties": {"it": schema}, "required": []})
    yield _Field(
        path=path,
        depth=depth,
        type=alone.describe("it"),
        need=need,
        bounds=list(_bounds(rule)),
        description=str(rule.get("description", "")).strip(),
    )
    yield from _inner_fields(rule, path, depth + 1)


def _inner_fields(rule: JsonSchema, path: str, depth: int) -> Iterator[_Field]:
    """Yield the fields of an object, and any items or branches of which the type in words does not say all."""
    if is_file_schema(rule):
        return
    prefix = f"{path}." if path else ""
    for name, part in rule.get("properties", {}).items():
        if part is not False:
            need = "" if name in rule.get("required", ()) else "optional"
            yield from _fields({} if part is True else part, prefix + name, depth, need)
    for index, part in enumerate(rule.get("prefixItems", ())):
        yield from _fields(without_null(part), f"{path}[{index}]", depth)
    if _says_more(rule.get("items")):
        yield from _fields(rule["items"], f"{path}[]", depth)
    if isinstance(rule.get("additionalProperties"), dict):
        yield from _fields(rule["additionalProperties"], f"{prefix}*", depth)
    for keyword, word in _BRANCHES.items():
        branches = [branch for branch in rule.get(keyword, ()) if isinstance(branch, dict)]
        if any(map(_says_more, branches)):
            for branch in branches:
                yield from _fields(branch, path, depth, word)


def _says_more(schema: Any) -> bool:
    """Return whether a schema has more than a plain type."""
    return isinstance(schema, dict) and not is_file_schema(schema) and bool(schema.keys() - {"type", "title"})


def _bounds(rule: JsonSchema) -> Iterator[str]:
    for keyword, value in rule.items():
        is_in_type = keyword == "enum" and len(value) <= _CHOICES_IN_TYPE
        if keyword in _BOUNDS:
            yield _BOUNDS[keyword].format(value if keyword == "pattern" else _as_json(value))
        elif not (keyword in _NO_BOUNDS or keyword.startswith(("x-", "$")) or is_in_type):
            yield f"{keyword}: {_as_json(value)}"


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_in_words(part)}" for key, part in value.items())
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
