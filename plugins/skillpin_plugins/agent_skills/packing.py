"""Makes the files of an ordinary pack from a folder of SKILL.md skills. Nothing in them is run."""

import os
import posixpath
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import semver

import skillpin
from skillpin_plugins.agent_skills.folders import GENERATED, MB, Search, SkillFolder
from skillpin_plugins.sdk.skill_md.document import Document, decode
from skillpin_plugins.sdk.skill_md.strict import quoted, strict_name

# Just under the limits of a pack, so that the skill that is too much is left out and the pack is not refused.
_MAX_BYTES = 240 * MB
_MAX_FILES = 19_000
_MAX_VERSION_LENGTH = 64
# Locks hold the digest of these texts: a change to them makes every locked SKILL.md differ from its lock.
_PACK = "name: {name}\nversion: 0.0.0\n"
_SKILL = """name: {name}
version: {version}
description: {description}
prompt: {prompt}
inputs:
  task: {{type: string, description: What to do with this skill.}}
outputs:
  text: string
"""


class _AgentSkill(NamedTuple):
    """A skill's folder, and its SKILL.md as it was read."""

    folder: SkillFolder
    document: Document


_Taken = dict[tuple[str, str], Document]  # The skills of the pack so far, by name and version.


def build_pack(name: str, root: Path) -> tuple[dict[str, bytes], list[skillpin.Fault]]:
    """Return the files of a pack, and its warnings. Every SKILL.md gives a skill, or a warning that it is left out."""
    search = Search(root)
    files = {"pack.yaml": _PACK.format(name=quoted(name)).encode()}
    if not search.folders:
        return files, _empty_pack_warnings(name, search)

    taken: _Taken = {}
    for folder, document in sorted(_read_skills(search), key=_claim_to_name):
        version = _version(document)
        skill_name = _choose_name(document, folder, version, taken)
        if skill_name:
            taken[skill_name, version] = document
            definition = _SKILL.format(
                name=quoted(skill_name),
                version=quoted(version),
                description=quoted(_description(document)),
                prompt=quoted(f"../../{folder.file}"),
            )
            files |= folder.contents
            files[f"{GENERATED}/{skill_name}@{version.replace('.', '_')}/skill.yaml"] = definition.encode()
        search.warnings += document.warnings
    return files, search.warnings


def _empty_pack_warnings(name: str, search: Search) -> list[skillpin.Fault]:
    """Warn of a pack without skills. Even a missing folder is no error, since its skills may be locked and vendored."""
    if os.path.isdir(search.root):
        cause = "this folder holds no SKILL.md"
        others = search.warnings
    else:
        cause = "this is no folder"
        others = []
    hint = "Correct the path under `agent_skills`. Folders whose names start with a dot are not searched."
    empty = skillpin.Fault("no-skills", f'pack "{name}" is empty: {cause}', hint, str(search.root), severity="warning")
    return [empty, *others]


def _read_skills(search: Search) -> list[_AgentSkill]:
    """Read the skills that fit into a pack, the smallest first."""
    skills = []
    total_bytes = 0
    total_files = 0
    usable = [folder for folder in search.folders if folder.file in folder.sizes]
    for folder in sorted(usable, key=lambda folder: (_share_of_limits(folder), folder.file)):
        total_bytes += sum(folder.sizes.values())
        total_files += len(folder.sizes) + 1  # With its skill.yaml.
        if total_bytes > _MAX_BYTES or total_files > _MAX_FILES:
            reason = f"with this skill the pack would be over {_MAX_BYTES // MB} MB or {_MAX_FILES:,} files"
            search.leave_out(folder.file, "limit", reason, "Move large data out of its folder.")
            continue
        document = _read_folder(search, folder)
        if document:
            skills.append(_AgentSkill(folder, document))
    return skills


def _share_of_limits(folder: SkillFolder) -> float:
    return max(sum(folder.sizes.values()) / _MAX_BYTES, len(folder.sizes) / _MAX_FILES)


def _read_folder(search: Search, folder: SkillFolder) -> Document | None:
    """Fill in the folder's `contents`, and return its SKILL.md. If that is of no use, warn and return None."""
    for name in folder.sizes:
        try:
            folder.contents[name] = (search.root / name).read_bytes()
        except OSError as error:
            search.leave_out_unreadable(name, error)
    if folder.file not in folder.contents:
        return None
    path = str(search.root / folder.file)
    try:
        text = decode(folder.contents[folder.file], path)
    except skillpin.CheckError as error:
        search.warnings += [replace(fault, message=f"left out: {fault.message}").as_warning() for fault in error.faults]
        return None
    if not text.strip():
        search.leave_out(folder.file, "empty-file", "it is empty", "Give it a name, a description and instructions.")
        return None
    return Document(text, path)


def _claim_to_name(skill: _AgentSkill) -> tuple[bool, int, str]:
    """Sort first the skill that keeps a contested name: one whose folder has it, and then the nearest to the top."""
    path = Path(skill.document.file)
    differs_from_folder = skill.document.text("name") not in ("", path.parent.name)
    return differs_from_folder, len(path.parts), skill.document.file


def _choose_name(document: Document, folder: SkillFolder, version: str, taken: _Taken) -> str | None:
    """Return a valid name that is free at this version, or None if the skill is left out. Warn unless it is its own."""
    folder_name = Path(document.file).parent.name
    declared = document.text("name") or folder_name
    name = _valid_name(declared) or _valid_name(folder_name) or strict_name(declared)
    rival = taken.get((name, version))
    if not rival:
        if name != declared:
            message = f'"{declared:.100}" is not a valid name, so the skill is "{name}"'
            document.warn("name", "bad-name", message, "Use lower-case letters, digits and -.")
        return name

    cause = f'"{name}" is also the name in {os.path.relpath(rival.file, os.path.dirname(document.file))}'
    hint = "Give one of them another name or version."
    name_from_path = strict_name(posixpath.dirname(folder.file) or folder_name)
    is_copy = rival.fields == document.fields and rival.body == document.body
    if is_copy or (name_from_path, version) in taken:
        document.warn("name", "duplicate-skill", f"left out: {cause}", hint)
        return None
    document.warn("name", "duplicate-skill", f'{cause}, so this one is "{name_from_path}"', hint)
    return name_from_path


def _valid_name(text: str) -> str | None:
    """Return the text if it is a valid name, or else a name made of its letters and digits, if it has any."""
    if re.fullmatch("[a-z0-9_][a-z0-9_-]{0,63}", text):
        return text
    if re.search("[a-zA-Z0-9]", text):
        return strict_name(text)
    return None


def _version(document: Document) -> str:
    """Return the declared version as SemVer. If it is none, warn and return 0.0.0."""
    declared = document.text("version") or "0.0.0"
    if len(declared) <= _MAX_VERSION_LENGTH and declared.isascii():
        with suppress(ValueError):
            version = semver.Version.parse(declared.lstrip("vV"), optional_minor_and_patch=True)
            return str(version.replace(build=None))
    message = f'"{declared:.100}" is not a SemVer version, so the skill is at 0.0.0'
    key = "version" if "version" in document.fields else "metadata"
    document.warn(key, "bad-version", message, "Write three numbers, as in 1.2.0.")
    return "0.0.0"


def _description(document: Document) -> str:
    """Return the declared description. If there is none, warn and return the first line of the body."""
    description = document.text("description")
    if description:
        return description
    hint = "Start the file with `---`, `name: ...`, `description: ...` and `---`, each on a line of its own."
    document.warn("description", "missing-key", "there is no description, so its first line stands in", hint)
    return document.body.lstrip("-# \n").partition("\n")[0][:200].strip()
