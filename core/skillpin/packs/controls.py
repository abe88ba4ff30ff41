"""Keys that mean the same in a skill and in a flow: checks, retries, timeouts and examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skillpin.expressions.templates import Template, read_condition, read_template
from skillpin.faults import Fault, choices
from skillpin.schemas.fields import Fields, in_words
from skillpin.schemas.validation import problems
from skillpin.yaml.durations import parse_duration, read_duration
from skillpin.yaml.nodes import Node


@dataclass(frozen=True, slots=True)
class Use:
    """A pin as written, with the inputs given to it. `node` is the mapping that holds `uses` and `with`."""

    node: Node
    pin: Node | None
    inputs: dict[str, Template]


@dataclass(frozen=True)
class Check:
    """Either the condition `that`, or a skill to `use`."""

    that: Template | None
    use: Use | None
    message: Template | None
    is_warning: bool

    def templates(self) -> list[Template | None]:
        return [self.that, self.message, *(self.use.inputs.values() if self.use else ())]


@dataclass(frozen=True)
class Retry:
    """`on` lists the codes to retry; empty means any."""

    attempts: int = 1
    backoff: float = 2
    max_backoff: float = 60
    on: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Policy:
    """What a skill sets as a default, and a step may replace. None means not set."""

    retry: Retry | None = None
    timeout: float | None = None
    at_most_once: bool | None = None

    def over(self, default: "Policy") -> "Policy":
        once = default.at_most_once if self.at_most_once is None else self.at_most_once
        return Policy(self.retry or default.retry, self.timeout or default.timeout, once)


@dataclass(frozen=True)
class Breaker:
    failures: int
    reset: float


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
    def answers(self) -> Any:
        return self.node.plain("answers")

    @property
    def line(self) -> int:
        return self.node.line


def read_use(node: Node, faults: list[Fault]) -> Use:
    return Use(node, node.get("uses"), {key.text: read_template(value, faults) for key, value in node.entries("with")})


def read_checks(owner: Node, faults: list[Fault]) -> tuple[Check, ...]:
    checks = []
    for node in owner.elements("checks"):
        that, uses, text = node.get("that"), node.get("uses"), node.get("message")
        if bool(that) == bool(uses) or (that and node.get("with")):
            faults.append(
                node.fault("bad-value", "a check has either `that`, or `uses` and `with`", "Give one of the two.")
            )
            continue
        condition, use = read_condition(that, faults) if that else None, read_use(node, faults) if uses else None
        checks.append(
            Check(condition, use, read_template(text, faults) if text else None, node.plain("severity") == "warn")
        )
    return tuple(checks)


def read_policy(owner: Node, faults: list[Fault]) -> Policy:
    for key in ("backoff", "max_backoff"):
        read_duration(owner.get("retry"), key, faults, may_be_zero=True)
    return Policy(retry_of(owner.plain("retry")), read_duration(owner, "timeout", faults), owner.plain("at_most_once"))


def retry_of(value: int | Mapping[str, Any] | None) -> Retry | None:
    if not isinstance(value, Mapping):
        return Retry(int(value)) if value else None
    first, most = (parse_duration(value.get(key, "")) for key in ("backoff", "max_backoff"))
    first, codes = Retry.backoff if first is None else first, value.get("on") or ()
    most = max(Retry.max_backoff, first) if most is None else most
    return Retry(int(value.get("attempts", 3)), first, most, (codes,) if isinstance(codes, str) else tuple(codes))


def read_budget(owner: Node) -> int | None:
    tokens = owner.plain("budget", {}).get("tokens")
    return int(tokens) if tokens else None


def read_breaker(owner: Node, faults: list[Fault]) -> Breaker | None:
    node = owner.get("breaker")
    return Breaker(int(node.plain("failures", 5)), read_duration(node, "reset", faults) or 30) if node else None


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
