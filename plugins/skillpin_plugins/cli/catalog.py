"""The commands `list` and `show`. Neither imports a pack."""

from collections import defaultdict
from contextlib import suppress
from typing import Annotated, Any, TypedDict

import typer

import skillpin
from skillpin_plugins.cli.describing import describe_flow, describe_skill, mermaid_chart, schedule_of
from skillpin_plugins.sdk.arguments import Target
from skillpin_plugins.sdk.remote.kind import NOUNS, remote_name
from skillpin_plugins.sdk.terminal import JsonOption, display_path, exit_code_for, get_terminal, table


class _SkillEntry(TypedDict):
    """A skill as `list --json` prints it."""

    pin: str
    kind: str
    effects: skillpin.Effects
    description: str
    pack_version: str
    origin: str
    distribution: str | None
    digest: str
    deprecated: str | None
    used_by: list[str]


class _Usage:
    """Which flows of a project reach which skills."""

    def __init__(self, project: skillpin.Project) -> None:
        self._flows: dict[tuple[str, str], list[str]] = defaultdict(list)  # By pin and digest.
        for path in project.flows():
            with suppress(skillpin.CheckError):  # `check` reports a flow that cannot be read.
                for skill in project.flow(path, check=False).skills:
                    self._flows[str(skill.pin), skill.pack.digest].append(display_path(path))

    def flows_using(self, skill: skillpin.Skill) -> list[str]:
        """Return the files of the flows that reach this very code of the skill."""
        return self._flows.get((str(skill.pin), skill.pack.digest), [])


def list_skills(
    context: typer.Context,
    unused: Annotated[bool, typer.Option("--unused", help="Only those that no flow uses.")] = False,
    remote: Annotated[
        str | None, typer.Option("--remote", metavar="NAME", help="Only what depends on this server, agent or service.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the skills at hand, where they came from and which flows use them."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        usage = _Usage(project)
        if remote:
            skills = _skills_reaching(project, remote)
            flows = [display_path(path) for path in project.flows() if _reaches(project, str(path), remote)]
        else:
            skills = project.skills()
            flows = []
        entries = [_entry(skill, project.effects(skill), usage) for skill in skills]
        faults = project.faults()
    if unused:
        entries = [entry for entry in entries if not entry["used_by"]]

    terminal.result(table([("PIN", "KIND", "EFFECTS", "PACK", "USED BY", "DESCRIPTION"), *map(_row, entries)]))
    if flows:
        terminal.result("\n".join(["\nFLOW", *flows]))
    document: dict[str, Any] = {"skills": entries}
    if remote:
        document["flows"] = flows
    terminal.finish(document, faults)


def show(
    context: typer.Context,
    target: Target,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Draw the flow as a Mermaid chart.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the contract of a skill, or the steps of a flow."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        flow = project.flow(target, check=False)
        skill = flow.skill
        steps = flow.graph() if not skill or skill.kind == "flow" else None
        if skill:
            document = _skill_document(skill, flow.effects, _Usage(project))
            text = describe_skill(flow, skill, file=document["file"], used_by=document["used_by"], steps=steps or {})
        else:
            document = _flow_document(flow)
            text = describe_flow(flow, file=document["file"], steps=steps or {})
    if steps is not None:
        document["steps"] = steps
    if mermaid:
        text = document["mermaid"] = mermaid_chart(flow.graph())
    terminal.result(text)
    terminal.finish(document, flow.faults, exit_code=exit_code_for(flow.faults))


def _skills_reaching(project: skillpin.Project, remote: str) -> list[skillpin.Skill]:
    """Return the skills that reach a remote, at any depth. Raises `CheckError` if nothing knows its name."""
    skills = [
        skill for skill in project.skills() if remote_name(skill) == remote or _reaches(project, str(skill.pin), remote)
    ]
    configured = [name for kind in NOUNS for name in project.settings.get(kind) or () if not name.startswith("x-")]
    if not skills and remote not in configured:
        message = f'there is no server, agent or service "{remote}"'
        hint = f"skillpin.yaml has: {', '.join(configured) or 'none'}."
        raise skillpin.CheckError(skillpin.Fault("unknown-remote", message, hint))
    return skills


def _reaches(project: skillpin.Project, target: str, remote: str) -> bool:
    try:
        return any(remote_name(skill) == remote for skill in project.flow(target, check=False).skills)
    except skillpin.CheckError:
        return False


def _entry(skill: skillpin.Skill, effects: skillpin.Effects, usage: _Usage) -> _SkillEntry:
    return {
        "pin": str(skill.pin),
        "kind": skill.kind,
        "effects": effects,
        "description": skill.description,
        "pack_version": skill.pack.version,
        "origin": skill.pack.source.origin,
        "distribution": skill.pack.source.distribution,
        "digest": skill.pack.digest,
        "deprecated": skill.deprecated,
        "used_by": usage.flows_using(skill),
    }


def _row(entry: _SkillEntry) -> tuple[str, ...]:
    flows = entry["used_by"]
    used_by = ", ".join(flows) if len(flows) < 3 else f"{flows[0]} and {len(flows) - 1} more"
    first_line = entry["description"].strip().partition("\n")[0]
    pack = f"{entry['origin']} {entry['pack_version']}"
    return entry["pin"], entry["kind"], entry["effects"], pack, used_by, first_line


def _skill_document(skill: skillpin.Skill, effects: skillpin.Effects, usage: _Usage) -> dict[str, Any]:
    return {
        **_entry(skill, effects, usage),
        "when": skill.when,
        "approve": skill.option("approve"),
        "approver": skill.option("approver"),
        "file": display_path(skill.pack.source.folder / skill.file),
        "inputs": skill.inputs.schema,
        "outputs": skill.outputs.schema,
        "config": dict(skill.pack.config),
    }


def _flow_document(flow: skillpin.Flow) -> dict[str, Any]:
    return {
        "name": flow.name,
        "description": flow.description,
        "effects": flow.effects,
        "file": display_path(flow.path or ""),
        "inputs": flow.inputs.schema,
        "outputs": list(flow.outputs),
        "schedule": schedule_of(flow),
    }
