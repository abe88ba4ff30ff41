"""Which modules of a pack import which, and which of them can be imported later with nothing to show the delay."""

import posixpath
from collections.abc import Callable, Iterable

from skillpin.packs.pack import Pack
from skillpin.packs.snapshot import folders_of
from skillpin.reload.top_level import TopLevel, read_top_level

TopLevels = dict[tuple[str, str], TopLevel]  # By a file's path in the pack, and its hash.


class ImportGraph:
    """The modules of one snapshot, each read when it is first reached, unless it is `known` from an earlier one.

    Attributes:
        top_levels: Those of the modules that were reached.
    """

    def __init__(self, pack: Pack, known: TopLevels) -> None:
        self.top_levels: TopLevels = {}
        self._pack = pack
        self._known = known
        self._imports: dict[str, set[str]] = {}
        self._folders = {"", *folders_of(pack.files)}

    def deferrable(self, entries: Iterable[str]) -> dict[str, set[str]]:
        """Return those of the `entries` whose import may wait, each with the files that it can run.

        All of those files only define things, in whichever order they are imported. And no module that does more
        can get hold of one, as it would to register something there.
        """
        files_run = {entry: _reachable([entry, *self._packages_of(entry)], self._imported_by) for entry in entries}
        modules = {file: self._top_level(file) for file in set().union(*files_run.values())}
        foreign_names = {name for module in modules.values() for name in module.foreign_names}
        active = [
            file
            for file, module in modules.items()
            if module.runs_code or module.borrowed_names & foreign_names or self._is_in_cycle(file)
        ]
        exposed = _reachable(active, self._imported_by)
        if any(modules[file].may_patch for file in exposed):
            return {}
        return {entry: files for entry, files in files_run.items() if files.isdisjoint(exposed)}

    def _top_level(self, file: str) -> TopLevel:
        pack = self._pack
        key = file, pack.files[file]
        if key not in self.top_levels:
            self.top_levels[key] = self._known.get(key) or read_top_level(pack.read(file), file, pack.source.package)
        return self.top_levels[key]

    def _is_in_cycle(self, file: str) -> bool:
        return file in _reachable(self._imported_by(file), self._imported_by)

    def _packages_of(self, file: str) -> list[str]:
        """Return the files of the packages that a file is in, which are imported before it."""
        return [module for folder in ("", *folders_of([file])) for module in self._modules_at(folder)]

    def _imported_by(self, file: str) -> set[str]:
        """Return the files that the import statements of one file can run."""
        if file not in self._imports:
            named = {found for path in self._top_level(file).imports for found in self._named_by(path)}
            packages = {package for found in named for package in self._packages_of(found)}
            self._imports[file] = named | packages.difference(self._packages_of(file))
        return self._imports[file]

    def _named_by(self, path: str) -> list[str]:
        """Return the files that an imported name can stand for. A package leads to every module below it."""
        if path in self._folders or path.endswith("*"):
            folder = path.removesuffix("*").removesuffix("/")
            prefix = f"{folder}/" if folder else ""
            below = [file for file in self._pack.files if file.startswith(prefix) and file.endswith(".py")]
            return [*self._modules_at(folder), *below]
        return self._modules_at(path) or self._modules_at(posixpath.dirname(path))

    def _modules_at(self, path: str) -> list[str]:
        candidates = (f"{path}.py", f"{path}/__init__.py") if path else ("__init__.py",)
        return [file for file in candidates if file in self._pack.files]


def _reachable(starts: Iterable[str], neighbours: Callable[[str], set[str]]) -> set[str]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = neighbours(pending.pop()) - found
        found |= fresh
        pending += fresh
    return found
