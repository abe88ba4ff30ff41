"""The available skills, their versions, the flows that pin them, and what is wrong. It imports no pack."""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, TypedDict

import skillpin
from skillpin_plugins.web.replies import Json


class Catalog(TypedDict):
    """Each skill with its versions, the newest first, and the faults of the project and its flows."""

    skills: list[Json]
    faults: list[Json]


class _Usage(TypedDict):
    """A flow that uses a skill, and the steps that do so directly."""

    flow: str
    file: str
    steps: list[str]


class _Code(NamedTuple):
    """A pin with its pack's digest. One pin can stand for both the working code and the locked code."""

    pin: str
    digest: str


def read_catalog(project: skillpin.Project) -> Catalog:
    """Return the catalog of a project."""
    faults = project.faults()
    usages: dict[_Code, list[_Usage]] = defaultdict(list)
    for path in project.flows():
        try:
            flow = project.flow(path, check=False)
        except skillpin.CheckError as error:
            faults += error.faults
            continue
        faults += flow.faults
        graph = flow.graph()
        file = os.path.relpath(path, project.root)
        for code in dict.fromkeys(map(_code_of, flow.skills)):
            steps = [name for name, step in graph.items() if step["uses"] == code.pin]
            usages[code].append({"flow": flow.name, "file": file, "steps": steps})

    versions_by_name: dict[str, list[Json]] = defaultdict(list)
    for skill in project.skills():
        versions = versions_by_name[skill.pin.name]
        previous = next((version["pin"] for version in versions if version["pin"] != str(skill.pin)), None)
        changes = _changes(project, previous, skill) if previous else None
        versions.insert(0, {**_describe(skill), "used_by": usages[_code_of(skill)], "changes": changes})
    return {
        "skills": [{"name": name, "versions": versions} for name, versions in versions_by_name.items()],
        "faults": [describe_fault(fault) for fault in dict.fromkeys(faults)],
    }


def describe_fault(fault: skillpin.Fault) -> Json:
    """Return a fault as JSON, with the line that it is about. Not one of skillpin.yaml, which may hold a token."""
    is_in_settings = Path(fault.file or "").name in ("skillpin.yaml", "skillpin.yml")
    return {**fault.to_json(), "excerpt": "" if is_in_settings else fault.excerpt}


def _code_of(skill: skillpin.Skill) -> _Code:
    return _Code(str(skill.pin), skill.pack.digest)


def _describe(skill: skillpin.Skill) -> Json:
    return {
        "kind": skill.kind,
        "description": skill.description,
        "when": skill.when,
        "deprecated": skill.deprecated,
        "pin": str(skill.pin),
        "version": skill.pin.version,
        "pack": f"{skill.pack.name} {skill.pack.version}",
        "origin": skill.pack.source.origin,
        "digest": skill.pack.digest,
        "inputs": _describe_fields(skill.inputs),
        "outputs": _describe_fields(skill.outputs),
    }


def _describe_fields(fields: skillpin.Fields) -> list[Json]:
    return [
        {
            "name": name,
            "type": fields.describe(name),
            "is_required": name in fields.required,
            **{key: value for key, value in fields.field(name).items() if key in ("description", "default")},
        }
        for name in fields.names
    ]


def _changes(project: skillpin.Project, previous: str, skill: skillpin.Skill) -> Json | None:
    """Return how a skill differs from the pin before it, or None if one of them is broken, which the faults show."""
    try:
        return {"since": previous.partition("@")[2], **project.diff(previous, str(skill.pin)).data}
    except skillpin.CheckError:
        return None
