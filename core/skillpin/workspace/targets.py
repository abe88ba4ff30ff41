"""Resolves `tools.py:count`, which names a decorated function by its file."""

import os
from contextlib import suppress
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices, has_errors, listed
from skillpin.packs.modules import is_module_pack
from skillpin.packs.pack import Skill
from skillpin.packs.registry import Registry
from skillpin.pins import newest


def function_target(target: str | os.PathLike[str], root: Path = Path()) -> tuple[Path, str] | None:
    """Return the file and the name in `file.py:name`, if that file has skills. It counts from here, or from `root`."""
    file, _, name = os.fspath(target).rpartition(":")
    if not file.endswith(".py"):
        return None
    path = next((path for path in (Path(file), root / file) if is_module_pack(path)), None)
    return (path.parent.resolve() / path.name, name) if path else None


def refuse_misnamed(target: str | os.PathLike[str]) -> None:
    """Raise `CheckError` for a file of skills without a function's name, and for any other Python file with one."""
    text = os.fspath(target)
    file = Path(text if text.endswith(".py") else text.rpartition(":")[0])
    if file.suffix != ".py" or not os.path.isfile(file):
        return
    from skillpin.packs.syntax import Module

    module = Module(file.read_bytes(), file.absolute())
    skills = [f"{file}:{marked.name}" for marked in module.marked("skill")]
    if module.marked("flow"):
        if text.endswith(".py"):
            return
        raise CheckError(Fault("unknown-flow", "a flow is named by its file alone", f"Write {file}.", str(file)))
    if skills:
        raise CheckError(
            Fault("unknown-flow", "this file has skills, and no flow", f"Name one: {listed(skills)}.", text)
        )
    if not text.endswith(".py"):
        hint = "Put `@skillpin.skill` above the function."
        raise CheckError(Fault("unknown-skill", "no function here has `@skill`", hint, str(file)))


def skills_called(registry: Registry, name: str) -> list[str]:
    """Return `pack/skill` for each skill of this name, which may have a version. Nothing is installed for it."""
    bare, at, version = name.partition("@")
    found = []
    for lazy in (lazy for same_name in registry.found.values() for lazy in same_name if not lazy.is_remote):
        with suppress(CheckError):
            found += [pin for pin in lazy.pack.skills if pin.skill == bare and not registry.is_disabled(pin)]
    return sorted({f"{pin.name}{at}{version}" for pin in found})


def skill_in_file(registry: Registry, path: Path, name: str) -> Skill:
    """Return the skill of a file that has this function's name, or else this name of its own. Raises `CheckError`."""
    sources = ((lazy, lazy.source) for found in registry.found.values() for lazy in found if not lazy.is_remote)
    pack = next((lazy.pack for lazy, source in sources if path.is_relative_to(source.path)), None)
    if not pack:
        hint = f'Move it to skill_packs/, or open the project with `packs=["{path.name}"]`.'
        raise CheckError(Fault("unknown-pack", "this file is in none of the project's packs", hint, str(path)))
    skills = [skill for skill in pack.skills.values() if pack.source.folder / skill.file == path]
    matches = [skill for skill in skills if skill.spec.endswith(f":{name}")]
    matches = matches or [skill for skill in skills if skill.pin.skill == name]
    if matches:
        version = newest([skill.pin.version for skill in matches])
        return next(skill for skill in matches if skill.pin.version == version)
    if has_errors(pack.faults):
        raise CheckError(pack.faults)
    hint = choices("Its skills are", name, dict.fromkeys(skill.pin.skill for skill in skills))
    raise CheckError(Fault("unknown-skill", f'no function "{name}" has `@skill` here', hint, str(path)))
