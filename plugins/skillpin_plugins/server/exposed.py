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
from skillpin_plugins.sdk.descriptions import describe_skill
from skillpin_plugins.sdk.files import as_upload_schema, has_file
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.tool_names import tool_name

JsonSchema = dict[str, Any]


@dataclass(eq=False)
class ExposedTool:
    """A skill or a flow that callers may run.

    Attributes:
        name: The name by which it is called, such as `logs__report`.
        source: The skill or the flow.
        loaded: The checked flow that runs it, from the first call on.
        is_exact: Whether the caller named this version, and so must get no other.
    """

    name: str
    source: skillpin.Skill | skillpin.Flow
    loaded: skillpin.Flow | None = None
    is_exact: bool = False

    @cached_property
    def exact(self) -> "ExposedTool":
        """Return this tool for a caller who named its version."""
        return replace(self, is_exact=True)

    @property
    def skill(self) -> skillpin.Skill | None:
        """Return the skill, or None for a flow."""
        return self.source if isinstance(self.source, skillpin.Skill) else None

    @property
    def title(self) -> str:
        """Return a skill's pin, or a flow's name."""
        return str(self.source.pin) if isinstance(self.source, skillpin.Skill) else self.source.name

    @property
    def target(self) -> str:
        """Return the pin or the path that `Project.flow` takes."""
        return str(self.source.pin if isinstance(self.source, skillpin.Skill) else self.source.path)

    @property
    def description(self) -> str:
        """Return what the tool does, with when to use it and whether it is deprecated."""
        if self.skill:
            return describe_skill(self.skill)
        about = self.source.description.strip()
        if about and not self.shows_title:  # Most clients give their model the name and the description, and no title.
            return f"{self.title}: {about}"
        return about or self.title

    @property
    def shows_title(self) -> bool:
        """Return whether the tool can be told by its name. A flow's own name may have letters that a tool's may not."""
        return bool(self.skill) or self.title in self.name

    @cached_property
    def inputs(self) -> JsonSchema:
        """Return the schema of the inputs as a caller sends them, with no `$ref`."""
        return inline(self.sent_inputs)

    @cached_property
    def sent_inputs(self) -> JsonSchema:
        """Return the schema of the inputs as a caller sends them: a file as `{name, media_type, base64}` or `{uri}`."""
        fields = self.source.inputs
        return as_upload_schema(fields.schema) if fields.has_files else fields.schema

    @cached_property
    def gives_files(self) -> bool:
        """Return whether a result can hold a file. Ask once the tool is `loaded`."""
        assert self.loaded
        return has_file(self.loaded.outputs)

    @cached_property
    def outputs(self) -> JsonSchema:
        """Return the schema of the outputs, with no `$ref`."""
        if isinstance(self.source, skillpin.Skill):
            return inline(self.source.outputs.schema)
        fields = {name: inline(schema) for name, schema in self.source.outputs.items()}
        return {"type": "object", "properties": fields, "required": list(fields)}

    def effects(self, project: skillpin.Project) -> skillpin.Effects:
        """Return the strongest effects that the tool can reach. This may read files."""
        if isinstance(self.source, skillpin.Flow):
            return self.source.effects
        return project.effects(self.source)

    def matches(self, pattern: str, root: os.PathLike[str]) -> bool:
        """Return whether a pattern of `--expose` names this tool. `root` is the project's folder."""
        if isinstance(self.source, skillpin.Flow):
            path = self.source.path or ""
            names = [self.name, self.title, os.path.relpath(path), os.path.relpath(path, root), str(path)]
            return any(fnmatchcase(name, os.path.normpath(pattern)) for name in names)
        pin = self.source.pin
        if pin.pack == "std" and not pattern.startswith("std"):
            return False  # std reads and writes files, so no wildcard stands for it.
        names = [str(pin)] if "@" in pattern else [self.name, pin.pack, pin.name]
        return any(fnmatchcase(name, pattern) for name in names)


def find_exposed_tools(project: skillpin.Project, patterns: Sequence[str]) -> dict[str, ExposedTool]:
    """Return the tools that the patterns pick, by name. No patterns pick all but std.

    No pack is imported. What has errors that show without an import is left out.
    """
    patterns = patterns or ["*"]
    tools: list[ExposedTool] = []
    for versions in _skills_by_name(project).values():
        tools += _pick_versions(versions, patterns, project.root)
    tools += [tool for tool in _flows(project) if _matches_any(tool, patterns, project.root)]
    return {tool.name: tool for tool in tools}


def _skills_by_name(project: skillpin.Project) -> dict[str, list[ExposedTool]]:
    """Return the versions of each skill that has no errors, the oldest first."""
    versions = defaultdict(list)
    for text in dict.fromkeys(str(skill.pin) for skill in project.skills()):
        with suppress(skillpin.CheckError):  # It is not in the lock, say.
            skill = project.skill(text)
            if not _has_errors(skill.faults):
                pin = skill.pin
                owner = "a pack" if pin.pack == "flow" else ""  # Its names must differ from those of flows.
                versions[pin.name].append(ExposedTool(tool_name(pin.pack, pin.skill, owner=owner), skill))
    return versions


def _pick_versions(
    versions: list[ExposedTool], patterns: Sequence[str], root: os.PathLike[str]
) -> Iterator[ExposedTool]:
    """Yield the newest version of a skill that the patterns name, and then the others that they name by pin.

    A stable version is preferred to a newer pre-release. The others get their version in their name.
    """
    pin_patterns = [pattern for pattern in patterns if "@" in pattern]
    pinned = [tool for tool in versions if _matches_any(tool, pin_patterns, root)]
    candidates = pinned or [tool for tool in versions if _matches_any(tool, patterns, root)]
    if not candidates:
        return
    stable = [tool for tool in candidates if "-" not in tool.title.partition("@")[2]]
    newest = (stable or candidates)[-1]
    yield newest
    for tool in pinned:
        if tool is not newest and tool.skill:
            pin = tool.skill.pin
            yield ExposedTool(tool_name(pin.pack, pin.skill, pin.version.replace(".", "_")), tool.source)


def _flows(project: skillpin.Project) -> Iterator[ExposedTool]:
    """Yield the flows that have no errors. Of several with one name, the one nearest the root gets the plain name."""
    taken = set()
    for path in sorted(project.flows(), key=lambda path: (len(path.parts), path)):
        with suppress(skillpin.CheckError):
            flow = project.flow(path, check=False)
            owner = os.path.relpath(path, project.root) if flow.name in taken else ""
            taken.add(flow.name)
            if not _has_errors(flow.faults):
                yield ExposedTool(tool_name("flow", flow.name, owner=owner), flow)


def _matches_any(tool: ExposedTool, patterns: Sequence[str], root: os.PathLike[str]) -> bool:
    return any(tool.matches(pattern, root) for pattern in patterns)


def _has_errors(faults: Sequence[skillpin.Fault]) -> bool:
    return any(fault.severity == "error" for fault in faults)
