"""Which modules outside its pack a skill's code imports, from the source alone."""

import ast
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from skillpin.packs.pack import Skill
from skillpin.packs.reach import files_of

_IMPORTS_BY_NAME = {"import_module", "__import__", "resolve_name"}
# With these, code can reach a library that its source does not name.
_OPAQUE_BUILT_INS = {"exec", "eval"}
_OPAQUE = {"runpy", "entry_points", "spec_from_file_location", "iter_modules", "walk_packages", "executable"}
_CONDITIONS = {"platform", "os.name", "version_info"}


@dataclass
class Imports:
    """The absolute imports of some code.

    Attributes:
        modules: For each dotted name, False if it is imported only on some platforms, or if it may be missing.
        is_complete: The code has no way to reach other modules than these.
    """

    modules: dict[str, bool] = field(default_factory=dict)
    is_complete: bool = True

    def add(self, module: str, is_certain: bool) -> None:
        """Note an import. One that is certain outranks one that is not."""
        self.modules[module] = is_certain or self.modules.get(module, False)


def runs_pack_code(skill: Skill) -> bool:
    """Return whether a skill is of a kind that runs Python from its pack."""
    kind = skill.pack.kinds.get(skill.kind)
    return bool(kind and kind.imports_pack) and skill.pack.name != "std"


def imports_of(skills: Iterable[Skill]) -> Imports:
    """Return what these skills of one pack import, but for the standard library, skillpin and the pack itself."""
    found = Imports()
    seen = set()
    for skill in filter(runs_pack_code, skills):
        pack, files = skill.pack, files_of(skill)
        has_entry = any(is_known and file.endswith(".py") for file, is_known in files.items())
        found.is_complete &= has_entry and not pack.is_compiled
        for file in files:
            if file.endswith(".py") and file not in seen:
                seen.add(file)
                of_file = _read_imports(pack.read(file))
                found.is_complete &= of_file.is_complete
                for module, is_certain in of_file.modules.items():
                    if _is_outside(module, pack.source.package):
                        found.add(module, is_certain)
    return found


def _is_outside(module: str, package: str | None) -> bool:
    top = module.partition(".")[0]
    if not top.isidentifier() or top in sys.stdlib_module_names or top in ("skillpin", "skillpin_plugins"):
        return False
    return not f"{module}.".startswith(f"{package}.")


@lru_cache(maxsize=512)
def _read_imports(source: bytes) -> Imports:
    reader = _Reader()
    try:
        with warnings.catch_warnings(action="ignore"):
            reader.visit(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError):
        reader.found.is_complete = False
    return reader.found


class _Reader(ast.NodeVisitor):
    """Collects the imports of one module."""

    def __init__(self) -> None:
        self.found = Imports()
        self._is_certain = True

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._add(alias)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        if not node.level:
            for alias in node.names:
                self._add(alias, f"{node.module}.")

    def _add(self, alias: ast.alias, prefix: str = "") -> None:
        self.found.add(prefix + alias.name, self._is_certain)
        if alias.name in _OPAQUE or (alias.name in _IMPORTS_BY_NAME and alias.asname):
            self.found.is_complete = False

    def visit_If(self, node: ast.If) -> None:
        test = ast.unparse(node.test)
        if test.rpartition(".")[2] == "TYPE_CHECKING":
            self._visit_all(node.orelse, is_certain=True)
        else:
            is_certain = not any(word in test for word in _CONDITIONS)
            self._visit_all(ast.iter_child_nodes(node), is_certain)

    def visit_Try(self, node: ast.Try) -> None:
        caught = " ".join(ast.unparse(handler.type) for handler in node.handlers if handler.type)
        is_certain = "ImportError" not in caught and "ModuleNotFoundError" not in caught
        self._visit_all(ast.iter_child_nodes(node), is_certain)

    def _visit_all(self, nodes: Iterable[ast.AST], is_certain: bool) -> None:
        before = self._is_certain
        self._is_certain = before and is_certain
        for node in nodes:
            self.visit(node)
        self._is_certain = before

    def visit_Call(self, node: ast.Call) -> None:
        called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        name = node.args[0] if node.args else None
        if called in _IMPORTS_BY_NAME and isinstance(name, ast.Constant) and isinstance(name.value, str):
            self.found.add(name.value.partition(":")[0], self._is_certain)
        else:
            self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> None:
        if node.id in _IMPORTS_BY_NAME or node.id in _OPAQUE_BUILT_INS:
            self.found.is_complete = False

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if node.attr in _IMPORTS_BY_NAME or node.attr in _OPAQUE:
            self.found.is_complete = False
        self.generic_visit(node)
