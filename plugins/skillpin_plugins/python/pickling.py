"""Lets a pickle that one snapshot of a pack wrote load in any other.

A pickle names a class by its module, and so by the private name of the snapshot that wrote it. Whoever loads it gets
the class of that name from its own snapshot. `pickle` has no hook for this that other libraries would pass through, so
the modules themselves do it, by looking at whose code is asking.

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


def join(alias: str) -> None:
    """Note that a snapshot is being loaded."""
    _loaded.append(alias)
    if _FormerNames not in sys.meta_path:
        sys.meta_path.insert(0, _FormerNames)
    _adjust_all(alias)


def leave(alias: str) -> None:
    """Note that a snapshot was unloaded."""
    _loaded.remove(alias)
    for name, module in list(sys.modules.items()):
        if type(module) is _FormerModule and _pack_of(name) == _pack_of(alias):
            sys.modules.pop(name, None)
    _adjust_all(alias)


def relatives(alias: str) -> list[str]:
    """The other loaded snapshots of the same pack, oldest first."""
    pack = _pack_of(alias)
    return [other for other in list(_loaded) if pack and other != alias and _pack_of(other) == pack]


def adjust(module: ModuleType, alias: str) -> None:
    """Make a snapshot's module look at who is asking while the snapshot has relatives. It is faster without."""
    if type(module) in (ModuleType, _SharedModule):
        module.__class__ = _SharedModule if relatives(alias) else ModuleType


def _adjust_all(alias: str) -> None:
    if aliases := set(relatives(alias)):
        for name, module in list(sys.modules.items()):
            if (top := name.partition(".")[0]) in aliases:
                adjust(module, top)


def _pack_of(module: str) -> str | None:
    match = _ALIAS.fullmatch(module.partition(".")[0])
    return match[1] if match else None


def _asker(module: str) -> str | None:
    """The alias of the innermost code on this stack that belongs to the same pack as `module`."""
    pack = _pack_of(module)
    frame: FrameType | None = sys._getframe(1)
    while frame:
        name = str(frame.f_globals.get("__package__") or frame.f_globals.get("__name__"))
        if name.startswith("_pack_") and _pack_of(name) == pack:
            return name.partition(".")[0]
        # Beyond these lie the skill that called this one, and the process that forked this one.
        if name.startswith("skillpin.") or frame.f_globals.get("__name__") == "multiprocessing.process":
            break
        frame = frame.f_back
    return None


def _counterpart(module: str, key: str, alias: str) -> Any:
    """The attribute `key` of the module with the same path in another snapshot."""
    path = module.removeprefix(module.partition(".")[0])
    try:
        return getattr(import_module(alias + path), key)
    except ModuleNotFoundError as error:
        if not f"{alias}{path}.".startswith(f"{error.name}."):
            raise
        raise AttributeError(f'this version of pack "{_pack_of(alias)}" has no module "{path[1:]}"') from None


class _SharedModule(ModuleType):
    """A module of a loaded snapshot. The code of another snapshot gets that one's attributes from it."""

    def __getattribute__(self, key: str) -> Any:
        if not key.startswith("__"):
            name = super().__getattribute__("__name__")
            asker = _asker(name)
            if asker and asker in _loaded and asker != name.partition(".")[0]:
                return _counterpart(name, key, asker)
        return super().__getattribute__(key)


class _FormerModule(ModuleType):
    """Stands for a module of a snapshot that is not loaded here."""

    def __getattribute__(self, key: str) -> Any:
        if key.startswith("__"):
            return super().__getattribute__(key)
        name = super().__getattribute__("__name__")
        asker = _asker(name)
        candidates = [alias for alias in relatives(name) if asker in (None, alias)]
        if len(candidates) != 1:
            raise AttributeError(
                f'cannot tell which version of pack "{_pack_of(name)}" should supply "{key}". '
                "Load the pickle in a function of the pack."
            )
        return _counterpart(name, key, candidates[0])


class _FormerNames:
    """The finder and the loader of each `_FormerModule`."""

    @classmethod
    def find_spec(cls, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        alias = fullname.partition(".")[0]
        if not alias.startswith("_pack_") or alias in _loaded or not relatives(alias):
            return None
        asker = _asker(alias)
        if asker == alias:  # A thread that outlived its snapshot must not go on in newer code.
            return None
        if not asker and fullname == alias and PathFinder.find_spec(alias):  # A child process is given a snapshot.
            return None
        return ModuleSpec(fullname, cls, is_package=True)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _FormerModule(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """It has no code of its own."""
