"""Finds, in the syntax tree of a file, each place where it reaches for other code."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from skillpin_plugins.python.importer import module_name
from skillpin_plugins.python.rewriting import (
    MODULE_NAME_PARAMETERS,
    ImportedNames,
    called_name,
    imported_from,
    is_within,
)

ReferenceKind = Literal["import", "computed", "process", "command", "sys.path", "path", "above"]

_UNKNOWN = "{}"  # Stands, within a string, for a part that only running the code would reveal.
_CHANGES_SYS_PATH = {"sys.path.append", "sys.path.extend", "sys.path.insert", "site.addsitedir"}
_RUNS_A_PATH = {"runpy.run_path", "importlib.util.spec_from_file_location", "importlib.machinery.SourceFileLoader"}
_STARTS_A_PROCESS = ("subprocess.", "asyncio.create_subprocess", "os.system", "os.popen")
_PATH_METHODS = {"resolve", "absolute", "joinpath"}
_PATH_FUNCTIONS = {"Path", "PurePath", "str", "fspath", "abspath", "realpath", "normpath", "dirname", "join"}
_DEPTH_CHANGES = {"..": -1, ".": 0, "": 0}  # Any other step of a path goes one folder down.
_MAX_PATH_NESTING = 20
_MAX_PARENTS = 100
_PYTHON_OPTION = re.compile(r"(?:^|&& |; )(?:\S*python[\d.]*|\{\})[\"']? (?:-[a-zA-Z] )*-([mc]) *(.*)")
_PYTHON = re.compile(r"(\S*/)?python[\d.]*")
_IMPORT = re.compile(r"\b(?:from|import) +([\w.]+)")


class Reference(NamedTuple):
    """A place where a file reaches for other code. `name` is what it reaches for.

    | `kind`   | What the file does                                        |
    | import   | Imports a module, by a statement or by a name in a string |
    | computed | Imports a module whose name starts with `name`            |
    | process  | Has another Python process import a module                |
    | command  | Starts a program                                          |
    | sys.path | Changes where imports are looked for                      |
    | path     | Runs a file by its path, here or in another process       |
    | above    | Makes a path that leaves the pack, from `__file__`        |
    """

    kind: ReferenceKind
    name: str
    line: int = 1


class _PathSteps(NamedTuple):
    """A path expression, taken apart: the expression that it starts from, and the steps that it takes from there."""

    start: ast.AST
    steps: list[str]


def find_references(tree: ast.AST, package: str, file: str) -> tuple[Reference, ...]:
    """Return the references of a file, in the order of its text. `file` is its path in `package`."""
    nodes = list(_runtime_nodes(tree))
    scanner = _Scanner(ImportedNames(tree), package, file)
    for node in nodes:
        if isinstance(node, ast.Assign):
            scanner.note_assignment(node.targets[0], node.value)
        elif isinstance(node, ast.AnnAssign) and node.value:
            scanner.note_assignment(node.target, node.value)
    return tuple(
        reference._replace(line=getattr(node, "lineno", 1)) for node in nodes for reference in scanner.references(node)
    )


class _Scanner:
    """Judges the nodes of one file, with what it knows of the file's variables."""

    def __init__(self, names: ImportedNames, package: str, file: str) -> None:
        self._names = names
        self._package = package
        self._parent = ".".join([package, *file.split("/")[:-1]])
        # The value of each variable that holds a string.
        self._strings = {"__package__": self._parent, "__name__": module_name(package, file)}
        # For each variable that holds a path, how far below the pack's folder that is.
        self._depths = {"__file__": file.count("/") + 1}

    def note_assignment(self, target: ast.expr, value: ast.expr) -> None:
        """Remember a variable that holds a path or a string."""
        if not isinstance(target, ast.Name):
            return
        depth = self._depth(value)
        if depth is not None:
            self._depths[target.id] = depth
        elif isinstance(value, ast.Constant) and isinstance(value.value, str):
            is_reassigned = target.id in self._strings
            self._strings[target.id] = _UNKNOWN if is_reassigned else value.value

    def references(self, node: ast.AST) -> Iterator[Reference]:
        """Yield the references that the node itself makes, without their line."""
        if isinstance(node, ast.Import):
            for imported in node.names:
                yield Reference("import", imported.name)
        elif isinstance(node, ast.ImportFrom):
            yield from self._in_import_from(node)
        elif isinstance(node, ast.List | ast.Tuple):
            yield from self._in_sequence(node)
        elif isinstance(node, ast.Call):
            yield from self._in_call(node)
        elif isinstance(node, ast.Assign):
            yield from self._in_targets(node.targets)
        elif isinstance(node, ast.AugAssign):
            yield from self._in_targets([node.target])
        elif isinstance(node, ast.Attribute) and "." in self._package:
            # After `import acme.text.x`, `acme.NAME` lies outside the pack `acme.text`.
            name = self._names.full_name(node)
            if is_within(self._package, name.rpartition(".")[0]) and not is_within(self._package, name):
                yield Reference("import", name)
        if isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.BinOp):
            depth = self._depth(node)
            if depth is not None and depth < 0:
                yield Reference("above", "__file__")

    def _in_import_from(self, node: ast.ImportFrom) -> Iterator[Reference]:
        module = imported_from(node, self._parent)
        if module:
            for imported in node.names:
                yield Reference("import", f"{module}.{imported.name}".removesuffix(".*"))

    def _in_sequence(self, node: ast.List | ast.Tuple) -> Iterator[Reference]:
        """Look for Python's `-m` and `-c` in a list or a tuple, since any of them may be a command."""
        words = [self._string(item) for item in node.elts if isinstance(item, ast.Constant | ast.Name | ast.JoinedStr)]
        for option, value in pairwise(words):
            yield from _imported_by_option(option, value)

    def _in_targets(self, targets: list[ast.expr]) -> Iterator[Reference]:
        for target in targets:
            assigned = target.value if isinstance(target, ast.Subscript) else target
            if self._names.full_name(assigned) == "sys.path":
                yield Reference("sys.path", "sys.path")

    def _in_call(self, node: ast.Call) -> Iterator[Reference]:
        callee = self._names.full_name(node.func)
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        if callee in _CHANGES_SYS_PATH:
            yield Reference("sys.path", callee)
        elif callee in _RUNS_A_PATH:
            yield Reference("path", callee)
        elif getattr(node.func, "id", None) == "exec" and node.args and _reads_a_file(node.args[0]):
            yield Reference("path", "exec")
        elif callee in MODULE_NAME_PARAMETERS and arguments:
            yield self._import_by_name(arguments)
        elif callee.startswith(_STARTS_A_PROCESS) and arguments:
            yield from self._in_command(node, callee, arguments[0])

    def _import_by_name(self, arguments: list[ast.expr]) -> Reference:
        """Judge the arguments of a call like `import_module(name, package)`."""
        name = self._string(arguments[0])
        if name.startswith(".") and len(arguments) > 1:
            relative = name.lstrip(".")
            levels_up = len(name) - len(relative) - 1
            package = self._string(arguments[1]).rsplit(".", levels_up)[0]
            name = f"{package}.{relative}"
        known_start, unknown, _ = name.partition(_UNKNOWN)
        return Reference("computed" if unknown else "import", known_start.partition(":")[0])

    def _in_command(self, node: ast.Call, callee: str, command: ast.expr) -> Iterator[Reference]:
        """Judge a call that starts a process."""
        program = command
        if isinstance(command, ast.List | ast.Tuple) and command.elts:
            program = command.elts[0]
        yield Reference("command", self._string(program).partition(" ")[0])
        option = _PYTHON_OPTION.search(" ".join(map(self._string, node.args)))
        if option:
            yield from _imported_by_option(f"-{option[1]}", option[2])
        if _runs_a_script(self._command_words(node)):
            yield Reference("path", callee)

    def _command_words(self, node: ast.Call) -> list[str]:
        """Return the words of the command that a call starts, with "python" for `sys.executable`."""
        words = []
        for argument in node.args:
            items = argument.elts if isinstance(argument, ast.List | ast.Tuple) else [argument]
            for item in items:
                pieces = item.values if isinstance(item, ast.JoinedStr) else [item]
                words += "".join(map(self._command_piece, pieces)).split()
        return words

    def _command_piece(self, node: ast.expr) -> str:
        value = node.value if isinstance(node, ast.FormattedValue) else node
        if self._names.full_name(value) == "sys.executable":
            return "python"
        return self._string(node)

    def _string(self, node: ast.AST) -> str:
        """Return the value of a string expression, with `_UNKNOWN` for each part that is not known."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        if isinstance(node, ast.Name):
            return self._strings.get(node.id, _UNKNOWN)
        if isinstance(node, ast.FormattedValue):
            return self._string(node.value)
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self._string, node.values))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and not isinstance(node.left, ast.BinOp):
            return self._string(node.left) + self._string(node.right)
        return _UNKNOWN

    def _depth(self, node: ast.AST, nesting_left: int = _MAX_PATH_NESTING) -> int | None:
        """Return how far below the pack's folder a path leads, or None if it does not start from `__file__`.

        The depth is negative once the path has left the pack, even if it later comes back.
        """
        if isinstance(node, ast.Name):
            return self._depths.get(node.id)
        path = self._path_steps(node)
        if not path or not nesting_left:
            return None
        depth = self._depth(path.start, nesting_left - 1)
        if depth is None:
            return None
        for step in path.steps:
            if depth >= 0:
                depth += _DEPTH_CHANGES.get(step, 1)
        return depth

    def _path_steps(self, node: ast.AST) -> _PathSteps | None:
        """Take an expression apart, if it is one that makes a path from another."""
        if isinstance(node, ast.Attribute) and node.attr == "parent":
            return _PathSteps(node.value, [".."])
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Attribute) and node.value.attr == "parents":
            index = getattr(node.slice, "value", None)
            levels_up = min(index, _MAX_PARENTS) + 1 if isinstance(index, int) else 1
            return _PathSteps(node.value.value, [".."] * levels_up)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.Add):
            return _PathSteps(node.left, self._string(node.right).split("/"))
        if isinstance(node, ast.Call):
            return self._path_steps_of_call(node)
        return None

    def _path_steps_of_call(self, node: ast.Call) -> _PathSteps | None:
        function = called_name(node)
        parts = node.args
        if isinstance(node.func, ast.Attribute) and function in _PATH_METHODS:
            parts = [node.func.value, *node.args]
        if not parts or function not in _PATH_METHODS | _PATH_FUNCTIONS:
            return None
        if function == "dirname":
            return _PathSteps(parts[0], [".."])
        return _PathSteps(parts[0], "/".join(map(self._path_part, parts[1:])).split("/"))

    def _path_part(self, node: ast.expr) -> str:
        if self._names.full_name(node).endswith(".pardir"):
            return ".."
        return self._string(node)


def _imported_by_option(option: str, value: str) -> Iterator[Reference]:
    """Yield the modules that `python OPTION VALUE` imports."""
    if option == "-m":
        yield Reference("process", re.split(r"[^\w.]", value)[0].rstrip("."))
    elif option == "-c":
        for module in _IMPORT.findall(value):
            yield Reference("process", module)


def _runs_a_script(words: list[str]) -> bool:
    """Return whether a command has Python run a file."""
    if not words or not _PYTHON.fullmatch(words[0].strip("\"'")):
        return False
    if "-m" in words or "-c" in words:
        return False
    return any(not word.startswith("-") for word in words[1:])


def _reads_a_file(expression: ast.AST) -> bool:
    return any(getattr(node, "attr", None) in ("read", "read_text", "read_bytes") for node in ast.walk(expression))


def _runtime_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes in the order of the text, without those that only a type checker reads."""
    pending = [tree]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.If) and _is_type_checking(node.test):
            pending += reversed(node.orelse)
        else:
            pending += reversed(list(ast.iter_child_nodes(node)))


def _is_type_checking(test: ast.expr) -> bool:
    return "TYPE_CHECKING" in (getattr(test, "id", None), getattr(test, "attr", None))
