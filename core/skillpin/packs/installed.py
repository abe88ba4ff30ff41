"""The distributions that are installed in this process's environment.

Their versions come from the names of folders, which is cheap enough for every run. Metadata is read only on demand.
"""

import json
import os
import re
import sys
import threading
import time
from collections import ChainMap
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PathDistribution
from importlib.util import find_spec
from pathlib import Path

from skillpin.packs.locating import package_folders

_METADATA_FOLDER = re.compile(r"(\w[^-]*)-([^-]+)(?:-py.*)?\.(?:dist|egg)-info")
# A line of a RECORD file that lists a module. The group is its path without the suffix.
_RECORDED_MODULE = re.compile(r"^([\w/]+)(?:\.[\w-]+)?\.(?:py|so|pyd),", re.MULTILINE)
_CLOCK_TICK = 0.05  # Seconds. A folder that changed this recently may change again without getting another time.

_Folders = dict[str, tuple[str, str]]  # The version and the metadata folder of each distribution.


def normalise(name: str) -> str:
    """Return the one spelling of a distribution's name."""
    return re.sub(r"[-_.]+", "-", name).lower()


def public(version: str) -> str:
    """Return a version without its local part, such as `+cpu`, which differs between platforms."""
    return version.partition("+")[0]


class Installed:
    """What is installed at one moment. Names are normalised.

    Attributes:
        versions: The version of each distribution on the disk.
        outdated: For each one that was replaced after this process had imported it, the version that it imported.
    """

    def __init__(self, folders: _Folders) -> None:
        self.folders = folders
        self.versions = {name: version for name, (version, _) in folders.items()}
        self.outdated: dict[str, str] = {}

    @cached_property
    def in_use(self) -> dict[str, str]:
        """What this process runs on. A replaced library may be a mix of two versions, so it equals neither."""
        mixed = {name: f"{old} (until a restart, then {self.versions[name]})" for name, old in self.outdated.items()}
        return self.versions | mixed

    def requirements(self, name: str) -> list[str]:
        """Return what a distribution requires, on any platform and with any extra."""
        if name not in self.folders:
            return []
        if metadata := self._read(name, "METADATA"):  # Parsing it as an email would cost a slow import.
            return re.findall(r"^Requires-Dist: *(.*\S)", metadata.partition("\n\n")[0], re.MULTILINE)
        with suppress(OSError, ValueError):
            return PathDistribution(Path(self.folders[name][1])).requires or []
        return []

    def has_pack(self, name: str) -> bool:
        """Return whether a distribution is installed, and offers a pack."""
        return name in self.folders and "[skillpin.packs]" in self._read(name, "entry_points.txt")

    def modules(self, name: str) -> set[str]:
        """Return the modules that a distribution has installed. For an editable install these are not known."""
        paths = _RECORDED_MODULE.findall(self._read(name, "RECORD"))
        found = {path.removesuffix("/__init__").replace("/", ".") for path in paths}
        return found or set(self._read(name, "top_level.txt").split())

    def providers(self, module: str) -> set[str]:
        """Return the distributions that supply a dotted name. For a namespace package itself, there may be several."""
        parts = module.split(".")
        for length in range(len(parts), 0, -1):
            prefix = ".".join(parts[:length])
            if found := self._editable_providers(prefix) or self._recorded_providers.get(prefix):
                return found
        return set()

    @cached_property
    def _recorded_providers(self) -> dict[str, set[str]]:
        """The distributions that have each module, or anything below it."""
        found: dict[str, set[str]] = {}
        for name in self.folders.keys() - {"skillpin"}:
            for module in self.modules(name):
                while module and name not in found.setdefault(module, set()):
                    found[module].add(name)
                    module = module.rpartition(".")[0]
        return found

    def _editable_providers(self, module: str) -> set[str]:
        """Return the editable installs in whose source folders a module lies."""
        found = set()
        for location in _locations(module) if self._editable_folders else ():
            for folder in (location, *location.parents):
                if folder.name.endswith("-packages"):  # An environment may lie inside a source folder.
                    break
                if folder in self._editable_folders:
                    found.add(self._editable_folders[folder])
                    break
        return found

    @cached_property
    def _editable_folders(self) -> dict[Path, str]:
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        found = {}
        for name in self.folders:
            with suppress(ValueError, KeyError):
                origin = json.loads(self._read(name, "direct_url.json"))
                if origin["dir_info"]["editable"]:
                    found[Path(url2pathname(urlsplit(origin["url"]).path)).resolve()] = name
        return found

    def _read(self, name: str, file: str) -> str:
        try:
            return Path(self.folders[name][1], file).read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""


def _locations(module: str) -> list[Path]:
    """Return the folders or the file of a module, without importing it."""
    places = [place for folder in package_folders(module) for place in (folder, f"{folder}.py")]
    if "." not in module:
        with suppress(ImportError, ValueError):
            spec = find_spec(module)
            places += [spec.origin] if spec and spec.origin else []
    return [Path(place).resolve() for place in places if os.path.exists(place)]


class _Tracker:
    """Lists the folders on the path again when one has changed, and notes what was imported before it was replaced."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._times: list[tuple[str, float]] | None = None
        self._listings: dict[tuple[str, float], _Folders] = {}  # By a folder on the path, and its time.
        self._latest = Installed({})
        self._imported: dict[str, str] = {}  # For each distribution, the version that an import so far has got.

    def current(self) -> Installed:
        """See `installed`."""
        times = _modification_times()
        with self._lock:
            if times != self._times:
                settled = [place for place in times if abs(time.time() - place[1]) >= _CLOCK_TICK]
                listings = {place: self._listings.get(place) or _metadata_folders(place[0]) for place in times}
                self._times = times if settled == times else None
                self._listings = {place: listings[place] for place in settled}
                folders = dict(ChainMap(*listings.values()))  # The first copy on the path counts.
                if folders != self._latest.folders:
                    self._latest = self._with_outdated(Installed(folders))
            return self._latest

    def _with_outdated(self, new: Installed) -> Installed:
        for name, version in new.versions.items():
            earlier = self._imported.get(name, version)
            if earlier != version and any(module in sys.modules for module in new.modules(name)):
                new.outdated[name] = earlier
            else:
                self._imported[name] = version
        return new


def _modification_times() -> list[tuple[str, float]]:
    times = []
    for entry in sys.path:
        try:
            times.append((entry, os.stat(entry).st_mtime))
        except OSError:  # Each run comes by here, and `suppress` costs as much as the call.
            continue
    return times


def _metadata_folders(entry: str) -> _Folders:
    """Return the distributions in one folder of the path."""
    found: _Folders = {}
    with suppress(OSError):
        for folder in sorted(os.listdir(entry)):
            if folder.endswith("-info") and (match := _METADATA_FOLDER.fullmatch(folder)):
                found.setdefault(normalise(match[1]), (match[2], os.path.join(entry, folder)))
    return found


_TRACKER = _Tracker()


def installed() -> Installed:
    """Return what is installed now. It is the same object for as long as nothing is installed or removed."""
    return _TRACKER.current()
