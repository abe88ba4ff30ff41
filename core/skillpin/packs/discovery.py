"""Finds packs through entry points and in the project's folders, without importing any."""

import base64
import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.metadata import EntryPoint, distributions
from pathlib import Path

from skillpin.errors import CheckError, FaultList
from skillpin.faults import Fault
from skillpin.packs import locating
from skillpin.packs.source import PackSource
from skillpin.yaml.loader import read_yaml, yaml_bytes

PACK_FILES = ("pack.yaml", "pack.yml")
# In a checkout of skillpin, `skill_packs` holds the source of `std`, whose installed copy is the one that runs.
_NOT_SEARCHED = {"__pycache__", "node_modules", "build", "dist", "site-packages", "skillpin.vendor", "skillpin_std"}
_DEEPEST = 4


def entry_points() -> list[EntryPoint]:
    """skillpin's entry points, from the first copy on the path of each distribution."""
    found, seen = [], set()
    for distribution in distributions():
        # The folder's name spares reading each distribution's metadata. pip puts `~` before one that it is removing.
        folder = getattr(distribution, "_path", None)
        name = re.sub(r"[_.]+", "_", folder.stem.partition("-")[0].lower()) if folder else distribution.name
        if not name.startswith("~") and name not in seen:
            seen.add(name)
            with suppress(OSError, ValueError, TypeError):  # Half written, or not ours to complain about.
                if "skillpin." in (distribution.read_text("entry_points.txt") or ""):
                    found += [point for point in distribution.entry_points if point.group.startswith("skillpin.")]
    return found


def installed_libraries() -> dict[str, str]:
    """The version of each distribution on the path, from the names of their folders."""
    found: dict[str, str] = {}
    for entry in sys.path:
        with suppress(OSError):
            for info in (name for name in sorted(os.listdir(entry)) if name.endswith(".dist-info") and name[0] != "~"):
                name, _, version = info.removesuffix(".dist-info").partition("-")
                found.setdefault(name.lower(), version)
    return found


def _metadata(point: EntryPoint, key: str) -> list[str]:
    assert point.dist
    # Parsing the whole as an email would cost a slow import.
    text = point.dist.read_text("METADATA") or point.dist.read_text("PKG-INFO") or ""
    return re.findall(rf"^{key}: *(.*\S)", text.partition("\n\n")[0], re.MULTILINE)


def owner_of(point: EntryPoint) -> tuple[str, str]:
    """The name and the version of the distribution that declares an entry point."""
    return (_metadata(point, "Name") or ["an unknown distribution"])[0], (_metadata(point, "Version") or [""])[0]


def package_of(point: EntryPoint) -> str:
    """The dotted name of the package that an entry point leads to."""
    return point.value.partition(":")[0].strip()


def installed_pack(point: EntryPoint, locations: Iterable[str] | None = None) -> PackSource:
    """Describe the pack of an entry point. `locations` are its package's folders, if this process would miss them."""
    assert point.dist
    distribution, version = owner_of(point)
    package = package_of(point)
    folders = map(Path, locating.package_folders(package) if locations is None else locations)
    folder = next((folder.resolve() for folder in folders if is_pack(folder)), None)
    is_editable = _is_editable(point)
    is_develop = point.dist.read_text("METADATA") is None and folder and not folder.parent.name.endswith("-packages")
    message = f'pack "{point.name}" of {distribution}: its package "{package}" is not there, or has no pack.yaml'
    hint = f"Reinstall or uninstall {distribution}. If you build it, see that the wheel includes its YAML files."
    return PackSource(
        point.name,
        folder or Path(package),
        "working" if (is_editable or is_develop) and point.name != "std" else "released",
        package,
        distribution,
        version,
        record=None if is_editable else _record(point.dist.read_text("RECORD") or "", package.replace(".", "/") + "/"),
        faults=() if folder else (Fault("missing-pack", message, hint),),
        is_direct=bool(point.dist.read_text("direct_url.json")),
        # Without addresses, which may be private, and without extras.
        requires=tuple(
            each.partition("@")[0].strip() for each in _metadata(point, "Requires-Dist") if "extra ==" not in each
        ),
    )


def current_locations(points: Iterable[EntryPoint], python: str | Path = sys.executable) -> dict[str, list[str]]:
    """For each editable pack, where a new process finds its package: this one reads no new .pth file."""
    import subprocess

    editable = [point for point in points if point.group == "skillpin.packs" and _is_editable(point)]
    if not editable:
        return {}
    printed = subprocess.check_output([python, "-P", locating.__file__, *map(package_of, editable)])
    found = json.loads(printed.splitlines()[-1])
    return {point.name: locations for point, locations in zip(editable, found, strict=True) if locations}


def _is_editable(point: EntryPoint) -> bool:
    return bool(point.dist and re.search(r'"editable": *true', point.dist.read_text("direct_url.json") or ""))


def _record(text: str, prefix: str) -> dict[str, str] | None:
    rows = (row for row in csv.reader(text.splitlines()) if len(row) == 3 and row[0].startswith(prefix))
    record = {
        path.removeprefix(prefix): base64.urlsafe_b64decode(hashed.removeprefix("sha256=") + "==").hex()
        for path, hashed, _ in rows
        if hashed.startswith("sha256=")
    }
    return record if record.keys() & PACK_FILES else None


def is_pack(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in PACK_FILES)


def pack_folders(folders: Iterable[Path], depth: int = 0) -> Iterator[Path]:
    """The folders that are packs, and the packs that the others hold."""
    for folder in folders:
        if is_pack(folder):
            yield folder.resolve()
        elif depth < _DEEPEST and not os.path.exists(folder / "pyvenv.cfg"):
            with suppress(OSError):
                children = [Path(entry) for entry in os.scandir(folder) if entry.is_dir()]
                wanted = (child for child in children if child.name[0] != "." and child.name not in _NOT_SEARCHED)
                yield from pack_folders(sorted(wanted), depth + 1)


def folder_pack(folder: Path) -> PackSource:
    """A working pack. One with a broken pack.yaml keeps its name if that shows, so that no other runs in its place."""
    name, path = folder.name, next((folder / file for file in PACK_FILES if (folder / file).is_file()), folder)
    try:
        node = read_yaml(path, FaultList()).get("name")
        name = node.text if node and node.text else name
    except CheckError:
        with suppress(OSError, TypeError):
            name = re.search(rb"\bname: *[\"']?([a-z0-9_-]+)", yaml_bytes(path))[1].decode()  # type: ignore[index]
    return PackSource(name, folder, package=folder.name if _is_own_name(folder) else None)


def _is_own_name(folder: Path) -> bool:
    """Whether `import <folder's name>` means this pack. In a pack called `csv` or `yaml` it means the library."""
    if not folder.name.isidentifier() or folder.name in sys.stdlib_module_names:
        return False
    spec = PathFinder.find_spec(folder.name)
    return not (spec and spec.origin) or is_pack(Path(spec.origin).parent)
