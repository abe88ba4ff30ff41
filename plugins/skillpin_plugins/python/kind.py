"""Loads a `python:` skill: imports its function from the snapshot, checks it, and makes it callable with JSON."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ClassVar

import skillpin
from skillpin_plugins.python.compare import Comparison
from skillpin_plugins.python.escapes import Escapes
from skillpin_plugins.python.function import caller
from skillpin_plugins.python.importer import Generation, module_name
from skillpin_plugins.python.loading import LoadError, load_function
from skillpin_plugins.python.pool import Pool
from skillpin_plugins.python.sources import Source, Sources, fault_in
from skillpin_plugins.sdk import tracing

_WORKERS = 16  # For each skill of an isolated pack, which may well be waiting rather than computing.
_REGISTERED_TWICE = re.compile(
    r"duplicate|already\W*(been )?(registered|defined|set|in use|exists|init)|(once per|only once|multiple times)", re.I
)


class PythonKind(skillpin.Kind):
    key = "python"
    schema: ClassVar[dict[str, Any]] = {
        "type": "string",
        "description": "file.py:function, by a path from the skill's folder.",
    }

    def __init__(self) -> None:
        self._generations: dict[skillpin.Pack, Generation] = {}
        self._pools: dict[skillpin.Pack, Pool] = {}
        self._escapes: dict[skillpin.Pack, Escapes] = {}
        # What a reload need not do again: by a pack's folder the files that were read, and by path the compiled code.
        self._sources: dict[Path, dict[str, Source]] = {}
        self._compiled: dict[str, tuple[bytes, CodeType]] = {}

    def check(self, pack: skillpin.Pack) -> Iterable[skillpin.Fault]:
        escapes = self._escapes_of(pack)
        return [*escapes.sources.syntax_faults(), *escapes.in_pack()]

    def reach(self, skill: skillpin.Skill) -> dict[str, bool]:
        from skillpin_plugins.python.reach import reach

        return reach(skill.pack, _entry(skill)[0])

    def load(self, skill: skillpin.Skill) -> skillpin.Implementation:
        file, name = _entry(skill)
        pack, outputs = skill.pack, list(skill.outputs.names)
        pool = self._pool(pack) if pack.python or skill.isolation else None
        try:
            if pool:
                signature = pool.describe(file, name, skill.inputs.defaults)
            else:
                load, shown = self._loader(skill)
                function = load_function(load, str(shown), file, name)
                signature = function.describe(skill.inputs.defaults)
        except LoadError as error:
            raise skillpin.CheckError(_load_fault(skill, error.facts)) from None
        comparison = Comparison(skill, signature, name, file)
        faults = comparison.faults()
        if any(fault.severity == "error" for fault in faults):
            raise skillpin.CheckError(faults)
        escapes = self._escapes_of(pack)
        faults += escapes.from_file(file)
        if pool:
            call = pool.caller(file, name, comparison.shape, outputs, escapes.warn)
        else:
            call = tracing.around(caller(function, comparison.shape, outputs))
            if pack in self._generations:
                call = escapes.watching(call, self._generations[pack])
        return skillpin.Implementation(call, faults, os.cpu_count() if skill.isolation else _WORKERS if pool else None)

    def _loader(self, skill: skillpin.Skill) -> tuple[Callable[[str], ModuleType], os.PathLike[str]]:
        """What imports a file of the pack, and the folder that tracebacks show it in."""
        pack, package = skill.pack, skill.pack.source.package
        if pack.is_compiled:
            return _as_installed(skill), pack.source.folder
        if pack.in_place and package and ("." in package or _is_imported_from(package, pack.source.folder)):
            return lambda file: import_module(module_name(package, file)), pack.source.folder
        return self._generation(pack).load, _shown(pack)

    def _generation(self, pack: skillpin.Pack) -> Generation:
        if pack not in self._generations:
            self._generations[pack] = Generation(
                *_arguments(pack), self._compiled if pack.source.origin == "working" else None
            ).install()
            pack.on_close(lambda: self._generations.pop(pack).unload())
            with suppress(OSError):  # On a full disk, which the journal will tell of.
                self._generations[pack].share(str(pack.scratch))
        return self._generations[pack]

    def _escapes_of(self, pack: skillpin.Pack) -> Escapes:
        if pack not in self._escapes:
            self._escapes[pack] = Escapes(Sources(pack, self._sources.setdefault(pack.source.folder, {})))
            pack.on_close(lambda: self._escapes.pop(pack, None))
        return self._escapes[pack]

    def _pool(self, pack: skillpin.Pack) -> Pool:
        if pack not in self._pools:
            self._pools[pack] = Pool(pack, _arguments(pack))
            pack.on_close(lambda: self._pools.pop(pack).close())
        return self._pools[pack]


def _entry(skill: skillpin.Skill) -> tuple[str, str]:
    path, _, name = (part.strip() for part in skill.spec.rpartition(":"))
    if not path.endswith(".py") or not name:
        hint = "Write `python: file.py:function`."
        raise skillpin.CheckError(skill.fault("bad-value", f'"{skill.spec}" does not name a file and a function', hint))
    file = skill.find(path)
    if file.count(".") > 1:
        raise skillpin.CheckError(
            skill.fault("bad-name", f'Python cannot import "{file}"', "Take the dots out of its name.")
        )
    return file, name


def _shown(pack: skillpin.Pack) -> os.PathLike[str]:
    return pack.source.folder if pack.source.origin == "working" else pack.folder


def _arguments(pack: skillpin.Pack) -> tuple[str, str, str | None, str]:
    """For a `Generation`. The random part keeps two projects in one process apart."""
    alias = f"_pack_{pack.name.replace('-', '_')}_{pack.digest[3:11]}{secrets.token_hex(2)}"
    if pack.in_place:
        package, folder = pack.source.package, str(pack.source.folder)
        return (
            package if package and "." not in package and package not in sys.modules else alias,
            folder,
            package,
            folder,
        )
    return alias, str(_laid_out(pack, alias)), pack.source.package, str(_shown(pack))


def _laid_out(pack: skillpin.Pack, alias: str) -> Path:
    """The folder to run. A pack with a NAME.libs folder is copied, so that this lies beside it as in a wheel."""
    beside = pack.folder / ".beside"
    if pack.is_compiled or not beside.is_dir():
        return pack.folder
    site = pack.scratch / f"site{alias}"
    folder = site.joinpath(*(pack.source.package or pack.name).split("."))
    pack.on_close(lambda: shutil.rmtree(site, ignore_errors=True))
    try:
        shutil.copytree(beside, site)
        shutil.copytree(pack.folder, folder, ignore=shutil.ignore_patterns(beside.name))
    except OSError as error:
        message = f'cannot copy the shared libraries of pack "{pack.name}": {error}'
        raise skillpin.CheckError(skillpin.Fault("unwritable", message, "Make room on the disk.")) from None
    return folder


def _is_imported_from(package: str, folder: Path) -> bool:
    return any(Path(each).resolve() == folder for each in getattr(sys.modules.get(package), "__path__", ()))


def _as_installed(skill: skillpin.Skill) -> Any:
    """Extension modules cannot be loaded twice, so such a pack is imported by its own name, and at one version."""
    pack, source = skill.pack, skill.pack.source
    package = source.package or ""
    loaded = getattr(sys.modules.get(package), "__skillpin_digest__", pack.digest)
    if source.origin == "locked" or not source.distribution or loaded != pack.digest:
        message = (
            f'pack "{pack.name}" {pack.version} has compiled extensions, so only its installed copy can be loaded, '
            "and only once"
        )
        requirement = f"{source.distribution}=={source.version}" if source.distribution else "PATH"
        hint = (
            "Install that version and restart, or give it its own process: `isolate: "
            f"{{{pack.name}: {requirement}}}` in skillpin.yaml."
        )
        raise skillpin.CheckError(skill.fault("compiled-pack", message, hint))

    def load(file: str) -> ModuleType:
        vars(import_module(package))["__skillpin_digest__"] = pack.digest
        return import_module(module_name(package, file))

    return load


def _load_fault(skill: skillpin.Skill, facts: dict[str, Any]) -> skillpin.Fault:
    pack, code, hint = skill.pack, facts["code"], facts["hint"]
    message = re.sub(r"\b_pack_\w+_[0-9a-f]{12}", pack.source.package or pack.name, facts["message"])
    if facts.get("file") not in pack.files:
        return skill.fault(code, message, hint)
    if (missing := facts["missing"]) and not missing.startswith("_pack_"):
        needs = [
            each.partition(";")[0].strip() for each in pack.source.requires if not re.match(r"skillpin\b(?!-)", each)
        ]
        hint = f"Install what it needs: `pip install {' '.join(map(repr, needs)) or missing.partition('.')[0]}`."
        if any(name.rpartition("/")[2] == f"{missing}.py" for name in pack.files):
            hint = f"It is a file of this pack: write `from . import {missing}`, or `from ..` for the folder above."
        elif pack.python:
            hint = "The pack is isolated, so it has only the libraries that its distribution requires. Add it there."
    if code == "import-failed" and _REGISTERED_TWICE.search(message):
        hint = (
            "It seems to register something that a process takes only once, and another version or an earlier edit "
            "may have done so. Restart, or isolate it: `isolation: process` in skill.yaml."
        )
    if code == "import-failed":
        message = f'pack "{pack.name}" cannot be imported: {message}'
    return fault_in(pack, facts["file"], facts["line"], code, message, hint)
