"""Rewrites a pack's code as it is compiled, so that it stays inside its snapshot.

Child processes load this file too, so it uses the standard library alone.
"""

import ast
from importlib.util import resolve_name

# The functions that take the name of a module, each with the parameter that takes it.
MODULE_NAME_PARAMETERS = {
    "__import__": "name",
    "builtins.__import__": "name",
    "importlib.__import__": "name",
    "importlib.import_module": "name",
    "importlib.util.find_spec": "name",
    "jinja2.PackageLoader": "package_name",
    "pkgutil.get_data": "package",
    "pkgutil.resolve_name": "name",
    "pydoc.locate": "path",
    "runpy.run_module": "mod_name",
    **{
        f"{module}.{function}": "package"
        for module in ("importlib.resources", "importlib_resources")
        for function in "contents files is_resource open_binary open_text path read_binary read_text".split()
    },
    **{
        f"pkg_resources.resource_{suffix}": "package_or_requirement"
        for suffix in "exists filename isdir listdir stream string".split()
    },
}
METRIC_CLASSES = {
    f"{module}.{name}"
    for module in ("prometheus_client", "prometheus_client.metrics")
    for name in "Counter Enum Gauge Histogram Info Summary".split()
}
# A class is replaced only where it is called. Anywhere else, as in `isinstance`, it must stay a class.
_REPLACED_CLASSES = {*METRIC_CLASSES, "jinja2.PackageLoader"}
_REPLACED_FUNCTIONS = {*MODULE_NAME_PARAMETERS, "atexit.register", "atexit.unregister"} - _REPLACED_CLASSES
_REPLACED = _REPLACED_CLASSES | _REPLACED_FUNCTIONS
_TRIGGER_WORDS = {name.partition(".")[0].encode() for name in _REPLACED} | {b"getLogger", b"addHandler"}


def may_need_rewriting(source: bytes, package: str | None) -> bool:
    """Search the text for anything that the `Rewriter` might change. This spares most files the parsing."""
    if package:
        may_import_itself = package.partition(".")[0].encode() in source
        may_import_parent = "." in package and b".." in source
        if may_import_itself or may_import_parent:
            return True
    return any(word in source for word in _TRIGGER_WORDS)


def imported_from(node: ast.ImportFrom, package: str) -> str:
    """Return the full name of the module after `from`, in a file of `package`, or "" if the dots climb too high."""
    try:
        return resolve_name("." * node.level + (node.module or ""), package)
    except ImportError:
        return ""


def is_within(name: str, package: str | None) -> bool:
    """Return whether the dotted `name` is the package or lies below it."""
    return bool(package) and f"{name}.".startswith(f"{package}.")


def called_name(node: ast.Call) -> str | None:
    """Return the last part of the name that is called: `join` for both `join()` and `os.path.join()`."""
    return getattr(node.func, "attr", None) or getattr(node.func, "id", None)


class ImportedNames:
    """The full names of what a file imports: after `import importlib as il`, `il.util` is `importlib.util`."""

    def __init__(self, tree: ast.AST) -> None:
        self._full_names = {"__import__": "__import__"}
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for imported in node.names:
                    self._add_import(imported)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                for imported in node.names:
                    self._add_import_from(node.module or "", imported)

    def full_name(self, node: ast.AST) -> str:
        """Return the full name of an expression, or "" if it does not start with something imported."""
        if isinstance(node, ast.Attribute):
            owner = self.full_name(node.value)
            return f"{owner}.{node.attr}" if owner else ""
        if isinstance(node, ast.Name):
            return self._full_names.get(node.id, "")
        return ""

    def _add_import(self, imported: ast.alias) -> None:
        if imported.asname:
            self._full_names[imported.asname] = imported.name
        else:
            top = imported.name.partition(".")[0]
            self._full_names[top] = top

    def _add_import_from(self, module: str, imported: ast.alias) -> None:
        if imported.name != "*":
            self._full_names[imported.asname or imported.name] = f"{module}.{imported.name}"
            return
        for name in _REPLACED:
            owner, _, attribute = name.rpartition(".")
            if owner == module:
                self._full_names[attribute] = name


class Rewriter(ast.NodeTransformer):
    """Points a pack's imports of itself at the snapshot. Left alone they would run the installed copy.

    It also sends through `StandIns` the functions that find modules by name, and those that register something for
    the whole process.

    Args:
        tree: The file to rewrite.
        alias: The snapshot's top-level name.
        package: The name by which the pack imports itself.
        module: The file's dotted name, as its author knows it.
        parent: The dotted name of the file's package, as its author knows it.
    """

    def __init__(self, tree: ast.AST, *, alias: str, package: str | None, module: str, parent: str) -> None:
        self._names = ImportedNames(tree)
        self._alias = alias
        self._package = package or ""
        self._module = module
        self._parent = parent

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        """Rewrite `from pack import x`, and `from acme import text` where `acme.text` is the pack."""
        module = imported_from(node, self._parent)
        if not module or (node.level and not self._package):
            return [node]
        # The import becomes absolute, since its dots may lead out of a pack that lies inside another package.
        node.level = 0
        aliased = self._aliased(module)
        node.module = aliased or module
        if aliased:
            return [node]
        pack_names = [name for name in node.names if f"{module}.{name.name}" == self._package]
        node.names = [name for name in node.names if name not in pack_names]
        statements: list[ast.stmt] = []
        for name in pack_names:
            statement = ast.Import([ast.alias(self._alias, name.asname or name.name)])
            statements.append(ast.copy_location(statement, node))
        if node.names:
            statements.append(node)
        return statements

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        """Rewrite `import pack.x`."""
        statements: list[ast.stmt] = []
        for name in node.names:
            top = name.name.partition(".")[0]
            aliased = self._aliased(name.name)
            imported = ast.alias(aliased, name.asname or top) if aliased else name
            statements.append(ast.Import([imported]))
            # `import acme.common` binds `acme` too, through which the code may reach the pack `acme.text`.
            if not name.asname and top == self._package.partition(".")[0]:
                value = self._call_stand_ins("top_package", node, ast.Constant(top))
                statements.append(ast.Assign([ast.Name(top, ast.Store())], value))
        for statement in statements:
            _locate_at(statement, node)
        return statements

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        """Replace a function that has a stand-in, wherever it is read."""
        name = self._names.full_name(node)
        if isinstance(node.ctx, ast.Load) and name in _REPLACED_FUNCTIONS:
            return self._call_stand_ins("replace", node, ast.Constant(name), node)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """Treat a dotted name like a plain one."""
        return self.visit_Name(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Rewrite `getLogger(__name__)`, `addHandler(...)` and the calls of classes that have a stand-in."""
        callee = called_name(node)
        # A logger keeps the name that its author expects, and reloads do not pile loggers up.
        if callee == "getLogger" and len(node.args) == 1 and getattr(node.args[0], "id", None) == "__name__":
            node.args = [ast.copy_location(ast.Constant(self._module), node.args[0])]
        name = "addHandler" if callee == "addHandler" else self._names.full_name(node.func)
        self.generic_visit(node)
        if name in _REPLACED_CLASSES or name == "addHandler":
            node.func = self._call_stand_ins("replace", node.func, ast.Constant(name), node.func)
        return node

    def _aliased(self, name: str) -> str | None:
        """Return the snapshot's name for a module of the pack, or None for any other module."""
        if not is_within(name, self._package):
            return None
        return self._alias + name.removeprefix(self._package)

    def _call_stand_ins(self, method: str, node: ast.AST, *arguments: ast.expr) -> ast.expr:
        """Build a call of a method of the snapshot's `StandIns`, at the position of `node`."""
        source = f"__import__({self._alias!r}).__spec__.loader.generation.stand_ins.{method}"
        callee = ast.parse(source, mode="eval").body
        _locate_at(callee, node)
        return ast.copy_location(ast.Call(callee, list(arguments), []), node)


def _locate_at(tree: ast.AST, original: ast.AST) -> None:
    """Give every node of generated code the position of `original`, which tracebacks then show."""
    for node in ast.walk(tree):
        ast.copy_location(node, original)
