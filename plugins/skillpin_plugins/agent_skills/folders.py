"""Finds the SKILL.md folders below a folder, and the files of each. What cannot be used is left out with a warning."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

import skillpin
from skillpin_plugins.sdk.skill_md.document import is_skill_file
from skillpin_plugins.sdk.skill_md.strict import is_portable

MB = 1024 * 1024
GENERATED = "_skillpin"  # The pack's folder for the skill.yaml files that skillpin writes.

_MAX_SKILL_FILE_BYTES = MB
_MAX_FILE_BYTES = 16 * MB
_IGNORED_FOLDERS = ("node_modules", "skillpin.vendor", "__pycache__")


@dataclass
class SkillFolder:
    """A folder with a SKILL.md. The names of files count from the folder that was searched.

    Attributes:
        file: The name of its SKILL.md.
        real_path: Where the folder is, with links resolved.
        sizes: The size of each of its files.
        contents: The content of those that have been read.
    """

    file: str
    real_path: Path
    sizes: dict[str, int] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)


@dataclass
class _Folder:
    """A folder that is to be searched.

    Attributes:
        prefix: Its name with a slash at the end, or "" for the root.
        trail: The real paths of the folders that led to it, and last its own.
        skill: The skill that it belongs to, if any.
    """

    prefix: str
    trail: tuple[Path, ...]
    skill: SkillFolder | None


class Search:
    """Searches a folder for skills, when it is created.

    Attributes:
        root: The folder.
        folders: The skills that were found.
        warnings: What was left out, and why.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders: list[SkillFolder] = []
        self.warnings: list[skillpin.Fault] = []
        self._pending = [_Folder(prefix="", trail=(root,), skill=None)]
        while self._pending:
            self._visit_folder(self._pending.pop())

    def leave_out(self, name: str, code: str, reason: str, hint: str) -> None:
        """Warn that a file or a folder is left out."""
        path = os.fsencode(self.root / name).decode(errors="replace")
        self.warnings.append(skillpin.Fault(code, f"left out: {reason}", hint, path, severity="warning"))

    def leave_out_unreadable(self, name: str, error: OSError) -> None:
        """Warn that a file or a folder cannot be read."""
        hint = "Check that it exists and that you may read it. A link must lead to a file or a folder."
        self.leave_out(name, "unreadable-file", f"it cannot be read: {error.strerror}", hint)

    def _visit_folder(self, folder: _Folder) -> None:
        try:
            names = sorted(name for name in os.listdir(self.root / folder.prefix) if not _is_ignored(name))
        except OSError as error:
            self.leave_out_unreadable(folder.prefix, error)
            return
        if "pyvenv.cfg" in names:  # A virtual environment.
            return
        skill_file = self._find_skill_file(folder, names)
        if skill_file:
            folder.skill = SkillFolder(folder.prefix + skill_file, real_path=folder.trail[-1])
            self.folders.append(folder.skill)
        for name in names:
            try:
                self._visit_entry(folder.prefix + name, folder)
            except OSError as error:
                self.leave_out_unreadable(folder.prefix + name, error)

    def _find_skill_file(self, folder: _Folder, names: list[str]) -> str | None:
        """Return the name of the file that makes this folder a skill, if it has one."""
        files = [name for name in names if is_skill_file(name) and not os.path.isdir(self.root / folder.prefix / name)]
        if "SKILL.md" in files:
            return "SKILL.md"
        # Inside a skill only that spelling counts, since `references/skill.md` is just a page about skills.
        if files and not folder.skill:
            return files[0]
        return None

    def _visit_entry(self, name: str, parent: _Folder) -> None:
        """Queue a folder, give a file to its skill, or leave it out."""
        path = self.root / name
        status = path.stat()
        is_folder = stat.S_ISDIR(status.st_mode)
        skill = parent.skill
        if is_folder:
            is_skill = os.path.lexists(path / "SKILL.md")
        elif skill:
            is_skill = name == skill.file
        else:
            return
        real_path = path.resolve() if path.is_symlink() else parent.trail[-1] / path.name
        max_bytes = _MAX_SKILL_FILE_BYTES if is_skill else _MAX_FILE_BYTES

        if not is_portable(name):
            self.leave_out(name, "bad-name", "its name has a backslash, or what is not text", "Rename it.")
        elif name in (GENERATED, "pack.yaml", "pack.yml") or path.name.lower() in ("skill.yaml", "skill.yml"):
            self.leave_out(name, "bad-name", "skillpin writes its own of this name", "Rename it, or use `packs:`.")
        elif is_folder and any(above.is_relative_to(real_path) for above in parent.trail):
            self.leave_out(name, "link-loop", "this link leads to a folder that holds it", "Point it elsewhere.")
        elif skill and not is_skill and not real_path.is_relative_to(skill.real_path):
            # A skill's files are served and vendored, and skills often come from strangers.
            self.leave_out(name, "outside-skill", "this link leaves the skill's folder", "Copy the file there.")
        elif is_folder:
            self._pending.append(_Folder(prefix=f"{name}/", trail=(*parent.trail, real_path), skill=skill))
        elif not stat.S_ISREG(status.st_mode):
            self.leave_out(name, "unreadable-file", "it is not a regular file", "Remove it.")
        elif status.st_size > max_bytes:
            self.leave_out(name, "limit", f"it is over {max_bytes // MB} MB", "Split it, or move it elsewhere.")
        elif skill:
            skill.sizes[name] = status.st_size


def _is_ignored(name: str) -> bool:
    """Tell whether it is hidden or temporary, as in any pack, or a folder that a tool has made."""
    return name.startswith((".", "#")) or name.endswith(("~", ".pyc", ".swp", ".tmp")) or name in _IGNORED_FOLDERS
