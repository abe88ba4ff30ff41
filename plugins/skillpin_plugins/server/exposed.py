"""The skills and flows that `--expose` picks, under the names by which they are called."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import skillpin
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.tool_names import tool_name

Json = dict[str, Any]


@dataclass(eq=False)
class ExposedTool:
    """`title` is a skill's pin or a flow's name. The schemas hold no `$ref`. `ready` is set once it has been loaded."""

    name: str
    source: skillpin.Skill | skillpin.Flow
    ready: skillpin.Flow | None = None
    is_exact: bool = False

    @cached_property
    def exact(self) -> "ExposedTool":
        """For a caller who named the version, and so must get no other."""
        return replace(self, is_exact=True)

    @property
    def skill(self) -> skillpin.Skill | None:
        return self.source if isinstance(self.source, skillpin.Skill) else None

    @property
    def title(self) -> str:
        return str(self.source.pin) if isinstance(self.source, skillpin.Skill) else self.source.name

    @property
    def target(self) -> str:
        """What `Project.flow` takes."""
        return str(self.source.pin if isinstance(self.source, skillpin.Skill) else self.source.path)

    @property
    def description(self) -> str:
        notes = [self.source.description.strip() or self.title]
        if skill := self.skill:
            notes += [f"Use when: {skill.when.strip()}"] if skill.when else []
            notes += [f"Deprecated: {skill.deprecated.strip()}"] if skill.deprecated else []
        return "\n".join(notes)

    @cached_property
    def inputs(self) -> Json:
        return inline(self.source.inputs.schema)

    @cached_property
    def outputs(self) -> Json:
        if isinstance(self.source, skillpin.Skill):
            return inline(self.source.outputs.schema)
        fields = {name: inline(schema) for name, schema in self.source.outputs.items()}
        return {"type": "object", "properties": fields, "required": list(fields)}

    def is_named(self, pattern: str, root: os.PathLike[str]) -> bool:
        if isinstance(self.source, skillpin.Flow):
            path = self.source.path or ""
            names = [self.name, self.title, os.path.relpath(path), os.path.relpath(path, root), str(path)]
            return any(fnmatchcase(name, os.path.normpath(pattern)) for name in names)
        pin = self.source.pin
        names = [str(pin)] if "@" in pattern else [self.name, pin.pack, pin.name]
        # std reads and writes files, so no wildcard stands for it.
        return (pin.pack != "std" or pattern.startswith("std")) and any(fnmatchcase(name, pattern) for name in names)


def find_exposed_tools(project: skillpin.Project, patterns: Sequence[str]) -> dict[str, ExposedTool]:
    """Imports no pack. What has faults that show without importing it is left out."""
    chosen = [*_skills(project, patterns or ["*"])]
    chosen += [each for each in _flows(project) if any(each.is_named(p, project.root) for p in patterns or ["*"])]
    return {offer.name: offer for offer in chosen}


def _skills(project: skillpin.Project, patterns: Sequence[str]) -> Iterator[ExposedTool]:
    versions = defaultdict(list)
    for text in dict.fromkeys(str(skill.pin) for skill in project.skills()):
        with suppress(skillpin.CheckError):  # Not in the lock, say.
            skill = project.skill(text)
            if not any(fault.severity == "error" for fault in skill.faults):
                owner = "a pack" if skill.pin.pack == "flow" else ""
                versions[skill.pin.name].append(
                    ExposedTool(tool_name(skill.pin.pack, skill.pin.skill, owner=owner), skill)
                )
    for every in versions.values():
        named = [(each, p) for each in every for p in patterns if each.is_named(p, project.root)]
        pinned = list(dict.fromkeys(each for each, pattern in named if "@" in pattern))
        if among := pinned or [each for each, _ in named]:
            stable = [each for each in among if "-" not in each.title.partition("@")[2]]
            yield (newest := (stable or among)[-1])
            for each in pinned:
                if each is not newest and each.skill:
                    pin = each.skill.pin
                    yield ExposedTool(tool_name(pin.pack, pin.skill, pin.version.replace(".", "_")), each.source)


def _flows(project: skillpin.Project) -> Iterator[ExposedTool]:
    taken = set()
    for path in sorted(project.flows(), key=lambda path: (len(path.parts), path)):
        with suppress(skillpin.CheckError):
            flow = project.flow(path, check=False)
            owner = os.path.relpath(path, project.root) if flow.name in taken else ""
            taken.add(flow.name)
            if not any(fault.severity == "error" for fault in flow.faults):
                yield ExposedTool(tool_name("flow", flow.name, owner=owner), flow)
