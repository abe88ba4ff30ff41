"""Works out which skills and flows a change of files may affect, so that `dev` runs only their examples."""

import re
from pathlib import Path

import skillpin

_IMPORT_LINE = re.compile(rb"^\s*(?:from|import) .*", re.MULTILINE)


def is_affected(project: skillpin.Project, target: str | Path, files: set[Path]) -> bool:
    """Tell whether a change of these files may alter what a pin or a flow does."""
    if any(file.parent == project.root and file.stem == "skillpin" for file in files):
        return True  # The settings or the lock.
    try:
        flow = project.flow(target, check=False)
        return not files.isdisjoint([flow.path, *flow.helpers]) or any(
            _is_skill_affected(skill, files) for skill in flow.skills
        )
    except skillpin.CheckError:
        return False


def _is_skill_affected(skill: skillpin.Skill, files: set[Path]) -> bool:
    """Tell whether one of the files is the skill's, is shared in its pack, or is in a folder that its code imports."""
    pack = skill.pack
    skill_folders = {Path(other.file).parent for other in pack.skills.values() if not other.is_decorated}
    in_pack = [file.relative_to(pack.source.folder) for file in files if file.is_relative_to(pack.source.folder)]
    if pack.source.module:
        return any(str(file) in pack.files for file in in_pack)
    if skill.is_decorated:
        return bool(in_pack)
    if not in_pack:
        return False
    changed = {_skill_folder_of(path, skill_folders) for path in in_pack}

    reached = [Path(skill.file).parent, None]  # None stands for the files that all skills of the pack share.
    for folder in reached:  # The list grows as imports are followed.
        modules = [name for name in pack.files if name.endswith(".py")]
        code = b"\n".join(pack.read(name) for name in modules if _skill_folder_of(Path(name), skill_folders) == folder)
        imported = _words_in_imports(code)
        reached += [other for other in skill_folders if other not in reached and other.name in imported]
    return not changed.isdisjoint(reached)


def _skill_folder_of(path: Path, skill_folders: set[Path]) -> Path | None:
    """Return the nearest folder above the path that is a skill's, or None."""
    return next((folder for folder in path.parents if folder in skill_folders), None)


def _words_in_imports(code: bytes) -> list[str]:
    import_lines = b" ".join(_IMPORT_LINE.findall(code)).decode(errors="replace")
    return re.findall(r"\w+", import_lines)
