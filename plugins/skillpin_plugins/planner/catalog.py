"""The skills that a model gets to see."""

from collections.abc import Iterable
from contextlib import suppress

import skillpin
from skillpin_plugins.planner.model import clip, compact
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.search import rank

_SMALL = 25
_A_SEARCH = 5
_MOST_WORDS = 400
_MOST_CONTRACT = 3000


class Shelf:
    """Holds a small catalogue whole. Of a large one it holds `std`, and what has been searched for."""

    def __init__(self, project: skillpin.Project) -> None:
        self._project = project
        # They come by version, so the last of a name is its newest stable one.
        by_stability = sorted(project.skills(), key=lambda skill: "-" not in skill.pin.version)
        newest = {skill.pin.name: skill for skill in by_stability}
        self._usable = {
            str(skill.pin): skill
            for skill in newest.values()
            if not skill.deprecated and all(fault.severity != "error" for fault in skill.faults)
        }
        is_small = len(self._usable) <= _SMALL
        self._held = {pin: skill for pin, skill in self._usable.items() if is_small or skill.pack.name == "std"}

    def search(self, query: str) -> None:
        texts = {pin: (skill.pin.name, _about(skill)) for pin, skill in self._usable.items()}
        self._held |= {pin: self._usable[pin] for pin in rank(query, texts)[:_A_SEARCH]}

    def add(self, pins: Iterable[str]) -> None:
        """The skills that a flow uses, whatever their version. For one that does not exist, those like it."""
        for pin in pins:
            with suppress(skillpin.CheckError):
                skill = self._project.skill(pin)
                self._held[str(skill.pin)] = skill
                continue
            self.search(pin.partition("@")[0])

    def summaries(self) -> str:
        lead = "The skills" if self._held.keys() >= self._usable.keys() else f"Some of the {len(self._usable)} skills"
        return "\n".join([f"{lead}:", *(f"{skill.pin.name}: {_about(skill)}" for skill in self._held.values())])

    def contracts(self) -> str:
        entries = (
            f"{pin}: {_about(skill)}\n  takes {_side(skill.inputs)}\n  gives {_side(skill.outputs)}"
            for pin, skill in self._held.items()
        )
        return "\n".join(["The skills, with ? after a field that may be left out:", *entries])


def _about(skill: skillpin.Skill) -> str:
    when, warning = skill.when and f"When: {skill.when}", skill.deprecated and f"Deprecated: {skill.deprecated}"
    return clip(" ".join(f"{skill.description} {when or ''} {warning or ''}".split()), _MOST_WORDS)


def _side(fields: skillpin.Fields) -> str:
    described = (
        f"{name}{'' if name in fields.required else '?'}: {compact(rule['type'] if [*rule] == ['type'] else rule)}"
        for name, rule in inline(fields.schema)["properties"].items()
    )
    return clip(", ".join(described), _MOST_CONTRACT) or "nothing"
