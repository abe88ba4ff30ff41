"""Finds which files of its pack can decide what a Python module does, from the source alone.

This errs on the side of more files, since a file that it missed could change a result in silence. `Sources.used_by`
also follows imports, but errs the other way, since it must not warn of code that never runs. So only this walk counts
imports under `TYPE_CHECKING`, all that a `*` may import, and a bare name that matches a file of the pack.
"""

import ast
import posixpath
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import skillpin

# Code that has none of these names cannot find out where its snapshot is.
_FINDS_FILES = {"__file__", "__path__", "__package__", "__spec__", "__loader__", "__code__", "co_filename"}
_FINDS_FILES |= {"importlib", "importlib_resources", "pkgutil", "pkg_resources", "inspect", "PackageLoader"}
# With these names it can run a module that no import statement names.
_RUNS_MODULES = {"import_module", "__import__", "exec", "eval", "runpy", "resolve_name", "spec_from_file_location"}
_RUNS_MODULES |= {"SourceFileLoader", "iter_modules", "walk_packages", "sys.path", "sys.modules", "sys.executable"}
_EXTENSION_SUFFIXES = (".so", ".pyd")


@dataclass
class _Mentions:
    """What the source of one module mentions.

    Attributes:
        imports: The modules that it imports, as paths in the pack without a suffix. They need not exist.
        names: Its identifiers.
        strings: Its string literals.
    """

    imports: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)


def reach(pack: skillpin.Pack, entry: str) -> dict[str, bool]:
    """Follow the imports of the file `entry`, and add the files that those modules may read. See `Kind.reach`."""
    imported: set[str] = set()
    names: set[str] = set()
    strings: set[str] = set()
    pending = list(_files_run_by(pack, entry.removesuffix(".py")))
    while pending:
        file = pending.pop()
        if file in imported:
            continue
        imported.add(file)
        mentions = _read_mentions(pack, file)
        names |= mentions.names
        strings |= mentions.strings
        for module in mentions.imports:
            pending += _files_run_by(pack, module)
    return _files_opened(pack, names, strings) | dict.fromkeys(imported, True)


def imported_by(pack: skillpin.Pack, file: str) -> list[str]:
    """Return the files of the pack that the import statements of one file run."""
    return sorted({run for module in _read_mentions(pack, file).imports for run in _files_run_by(pack, module)})


def _files_opened(pack: skillpin.Pack, names: set[str], strings: set[str]) -> dict[str, bool]:
    """Return the files that code may read or run without importing them. Those that a string names are True."""
    if not names & (_RUNS_MODULES | _FINDS_FILES):
        return {}
    named = {posixpath.basename(string) for string in strings}
    may_run_any = bool(names & _RUNS_MODULES) or any(name.endswith(".py") for name in named)
    files = [file for file in pack.files if may_run_any or not file.endswith(".py")]
    return {file: posixpath.basename(file) in named for file in files}


def _files_run_by(pack: skillpin.Pack, module: str) -> Iterator[str]:
    """Yield the files that importing a module runs: its own, and those of the packages above it."""
    parts = module.split("/")
    for depth in range(len(parts) + 1):
        path = "/".join(parts[:depth])
        for file in (posixpath.join(path, "__init__.py"), f"{path}.py"):
            if file in pack.files:
                yield file
        if pack.is_compiled:
            yield from (file for file in pack.files if _is_extension_module(file, path))


def _is_extension_module(file: str, path: str) -> bool:
    """Return whether `file` is the compiled module or package at `path`, such as `_speed.abi3.so` for `_speed`."""
    stems = (f"{path}.", posixpath.join(path, "__init__."))
    return file.startswith(stems) and file.endswith(_EXTENSION_SUFFIXES)


def _read_mentions(pack: skillpin.Pack, file: str) -> _Mentions:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(pack.read(file))
    except (SyntaxError, ValueError, RecursionError):  # It is compiled, or for a newer Python, and may do anything.
        return _Mentions(names=set(_RUNS_MODULES))
    mentions = _Mentions()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for module in _modules_named_by(node):
                mentions.names |= {module, *module.split(".")}
                mentions.imports.update(_paths_of(pack, file, module, getattr(node, "level", 0)))
        elif isinstance(node, ast.Name):
            mentions.names.add(node.id)
        elif isinstance(node, ast.Attribute):
            mentions.names |= {node.attr, f"{getattr(node.value, 'id', '')}.{node.attr}"}
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            mentions.strings.add(node.value)
    mentions.names |= mentions.strings & {"__file__", "__path__"}  # As in globals()["__file__"].
    return mentions


def _modules_named_by(node: ast.Import | ast.ImportFrom) -> list[str]:
    """Return the dotted names in an import statement. In `from a import b`, `a.b` may be a module too."""
    if isinstance(node, ast.ImportFrom) and node.module:
        return [f"{node.module}.{imported.name}" for imported in node.names]
    return [imported.name for imported in node.names]


def _paths_of(pack: skillpin.Pack, file: str, module: str, level: int) -> Iterator[str]:
    """Yield the paths in the pack that an import in `file` may mean. `level` counts its leading dots."""
    package = pack.source.package
    if level:
        path = "/".join([*file.split("/")[:-level], *module.split(".")])
    elif package and f"{module}.".startswith(f"{package}."):
        path = module.removeprefix(package).lstrip(".").replace(".", "/")
    elif package and package.startswith(f"{module}."):  # `import acme`, and then `acme.text.anything`.
        path = "*"
    elif module.partition(".")[0] in sys.stdlib_module_names:
        return
    else:
        path = module.replace(".", "/")
    if path.endswith("*"):  # A package's `__all__` may name any module below it.
        folder = path.removesuffix("*")
        for name in pack.files:
            if name.startswith(folder) and name.endswith(".py"):
                yield name.removesuffix(".py")
    yield path
