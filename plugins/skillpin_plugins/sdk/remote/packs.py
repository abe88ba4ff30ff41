"""Writes a working pack with a skill for each one that a remote has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import skillpin
from skillpin_plugins.sdk.remote.fields import Field, fields_of, portable
from skillpin_plugins.sdk.remote.kind import NOUNS, Remote, remote_name
from skillpin_plugins.sdk.remote.names import identifier, slug, valid_names
from skillpin_plugins.sdk.remote.pack_files import (
    WrittenPack,
    edited_warning,
    path_for,
    status_of,
    with_header,
    working_pack,
    write_file,
)
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.yaml_text import dump


@dataclass(frozen=True)
class RemoteSkill:
    """One tool or skill of a remote. `spec` is the value of the kind key. With no `outputs` schema it gives text.

    `finish` makes the kind's own changes to the content of its skill.yaml.
    """

    name: str
    description: str
    spec: Json
    inputs: Json
    outputs: Json | None = None
    version: str = "1.0.0"
    finish: Callable[[Json], Json] = dict


def write_pack(
    project: skillpin.Project,
    remote: Remote,
    remote_skills: Sequence[RemoteSkill],
    pack: str | None = None,
    *,
    force: bool = False,
) -> WrittenPack:
    """Write skills into the working pack named `pack`, or named after the remote.

    Files that were edited are kept, unless `force`.
    """
    written = WrittenPack(pack or slug(remote.name))
    existing = working_pack(project, written.pack)
    if existing:
        folder = existing.source.folder
        old_skills = list(existing.skills.values())
    else:
        folder = project.folder_for("packs") / written.pack
        old_skills = []
        manifest = {"name": written.pack, "version": "1.0.0", "description": f"What the {remote} offers."}
        write_file(folder / "pack.yaml", dump(manifest))

    by_remote_name = {skill.name: skill for skill in remote_skills}
    names = valid_names(by_remote_name, slug)
    for remote_skill in by_remote_name.values():
        name = names[remote_skill.name]
        path = path_for(name, folder, old_skills)
        text = with_header(dump(_skill_yaml(name, remote.kind, remote_skill)))
        status = status_of(path, text, force=force)
        if status in ("created", "updated"):
            write_file(path, text)
        pin = f"{written.pack}/{name}@{remote_skill.version}"
        if status == "kept":
            pin = next((str(old.pin) for old in old_skills if folder / old.file == path), pin)
            written.faults.append(edited_warning(path))
        written.skills.append({"pin": pin, "file": str(path), "status": status})

    for old in old_skills:
        calls_remote = old.kind == remote.kind and remote_name(old) == remote.name
        if calls_remote and old.pin.skill not in names.values() and not _calls_any(old, remote_skills):
            message = f"the {remote} no longer offers {old.pin}"
            hint = "Delete its folder once no flow uses it."
            written.faults.append(old.fault("remote-drift", message, hint, severity="warning"))
    return written


def _calls_any(skill: skillpin.Skill, remote_skills: Sequence[RemoteSkill]) -> bool:
    """Return whether a skill, perhaps one that the user has renamed, calls one of these."""
    values = [value for key, value in skill.spec.items() if key != NOUNS[skill.kind]]
    return any(remote_skill.name in values for remote_skill in remote_skills)


def _skill_yaml(name: str, kind: str, skill: RemoteSkill) -> Json:
    """Return the content of a skill.yaml."""
    inputs = fields_of(skill.inputs)
    result = None
    if skill.outputs is None:
        outputs = {"text": Field({"type": "string", "default": ""}, is_required=False)}
    else:
        outputs = fields_of(skill.outputs, formats=False)
        if not outputs:  # The reply has no known fields, so the whole of it is one output.
            schema = {key: rule for key, rule in portable(skill.outputs, formats=False).items() if key != "default"}
            outputs = {"result": Field(schema, is_required=True)}
            result = {"result": "${{ response }}"}
    names = valid_names([*inputs, *outputs], identifier)
    document = {
        "name": name,
        "version": skill.version,
        "description": skill.description.strip(),
        kind: skill.spec,
        "inputs": {names[key]: _field_yaml(given) for key, given in inputs.items()},
        "outputs": {names[key]: _field_yaml(given) for key, given in outputs.items()},
        "rename": {ours: theirs for theirs, ours in names.items() if ours != theirs},
        "result": result,
    }
    return skill.finish({key: value for key, value in document.items() if value})


def _field_yaml(given: Field) -> Json | str:
    """Return a field as skill.yaml writes it. One with nothing but a type is just that type's name."""
    schema = given.schema
    if not given.is_required and "default" not in schema:
        schema = {**schema, "optional": True}
    if schema.keys() == {"type"} and isinstance(schema["type"], str):
        return schema["type"]
    return schema


def with_file_types(document: Json) -> Json:
    """Return the content of an imported skill.yaml with the type `file` wherever another skillpin has one."""
    sides = [side for side in ("inputs", "outputs") if side in document]
    return document | {
        side: {name: _with_file_types(field) for name, field in document[side].items()} for side in sides
    }


def _with_file_types(node: Any) -> Any:
    """Return a field with `file` in place of the forms in which another skillpin takes and gives one."""
    if isinstance(node, list):
        return [_with_file_types(part) for part in node]
    if not isinstance(node, dict):
        return node
    properties = node.get("properties", {})
    if properties.keys() - {"uri"} in ({"name", "media_type", "base64"}, {"$file", "name", "media_type", "size"}):
        notes = {key: node[key] for key in ("description", "optional") if key in node}
        return {"type": "file", **notes} if notes else "file"
    converted = dict(node)
    for key in node.keys() & {"items", "prefixItems", "additionalProperties", "anyOf", "allOf"}:
        converted[key] = _with_file_types(node[key])
    if properties:
        converted["properties"] = {name: _with_file_types(part) for name, part in properties.items()}
    return converted
