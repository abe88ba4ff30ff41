"""Imports one snapshot of a pack under a name of its own, so that several versions can live in one process.

Child processes load this folder under another name, so this file uses the standard library alone, and imports its
neighbours by relative names.
"""

import ast
import linecache
import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, ModuleType
from typing import NamedTuple

from . import pickling
from .registrations import Registrations
from .rewriting import Rewriter, may_need_rewriting
from .siblings import SiblingImports
from .stand_ins import StandIns

__tracebackhide__ = True

# The module that a child process finds under a snapshot's alias. It installs the snapshot there, and gives way to it.
_STUB = """\
import sys, types
sys.modules.setdefault("_skillpin_python", types.ModuleType("_skillpin_python")).__path__ = [{here!r}]
from _skillpin_python import importer
del sys.modules[__name__]
importer.Generation(importer.Location(*{location!r})).install().load("__init__.py")
"""
_installed: dict[str, "Generation"] = {}  # By alias.


class Location(NamedTuple):
    """Where a snapshot's code is, and what it is called.

    Attributes:
        alias: The top-level name that its modules get in `sys.modules`.
        folder: The folder that its files are read from.
        package: The name by which the pack imports itself, if it has one.
        display_folder: The folder in which tracebacks and debuggers show its files.
        has_siblings: Whether its files import each other by their bare names, as those of a flow do.
    """

    alias: str
    folder: str
    package: str | None
    display_folder: str
    has_siblings: bool = False


class CompiledFile(NamedTuple):
    """A file's code object, with the source that it was compiled from."""

    source: bytes
    code: CodeType


class Generation:
    """The modules of one snapshot, and the `sys.meta_path` finder that imports them.

    Args:
        location: Where the snapshot is.
        code_cache: Compiled files by display path. Share it between generations, and a reload compiles only what
            has changed.
    """

    def __init__(self, location: Location, code_cache: dict[str, CompiledFile] | None = None) -> None:
        self.location = location
        self.alias = location.alias
        self._stub: str | None = None
        self._code_cache = {} if code_cache is None else code_cache
        self._compiled_paths: list[str] = []
        self._registrations = Registrations(self._sibling_registrations)
        self.stand_ins = StandIns(location.alias, location.package, self._registrations)

    def install(self) -> "Generation":
        """Make the alias importable in this process, and return this generation."""
        _installed[self.alias] = self
        pickling.add_snapshot(self.alias)
        sys.meta_path.insert(0, self)
        return self

    def share_with_children(self, scratch: str) -> None:
        """Make the alias importable in the processes that `multiprocessing` spawns.

        They inherit `sys.path` but no finder, so this puts a stub module in the folder `scratch`.
        """
        self._stub = os.path.join(scratch, f"{self.alias}.py")
        with open(self._stub, "w", encoding="utf-8") as file:
            file.write(_STUB.format(here=os.path.dirname(__file__), location=tuple(self.location)))
        if scratch not in sys.path:
            sys.path.append(scratch)

    def load(self, file: str) -> ModuleType:
        """Import a file, given by its path in the pack."""
        return import_module(module_name(self.alias, file))

    def outside_imports(self) -> list[str]:
        """Return the modules outside the snapshot that its code may have run, besides those in import statements."""
        modules = list(self.stand_ins.imported_by_name)
        package = self.location.package
        if package and package != self.alias and package in sys.modules:  # The installed copy of the pack itself.
            modules.append(package)
        return modules

    def unload(self) -> None:
        """Remove the snapshot's modules from the process, with all that refers to them."""
        self._registrations.release()
        sys.meta_path.remove(self)
        _installed.pop(self.alias, None)
        pickling.remove_snapshot(self.alias)
        for name in list(sys.modules):
            if name.partition(".")[0] == self.alias:
                sys.modules.pop(name, None)
        for path in self._compiled_paths:
            linecache.cache.pop(path, None)
        for path in list(sys.path_importer_cache):
            if path.startswith(self.location.folder):
                del sys.path_importer_cache[path]
        if self._stub:
            _remove_stub(self._stub)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Find a module below the alias, for Python's import system."""
        top, *parts = fullname.split(".")
        if top != self.alias:
            return None
        base = os.path.join(self.location.folder, *parts)
        package_file = os.path.join(base, "__init__.py")
        module_file = f"{base}.py"
        if parts and os.path.isfile(module_file) and not os.path.isfile(package_file):
            return spec_from_file_location(fullname, module_file, loader=_Loader(self, fullname, module_file))
        if os.path.isdir(base):
            loader = _Loader(self, fullname, package_file)
            return spec_from_file_location(fullname, package_file, loader=loader, submodule_search_locations=[base])
        return None

    def compile(self, name: str, path: str, source: bytes) -> CodeType:
        """Compile the source of the module `name`, rewritten so that it stays inside the snapshot."""
        package = self.location.package
        display_path = self.location.display_folder + path.removeprefix(self.location.folder)
        self._compiled_paths.append(display_path)
        if not self.location.has_siblings and not may_need_rewriting(source, package):
            return self._compile_unchanged(source, display_path)
        top = package or os.path.basename(self.location.display_folder)
        module = top + name.removeprefix(self.alias)
        parent = module if os.path.basename(path) == "__init__.py" else module.rpartition(".")[0]
        tree = ast.parse(source, display_path)
        tree = Rewriter(tree, alias=self.alias, package=package, module=module, parent=parent).visit(tree)
        if self.location.has_siblings:
            tree = SiblingImports(self.alias, self.location.folder, path).visit(tree)
        return compile(ast.fix_missing_locations(tree), display_path, "exec", dont_inherit=True)

    def _compile_unchanged(self, source: bytes, display_path: str) -> CodeType:
        """Compile through the cache. Rewritten code cannot be cached, since it holds the alias."""
        cached = self._code_cache.get(display_path)
        if not cached or cached.source != source:
            cached = CompiledFile(source, compile(source, display_path, "exec", dont_inherit=True))
            self._code_cache[display_path] = cached
        return cached.code

    def _sibling_registrations(self) -> list[Registrations]:
        siblings = map(_installed.get, pickling.siblings(self.alias))
        return [generation._registrations for generation in siblings if generation]


def module_name(package: str, file: str) -> str:
    """Return the dotted name of a file, given by its path in the package."""
    return ".".join([package, *file.removesuffix(".py").split("/")]).removesuffix(".__init__")


def _remove_stub(stub: str) -> None:
    """Delete a stub module. The last one takes its folder off `sys.path`."""
    scratch = os.path.dirname(stub)
    with suppress(OSError, ValueError):
        os.remove(stub)
        if not any(name.endswith(".py") for name in os.listdir(scratch)):
            sys.path.remove(scratch)
            sys.path_importer_cache.pop(scratch, None)


class _Loader(SourceFileLoader):
    """Loads a module of a snapshot. It never reads or writes bytecode, which could be stale and is not hashed."""

    def __init__(self, generation: Generation, fullname: str, path: str) -> None:
        super().__init__(fullname, path)
        self.generation = generation

    def get_code(self, fullname: str) -> CodeType:
        """Compile the module from its source."""
        return self.generation.compile(fullname, self.path, self.get_data(self.path))

    def exec_module(self, module: ModuleType) -> None:
        """Run the module's code."""
        pickling.update_module_class(module, self.generation.alias)
        if os.path.exists(self.path):  # A folder needs no __init__.py.
            super().exec_module(module)
