"""Turns the failure to load a skill's function into a fault, with the most specific remedy that is known."""

import os
import re

import skillpin
from skillpin_plugins.python.escapes import ONE_FILE_REMEDY, is_neighbour
from skillpin_plugins.python.loading import LoadFailure
from skillpin_plugins.python.locations import display_folder
from skillpin_plugins.python.sources import fault_in

_ALIAS = re.compile(r"\b_pack_\w+_[0-9a-f]{12}")
_REGISTERED_TWICE = re.compile(
    r"duplicate|already\W*(been )?(registered|defined|set|in use|exists|init)|(once per|only once|multiple times)", re.I
)


def load_fault(skill: skillpin.Skill, failure: LoadFailure) -> skillpin.Fault:
    """Return the fault for a failure: at its line in the pack if it has one, and otherwise in skill.yaml."""
    pack = skill.pack
    message = _ALIAS.sub(pack.source.package or pack.name, failure.message)
    if failure.file and os.path.isabs(failure.file):
        in_pack = os.path.relpath(failure.file, display_folder(pack))
        failure = failure._replace(file=in_pack.replace(os.sep, "/"))
    if failure.file is None or failure.file not in pack.files:
        return skill.fault(failure.code, message, failure.hint)
    hint = failure.hint
    if failure.missing_module and not failure.missing_module.startswith("_pack_"):
        hint = _missing_module_hint(pack, failure.missing_module)
    elif (
        pack.source.module
        and (failure.missing_module or "cannot import name" in message)
        and _ALIAS.search(failure.message)
    ):
        hint = ONE_FILE_REMEDY
    if failure.code == "import-failed":
        if _REGISTERED_TWICE.search(message):
            hint = (
                "It seems to register something that a process takes only once, and another version or an earlier "
                "edit may have done so. Restart, or isolate it: `isolation: process` in skill.yaml."
            )
        message = f'pack "{pack.name}" cannot be imported: {message}'
    return fault_in(pack, failure.file, failure.line, code=failure.code, message=message, hint=hint)


def _missing_module_hint(pack: skillpin.Pack, module: str) -> str:
    if is_neighbour(pack, module):
        return ONE_FILE_REMEDY
    if any(path.rpartition("/")[2] == f"{module}.py" for path in pack.files):
        return f"It is a file of this pack: write `from . import {module}`, or `from ..` for the folder above."
    if pack.source.needs is not None:
        return "The pack runs on its locked libraries, which lack it. Import it by an import statement, and lock again."
    if pack.python:
        return "The pack is isolated, so it has only the libraries that its distribution requires. Add it there."
    quoted_requirements = [
        repr(requirement.partition(";")[0].strip())
        for requirement in pack.source.requires
        if not re.match(r"skillpin\b(?!-)", requirement)
    ]
    return f"Install what it needs: `pip install {' '.join(quoted_requirements) or module.partition('.')[0]}`."
