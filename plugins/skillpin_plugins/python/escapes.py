"""Reports escapes: the ways by which a pin reaches code outside its snapshot. docs/versions.md lists them."""

import inspect
import re
import sys
from collections.abc import Awaitable, Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple

import skillpin
from skillpin_plugins.python.importer import Generation
from skillpin_plugins.python.installed import InstalledDistribution, installed_packs, pack_containing
from skillpin_plugins.python.references import Reference
from skillpin_plugins.python.rewriting import is_within
from skillpin_plugins.python.sources import Sources, fault_in

__tracebackhide__ = True

Call = Callable[[dict[str, Any], skillpin.Attempt], Any]

_CODE = "unpinned-import"
_IMPORT_IT = "Keep the code in the pack, and use an import statement."
_MOVE_IT = "Move it into the pack, or into a library of its own. To run the locked release, install it."
ONE_FILE_REMEDY = (
    "A one-file pack holds only that file. Move both into a folder with a pack.yaml, and write `from . import NAME`."
)


def is_neighbour(pack: skillpin.Pack, module: str) -> bool:
    """Return whether a module lies beside a one-file pack of the project, which makes it no part of that pack."""
    source = pack.source
    if not source.module or source.distribution or source.origin != "working":
        return False
    path = source.folder / module.partition(".")[0]
    return path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()


class _Escape(NamedTuple):
    """Why a reference is an escape, and what to do about it."""

    message: str
    hint: str


class Escapes:
    """Finds the escapes of one snapshot.

    Several methods take `with_distribution`: whether to count the rest of the pack's own distribution as unpinned.
    """

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._pack = sources.pack
        self._source = sources.pack.source
        self._installed = InstalledDistribution(sources.pack, sources.package)
        self._module_escape = cache(self._find_module_escape)

    def in_pack(self) -> list[skillpin.Fault]:
        """Return a warning for every escape of the pack, for `check`."""
        return self._faults(self.sources.files.values(), with_distribution=True)

    def from_file(self, file: str) -> list[skillpin.Fault]:
        """Return a warning for each escape that a skill in this file may take, for its runs."""
        if self._pack.name == "std":
            return []
        return self._faults(self.sources.used_by(file), with_distribution=not self._is_the_installed_release)

    def watch(self, call: Call, generation: Generation) -> Call:
        """Wrap `call`, so that it warns of the escapes that show only when the code runs."""
        if self._pack.name == "std":
            return call

        async def finish(result: Awaitable[Any], attempt: skillpin.Attempt) -> Any:
            try:
                return await result
            finally:
                self.warn(attempt, generation.outside_imports())

        async def call_async(inputs: dict[str, Any], attempt: skillpin.Attempt) -> Any:
            try:
                return await call(inputs, attempt)
            finally:
                if modules := generation.outside_imports():
                    self.warn(attempt, modules)

        def call_plain(inputs: dict[str, Any], attempt: skillpin.Attempt) -> Any:
            try:
                result = call(inputs, attempt)
            except Exception:
                self.warn(attempt, generation.outside_imports())
                raise
            if inspect.isawaitable(result):
                return finish(result, attempt)
            self.warn(attempt, generation.outside_imports())
            return result

        return call_async if inspect.iscoroutinefunction(call) else call_plain

    def warn(self, attempt: skillpin.Attempt, modules: Iterable[str]) -> None:
        """Put a warning on the step for each of the imported `modules` that is not pinned."""
        for module in sorted(modules):
            if module != self._source.package:
                escape = self._module_escape(module, with_distribution=not self._is_the_installed_release)
                if escape:
                    attempt.warn(_CODE, escape.message)
            elif self._source.origin == "locked" and not self._pack.is_compiled:
                message = (
                    f'something in this process imported "{module}" by name, as a library or a pickle does, and '
                    f"got the installed copy. If {attempt.pin} relies on that, it ran code that is not locked"
                )
                attempt.warn(_CODE, message)

    @property
    def _is_the_installed_release(self) -> bool:
        """Whether the rest of the distribution is the one that came with this snapshot.

        A post-release or a local build may change that rest, and leave the pack's digest as it was.
        """
        if self._source.needs is not None and self._source.origin == "locked":  # It has the locked libraries.
            is_release = self._installed.version == self._source.version
        else:
            is_release = self._source.origin == "released"
        return is_release and not re.search(r"post|\+", self._source.version or "")

    @cached_property
    def _installed_packs(self) -> list[str]:
        return installed_packs()

    @cached_property
    def _has_unpinned_libraries(self) -> bool:
        """Whether it bundles shared libraries that an edit or another build may change, with the digest as it was."""
        if self._source.origin == "locked" or self._is_the_installed_release:
            return False
        return any(path.name in (".libs", ".dylibs", ".beside") for path in self._pack.folder.rglob(".*"))

    def _faults(self, files: Iterable[str], *, with_distribution: bool) -> list[skillpin.Fault]:
        faults = []
        for file in files:
            for reference in self.sources[file].references:
                escape = self._find_escape(reference, with_distribution=with_distribution)
                if escape:
                    fault = fault_in(
                        self._pack,
                        file,
                        reference.line,
                        code=_CODE,
                        message=escape.message,
                        hint=escape.hint,
                        severity="warning",
                    )
                    faults.append(fault)
        return list(dict.fromkeys(faults))

    def _find_escape(self, reference: Reference, *, with_distribution: bool) -> _Escape | None:
        kind, name, _ = reference
        if kind == "sys.path":
            message = "what is imported through a changed sys.path is not pinned, and versions share it"
            return _Escape(message, _IMPORT_IT)
        if kind == "path":
            return _Escape(f"a file that is run through {name} is not pinned, nor is what it imports", _IMPORT_IT)
        if kind == "above":
            message = "this path leaves the pack, so what it leads to is not in the snapshot"
            return _Escape(message, "Move that into the pack.")
        if kind == "import" and name.partition(".")[0] in ("ctypes", "cffi") and self._has_unpinned_libraries:
            message = "the pack's bundled shared libraries are no part of its digest, so they can change under a lock"
            return _Escape(message, "Keep them in a folder of the pack whose name does not start with a dot.")
        if kind == "command":
            if not with_distribution or name not in self._installed.scripts:
                return None
            return _Escape(f'the command "{name}" runs the installed copy of the pack, not the pinned one', _IMPORT_IT)
        if kind == "process" and is_within(name, self._source.package):
            if not with_distribution:
                return None
            message = f'in another process "{name}" means the installed copy of the pack, not the pinned one'
            return _Escape(message, "Call it directly, or through `multiprocessing`.")
        if kind == "computed":
            return self._find_computed_escape(name, with_distribution=with_distribution)
        return self._module_escape(name, with_distribution=with_distribution)

    def _find_computed_escape(self, prefix: str, *, with_distribution: bool) -> _Escape | None:
        """Judge the import of a module of whose name only the start is known."""
        if self._source.origin == "locked":
            outside = self._installed.modules_outside_pack(prefix)
            if outside:
                message = f'this name is computed, and may be "{outside[0]}", which lies outside the pack: not pinned'
                return _Escape(message, _MOVE_IT)
        return self._module_escape(prefix.rpartition(".")[0], with_distribution=with_distribution)

    def _find_module_escape(self, module: str, *, with_distribution: bool) -> _Escape | None:
        top = module.partition(".")[0]
        if top in ("", "skillpin") or top in sys.stdlib_module_names or is_within(module, self.sources.package):
            return None
        if is_neighbour(self._pack, module):
            return _Escape(f'"{top}" lies beside the pack, so it is neither pinned nor reloaded', ONE_FILE_REMEDY)
        other_pack = pack_containing(module, self._installed_packs)
        if other_pack:
            message = f'"{other_pack}" is another pack, and an import runs whichever version of it is installed'
            hint = "Use its skill by a pin, or move the shared code to a library that both depend on."
            return _Escape(message, hint)
        if not with_distribution:
            return None
        outside = self._installed.module_containing(module)
        if not outside:
            return None
        message = (
            f'"{outside}" belongs to {self._source.distribution} but lies outside the pack, so it is not pinned: '
            f"the installed {self._installed.version} supplies it"
        )
        return _Escape(message, _MOVE_IT)
