"""The available skills, their versions, who pins them, and what is wrong. It imports no pack."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import skillpin
from skillpin_plugins.web.contracts import describe_contract
from skillpin_plugins.web.replies import Json


class Catalog(NamedTuple):
    """The versions of each skill by its name, the newest first, and the faults of the project and its flows."""

    skills: dict[str, list[Json]]
    faults: list[skillpin.Fault]


class _User(TypedDict):
    """A flow or a skill that pins a skill, and how. A flow has a `file`, and no `uses` if it only reaches the skill."""

    name: str
    file: str | None
    uses: list[Json]


class _Code(NamedTuple):
    """A pin with its pack's digest. One pin can stand for both the working code and the locked code."""

    pin: str
    digest: str


def read_catalog(project: skillpin.Project) -> Catalog:
    """Return the catalog of a project."""
    faults = project.faults()
    users: dict[_Code, list[_User]] = defaultdict(list)
    skills = {_code_of(skill): skill for skill in project.skills()}
    for skill in skills.values():
        for code, uses in _by_code(project.uses(skill)).items():
            user = _User(name=str(skill.pin), file=None, uses=uses)
            if user not in users[code]:  # Two snapshots may both have that pin.
                users[code].append(user)
    for path in project.flows():
        try:
            flow = project.flow(path, check=False)
        except skillpin.CheckError as error:
            faults += error.faults
            continue
        faults += flow.faults
        direct = _by_code(project.uses(flow))
        file = os.path.relpath(path, project.root)
        for code in dict.fromkeys(map(_code_of, flow.skills)):
            users[code].append(_User(name=flow.name, file=file, uses=direct.get(code, [])))

    versions: dict[str, list[Json]] = defaultdict(list)
    for code, skill in skills.items():
        versions[skill.pin.name].insert(0, {**_describe(project, skill), "used_by": users[code]})
    return Catalog(dict(versions), faults)


def search(catalog: Catalog, words: str) -> list[str]:
    """Return the names of the skills that have each word somewhere in a pin, a description or a field's name."""
    wanted = words.casefold().split()

    def is_match(version: Json) -> bool:
        fields = [field["path"] for field in (*version["inputs"], *version["outputs"])]
        text = " ".join([version["pin"], version["description"], version["when"], *fields]).casefold()
        return all(word in text for word in wanted)

    return [name for name, versions in catalog.skills.items() if any(map(is_match, versions))]


def compare(project: skillpin.Project, name: str, old: str, new: str) -> Json:
    """Return how one version of a skill differs from another, or the `problem`. Each is given by its `id`."""
    versions = {_id_of(skill): skill for skill in project.skills() if skill.pin.name == name}
    comparison: Json = {"old": old, "new": new}
    if old not in versions or new not in versions:
        return {**comparison, "problem": "One of these versions is no longer at hand."}
    try:
        return {**comparison, **project.diff(versions[old], versions[new]).data}
    except skillpin.CheckError:
        return {**comparison, "problem": "One of these versions has faults, so they cannot be compared."}


def describe_fault(fault: skillpin.Fault) -> Json:
    """Return a fault as JSON, with the line that it is about. Not one of skillpin.yaml, which may hold a token."""
    is_in_settings = Path(fault.file or "").name in ("skillpin.yaml", "skillpin.yml")
    return {**fault.to_json(), "excerpt": "" if is_in_settings else fault.excerpt}


def _code_of(skill: skillpin.Skill) -> _Code:
    return _Code(str(skill.pin), skill.pack.digest)


def _id_of(skill: skillpin.Skill) -> str:
    """Return what tells a version from the others of its skill. An edit of a working pack leaves it as it is."""
    return f"{skill.pin.version} {skill.pack.source.origin}"


def _by_code(uses: Iterable[Mapping[str, Any]]) -> dict[_Code, list[Json]]:
    """Group what `Project.uses` gives by the code that is used."""
    grouped: dict[_Code, list[Json]] = defaultdict(list)
    for use in uses:
        grouped[_Code(use["uses"], use["digest"])].append({"role": use["role"], "step": use["step"]})
    return grouped


def _describe(project: skillpin.Project, skill: skillpin.Skill) -> Json:
    return {
        "id": _id_of(skill),
        "kind": skill.kind,
        "description": skill.description,
        "when": skill.when,
        "deprecated": skill.deprecated,
        "pin": str(skill.pin),
        "version": skill.pin.version,
        "pack": f"{skill.pack.name} {skill.pack.version}",
        "origin": skill.pack.source.origin,
        "digest": skill.pack.digest,
        "effects": project.effects(skill),
        **describe_contract(skill),
    }
