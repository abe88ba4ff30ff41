"""Decides whether a change to a contract matters to one flow, by what that flow gives and reads."""

import re
from collections.abc import Iterator

from skillpin.expressions.templates import Constant, Expression, expressions_of
from skillpin.flows.plan import Call, Plan, PlannedStep
from skillpin.packs.changes import Change, approval_changes, changes, contract_of, effect_changes
from skillpin.packs.config_changes import config_obstacles
from skillpin.packs.pack import Skill
from skillpin.schemas.compatibility import misfits
from skillpin.yaml.nodes import Node


def obstacles(plan: Plan, new: Skill, version: str) -> Iterator[tuple[Node, str]]:
    """Yield where and why the flow could break if its uses of `version` of that skill moved to `new`."""
    old_pin = new.pin._replace(version=version)
    for planned in plan.steps.values():
        for call in planned.calls():
            if call.bound.skill.pin != old_pin:
                continue
            old = call.bound.skill
            guards = [
                *effect_changes(old.stated_effects, new.stated_effects),
                *approval_changes(old, new),
            ]
            for change in guards:
                if change.may_break:
                    yield _place_of(call), change.message
            yield from ((_place_of(call), obstacle) for obstacle in config_obstacles(old, new))
            for change in changes(contract_of(old), contract_of(new)):
                if not change.may_break:
                    continue
                if change.side == "output":
                    yield from ((node, change.message) for node in _readers(plan, planned, call, change))
                elif node := _broken_input(call, new, change):
                    yield node, change.message


def _broken_input(call: Call, new: Skill, change: Change) -> Node | None:
    """Return the place that a change to an input breaks, if it breaks this call."""
    name = change.field
    template = call.use.inputs.get(name)
    if name not in new.inputs.names:
        return template.node if template else None
    if change.about != "type":  # It is now required, or has another default. That matters if it may be left out.
        return _place_of(call) if not template or name in call.omissible else None
    if not template:
        return None
    if isinstance(template, Constant):
        fits = new.inputs.accepts(name, template.value)
    else:
        fits = not misfits(call.input_types[name].document, new.inputs.field(name))
    return None if fits else template.node


def _readers(plan: Plan, planned: PlannedStep, call: Call, change: Change) -> Iterator[Node]:
    """Yield the places that read an output which has changed."""
    is_check = call is not planned.call and call is not planned.fallback
    if is_check:
        if change.field in ("ok", "message"):
            yield _place_of(call)
        return

    changed = [change.field, *re.findall(r"\.([^.\[]+)", change.path)]
    everywhere = [expression for step in plan.definition.steps.values() for expression in step.expressions()]
    for template in plan.definition.outputs.values():
        everywhere += expressions_of(template)
    for expression in everywhere:
        if _reads(expression, ("steps", planned.step.id, "outputs"), changed):
            yield expression.node
    for expression in planned.step.expressions():
        if _reads(expression, ("outputs",), changed) or _reads(expression, ("previous",), changed):
            yield expression.node


def _place_of(call: Call) -> Node:
    return call.use.pin or call.use.node


def _reads(expression: Expression, root: tuple[str, ...], changed: list[str]) -> bool:
    """Return whether an expression reads the changed field, a part of it, or something that holds it."""
    for read in expression.reads:
        if read.path[: len(root)] == root and not read.is_traversal:
            names = [key for key in read.path[len(root) :] if isinstance(key, str)]
            if "*" in changed or all(name == part for name, part in zip(names, changed, strict=False)):
                return True
    return False
