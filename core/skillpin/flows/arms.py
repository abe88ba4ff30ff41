"""Gives the plan of one run of a flow that has canaries.

A compiled plan holds both arms of each canary, and runs the stable ones. The plan of a run holds only the arms that
the run takes, so nothing that executes it knows of canaries.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypedDict

from skillpin.flows.plan import BoundSkill, Call, Plan, PlannedCheck, PlannedStep
from skillpin.packs.changes import changes, contract_of


class Arm(TypedDict):
    """What a run's program keeps, under `canaries`, of each canary that the run takes."""

    owner: str  # The pin of the `flow:` skill that has the step, or "" for the run's own flow.
    step: str
    uses: str
    digest: str
    halt: int
    narrows: bool  # Whether it may refuse inputs that the stable pin accepts.


class PlannedCanary(NamedTuple):
    """A step with a canary, at any depth of a flow.

    Attributes:
        owner: The pin of the `flow:` skill that has the step, or "" for the flow itself.
        step: The step's id.
        stable: The skill that the step `uses`.
        canary: The skill that its canary `uses`.
    """

    owner: str
    step: str
    stable: BoundSkill
    canary: BoundSkill
    share: float
    halt: int

    @property
    def name(self) -> str:
        """What it is called in a set of arms."""
        return arm_name(self.owner, self.step)

    def to_json(self) -> Arm:
        """Return what a run that takes this canary keeps of it."""
        found = changes(contract_of(self.stable.skill), contract_of(self.canary.skill))
        return {
            "owner": self.owner,
            "step": self.step,
            "uses": self.canary.pin,
            "digest": self.canary.skill.pack.digest,
            "halt": self.halt,
            "narrows": any(change.may_break and change.side == "input" for change in found),
        }


def arm_name(owner: str, step: str) -> str:
    """Return the name of a canary: its step's id, after the pin of any `flow:` skill that has the step."""
    return f"{owner} {step}" if owner else step


def names_of(arms: Iterable[Arm]) -> list[str]:
    """Return the names of these stored canaries."""
    return [arm_name(arm["owner"], arm["step"]) for arm in arms]


def canaries_of(plan: Plan) -> Iterator[PlannedCanary]:
    """Yield the canaries of a compiled plan, at any depth."""
    nested = [(bound.pin, bound.plan) for bound in plan.bound if bound.plan]
    for owner, each in [("", plan), *nested]:
        for name, planned in each.steps.items():
            key = planned.step.canary
            if key and planned.canary:
                yield PlannedCanary(owner, name, planned.call.bound, planned.canary.call.bound, key.share, key.halt)


def plan_with_arms(plan: Plan, taken: Collection[str]) -> Plan:
    """Return a compiled plan with the canaries of these names in place of their stable pins, and without the others."""
    return _Arming(plan.bound, taken).plan(plan, owner="")


def skill_with_arms(bound: BoundSkill, taken: Collection[str]) -> BoundSkill:
    """Do as `plan_with_arms` does, for all that one skill may run."""
    return _Arming(bound.reachable, taken).skill(bound)


class _Arming:
    """Copies skills and plans, with one arm of each canary."""

    def __init__(self, skills: Collection[BoundSkill], taken: Collection[str]) -> None:
        self._taken = taken
        # Skills may require each other, so all are copied before any is linked.
        self._copies = {bound: replace(bound) for bound in skills if next(bound.reaches(), None)}
        for bound, copy in self._copies.items():
            copy.plan = self.plan(bound.plan, owner=bound.pin) if bound.plan else None
            copy.checks = self._checks(bound.checks)
            copy.requires = {pin: self.skill(required) for pin, required in bound.requires.items()}
            copy.sites = {key: self._step(site, "") for key, site in bound.sites.items()}

    def skill(self, bound: BoundSkill) -> BoundSkill:
        """Return the copy of a skill. One that runs no other needs none."""
        return self._copies.get(bound, bound)

    def plan(self, plan: Plan, *, owner: str) -> Plan:
        """Return the copy of a plan."""
        steps = {name: self._step(planned, arm_name(owner, name)) for name, planned in plan.steps.items()}
        return replace(plan, steps=steps)

    def _step(self, planned: PlannedStep, name: str) -> PlannedStep:
        if planned.canary and name in self._taken:
            planned = planned.canary
        return replace(
            planned,
            call=self._call(planned.call),
            checks=self._checks(planned.checks),
            fallback=self._call(planned.fallback) if planned.fallback else None,
            canary=None,
        )

    def _checks(self, checks: Iterable[PlannedCheck]) -> tuple[PlannedCheck, ...]:
        return tuple(PlannedCheck(check, self._call(call) if call else None) for check, call in checks)

    def _call(self, call: Call) -> Call:
        return replace(call, bound=self.skill(call.bound))


def with_canaries(stable: Plan, other: Plan, names: Collection[str]) -> Plan:
    """Join two plans of one flow. In the `other`, the steps of these `names` use their canaries' pins.

    A run may take some canaries and not others, so each step must allow for the outputs of both arms.
    """
    steps = dict(stable.steps)
    for name, planned in stable.steps.items():
        if twin := other.steps.get(name):
            canary = _allowing_for(twin, planned) if name in names else None
            steps[name] = replace(_allowing_for(planned, twin), canary=canary)
    return replace(stable, steps=steps, omissible=stable.omissible | other.omissible, canary_types=other.output_types)


def _allowing_for(planned: PlannedStep, twin: PlannedStep) -> PlannedStep:
    """Return a step that may also leave out each input that its twin may."""

    def joined(call: Call, other: Call | None) -> Call:
        return replace(call, omissible=call.omissible | other.omissible) if other else call

    checks = (
        PlannedCheck(check, joined(call, other.call) if call else None)
        for (check, call), other in zip(planned.checks, twin.checks, strict=True)
    )
    fallback = joined(planned.fallback, twin.fallback) if planned.fallback else None
    return replace(planned, call=joined(planned.call, twin.call), checks=tuple(checks), fallback=fallback)
