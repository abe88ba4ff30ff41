"""Decides from which folder, and under which name, a pack's code is imported."""

import secrets
import shutil
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

import skillpin
from skillpin_plugins.python.importer import Location, module_name

FileImporter = Callable[[str], ModuleType]  # Imports a file, given its path in the pack.

_LOADED_DIGEST = "__skillpin_digest__"  # In the package of a compiled pack: the snapshot that was imported.


def new_location(pack: skillpin.Pack) -> Location:
    """Choose an alias and a folder for a snapshot. Raises `CheckError`."""
    package = pack.source.package
    # The random part keeps two projects in one process apart.
    alias = f"_pack_{pack.name.replace('-', '_')}_{pack.digest[3:11]}{secrets.token_hex(2)}"
    if not pack.in_place:
        is_flow = any(skill.is_flow for skill in pack.skills.values())
        return Location(alias, str(_folder_to_run(pack, alias)), package, str(display_folder(pack)), is_flow)
    if package and "." not in package and package not in sys.modules and not pack.source.module:
        alias = package  # Tests that import the pack by its name then get the same modules.
    return Location(alias, str(pack.source.folder), package, str(pack.source.folder))


def display_folder(pack: skillpin.Pack) -> Path:
    """Return the folder in which tracebacks show a snapshot's files. For a working pack, that is where it is edited."""
    return pack.source.folder if pack.source.origin == "working" else pack.folder


def importer_by_own_name(skill: skillpin.Skill) -> FileImporter | None:
    """Return what imports the skill's pack by its own name, if it cannot have an alias. Raises `CheckError`."""
    pack = skill.pack
    package = pack.source.package
    if pack.is_compiled:
        return _compiled_importer(skill)
    if pack.in_place and pack.source.module:
        return _module_importer(pack.source.path, package or pack.source.path.stem)
    if pack.in_place and package and ("." in package or _is_imported_from(package, pack.source.folder)):
        return lambda file: import_module(module_name(package, file))
    return None


def _module_importer(path: Path, name: str) -> FileImporter | None:
    """Return what imports a one-file pack as the module that tests import and patch, unless its name is another's."""
    if "." in name:
        return lambda file: import_module(name)
    known = getattr(sys.modules.get(name), "__spec__", None) or (name not in sys.modules and find_spec(name))
    if known:
        return (
            (lambda file: import_module(name))
            if known.origin and Path(known.origin).resolve() == path.resolve()
            else None
        )

    def import_file(file: str) -> ModuleType:
        spec = spec_from_file_location(name, path)
        assert spec
        assert spec.loader
        module = sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        return module

    return None if name in sys.modules else import_file


def _folder_to_run(pack: skillpin.Pack, alias: str) -> Path:
    """Return the snapshot's folder. A pack with a NAME.libs folder is copied, so that this lies beside it again."""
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
    return any(Path(path).resolve() == folder for path in getattr(sys.modules.get(package), "__path__", ()))


def _compiled_importer(skill: skillpin.Skill) -> FileImporter:
    """Return what imports the installed copy of a pack with extension modules, which a process can load only once."""
    pack = skill.pack
    source = pack.source
    package = source.package or ""
    loaded_digest = getattr(sys.modules.get(package), _LOADED_DIGEST, pack.digest)
    if source.origin == "locked" or not source.distribution or loaded_digest != pack.digest:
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

    def import_file(file: str) -> ModuleType:
        vars(import_module(package))[_LOADED_DIGEST] = pack.digest
        return import_module(module_name(package, file))

    return import_file
