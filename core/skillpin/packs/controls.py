"""Keys that mean the same in a skill and in a flow: checks and examples."""

from dataclasses import dataclass
from typing import Any

from skillpin.expressions.templates import Template, read_condition, read_template
from skillpin.faults import Fault, choices
from skillpin.reading.nodes import Node
from skillpin.schemas.fields import Fields, in_words
from skillpin.schemas.validation import problems


@dataclass(frozen=True)
class Check:
    that: Template
    message: Template | None
    is_warning: bool


@dataclass(frozen=True)
class Example:
    """`outputs` may be partial. `error` is the code to expect instead."""

    node: Node
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    error: str | None
    mock: dict[str, Any]

    @property
    def name(self) -> str | None:
        return self.node.plain("name")  # type: ignore[no-any-return]

    @property
    def line(self) -> int:
        return self.node.line


def read_checks(owner: Node, faults: list[Fault]) -> tuple[Check, ...]:
    checks = []
    for node in owner.elements("checks"):
        if that := node.get("that"):
            message = read_template(text, faults) if (text := node.get("message")) else None
            checks.append(Check(read_condition(that, faults), message, node.plain("severity") == "warn"))
    return tuple(checks)


def read_examples(owner: Node, inputs: Fields, outputs: Fields | None, faults: list[Fault]) -> tuple[Example, ...]:
    examples = []
    for node in owner.elements("examples"):
        given, expected = (
            {key.text: value.data() for key, value in node.entries(side)} for side in ("with", "outputs")
        )
        examples.append(
            Example(
                node,
                given,
                expected,
                node.plain("error"),
                {key.text: each.data() for key, each in node.entries("mock")},
            )
        )
        if node.get("outputs") and node.get("error"):
            faults.append(node.fault("bad-example", "an example expects outputs or an error, not both", "Remove one."))
        if node.plain("error") != "bad-input":
            faults += example_faults(node, "with", inputs, given)
        if outputs:
            faults += example_faults(node, "outputs", outputs, expected)
    return tuple(examples)


def example_faults(example: Node, key: str, fields: Fields, values: dict[str, Any]) -> list[Fault]:
    side, faults = "input" if key == "with" else "output", []
    for problem in problems(fields.validator, values):
        if side == "input" or problem.keyword != "required":  # Expected outputs may be partial, at any depth.
            hint = "Change the example, or the schema."
            if problem.keyword == "additionalProperties" and len(problem.path) == 1:
                hint = choices(f"The {side}s are", str(problem.path[0]), fields.names)
            message = f"the example breaks its own schema: {in_words(side, problem)}"
            faults.append(example.descend((key, *problem.path)).fault("bad-example", message, hint))
    return faults
