"""A flow as its file states it, before any pin is resolved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from skillpin.expressions.templates import Expression, Template, expressions_of, read_condition, read_template
from skillpin.faults import Fault
from skillpin.flows.trigger import Trigger, read_trigger
from skillpin.packs.controls import (
    Check,
    Example,
    Policy,
    Use,
    read_budget,
    read_checks,
    read_examples,
    read_policy,
    read_use,
)
from skillpin.schemas.fields import Fields
from skillpin.yaml import file_schemas
from skillpin.yaml.durations import read_duration
from skillpin.yaml.fields import read_fields
from skillpin.yaml.nodes import Node
from skillpin.yaml.validation import Shape

AT_ONCE = 16


@dataclass(frozen=True)
class Repeat:
    until: Template
    most: int


@dataclass(frozen=True)
class Fallback:
    """Another skill to `use`, or fixed `outputs`; with neither it `keeps` the last result."""

    node: Node
    use: Use | None
    outputs: dict[str, Template] | None

    @property
    def keeps(self) -> bool:
        return not self.use and self.outputs is None


@dataclass(frozen=True, slots=True)
class Step:
    id: str
    use: Use
    needs: tuple[Node, ...] = ()
    condition: Template | None = None
    for_each: Template | None = None
    concurrency: int = AT_ONCE
    min_success: float = 1
    checks: tuple[Check, ...] = ()
    continues: bool = False
    policy: Policy = field(default_factory=Policy)
    repeat: Repeat | None = None
    fallback: Fallback | None = None
    always: bool = False
    approve: Template | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def uses(self) -> Iterator[Use]:
        yield from filter(None, (self.use, self.fallback and self.fallback.use, *(check.use for check in self.checks)))

    def expressions(self) -> Iterator[Expression]:
        templates = [*self.use.inputs.values(), self.condition, self.for_each, self.approve]
        templates += [template for check in self.checks for template in check.templates()]
        templates += [self.repeat.until] if self.repeat else []
        templates += (self.fallback.outputs or {}).values() if self.fallback else ()
        return (expression for template in templates for expression in expressions_of(template))


@dataclass(frozen=True)
class Definition:
    node: Node
    name: str
    description: str
    inputs: Fields
    steps: dict[str, Step]
    outputs: dict[str, Template]
    concurrency: int = AT_ONCE
    examples: tuple[Example, ...] = ()
    timeout: float | None = None
    budget: int | None = None
    on: Trigger | None = None


def read_flow(node: Node, shape: Shape, faults: list[Fault], skill_inputs: Fields | None = None) -> Definition:
    """`skill_inputs` are those of the skill that this flow implements, if it does."""
    shape.conform(node, faults)
    for own in ("inputs", "examples") if skill_inputs else ():
        if node.plain(own):
            message = f"a skill's flow takes its {own} from skill.yaml"
            faults.append(node.key(own).fault("unknown-key", message, f"Move `{own}` there."))
    if skill_inputs and node.get("on"):
        hint = "Move `on` to a flow of the project that uses this skill."
        faults.append(node.key("on").fault("unknown-key", "an event cannot start a skill's flow", hint))
    inputs = skill_inputs or read_fields(node, "inputs", {}, faults)
    for key, _ in (*node.entries("steps"), *node.entries("outputs")):
        if not key.text.isidentifier():
            hint = "Use letters, digits and _, and do not start with a digit."
            faults.append(key.fault("bad-name", f'"{key.text}" cannot name a step or an output', hint))
    return Definition(
        node,
        name=node.plain("name", node.document.path.stem),
        description=node.plain("description", ""),
        inputs=inputs,
        steps={key.text: _step(key.text, step, faults) for key, step in node.entries("steps")},
        outputs={key.text: read_template(value, faults) for key, value in node.entries("outputs")},
        concurrency=int(node.plain("concurrency", AT_ONCE)),
        examples=read_examples(node, inputs, None, faults),
        timeout=read_duration(node, "timeout", faults),
        budget=read_budget(node),
        on=None if skill_inputs else read_trigger(node, inputs, faults),
    )


def _step(name: str, node: Node, faults: list[Fault]) -> Step:
    condition, for_each = node.get("if"), node.get("for_each")
    for key in ("concurrency", "min_success"):
        if node.get(key) and "for_each" not in (node.keys or ()):
            faults.append(node.key(key).fault("bad-value", f"`{key}` means nothing without `for_each`", "Remove it."))
    use, approve, repeat = read_use(node, faults), node.get("approve"), node.get("repeat")
    until = repeat and repeat.get("until")
    return Step(
        name,
        use,
        needs=tuple(node.elements("needs")),
        condition=read_condition(condition, faults) if condition else None,
        for_each=read_template(for_each, faults) if for_each else None,
        concurrency=int(node.plain("concurrency", AT_ONCE)),
        min_success=node.plain("min_success", 1),
        checks=read_checks(node, faults),
        continues=node.plain("on_failure") == "continue",
        policy=read_policy(node, faults),
        repeat=Repeat(read_condition(until, faults), int(repeat.plain("max", 3))) if repeat and until else None,
        fallback=_fallback(node.get("fallback"), use, faults),
        always=node.plain("always", False),
        approve=read_template(approve, faults) if approve else None,
        options=_options(node),
    )


def _options(step: Node) -> dict[str, Any]:
    """Return the values of the keys that plugins add to a step."""
    own = file_schemas.STEP["properties"]
    return {key: step.plain(key) for key in step.keys or () if key not in own and not key.startswith("x-")}


def _fallback(node: Node | None, use: Use, faults: list[Fault]) -> Fallback | None:
    if not node or node.value == "keep":
        return Fallback(node, None, None) if node else None
    pin, outputs = node.get("uses"), node.get("outputs")
    if bool(pin) == bool(outputs):
        faults.append(
            node.fault("bad-value", "a fallback is {uses: pin}, {outputs: {...}} or keep", "Give one of the three.")
        )
        return None
    if pin:
        return Fallback(node, Use(use.node, pin, use.inputs), None)
    return Fallback(node, None, {key.text: read_template(value, faults) for key, value in node.entries("outputs")})
