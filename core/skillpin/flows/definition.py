"""A flow as its file states it, before any pin is resolved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from skillpin.expressions.templates import (
    Expression,
    Template,
    expressions_of,
    read_condition,
    read_template,
    read_templates,
)
from skillpin.faults import Fault
from skillpin.flows.canary import CanaryKey, read_canary
from skillpin.packs.controls import (
    Check,
    Example,
    Policy,
    Use,
    read_approver,
    read_budget,
    read_checks,
    read_examples,
    read_expires,
    read_policy,
    read_use,
)
from skillpin.schemas.fields import Fields
from skillpin.yaml import file_schemas
from skillpin.yaml.durations import read_duration
from skillpin.yaml.fields import read_fields
from skillpin.yaml.nodes import Node
from skillpin.yaml.validation import FileSchema

if TYPE_CHECKING:
    from skillpin.flows.trigger import Trigger

DEFAULT_CONCURRENCY = 16


class Repeat(NamedTuple):
    """A step's `repeat`: run it again `until` a condition holds, for at most `max_rounds`."""

    until: Template
    max_rounds: int


@dataclass(frozen=True)
class Fallback:
    """A step's `fallback`: another skill to `use`, or fixed `outputs`, or with neither the last result."""

    node: Node
    use: Use | None = None
    outputs: dict[str, Template] | None = None

    @property
    def keeps(self) -> bool:
        """Whether it is `fallback: keep`."""
        return not self.use and self.outputs is None


@dataclass(frozen=True, slots=True)
class Step:
    """One step of a flow. Most attributes are the keys of the same names, which docs/flows.md describes.

    Attributes:
        use: Its `uses` and `with`.
        condition: Its `if`.
        continues_on_failure: Whether it has `on_failure: continue`.
        policy: Its `retry`, `timeout` and `at_most_once`.
        options: The values of the keys that plugins add.
    """

    id: str
    use: Use
    needs: tuple[Node, ...] = ()
    condition: Template | None = None
    for_each: Template | None = None
    concurrency: int = DEFAULT_CONCURRENCY
    min_success: float = 1
    checks: tuple[Check, ...] = ()
    continues_on_failure: bool = False
    policy: Policy = field(default_factory=Policy)
    repeat: Repeat | None = None
    fallback: Fallback | None = None
    always: bool = False
    approve: Template | None = None
    needs_other_approver: bool = False
    expires: float | None = None
    canary: CanaryKey | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def uses(self) -> Iterator[Use]:
        """Yield each use of a skill: the step's own, its fallback's and those of its checks. Not its canary."""
        yield self.use
        if self.fallback and self.fallback.use:
            yield self.fallback.use
        yield from (check.use for check in self.checks if check.use)

    def expressions(self) -> Iterator[Expression]:
        """Yield every expression of the step. The order of steps is worked out from these."""
        templates = [*self.use.inputs.values(), self.condition, self.for_each, self.approve]
        for check in self.checks:
            templates += check.templates()
        if self.repeat:
            templates.append(self.repeat.until)
        if self.fallback and self.fallback.outputs:
            templates += self.fallback.outputs.values()
        for template in templates:
            yield from expressions_of(template)


@dataclass(frozen=True)
class Definition:
    """A whole flow. `node` is its file, and the other attributes are the keys of the same names."""

    node: Node
    name: str
    description: str
    inputs: Fields
    steps: dict[str, Step]
    outputs: dict[str, Template]
    concurrency: int = DEFAULT_CONCURRENCY
    examples: tuple[Example, ...] = ()
    timeout: float | None = None
    budget: int | None = None
    on: "Trigger | None" = None


def read_flow(node: Node, schema: FileSchema, faults: list[Fault], skill_inputs: Fields | None = None) -> Definition:
    """Validate a flow file and read it. If the flow implements a skill, `skill_inputs` are that skill's."""
    schema.validate(node, faults)
    if skill_inputs:
        _refuse_keys_of_a_project_flow(node, faults)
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
        steps={key.text: read_step(key.text, step, faults) for key, step in node.entries("steps")},
        outputs=read_templates(node, "outputs", faults),
        concurrency=int(node.plain("concurrency", DEFAULT_CONCURRENCY)),
        examples=read_examples(node, inputs, None, faults),
        timeout=read_duration(node, "timeout", faults),
        budget=read_budget(node),
        on=None if skill_inputs else _read_on(node, inputs, faults),
    )


def _read_on(flow: Node, inputs: Fields, faults: list[Fault]) -> "Trigger | None":
    if not flow.get("on"):
        return None
    from skillpin.flows.trigger import read_trigger  # It brings the time zones.

    return read_trigger(flow, inputs, faults)


def _refuse_keys_of_a_project_flow(node: Node, faults: list[Fault]) -> None:
    for key in ("inputs", "examples"):
        if node.plain(key):
            message = f"a skill's flow takes its {key} from skill.yaml"
            faults.append(node.key(key).fault("unknown-key", message, f"Move `{key}` there."))
    if node.get("on"):
        hint = "Move `on` to a flow of the project that uses this skill."
        faults.append(node.key("on").fault("unknown-key", "an event cannot start a skill's flow", hint))


def read_step(name: str, node: Node, faults: list[Fault]) -> Step:
    """Read a step that has been validated."""
    for key in ("concurrency", "min_success"):
        if node.get(key) and "for_each" not in (node.keys or ()):
            faults.append(node.key(key).fault("bad-value", f"`{key}` means nothing without `for_each`", "Remove it."))
    use = read_use(node, faults)
    condition = node.get("if")
    for_each = node.get("for_each")
    approve = node.get("approve")
    return Step(
        name,
        use,
        needs=tuple(node.elements("needs")),
        condition=read_condition(condition, faults) if condition else None,
        for_each=read_template(for_each, faults) if for_each else None,
        concurrency=int(node.plain("concurrency", DEFAULT_CONCURRENCY)),
        min_success=node.plain("min_success", 1),
        checks=read_checks(node, faults),
        continues_on_failure=node.plain("on_failure") == "continue",
        policy=read_policy(node, faults),
        repeat=_read_repeat(node.get("repeat"), faults),
        fallback=_read_fallback(node.get("fallback"), use, faults),
        always=node.plain("always", False),
        approve=read_template(approve, faults) if approve else None,
        needs_other_approver=read_approver(node, faults),
        expires=read_expires(node, faults),
        canary=read_canary(node.get("canary"), use, faults),
        options=_read_options(node),
    )


def _read_options(step: Node) -> dict[str, Any]:
    """Return the values of the keys that plugins add to a step."""
    own = file_schemas.STEP["properties"]
    return {key: step.plain(key) for key in step.keys or () if key not in own and not key.startswith("x-")}


def _read_repeat(node: Node | None, faults: list[Fault]) -> Repeat | None:
    if not node or not (until := node.get("until")):
        return None
    return Repeat(read_condition(until, faults), max_rounds=int(node.plain("max", 3)))


def _read_fallback(node: Node | None, use: Use, faults: list[Fault]) -> Fallback | None:
    """Read a step's fallback. A skill that stands in is given the inputs of the step's own `use`."""
    if not node:
        return None
    if node.value == "keep":
        return Fallback(node)
    pin, outputs = node.get("uses"), node.get("outputs")
    if bool(pin) == bool(outputs):
        message = "a fallback is {uses: pin}, {outputs: {...}} or keep"
        faults.append(node.fault("bad-value", message, "Give one of the three."))
        return None
    if pin:
        return Fallback(node, use=Use(use.node, pin, use.inputs))
    return Fallback(node, outputs=read_templates(node, "outputs", faults))
