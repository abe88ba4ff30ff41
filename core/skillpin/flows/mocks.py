"""What the keys of an example's `mock` name in a plan, and which side effects they leave unmocked.

A key is the path of a step, such as `save`, `each[2]` or `nested.save`, or else a skill's name or pin.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices
from skillpin.flows.plan import BoundSkill, Plan, PlannedCheck, PlannedStep
from skillpin.packs.effects import Effects, may_write
from skillpin.schemas.fields import in_words
from skillpin.schemas.validation import problems

_GENERATION = re.compile(r"(?<=\.)\d+/")  # In the paths of steps that were started anew.
_INDEXED = re.compile(r"(.*)\[(\d{1,9})\]")
# The name of a step that no flow states. The number is a fingerprint of the pin and the inputs.
_INVOKED = re.compile(r"(call|check|fallback)-[0-9a-f]{16}(?:-\d+)?")


class StepPath(NamedTuple):
    """A step's path: the name at each level, and the index there if it is that of a loop's item."""

    names: tuple[str, ...]
    indexes: tuple[int | None, ...]

    @classmethod
    def parse(cls, text: str) -> "StepPath":
        """Read a path such as `each[2].save`."""
        names, indexes = [], []
        for part in _GENERATION.sub("", text).split("."):
            indexed = _INDEXED.fullmatch(part)
            names.append(indexed[1] if indexed else part)
            indexes.append(int(indexed[2]) if indexed else None)
        return cls(tuple(names), tuple(indexes))


class _Place(NamedTuple):
    """Where a skill may run.

    Attributes:
        name: The id of its step, or else its role: `call`, `check` or `fallback`.
        step: The step, if a flow states it.
    """

    name: str
    bound: BoundSkill
    step: PlannedStep | None = None

    @property
    def effects(self) -> Effects:
        return self.step.effects if self.step else self.bound.effects

    @property
    def is_certain(self) -> bool:
        """Whether it runs whenever what holds it does."""
        if self.step:
            return not self.step.step.condition and not self.step.step.for_each
        return self.name == "check"

    def is_called(self, name: str) -> bool:
        """Return whether it goes by this part of a path."""
        if self.step:
            return name == self.name
        invoked = _INVOKED.fullmatch(name)
        return invoked is not None and invoked[1] == self.name

    def below(self, *, is_mocked: bool = False) -> Iterator["_Place"]:
        """Yield the places directly below it. A mocked result still meets its checks and its fallback."""
        if not is_mocked:
            yield from _steps_of(self.bound.plan)
            yield from (_Place("call", bound) for bound in self.bound.requires.values())
        checks: list[PlannedCheck] = [*self.bound.checks, *(self.step.checks if self.step else ())]
        yield from (_Place("check", check.call.bound) for check in checks if check.call)
        if self.step and self.step.fallback:
            yield _Place("fallback", self.step.fallback.bound)
        if not is_mocked:
            for site in self.bound.sites.values():
                yield from (_Place("call", call.bound) for call in site.calls() if call is not site.call)


def is_skill_key(key: str) -> bool:
    """Return whether a key names a skill, and not a step."""
    return "/" in _GENERATION.sub("", key)


class MockTargets:
    """All that the examples of one flow or skill can mock.

    Attributes:
        prefix: What a run puts before the paths that an example writes. A `flow:` skill runs as one outer step.
    """

    def __init__(self, owner: Plan | BoundSkill) -> None:
        if isinstance(owner, Plan) and owner.sole:
            owner = owner.steps[owner.sole].call.bound
        if isinstance(owner, Plan):
            self._plan: Plan | None = owner
            self._top = list(_steps_of(owner))
            self.prefix = ""
        else:
            self._plan = owner.plan
            step = PlannedStep.alone(owner, {})
            self._top = [_Place(step.step.id, owner, step)]
            self.prefix = f"{step.step.id}." if owner.skill.kind == "flow" else ""
        self._skills = _skills_below(self._top)

    def may_gain(self, key: str) -> bool:
        """Return whether an unknown key may name what is not bound: after a fault, or inside a cycle of calls."""
        if self._plan and not is_skill_key(key) and StepPath.parse(key).names[0] not in self._plan.definition.steps:
            return False
        return not _has_all_steps(self._plan) or not all(map(_is_bound, self._skills))

    def find(self, key: str) -> list[BoundSkill]:
        """Return the skills that a key may mock. Raises `CheckError` if there are none."""
        if self._is_own_step(key):
            return []
        if not is_skill_key(key):
            return [place.bound for place in self._places_at(key)]
        found = [bound for bound in self._skills if key in (bound.pin, bound.skill.pin.name)]
        if not found:
            known = {bound.pin if "@" in key else bound.skill.pin.name for bound in self._skills}
            hint = choices("The skills in use are", key, sorted(known))
            raise CheckError(Fault("unknown-skill", f'there is no skill "{key}" to mock', hint))
        return found

    def _is_own_step(self, key: str) -> bool:
        """Return whether a key may be the name of a `ctx.step`. Those whose names are computed stand under ""."""
        names = {name for bound in self._skills for name in bound.own_steps}
        return key in names or ("" in names and not is_skill_key(key))

    def faults(self, mock: Mapping[str, Any]) -> list[Fault]:
        """Return the faults of keys that name nothing, and of outputs that break the contract."""
        faults = []
        for key, value in mock.items():
            try:
                skills = self.find(key)
            except CheckError as error:
                faults += error.faults
            else:
                fewest = min((_output_faults(key, value, bound) for bound in skills), key=len, default=[])
                faults += fewest
        return faults

    def unmocked_writes(self, keys: Collection[str]) -> list[Fault]:
        """Return a fault for each skill that may write, may run, and has no mock among these keys.

        It is an error if nothing but a failure can keep the skill from running, and otherwise a warning. A mock of one
        item, or of one call, counts here for all of them.
        """
        skill_keys = {key for key in keys if is_skill_key(key)}
        paths = {StepPath.parse(self.prefix + key).names for key in keys if key not in skill_keys}
        faults: dict[Fault, None] = {}
        visited = set()

        def visit(place: _Place, label: str, paths: set[tuple[str, ...]], *, is_certain: bool) -> None:
            rests = frozenset(path[1:] for path in paths if place.is_called(path[0]))
            is_certain = is_certain and place.is_certain
            state = (place.name, id(place.step), place.bound, rests, is_certain)
            if state in visited:  # Skills may call each other in a circle.
                return
            visited.add(state)
            is_mocked = () in rests or not skill_keys.isdisjoint([place.bound.pin, place.bound.skill.pin.name])
            if may_write(place.effects) and not is_mocked:
                fault = unmocked_write(label.removeprefix(self.prefix), place.bound, place.effects)
                faults[fault if is_certain else fault.as_warning()] = None
            for name, effects in place.bound.own_steps.items() if not is_mocked else ():
                if name and may_write(effects) and name not in keys:
                    faults[unmocked_step(name).as_warning()] = None
            for inner in place.below(is_mocked=is_mocked):
                inner_label = f"{label}.{inner.name}" if inner.step else label
                visit(inner, inner_label, set(rests) - {()}, is_certain=is_certain)

        for place in self._top:
            visit(place, place.name, paths, is_certain=True)
        return list(faults)

    def _places_at(self, key: str) -> list[_Place]:
        path = StepPath.parse(self.prefix + key)
        candidates, found = self._top, []
        for name, index in zip(path.names, path.indexes, strict=True):
            found = [place for place in candidates if place.is_called(name)]
            if not found:
                hint = choices("The steps are", name, (place.name for place in candidates if place.step))
                if any(not place.step for place in candidates):
                    hint += " A tool, a call, a check or a fallback is mocked by its skill's name, as pack/skill."
                raise CheckError(Fault("unknown-step", f'there is no step "{key}" to mock', hint))
            if index is not None and not any(place.step and place.step.step.for_each for place in found):
                hint = f'"{name}" has no `for_each`. Leave the index out.'
                raise CheckError(Fault("unknown-step", f'there is no step "{key}" to mock', hint))
            candidates = [inner for place in found for inner in place.below()]
        return found


def unmocked_write(step: str, bound: BoundSkill, effects: Effects) -> Fault:
    """Return the fault of a skill that would have its side effect in a trial which allows none."""
    name = bound.skill.pin.name
    hint = f'Give it a `mock`, such as {{"{name}": {{"outputs": {{...}}}}}}, or allow writes.'
    what = "writes"
    if effects == "undeclared":
        what = "does not declare its effects, so it may write"
        hint += " If it changes nothing, add `effects: none` or `effects: reads` to its skill.yaml."
    return Fault("unmocked-write", f'{bound.pin}, in step "{step}", {what}, and has no mock', hint)


def unmocked_step(name: str) -> Fault:
    """Return the fault of a `ctx.step` that would have its side effect in a trial which allows none."""
    mock = f'{{"{name}": {{"outputs": {{"result": ...}}}}}}'
    hint = f'Give it a `mock`, such as {mock}, or allow writes. If it changes nothing, give it `effects="reads"`.'
    return Fault("unmocked-write", f'the `ctx.step` "{name}" may write, and has no mock', hint)


def _output_faults(key: str, mock: Any, bound: BoundSkill) -> list[Fault]:
    is_valid = isinstance(mock, Mapping) and isinstance(mock.get("error", ""), str)
    if not is_valid or not all(name in ("outputs", "error") or name.startswith("x-") for name in mock):
        hint = 'Write {"outputs": {...}} or {"error": "CODE"}.'
        return [Fault("bad-example", f'the mock of "{key}" must give `outputs` or an `error` code', hint)]
    found = problems(bound.skill.outputs.validator, mock.get("outputs") or {})
    return [
        Fault("bad-example", f'the mock of "{key}" does not fit {bound.pin}: {in_words("output", each)}', "Change it.")
        for each in found
        if each.keyword != "required"  # As in a skill's own examples, which may test what a bad result leads to.
    ]


def _steps_of(plan: Plan | None) -> Iterator[_Place]:
    if plan:
        yield from (_Place(name, planned.call.bound, planned) for name, planned in plan.steps.items())


def _skills_below(top: list[_Place]) -> list[BoundSkill]:
    """Return the skills at and below these places. Unlike `reachable` it caches nothing, so a compiler may ask."""
    skills = list(dict.fromkeys(call.bound for place in top if place.step for call in place.step.calls()))
    seen = set(skills)
    for bound in skills:  # The list grows.
        fresh = [other for other in dict.fromkeys(bound.reaches()) if other not in seen]
        seen.update(fresh)
        skills += fresh
    return skills


def _is_bound(bound: BoundSkill) -> bool:
    skill = bound.skill
    if skill.kind == "flow" and not bound.plan:
        return False
    has_all_calls = len(bound.requires) >= len({node.text.strip() for node in skill.required})
    return has_all_calls and len(bound.checks) == len(skill.checks) and _has_all_steps(bound.plan)


def _has_all_steps(plan: Plan | None) -> bool:
    return not plan or len(plan.steps) == len(plan.definition.steps)
