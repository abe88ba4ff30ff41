"""Lists the pins that a flow or a skill names itself."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypedDict

from skillpin.flows.plan import BoundSkill, PlannedCheck, PlannedStep

Role = Literal["step", "use", "canary", "fallback", "check", "tool", "requires"]


class PinUse(TypedDict):
    """A pin with its pack's digest, what it serves as, and the step or the `use` at which it does."""

    uses: str
    digest: str
    role: Role
    step: str | None


def uses_of_steps(steps: Iterable[PlannedStep], role: Role = "step") -> Iterator[PinUse]:
    """Yield the pin of each step, and those of its canary, its fallback and its checks."""
    for planned in steps:
        name = planned.step.id
        yield _use(planned.call.bound, role, name)
        if planned.canary:
            yield _use(planned.canary.call.bound, "canary", name)
        if planned.fallback:
            yield _use(planned.fallback.bound, "fallback", name)
        yield from _uses_of_checks(planned.checks, name)


def uses_of_skill(bound: BoundSkill) -> Iterator[PinUse]:
    """Yield the pins in a skill's flow file, its Python, its checks and its lists."""
    yield from uses_of_steps(bound.steps, "step" if bound.plan else "use")
    yield from _uses_of_checks(bound.checks, None)
    skill = bound.skill
    kind = skill.pack.kinds.get(skill.kind)
    for key in ("requires", *(kind.pin_options if kind else ())):
        for entry in skill.node.elements(key):
            pin = entry.plain("uses", entry.value)
            if isinstance(pin, str) and pin in bound.requires:
                yield _use(bound.requires[pin], "requires" if key == "requires" else "tool", None)


def _uses_of_checks(checks: Iterable[PlannedCheck], step: str | None) -> Iterator[PinUse]:
    return (_use(check.call.bound, "check", step) for check in checks if check.call)


def _use(bound: BoundSkill, role: Role, step: str | None) -> PinUse:
    return {"uses": bound.pin, "digest": bound.skill.pack.digest, "role": role, "step": step}
