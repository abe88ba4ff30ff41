"""Finds the SKILL.md folders below a folder, and the files of each. What cannot be had is left out, with a warning."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

import skillpin
from skillpin_plugins.sdk.skill_md.document import is_skill_file
from skillpin_plugins.sdk.skill_md.strict import is_portable

MB = 1024 * 1024
GENERATED = "_skillpin"

_LARGEST_SKILL_FILE = MB
_LARGEST_FILE = 16 * MB
_NOT_SEARCHED = ("node_modules", "skillpin.vendor", "__pycache__")


@dataclass
class SkillFolder:
    """`file` is its SKILL.md, and `sizes` has every file of its own. Both count from the folder that was searched."""

    file: str
    real: Path
    sizes: dict[str, int] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)


class Search:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders: list[SkillFolder] = []
        self.warnings: list[skillpin.Fault] = []
        self._pending: list[tuple[str, tuple[Path, ...], SkillFolder | None]] = [("", (root,), None)]
        while self._pending:
            self._visit(*self._pending.pop())

    def leave_out(self, name: str, code: str, why: str, hint: str) -> None:
        place = os.fsencode(self.root / name).decode(errors="replace")
        self.warnings.append(skillpin.Fault(code, f"left out: {why}", hint, place, severity="warning"))

    def unreadable(self, name: str, error: OSError) -> None:
        hint = "Check that it exists and that you may read it. A link must lead to a file or a folder."
        self.leave_out(name, "unreadable-file", f"it cannot be read: {error.strerror}", hint)

    def _visit(self, prefix: str, above: tuple[Path, ...], owner: SkillFolder | None) -> None:
        """`above` are the real paths of the folders that led here, this one last."""
        try:
            names = sorted(name for name in os.listdir(self.root / prefix) if not _is_passed_over(name))
        except OSError as error:
            return self.unreadable(prefix, error)
        if "pyvenv.cfg" in names:
            return None
        # Inside a skill, `references/skill.md` is only a page about skills.
        marks = [name for name in names if name == "SKILL.md" or (is_skill_file(name) and not owner)]
        if marks := [name for name in marks if not os.path.isdir(self.root / prefix / name)]:
            owner = SkillFolder(prefix + ("SKILL.md" if "SKILL.md" in marks else marks[0]), above[-1])
            self.folders.append(owner)
        for name in names:
            try:
                self._consider(prefix + name, above, owner)
            except OSError as error:
                self.unreadable(prefix + name, error)
        return None

    def _consider(self, name: str, above: tuple[Path, ...], owner: SkillFolder | None) -> None:
        path = self.root / name
        status = path.stat()
        is_folder = stat.S_ISDIR(status.st_mode)
        if not is_folder and not owner:
            return
        real = path.resolve() if path.is_symlink() else above[-1] / path.name
        is_skill = os.path.lexists(path / "SKILL.md") if is_folder else bool(owner and owner.file == name)
        largest = _LARGEST_SKILL_FILE if is_skill else _LARGEST_FILE
        if not is_portable(name):
            self.leave_out(name, "bad-name", "its name has a backslash, or what is not text", "Rename it.")
        elif name in (GENERATED, "pack.yaml", "pack.yml") or path.name.lower() in ("skill.yaml", "skill.yml"):
            self.leave_out(name, "bad-name", "skillpin writes its own of this name", "Rename it, or use `packs:`.")
        elif is_folder and any(each.is_relative_to(real) for each in above):
            self.leave_out(name, "link-loop", "this link leads to a folder that holds it", "Point it elsewhere.")
        elif owner and not is_skill and not real.is_relative_to(owner.real):
            # A skill's files are served and vendored, and skills often come from strangers.
            self.leave_out(name, "outside-skill", "this link leaves the skill's folder", "Copy the file there.")
        elif is_folder:
            self._pending.append((f"{name}/", (*above, real), owner))
        elif not stat.S_ISREG(status.st_mode):
            self.leave_out(name, "unreadable-file", "it is not a regular file", "Remove it.")
        elif status.st_size > largest:
            self.leave_out(name, "limit", f"it is over {largest // MB} MB", "Split it, or move it elsewhere.")
        elif owner:
            owner.sizes[name] = status.st_size


def _is_passed_over(name: str) -> bool:
    """As in any pack, and what tools have put there."""
    return name.startswith((".", "#")) or name.endswith(("~", ".pyc", ".swp", ".tmp")) or name in _NOT_SEARCHED
