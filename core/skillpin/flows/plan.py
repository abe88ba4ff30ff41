"""A flow that has been resolved and checked: all that the scheduler needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from skillpin.expressions.templates import Expression, Template, expressions_of
from skillpin.flows.definition import Definition, Step
from skillpin.packs.controls import Check, Policy, Use, retry_of
from skillpin.packs.extensions import Middleware
from skillpin.packs.kinds import Implementation
from skillpin.packs.pack import Skill
from skillpin.schemas.schema import Schema


@dataclass(eq=False)
class Bound:
    """A skill, ready to run: a `flow:` skill has a plan, any other an implementation."""

    skill: Skill
    pin: str
    implementation: Implementation | None = None
    plan: Plan | None = None
    checks: tuple[PlannedCheck, ...] = ()
    requires: dict[str, Bound] = field(default_factory=dict)
    middleware: Sequence[Middleware] = ()

    @property
    def policy(self) -> Policy:
        """The skill's own over its implementation's."""
        given = self.implementation
        return self.skill.policy.over(Policy(retry_of(given.retry), given.timeout)) if given else self.skill.policy

    @cached_property
    def reaches_at_most_once(self) -> bool:
        """Whether it is `at_most_once`, or may run a step or a skill that is."""
        seen, pending = {self}, [self]
        while pending:
            bound = pending.pop()
            steps = bound.plan.steps.values() if bound.plan else ()
            if bound.policy.at_most_once or any(step.policy.at_most_once for step in steps):
                return True
            fresh = set(bound.reaches()) - seen
            seen |= fresh
            pending += fresh
        return False

    @property
    def keeps_work(self) -> bool:
        """Whether what it has finished still counts after a check has rejected its result."""
        return bool(self.implementation and self.implementation.keeps_work)

    def reaches(self) -> Iterator[Bound]:
        yield from self.plan.reaches() if self.plan else ()
        yield from (call.bound for _, call in self.checks if call)
        yield from self.requires.values()


@dataclass(frozen=True, slots=True)
class Call:
    """A skill with its inputs. Those in `omissible` pass on an optional field, and are left out when it is.

    `given` is what is known of the type of each input's value.
    """

    bound: Bound
    use: Use
    omissible: frozenset[str] = frozenset()
    given: dict[str, Schema] = field(default_factory=dict)


# A check, with its call if a skill makes it.
PlannedCheck = tuple[Check, Call | None]


@dataclass(frozen=True, slots=True)
class PlannedStep:
    """`after` names the steps that must end first, and `reads` those whose outputs it uses.

    `policy` is the step's own over the skill's. `picks` says that the condition is about each item.
    """

    step: Step
    call: Call
    policy: Policy
    after: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    picks: bool = False
    checks: tuple[PlannedCheck, ...] = ()
    fallback: Call | None = None

    @classmethod
    def alone(cls, bound: Bound, inputs: dict[str, Template], policy: Policy | None = None) -> PlannedStep:
        """A step that no flow states, and that passes on what it is given."""
        use = Use(bound.skill.node, None, inputs)
        return cls(Step(bound.skill.pin.skill, use), Call(bound, use, frozenset(inputs)), policy or bound.policy)

    def calls(self) -> Iterator[Call]:
        yield from filter(None, (self.call, self.fallback, *(call for _, call in self.checks)))


@dataclass(frozen=True, eq=False)
class Plan:
    """`sole` is set when the plan only runs one skill, whose outputs are then the plan's.

    `gives` is what is known of the type of each output.
    """

    definition: Definition
    steps: dict[str, PlannedStep]
    omissible: frozenset[str] = field(default_factory=frozenset)
    sole: str | None = None
    gives: dict[str, Schema] = field(default_factory=dict)

    def reaches(self) -> Iterator[Bound]:
        for planned in self.steps.values():
            yield from (call.bound for call in planned.calls())

    @cached_property
    def bound(self) -> list[Bound]:
        """Every skill that a run may use, at any depth."""
        seen = dict.fromkeys(self.reaches())
        pending = list(seen)
        while pending:
            fresh = [bound for bound in dict.fromkeys(pending.pop().reaches()) if bound not in seen]
            seen.update(dict.fromkeys(fresh))
            pending += fresh
        return list(seen)

    @cached_property
    def has_probes(self) -> bool:
        return any(each.implementation and each.implementation.probe for each in self.bound)

    @cached_property
    def levels(self) -> int:
        """How deep flows are nested below this one."""
        return max((bound.plan.levels + 1 for bound in self.reaches() if bound.plan), default=0)

    @cached_property
    def followers(self) -> dict[str, list[PlannedStep]]:
        """For each step, those that wait for it."""
        followers: dict[str, list[PlannedStep]] = {name: [] for name in self.steps}
        for planned in self.steps.values():
            for name in planned.after:
                followers[name].append(planned)
        return followers

    @cached_property
    def readers(self) -> dict[str, int]:
        """For each step, how many use its outputs. The flow's own outputs count as one."""
        last = steps_read(each for template in self.definition.outputs.values() for each in expressions_of(template))
        counts = Counter([*last, self.sole, *(name for planned in self.steps.values() for name in planned.reads)])
        return {name: counts[name] for name in self.steps}


def steps_read(expressions: Iterable[Expression]) -> tuple[str, ...]:
    """The steps whose outputs these expressions use."""
    paths = (read.path for expression in expressions for read in expression.reads)
    return tuple(dict.fromkeys(str(path[1]) for path in paths if path[0] == "steps" and path[2:3] == ("outputs",)))
