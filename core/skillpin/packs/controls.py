"""Keys that mean the same in a skill and in a flow: checks, retries, timeouts and examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from skillpin import limits
from skillpin.expressions.templates import Template, read_condition, read_template, read_templates
from skillpin.faults import Fault, choices
from skillpin.schemas.fields import Fields, in_words
from skillpin.schemas.validation import problems
from skillpin.yaml.durations import parse_duration, read_duration
from skillpin.yaml.nodes import Node

_ANY_FILE = {"$file": "0" * 64, "name": "", "media_type": "", "size": 0}


@dataclass(frozen=True, slots=True)
class Use:
    """A pin as written, with the inputs given to it. `node` is the mapping that holds `uses` and `with`."""

    node: Node
    pin: Node | None
    inputs: dict[str, Template]


class Check(NamedTuple):
    """A check of a result: either the condition `that`, or a skill to `use`."""

    that: Template | None
    use: Use | None
    message: Template | None
    is_warning: bool

    def templates(self) -> list[Template | None]:
        """Return each of its values that may hold expressions."""
        templates = [self.that, self.message]
        if self.use:
            templates += self.use.inputs.values()
        return templates


@dataclass(frozen=True)
class Retry:
    """When a failed step is tried again. Times are in seconds. `on` lists the codes to retry; empty means any."""

    attempts: int = 1
    backoff: float = 2
    max_backoff: float = 60
    on: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Policy:
    """The keys that a skill sets as defaults, and that a step may replace. None means not set."""

    retry: Retry | None = None
    timeout: float | None = None
    at_most_once: bool | None = None
    cache: float | None = None  # Seconds. 0 is `cache: false`.

    def over(self, default: "Policy") -> "Policy":
        """Return this policy, with what it does not set taken from `default`."""
        return Policy(
            retry=self.retry or default.retry,
            timeout=self.timeout or default.timeout,
            at_most_once=default.at_most_once if self.at_most_once is None else self.at_most_once,
            cache=default.cache if self.cache is None else self.cache,
        )


class Breaker(NamedTuple):
    """A circuit breaker: after so many `failures` in a row, the skill is not called for `reset` seconds."""

    failures: int
    reset: float


@dataclass(frozen=True)
class Example:
    """An example of a skill or a flow, which `skillpin test` runs.

    Attributes:
        inputs: Its `with`.
        outputs: The outputs to expect. They may be partial.
        error: The error code to expect instead, or None.
        mock: For each step or skill that is not to run, the `outputs` or the `error` to take.
    """

    node: Node
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    error: str | None
    mock: dict[str, Any]

    @property
    def name(self) -> str | None:
        """Its name, if it has one."""
        name: str | None = self.node.plain("name")
        return name

    @property
    def answers(self) -> Any:
        """The answers to its questions: by step, or a list in the order that they are asked."""
        return self.node.plain("answers")

    @property
    def line(self) -> int:
        """The line of its file where it starts."""
        return self.node.line


def read_use(node: Node, faults: list[Fault]) -> Use:
    """Read the `uses` and `with` of a step or a check."""
    return Use(node, node.get("uses"), read_templates(node, "with", faults))


def read_checks(owner: Node, faults: list[Fault]) -> tuple[Check, ...]:
    """Read the `checks` of a skill or a step."""
    checks = []
    for node in owner.elements("checks"):
        that, uses, message = node.get("that"), node.get("uses"), node.get("message")
        if bool(that) == bool(uses) or (that and node.get("with")):
            rule = "a check has either `that`, or `uses` and `with`"
            faults.append(node.fault("bad-value", rule, "Give one of the two."))
            continue
        check = Check(
            that=read_condition(that, faults) if that else None,
            use=read_use(node, faults) if uses else None,
            message=read_template(message, faults) if message else None,
            is_warning=node.plain("severity") == "warn",
        )
        checks.append(check)
    return tuple(checks)


def read_policy(owner: Node, faults: list[Fault]) -> Policy:
    """Read the `retry`, `timeout`, `at_most_once` and `cache` of a skill or a step."""
    for key in ("backoff", "max_backoff"):
        read_duration(owner.get("retry"), key, faults, may_be_zero=True)
    return Policy(
        retry=retry_of(owner.plain("retry")),
        timeout=read_duration(owner, "timeout", faults),
        at_most_once=owner.plain("at_most_once"),
        cache=0 if owner.plain("cache") is False else read_duration(owner, "cache", faults),
    )


def read_approver(owner: Node, faults: list[Fault]) -> bool:
    """Return whether a step, a skill or a tool has `approver: other`."""
    needs_other = owner.plain("approver") == "other"
    if needs_other and "approve" not in (owner.keys or ()):
        hint = "Add `approve`, with the question to ask."
        faults.append(owner.key("approver").fault("bad-value", "`approver` means nothing without `approve`", hint))
    return bool(needs_other)


def read_expires(owner: Node, faults: list[Fault]) -> float | None:
    """Return the seconds for which the `approve` of a step, a skill or a tool stays open. None is without end."""
    seconds = read_duration(owner, "expires", faults)
    if seconds and "approve" not in (owner.keys or ()):
        hint = "Add `approve`. The question of `std/ask` takes `expires` under `with`."
        faults.append(owner.key("expires").fault("bad-value", "`expires` means nothing without `approve`", hint))
    elif seconds and seconds > limits.WAIT_SECONDS:
        faults.append(owner.key("expires").fault("limit", "`expires` is over ten years", "Leave it out."))
    return seconds


def retry_of(value: int | Mapping[str, Any] | None) -> Retry | None:
    """Return the `Retry` that a value of `retry` stands for: a number of attempts, or a mapping."""
    if not isinstance(value, Mapping):
        return Retry(int(value)) if value else None
    backoff = parse_duration(value.get("backoff", ""))
    if backoff is None:
        backoff = Retry.backoff
    max_backoff = parse_duration(value.get("max_backoff", ""))
    if max_backoff is None:
        max_backoff = max(Retry.max_backoff, backoff)
    codes = value.get("on") or ()
    if isinstance(codes, str):
        codes = [codes]
    return Retry(int(value.get("attempts", 3)), backoff, max_backoff, on=tuple(codes))


def read_budget(owner: Node) -> int | None:
    """Return the tokens of the `budget` of a skill or a flow, if it has one."""
    tokens = owner.plain("budget", {}).get("tokens")
    return int(tokens) if tokens else None


def read_breaker(owner: Node, faults: list[Fault]) -> Breaker | None:
    """Read a skill's `breaker`, if it has one."""
    node = owner.get("breaker")
    if not node:
        return None
    return Breaker(failures=int(node.plain("failures", 5)), reset=read_duration(node, "reset", faults) or 30)


def read_examples(owner: Node, inputs: Fields, outputs: Fields | None, faults: list[Fault]) -> tuple[Example, ...]:
    """Read the `examples` of a skill or a flow, and validate them against its inputs and, if known, its outputs."""
    examples = []
    for node in owner.elements("examples"):
        example = Example(
            node,
            inputs=_values(node, "with"),
            outputs=_values(node, "outputs"),
            error=node.plain("error"),
            mock=_values(node, "mock"),
        )
        examples.append(example)
        if node.get("outputs") and node.get("error"):
            faults.append(node.fault("bad-example", "an example expects outputs or an error, not both", "Remove one."))
        if example.error != "bad-input":
            faults += example_faults(node, "with", inputs, example.inputs)
        if outputs:
            faults += example_faults(node, "outputs", outputs, example.outputs)
    return tuple(examples)


def _values(node: Node, key: str) -> dict[str, Any]:
    return {name.text: value.data() for name, value in node.entries(key)}


def example_faults(example: Node, key: str, fields: Fields, values: dict[str, Any]) -> list[Fault]:
    """Return the faults of an example's `values`, which stand under `with` or `outputs`, as `key` says."""
    side = "input" if key == "with" else "output"
    faults = []
    if fields.has_files:  # An example names a file by its path.
        values = fields.replace_files(values, lambda part, _: _ANY_FILE if isinstance(part, str) else part)
    for problem in problems(fields.validator, values):
        if side == "output" and problem.keyword == "required":  # Expected outputs may be partial, at any depth.
            continue
        hint = "Change the example, or the schema."
        if problem.keyword == "additionalProperties" and len(problem.path) == 1:
            hint = choices(f"The {side}s are", str(problem.path[0]), fields.names)
        message = f"the example breaks its own schema: {in_words(side, problem)}"
        faults.append(example.descend((key, *problem.path)).fault("bad-example", message, hint))
    return faults
