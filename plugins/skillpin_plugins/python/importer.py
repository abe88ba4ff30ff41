"""Imports one snapshot of a pack under a name of its own, so that several versions can live in one process.

Child processes load this folder under another name, so this file uses the standard library alone, and imports its
neighbours by relative names.
"""

import ast
import linecache
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from . import pickling
from .registrations import Registrations
from .rewriting import BY_NAME, METRICS, Rewriter, is_within, may_need_rewriting

__tracebackhide__ = True

_STUB = """\
import sys, types
sys.modules.setdefault("_skillpin_python", types.ModuleType("_skillpin_python")).__path__ = [{here!r}]
from _skillpin_python import importer
del sys.modules[__name__]
importer.Generation(*{arguments!r}).install().load("__init__.py")
"""
_installed: dict[str, "Generation"] = {}


class Generation:
    """The modules of one snapshot, below the top-level name `alias`.

    `package` is the name by which the pack imports itself. Tracebacks and debuggers show files in `shown`.
    `memory` holds compiled code from one generation to the next. `named` collects the other modules that its code has
    asked for by a name in a string.
    """

    def __init__(
        self,
        alias: str,
        folder: str,
        package: str | None,
        shown: str,
        memory: dict[str, tuple[bytes, CodeType]] | None = None,
    ) -> None:
        self.alias = alias
        self.folder = folder
        self.package = package
        self.shown = shown
        self._stub: str | None = None
        self._memory = {} if memory is None else memory
        self._compiled: list[str] = []
        self.named: set[str] = set()
        self._registrations = Registrations(self._relatives)

    def install(self) -> "Generation":
        _installed[self.alias] = self
        pickling.join(self.alias)
        sys.meta_path.insert(0, self)
        return self

    def _relatives(self) -> list[Registrations]:
        found = map(_installed.get, pickling.relatives(self.alias))
        return [generation._registrations for generation in found if generation]

    def share(self, scratch: str) -> None:
        """Let a process that `multiprocessing` spawns import the alias too: it inherits `sys.path`, but no finder."""
        self._stub = os.path.join(scratch, f"{self.alias}.py")
        with open(self._stub, "w", encoding="utf-8") as file:
            arguments = self.alias, self.folder, self.package, self.shown
            file.write(_STUB.format(here=os.path.dirname(__file__), arguments=arguments))
        if scratch not in sys.path:
            sys.path.append(scratch)

    def load(self, file: str) -> ModuleType:
        """Import a file, given by its path in the pack."""
        return import_module(module_name(self.alias, file))

    def unload(self) -> None:
        self._registrations.release()
        sys.meta_path.remove(self)
        _installed.pop(self.alias, None)
        pickling.leave(self.alias)
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == self.alias]:
            sys.modules.pop(name, None)
        for path in self._compiled:
            linecache.cache.pop(path, None)
        for path in [path for path in list(sys.path_importer_cache) if path.startswith(self.folder)]:
            del sys.path_importer_cache[path]
        if self._stub:
            scratch = os.path.dirname(self._stub)
            with suppress(OSError, ValueError):
                os.remove(self._stub)
                if not any(name.endswith(".py") for name in os.listdir(scratch)):
                    sys.path.remove(scratch)
                    sys.path_importer_cache.pop(scratch, None)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top, *parts = fullname.split(".")
        if top != self.alias:
            return None
        base = os.path.join(self.folder, *parts)
        package, module = os.path.join(base, "__init__.py"), f"{base}.py"
        if parts and os.path.isfile(module) and not os.path.isfile(package):
            return spec_from_file_location(fullname, module, loader=_Loader(self, fullname, module))
        if os.path.isdir(base):
            loader = _Loader(self, fullname, package)
            return spec_from_file_location(fullname, package, loader=loader, submodule_search_locations=[base])
        return None

    def compile(self, name: str, path: str, source: bytes) -> CodeType:
        shown = self.shown + path.removeprefix(self.folder)
        self._compiled.append(shown)
        if not may_need_rewriting(source, self.package):
            known = self._memory.get(shown)
            if not known or known[0] != source:
                known = self._memory[shown] = source, compile(source, shown, "exec", dont_inherit=True)
            return known[1]
        module = (self.package or os.path.basename(self.shown)) + name.removeprefix(self.alias)
        parent = module if os.path.basename(path) == "__init__.py" else module.rpartition(".")[0]
        tree = ast.parse(source, shown)
        tree = Rewriter(tree, self.alias, self.package, module, parent).visit(tree)
        return compile(ast.fix_missing_locations(tree), shown, "exec", dont_inherit=True)

    def top(self, name: str) -> Any:
        """What `import acme.text` binds to `acme`, if the pack is `acme.text`: all of `acme`, but with this `text`."""
        if name == self.package:
            return sys.modules[self.alias]
        child = (self.package or "").removeprefix(f"{name}.").partition(".")[0]
        parent = ModuleType(name)
        vars(parent).update(
            {child: self.top(f"{name}.{child}"), "__getattr__": lambda key: getattr(import_module(name), key)}
        )
        return parent

    def stand_in(self, name: str, function: Any) -> Any:
        """What the pack's code gets for `function`, which it imported as `name`. The `Rewriter` puts the calls in."""
        if name == "addHandler":
            is_logger = getattr(function, "__qualname__", "") == "Logger.addHandler" and hasattr(function, "__self__")
            return partial(self._registrations.add_handler, function) if is_logger else function
        if not _is_from(name, function):  # A variable hides the import, or a test has put a mock in.
            return function
        if name in METRICS:
            return partial(self._registrations.metric, function)
        if name == "atexit.register":
            return self._registrations.at_exit
        if name == "atexit.unregister":
            return self._registrations.not_at_exit
        if name.endswith("__import__"):
            return partial(self._import, function)
        if name == "importlib.import_module":
            return self._import_module
        return partial(self._call_by_name, function, BY_NAME[name])

    def reached(self) -> list[str]:
        """The modules outside the snapshot that its code may have run, beyond those of its import statements."""
        is_imported_too = self.package != self.alias and self.package in sys.modules
        return [*self.named, *([self.package or ""] if is_imported_too else [])]

    def _pinned(self, name: Any) -> Any:
        """The name within the snapshot, if it is the pack's own. It may end in `:attribute`."""
        if not isinstance(name, str):
            return name
        module = name.partition(":")[0]
        if is_within(module, self.package):
            return self.alias + name.removeprefix(self.package or "")
        if not is_within(module, self.alias):
            self.named.add(module)
        return name

    def _call_by_name(self, function: Callable[..., Any], parameter: str, /, *arguments: Any, **options: Any) -> Any:
        for key in {parameter, "package", "anchor"} & options.keys():
            options[key] = self._pinned(options[key])
        if not arguments and not options and parameter == "package":  # `files()` asks who called it.
            return function(sys._getframe(1).f_globals["__package__"])
        if function.__name__ == "find_spec":  # Its second parameter is the package of a relative name.
            return function(*map(self._pinned, arguments), **options)
        return function(*map(self._pinned, arguments[:1]), *arguments[1:], **options)

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        if package and name.startswith("."):
            if self.package and is_within(package, self.alias):
                package = self.package + package.removeprefix(self.alias)
            name = resolve_name(name, package)
        return import_module(self._pinned(name))

    def _import(
        self,
        function: Callable[..., Any],
        /,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> Any:
        if level:
            return function(name, globals, locals, fromlist, level)
        module = function(self._pinned(name), globals, locals, fromlist)
        return self.top(name.partition(".")[0]) if is_within(name, self.package) and not fromlist else module


def _is_from(name: str, function: object) -> bool:
    """Whether `function` really comes from the library that its dotted name starts with."""
    home = str(getattr(function, "__module__", "")).partition(".")[0]
    return home in (name.partition(".")[0], "builtins", "_frozen_importlib") and hasattr(function, "__name__")


def module_name(package: str, file: str) -> str:
    return ".".join([package, *file.removesuffix(".py").split("/")]).removesuffix(".__init__")


class _Loader(SourceFileLoader):
    """Never reads or writes bytecode, which could be stale and is no part of the digest."""

    def __init__(self, generation: Generation, fullname: str, path: str) -> None:
        super().__init__(fullname, path)
        self.generation = generation

    def get_code(self, fullname: str) -> CodeType:
        return self.generation.compile(fullname, self.path, self.get_data(self.path))

    def exec_module(self, module: ModuleType) -> None:
        pickling.adjust(module, self.generation.alias)
        if os.path.exists(self.path):  # A folder needs no __init__.py.
            super().exec_module(module)
