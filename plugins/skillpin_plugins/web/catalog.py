"""The skills at hand, their versions, the flows that pin them, and what is wrong. It imports no pack."""

import os
from collections import defaultdict
from contextlib import suppress
from typing import Any

import skillpin

Json = dict[str, Any]


def catalogue(project: skillpin.Project) -> Json:
    faults = project.faults()
    users: dict[tuple[str, str], list[Json]] = defaultdict(list)
    for path in project.flows():
        try:
            flow = project.flow(path, check=False)
        except skillpin.CheckError as error:
            faults += error.faults
            continue
        faults += flow.faults
        graph, file = flow.graph(), os.path.relpath(path, project.root)
        for pin, digest in dict.fromkeys((str(skill.pin), skill.pack.digest) for skill in flow.skills):
            steps = [name for name, step in graph.items() if step["uses"] == pin]
            users[pin, digest].append({"flow": flow.name, "file": file, "steps": steps})
    versions: dict[str, list[Json]] = defaultdict(list)
    for skill in project.skills():
        earlier = versions[skill.pin.name]
        older = next((each["pin"] for each in earlier if each["pin"] != str(skill.pin)), None)
        used_by = users[str(skill.pin), skill.pack.digest]
        earlier.insert(0, {**_described(skill), "used_by": used_by, "changes": _changes(project, older, skill)})
    return {
        "skills": [{"name": name, "versions": each} for name, each in versions.items()],
        "faults": [fault_of(fault) for fault in dict.fromkeys(faults)],
    }


def fault_of(fault: skillpin.Fault) -> Json:
    return {**fault.to_json(), "excerpt": fault.excerpt}


def _described(skill: skillpin.Skill) -> Json:
    return {
        **{key: getattr(skill, key) for key in ("kind", "description", "when", "deprecated")},
        "pin": str(skill.pin),
        "version": skill.pin.version,
        "pack": f"{skill.pack.name} {skill.pack.version}",
        "origin": skill.pack.source.origin,
        "digest": skill.pack.digest,
        "inputs": _fields(skill.inputs),
        "outputs": _fields(skill.outputs),
    }


def _fields(fields: skillpin.Fields) -> list[Json]:
    return [
        {
            "name": name,
            "type": fields.describe(name),
            "is_required": name in fields.required,
            **{key: value for key, value in fields.field(name).items() if key in ("description", "default")},
        }
        for name in fields.names
    ]


def _changes(project: skillpin.Project, older: str | None, skill: skillpin.Skill) -> Json | None:
    with suppress(skillpin.CheckError):  # One of them is broken, which the faults tell.
        if older:
            return {"since": older.partition("@")[2], **project.diff(older, str(skill.pin)).data}
    return None
