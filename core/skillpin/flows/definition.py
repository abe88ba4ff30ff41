"""A flow as its file states it, before any pin is resolved."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from skillpin.expressions.templates import Expression, Template, expressions_of, read_condition, read_template
from skillpin.faults import Fault
from skillpin.packs.controls import Check, Example, read_checks, read_examples
from skillpin.reading import shapes
from skillpin.reading.conform import Shape
from skillpin.reading.fields import read_fields
from skillpin.reading.nodes import Node
from skillpin.schemas.fields import Fields

AT_ONCE = 16


@dataclass(frozen=True, slots=True)
class Use:
    """A pin as written, with the inputs given to it. `node` is the mapping that holds `uses` and `with`."""

    node: Node
    pin: Node | None
    inputs: dict[str, Template]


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

    def uses(self) -> Iterator[Use]:
        yield self.use

    def expressions(self) -> Iterator[Expression]:
        checked = (template for check in self.checks for template in (check.that, check.message))
        for template in (*self.use.inputs.values(), self.condition, self.for_each, *checked):
            yield from expressions_of(template)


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


@cache
def _shape() -> Shape:
    return Shape(shapes.FLOW)


def read_flow(node: Node, faults: list[Fault], skill_inputs: Fields | None = None) -> Definition:
    """`skill_inputs` are those of the skill that this flow implements, if it does."""
    _shape().conform(node, faults)
    if skill_inputs and node.plain("inputs"):
        message = "a skill's flow takes its inputs from skill.yaml"
        faults.append(node.key("inputs").fault("unknown-key", message, "Remove `inputs` here."))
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
    )


def _step(name: str, node: Node, faults: list[Fault]) -> Step:
    condition, for_each = node.get("if"), node.get("for_each")
    for key in ("concurrency", "min_success"):
        if node.get(key) and "for_each" not in (node.keys or ()):
            faults.append(node.key(key).fault("bad-value", f"`{key}` means nothing without `for_each`", "Remove it."))
    return Step(
        name,
        _use(node, faults),
        needs=tuple(node.elements("needs")),
        condition=read_condition(condition, faults) if condition else None,
        for_each=read_template(for_each, faults) if for_each else None,
        concurrency=int(node.plain("concurrency", AT_ONCE)),
        min_success=node.plain("min_success", 1),
        checks=read_checks(node, faults),
        continues=node.plain("on_failure") == "continue",
    )


def _use(node: Node, faults: list[Fault]) -> Use:
    return Use(node, node.get("uses"), {key.text: read_template(value, faults) for key, value in node.entries("with")})
