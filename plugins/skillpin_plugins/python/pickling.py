"""Lets a pickle that one snapshot of a pack wrote load in any other.

A pickle names a class by its module, and so by the alias of the snapshot that wrote it. The snapshot that loads the
pickle should get its own class of that name. `pickle` has no hook for this that would also work inside other
libraries. So the modules themselves redirect the lookup, by checking on the stack whose code is calling.

Child processes load this file too, so it uses the standard library alone.
"""

import re
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import Any

__tracebackhide__ = True

_ALIAS = re.compile(r"_pack_(\w+)_[0-9a-f]{12}")
_loaded: list[str] = []  # The aliases of the snapshots in this process, oldest first.


def add_snapshot(alias: str) -> None:
    """Note that a snapshot is being loaded."""
    _loaded.append(alias)
    if _AbsentModuleImporter not in sys.meta_path:
        sys.meta_path.insert(0, _AbsentModuleImporter)
    _update_siblings(alias)


def remove_snapshot(alias: str) -> None:
    """Note that a snapshot was unloaded."""
    _loaded.remove(alias)
    for name, module in sys.modules.copy().items():  # Only `copy` is safe while another thread imports.
        if type(module) is _AbsentModule and _pack_of(name) == _pack_of(alias):
            sys.modules.pop(name, None)
    _update_siblings(alias)


def siblings(alias: str) -> list[str]:
    """Return the aliases of the other loaded snapshots of the same pack, oldest first."""
    pack = _pack_of(alias)
    if not pack:
        return []
    return [other for other in list(_loaded) if other != alias and _pack_of(other) == pack]


def update_module_class(module: ModuleType, alias: str) -> None:
    """Make a snapshot's module redirect lookups, but only while the snapshot has siblings, since it is slower."""
    if type(module) in (ModuleType, _RedirectingModule):
        module.__class__ = _RedirectingModule if siblings(alias) else ModuleType


def _update_siblings(alias: str) -> None:
    aliases = set(siblings(alias))
    if not aliases:
        return
    for name, module in sys.modules.copy().items():
        top = name.partition(".")[0]
        if top in aliases:
            update_module_class(module, top)


def _pack_of(module: str) -> str | None:
    """Return the name of the pack in a module's alias, or None if it has no alias."""
    match = _ALIAS.fullmatch(module.partition(".")[0])
    return match[1] if match else None


def _calling_snapshot(module: str) -> str | None:
    """Return the alias of the innermost code on this stack that belongs to the same pack as `module`."""
    pack = _pack_of(module)
    frame: FrameType | None = sys._getframe(1)
    while frame:
        name = str(frame.f_globals.get("__package__") or frame.f_globals.get("__name__"))
        if name.startswith("_pack_") and _pack_of(name) == pack:
            return name.partition(".")[0]
        # Beyond these frames lie the skill that called this one, and the process that forked this one.
        if name.startswith("skillpin.") or frame.f_globals.get("__name__") == "multiprocessing.process":
            break
        frame = frame.f_back
    return None


def _attribute_in(alias: str, module: str, key: str) -> Any:
    """Return the attribute `key` of the module that has the same path as `module` in the snapshot `alias`."""
    path = module.removeprefix(module.partition(".")[0])
    try:
        return getattr(import_module(alias + path), key)
    except ModuleNotFoundError as error:
        if not f"{alias}{path}.".startswith(f"{error.name}."):  # The module is there, but one that it imports is not.
            raise
        raise AttributeError(f'this version of pack "{_pack_of(alias)}" has no module "{path[1:]}"') from None


class _RedirectingModule(ModuleType):
    """A module of a loaded snapshot. When another snapshot's code reads from it, that code gets its own attributes."""

    def __getattribute__(self, key: str) -> Any:
        if not key.startswith("__"):
            name = super().__getattribute__("__name__")
            caller = _calling_snapshot(name)
            if caller and caller in _loaded and caller != name.partition(".")[0]:
                return _attribute_in(caller, name, key)
        return super().__getattribute__(key)


class _AbsentModule(ModuleType):
    """Stands in for a module of a snapshot that is not loaded in this process."""

    def __getattribute__(self, key: str) -> Any:
        if key.startswith("__"):
            return super().__getattribute__(key)
        name = super().__getattribute__("__name__")
        caller = _calling_snapshot(name)
        candidates = [alias for alias in siblings(name) if caller in (None, alias)]
        if len(candidates) != 1:
            raise AttributeError(
                f'cannot tell which version of pack "{_pack_of(name)}" should supply "{key}". '
                "Load the pickle in a function of the pack."
            )
        return _attribute_in(candidates[0], name, key)


class _AbsentModuleImporter:
    """The finder and the loader of every `_AbsentModule`."""

    @classmethod
    def find_spec(cls, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Find any module of a snapshot that is not loaded, provided that another of its pack is."""
        alias = fullname.partition(".")[0]
        if not alias.startswith("_pack_") or alias in _loaded or not siblings(alias):
            return None
        caller = _calling_snapshot(alias)
        if caller == alias:  # A thread that outlived its snapshot must not continue in newer code.
            return None
        if not caller and fullname == alias and PathFinder.find_spec(alias):
            return None  # This is a child process, and the snapshot's stub module will load the real one.
        return ModuleSpec(fullname, cls, is_package=True)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        """Create the stand-in."""
        return _AbsentModule(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """Do nothing, since the stand-in has no code of its own."""
