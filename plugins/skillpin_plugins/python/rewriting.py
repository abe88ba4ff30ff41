"""Rewrites a pack's code as it is compiled, so that it stays inside its snapshot.

Child processes load this file too, so it uses the standard library alone.
"""

import ast
from importlib.util import resolve_name

# Functions that take the name of a module, and the parameter that takes it.
BY_NAME = {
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
        f"pkg_resources.resource_{what}": "package_or_requirement"
        for what in "exists filename isdir listdir stream string".split()
    },
}
METRICS = {
    f"{module}.{kind}"
    for module in ("prometheus_client", "prometheus_client.metrics")
    for kind in "Counter Enum Gauge Histogram Info Summary".split()
}
_CLASSES = {*METRICS, "jinja2.PackageLoader"}  # Only calls of these are rewritten: a class must stay a class.
_FUNCTIONS = {*BY_NAME, "atexit.register", "atexit.unregister"} - _CLASSES
_WORDS = {name.partition(".")[0].encode() for name in _CLASSES | _FUNCTIONS} | {b"getLogger", b"addHandler"}


def may_need_rewriting(source: bytes, package: str | None) -> bool:
    """A quick look that spares most files the parsing."""
    if package and (package.partition(".")[0].encode() in source or ("." in package and b".." in source)):
        return True
    return any(word in source for word in _WORDS)


class Names:
    """The full names of what a file imports: after `import importlib as il`, `il.util` is `importlib.util`."""

    def __init__(self, tree: ast.AST) -> None:
        self._bound = {"__import__": "__import__"}
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for each in node.names:
                    top = each.name.partition(".")[0]
                    self._bound[each.asname or top] = each.name if each.asname else top
            elif isinstance(node, ast.ImportFrom) and not node.level:
                for each in node.names:
                    self._bind_from(node.module or "", each)

    def _bind_from(self, module: str, imported: ast.alias) -> None:
        if imported.name != "*":
            self._bound[imported.asname or imported.name] = f"{module}.{imported.name}"
            return
        for name in _CLASSES | _FUNCTIONS:
            if name.rpartition(".")[0] == module:
                self._bound[name.rpartition(".")[2]] = name

    def of(self, node: ast.AST) -> str:
        """The full name of an expression, or "" if it does not start with something imported."""
        if isinstance(node, ast.Attribute):
            owner = self.of(node.value)
            return owner and f"{owner}.{node.attr}"
        return self._bound.get(node.id, "") if isinstance(node, ast.Name) else ""


def imported_from(node: ast.ImportFrom, package: str) -> str:
    """The full name of the module after `from`, in a file of `package`. It is "" if the dots climb too high."""
    try:
        return resolve_name("." * node.level + (node.module or ""), package)
    except ImportError:
        return ""


def is_within(name: str, package: str | None) -> bool:
    """Whether the dotted `name` is the package or lies below it."""
    return bool(package) and f"{name}.".startswith(f"{package}.")


class Rewriter(ast.NodeTransformer):
    """Points a pack's imports of itself at the snapshot. Left alone they would run the installed copy.

    Functions that find modules by name, or that register something for the whole process, go through
    `Generation.stand_in`. `module` is the file's name as its author knows it, and `parent` that of its package.
    """

    def __init__(self, tree: ast.AST, alias: str, package: str | None, module: str, parent: str) -> None:
        self._names = Names(tree)
        self._alias = alias
        self._package = package or ""
        self._module = module
        self._parent = parent

    def _aliased(self, name: str) -> str | None:
        return self._alias + name.removeprefix(self._package) if is_within(name, self._package) else None

    def _generation(self, method: str, node: ast.AST, *arguments: ast.expr) -> ast.expr:
        """A call of one of the generation's methods, in the place of `node`."""
        callee = ast.parse(f"__import__({self._alias!r}).__spec__.loader.generation.{method}", mode="eval").body
        for part in ast.walk(callee):
            ast.copy_location(part, node)
        return ast.copy_location(ast.Call(callee, list(arguments), []), node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        module = imported_from(node, self._parent)
        if not module or (node.level and not self._package):
            return [node]
        if aliased := self._aliased(module):
            node.module, node.level = aliased, 0
            return [node]
        node.module, node.level = module, 0  # The dots may have left a pack that lies inside another package.
        own = [name for name in node.names if f"{module}.{name.name}" == self._package]
        node.names = [name for name in node.names if name not in own]
        imports = [ast.Import([ast.alias(self._alias, name.asname or name.name)]) for name in own]
        return [*(ast.copy_location(each, node) for each in imports), *([node] if node.names else [])]

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for name in node.names:
            aliased, top = self._aliased(name.name), name.name.partition(".")[0]
            statements.append(ast.Import([ast.alias(aliased, name.asname or top) if aliased else name]))
            # `import acme.common` binds `acme` too, through which the code may reach the pack `acme.text`.
            if not name.asname and top == self._package.partition(".")[0]:
                value = self._generation("top", node, ast.Constant(top))
                statements.append(ast.Assign([ast.Name(top, ast.Store())], value))
        for part in (part for statement in statements for part in ast.walk(statement)):
            ast.copy_location(part, node)
        return statements

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        name = self._names.of(node)
        if isinstance(node.ctx, ast.Load) and name in _FUNCTIONS:
            return self._generation("stand_in", node, ast.Constant(name), node)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self.visit_Name(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        # A logger keeps the name that its author expects, and reloads do not pile loggers up.
        if callee == "getLogger" and len(node.args) == 1 and getattr(node.args[0], "id", None) == "__name__":
            node.args = [ast.copy_location(ast.Constant(self._module), node.args[0])]
        name = "addHandler" if callee == "addHandler" else self._names.of(node.func)
        self.generic_visit(node)
        if name in _CLASSES or name == "addHandler":
            node.func = self._generation("stand_in", node.func, ast.Constant(name), node.func)
        return node
