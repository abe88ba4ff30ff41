"""Works out the fields that a skill.yaml should have, given its function.

A field that passes the definition check stays exactly as it is written. Any other takes the annotation's type, and
keeps what it promises beyond that.
"""

from contextlib import suppress
from typing import Any

import skillpin
from skillpin_plugins.python.compare import Comparison, Side
from skillpin_plugins.python.contract import ResultField, input_rule, output_rule, shorthand
from skillpin_plugins.python.derivation import RESULT
from skillpin_plugins.python.description import FunctionDescription
from skillpin_plugins.sdk.schemas import inline

Json = dict[str, Any]

_NOTES = ("title", "description", "deprecated", "$comment")
_NUMBER_RULES = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_RULES_BY_TYPE = {
    "integer": _NUMBER_RULES,
    "number": _NUMBER_RULES,
    "string": ("minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"),
    "array": ("minItems", "maxItems", "uniqueItems", "contains", "items"),
    "object": ("minProperties", "maxProperties", "propertyNames", "additionalProperties"),
}


def refreshed(skill: skillpin.Skill, function: FunctionDescription, comparison: Comparison) -> skillpin.DerivedContract:
    """Return the fields for the skill's file."""
    inputs = {
        name: input_rule(parameter)
        for name, parameter in comparison.parameters.items()
        if name in skill.inputs.names or comparison.is_disputed("input", name)
    }
    outputs = _returned(skill, function, comparison)
    return skillpin.DerivedContract(
        _side(skill, "input", inputs, comparison, keeps_others=function["var_keyword"] is not None),
        _side(skill, "output", outputs or {}, comparison, keeps_others=outputs is None),
    )


def _returned(skill: skillpin.Skill, function: FunctionDescription, comparison: Comparison) -> dict[str, Json] | None:
    """Return the outputs that the annotation states, or None if it leaves them open."""
    names = skill.outputs.names
    if comparison.shape == "value" and len(names) <= 1:
        return {names[0] if names else RESULT: output_rule(ResultField(function["result"]["schema"]))}
    if comparison.shape == "nothing" and skill.outputs.required:
        return {}
    if comparison.result_fields is None:
        return None
    return {name: output_rule(field) for name, field in comparison.result_fields.items() if name.isidentifier()}


def _side(skill: skillpin.Skill, side: Side, derived: Json, comparison: Comparison, *, keeps_others: bool) -> Json:
    written: Json = skill.option(f"{side}s", {})
    fields = skill.inputs if side == "input" else skill.outputs
    result = {}
    for name, rule in written.items():
        if name not in derived:
            if keeps_others or name.startswith("x-"):
                result[name] = rule
        elif comparison.has_other_type(side, name):
            own_keys = {key: rule[key] for key in _as_mapping(rule) if key.startswith("x-")}
            result[name] = _short(_merged(inline(fields.field(name)), derived[name]) | own_keys, rule)
        elif comparison.is_disputed(side, name):
            presence = {key: derived[name][key] for key in ("default", "optional") if key in derived[name]}
            rest = {key: value for key, value in _as_mapping(rule).items() if key not in ("default", "optional")}
            result[name] = _short(rest | presence, rule)
        else:
            result[name] = rule
    return result | {name: _short(rule, None) for name, rule in derived.items() if name not in written}


def _as_mapping(rule: Any) -> Json:
    return rule if isinstance(rule, dict) else {"type": rule}


def _short(rule: Json, written: Any) -> Any:
    """Return a rule with its types as names where they can be, unless it was written in full."""
    if not isinstance(written, dict) and (name := shorthand(rule)):
        return name
    written = written if isinstance(written, dict) else {}
    short = dict(rule)
    if isinstance(rule.get("items"), dict):
        short["items"] = _short(rule["items"], written.get("items"))
    if isinstance(rule.get("properties"), dict):
        before = written.get("properties") or {}
        short["properties"] = {
            name: _short(part, before.get(name)) if isinstance(part, dict) else part
            for name, part in rule["properties"].items()
        }
    return short


def _merged(written: Any, derived: Any) -> Any:
    """Return the derived schema, with the notes and the further rules of the written one that still apply."""
    if not isinstance(written, dict) or not isinstance(derived, dict):
        return derived
    merged = derived | {key: written[key] for key in _NOTES if key in written}
    declared = derived.get("type", [])
    for name in [declared] if isinstance(declared, str) else declared:
        for key in _RULES_BY_TYPE.get(name, ()):
            if key in written:
                merged[key] = _tighter(key, written[key], derived[key]) if key in derived else written[key]
    if "properties" in derived:
        properties = written.get("properties", {})
        merged["properties"] = {
            name: _merged(properties.get(name), part) for name, part in derived["properties"].items()
        }
        if required := [name for name in written.get("required", ()) if name in derived["properties"]]:
            merged["required"] = list(dict.fromkeys([*required, *derived.get("required", ())]))
    if "anyOf" in derived:
        options = written.get("anyOf", [{key: written[key] for key in written if key not in _NOTES}])
        merged["anyOf"] = [_merged(_same_type(options, option), option) for option in derived["anyOf"]]
    for key in ("enum", "examples"):
        if key in written and (values := _accepted(written[key], derived)):
            merged[key] = values
    if "const" in written and _accepted([written["const"]], derived):
        merged["const"] = written["const"]
    return merged


def _tighter(key: str, written: Any, derived: Any) -> Any:
    if key.startswith(("min", "exclusiveMin")):
        return max(written, derived)
    if key.startswith(("max", "exclusiveMax")):
        return min(written, derived)
    return _merged(written, derived)


def _same_type(options: list[Any], wanted: Json) -> Any:
    return next((option for option in options if _as_mapping(option).get("type") == wanted.get("type")), None)


def _accepted(values: list[Any], rule: Json) -> list[Any]:
    with suppress(ValueError):
        validator = skillpin.compile_schema(rule)
        return [value for value in values if validator.is_valid(value)]
    return []
