"""`list` and `show`. Neither imports a pack."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk.arguments import Target
from skillpin_plugins.sdk.remote.kind import NOUNS, remote_name
from skillpin_plugins.sdk.terminal import JsonOption, display_path, get_terminal, has_errors, table

Json = dict[str, Any]


def list_(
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
        users = _users(project)
        skills, flows = _dependants(project, remote) if remote else (project.skills(), None)
        entries = [_entry(skill, users) for skill in skills]
        entries = [entry for entry in entries if not (unused and entry["used_by"])]
        faults = project.faults()
    rows = [
        (
            each["pin"],
            each["kind"],
            f"{each['origin']} {each['pack_version']}",
            _few(each["used_by"]),
            _line(each["description"]),
        )
        for each in entries
    ]
    terminal.result(table([("PIN", "KIND", "PACK", "USED BY", "DESCRIPTION"), *rows]))
    if flows:
        terminal.result("\n".join(["\nFLOW", *flows]))
    terminal.finish({"skills": entries, **({"flows": flows} if remote else {})}, faults)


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
        document = _of_skill(flow.skill, _users(project)) if flow.skill else _of_flow(flow)
    if not flow.skill or flow.skill.kind == "flow":
        document["steps"] = flow.graph()
    if mermaid:
        document["mermaid"] = _mermaid(flow.graph())
    terminal.result(document.get("mermaid") or _describe(flow, document))
    terminal.finish(document, flow.faults, exit_code=2 if has_errors(flow.faults) else 0)


def _users(project: skillpin.Project) -> dict[tuple[str, str], list[str]]:
    """For each pin and digest, the flows that reach it."""
    users = defaultdict(list)
    for path in project.flows():
        with suppress(skillpin.CheckError):  # `check` tells of a flow that cannot be read.
            for skill in project.flow(path, check=False).skills:
                users[str(skill.pin), skill.pack.digest].append(display_path(path))
    return users


def _dependants(project: skillpin.Project, name: str) -> tuple[list[skillpin.Skill], list[str]]:
    """The skills and the flows that reach a remote, at any depth."""

    def reaches(target: str) -> bool:
        with suppress(skillpin.CheckError):
            return any(remote_name(skill) == name for skill in project.flow(target, check=False).skills)
        return False

    skills = [skill for skill in project.skills() if remote_name(skill) == name or reaches(str(skill.pin))]
    known = [each for kind in NOUNS for each in project.settings.get(kind) or () if not each.startswith("x-")]
    if not skills and name not in known:
        message = f'there is no server, agent or service "{name}"'
        raise skillpin.CheckError(
            skillpin.Fault("unknown-remote", message, f"skillpin.yaml has: {', '.join(known) or 'none'}.")
        )
    return skills, [display_path(path) for path in project.flows() if reaches(str(path))]


def _entry(skill: skillpin.Skill, users: dict[tuple[str, str], list[str]]) -> Json:
    return {
        "pin": str(skill.pin),
        "kind": skill.kind,
        "description": skill.description,
        "pack_version": skill.pack.version,
        "origin": skill.pack.source.origin,
        "distribution": skill.pack.source.distribution,
        "digest": skill.pack.digest,
        "deprecated": skill.deprecated,
        "used_by": users.get((str(skill.pin), skill.pack.digest), []),
    }


def _of_skill(skill: skillpin.Skill, users: dict[tuple[str, str], list[str]]) -> Json:
    file = display_path(skill.pack.source.folder / skill.file)
    return {
        **_entry(skill, users),
        "when": skill.when,
        "file": file,
        "inputs": skill.inputs.schema,
        "outputs": skill.outputs.schema,
    }


def _of_flow(flow: skillpin.Flow) -> Json:
    file = display_path(flow.path or "")
    return {
        "name": flow.name,
        "description": flow.description,
        "file": file,
        "inputs": flow.inputs.schema,
        "outputs": list(flow.outputs),
    }


def _describe(flow: skillpin.Flow, document: Json) -> str:
    facts = [
        (key.replace("_", " "), document[key]) for key in ("when", "deprecated", "kind", "file") if document.get(key)
    ]
    if skill := flow.skill:
        source = skill.pack.source
        origin = f"{source.origin}, from {source.distribution}" if source.distribution else source.origin
        facts += [("pack", f"{skill.pack.name} {skill.pack.version} ({origin})"), ("digest", skill.pack.digest)]
        facts += [("used by", ", ".join(document["used_by"]) or "no flow")]
    steps = [
        (name, step["uses"], _notes(step), f"after {', '.join(step['after'])}" if step["after"] else "")
        for name, step in document.get("steps", {}).items()
    ]
    outputs = _fields(skill.outputs) if skill else [(name,) for name in flow.outputs]
    parts = [f"{flow.name}\n{flow.description}".strip(), table(facts)]
    parts += [
        f"{title}\n{table(rows, indent='  ')}"
        for title, rows in (("inputs", _fields(flow.inputs)), ("outputs", outputs), ("steps", steps))
        if rows
    ]
    return "\n\n".join(parts)


def _fields(fields: skillpin.Fields) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for name in fields.names:
        need = "" if name in fields.required else "optional"
        if name in fields.defaults:
            need = f"default {json.dumps(fields.defaults[name], ensure_ascii=False)}"
        rows.append((name, fields.describe(name), need, str(fields.field(name).get("description", "")).strip()))
    return rows


def _notes(step: Json) -> str:
    return ", ".join(word for word, key in (("for each", "loops"), ("if", "conditional")) if step[key])


def _mermaid(graph: dict[str, Json]) -> str:
    # Numbered nodes, since a step may be called `end` or be in any script. Ids and pins need no escaping in a label.
    nodes = {name: f"s{number}" for number, name in enumerate(graph)}
    lines = ["flowchart TD"]
    for name, step in graph.items():
        label = "<br/>".join(filter(None, (name, step["uses"], _notes(step))))
        lines.append(f'    {nodes[name]}[["{label}"]]' if step["loops"] else f'    {nodes[name]}["{label}"]')
    lines += [
        f"    {nodes[before]} --> {nodes[name]}"
        for name, step in graph.items()
        for before in step["after"]
        if before in nodes
    ]
    return "\n".join(lines)


def _few(names: list[str]) -> str:
    return ", ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"


def _line(text: str) -> str:
    return text.strip().partition("\n")[0]
