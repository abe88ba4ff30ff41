"""Decides whether every value of one schema fits another. The flow check, the definition check and `diff` all ask here.

jsonschema-rs answers yes or no. This module finds the places that do not fit, and describes them in words.
"""

import json
from dataclasses import dataclass, replace
from typing import Any, Literal

import jsonschema_rs
from jsonschema_rs.canonical import CanonicalizationError, Containment, Satisfiability

from skillpin.schemas.schema import Schema
from skillpin.schemas.validation import CONSTRAINTS, compile_schema
from skillpin.values import brief, is_same

Extent = Literal["always", "sometimes", "unstated", "unknown"]

# Of several alternatives, the one whose misfits weigh least is taken as the one that was meant.
_WEIGHT = {"unknown": 1, "unstated": 1, "sometimes": 100, "always": 10_000}
# Keywords that are compared together.
_FAMILIES = (
    ("minimum", "exclusiveMinimum"),
    ("maximum", "exclusiveMaximum"),
    *((keyword,) for keyword in CONSTRAINTS if not keyword.lower().endswith(("minimum", "maximum", "const"))),
)
_KNOWN_FORMATS = frozenset(jsonschema_rs.known_formats(jsonschema_rs.Draft202012))
_MAX_DEPTH = 24


@dataclass(frozen=True)
class Misfit:
    """One place where a value that one schema gives may be refused by another.

    Attributes:
        path: The way to that place, such as `.cards[].title`.
        rule: The JSON Schema keyword that refuses.
        extent: How sure the refusal is. `always`: no value given there can fit. `sometimes`: the giving side names
            values that do not fit. `unstated`: the giving side says nothing on the matter. `unknown`: the rules
            cannot tell.
        given: The giving side, in words.
        wanted: The receiving side, in words.
    """

    path: str
    rule: str
    extent: Extent
    given: str
    wanted: str


def misfits(given: dict[str, Any], wanted: dict[str, Any]) -> list[Misfit]:
    """Return the places where values of the schema `given` may not fit the schema `wanted`.

    The list is empty only if every value is proved to fit. Each `$ref` must point into its own schema's `$defs`.
    """
    return _compare(Schema.of(given), Schema.of(wanted), "", set())


def _compare(given: Schema, wanted: Schema, path: str, seen: set[str]) -> list[Misfit]:
    """Return the misfits at `path` and below it. `seen` holds the pairs of schemas that were compared before."""
    is_covered = _covers(wanted, given)
    if is_covered:
        return []
    # A pair of named types is explained once: that ends recursion, and keeps shared types from multiplying the work.
    pair = json.dumps([given.node, wanted.node])
    is_inner_named_type = bool(path) and '"$ref"' in pair
    if is_inner_named_type and pair in seen:
        return []
    seen.add(pair)

    depth = path.count(".") + path.count("[")
    found = _compare_branches(given, wanted, path, seen) if depth < _MAX_DEPTH else []
    if found or is_inner_named_type:
        return found
    extent: Extent = "unknown" if is_covered is None else "sometimes"
    return [Misfit(path, "schema", extent, brief(given.node), brief(wanted.node))]


def _compare_branches(given: Schema, wanted: Schema, path: str, seen: set[str]) -> list[Misfit]:
    """Compare each alternative of `given`. A misfit is `always` only if no alternative can fit."""
    targets = wanted.branches()
    results = []
    for branch in given.branches():
        candidates = [target for target in targets if _overlap(branch.type, target.type)]
        if not candidates:
            found = [Misfit(path, "type", "always", str(given), str(wanted))]
        elif _covers(wanted, branch):
            found = []
        elif branch.type is None:
            found = [Misfit(path, "type", "unstated", str(given), str(wanted))]
        elif "enum" in branch.node or branch.type in ("boolean", "null"):
            found = _compare_values(branch, given, wanted, path)
        else:
            found = _compare_with_nearest(branch, candidates, wanted, path, seen)
        results.append((branch, found))

    # That null fits is no reason to think that a nullable value was meant to go there.
    decisive = [found for branch, found in results if branch.type != "null"] or [found for _, found in results]
    never_fits = all(any(misfit.extent == "always" for misfit in found) for found in decisive)
    every = [misfit for _, found in results for misfit in found]
    return list(dict.fromkeys(every if never_fits else map(_soften, every)))


def _compare_with_nearest(
    branch: Schema, candidates: list[Schema], whole: Schema, path: str, seen: set[str]
) -> list[Misfit]:
    """Return the misfits of `branch` with the candidate that it fits best."""
    if len(candidates) == 1:
        return _compare_overlapping(branch, candidates[0], whole, path, seen)
    results = [_compare_overlapping(branch, candidate, whole, path, set(seen)) for candidate in candidates]
    return min(results, key=lambda found: sum(_WEIGHT[misfit.extent] for misfit in found))


def _soften(misfit: Misfit) -> Misfit:
    """Turn `always` into `sometimes`, for a misfit of only one of several alternatives."""
    return replace(misfit, extent="sometimes") if misfit.extent == "always" else misfit


def _compare_values(branch: Schema, given: Schema, wanted: Schema, path: str) -> list[Misfit]:
    """Compare a branch that has only a few values, by validating each of them."""
    values = branch.node.get("enum", [True, False] if branch.type == "boolean" else [None])
    fits = [compile_schema(wanted.document).is_valid(value) for value in values]
    if all(fits):
        return []
    described = (_describe_constraints(target, tuple(CONSTRAINTS)) for target in wanted.branches())
    constraints = ", ".join(filter(None, described))
    words = f"{wanted} with {constraints}" if constraints else str(wanted)
    return [Misfit(path, "enum", "sometimes" if any(fits) else "always", str(given), words)]


def _compare_overlapping(given: Schema, wanted: Schema, whole: Schema, path: str, seen: set[str]) -> list[Misfit]:
    """Compare two branches whose types overlap. `whole` is the union that `wanted` is a branch of."""
    if "enum" in wanted.node:
        return [Misfit(path, "enum", "always" if _disjoint(given, wanted) else "unstated", str(given), str(whole))]
    found = []
    if (given.type, wanted.type) == ("number", "integer"):
        found.append(Misfit(path, "type", "sometimes", str(given), str(wanted)))
    found += filter(None, (_compare_constraints(given, wanted, family, path) for family in _FAMILIES))
    if given.type == "array":
        leading = max(len(side.node.get("prefixItems", [])) for side in (given, wanted))
        for index in range(min(leading + 1, given.node.get("maxItems", leading + 1))):
            where = f"{path}[{index if index < leading else ''}]"
            found += _compare(given.part(index), wanted.part(index), where, seen)
    if given.type == "object":
        found += _compare_objects(given, wanted, path, seen)
    return found


def _compare_constraints(given: Schema, wanted: Schema, family: tuple[str, ...], path: str) -> Misfit | None:
    """Compare two branches on one family of keywords, such as the lower bounds of a number."""
    constraint = {keyword: wanted.node[keyword] for keyword in family if keyword in wanted.node}
    if not constraint:
        return None
    is_covered = _covers(Schema(constraint), given)
    if is_covered or (family == ("format",) and constraint["format"] not in _KNOWN_FORMATS):
        return None

    stated = _describe_constraints(given, family)
    extent: Extent
    if _disjoint(given, Schema(constraint)):
        extent = "always"
    elif not stated:
        extent = "unstated"
    elif is_covered is None:
        extent = "unknown"
    else:
        extent = "sometimes"
    noun = str(Schema({"type": given.type}))
    return Misfit(
        path,
        rule=next(iter(constraint)),
        extent=extent,
        given=f"{noun} with {stated}" if stated else noun,
        wanted=f"{noun} with {_describe_constraints(wanted, family)}",
    )


def _describe_constraints(schema: Schema, keywords: tuple[str, ...]) -> str:
    stated = (keyword for keyword in keywords if schema.node.get(keyword, False) is not False)
    return " and ".join(CONSTRAINTS[keyword].format(brief(schema.node[keyword])) for keyword in stated)


def _compare_objects(given: Schema, wanted: Schema, path: str, seen: set[str]) -> list[Misfit]:
    """Compare two objects: each property that either one names, and then the properties that neither names."""
    found = []
    for name in dict.fromkeys([*given.properties, *wanted.properties, *wanted.node.get("required", [])]):
        found += _compare_property(given, wanted, name, f"{path}.{name}", seen)
    if given.is_closed:
        return found

    if wanted.is_closed:
        found.append(Misfit(path, "additionalProperties", "unstated", "open to other fields", "closed to other fields"))
    else:
        given_others = given.at(given.node.get("additionalProperties", True))
        wanted_others = wanted.at(wanted.node.get("additionalProperties", True))
        inner = _compare(given_others, wanted_others, f"{path}.*", seen)
        found += map(_soften, inner) if given.properties else inner
    return found


def _compare_property(given: Schema, wanted: Schema, name: str, path: str, seen: set[str]) -> list[Misfit]:
    is_declared = name in given.properties
    is_promised = name in given.node.get("required", [])
    found = []
    extent: Extent
    if name in wanted.node.get("required", []) and not is_promised:
        if not is_declared:
            return [Misfit(path, "required", _extent_of_absence(given), "not declared", "required")]
        extent = "sometimes" if "required" in given.node else "unstated"
        found.append(Misfit(path, "required", extent, "optional", "required"))

    if is_declared and wanted.is_closed and name not in wanted.properties:
        extent = "always" if is_promised else "sometimes"
        found.append(Misfit(path, "additionalProperties", extent, "declared", "not allowed"))
    elif is_declared or is_promised:
        found += _compare(given.part(name), wanted.part(name), path, seen)
    elif not given.is_closed and not _covers(wanted.part(name), given.part(name)):
        found.append(Misfit(path, "properties", "unstated", "not declared", str(wanted.part(name))))
    return found


def _extent_of_absence(given: Schema) -> Extent:
    """Return how sure it is that an object lacks a property which it does not declare."""
    if given.is_closed:
        return "always"
    return "sometimes" if given.properties else "unstated"


def _overlap(first: str | None, second: str | None) -> bool:
    """Return whether a value can have both types. None stands for any type."""
    return first is None or second is None or first == second or {first, second} == {"integer", "number"}


def _canonical(schema: Schema) -> jsonschema_rs.CanonicalSchema:
    return jsonschema_rs.canonicalize(
        schema.document, draft=jsonschema_rs.Draft202012, validate_formats=True, offline=True
    )


def _covers(wanted: Schema, given: Schema) -> bool | None:
    """Return whether every value of `given` fits `wanted`, or None where the library cannot decide."""
    if not wanted.node or is_same([wanted.node, wanted.defs], [given.node, given.defs]):
        return True
    try:
        verdict = _canonical(wanted).covers(_canonical(given))
    except CanonicalizationError:
        return None
    if verdict not in (Containment.YES, Containment.NO):
        return None
    return verdict == Containment.YES


def _disjoint(first: Schema, second: Schema) -> bool:
    """Return whether it is proved that no value fits both schemas."""
    try:
        return _canonical(first).intersect(_canonical(second)).satisfiability() == Satisfiability.NO
    except CanonicalizationError:
        return False
