"""Chooses and describes the skills that the model gets to see."""

from collections.abc import Iterable

import skillpin
from skillpin_plugins.planner.model import compact_json, shorten
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.search import rank
from skillpin_plugins.sdk.terminal import has_errors

_MAX_SHOWN_WHOLE = 25  # Skills.
_RESULTS_PER_SEARCH = 5
_MAX_SUMMARY_LENGTH = 400
_MAX_FIELDS_LENGTH = 3000


class Catalog:
    """The skills to show the model: all of them if there are few, and otherwise `std` and what searches find."""

    def __init__(self, project: skillpin.Project) -> None:
        self._project = project
        # Skills come by version. With pre-releases sorted to the front, the last of a name is its newest stable one.
        stable_last = sorted(project.skills(), key=lambda skill: "-" not in skill.pin.version)
        newest = {skill.pin.name: skill for skill in stable_last}
        self._usable = {
            str(skill.pin): skill for skill in newest.values() if not skill.deprecated and not has_errors(skill.faults)
        }
        is_small = len(self._usable) <= _MAX_SHOWN_WHOLE
        self._shown = {pin: skill for pin, skill in self._usable.items() if is_small or skill.pack.name == "std"}

    def add_matches(self, query: str) -> None:
        """Show the few skills that match the words best."""
        texts = {pin: (skill.pin.name, _summary(skill)) for pin, skill in self._usable.items()}
        for pin in rank(query, texts)[:_RESULTS_PER_SEARCH]:
            self._shown[pin] = self._usable[pin]

    def add_pins(self, pins: Iterable[str]) -> None:
        """Show these skills, whatever their version. For one that does not exist, show those with a similar name."""
        for pin in pins:
            try:
                skill = self._project.skill(pin)
            except skillpin.CheckError:
                self.add_matches(pin.partition("@")[0])
            else:
                self._shown[str(skill.pin)] = skill

    def summaries(self) -> str:
        """List the skills by name, each with what it does."""
        is_complete = self._shown.keys() >= self._usable.keys()
        lines = ["The skills:" if is_complete else f"Some of the {len(self._usable)} skills:"]
        lines += [f"{skill.pin.name}: {_summary(skill)}" for skill in self._shown.values()]
        return "\n".join(lines)

    def contracts(self) -> str:
        """List the skills by pin, each with what it does, takes and gives."""
        lines = ["The skills, with ? after a field that may be left out:"]
        for pin, skill in self._shown.items():
            lines.append(f"{pin}: {_summary(skill)}")
            lines.append(f"  takes {_describe_fields(skill.inputs)}")
            lines.append(f"  gives {_describe_fields(skill.outputs)}")
        return "\n".join(lines)


def _summary(skill: skillpin.Skill) -> str:
    text = skill.description
    if skill.when:
        text += f" When: {skill.when}"
    if skill.deprecated:
        text += f" Deprecated: {skill.deprecated}"
    return shorten(" ".join(text.split()), _MAX_SUMMARY_LENGTH)


def _describe_fields(fields: skillpin.Fields) -> str:
    described = []
    for name, schema in inline(fields.schema)["properties"].items():
        mark = "" if name in fields.required else "?"
        is_only_a_type = list(schema) == ["type"]
        described.append(f"{name}{mark}: {compact_json(schema['type'] if is_only_a_type else schema)}")
    return shorten(", ".join(described), _MAX_FIELDS_LENGTH) or "nothing"
