"""Imports one snapshot of a pack under a name of its own, so that several versions can live in one process.

Child processes load this file by its path, so it uses the standard library alone.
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
from typing import Any

__tracebackhide__ = True

_STUB = """\
import importlib.util, sys
spec = importlib.util.spec_from_file_location("_skillpin_importer", {importer!r})
importer = importlib.util.module_from_spec(spec)
spec.loader.exec_module(importer)
del sys.modules[__name__]
importer.Generation(*{arguments!r}).install().load("__init__.py")
"""


class Generation:
    """The modules of one snapshot, below the top-level name `alias`.

    `package` is the name by which the pack imports itself. Tracebacks and debuggers show files in `shown`.
    `memory` holds compiled code from one generation to the next.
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

    def install(self) -> "Generation":
        sys.meta_path.insert(0, self)
        return self

    def share(self, scratch: str) -> None:
        """Let a process that `multiprocessing` spawns import the alias too: it inherits `sys.path`, but no finder."""
        self._stub = os.path.join(scratch, f"{self.alias}.py")
        with open(self._stub, "w", encoding="utf-8") as file:
            file.write(_STUB.format(importer=__file__, arguments=(self.alias, self.folder, self.package, self.shown)))
        if scratch not in sys.path:
            sys.path.append(scratch)

    def load(self, file: str) -> ModuleType:
        """Import a file, given by its path in the pack."""
        return import_module(module_name(self.alias, file))

    def unload(self) -> None:
        sys.meta_path.remove(self)
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == self.alias]:
            del sys.modules[name]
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
        own = (self.package or "").partition(".")[0].encode()
        if not (own and own in source) and b"getLogger" not in source:
            known = self._memory.get(shown)
            if not known or known[0] != source:
                known = self._memory[shown] = source, compile(source, shown, "exec", dont_inherit=True)
            return known[1]
        tree = _Redirect(self, name).visit(ast.parse(source, shown))
        return compile(ast.fix_missing_locations(tree), shown, "exec", dont_inherit=True)

    def top(self, name: str) -> Any:
        """What `import acme.text` binds to `acme`, if the pack is `acme.text`: all of `acme`, but with this `text`."""
        if name == self.package:
            return sys.modules[self.alias]
        child = (self.package or "").removeprefix(f"{name}.").partition(".")[0]
        stand_in = ModuleType(name)
        vars(stand_in).update(
            {child: self.top(f"{name}.{child}"), "__getattr__": lambda key: getattr(import_module(name), key)}
        )
        return stand_in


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
        if os.path.exists(self.path):  # A folder needs no __init__.py.
            super().exec_module(module)


class _Redirect(ast.NodeTransformer):
    """Points a pack's imports of itself at the snapshot. Left alone they would run the installed copy."""

    def __init__(self, generation: Generation, module: str) -> None:
        self._alias = generation.alias
        self._package = generation.package or ""
        self._real_name = (self._package or os.path.basename(generation.shown)) + module.removeprefix(self._alias)

    def _aliased(self, name: str) -> str | None:
        is_own = self._package and f"{name}.".startswith(f"{self._package}.")
        return self._alias + name.removeprefix(self._package) if is_own else None

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        if node.level or not node.module:
            return [node]
        if aliased := self._aliased(node.module):
            node.module = aliased
            return [node]
        own = [name for name in node.names if f"{node.module}.{name.name}" == self._package]
        node.names = [name for name in node.names if name not in own]
        imports = [ast.Import([ast.alias(self._alias, name.asname or name.name)]) for name in own]
        return [*(ast.copy_location(each, node) for each in imports), *([node] if node.names else [])]

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for name in node.names:
            aliased, top = self._aliased(name.name), name.name.partition(".")[0]
            statements.append(ast.Import([ast.alias(aliased, name.asname or top) if aliased else name]))
            if aliased and not name.asname:
                value = f"__import__({self._alias!r}).__spec__.loader.generation.top({top!r})"
                statements += ast.parse(f"{top} = {value}").body
        for part in (part for statement in statements for part in ast.walk(statement)):
            ast.copy_location(part, node)
        return statements

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """A logger keeps the name that its author expects, and reloads do not pile loggers up."""
        callee = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if callee == "getLogger" and len(node.args) == 1 and getattr(node.args[0], "id", None) == "__name__":
            node.args = [ast.copy_location(ast.Constant(self._real_name), node.args[0])]
        return self.generic_visit(node)
