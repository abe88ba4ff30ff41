"""Whether what a flow gives to an input, a condition or an output can fit there."""

from collections.abc import Iterable
from typing import Any

from skillpin.expressions.templates import Constant, Expression, ListOf, MapOf, Template, expressions_of
from skillpin.faults import Fault, choices
from skillpin.flows.names import ANY, Names, Typed
from skillpin.flows.plan import Plan
from skillpin.packs.controls import Example, example_faults
from skillpin.packs.pack import Skill
from skillpin.schemas.compatibility import misfits
from skillpin.schemas.fields import Fields
from skillpin.schemas.schema import Schema
from skillpin.schemas.validation import compile_schema, problems
from skillpin.values import dotted
from skillpin.yaml.nodes import Node

_BOOLEAN = Schema({"type": "boolean"})
_LIST = Schema({"type": "array"})


def wire_fields(
    given: dict[str, Template], owner: Node, key: str, fields: Fields | None, pin: str, names: Names
) -> dict[str, Typed]:
    """Check `with` or `outputs`, as `key` says, against a contract if that is known.

    Returns what is known of each value.
    """
    side, verb = ("input", "takes") if key == "with" else ("output", "declares")
    typed = {}
    for name, template in given.items():
        wanted = Schema.of(fields.schema).part(name) if fields and name in fields.names else ANY
        if fields and name not in fields.names:
            hint = choices(f"{pin} {verb}", name, fields.names)
            names.faults.append(
                owner.descend((key,)).key(name).fault(f"unknown-{side}", f'{pin} has no {side} "{name}"', hint)
            )
        typed[name] = wire(template, wanted, f'{side} "{name}" of {pin}', names)
    for name in fields.required if fields else ():
        if fields and name not in given:
            hint = f"Add it under `{key}`. It is {fields.describe(name)}."
            place = owner.key(key if owner.get(key) else "uses")
            names.faults.append(place.fault(f"missing-{side}", f'{pin} needs the {side} "{name}"', hint))
    return typed


def wire_examples(examples: Iterable[Example], owner: Plan | Skill, faults: list[Fault]) -> None:
    """Check that examples mock steps and expect outputs that the flow has. Any other skill is its own one step."""
    if isinstance(owner, Plan):
        plan, skills = owner, {name: step.call.bound.skill for name, step in owner.steps.items()}
    else:
        plan, skills = None, {owner.pin.skill: owner}
    steps = plan.definition.steps if plan else skills
    for example in examples:
        for key, node in example.node.entries("mock"):
            if key.text not in steps:
                faults.append(
                    key.fault(
                        "unknown-step",
                        f'there is no step "{key.text}" to mock',
                        choices("The steps are", key.text, steps),
                    )
                )
            elif key.text in skills:
                faults += example_faults(node, "outputs", skills[key.text].outputs, node.plain("outputs", {}))
        for key, _ in example.node.entries("outputs") if plan and examples is plan.definition.examples else ():
            if plan and key.text not in plan.definition.outputs:
                hint = choices("The outputs are", key.text, plan.definition.outputs)
                faults.append(key.fault("bad-example", f'the flow has no output "{key.text}"', hint))


def wire_condition(condition: Template, key: str, names: Names) -> None:
    wire(condition, _BOOLEAN, f"`{key}`", names, "Compare it, as in `x > 0` or `x != ''`, within one expression.")


def wire_results(given: Skill, wanted: dict[str, Any], role: str, place: Node, faults: list[Fault]) -> None:
    """Check that a skill's outputs can serve as those that the schema `wanted` describes."""
    for misfit in misfits(given.outputs.filled.document, {**wanted, "additionalProperties": True}):
        if misfit.extent == "always":
            message = (
                f'as {role}, {given.pin} must give "{misfit.path[1:]}" as {misfit.wanted}, but it is {misfit.given}'
            )
            faults.append(place.fault("type-mismatch", message, "Use a skill that gives those outputs."))


def wire_loop(items: Template, names: Names) -> Schema:
    """Check `for_each`, and return the schema of an item."""
    given = wire(
        items, _LIST, "`for_each`", names, "Give a list, or one expression inside ${{ }} that gives one."
    ).schema
    lists = [branch for branch in given.branches() if branch.type != "null"]
    return lists[0].part(None) if len(lists) == 1 and lists[0].type == "array" else ANY


def wire(template: Template, wanted: Schema, label: str, names: Names, hint: str = "") -> Typed:
    """Add a fault for each part of `template` that can never fit. What may fit is left to the run."""
    if isinstance(template, Constant):
        _wire_constant(template, wanted, label, names, hint)
        return Typed(ANY)
    if isinstance(template, Expression):
        typed, source = names.check(template), template.source
    elif isinstance(template, ListOf | MapOf):
        typed, source = Typed(Schema({"type": _wire_parts(template, wanted, label, names)})), "the value"
    else:
        for expression in expressions_of(template):
            names.check(expression)
        typed, source = Typed(Schema({"type": "string"})), "text around an expression"
    for misfit in misfits(typed.schema.document, wanted.document) if typed.schema.node and wanted.node else ():
        if misfit.extent == "always":
            where = f" at {misfit.path.removeprefix('.')}" if misfit.path else ""
            message = f"{label}{where} must be {misfit.wanted}, but {source}{misfit.path} is {misfit.given}"
            advice = (
                hint or "Wire another value, or convert this one with a filter such as `| int`, `| string` or `| join`."
            )
            names.faults.append(template.node.fault("type-mismatch", message, advice, near=source))
    return typed


def _wire_constant(constant: Constant, wanted: Schema, label: str, names: Names, hint: str) -> None:
    for problem in problems(compile_schema(wanted.document), constant.value, 5) if wanted.node else ():
        node = constant.node.descend(problem.path)
        advice = hint or "Change the value."
        if problem.text.startswith("expected a string") and node.text:
            advice = f'If it is text, quote it: "{node.text}".'
        elif "{{" in node.text:
            advice = "An expression is written ${{ ... }}."
        message = f"{label}{f' at {dotted(problem.path)}' if problem.path else ''}: {problem.text}"
        names.faults.append(node.fault("type-mismatch", message, advice))


def _wire_parts(template: ListOf | MapOf, wanted: Schema, label: str, names: Names) -> str:
    """Check what a list or a mapping holds, and return its JSON type."""
    kind = "array" if isinstance(template, ListOf) else "object"
    alike = [branch for branch in wanted.branches() if branch.type in (kind, None)]
    target = alike[0] if len(alike) == 1 else ANY
    if isinstance(template, ListOf):
        for index, part in enumerate(template.parts):
            wire(part, target.part(index), f"item {index} of {label}", names)
        return kind
    for key, part in template.parts.items():
        is_unknown = target.is_closed and key not in target.properties
        if is_unknown:
            hint = choices("It has", key, target.properties)
            names.faults.append(template.node.key(key).fault("unknown-field", f'{label} has no field "{key}"', hint))
        wire(part, ANY if is_unknown else target.part(key), f'field "{key}" of {label}', names)
    for key in target.node.get("required", ()):
        if key not in template.parts:
            names.faults.append(template.node.fault("type-mismatch", f'{label} needs the field "{key}"', "Add it."))
    return kind
