"""Finds which modules of a pack import which, and whose import can safely be put off until first use."""

import posixpath
from collections.abc import Callable, Iterable

from skillpin.packs.pack import Pack
from skillpin.packs.snapshot import folders_of
from skillpin.reload.top_level import TopLevel, read_top_level

TopLevels = dict[tuple[str, str], TopLevel]  # By a file's path in the pack, and its hash.


class ImportGraph:
    """The modules that the files `entries` can import. One that is `known` from an earlier snapshot is not read again.

    Attributes:
        top_levels: What was read of them.
    """

    def __init__(self, pack: Pack, entries: Iterable[str], known: TopLevels) -> None:
        self.top_levels: TopLevels = {}
        self._pack = pack
        self._known = known
        self._imports: dict[str, set[str]] = {}
        self._folders = {"", *folders_of(pack.files)}
        self._files_run = {entry: _reachable(self._run_for(entry), self._imported_by) for entry in entries}

        modules = {file: self._top_level(file) for file in set().union(*self._files_run.values())}
        foreign_names = {name for module in modules.values() for name in module.foreign_names}
        active = {
            file
            for file, module in modules.items()
            if module.runs_code or module.borrowed_names & foreign_names or self._is_in_cycle(file)
        }
        # Those that run code on import, and those that they can get hold of, as they would to register something.
        self._exposed = _reachable(active, self._imported_by)
        self._may_patch = any(modules[file].may_patch for file in self._exposed)
        stateful = active | {file for file in self._exposed if modules[file].has_containers}
        # For these it matters whether they are imported, and in which order.
        self._unsteady = active | {file for file in modules if self._evaluates(file, stateful)}
        self._awaited = set(self._unsteady)  # Those that the check has not come to yet.

    def note_import(self, entry: str) -> None:
        """Note that the check imports this entry, before those that are asked about from now on."""
        if self._awaited:
            self._awaited -= _reachable(self._run_for(entry), self._surely_imported_by)

    def deciding_files(self, entry: str, function: str) -> set[str] | None:
        """Return the files that decide how a function's check ends, or None if its import must not wait."""
        files = self._files_run[entry]
        if self._may_patch or entry in self._exposed or entry in self._unsteady:
            return None
        if not files.isdisjoint(self._awaited) or not files.isdisjoint(self._pack.calling_files):
            return None
        if files.isdisjoint(self._exposed):
            return files
        return files | self._exposed if function in self._top_level(entry).functions else None

    def _top_level(self, file: str) -> TopLevel:
        pack = self._pack
        key = file, pack.files[file]
        if key not in self.top_levels:
            self.top_levels[key] = self._known.get(key) or read_top_level(pack.read(file), file, pack.source.package)
        return self.top_levels[key]

    def _run_for(self, entry: str) -> set[str]:
        """Return an entry's file, the package that may take its place, and the packages above it."""
        return self._with_packages([entry, *self._module_at(entry.removesuffix(".py"))])

    def _is_in_cycle(self, file: str) -> bool:
        return file in _reachable(self._imported_by(file), self._imported_by)

    def _evaluates(self, file: str, others: set[str]) -> bool:
        """Return whether a module's definitions may depend on what one of the `others` holds."""
        evaluated = (found for path in self._top_level(file).evaluated_imports for found in self._named_by(path))
        return bool(others) and not others.isdisjoint(_reachable(evaluated, self._imported_by))

    def _imported_by(self, file: str) -> set[str]:
        """Return the files that the import statements of one file can run."""
        if file not in self._imports:
            named = {found for path in self._top_level(file).imports for found in self._named_by(path)}
            if named:  # Its own packages have been imported by then.
                named |= self._with_packages(named) - self._with_packages([file])
            self._imports[file] = named
        return self._imports[file]

    def _surely_imported_by(self, file: str) -> set[str]:
        """Return the files that have been imported once this one has."""
        paths = self._top_level(file).sure_imports
        return self._with_packages(found for path in paths for found in self._module_of(path))

    def _with_packages(self, files: Iterable[str]) -> set[str]:
        """Return these files, and those of the packages that they are in."""
        files = set(files)
        return files.union(*(self._module_at(folder) for folder in ("", *folders_of(files))))

    def _named_by(self, path: str) -> list[str]:
        """Return the files that an imported name can stand for. A package leads to every module below it."""
        if path in self._folders or path.endswith("*"):
            folder = path.removesuffix("*").removesuffix("/")
            prefix = f"{folder}/" if folder else ""
            below = [file for file in self._pack.files if file.startswith(prefix) and file.endswith(".py")]
            return [*self._module_at(folder), *below]
        return self._module_of(path)

    def _module_of(self, path: str) -> list[str]:
        """Return the file, if there is one, of the module that a path names or that has the name at its end."""
        return self._module_at(path) or self._module_at(posixpath.dirname(path))

    def _module_at(self, path: str) -> list[str]:
        candidates = (f"{path}/__init__.py", f"{path}.py") if path else ("__init__.py",)
        return [file for file in candidates if file in self._pack.files][:1]


def _reachable(starts: Iterable[str], neighbours: Callable[[str], set[str]]) -> set[str]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = neighbours(pending.pop()) - found
        found |= fresh
        pending += fresh
    return found
