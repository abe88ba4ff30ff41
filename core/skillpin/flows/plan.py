"""A flow that has been resolved and checked: all that the scheduler needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from skillpin.expressions.templates import Template
from skillpin.flows.definition import Definition, Step, Use
from skillpin.packs.pack import Implementation, Skill
from skillpin.schemas.schema import Schema


@dataclass(eq=False)
class Bound:
    """A skill, ready to run: a `flow:` skill has a plan, any other an implementation."""

    skill: Skill
    pin: str
    implementation: Implementation | None = None
    plan: Plan | None = None

    def reaches(self) -> Iterator[Bound]:
        if self.plan:
            yield from self.plan.reaches()


@dataclass(frozen=True, slots=True)
class Call:
    """A skill with its inputs. Those in `omissible` pass on an optional field, and are left out when it is.

    `given` is what is known of the type of each input's value.
    """

    bound: Bound
    use: Use
    inputs: dict[str, Template]
    omissible: frozenset[str]
    given: dict[str, Schema]


@dataclass(frozen=True, slots=True)
class PlannedStep:
    """`after` names the steps that must end first. `picks` says that the condition is about each item."""

    step: Step
    call: Call
    after: tuple[str, ...] = ()
    picks: bool = False

    def calls(self) -> Iterator[Call]:
        yield self.call


@dataclass(frozen=True, eq=False)
class Plan:
    """`sole` is set when the plan only runs one skill, whose outputs are then the plan's."""

    definition: Definition
    steps: dict[str, PlannedStep]
    omissible: frozenset[str] = field(default_factory=frozenset)
    sole: str | None = None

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
