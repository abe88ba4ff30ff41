"""Checks that what a flow gives to an input, a condition or an output can fit there.

Only what can never fit is a fault. What may or may not fit is validated when the data passes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from skillpin.errors import CheckError
from skillpin.expressions.templates import Constant, Expression, ListOf, MapOf, Template, expressions_of
from skillpin.faults import Fault, choices
from skillpin.flows.mocks import MockTargets
from skillpin.flows.names import ANY, Inferred, Names
from skillpin.flows.plan import BoundSkill, Call, Plan
from skillpin.packs.controls import Example, example_faults
from skillpin.schemas.compatibility import misfits
from skillpin.schemas.fields import Fields
from skillpin.schemas.file_places import FilePlaces
from skillpin.schemas.schema import Schema
from skillpin.schemas.validation import compile_schema, problems
from skillpin.values import dotted
from skillpin.yaml.nodes import Node

_BOOLEAN = Schema({"type": "boolean"})
_LIST = Schema({"type": "array"})
_CONVERT = "Wire another value, or convert this one with a filter such as `| int`, `| string` or `| join`."


class Contract(NamedTuple):
    """The inputs or the outputs that values must fit. `owner` names whose they are, for faults."""

    owner: str
    fields: Fields | None


UNKNOWN = Contract("", None)


class _Side(NamedTuple):
    """The key under which values are given, and the words for them in faults."""

    key: str
    noun: str
    verb: str


def check_inputs(given: dict[str, Template], node: Node, contract: Contract, names: Names) -> dict[str, Inferred]:
    """Check the values under `with` in the mapping `node`. Return what is known of each."""
    return _check_fields(given, node, _Side("with", "input", "takes"), contract, names)


def check_outputs(given: dict[str, Template], node: Node, contract: Contract, names: Names) -> dict[str, Inferred]:
    """Check the values under `outputs` in the mapping `node`. Return what is known of each."""
    return _check_fields(given, node, _Side("outputs", "output", "declares"), contract, names)


def _check_fields(
    given: dict[str, Template], node: Node, side: _Side, contract: Contract, names: Names
) -> dict[str, Inferred]:
    owner, fields = contract
    inferred = {}
    for name, template in given.items():
        wanted = ANY
        if fields and name in fields.names:
            wanted = Schema.of(fields.schema).part(name)
        elif fields:
            place = node.descend((side.key,)).key(name)
            hint = choices(f"{owner} {side.verb}", name, fields.names)
            names.faults.append(place.fault(f"unknown-{side.noun}", f'{owner} has no {side.noun} "{name}"', hint))
        inferred[name] = _check_value(template, wanted, f'{side.noun} "{name}" of {owner}', names)
    if not fields:
        return inferred

    place = node.key(side.key if node.get(side.key) else "uses")
    for name in fields.required:
        if name not in given:
            hint = f"Add it under `{side.key}`. It is {fields.describe(name)}."
            names.faults.append(place.fault(f"missing-{side.noun}", f'{owner} needs the {side.noun} "{name}"', hint))
    return inferred


def check_condition(condition: Template, key: str, names: Names) -> None:
    """Check that the value under `key` can be true or false."""
    hint = "Compare it, as in `x > 0` or `x != ''`, within one expression."
    _check_value(condition, _BOOLEAN, f"`{key}`", names, hint)


def check_for_each(items: Template, names: Names) -> Schema:
    """Check that `for_each` can be a list, and return the schema of an item."""
    hint = "Give a list, or one expression inside ${{ }} that gives one."
    given = _check_value(items, _LIST, "`for_each`", names, hint).schema
    branches = [branch for branch in given.branches() if branch.type != "null"]
    if len(branches) == 1 and branches[0].type == "array":
        return branches[0].part(None)
    return ANY


def check_can_serve(call: Call, wanted: dict[str, Any], role: str, faults: list[Fault]) -> None:
    """Check that the outputs of a call's skill fit the schema `wanted`, so that it can serve in that `role`."""
    skill, place = call.bound.skill, call.use.pin
    assert place
    for misfit in misfits(skill.outputs.filled.document, {**wanted, "additionalProperties": True}):
        if misfit.extent == "always":
            need = f'{skill.pin} must give "{misfit.path[1:]}" as {misfit.wanted}'
            message = f"as {role}, {need}, but it is {misfit.given}"
            faults.append(place.fault("type-mismatch", message, "Use a skill that gives those outputs."))


def check_examples(examples: Sequence[Example], owner: Plan | BoundSkill, faults: list[Fault]) -> None:
    """Check that examples mock only what exists, and that a flow's own expect only outputs that it has."""
    targets = MockTargets(owner) if any(example.mock for example in examples) else None
    for example in examples:
        if targets:
            _check_mocks(example, targets, faults)
        if isinstance(owner, Plan):
            outputs = owner.definition.outputs
            for key, _ in example.node.entries("outputs"):
                if key.text not in outputs:
                    hint = choices("The outputs are", key.text, outputs)
                    faults.append(key.fault("bad-example", f'the flow has no output "{key.text}"', hint))


def _check_mocks(example: Example, targets: MockTargets, faults: list[Fault]) -> None:
    for key, node in example.node.entries("mock"):
        try:
            skills = targets.find(key.text)
        except CheckError as error:
            if not targets.may_gain(key.text):
                faults += [key.fault(fault.code, fault.message, fault.hint) for fault in error.faults]
            continue
        outputs = node.plain("outputs", {})
        fewest = min(
            (example_faults(node, "outputs", bound.skill.outputs, outputs) for bound in skills), key=len, default=[]
        )
        faults += fewest  # A name may stand for several versions.


def _check_value(template: Template, wanted: Schema, label: str, names: Names, hint: str = "") -> Inferred:
    """Add a fault for each part of `template` that can never fit `wanted`. `label` names the value in faults."""
    if isinstance(template, Constant):
        _check_constant(template, wanted, label, names, hint)
        return Inferred(ANY)

    if isinstance(template, Expression):
        inferred, source = names.check(template), template.source
    elif isinstance(template, ListOf):
        _check_list(template, wanted, label, names)
        inferred, source = Inferred(Schema({"type": "array"})), "the value"
    elif isinstance(template, MapOf):
        _check_mapping(template, wanted, label, names)
        inferred, source = Inferred(Schema({"type": "object"})), "the value"
    else:
        for expression in expressions_of(template):
            names.check(expression)
        inferred, source = Inferred(Schema({"type": "string"})), "text around an expression"

    if inferred.schema.node and wanted.node:
        for misfit in misfits(inferred.schema.document, wanted.document):
            if misfit.extent == "always":
                where = f" at {misfit.path.removeprefix('.')}" if misfit.path else ""
                message = f"{label}{where} must be {misfit.wanted}, but {source}{misfit.path} is {misfit.given}"
                names.faults.append(template.node.fault("type-mismatch", message, hint or _CONVERT, near=source))
    return inferred


def _check_constant(constant: Constant, wanted: Schema, label: str, names: Names, hint: str) -> None:
    if not wanted.node:
        return
    for path, _ in FilePlaces(wanted).find(constant.value):
        message = f"{label}{f' at {dotted(path)}' if path else ''} must be a file, which cannot be written here"
        advice = "Take it from an input of the type `file`, or from a step such as std/load_file."
        names.faults.append(constant.node.descend(path).fault("type-mismatch", message, advice))
        return
    for problem in problems(compile_schema(wanted.document), constant.value, 5):
        node = constant.node.descend(problem.path)
        if problem.text.startswith("expected a string") and node.text:
            advice = f'If it is text, quote it: "{node.text}".'
        elif "{{" in node.text:
            advice = "An expression is written ${{ ... }}."
        else:
            advice = hint or "Change the value."
        where = f" at {dotted(problem.path)}" if problem.path else ""
        names.faults.append(node.fault("type-mismatch", f"{label}{where}: {problem.text}", advice))


def _check_list(template: ListOf, wanted: Schema, label: str, names: Names) -> None:
    target = _only_branch(wanted, "array")
    for index, part in enumerate(template.parts):
        _check_value(part, target.part(index), f"item {index} of {label}", names)


def _check_mapping(template: MapOf, wanted: Schema, label: str, names: Names) -> None:
    target = _only_branch(wanted, "object")
    for key, part in template.parts.items():
        is_unknown = target.is_closed and key not in target.properties
        if is_unknown:
            hint = choices("It has", key, target.properties)
            names.faults.append(template.node.key(key).fault("unknown-field", f'{label} has no field "{key}"', hint))
        _check_value(part, ANY if is_unknown else target.part(key), f'field "{key}" of {label}', names)
    for key in target.node.get("required", ()):
        if key not in template.parts:
            names.faults.append(template.node.fault("type-mismatch", f'{label} needs the field "{key}"', "Add it."))


def _only_branch(schema: Schema, json_type: str) -> Schema:
    """Return the one alternative of `schema` that can be of this type, or `ANY` if there are none or several."""
    branches = [branch for branch in schema.branches() if branch.type in (json_type, None)]
    return branches[0] if len(branches) == 1 else ANY
