"""Whether every value of one schema fits another. The flow check, the definition check and `diff` all ask here.

jsonschema-rs decides that question. This module finds where, and says it in words.
"""

import json
from dataclasses import dataclass, replace
from typing import Any, Literal

import jsonschema_rs
from jsonschema_rs.canonical import CanonicalizationError, Containment, Satisfiability

from skillpin.schemas.schema import Schema
from skillpin.schemas.validation import DEMANDS, compile_schema
from skillpin.values import brief, is_same

Extent = Literal["always", "sometimes", "unstated", "unknown"]

_WEIGHT = {"unknown": 1, "unstated": 1, "sometimes": 100, "always": 10_000}
_FAMILIES = (
    ("minimum", "exclusiveMinimum"),
    ("maximum", "exclusiveMaximum"),
    *((keyword,) for keyword in DEMANDS if not keyword.lower().endswith(("minimum", "maximum", "const"))),
)
_KNOWN_FORMATS = frozenset(jsonschema_rs.known_formats(jsonschema_rs.Draft202012))
_DEEPEST = 24


@dataclass(frozen=True)
class Misfit:
    """One place where a value that is given may be refused.

    `path` leads there, as in `.cards[].title`. `rule` is the JSON Schema keyword that refuses. `given` and
    `wanted` describe both sides in words. `extent` says how sure the refusal is:

    - `always`: no value given there can fit;
    - `sometimes`: the giving side names values that do not fit;
    - `unstated`: the giving side says nothing on the matter;
    - `unknown`: the rules cannot tell.
    """

    path: str
    rule: str
    extent: Extent
    given: str
    wanted: str


def misfits(given: dict[str, Any], wanted: dict[str, Any]) -> list[Misfit]:
    """Where values of the schema `given` may not fit the schema `wanted`. Empty only if every one is proved to fit.

    Each `$ref` must point into its own schema's `$defs`.
    """
    return _compare(Schema.of(given), Schema.of(wanted), "", set())


def _compare(given: Schema, wanted: Schema, path: str, seen: set[str]) -> list[Misfit]:
    covered = _covers(wanted, given)
    if covered:
        return []
    # A pair of named types is explained once: that ends recursion, and keeps shared types from multiplying the work.
    pair = json.dumps([given.node, wanted.node])
    if '"$ref"' in pair and pair in seen and path:
        return []
    seen.add(pair)
    found = _compare_branches(given, wanted, path, seen) if path.count(".") + path.count("[") < _DEEPEST else []
    if found or (path and '"$ref"' in pair):
        return found
    extent: Extent = "unknown" if covered is None else "sometimes"
    return [Misfit(path, "schema", extent, brief(given.node), brief(wanted.node))]


def _compare_branches(given: Schema, wanted: Schema, path: str, seen: set[str]) -> list[Misfit]:
    results: list[tuple[Schema, list[Misfit]]] = []
    targets = wanted.branches()
    for branch in given.branches():
        rivals = [target for target in targets if _overlap(branch.type, target.type)]
        if _covers(wanted, branch):
            found = []
        elif branch.type is None:
            found = [Misfit(path, "type", "unstated", str(given), str(wanted))]
        elif "enum" in branch.node or branch.type in ("boolean", "null"):
            found = _compare_values(branch, given, wanted, path) if rivals else []
        else:
            tries = [
                _compare_alike(branch, rival, wanted, path, seen if len(rivals) == 1 else set(seen)) for rival in rivals
            ]
            found = min(tries, key=lambda each: sum(_WEIGHT[misfit.extent] for misfit in each), default=[])
        results.append((branch, found if rivals else [Misfit(path, "type", "always", str(given), str(wanted))]))
    # That null fits is no reason to think that a nullable value was meant to go there.
    serious = [found for branch, found in results if branch.type != "null"] or [found for _, found in results]
    hopeless = all(any(misfit.extent == "always" for misfit in found) for found in serious)
    every = [misfit for _, found in results for misfit in found]
    return list(dict.fromkeys(every if hopeless else map(_soften, every)))


def _soften(misfit: Misfit) -> Misfit:
    return replace(misfit, extent="sometimes") if misfit.extent == "always" else misfit


def _compare_values(branch: Schema, given: Schema, wanted: Schema, path: str) -> list[Misfit]:
    values = branch.node.get("enum", [True, False] if branch.type == "boolean" else [None])
    fits = [compile_schema(wanted.document).is_valid(value) for value in values]
    if all(fits):
        return []
    demands = ", ".join(filter(None, (_demands(target, tuple(DEMANDS)) for target in wanted.branches())))
    words = f"{wanted} with {demands}" if demands else str(wanted)
    return [Misfit(path, "enum", "sometimes" if any(fits) else "always", str(given), words)]


def _compare_alike(given: Schema, wanted: Schema, whole: Schema, path: str, seen: set[str]) -> list[Misfit]:
    """Two branches whose types overlap. `whole` is the union that `wanted` is a branch of."""
    if "enum" in wanted.node:
        return [Misfit(path, "enum", "always" if _disjoint(given, wanted) else "unstated", str(given), str(whole))]
    found = []
    if (given.type, wanted.type) == ("number", "integer"):
        found.append(Misfit(path, "type", "sometimes", str(given), str(wanted)))
    found += filter(None, (_compare_demands(given, wanted, family, path) for family in _FAMILIES))
    if given.type == "array":
        leading = max(len(side.node.get("prefixItems", [])) for side in (given, wanted))
        for index in range(min(leading + 1, given.node.get("maxItems", leading + 1))):
            where = f"{path}[{index if index < leading else ''}]"
            found += _compare(given.part(index), wanted.part(index), where, seen)
    if given.type == "object":
        found += _compare_objects(given, wanted, path, seen)
    return found


def _compare_demands(given: Schema, wanted: Schema, family: tuple[str, ...], path: str) -> Misfit | None:
    demand = {keyword: wanted.node[keyword] for keyword in family if keyword in wanted.node}
    if not demand or (covered := _covers(Schema(demand), given)):
        return None
    if family == ("format",) and demand["format"] not in _KNOWN_FORMATS:
        return None
    stated = _demands(given, family)
    extent: Extent = "unstated" if not stated else "unknown" if covered is None else "sometimes"
    if _disjoint(given, Schema(demand)):
        extent = "always"
    kind = str(Schema({"type": given.type}))
    return Misfit(
        path,
        next(iter(demand)),
        extent,
        f"{kind} with {stated}" if stated else kind,
        f"{kind} with {_demands(wanted, family)}",
    )


def _demands(schema: Schema, keywords: tuple[str, ...]) -> str:
    stated = (keyword for keyword in keywords if schema.node.get(keyword, False) is not False)
    return " and ".join(DEMANDS[keyword].format(brief(schema.node[keyword])) for keyword in stated)


def _compare_objects(given: Schema, wanted: Schema, path: str, seen: set[str]) -> list[Misfit]:
    found = []
    promised, needed = given.node.get("required", []), wanted.node.get("required", [])
    for name in dict.fromkeys([*given.properties, *wanted.properties, *needed]):
        where = f"{path}.{name}"
        if name in needed and name not in promised:
            if name in given.properties:
                extent: Extent = "sometimes" if "required" in given.node else "unstated"
                found.append(Misfit(where, "required", extent, "optional", "required"))
            else:
                extent = "always" if given.is_closed else "sometimes" if given.properties else "unstated"
                found.append(Misfit(where, "required", extent, "not declared", "required"))
                continue
        if name not in wanted.properties and wanted.is_closed and name in given.properties:
            extent = "always" if name in promised else "sometimes"
            found.append(Misfit(where, "additionalProperties", extent, "declared", "not allowed"))
        elif name in given.properties or name in promised:
            found += _compare(given.part(name), wanted.part(name), where, seen)
        elif not given.is_closed and not _covers(wanted.part(name), given.part(name)):
            found.append(Misfit(where, "properties", "unstated", "not declared", str(wanted.part(name))))
    if wanted.is_closed and not given.is_closed:
        found.append(Misfit(path, "additionalProperties", "unstated", "open to other fields", "closed to other fields"))
    elif not given.is_closed:
        others = [side.at(side.node.get("additionalProperties", True)) for side in (given, wanted)]
        inner = _compare(others[0], others[1], f"{path}.*", seen)
        found += map(_soften, inner) if given.properties else inner
    return found


def _overlap(first: str | None, second: str | None) -> bool:
    return first is None or second is None or first == second or {first, second} == {"integer", "number"}


def _canonical(schema: Schema) -> jsonschema_rs.CanonicalSchema:
    return jsonschema_rs.canonicalize(
        schema.document, draft=jsonschema_rs.Draft202012, validate_formats=True, offline=True
    )


def _covers(wanted: Schema, given: Schema) -> bool | None:
    """None where the library cannot decide."""
    if not wanted.node or is_same([wanted.node, wanted.defs], [given.node, given.defs]):
        return True
    try:
        verdict = _canonical(wanted).covers(_canonical(given))
    except CanonicalizationError:
        return None
    return True if verdict == Containment.YES else False if verdict == Containment.NO else None


def _disjoint(first: Schema, second: Schema) -> bool:
    try:
        return _canonical(first).intersect(_canonical(second)).satisfiability() == Satisfiability.NO
    except CanonicalizationError:
        return False
