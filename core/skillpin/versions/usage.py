"""Whether a change to a contract matters to one flow, judged by what that flow gives and reads."""

import re
from collections.abc import Iterator

from skillpin.expressions.templates import Constant, Expression, expressions_of
from skillpin.flows.plan import Call, Plan, PlannedStep
from skillpin.packs.changes import Change, changes, contract_of
from skillpin.packs.pack import Skill
from skillpin.schemas.compatibility import misfits
from skillpin.yaml.nodes import Node


def obstacles(plan: Plan, new: Skill, version: str) -> Iterator[tuple[Node, str]]:
    """Where and why the flow could break if its uses of `version` moved to `new`."""
    for planned in plan.steps.values():
        for call in planned.calls():
            old = call.bound.skill
            if old.pin == new.pin._replace(version=version):
                for change in changes(contract_of(old), contract_of(new)):
                    places = (
                        _giving(call, new, change) if change.side == "input" else _reading(plan, planned, call, change)
                    )
                    yield from ((node, change.message) for node in places if change.may_break)


def _giving(call: Call, new: Skill, change: Change) -> Iterator[Node]:
    name, template = change.field, call.use.inputs.get(change.field)
    if name not in new.inputs.names:
        yield from [template.node] if template else []
    elif change.about != "type":
        yield from [call.use.pin or call.use.node] if not template or name in call.omissible else []
    elif isinstance(template, Constant):
        yield from [] if new.inputs.accepts(name, template.value) else [template.node]
    elif template and misfits(call.input_types[name].document, new.inputs.field(name)):
        yield template.node


def _reading(plan: Plan, planned: PlannedStep, call: Call, change: Change) -> Iterator[Node]:
    if call is not planned.call and call is not planned.fallback:  # A check.
        yield from [call.use.pin or call.use.node] if change.field in ("ok", "message") else []
        return
    changed = [change.field, *re.findall(r"\.([^.\[]+)", change.path)]
    everywhere = [each for step in plan.definition.steps.values() for each in step.expressions()]
    everywhere += [each for template in plan.definition.outputs.values() for each in expressions_of(template)]
    for expression in everywhere:
        if _reads(expression, ("steps", planned.step.id, "outputs"), changed):
            yield expression.node
    for expression in planned.step.expressions():
        if _reads(expression, ("outputs",), changed) or _reads(expression, ("previous",), changed):
            yield expression.node


def _reads(expression: Expression, root: tuple[str, ...], changed: list[str]) -> bool:
    """Whether it reads the changed field, a part of it, or something that holds it."""
    for read in expression.reads:
        if read.path[: len(root)] == root and not read.is_traversal:
            names = [key for key in read.path[len(root) :] if isinstance(key, str)]
            if "*" in changed or all(name == part for name, part in zip(names, changed, strict=False)):
                return True
    return False
