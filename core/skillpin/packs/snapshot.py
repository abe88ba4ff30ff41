"""A pack's files, read once and named by their digest."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillpin import limits
from skillpin.errors import CheckError
from skillpin.faults import Fault, listed
from skillpin.packs.contracts import CONTRACTS_FILE, MARK
from skillpin.packs.modules import pack_file_for
from skillpin.packs.source import PackSource

DIGEST_FORMAT = 1
DIGEST = re.compile(r"v([0-9]{1,9})-[0-9a-f]{64}")
_TEXT = (".py", ".yaml", ".yml", ".md")
# Wheels keep the shared libraries that their own ones link to in these folders, or beside the package in NAME.libs.
# A stored snapshot holds the latter in `.beside`.
_NATIVE_FOLDERS = (".libs", ".dylibs", ".beside")


@dataclass(frozen=True)
class Snapshot:
    """The files of a pack, by relative paths with `/`.

    `contents` holds exactly the bytes that were hashed. `native` holds the bundled shared libraries, which are kept
    with the snapshot but are no part of its digest.
    """

    digest: str
    hashes: dict[str, str]
    contents: dict[str, bytes]
    executables: frozenset[str]
    native: dict[str, bytes] = field(default_factory=dict)


def is_ignored(name: str) -> bool:
    """Return whether a file or a folder of this name is no part of a pack."""
    return name.startswith((".", "#")) or name.endswith(("~", ".pyc", ".swp", ".tmp")) or name == "__pycache__"


def _is_ignored_path(path: str) -> bool:
    return any(map(is_ignored, path.split("/")))


def read_source(source: PackSource) -> tuple[Snapshot, Iterable[Fault]]:
    """Return the snapshot of a pack as it is now, and the faults of building it. May raise `CheckError`."""
    if source.build:
        files, faults = source.build()
        return snapshot_of(files), faults
    if source.module:
        snapshot = take_snapshot(source.folder, source.record, only=[place.name for place in source.places])
    else:
        beside = libraries_beside(source.folder, source.package, source.distribution)
        snapshot = take_snapshot(source.folder, source.record, beside)
    if source.has_pack_file:
        return snapshot, ()
    contents = {**snapshot.contents, "pack.yaml": pack_file_for(source, snapshot.contents)}
    return replace(snapshot_of(contents, snapshot.executables), native=snapshot.native), ()


def take_snapshot(
    folder: Path, record: Mapping[str, str] | None = None, beside: Iterable[Path] = (), only: Sequence[str] = ()
) -> Snapshot:
    """Read a pack. With the installer's `record`, read just those files and refuse any that differs from it.

    `beside` are its folders of shared libraries that lie outside it. With `only`, read just the first of
    those files, and the others if they exist.
    """
    contents = {}
    executables = set()
    mismatched = []
    try:
        files = _list_named(folder, only, record) if only else _list_files(folder, record)
        for name, (path, mode) in files.items():
            with open(path, "rb", buffering=0) as file:
                content = file.read()
            if record and hashlib.sha256(content).hexdigest() != record[name]:
                mismatched.append(name)
            contents[name] = content
            if mode & stat.S_IXUSR:
                executables.add(name)
        native = {} if only else _native_libraries(folder, files, beside)
    except OSError as error:
        hint = "Check that it exists and that you may read it. A link must lead to a file or a folder."
        message = f"cannot read the pack: {error.strerror}"
        raise CheckError(Fault("unreadable-file", message, hint, error.filename)) from None
    mismatched += [name for name in record or () if name not in contents and not _is_ignored_path(name)]
    if mismatched:
        hint = "If pip is still at work, try again. Otherwise reinstall it; to edit a pack, install it with -e."
        raise CheckError(Fault("torn-install", f"not as it was installed: {listed(mismatched, 5)}", hint, str(folder)))
    return replace(snapshot_of(contents, executables), native=native)


def libraries_beside(folder: Path, package: str | None, distribution: str | None) -> list[Path]:
    """Return the pack's NAME.libs folders, which auditwheel and delvewheel put beside its top-level package."""
    if not package or package.count(".") >= len(folder.parents):
        return []
    site = folder.parents[package.count(".")]
    wheel_name = re.sub(r"[-_.]+", "_", distribution or package)
    names = {package.partition(".")[0], distribution or package, wheel_name, wheel_name.lower()}
    return [site / f"{name}.libs" for name in sorted(names) if os.path.isdir(site / f"{name}.libs")]


def _native_libraries(folder: Path, files: Iterable[str], beside: Iterable[Path]) -> dict[str, bytes]:
    """Return the content of each bundled shared library, by its path in the stored snapshot."""
    above = [".", *folders_of(files)]
    inside = (f"{parent}/{name}".removeprefix("./") for parent in above for name in _NATIVE_FOLDERS)
    root = str(folder)
    folders = {name: folder / name for name in inside if os.access(f"{root}/{name}/", os.F_OK)}
    folders |= {f".beside/{path.name}": path for path in beside}
    return {
        f"{prefix}/{name}": Path(path).read_bytes()
        for prefix, library_folder in folders.items()
        for name, path, _ in pack_files(library_folder, is_lenient=True)
    }


def folders_of(files: Iterable[str]) -> set[str]:
    """Return the folders that hold these files, at every depth, as paths in the pack."""
    folders = set()
    for path in files:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def snapshot_of(files: Mapping[str, bytes], executables: Iterable[str] = ()) -> Snapshot:
    """Return the snapshot of these files. Line ends are normalised, so a digest is the same on any system."""
    contents = {
        name: content.replace(b"\r\n", b"\n") if _is_text(name, content) else content
        for name, content in files.items()
        if not _is_ignored_path(name)
    }
    _enforce_limits(len(contents), sum(map(len, contents.values())), None)
    hashes = {name: hashlib.sha256(contents[name]).hexdigest() for name in sorted(contents)}
    listing = "".join(f"{name}\0{hashed}\n" for name, hashed in hashes.items())
    digest = f"v{DIGEST_FORMAT}-{hashlib.sha256(listing.encode(errors='surrogateescape')).hexdigest()}"
    return Snapshot(digest, hashes, contents, frozenset(executables))


def _is_text(name: str, content: bytes) -> bool:
    return name.endswith(_TEXT) or (name.endswith(CONTRACTS_FILE) and MARK in content)


def _list_named(folder: Path, names: Sequence[str], record: Mapping[str, str] | None) -> dict[str, tuple[str, int]]:
    others = (name for name in names[1:] if (folder / name).is_file() and (record is None or name in record))
    statuses = {name: (folder / name).stat() for name in (names[0], *others)}
    _enforce_limits(len(statuses), sum(status.st_size for status in statuses.values()), folder)
    return {name: (str(folder / name), status.st_mode) for name, status in statuses.items()}


def _list_files(folder: Path, record: Mapping[str, str] | None) -> dict[str, tuple[str, int]]:
    """Return the path and the mode of each file, by name. Stop at once if the pack is too large."""
    files, size = {}, 0
    for name, path, status in pack_files(folder):
        if record is None or name in record:
            files[name] = (path, status.st_mode)
            size += status.st_size
        _enforce_limits(len(files), size, folder)
    return files


def _enforce_limits(files: int, size: int, folder: Path | None) -> None:
    if size > limits.PACK_BYTES or files > limits.PACK_FILES:
        message = f"the pack is over {limits.PACK_BYTES // limits.MB} MB or {limits.PACK_FILES:,} files"
        hint = "Move large data and virtual environments out of the folder of pack.yaml."
        raise CheckError(Fault("limit", message, hint, str(folder) if folder else None))


def pack_files(folder: Path, *, is_lenient: bool = False) -> Iterator[tuple[str, str, os.stat_result]]:
    """Yield the name, the path and the status of each file of a pack. A link counts as what it points to.

    If it `is_lenient`, what cannot be reached is left out, and raises nothing.
    """
    tolerance = suppress(OSError, CheckError) if is_lenient else nullcontext()
    # Each folder that is left: its prefix in the pack, its path, and the real paths from the root down to it.
    pending: list[tuple[str, str, tuple[str, ...]]] = [("", str(folder), (os.path.realpath(folder),))]
    while pending:
        prefix, path, above = pending.pop()
        with tolerance, os.scandir(path) as entries:
            for entry in entries:
                if is_ignored(entry.name):
                    continue
                with tolerance:
                    if entry.is_dir():
                        pending.append((f"{prefix}{entry.name}/", entry.path, (*above, _real_folder(entry, above))))
                    elif stat.S_ISREG((status := entry.stat()).st_mode):
                        yield prefix + entry.name, entry.path, status


def _real_folder(entry: os.DirEntry[str], above: tuple[str, ...]) -> str:
    """Return a folder's real path. Raise `CheckError` if it is a link to one of the folders `above` it."""
    if not entry.is_symlink():
        return above[-1] + os.sep + entry.name
    real = os.path.realpath(entry)
    if any(Path(path).is_relative_to(real) for path in above):
        hint = "Remove the link, or point it elsewhere."
        raise CheckError(Fault("link-loop", "this link leads to a folder that holds it", hint, entry.path))
    return real


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Return the files that were changed, added or removed, given each side's hashes."""
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
