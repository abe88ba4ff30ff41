"""Hashes the part of a module with decorated functions that can decide one skill's result.

Several skills share such a file. So these are left out: comments and layout, the decorators' keys (which are compared
as keys), `__version__`, and the functions that nothing calls. Everything else runs on import, and so counts.
"""

import ast
import copy
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from skillpin.packs.syntax import Function, Names, bound_by, parse

# With these, code can get at a function, or at the source, without naming it.
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "__file__", "__dict__", "__globals__", "f_globals"}
_REFLECTION |= {"modules", "import_module", "__import__", "getmembers", "getmodule", "getsource", "_getframe"}
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class _Part:
    """One statement at the top of a module.

    Attributes:
        name: The one name that it defines, if it does nothing else. It counts only if that name is used.
        code: A hash of what it does.
        docstring: The docstring of a skill, which is no part of `code`.
        words: The names that it mentions, also in its texts.
    """

    name: str | None
    code: str
    docstring: str
    words: frozenset[str]


def hash_of_slice(content: bytes, module_name: str, function: str | None, others: Iterable[bytes]) -> str | None:
    """Return a hash of what a function can reach in its module, or None if only the whole file will do.

    Args:
        content: The module's source.
        module_name: The last part of its name.
        function: The skill's function. With None the module is merely imported, and every function counts.
        others: The sources of the other modules that the skill can reach, which may use this one.
    """
    try:
        parts = _parts_of(content)
    except (SyntaxError, RecursionError):
        return None
    outside = set().union(*map(_words_in, others))
    if module_name in outside and outside & {*_REFLECTION, "getattr"}:
        return None
    roots = [part for part in parts if part.name in (None, function) or part.name in outside or not function]
    by_name: dict[str | None, list[_Part]] = {}
    for part in parts:
        by_name.setdefault(part.name, []).append(part)
    used = {part.name for part in roots} - {"__version__", "__doc__"}
    words = set(outside)
    pending = [word for part in roots for word in part.words]
    while pending:
        if (word := pending.pop()) not in words:
            words.add(word)
            pending += [inner for part in by_name.get(word, ()) for inner in part.words]
    if (words - outside) & _REFLECTION or any(part.words & _REFLECTION for part in roots):
        return None
    # A function that other code holds may be asked for its docstring, as an agent's tool is.
    kept = [(part.code, part.docstring * (part.name in words)) for part in parts if part.name in used | words]
    return hashlib.sha256(repr(kept).encode()).hexdigest()


@lru_cache(maxsize=64)
def _words_in(content: bytes) -> frozenset[str]:
    return frozenset(_WORD.findall(content.decode(errors="replace")))


@lru_cache(maxsize=16)
def _parts_of(content: bytes) -> list[_Part]:
    tree = parse(content)
    markers: dict[ast.stmt, ast.expr] = {marked.statement: marked.marker for marked in Names(tree).marked("skill")}
    return [_part_of(statement, markers.get(statement)) for statement in tree.body if not _is_idle(statement)]


def _is_idle(statement: ast.stmt) -> bool:
    """Return whether it is an `if __name__ == "__main__":` with no `else`."""
    is_plain_if = isinstance(statement, ast.If) and not statement.orelse
    return is_plain_if and ast.unparse(statement).startswith("if __name__ == '__main__':")


def _part_of(statement: ast.stmt, marker: ast.expr | None) -> _Part:
    name, docstring = None, ""
    if isinstance(statement, Function):
        other_decorators = [decorator for decorator in statement.decorator_list if decorator is not marker]
        if not other_decorators and not _has_calls(statement.args) and not statement.name.startswith("__"):
            name = statement.name
        if marker:
            errors = [keyword.value for keyword in getattr(marker, "keywords", ()) if keyword.arg == "errors"]
            statement = copy.copy(statement)
            statement.decorator_list = [*other_decorators, *errors]
            if name and ast.get_docstring(statement) is not None:
                docstring = ast.dump(statement.body[0])
                statement.body = statement.body[1:]
    elif isinstance(statement, ast.Assign) and marker and isinstance(statement.value, ast.Call):
        errors = [keyword.value for keyword in getattr(marker, "keywords", ()) if keyword.arg == "errors"]
        statement = ast.Assign(statement.targets, ast.Tuple([*statement.value.args, *errors], ast.Load()))
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return _Part("__doc__", ast.dump(statement), "", frozenset())
    elif list(bound_by(statement)) == ["__version__"] and isinstance(getattr(statement, "value", None), ast.Constant):
        return _Part("__version__", ast.dump(statement), "", frozenset())
    code = hashlib.sha256(ast.dump(statement).encode()).hexdigest()
    return _Part(name, code, docstring, frozenset(_mentioned_in(statement)))


def _has_calls(arguments: ast.arguments) -> bool:
    """Return whether a default runs code when the function is defined."""
    defaults = [default for default in (*arguments.defaults, *arguments.kw_defaults) if default]
    calls = (node for default in defaults for node in ast.walk(default) if isinstance(node, ast.Call))
    return any(ast.unparse(call.func).rpartition(".")[2] != "Field" for call in calls)


def _mentioned_in(statement: ast.stmt) -> Iterable[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.alias):
            yield node.name
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):  # It may be a postponed annotation.
            words = _WORD.findall(node.value)
            yield from set(words) - _REFLECTION if " " in node.value else words
