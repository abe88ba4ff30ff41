"""Reports the ways by which a pin reaches code outside its snapshot. docs/versions.md lists them."""

import inspect
import json
import re
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import skillpin
from skillpin_plugins.python.importer import Generation
from skillpin_plugins.python.rewriting import is_within
from skillpin_plugins.python.sources import Reference, Sources, fault_in

__tracebackhide__ = True

Call = Callable[[dict[str, Any], skillpin.Attempt], Any]

_CODE = "unpinned-import"
_IMPORT_IT = "Keep the code in the pack, and use an import statement."
_MOVE_IT = "Move it into the pack, or into a library of its own. To run the locked release, install it."


class Escapes:
    """Judges what the code of one snapshot refers to."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._pack = sources.pack
        self._source = sources.pack.source
        self._module_cause = cache(self._find_module_cause)

    def in_pack(self) -> list[skillpin.Fault]:
        """Every escape of the pack, for `check`."""
        return self._faults(self.sources.files.values(), with_distribution=True)

    def from_file(self, file: str) -> list[skillpin.Fault]:
        """The escapes that a skill in this file may take, for its runs."""
        if self._pack.name == "std":
            return []
        return self._faults(self.sources.used_by(file), with_distribution=not self._is_the_installed_release)

    def watching(self, call: Call, generation: Generation) -> Call:
        """Make `call` warn of the escapes that show only when the code runs."""

        async def finish(result: Awaitable[Any], attempt: skillpin.Attempt) -> Any:
            try:
                return await result
            finally:
                self.warn(attempt, generation.reached())

        async def call_async(inputs: dict[str, Any], attempt: skillpin.Attempt) -> Any:
            return await finish(call(inputs, attempt), attempt)

        def call_plain(inputs: dict[str, Any], attempt: skillpin.Attempt) -> Any:
            try:
                result = call(inputs, attempt)
            except Exception:
                self.warn(attempt, generation.reached())
                raise
            if inspect.isawaitable(result):
                return finish(result, attempt)
            self.warn(attempt, generation.reached())
            return result

        if self._pack.name == "std":
            return call
        return call_async if inspect.iscoroutinefunction(call) else call_plain

    def warn(self, attempt: skillpin.Attempt, reached: Iterable[str]) -> None:
        """Warn on the step of those modules, among the ones `reached`, that are not pinned."""
        for module in sorted(reached):
            if module == self._source.package:
                if self._source.origin == "locked" and not self._pack.is_compiled:
                    message = (
                        f'something in this process imported "{module}" by name, as a library or a pickle does, and '
                        f"got the installed copy. If {attempt.pin} relies on that, it ran code that is not locked"
                    )
                    attempt.warn(_CODE, message)
            elif cause := self._module_cause(module, not self._is_the_installed_release):
                attempt.warn(_CODE, cause[0])

    @property
    def _is_the_installed_release(self) -> bool:
        """Whether the rest of the distribution is the one that came with this snapshot.

        A post-release or a local build may change that rest, and leave the pack's digest as it was.
        """
        return self._source.origin == "released" and not re.search(r"post|\+", self._source.version or "")

    @cached_property
    def _has_loose_libraries(self) -> bool:
        """Whether it bundles shared libraries that an edit or another build may change, with the digest as it was."""
        if self._source.origin == "locked" or self._is_the_installed_release:
            return False
        return any(path.name in (".libs", ".dylibs", ".beside") for path in self._pack.folder.rglob(".*"))

    def _faults(self, files: Iterable[str], with_distribution: bool) -> list[skillpin.Fault]:
        faults = []
        for file in files:
            for each in self.sources[file].references:
                if cause := self._cause(each, with_distribution):
                    faults.append(fault_in(self._pack, file, each.line, _CODE, *cause, severity="warning"))
        return list(dict.fromkeys(faults))

    def _cause(self, reference: Reference, with_distribution: bool) -> tuple[str, str] | None:
        """The message and the hint, if the reference is an escape."""
        way, name = reference.way, reference.name
        if way == "sys.path":
            return "what is imported through a changed sys.path is not pinned, and versions share it", _IMPORT_IT
        if way == "path":
            return f"a file that is run through {name} is not pinned, nor is what it imports", _IMPORT_IT
        if way == "above":
            return "this path leaves the pack, so what it leads to is not in the snapshot", "Move that into the pack."
        if way == "import" and name.partition(".")[0] in ("ctypes", "cffi") and self._has_loose_libraries:
            message = "the pack's bundled shared libraries are no part of its digest, so they can change under a lock"
            return message, "Keep them in a folder of the pack whose name does not start with a dot."
        if way == "command":
            if with_distribution and name in self._scripts:
                return f'the command "{name}" runs the installed copy of the pack, not the pinned one', _IMPORT_IT
            return None
        if way == "process" and is_within(name, self._source.package):
            message = f'in another process "{name}" means the installed copy of the pack, not the pinned one'
            return (message, "Call it directly, or through `multiprocessing`.") if with_distribution else None
        if way == "computed":
            if self._source.origin == "locked" and (outside := self._outside_modules(name)):
                message = f'this name is computed, and may be "{outside[0]}", which lies outside the pack: not pinned'
                return message, _MOVE_IT
            name = name.rpartition(".")[0]
        return self._module_cause(name, with_distribution)

    def _find_module_cause(self, module: str, with_distribution: bool) -> tuple[str, str] | None:
        top = module.partition(".")[0]
        if top in ("", "skillpin", *sys.stdlib_module_names) or is_within(module, self.sources.package):
            return None
        if other := _pack_of(module):
            message = f'"{other}" is another pack, and an import runs whichever version of it is installed'
            return message, "Use its skill by a pin, or move the shared code to a library that both depend on."
        if with_distribution and (outside := self._own_module(module)):
            installed = self._distribution.version if self._distribution else ""
            message = (
                f'"{outside}" belongs to {self._source.distribution} but lies outside the pack, so it is not pinned: '
                f"the installed {installed} supplies it"
            )
            return message, _MOVE_IT
        return None

    def _outside_modules(self, prefix: str) -> list[str]:
        """The modules of the pack's own distribution, outside the pack, whose names start so."""
        matching = (module for module in self._modules if module.startswith(prefix))
        return sorted(module for module in matching if not is_within(module, self.sources.package))

    def _own_module(self, name: str) -> str | None:
        """The module of the pack's own distribution that the dotted `name` is, or lies in."""
        parts = name.split(".")
        for length in range(len(parts), 0, -1):
            if ".".join(parts[:length]) in self._modules:
                return ".".join(parts[:length])
        if not self._project:
            return None
        place = _place_of(parts[0])
        is_own = place and place.is_relative_to(self._project) and "site-packages" not in place.parts
        return parts[0] if is_own else None

    @cached_property
    def _distribution(self) -> Distribution | None:
        """The pack's distribution as it is installed now, where the pack runs."""
        if not self._source.distribution or self._pack.name == "std":
            return None
        path = sys.path
        if self._source.libraries is not None:
            with suppress(skillpin.CheckError):
                python = self._pack.python
                path = [str(site) for site in python.parents[1].glob("[Ll]ib/**/site-packages")] if python else path
        return next(iter(distributions(name=self._source.distribution, path=path)), None)

    @cached_property
    def _modules(self) -> frozenset[str]:
        """The modules and the packages, with or without __init__.py, that the distribution installed."""
        record = self._distribution.read_text("RECORD") if self._distribution else None
        found = set()
        for path in re.findall(r"^([\w/]+)(?:\.[\w-]+)?\.(?:py|so|pyd),", record or "", re.MULTILINE):
            parts = path.removesuffix("/__init__").split("/")
            found.add(".".join(parts))
            parents = (".".join(parts[:length]) for length in range(1, len(parts)))
            found.update(parent for parent in parents if not is_within(self.sources.package, parent))
        return frozenset(found)

    @cached_property
    def _project(self) -> Path | None:
        """The folder of an editable install, whose RECORD lists no modules."""
        text = self._distribution.read_text("direct_url.json") if self._distribution else None
        with suppress(ValueError, KeyError):
            direct = json.loads(text or "{}")
            if direct["dir_info"]["editable"]:
                return Path(unquote(urlsplit(direct["url"]).path)).resolve()
        return None

    @cached_property
    def _scripts(self) -> set[str]:
        points = self._distribution.entry_points if self._distribution else ()
        return {point.name for point in points if point.group in ("console_scripts", "gui_scripts")}


def _place_of(top: str) -> Path | None:
    """The file or the folder of a top-level module."""
    with suppress(ImportError, ValueError):
        spec = find_spec(top)
        for place in [*(spec.submodule_search_locations or ()), spec.origin] if spec else ():
            if place:
                return Path(place).resolve()
    return None


def _pack_of(module: str) -> str | None:
    """The package of the pack that a module belongs to, if it does."""
    top, *rest = module.split(".")
    with suppress(ImportError, ValueError):
        spec = find_spec(top)
        for location in (spec and spec.submodule_search_locations) or ():
            for depth in range(len(rest) + 1):
                if any(Path(location, *rest[:depth], name).is_file() for name in ("pack.yaml", "pack.yml")):
                    return ".".join([top, *rest[:depth]])
    return None
