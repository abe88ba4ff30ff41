"""Facts about what is installed around a pack: the rest of its own distribution, and other packs."""

import json
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

import skillpin
from skillpin_plugins.python.rewriting import is_within

# A line of a RECORD file that lists a module. The group is its path without the suffix.
_RECORDED_MODULE = re.compile(r"^([\w/]+)(?:\.[\w-]+)?\.(?:py|so|pyd),", re.MULTILINE)


class InstalledDistribution:
    """A pack's distribution as it is installed now, which may be another version than the snapshot's.

    For a pack that has no distribution, or whose distribution is not installed, everything here is empty.
    """

    def __init__(self, pack: skillpin.Pack, package: str) -> None:
        self._pack = pack
        self._package = package

    @property
    def version(self) -> str:
        """The installed version."""
        return self._distribution.version if self._distribution else ""

    @cached_property
    def scripts(self) -> set[str]:
        """The names of the commands that it installed."""
        if not self._distribution:
            return set()
        points = self._distribution.entry_points
        return {point.name for point in points if point.group in ("console_scripts", "gui_scripts")}

    def modules_outside_pack(self, prefix: str) -> list[str]:
        """Return its modules that lie outside the pack and whose names start with `prefix`."""
        matching = (module for module in self._modules if module.startswith(prefix))
        return sorted(module for module in matching if not is_within(module, self._package))

    def module_containing(self, name: str) -> str | None:
        """Return its module that the dotted `name` is, or lies in."""
        parts = name.split(".")
        for length in range(len(parts), 0, -1):
            module = ".".join(parts[:length])
            if module in self._modules:
                return module
        if not self._editable_folder:
            return None
        location = _location_of(parts[0])
        if location and location.is_relative_to(self._editable_folder) and "site-packages" not in location.parts:
            return parts[0]
        return None

    @cached_property
    def _distribution(self) -> Distribution | None:
        name = self._pack.source.distribution
        if not name or self._pack.name == "std":
            return None
        return next(iter(distributions(name=name, path=self._search_path())), None)

    def _search_path(self) -> list[str]:
        """Return where the pack's code finds its libraries: in its own environment if it is isolated."""
        with suppress(skillpin.CheckError):
            if self._pack.python:
                environment = self._pack.python.parents[1]
                return [str(site) for site in environment.glob("[Ll]ib/**/site-packages")]
        return sys.path

    def _read_metadata(self, file: str) -> str:
        if not self._distribution:
            return ""
        return self._distribution.read_text(file) or ""

    @cached_property
    def _modules(self) -> frozenset[str]:
        """The modules and the packages, with or without __init__.py, that it installed."""
        modules = set()
        for path in _RECORDED_MODULE.findall(self._read_metadata("RECORD")):
            parts = path.removesuffix("/__init__").split("/")
            modules.add(".".join(parts))
            parents = (".".join(parts[:length]) for length in range(1, len(parts)))
            modules.update(parent for parent in parents if not is_within(self._package, parent))
        return frozenset(modules)

    @cached_property
    def _editable_folder(self) -> Path | None:
        """The source folder of an editable install, whose RECORD lists no modules."""
        text = self._read_metadata("direct_url.json")
        with suppress(ValueError, KeyError):
            direct_url = json.loads(text or "{}")
            if direct_url["dir_info"]["editable"]:
                return Path(unquote(urlsplit(direct_url["url"]).path)).resolve()
        return None


def installed_packs() -> list[str]:
    """Return the modules and the packages that the entry points of packs lead to."""
    packages = []
    for distribution in distributions():
        with suppress(OSError, ValueError, TypeError):  # It is half written.
            if "skillpin.packs" in (distribution.read_text("entry_points.txt") or ""):  # Parsing each is slow.
                points = distribution.entry_points.select(group="skillpin.packs")
                packages += [point.value.partition(":")[0].strip() for point in points]
    return packages


def pack_containing(module: str, packages: Iterable[str]) -> str | None:
    """Return the package of the pack that a module belongs to: one of `packages`, or one with a pack.yaml."""
    if package := next((package for package in packages if is_within(module, package)), None):
        return package
    top, *rest = module.split(".")
    with suppress(ImportError, ValueError):
        spec = find_spec(top)
        if not spec:
            return None
        for location in spec.submodule_search_locations or ():
            for depth in range(len(rest) + 1):
                folder = Path(location, *rest[:depth])
                if (folder / "pack.yaml").is_file() or (folder / "pack.yml").is_file():
                    return ".".join([top, *rest[:depth]])
    return None


def _location_of(top: str) -> Path | None:
    """Return the file or the folder of a top-level module."""
    with suppress(ImportError, ValueError):
        spec = find_spec(top)
        if not spec:
            return None
        for location in [*(spec.submodule_search_locations or ()), spec.origin]:
            if location:
                return Path(location).resolve()
    return None
