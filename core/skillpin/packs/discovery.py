"""Finds packs through entry points and in the project's folders, without importing any."""

import base64
import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.machinery import PathFinder
from importlib.metadata import EntryPoint, distributions
from pathlib import Path

from skillpin.errors import CheckError, FaultList
from skillpin.faults import Fault
from skillpin.packs import locating
from skillpin.packs.modules import is_module_pack, module_pack
from skillpin.packs.source import PackSource
from skillpin.yaml.loader import read_yaml, yaml_bytes

PACK_FILES = ("pack.yaml", "pack.yml")
# In a checkout of skillpin, `skill_packs` holds the source of `std`, whose installed copy is the one that runs.
_NOT_SEARCHED = {"__pycache__", "node_modules", "build", "dist", "site-packages", "skillpin.vendor", "skillpin_std"}
_MAX_DEPTH = 4


def entry_points() -> list[EntryPoint]:
    """Return skillpin's entry points, from the first copy on the path of each distribution."""
    found = []
    seen = set()
    for distribution in distributions():
        # The folder's name spares reading each distribution's metadata. pip puts `~` before one that it is removing.
        folder = getattr(distribution, "_path", None)
        name = re.sub(r"[_.]+", "_", folder.stem.partition("-")[0].lower()) if folder else distribution.name
        if not name.startswith("~") and name not in seen:
            seen.add(name)
            if isinstance(folder, Path) and not os.path.exists(f"{folder}/entry_points.txt"):
                continue  # Most have none, and this is quicker than failing to read it.
            with suppress(OSError, ValueError, TypeError):  # Half written, or not ours to complain about.
                if "skillpin." in (distribution.read_text("entry_points.txt") or ""):
                    found += [point for point in distribution.entry_points if point.group.startswith("skillpin.")]
    return found


def _metadata(point: EntryPoint, key: str) -> list[str]:
    """Return the values of one header of a distribution's metadata."""
    assert point.dist
    # Parsing the whole as an email would cost a slow import.
    text = point.dist.read_text("METADATA") or point.dist.read_text("PKG-INFO") or ""
    return re.findall(rf"^{key}: *(.*\S)", text.partition("\n\n")[0], re.MULTILINE)


def owner_of(point: EntryPoint) -> tuple[str, str]:
    """Return the name and the version of the distribution that declares an entry point."""
    names = _metadata(point, "Name") or ["an unknown distribution"]
    versions = _metadata(point, "Version") or [""]
    return names[0], versions[0]


def package_of(point: EntryPoint) -> str:
    """Return the dotted name of the package that an entry point leads to."""
    return point.value.partition(":")[0].strip()


def installed_pack(point: EntryPoint, locations: Iterable[str] | None = None) -> PackSource:
    """Describe the pack of an entry point. `locations` are its package's folders, if this process would miss them."""
    assert point.dist
    distribution, version = owner_of(point)
    package = package_of(point)
    if locations is None:
        locations = locating.package_locations(package)
    found = source_at(point.name, [Path(location) for location in locations], Path(package))
    place = found.path if found.folder.is_absolute() else None

    faults: tuple[Fault, ...] = ()
    if not place:
        message = f'pack "{point.name}" of {distribution}: its package "{package}" is not there, or has no pack.yaml'
        hint = f"Reinstall or uninstall {distribution}. If you build it, see that the wheel includes its YAML files."
        faults = (Fault("missing-pack", message, hint),)

    is_editable = _is_editable(point)
    # `setup.py develop` leaves an .egg-info beside the source, and no METADATA.
    is_develop = point.dist.read_text("METADATA") is None and place and not place.parent.name.endswith("-packages")
    is_working = (is_editable or is_develop) and point.name != "std"
    source = replace(
        found,
        origin="working" if is_working else "released",
        package=package,
        distribution=distribution,
        version=version,
        faults=faults,
        is_direct=bool(point.dist.read_text("direct_url.json")),
        requires=_requirements(point),
    )
    if is_editable:
        return source
    return replace(source, record=_read_record(point.dist.read_text("RECORD") or "", source))


def source_at(name: str, locations: list[Path], default: Path) -> PackSource:
    """Find a pack where its package would be: by its pack.yaml, or else by its decorated functions."""
    for location in locations:
        if is_pack(location):
            return PackSource(name, location.resolve())
    for location in locations:
        if is_module_pack(module := location.with_name(f"{location.name}.py")):
            return PackSource(name, module.parent.resolve(), module=module.name, has_pack_file=False)
        if location.is_dir() and any(map(is_module_pack, location.rglob("*.py"))):
            return PackSource(name, location.resolve(), has_pack_file=False)
    return PackSource(name, default)


def _requirements(point: EntryPoint) -> tuple[str, ...]:
    """Return what a distribution requires: without its extras, and without URLs, which may be private."""
    lines = _metadata(point, "Requires-Dist")
    return tuple(line.partition("@")[0].strip() for line in lines if "extra ==" not in line)


def current_locations(points: Iterable[EntryPoint], python: str | Path = sys.executable) -> dict[str, list[str]]:
    """Return, for each editable pack, where a new process finds its package.

    It takes a new process, since this one does not read a .pth file that was installed after it started.
    """
    import subprocess

    editable = [point for point in points if point.group == "skillpin.packs" and _is_editable(point)]
    if not editable:
        return {}
    printed = subprocess.check_output([python, "-P", locating.__file__, *map(package_of, editable)])
    found = json.loads(printed.splitlines()[-1])
    return {point.name: locations for point, locations in zip(editable, found, strict=True) if locations}


def _is_editable(point: EntryPoint) -> bool:
    return bool(point.dist and re.search(r'"editable": *true', point.dist.read_text("direct_url.json") or ""))


def _read_record(text: str, source: PackSource) -> dict[str, str] | None:
    """Return the SHA-256 of each of the pack's files that a wheel's RECORD lists, if that lists the pack at all."""
    parts = (source.package or "").split(".")
    prefix = "".join(f"{part}/" for part in (parts[:-1] if source.module else parts))
    rows = (row for row in csv.reader(text.splitlines()) if len(row) == 3 and row[0].startswith(prefix))
    record = {
        path.removeprefix(prefix): base64.urlsafe_b64decode(hashed.removeprefix("sha256=") + "==").hex()
        for path, hashed, _ in rows
        if hashed.startswith("sha256=")
    }
    if source.module:
        record = {place.name: record[place.name] for place in source.places if place.name in record}
    return record if record.keys() & PACK_FILES or (record and not source.has_pack_file) else None


def is_pack(folder: Path) -> bool:
    """Return whether the folder holds a pack.yaml."""
    return any(os.path.isfile(folder / name) for name in PACK_FILES)


def pack_folders(folders: Iterable[Path], depth: int = 0) -> Iterator[Path]:
    """Yield those of the paths that are packs, and the packs below the others.

    A Python file is a pack only if it is named, or stands directly in a `skill_packs` or in a named folder that
    is no package.
    """
    for folder in folders:
        if is_pack(folder):
            yield folder.resolve()
        elif is_module_pack(folder):
            yield folder.parent.resolve() / folder.name
        elif depth < _MAX_DEPTH and not os.path.exists(folder / "pyvenv.cfg"):
            with suppress(OSError):
                is_named = depth == 0 and not os.path.exists(folder / "__init__.py")
                holds_modules = is_named or folder.name == "skill_packs"
                children = [
                    Path(entry)
                    for entry in os.scandir(folder)
                    if entry.is_dir() or (holds_modules and entry.name.endswith(".py"))
                ]
                wanted = (child for child in children if child.name[0] != "." and child.name not in _NOT_SEARCHED)
                yield from pack_folders(sorted(wanted), depth + 1)


def packs_in(folder: Path) -> list[PackSource]:
    """Describe the packs in a folder or an unpacked wheel. There, one with no pack.yaml is found by its entry point."""
    sources = {path: folder_pack(path) for path in pack_folders([folder])}
    for distribution in distributions(path=[str(folder)]) if folder.is_dir() else ():
        for point in distribution.entry_points.select(group="skillpin.packs"):
            source = installed_pack(point, [str(folder.joinpath(*package_of(point).split(".")))])
            if not source.has_pack_file:
                sources[source.path] = source
    return list(sources.values())


def folder_pack(folder: Path) -> PackSource:
    """Describe the working pack in a folder, or in one Python file."""
    if folder.is_file():
        return module_pack(folder)
    package = folder.name if _is_own_name(folder) else None
    return PackSource(_declared_name(folder) or folder.name, folder, package=package)


def _declared_name(folder: Path) -> str | None:
    """Return the name in a folder's pack.yaml, even if that is broken, so that no other pack runs in its place."""
    path = next((folder / file for file in PACK_FILES if (folder / file).is_file()), folder)
    try:
        node = read_yaml(path, FaultList()).get("name")
        return node.text if node else None
    except CheckError:
        with suppress(OSError):
            if found := re.search(rb"\bname: *[\"']?([a-z0-9_-]+)", yaml_bytes(path)):
                return found[1].decode()
        return None


def _is_own_name(folder: Path) -> bool:
    """Return whether `import <folder's name>` means this pack. In a pack called `csv` it means the library."""
    if not folder.name.isidentifier() or folder.name in sys.stdlib_module_names:
        return False
    spec = PathFinder.find_spec(folder.name)
    return not (spec and spec.origin) or is_pack(Path(spec.origin).parent)
