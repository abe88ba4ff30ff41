"""Makes the files of an ordinary pack from a folder of SKILL.md skills. Nothing in them is run."""

import os
import posixpath
import re
from dataclasses import replace
from pathlib import Path

import semver

import skillpin
from skillpin_plugins.agent_skills.folders import GENERATED, MB, Search, SkillFolder
from skillpin_plugins.sdk.skill_md.document import Document, decode
from skillpin_plugins.sdk.skill_md.strict import quoted, strict_name

# Just under the limits of a pack, so that the skill that is too much is left out and the pack is not refused.
_MOST_BYTES = 240 * MB
_MOST_FILES = 19_000
# Locks hold the digest of these texts: a change to them makes every locked SKILL.md differ from its lock.
_PACK = "name: {}\nversion: 0.0.0\n"
_SKILL = """name: {}
version: {}
description: {}
prompt: {}
inputs:
  task: {{type: string, description: What to do with this skill.}}
outputs:
  text: string
"""


def build_pack(name: str, root: Path) -> tuple[dict[str, bytes], list[skillpin.Fault]]:
    """Every SKILL.md gives a skill, or a warning that it is left out."""
    search = Search(root)
    files = {"pack.yaml": _PACK.format(quoted(name)).encode()}
    taken: dict[tuple[str, str], Document] = {}
    for folder, document in sorted(_documents(search), key=lambda pair: _rank(pair[1])):
        version = _version(document)
        if skill := _free_name(document, folder, version, taken):
            taken[skill, version] = document
            values = skill, version, _description(document), f"../../{folder.file}"
            definition = f"{GENERATED}/{skill}@{version.replace('.', '_')}/skill.yaml"
            files |= {**folder.contents, definition: _SKILL.format(*map(quoted, values)).encode()}
        search.warnings += document.warnings
    if not search.folders:
        # No error, even if the folder is missing: its skills may be locked and vendored.
        is_folder = os.path.isdir(root)
        message = f'pack "{name}" is empty: {"this folder holds no SKILL.md" if is_folder else "this is no folder"}'
        hint = "Correct the path under `agent_skills`. Folders whose names start with a dot are not searched."
        empty = skillpin.Fault("no-skills", message, hint, str(root), severity="warning")
        return files, [empty, *(search.warnings if is_folder else ())]
    return files, search.warnings


def _documents(search: Search) -> list[tuple[SkillFolder, Document]]:
    documents, size, count = [], 0, 0
    folders = (folder for folder in search.folders if folder.file in folder.sizes)
    for folder in sorted(folders, key=lambda each: (_share(each), each.file)):
        size, count = size + sum(folder.sizes.values()), count + len(folder.sizes) + 1
        if size > _MOST_BYTES or count > _MOST_FILES:
            why = f"with this skill the pack would be over {_MOST_BYTES // MB} MB or {_MOST_FILES:,} files"
            search.leave_out(folder.file, "limit", why, "Move large data out of its folder.")
        elif document := _read(search, folder):
            documents.append((folder, document))
    return documents


def _share(folder: SkillFolder) -> float:
    return max(sum(folder.sizes.values()) / _MOST_BYTES, len(folder.sizes) / _MOST_FILES)


def _read(search: Search, folder: SkillFolder) -> Document | None:
    for name in folder.sizes:
        try:
            folder.contents[name] = (search.root / name).read_bytes()
        except OSError as error:
            search.unreadable(name, error)
    if folder.file not in folder.contents:
        return None
    path = str(search.root / folder.file)
    try:
        text = decode(folder.contents[folder.file], path)
    except skillpin.CheckError as error:
        search.warnings += [replace(each, message=f"left out: {each.message}").as_warning() for each in error.faults]
        return None
    if not text.strip():
        search.leave_out(folder.file, "empty-file", "it is empty", "Give it a name, a description and instructions.")
        return None
    return Document(text, path)


def _rank(document: Document) -> tuple[bool, int, str]:
    """Of those with one name, the one whose folder has that name keeps it; then the one nearest the top."""
    path = Path(document.file)
    return document.text("name") not in ("", path.parent.name), len(path.parts), document.file


def _free_name(
    document: Document, folder: SkillFolder, version: str, taken: dict[tuple[str, str], Document]
) -> str | None:
    here = Path(document.file).parent.name
    declared = document.text("name") or here
    name = _legal(declared) or _legal(here) or strict_name(declared)
    if twin := taken.get((name, version)):
        other = strict_name(posixpath.dirname(folder.file) or here)
        cause = f'"{name}" is also the name in {os.path.relpath(twin.file, os.path.dirname(document.file))}'
        is_lost = (other, version) in taken or (twin.fields, twin.body) == (document.fields, document.body)
        message = f"left out: {cause}" if is_lost else f'{cause}, so this one is "{other}"'
        document.warn("name", "duplicate-skill", message, "Give one of them another name or version.")
        return None if is_lost else other
    if name != declared:
        message = f'"{declared:.100}" is not a valid name, so the skill is "{name}"'
        document.warn("name", "bad-name", message, "Use lower-case letters, digits and -.")
    return name


def _legal(text: str) -> str | None:
    if re.fullmatch("[a-z0-9_][a-z0-9_-]{0,63}", text):
        return text
    return strict_name(text) if re.search("[a-zA-Z0-9]", text) else None


def _version(document: Document) -> str:
    declared = document.text("version") or "0.0.0"
    try:
        version = semver.Version.parse(declared.lstrip("vV")[:64], optional_minor_and_patch=True)
    except ValueError:
        version = None
    if version is None or len(declared) > 64 or not declared.isascii():
        message = f'"{declared:.100}" is not a SemVer version, so the skill is at 0.0.0'
        key = "version" if "version" in document.fields else "metadata"
        document.warn(key, "bad-version", message, "Write three numbers, as in 1.2.0.")
        return "0.0.0"
    return str(version.replace(build=None))


def _description(document: Document) -> str:
    if description := document.text("description"):
        return description
    hint = "Start the file with `---`, `name: ...`, `description: ...` and `---`, each on a line of its own."
    document.warn("description", "missing-key", "there is no description, so its first line stands in", hint)
    return document.body.lstrip("-# \n").partition("\n")[0][:200].strip()
