"""Writes a working pack with a skill for each one that a remote has."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

import skillpin
from skillpin_plugins.sdk.remote.fields import Field, fields_of, portable
from skillpin_plugins.sdk.remote.kind import NOUNS, Remote, remote_name
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.yaml_text import dump

Status = Literal["created", "updated", "unchanged", "kept"]

# The first line of a skill.yaml. It ends in a hash of the rest, by which an edit is noticed.
_HEADER = "# Written by `skillpin import`, which replaces this file unless you have edited it. {}\n"
_MAX_NAME_LENGTH = 64


@dataclass(frozen=True)
class RemoteSkill:
    """One tool or skill of a remote. `spec` is the value of the kind key. With no `outputs` schema it gives text."""

    name: str
    description: str
    spec: Json
    inputs: Json
    outputs: Json | None = None
    version: str = "1.0.0"


class WrittenSkill(TypedDict):
    """What became of one skill.yaml."""

    pin: str
    file: str
    status: Status


@dataclass
class WrittenPack:
    """What `write_pack` has done, and its warnings."""

    pack: str
    skills: list[WrittenSkill] = field(default_factory=list)
    faults: list[skillpin.Fault] = field(default_factory=list)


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
    written = WrittenPack(pack or _slug(remote.name))
    existing = _working_pack(project, written.pack)
    if existing:
        folder = existing.source.folder
        old_skills = list(existing.skills.values())
    else:
        folder = project.folder_for("packs") / written.pack
        old_skills = []
        manifest = {"name": written.pack, "version": "1.0.0", "description": f"What the {remote} offers."}
        _write(folder / "pack.yaml", dump(manifest))

    by_remote_name = {skill.name: skill for skill in remote_skills}
    names = _valid_names(by_remote_name, _slug)
    for remote_skill in by_remote_name.values():
        name = names[remote_skill.name]
        path = _path_for(name, folder, old_skills)
        status = _update(path, dump(_skill_yaml(name, remote.kind, remote_skill)), force=force)
        pin = f"{written.pack}/{name}@{remote_skill.version}"
        if status == "kept":
            pin = next((str(old.pin) for old in old_skills if folder / old.file == path), pin)
            hint = "`--force` replaces it. `skillpin check` says whether it still fits."
            fault = skillpin.Fault("edited", "this file was edited, so it is kept", hint, str(path), severity="warning")
            written.faults.append(fault)
        written.skills.append({"pin": pin, "file": str(path), "status": status})

    for old in old_skills:
        calls_remote = old.kind == remote.kind and remote_name(old) == remote.name
        if calls_remote and old.pin.skill not in names.values() and not _calls_any(old, remote_skills):
            message = f"the {remote} no longer offers {old.pin}"
            hint = "Delete its folder once no flow uses it."
            written.faults.append(old.fault("remote-drift", message, hint, severity="warning"))
    return written


def _path_for(name: str, folder: Path, old_skills: Sequence[skillpin.Skill]) -> Path:
    """Return where a skill.yaml goes: in a folder of the skill's name, unless the user has moved it."""
    usual = folder / name / "skill.yaml"
    old_paths = [folder / old.file for old in old_skills if old.pin.skill == name]
    return old_paths[-1] if old_paths and usual not in old_paths else usual


def _calls_any(skill: skillpin.Skill, remote_skills: Sequence[RemoteSkill]) -> bool:
    """Return whether a skill, perhaps one that the user has renamed, calls one of these."""
    values = [value for key, value in skill.spec.items() if key != NOUNS[skill.kind]]
    return any(remote_skill.name in values for remote_skill in remote_skills)


def _working_pack(project: skillpin.Project, name: str) -> skillpin.Pack | None:
    """Return the working pack of that name, or None. Raise `CheckError` if the name is not valid, or is taken."""
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_-]*", name):
        hint = "Use lower-case letters, digits, _ and -."
        raise skillpin.CheckError(skillpin.Fault("bad-name", f'"{name}" is not a valid name', hint))
    packs = [pack for pack in project.packs() if pack.name == name and pack.source.origin != "locked"]
    folders = (pack for pack in packs if pack.source.has_pack_file and not pack.source.build)
    working = next((pack for pack in folders if pack.source.origin == "working"), None)
    if name == "std" or (packs and not working):
        hint = "Give another name with `--pack`."
        raise skillpin.CheckError(skillpin.Fault("exists", f'there is already a pack "{name}"', hint))
    return working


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
    names = _valid_names([*inputs, *outputs], _identifier)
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
    return {key: value for key, value in document.items() if value}


def _field_yaml(given: Field) -> Json | str:
    """Return a field as skill.yaml writes it. One with nothing but a type is just that type's name."""
    schema = given.schema
    if not given.is_required and "default" not in schema:
        schema = {**schema, "optional": True}
    if schema.keys() == {"type"} and isinstance(schema["type"], str):
        return schema["type"]
    return schema


def _valid_names(names: Iterable[str], make_valid: Callable[[str], str]) -> dict[str, str]:
    """Return a valid name for each of the remote's.

    A name that is valid stays. Others that would collide end in a hash, so that their order decides nothing.
    """
    valid = {name: make_valid(name) for name in names}
    uses = Counter(valid.values())
    return {name: new if new == name or uses[new] == 1 else f"{new}_{_hash(name)}" for name, new in valid.items()}


def _slug(name: str) -> str:
    """Return a name that is valid for a pack or a skill."""
    snake_case = re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name)
    ascii_only = unicodedata.normalize("NFKD", snake_case).encode("ascii", "ignore").decode()
    slug = re.sub("[^a-z0-9_-]+", "_", ascii_only.lower()).strip("_-")
    return slug[:_MAX_NAME_LENGTH] or f"_{_hash(name)}"


def _identifier(name: str) -> str:
    """Return a name that is valid for an input or an output."""
    if name.isidentifier():
        return name
    word = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in name).strip("_")[:_MAX_NAME_LENGTH]
    return word if word.isidentifier() else f"_{word}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _update(path: Path, body: str, *, force: bool) -> Status:
    """Write a skill.yaml under its header, unless the file was edited."""
    text = _HEADER.format(_hash(body)) + body
    if not path.is_file():
        _write(path, text)
        return "created"
    old_text = path.read_text(encoding="utf-8-sig", errors="replace")
    if old_text == text:
        return "unchanged"
    old_body = old_text.partition("\n")[2]
    was_edited = not old_text.startswith(_HEADER.format(_hash(old_body)))
    if was_edited and not force:
        return "kept"
    _write(path, text)
    return "updated"


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        hint = "Make the folder writable, or give another name with `--pack`."
        fault = skillpin.Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))
        raise skillpin.CheckError(fault) from None
