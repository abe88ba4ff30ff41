"""Writes a working pack from what a remote offers."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import skillpin
from skillpin_plugins.sdk.remote.fields import Field, fields_of, portable
from skillpin_plugins.sdk.remote.kind import NOUNS, Remote, remote_name
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.yaml_text import dump

_MARK = "# Written by `skillpin import`, which replaces this file unless you have edited it. {}\n"
_LONGEST_NAME = 64


@dataclass(frozen=True)
class RemoteSkill:
    """One tool or skill of a remote. `spec` is the value of the kind key. With no `outputs` schema it gives text."""

    name: str
    description: str
    spec: Json
    inputs: Json
    outputs: Json | None = None
    version: str = "1.0.0"


@dataclass
class Written:
    """`skills` has the `pin`, the `file` and the `status` of each: created, updated, unchanged or kept."""

    pack: str
    skills: list[dict[str, str]] = field(default_factory=list)
    faults: list[skillpin.Fault] = field(default_factory=list)


def write_pack(
    project: skillpin.Project,
    remote: Remote,
    offers: Sequence[RemoteSkill],
    pack: str | None = None,
    force: bool = False,
) -> Written:
    """Into the working pack named `pack`, or after the remote. Edited files are kept, unless `force`."""
    written = Written(pack or _slug(remote.name))
    known = _existing(project, written.pack)
    folder = known.source.folder if known else project.folder_for("packs") / written.pack
    earlier = list(known.skills.values()) if known else []
    if not known:
        head = {"name": written.pack, "version": "1.0.0", "description": f"What the {remote} offers."}
        _write(folder / "pack.yaml", dump(head))
    names = _legal_names([offer.name for offer in offers], _slug)
    for offer in {offer.name: offer for offer in offers}.values():
        name = names[offer.name]
        namesakes = [folder / skill.file for skill in earlier if skill.pin.skill == name]
        path = folder / name / "skill.yaml"
        path = path if path in namesakes or not namesakes else namesakes[-1]
        status = _put(path, dump(_skill(name, remote.kind, offer)), force)
        pin = next((each.pin for each in earlier if status == "kept" and folder / each.file == path), None)
        written.skills.append(
            {"pin": str(pin or f"{written.pack}/{name}@{offer.version}"), "file": str(path), "status": status}
        )
        if status == "kept":
            hint = "`--force` replaces it. `skillpin check` says whether it still fits."
            written.faults.append(
                skillpin.Fault("edited", "this file was edited, so it is kept", hint, str(path), severity="warning")
            )
    for skill in earlier:
        is_ours = skill.kind == remote.kind and remote_name(skill) == remote.name
        if is_ours and skill.pin.skill not in names.values() and not any(_is_for(skill, offer) for offer in offers):
            message, hint = f"the {remote} no longer offers {skill.pin}", "Delete its folder once no flow uses it."
            written.faults.append(skill.fault("remote-drift", message, hint, severity="warning"))
    return written


def _is_for(skill: skillpin.Skill, offer: RemoteSkill) -> bool:
    return offer.name in (value for key, value in skill.spec.items() if key != NOUNS[skill.kind])


def _existing(project: skillpin.Project, name: str) -> skillpin.Pack | None:
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_-]*", name):
        raise skillpin.CheckError(
            skillpin.Fault("bad-name", f'"{name}" is not a valid name', "Use lower-case letters, digits, _ and -.")
        )
    packs = [each for each in project.packs() if each.name == name and each.source.origin != "locked"]
    working = next((each for each in packs if each.source.origin == "working" and not each.source.build), None)
    if name == "std" or (packs and not working):
        raise skillpin.CheckError(
            skillpin.Fault("exists", f'there is already a pack "{name}"', "Give another name with `--pack`.")
        )
    return working


def _skill(name: str, kind: str, offer: RemoteSkill) -> Json:
    inputs, more = fields_of(offer.inputs), {}
    if offer.outputs is None:
        outputs = {"text": Field({"type": "string", "default": ""}, False)}
    elif not (outputs := fields_of(offer.outputs, formats=False)):
        whole = {key: rule for key, rule in portable(offer.outputs, formats=False).items() if key != "default"}
        outputs, more = {"result": Field(whole, True)}, {"result": {"result": "${{ response }}"}}
    names = _legal_names([*inputs, *outputs], _identifier)
    document = {
        "name": name,
        "version": offer.version,
        "description": offer.description.strip(),
        kind: offer.spec,
        "inputs": {names[key]: _field(each) for key, each in inputs.items()},
        "outputs": {names[key]: _field(each) for key, each in outputs.items()},
        "rename": {ours: theirs for theirs, ours in names.items() if ours != theirs},
        **more,
    }
    return {key: value for key, value in document.items() if value}


def _field(given: Field) -> Json | str:
    schema = given.schema if given.is_required or "default" in given.schema else {**given.schema, "optional": True}
    return schema["type"] if schema.keys() == {"type"} and isinstance(schema["type"], str) else schema


def _legal_names(names: Iterable[str], legal: Callable[[str], str]) -> dict[str, str]:
    """A name that is legal stays. Others that would collide end in a hash, so that their order decides nothing."""
    wanted = {name: legal(name) for name in names}
    every = list(wanted.values())
    return {
        name: new if new == name or every.count(new) == 1 else f"{new}_{_hash(name)}" for name, new in wanted.items()
    }


def _slug(name: str) -> str:
    plain = (
        unicodedata.normalize("NFKD", re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name)).encode("ascii", "ignore").decode()
    )
    return re.sub("[^a-z0-9_-]+", "_", plain.lower()).strip("_-")[:_LONGEST_NAME] or f"_{_hash(name)}"


def _identifier(name: str) -> str:
    if name.isidentifier():
        return name
    word = "".join(each if f"_{each}".isidentifier() else "_" for each in name).strip("_")[:_LONGEST_NAME]
    return word if word.isidentifier() else f"_{word}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _put(path: Path, body: str, force: bool) -> str:
    text, status = _MARK.format(_hash(body)) + body, "created"
    if path.is_file():
        before = path.read_text(encoding="utf-8-sig", errors="replace")
        if before == text:
            return "unchanged"
        if not force and not before.startswith(_MARK.format(_hash(before.partition("\n")[2]))):
            return "kept"
        status = "updated"
    _write(path, text)
    return status


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        hint = "Make the folder writable, or give another name with `--pack`."
        raise skillpin.CheckError(
            skillpin.Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))
        ) from None
