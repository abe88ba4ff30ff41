"""Finds and writes the files of an imported pack, and notices those that were edited."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

import skillpin
from skillpin_plugins.sdk.remote.names import short_hash

Status = Literal["created", "updated", "unchanged", "kept"]

# The first line of a skill.yaml. It ends in a hash of the rest, by which an edit is noticed.
_HEADER = "# Written by `skillpin import`, which replaces this file unless you have edited it. {}\n"


class WrittenSkill(TypedDict):
    """What became of one skill.yaml."""

    pin: str
    file: str
    status: Status


@dataclass
class WrittenPack:
    """What an import has done, and its warnings."""

    pack: str
    skills: list[WrittenSkill] = field(default_factory=list)
    faults: list[skillpin.Fault] = field(default_factory=list)


def working_pack(project: skillpin.Project, name: str) -> skillpin.Pack | None:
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


def path_for(name: str, folder: Path, old_skills: Sequence[skillpin.Skill]) -> Path:
    """Return where a skill.yaml goes: in a folder of the skill's name, unless the user has moved it."""
    usual = folder / name / "skill.yaml"
    old_paths = [folder / old.file for old in old_skills if old.pin.skill == name]
    return old_paths[-1] if old_paths and usual not in old_paths else usual


def with_header(body: str) -> str:
    """Return the text of a skill.yaml as an import writes it."""
    return _HEADER.format(short_hash(body)) + body


def status_of(path: Path, text: str, *, force: bool) -> Status:
    """Return what is to become of a skill.yaml, given its new text. One that was edited is kept, unless `force`."""
    if not path.is_file():
        return "created"
    old_text = path.read_text(encoding="utf-8-sig", errors="replace")
    if old_text == text:
        return "unchanged"
    was_edited = old_text != with_header(old_text.partition("\n")[2])
    return "kept" if was_edited and not force else "updated"


def edited_warning(path: Path, what: str = "this file") -> skillpin.Fault:
    """Return the warning that a file, or a part of it, is kept."""
    hint = "`--force` replaces it. `skillpin check` says whether it still fits."
    return skillpin.Fault("edited", f"{what} was edited, so it is kept", hint, str(path), severity="warning")


def write_file(path: Path, text: str) -> None:
    """Write a file, and the folders above it. Raise `CheckError` if that fails."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        hint = "Make the folder writable, or give another name with `--pack`."
        fault = skillpin.Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))
        raise skillpin.CheckError(fault) from None
