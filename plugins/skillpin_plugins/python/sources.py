"""What a pack's source files say without being run: whether they compile, and what would escape the snapshot."""

import ast
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import skillpin

_BY_NAME = {"import_module", "__import__", "files", "get_data", "open_text", "open_binary", "read_text", "read_binary"}
_BY_NAME |= {"resource_filename", "resource_string", "run_module", "find_spec", "PackageLoader", "resolve_name"}


def check_source(pack: skillpin.Pack, file: str) -> Iterator[skillpin.Fault]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(pack.read(file), file)
            compile(tree, file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        message = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        yield fault_in(pack, file, getattr(error, "lineno", None), "python-syntax", message, "Correct the Python here.")
    else:
        yield from _escapes(pack, file, tree)


def fault_in(
    pack: skillpin.Pack, file: str, line: int | None, code: str, message: str, hint: str, **more: Any
) -> skillpin.Fault:
    lines = pack.read(file).decode("utf-8-sig", "replace").split("\n")
    excerpt = lines[line - 1].rstrip()[:200] if line and line <= len(lines) else ""
    return skillpin.Fault(code, message, hint, str(pack.source.folder / file), line, excerpt=excerpt, **more)


def _escapes(pack: skillpin.Pack, file: str, tree: ast.AST) -> Iterator[skillpin.Fault]:
    own = pack.source.package
    for node in ast.walk(tree):
        if own and (name := _named_module(node)) and f"{name}.".startswith(f"{own}."):
            message = f'"{name}" in a string means the installed copy of the pack, not the pinned one'
            hint = "Use an import statement, `__package__`, or a path from `__file__`."
            yield fault_in(
                pack, file, getattr(node, "lineno", None), "unpinned-import", message, hint, severity="warning"
            )
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for other in {_pack_of(base + name.name) for name in node.names} - {None, own}:
                message = f'"{other}" is another pack, and an import runs whichever version of it is installed'
                hint = "Use its skill by a pin, or move the shared code to a library that both depend on."
                yield fault_in(pack, file, node.lineno, "unpinned-import", message, hint, severity="warning")


def _named_module(node: ast.AST) -> str | None:
    """The module that a call such as `import_module("x")`, or a command such as `[python, "-m", "x"]`, names."""
    named: list[ast.expr] = []
    if isinstance(node, ast.Call) and (getattr(node.func, "attr", None) or getattr(node.func, "id", None)) in _BY_NAME:
        named = [*node.args[:2], *(keyword.value for keyword in node.keywords)]
    elif isinstance(node, ast.List | ast.Tuple):
        named = [
            after for flag, after in zip(node.elts, node.elts[1:], strict=False) if getattr(flag, "value", None) == "-m"
        ]
    for each in named:
        text = each.values[0] if isinstance(each, ast.JoinedStr) and each.values else each
        if isinstance(text, ast.Constant) and isinstance(text.value, str) and not text.value.startswith("."):
            return text.value.rstrip(".")
    return None


def _pack_of(module: str) -> str | None:
    """The package of the pack that a module belongs to, if it does."""
    top, *rest = module.split(".")
    with suppress(ImportError, ValueError):
        spec = None if top in sys.stdlib_module_names else find_spec(top)
        for location in (spec and spec.submodule_search_locations) or ():
            for depth in range(len(rest) + 1):
                if Path(location, *rest[:depth], "pack.yaml").is_file():
                    return ".".join([top, *rest[:depth]])
    return None
