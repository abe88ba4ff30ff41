"""A flow that has been resolved and checked: all that the scheduler needs."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from skillpin.expressions.templates import Constant, Expression, Template, expressions_of
from skillpin.faults import Fault
from skillpin.flows.definition import Definition, Step
from skillpin.packs.controls import Check, Policy, Use, retry_of
from skillpin.packs.effects import Effects, strongest
from skillpin.packs.extensions import Middleware, Skippable
from skillpin.packs.kinds import Implementation
from skillpin.packs.pack import Skill
from skillpin.packs.reach import shown_by
from skillpin.schemas.schema import Schema


@dataclass(eq=False)
class BoundSkill:
    """A skill that is ready to run.

    Attributes:
        pin: The skill's pin, as text.
        effects: The effects of its own code, in this project.
        implementation: What runs it, unless it is a `flow:` skill or was not loaded.
        plan: The plan of a `flow:` skill.
        checks: The checks in its skill.yaml.
        requires: The skills that it may call, by pin.
        approvals: By pin, the question of each of those that it lists with an `approve`.
        other_approvers: The pins of those questions that have `approver: other`.
        approval_expiries: By pin, the `expires` of each of those questions.
        middleware: What plugins put around its calls, the outermost first.
        drift: The fault, if it is to run on other libraries than the locked ones.
        sites: Each `use` in its Python, as a step without inputs, by the key that `use` gives it.
        own_steps: The effects of each `ctx.step` in its Python, by name. Computed names stand under "".
        is_durable: It is a Python flow, or has one of those two. `execution/durable.py` then runs it.
    """

    skill: Skill
    pin: str
    effects: Effects
    implementation: Implementation | None = None
    plan: Plan | None = None
    checks: tuple[PlannedCheck, ...] = ()
    requires: dict[str, BoundSkill] = field(default_factory=dict)
    approval_expiries: dict[str, float | None] = field(default_factory=dict)
    approvals: dict[str, Template] = field(default_factory=dict)
    other_approvers: set[str] = field(default_factory=set)
    middleware: Sequence[Middleware] = ()
    drift: Fault | None = None
    sites: dict[str, PlannedStep] = field(default_factory=dict)
    own_steps: Mapping[str, Effects] = field(default_factory=dict)
    is_durable: bool = False

    @property
    def policy(self) -> Policy:
        """Its retry, timeout and `at_most_once`: from skill.yaml, or else its implementation's defaults."""
        if not self.implementation:
            return self.skill.policy
        return self.skill.policy.over(Policy(retry_of(self.implementation.retry), self.implementation.timeout))

    @cached_property
    def reachable(self) -> list[BoundSkill]:
        """This skill, and every one that it may run at any depth."""
        return _closure([self])

    @cached_property
    def reaches_at_most_once(self) -> bool:
        """Whether it is `at_most_once`, or may run a step or a skill that is."""
        policies = [bound.policy for bound in self.reachable] + [step.policy for step in self._reachable_steps()]
        return any(policy.at_most_once for policy in policies)

    @cached_property
    def unskippable_middleware(self) -> Middleware | None:
        """Some middleware that must see each call, of it or of a skill that it may run. It is then never cached."""
        every = (middleware for bound in self.reachable for middleware in bound.middleware)
        return next((middleware for middleware in every if not isinstance(middleware, Skippable)), None)

    @cached_property
    def reached_effects(self) -> Effects:
        """The strongest effects of its own code, and of every step and skill that it may run."""
        of_skills = strongest(bound.effects for bound in self.reachable)
        of_own_steps = strongest(effects for bound in self.reachable for effects in bound.own_steps.values())
        return strongest([of_skills, of_own_steps, *(step.effects for step in self._reachable_steps())])

    def _reachable_steps(self) -> Iterator[PlannedStep]:
        return (planned for bound in self.reachable for planned in bound.steps)

    @property
    def steps(self) -> Iterable[PlannedStep]:
        """The steps of its flow, or else each `use` in its Python."""
        return (self.plan.steps if self.plan else self.sites).values()

    @cached_property
    def settings_hash(self) -> str | None:
        """A hash of what decides its result from outside its pack, or None if nothing does.

        That is its implementation's `settings`, and what it is shown of the skills of other packs.
        """
        if not self.implementation or self.implementation.settings is None:
            return None
        settings = self.implementation.settings
        outside = [bound.skill for bound in self.requires.values() if bound.skill.pack is not self.skill.pack]
        if outside:
            settings = [settings, shown_by(self.skill, outside)]
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()

    @property
    def lent(self) -> Collection[str]:
        """The names of the resources that it gets from the host program."""
        needs = self.implementation and self.implementation.needs
        return needs.lent if needs else ()

    @property
    def lent_classes(self) -> str | None:
        """Each lent resource with the name of its class, which is all that tells a fake from the real one."""
        resources = self.skill.pack.provided.resources if self.lent else {}
        return ", ".join(f"{name}: {type(resources[name]).__name__}" for name in sorted(self.lent)) or None

    @property
    def missing_config(self) -> Sequence[Fault]:
        """A fault for each config value that it needs, and that the project does not give."""
        needs = self.implementation and self.implementation.needs
        return needs.missing if needs else ()

    @property
    def keeps_work(self) -> bool:
        """Whether what it has finished still counts after a check has rejected its result."""
        return bool(self.implementation and self.implementation.keeps_work)

    def reaches(self) -> Iterator[BoundSkill]:
        """Yield the skills that it may run directly."""
        if self.plan:
            yield from self.plan.reaches()
        yield from (check.call.bound for check in self.checks if check.call)
        yield from self.requires.values()
        yield from (call.bound for site in self.sites.values() for call in site.calls())


@dataclass(frozen=True, slots=True)
class Call:
    """A skill with the inputs that are given to it.

    Attributes:
        omissible: The inputs that pass on an optional field. Each is left out when that field is.
        input_types: What is known of the type of each input's value.
    """

    bound: BoundSkill
    use: Use
    omissible: frozenset[str] = frozenset()
    input_types: dict[str, Schema] = field(default_factory=dict)


class PlannedCheck(NamedTuple):
    """A check, with its call if a skill makes it."""

    check: Check
    call: Call | None

    @property
    def name(self) -> str:
        """What it is called in messages: its skill's pin, or its condition."""
        if self.call:
            return self.call.bound.pin
        return self.check.that.node.text.strip() if self.check.that else ""


@dataclass(frozen=True, slots=True)
class PlannedStep:
    """A step with its skill bound and its place in the order known.

    Attributes:
        policy: The step's retry, timeout and `at_most_once`, or else its skill's.
        after: The steps that must end first.
        reads: The steps whose outputs it uses.
        filters_items: Whether its condition is about each item, and not about the whole loop.
        canary: The same step on its canary's pin. In the plan of a run, `flows/arms.py` has taken it out.
    """

    step: Step
    call: Call
    policy: Policy
    after: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    filters_items: bool = False
    checks: tuple[PlannedCheck, ...] = ()
    fallback: Call | None = None
    canary: PlannedStep | None = None

    @classmethod
    def alone(cls, bound: BoundSkill, inputs: dict[str, Template], policy: Policy | None = None) -> PlannedStep:
        """Return a step that no flow states, and that passes on the inputs that it is given."""
        use = Use(bound.skill.node, None, inputs)
        return cls(Step(bound.skill.pin.skill, use), Call(bound, use, frozenset(inputs)), policy or bound.policy)

    def given(self, inputs: Mapping[str, object]) -> PlannedStep:
        """Return the step of a `use` with the inputs of one call, which its fallback gets too."""
        node = self.step.use.node
        use = Use(node, None, {name: Constant(node, value) for name, value in inputs.items()})
        fallback = replace(self.fallback, use=use) if self.fallback else None
        return PlannedStep(self.step, Call(self.call.bound, use), self.policy, checks=self.checks, fallback=fallback)

    @property
    def effects(self) -> Effects:
        """The effects of its skill's own code. A step that is `at_most_once` writes, whatever its skill says."""
        return "writes" if self.policy.at_most_once else self.call.bound.effects

    @property
    def reached_effects(self) -> Effects:
        """The strongest effects of all that it may run: its skill, its canary, its fallback and its checks."""
        of_canary = self.canary.reached_effects if self.canary else "none"
        return strongest([self.effects, of_canary, *(call.bound.reached_effects for call in self.calls())])

    def calls(self) -> Iterator[Call]:
        """Yield each call that the step may make: its own, its fallback's and those of its checks."""
        yield self.call
        if self.fallback:
            yield self.fallback
        yield from (check.call for check in self.checks if check.call)


@dataclass(frozen=True, eq=False)
class Plan:
    """A flow that is ready for the scheduler.

    Attributes:
        omissible: The outputs that pass on an optional field. Each is null when that field is left out.
        sole: The id of the only step, if the plan just runs one skill. That skill's outputs are then the plan's.
        output_types: What is known of the type of each output.
        canary_types: The same in a run that takes the flow's canaries, if it has any.
    """

    definition: Definition
    steps: dict[str, PlannedStep]
    omissible: frozenset[str] = field(default_factory=frozenset)
    sole: str | None = None
    output_types: dict[str, Schema] = field(default_factory=dict)
    canary_types: dict[str, Schema] = field(default_factory=dict)

    def reaches(self) -> Iterator[BoundSkill]:
        """Yield the skills that its steps may run directly."""
        for planned in self.steps.values():
            yield from (call.bound for call in planned.calls())
            if planned.canary:
                yield planned.canary.call.bound

    @cached_property
    def bound(self) -> list[BoundSkill]:
        """Every skill that a run may use, at any depth."""
        return _closure(self.reaches())

    @cached_property
    def has_probes(self) -> bool:
        """Whether any of its skills asks the outside world before a run, or lacks config."""
        return any(
            bound.missing_config or (bound.implementation and bound.implementation.probe) for bound in self.bound
        )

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
        counts = Counter(name for planned in self.steps.values() for name in planned.reads)
        outputs = self.definition.outputs.values()
        counts.update(steps_read(expression for template in outputs for expression in expressions_of(template)))
        if self.sole:
            counts[self.sole] += 1
        return {name: counts[name] for name in self.steps}


def _closure(skills: Iterable[BoundSkill]) -> list[BoundSkill]:
    """Return these skills and all that they may run, each once."""
    seen = dict.fromkeys(skills)
    pending = list(seen)
    while pending:
        fresh = [bound for bound in dict.fromkeys(pending.pop().reaches()) if bound not in seen]
        seen.update(dict.fromkeys(fresh))
        pending += fresh
    return list(seen)


def steps_read(expressions: Iterable[Expression]) -> tuple[str, ...]:
    """Return the steps whose outputs these expressions use."""
    paths = (read.path for expression in expressions for read in expression.reads)
    return tuple(dict.fromkeys(str(path[1]) for path in paths if path[0] == "steps" and path[2:3] == ("outputs",)))
