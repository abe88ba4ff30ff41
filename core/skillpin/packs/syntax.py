"""Reads what a Python file says to skillpin from its syntax tree, without running it."""

import ast
import math
import warnings
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.yaml.nodes import Document, Node

Function = ast.FunctionDef | ast.AsyncFunctionDef
Placed = ast.expr | ast.stmt | ast.arg | ast.keyword

_MAX_EXCERPT = 200  # Characters.


class Marked(NamedTuple):
    """A function with one of skillpin's decorators.

    Attributes:
        name: The name by which its module holds it.
        marker: The decorator, called or bare.
        statement: The function's definition, or the assignment in `name = skill(...)(function)`.
    """

    name: str
    marker: ast.expr
    statement: Function | ast.Assign

    @property
    def function(self) -> Function | None:
        """Its definition, unless that is elsewhere."""
        return None if isinstance(self.statement, ast.Assign) else self.statement


@lru_cache(maxsize=16)
def parse(content: bytes) -> ast.Module:
    """Return a file's syntax tree, which is shared and must not be changed. Raises `SyntaxError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None


class Module:
    """A Python file. `path` is where its author would edit it. Raises `CheckError` if it has a syntax error."""

    def __init__(self, content: bytes, path: Path) -> None:
        self.document = Document(path, content.decode("utf-8-sig", "replace"))
        self.document.lines = self.document.text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        try:
            self.tree = parse(content)
        except SyntaxError as error:
            raise CheckError(self._syntax_fault(error)) from None

    def _syntax_fault(self, error: SyntaxError) -> Fault:
        lines, line = self.document.lines, error.lineno
        excerpt = lines[line - 1].rstrip()[:_MAX_EXCERPT] if line and line <= len(lines) else ""
        message = f"{type(error).__name__}: {error.msg}"
        path = str(self.document.path)
        return Fault("python-syntax", message, "Correct the Python here.", path, line, excerpt=excerpt)

    def meaning(self, expression: ast.expr) -> str | None:
        """Return the name in `skillpin` that an expression stands for, however that was imported."""
        return self._names.meaning(expression)

    @cached_property
    def _names(self) -> "Names":
        return Names(self.tree)

    def marked(self, decorator: str) -> list[Marked]:
        """Return the functions at the top of the module that have a decorator, such as "skill"."""
        return list(self._names.marked(decorator))

    def place(self, where: Placed) -> Node:
        """Return an empty node at a place in the file, from which faults are made."""
        before = self.document.lines[where.lineno - 1].encode()[: where.col_offset]  # The offset counts bytes.
        return Node(self.document, where.lineno, len(before.decode(errors="ignore")) + 1, 0, None)

    def literal(self, expression: ast.expr) -> Node:
        """Return a literal as a node, as if it stood in a YAML file. Raises `CheckError` for anything else."""
        node = self.place(expression)
        if isinstance(expression, ast.List | ast.Tuple):
            node.value = [self.literal(element) for element in expression.elts]
        elif isinstance(expression, ast.Dict):
            node.value, node.keys = {}, {}
            for key, value in zip(expression.keys, expression.values, strict=True):
                if not isinstance(key, ast.Constant) or not isinstance(key.value, str):
                    raise self.not_literal(key or value, "Write each key as a text in quotes.")
                node.keys[key.value] = self.literal(key)
                node.value[key.value] = self.literal(value)
        else:
            node.value = self._scalar(expression)
            node.text = "null" if node.value is None else str(node.value)
        return node

    def _scalar(self, expression: ast.expr) -> str | float | None:
        try:
            value = ast.literal_eval(expression)
        except (ValueError, TypeError):
            raise self.not_literal(expression, "Write the value itself here.") from None
        if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        raise self.not_literal(expression, "Write a text, a number, True, False, None, a list or a dict.")

    def not_literal(self, expression: ast.expr, remedy: str) -> CheckError:
        """Return the error for an expression whose value cannot be read from the source."""
        message = f"`{ast.unparse(expression)[:_MAX_EXCERPT]}` is no literal that JSON can hold"
        hint = f"{remedy} skillpin reads it from the source, without running the file."
        return CheckError(self.place(expression).fault("not-literal", message, hint))


class Names:
    """The names by which a module refers to `skillpin` and to what is in it."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        # Until a statement says otherwise. So an edit that loses the import is a broken edit, and no removal.
        self._packages = {"skillpin"}
        self._members = {"skill": "skill"}
        self._has_star = False
        for statement in top_level(tree.body):
            self._read(statement)

    def _read(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.Import):
            self._packages |= {alias.asname for alias in statement.names if alias.name == "skillpin" and alias.asname}
        elif isinstance(statement, ast.ImportFrom) and statement.module == "skillpin" and not statement.level:
            self._has_star |= statement.names[0].name == "*"
            self._members |= {alias.asname or alias.name: alias.name for alias in statement.names}
        elif isinstance(statement, ast.Assign) and (member := self.meaning(statement.value)):
            self._members |= dict.fromkeys(bound_by(statement), member)

    def meaning(self, expression: ast.expr) -> str | None:
        """Return the name in `skillpin` that an expression stands for."""
        if isinstance(expression, ast.Attribute) and isinstance(expression.value, ast.Name):
            return expression.attr if expression.value.id in self._packages else None
        if not isinstance(expression, ast.Name) or expression.id in self._foreign:
            return None
        return self._members.get(expression.id, expression.id if self._has_star else None)

    @cached_property
    def _foreign(self) -> set[str]:
        """The names that the module takes from elsewhere or defines, and never from `skillpin`."""
        ours, others = set(), set()
        for statement in top_level(self._tree.body):
            is_import = isinstance(statement, ast.ImportFrom) and statement.module == "skillpin"
            is_alias = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Attribute | ast.Name)
            names = set(bound_by(statement))
            if is_import or (is_alias and "skill" in ast.unparse(statement).partition("=")[2]):
                ours |= names
            else:
                others |= names
        if "*" in others and "*" not in ours:
            others.add("skill")
        return others - ours

    def is_marker(self, expression: ast.expr, decorator: str) -> bool:
        """Return whether an expression is that decorator, called or bare."""
        return self.meaning(expression.func if isinstance(expression, ast.Call) else expression) == decorator

    def marked(self, decorator: str) -> Iterator[Marked]:
        """Yield the functions that have a decorator, and stand directly in the module."""
        for statement in self._tree.body:
            if isinstance(statement, Function):
                markers = (marker for marker in statement.decorator_list if self.is_marker(marker, decorator))
                yield from (Marked(statement.name, marker, statement) for marker in markers)
            elif isinstance(statement, ast.Assign) and isinstance(call := statement.value, ast.Call):
                target = statement.targets[0]
                if isinstance(target, ast.Name) and _takes_function(call) and self.is_marker(call.func, decorator):
                    yield Marked(target.id, call.func, statement)


def _takes_function(call: ast.Call) -> bool:
    """Return whether a call's only argument may be a function, as that of `skill("1.0.0")` is not."""
    return len(call.args) == 1 and not call.keywords and not isinstance(call.args[0], ast.Constant)


def top_level(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements that run in the module's own scope, also those under `if`, `try` and `with`."""
    for statement in statements:
        yield statement
        if not isinstance(statement, Function | ast.ClassDef):
            for block in (statement, *getattr(statement, "handlers", ())):
                for part in ("body", "orelse", "finalbody"):
                    yield from top_level(getattr(block, part, []))


def bound_by(statement: ast.stmt) -> Iterator[str]:
    """Yield the names that a definition, an import or a plain assignment gives a value."""
    if isinstance(statement, Function | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in statement.names)
    elif isinstance(statement, ast.Assign):
        yield from (target.id for target in statement.targets if isinstance(target, ast.Name))
    elif isinstance(statement, ast.AnnAssign) and statement.value and isinstance(statement.target, ast.Name):
        yield statement.target.id


def assigned_values(tree: ast.Module) -> dict[str, list[ast.expr]]:
    """Return the values that the module's own scope assigns to each name."""
    values: dict[str, list[ast.expr]] = {}
    for statement in top_level(tree.body):
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            for name in bound_by(statement):
                values.setdefault(name, []).append(statement.value)
    return values
