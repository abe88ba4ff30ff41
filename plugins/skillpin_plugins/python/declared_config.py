"""Reads from the source which config values a function takes, since `show`, `diff` and the lock import no pack.

It follows names: from a function to the annotations of its parameters, and so through resources and aliases to the
classes that derive from `skillpin.Config`. It cannot see the fields of a base class from outside the pack.
"""

import ast
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import skillpin
from skillpin_plugins.python.reach import imported_by

Json = dict[str, Any]

_BASE = "skillpin.Config"


class _Definition(NamedTuple):
    """What gives a name its value at the top of a file."""

    file: str
    node: ast.AST


class _Names(NamedTuple):
    """The names at the top of a file. `imported` has the dotted original of each that an import binds."""

    defined: dict[str, ast.AST]
    imported: dict[str, str]


class DeclaredConfig:
    """Answers for the functions of one snapshot."""

    def __init__(self, pack: skillpin.Pack) -> None:
        self._pack = pack
        self._names_in = cache(self._read_names)
        self._imported_by = cache(lambda file: imported_by(pack, file))

    def of(self, file: str, function: str) -> dict[str, Json]:
        """Describe the values that a function takes, itself or through its resources. See `Kind.config`."""
        values: dict[str, Json] = {}
        reached = list(self._find(function, file))
        for definition in reached:  # The list grows as the loop follows the names.
            if self._is_config(definition):
                values |= self._fields(definition)
                continue
            for name in _names_needed_by(definition.node):
                reached += [found for found in self._find(name, definition.file) if found not in reached]
        return values

    def _find(self, dotted: str, file: str, seen: Sequence[str] = ()) -> Iterator[_Definition]:
        """Yield what a dotted name in a file may mean in the pack."""
        names = self._names_in(file)
        first, *rest = dotted.split(".")
        if first in names.defined:
            yield _Definition(file, _member(names.defined[first], rest))
        elif first in names.imported or "*" in names.imported:
            *modules, name = self._original(dotted, file).split(".")
            others = [other for other in self._imported_by(file) if other != file and other not in seen]
            named = [other for other in others if modules and _module_of(other) == modules[-1]]
            is_relative = names.imported.get(first, ".").startswith(".")
            is_own = is_relative or (modules and modules[0] == (self._pack.source.package or "").partition(".")[0])
            for other in named or (others if is_own else []):
                yield from self._find(name, other, (*seen, file))

    def _original(self, dotted: str, file: str) -> str:
        first, *rest = dotted.split(".")
        return ".".join([self._names_in(file).imported.get(first, first), *rest])

    def _bases(self, definition: _Definition) -> Iterator[_Definition]:
        for base in getattr(definition.node, "bases", ()):
            for found in self._find(ast.unparse(base), definition.file):
                # In `class Config(Config)` the base is not the class itself.
                if isinstance(found.node, ast.ClassDef) and found != definition:
                    yield found

    def _ancestry(self, definition: _Definition) -> list[_Definition]:
        classes = [definition]
        for cls in classes:
            classes += [base for base in self._bases(cls) if base not in classes]
        return classes

    def _is_config(self, definition: _Definition) -> bool:
        return any(
            self._original(ast.unparse(base), cls.file) == _BASE
            for cls in self._ancestry(definition)
            for base in getattr(cls.node, "bases", ())
        )

    def _fields(self, definition: _Definition) -> dict[str, Json]:
        fields: dict[str, tuple[str, Json]] = {}
        for cls in reversed(self._ancestry(definition)):
            body = getattr(cls.node, "body", [])
            for statement, following in zip(body, [*body[1:], None], strict=True):
                if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                    name = statement.target.id
                    if (
                        name[0] != "_"
                        and name != "model_config"
                        and "ClassVar" not in ast.unparse(statement.annotation)
                    ):
                        fields[name] = _describe(name, statement, following)
        return dict(fields.values())

    def _read_names(self, file: str) -> _Names:
        names = _Names({}, {})
        try:
            with warnings.catch_warnings(action="ignore"):
                statements: list[ast.AST] = list(ast.parse(self._pack.read(file)).body)
        except (SyntaxError, ValueError, RecursionError):  # `check` reports it.
            return names
        for node in statements:  # The list grows by what stands under `if` and `try`.
            match node:
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                    names.defined[name] = node
                case ast.Assign(targets=[ast.Name(id=name)], value=value) | ast.AnnAssign(
                    ast.Name(id=name), _, ast.expr() as value
                ):
                    names.defined.setdefault(name, value)
                case ast.Import():
                    for each in node.names:
                        top = each.name.partition(".")[0]
                        names.imported[each.asname or top] = each.name if each.asname else top
                case ast.ImportFrom():
                    module = "." * bool(node.level) + (f"{node.module}." if node.module else "")
                    names.imported.update({alias.asname or alias.name: module + alias.name for alias in node.names})
                case ast.If() | ast.Try() | ast.ExceptHandler():
                    statements += ast.iter_child_nodes(node)
                case _ if type(node).__name__ == "TypeAlias":  # `type Name = ...`, from Python 3.12 on.
                    alias, value = (getattr(node, part) for part in ("name", "value"))
                    names.defined[alias.id] = value
        return names


def _module_of(file: str) -> str:
    return file.removesuffix(".py").removesuffix("__init__").rstrip("/").rpartition("/")[2]


def _member(node: ast.AST, names: Sequence[str]) -> ast.AST:
    """Return a method of a class, as in `Invoices.total`, or else the node itself."""
    body = node.body if names and isinstance(node, ast.ClassDef) else []
    return next((member for member in body if getattr(member, "name", None) == names[0]), node)


def _names_needed_by(node: ast.AST) -> Iterator[str]:
    """Yield the dotted names in the annotations of a function's parameters, or in an expression."""
    match node:
        case ast.FunctionDef(args=arguments) | ast.AsyncFunctionDef(args=arguments):
            parts = [each.annotation for each in (*arguments.args, *arguments.kwonlyargs) if each.annotation]
        case ast.ClassDef():
            parts = [member for member in node.body if getattr(member, "name", None) in ("__init__", "__call__")]  # type: ignore[misc]
        case ast.Name() | ast.Attribute():
            yield ast.unparse(node)
            return
        case ast.Constant(value=str() as text):
            try:
                parts = [ast.parse(text, mode="eval").body]
            except (SyntaxError, ValueError):
                return
        case _:
            parts = list(ast.iter_child_nodes(node))  # type: ignore[arg-type]
    for part in parts:
        yield from _names_needed_by(part)


def _describe(name: str, statement: ast.AnnAssign, following: ast.AST | None) -> tuple[str, Json]:
    """Return the key and the description of a field. A string that follows it documents it."""
    annotation, default = statement.annotation, statement.value
    calls = [default] if _is_field(default) else []
    if calls:
        default = None
    match annotation:
        case ast.Subscript(generic, ast.Tuple([first, *metadata])) if ast.unparse(generic).endswith("Annotated"):
            annotation = first
            calls += filter(_is_field, metadata)
    options: dict[str | None, ast.expr] = {}
    for call in calls:
        assert isinstance(call, ast.Call)
        options |= dict(zip(["default"], call.args, strict=False)) | {word.arg: word.value for word in call.keywords}
    default = default or options.get("default")
    shown = ast.unparse(default) if default else "..."
    is_required = shown == "..." and "default_factory" not in options
    kind = _text(annotation) or ast.unparse(annotation)
    description = _text(options.get("description")) or _text(
        following.value if isinstance(following, ast.Expr) else None
    )
    return _text(options.get("validation_alias") or options.get("alias")) or name, {
        "type": kind,
        "required": is_required,
        "default": "" if shown == "..." or "Secret" in kind else shown,
        "description": " ".join(description.split()),
    }


def _is_field(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "Field"


def _text(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
