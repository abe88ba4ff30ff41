"""What a pack's source files say without being run: whether they compile, and what they refer to."""

import ast
import warnings
from typing import Literal, NamedTuple

import skillpin
from skillpin_plugins.python.importer import module_name
from skillpin_plugins.python.references import Reference, find_references

_MAX_EXCERPT = 200  # Characters.


class Source(NamedTuple):
    """What was found in the file whose content has this hash."""

    content_hash: str
    references: tuple[Reference, ...]
    syntax_fault: skillpin.Fault | None = None


class Sources:
    """The Python files of a pack, each parsed on first use.

    Args:
        pack: The snapshot to read.
        cache: Parsed files by path. Share it between snapshots, and a reload parses only what has changed.

    Attributes:
        package: The name by which the pack imports itself, or a placeholder.
        files: The path of each Python file in the pack, by its module's dotted name.
    """

    def __init__(self, pack: skillpin.Pack, cache: dict[str, Source]) -> None:
        self.pack = pack
        self.package = pack.source.package or "<pack>"
        self.files = {module_name(self.package, file): file for file in pack.files if file.endswith(".py")}
        self._cache = cache

    def __getitem__(self, file: str) -> Source:
        source = self._cache.get(file)
        if not source or source.content_hash != self.pack.files[file]:
            source = self._parse(file)
            self._cache[file] = source
        return source

    def syntax_faults(self) -> list[skillpin.Fault]:
        """Return a fault for each file that does not compile."""
        faults = (self[file].syntax_fault for file in self.files.values())
        return [fault for fault in faults if fault]

    def used_by(self, file: str) -> list[str]:
        """Return the file, and the files of the pack that it may import when it runs, directly or not."""
        used: dict[str, None] = {}  # An ordered set.
        pending = [module_name(self.package, file)]
        while pending:
            module = pending.pop()
            if "." in module:  # Importing a module imports its package too.
                pending.append(module.rpartition(".")[0])
            path = self.files.get(module)
            if path and path not in used:
                used[path] = None
                pending += self._imports_of(path)
        return list(used)

    def _imports_of(self, file: str) -> list[str]:
        modules = []
        for reference in self[file].references:
            if reference.kind == "import":
                modules.append(reference.name)
            elif reference.kind == "computed":
                modules += [name for name in self.files if name.startswith(reference.name)]
        return modules

    def _parse(self, file: str) -> Source:
        content_hash = self.pack.files[file]
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.pack.read(file), file)
                compile(tree, file, "exec", dont_inherit=True)  # Some syntax errors show only now.
        except (SyntaxError, ValueError) as error:
            fault = fault_in(
                self.pack,
                file,
                getattr(error, "lineno", None),
                code="python-syntax",
                message=f"{type(error).__name__}: {getattr(error, 'msg', error)}",
                hint="Correct the Python here.",
            )
            return Source(content_hash, references=(), syntax_fault=fault)
        return Source(content_hash, find_references(tree, self.package, file))


def fault_in(
    pack: skillpin.Pack,
    file: str,
    line: int | None,
    *,
    code: str,
    message: str,
    hint: str,
    severity: Literal["error", "warning"] = "error",
) -> skillpin.Fault:
    """Make a fault at a line of one of the pack's files, with that line as its excerpt."""
    lines = pack.read(file).decode("utf-8-sig", "replace").split("\n")
    excerpt = ""
    if line and line <= len(lines):
        excerpt = lines[line - 1].rstrip()[:_MAX_EXCERPT]
    return skillpin.Fault(code, message, hint, str(pack.source.folder / file), line, severity=severity, excerpt=excerpt)
