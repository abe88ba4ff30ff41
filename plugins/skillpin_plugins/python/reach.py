"""Which files of its pack a Python module can reach, judged from the source alone."""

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
# With these it can run a module that no import statement names.
_RUNS_MODULES = {"import_module", "__import__", "exec", "eval", "runpy", "resolve_name", "spec_from_file_location"}
_RUNS_MODULES |= {"SourceFileLoader", "iter_modules", "walk_packages", "sys.path", "sys.modules", "sys.executable"}
_COMPILED = (".so", ".pyd")


@dataclass
class _Source:
    """What one module says. `imports` are paths in the pack without a suffix, whether or not they exist."""

    imports: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)


def reach(pack: skillpin.Pack, entry: str) -> dict[str, bool]:
    """Follow the imports of the file `entry`, and add the files that those modules may read. See `Kind.reach`."""
    modules: set[str] = set()
    names: set[str] = set()
    texts: set[str] = set()
    pending = list(_files_run_by(pack, entry.removesuffix(".py")))
    while pending:
        if (file := pending.pop()) not in modules:
            modules.add(file)
            source = _read(pack, file)
            names |= source.names
            texts |= source.texts
            pending += [found for module in source.imports for found in _files_run_by(pack, module)]

    reached: dict[str, bool] = {}
    runs_any = bool(names & _RUNS_MODULES)
    if runs_any or names & _FINDS_FILES:
        named = {posixpath.basename(text) for text in texts}
        runs_any = runs_any or any(name.endswith(".py") for name in named)
        for file in pack.files:
            if runs_any or not file.endswith(".py"):
                reached[file] = posixpath.basename(file) in named
    return reached | dict.fromkeys(modules, True)


def _files_run_by(pack: skillpin.Pack, module: str) -> Iterator[str]:
    """Give the files that importing a module runs: its own, and those of the packages above it."""
    parts = module.split("/")
    for depth in range(len(parts) + 1):
        path = "/".join(parts[:depth])
        candidates = posixpath.join(path, "__init__.py"), f"{path}.py"
        yield from (file for file in candidates if file in pack.files)
    if pack.is_compiled:
        yield from (file for file in pack.files if file.startswith(f"{module}.") and file.endswith(_COMPILED))


def _read(pack: skillpin.Pack, file: str) -> _Source:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(pack.read(file))
    except (SyntaxError, ValueError, RecursionError):  # Compiled, or for a newer Python: it may do anything.
        return _Source(names=set(_RUNS_MODULES))
    source = _Source()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for module in _modules_named_by(node):
                source.names |= {module, *module.split(".")}
                source.imports.update(_paths_of(pack, file, module, getattr(node, "level", 0)))
        elif isinstance(node, ast.Name):
            source.names.add(node.id)
        elif isinstance(node, ast.Attribute):
            source.names |= {node.attr, f"{getattr(node.value, 'id', '')}.{node.attr}"}
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            source.texts.add(node.value)
    source.names |= source.texts & {"__file__", "__path__"}  # As in globals()["__file__"].
    return source


def _modules_named_by(node: ast.Import | ast.ImportFrom) -> list[str]:
    """In `from a import b`, `b` may be a module too."""
    base = f"{node.module}." if isinstance(node, ast.ImportFrom) and node.module else ""
    return [base + alias.name for alias in node.names]


def _paths_of(pack: skillpin.Pack, file: str, module: str, level: int) -> Iterator[str]:
    """Give the paths in the pack that an import in `file` may mean. `level` counts its leading dots."""
    own = pack.source.package
    if level:
        path = "/".join([*file.split("/")[:-level], *module.split(".")])
    elif own and f"{module}.".startswith(f"{own}."):
        path = module.removeprefix(own).lstrip(".").replace(".", "/")
    elif own and own.startswith(f"{module}."):  # `import acme`, and then `acme.text.anything`.
        path = "*"
    elif module.partition(".")[0] in sys.stdlib_module_names:
        return
    else:
        path = module.replace(".", "/")
    if path.endswith("*"):  # A package's `__all__` may name any module below it.
        folder = path.removesuffix("*")
        yield from (name.removesuffix(".py") for name in pack.files if name.startswith(folder) and name.endswith(".py"))
    yield path
