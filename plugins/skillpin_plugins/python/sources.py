"""What a pack's source files say without being run: whether they compile, and what they refer to."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import skillpin
from skillpin_plugins.python.importer import module_name
from skillpin_plugins.python.rewriting import BY_NAME, Names, imported_from, is_within

_PATH_CHANGES = {"sys.path.append", "sys.path.extend", "sys.path.insert", "site.addsitedir"}
_BY_PATH = {"runpy.run_path", "importlib.util.spec_from_file_location", "importlib.machinery.SourceFileLoader"}
_SAME_PATH = {"Path", "PurePath", "str", "fspath", "abspath", "realpath", "normpath", "resolve", "absolute"}
_PYTHON_OPTION = re.compile(r"(?:^|&& |; )(?:\S*python[\d.]*|\{\})[\"']? (?:-[a-zA-Z] )*-([mc]) *(.*)")
_PYTHON = re.compile(r"(\S*/)?python[\d.]*")
_IMPORT = re.compile(r"\b(?:from|import) +([\w.]+)")


@dataclass(frozen=True)
class Reference:
    """A place where a file reaches for other code. `name` is what it reaches for.

    | `way`    | What the file does                                        |
    | import   | Imports a module, by a statement or by a name in a string |
    | computed | Imports a module whose name starts with `name`            |
    | process  | Has another Python process import a module                |
    | command  | Starts a program                                          |
    | sys.path | Changes where imports are looked for                      |
    | path     | Runs a file by its path, here or in another process       |
    | above    | Makes a path that leaves the pack, from `__file__`        |
    """

    way: Literal["import", "computed", "process", "command", "sys.path", "path", "above"]
    name: str
    line: int


@dataclass(frozen=True)
class Source:
    """What was found in the file with this hash."""

    hashed: str
    references: tuple[Reference, ...]
    syntax_fault: skillpin.Fault | None = None


class Sources:
    """The Python files of a pack, each read on first use. `known` keeps them from one snapshot to the next."""

    def __init__(self, pack: skillpin.Pack, known: dict[str, Source]) -> None:
        self.pack = pack
        self.package = pack.source.package or "<pack>"
        self.files = {module_name(self.package, file): file for file in pack.files if file.endswith(".py")}
        self._known = known

    def __getitem__(self, file: str) -> Source:
        source = self._known.get(file)
        if not source or source.hashed != self.pack.files[file]:
            source = self._known[file] = self._read(file)
        return source

    def syntax_faults(self) -> list[skillpin.Fault]:
        return [fault for file in self.files.values() if (fault := self[file].syntax_fault)]

    def used_by(self, file: str) -> list[str]:
        """The file, and those of the pack that it may import, directly or not."""
        found: dict[str, None] = {}
        pending = [module_name(self.package, file)]
        while pending:
            module = pending.pop()
            if "." in module:
                pending.append(module.rpartition(".")[0])
            if module not in self.files or self.files[module] in found:
                continue
            found[self.files[module]] = None
            for each in self[self.files[module]].references:
                if each.way == "import":
                    pending.append(each.name)
                elif each.way == "computed":
                    pending += [name for name in self.files if name.startswith(each.name)]
        return list(found)

    def _read(self, file: str) -> Source:
        hashed = self.pack.files[file]
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.pack.read(file), file)
                compile(tree, file, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            message = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
            line = getattr(error, "lineno", None)
            fault = fault_in(self.pack, file, line, "python-syntax", message, "Correct the Python here.")
            return Source(hashed, (), fault)
        return Source(hashed, tuple(_Scan(tree, self.package, file).references()))


def fault_in(
    pack: skillpin.Pack, file: str, line: int | None, code: str, message: str, hint: str, **more: Any
) -> skillpin.Fault:
    lines = pack.read(file).decode("utf-8-sig", "replace").split("\n")
    excerpt = lines[line - 1].rstrip()[:200] if line and line <= len(lines) else ""
    return skillpin.Fault(code, message, hint, str(pack.source.folder / file), line, excerpt=excerpt, **more)


class _Scan:
    """Finds the references of one file."""

    def __init__(self, tree: ast.AST, package: str, file: str) -> None:
        self._nodes = list(_running_nodes(tree))
        self._names = Names(tree)
        self._package = package
        self._parent = ".".join([package, *file.split("/")[:-1]])
        # For variables that hold a text, that text. For those that hold a path, how far below the pack's folder it is.
        self._texts = {"__package__": self._parent, "__name__": module_name(package, file)}
        self._depths = {"__file__": file.count("/") + 1}

    def references(self) -> Iterator[Reference]:
        for node in self._nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                self._remember(node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value)
        for node in self._nodes:
            for way, name in self._ways(node):
                yield Reference(way, name, getattr(node, "lineno", 1))

    def _remember(self, target: ast.expr, value: ast.expr) -> None:
        if not isinstance(target, ast.Name):
            return
        if (depth := self._depth(value)) is not None:
            self._depths[target.id] = depth
        elif isinstance(value, ast.Constant) and isinstance(value.value, str):
            self._texts[target.id] = "{}" if target.id in self._texts else value.value

    def _ways(self, node: ast.AST) -> Iterator[tuple[Any, str]]:
        if isinstance(node, ast.Import):
            yield from (("import", each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = imported_from(node, self._parent)
            yield from (("import", f"{module}.{each.name}".removesuffix(".*")) for each in node.names if module)
        elif isinstance(node, ast.List | ast.Tuple):
            words = [
                self._text(each) for each in node.elts if isinstance(each, ast.Constant | ast.Name | ast.JoinedStr)
            ]
            for option, value in pairwise(words):
                yield from _started(option, value)
        elif isinstance(node, ast.Call):
            yield from self._call(node)
        elif isinstance(node, ast.Assign | ast.AugAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if self._names.of(target.value if isinstance(target, ast.Subscript) else target) == "sys.path":
                    yield "sys.path", "sys.path"
        elif isinstance(node, ast.Attribute) and "." in self._package:
            # After `import acme.text.x`, `acme.NAME` lies outside the pack `acme.text`.
            name = self._names.of(node)
            if is_within(self._package, name.rpartition(".")[0]) and not is_within(self._package, name):
                yield "import", name
        if isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.BinOp) and (self._depth(node) or 0) < 0:
            yield "above", "__file__"

    def _call(self, node: ast.Call) -> Iterator[tuple[Any, str]]:
        callee = self._names.of(node.func)
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        if callee in _PATH_CHANGES:
            yield "sys.path", callee
        elif callee in _BY_PATH:
            yield "path", callee
        elif getattr(node.func, "id", None) == "exec" and node.args and _reads_a_file(node.args[0]):
            yield "path", "exec"
        elif callee in BY_NAME and given:
            name, gap, _ = self._text(given[0]).partition("{}")
            if name.startswith(".") and given[1:]:
                dots = len(name) - len(name.lstrip("."))
                name = f"{self._text(given[1]).rsplit('.', dots - 1)[0]}.{name[dots:]}"
                name, more, _ = name.partition("{}")
                gap = gap or more
            yield "computed" if gap else "import", name.partition(":")[0]
        elif callee.startswith(("subprocess.", "asyncio.create_subprocess", "os.system", "os.popen")) and given:
            first = given[0].elts[0] if isinstance(given[0], ast.List | ast.Tuple) and given[0].elts else given[0]
            words = " ".join(map(self._text, node.args))
            yield "command", self._text(first).partition(" ")[0]
            if found := _PYTHON_OPTION.search(words):
                yield from _started(f"-{found[1]}", found[2])
            if _runs_a_script(self._command(node)):
                yield "path", callee

    def _command(self, node: ast.Call) -> list[str]:
        """The words of the command that a call starts, with "python" for `sys.executable`."""
        words = []
        for argument in node.args:
            parts = argument.elts if isinstance(argument, ast.List | ast.Tuple) else [argument]
            for part in parts:
                pieces = part.values if isinstance(part, ast.JoinedStr) else [part]
                words += "".join(map(self._word, pieces)).split()
        return words

    def _word(self, node: ast.expr) -> str:
        value = node.value if isinstance(node, ast.FormattedValue) else node
        return "python" if self._names.of(value) == "sys.executable" else self._text(node)

    def _text(self, node: ast.AST) -> str:
        """The value of a string expression, with `{}` for each part that is not known."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        if isinstance(node, ast.Name):
            return self._texts.get(node.id, "{}")
        if isinstance(node, ast.FormattedValue):
            return self._text(node.value)
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self._text, node.values))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and not isinstance(node.left, ast.BinOp):
            return self._text(node.left) + self._text(node.right)
        return "{}"

    def _depth(self, node: ast.AST, budget: int = 20) -> int | None:
        """How far below the pack's folder a path from `__file__` leads. It is negative once it has left the pack."""
        if isinstance(node, ast.Name):
            return self._depths.get(node.id)
        start, steps = self._path_steps(node)
        depth = self._depth(start, budget - 1) if start and budget else None
        for step in steps if depth is not None else ():
            if depth is not None and depth >= 0:
                depth += {"..": -1, ".": 0, "": 0}.get(step, 1)
        return depth

    def _path_steps(self, node: ast.AST) -> tuple[ast.AST | None, list[str]]:
        """The path that an expression starts from, and the steps that it takes from there."""
        if isinstance(node, ast.Attribute) and node.attr == "parent":
            return node.value, [".."]
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Attribute) and node.value.attr == "parents":
            index = getattr(node.slice, "value", None)
            return node.value.value, [".."] * (min(index, 100) + 1 if isinstance(index, int) else 1)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.Add):
            return node.left, self._text(node.right).split("/")
        if not isinstance(node, ast.Call):
            return None, []
        function = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        is_method = isinstance(node.func, ast.Attribute) and function in ("resolve", "absolute", "joinpath")
        parts = [getattr(node.func, "value", node), *node.args] if is_method else node.args
        if not parts or function not in {*_SAME_PATH, "dirname", "join", "joinpath"}:
            return None, []
        rest = [".." if self._names.of(part).endswith(".pardir") else self._text(part) for part in parts[1:]]
        return parts[0], [".."] if function == "dirname" else "/".join(rest).split("/")


def _started(option: str, value: str) -> Iterator[tuple[Any, str]]:
    """The modules that `python OPTION VALUE` imports."""
    if option == "-m":
        yield "process", re.split(r"[^\w.]", value)[0].rstrip(".")
    elif option == "-c":
        yield from (("process", module) for module in _IMPORT.findall(value))


def _runs_a_script(words: list[str]) -> bool:
    """Whether a command has Python run a file."""
    if not words or not _PYTHON.fullmatch(words[0].strip("\"'")) or {"-m", "-c"} & set(words):
        return False
    return any(not word.startswith("-") for word in words[1:])


def _reads_a_file(expression: ast.AST) -> bool:
    return any(getattr(node, "attr", None) in ("read", "read_text", "read_bytes") for node in ast.walk(expression))


def _running_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """The nodes in the order of the text, without those that only a type checker reads."""
    pending = [tree]
    while pending:
        node = pending.pop()
        yield node
        test = node.test if isinstance(node, ast.If) else None
        is_for_checkers = "TYPE_CHECKING" in (getattr(test, "id", None), getattr(test, "attr", None))
        children = getattr(node, "orelse", []) if is_for_checkers else list(ast.iter_child_nodes(node))
        pending += reversed(children)
