"""`sync`: fills the store with what the lock names. It runs none of that code, and leaves the environment alone."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault, listed
from skillpin.packs.discovery import source_at
from skillpin.packs.drift import drift_of
from skillpin.packs.installers import InstallError, install_commands, run
from skillpin.packs.lock import LOCK_FILE, LockedSnapshot, read_lock, short_hashes
from skillpin.packs.pack import Pack
from skillpin.packs.snapshot import Snapshot, differences, read_source
from skillpin.packs.source import PackSource
from skillpin.packs.store import is_intact
from skillpin.versions.locking import VENDOR, register_project
from skillpin.versions.report import Report
from skillpin.workspace.workspace import Workspace

_FROM_INDEX = "The index's"


def sync(workspace: Workspace, find_links: Sequence[str]) -> Report:
    """Get each locked snapshot that the store lacks, and build the environments of isolated packs."""
    if not (workspace.root / LOCK_FILE).exists():
        raise CheckError(Fault("no-lock", f"the project has no {LOCK_FILE}", "Run `skillpin lock` first."))
    register_project(workspace)
    links = [link if "://" in link else os.path.abspath(link) for link in find_links]
    flags = [f"--find-links={link}" for link in links]
    rows, faults = [], []
    lock = read_lock(workspace.root)
    workspace = workspace.under(lock)
    for locked in lock.snapshots.values():
        row = {"pack": locked.pack, "version": locked.version, "digest": locked.digest, "from": "store"}
        rows.append(row)
        try:
            row["from"] = _store_snapshot(workspace, locked, flags)
            if locked.libraries is not None:
                _build_environment(workspace, workspace.registry.locked_pack(locked, Fault), links)
            elif workspace.registry.library_policy == "isolate" and locked.digest in lock.libraries:
                faults += _build_locked_libraries(workspace, locked, links)
            workspace.store.ship([locked.digest])  # Now with its environment.
        except CheckError as error:
            row["from"] = "missing"
            faults += error.faults
    return Report({"snapshots": rows}, faults)


def _store_snapshot(workspace: Workspace, locked: LockedSnapshot, flags: list[str]) -> str:
    """See that the store has an intact copy of a snapshot, and return where that came from."""
    store = workspace.store
    source = "store"
    is_shipped = store.shipped and is_intact(store.shipped.path / locked.digest)
    if not is_shipped and not is_intact(store.path / locked.digest):
        source, snapshot = obtain(workspace, locked, flags)
        store.put(snapshot)
    store.ship([locked.digest])  # So that a damaged copy there is not read next.
    return source


def _build_environment(workspace: Workspace, pack: Pack, links: Sequence[str]) -> None:
    environments = workspace.store.environments_for(pack.name)
    environments.python(pack.source, pack.digest, is_compiled=pack.is_compiled, find_links=links)


def _build_locked_libraries(workspace: Workspace, locked: LockedSnapshot, links: Sequence[str]) -> list[Fault]:
    """Build the environment that a snapshot needs once its libraries drift. Until they do, a failure is a warning."""
    registry = workspace.registry
    pack, libraries = registry.locked_pack(locked, Fault), registry.lock.libraries[locked.digest]
    try:
        _build_environment(workspace, registry.isolated(pack, libraries), links)
    except CheckError as error:
        if drift_of(pack, libraries):
            raise
        return [fault.as_warning() for fault in error.faults]
    return []


def obtain(workspace: Workspace, locked: LockedSnapshot, flags: list[str]) -> tuple[str, Snapshot]:
    """Get a locked snapshot: from the vendored copy, an installed pack or the index. `flags` go to the installer.

    Returns:
        Where it came from, and the snapshot.

    Raises:
        CheckError: None of them has it. The hint says what was wrong with each.
    """
    reasons: list[str] = []
    vendored = workspace.root / VENDOR / locked.digest
    if vendored.exists() and (
        snapshot := _verified(PackSource(locked.pack, vendored), locked, f"The copy in {VENDOR}", reasons)
    ):
        return "vendor", snapshot
    for lazy in workspace.registry.found.get(locked.pack, ()):
        if lazy.is_remote:
            continue
        with suppress(CheckError):
            source = replace(lazy.source, package=locked.package, distribution=locked.distribution, build=None)
            snapshot = read_source(source)[0]
            if snapshot.digest == locked.digest:
                return "installed", snapshot
    if locked.distribution and locked.package and (snapshot := _download(workspace, locked, flags, reasons)):
        return "index", snapshot
    remedy = "Check your index settings, or name a folder of wheels with --find-links."
    if locked.origin != "released":
        remedy = f"It came from no index. Where it is at hand, run `skillpin lock --vendor` and commit {VENDOR}/."
    name = f'pack "{locked.pack}" {locked.version}'
    if locked.distribution:
        name += f" ({locked.distribution})"
    hint = "\n".join([*dict.fromkeys(reasons), remedy])
    raise CheckError(Fault("sync-failed", f"cannot get the locked code of {name}", hint))


def _download(workspace: Workspace, locked: LockedSnapshot, flags: list[str], reasons: list[str]) -> Snapshot | None:
    """Return the locked release from the index, or add to `reasons` why not."""
    requirement = f"{locked.distribution}=={locked.release}"
    # `==1.0.0` prefers a local build such as 1.0.0+corp.1, which may have other code. `===` rules those out.
    for spelling in (requirement, requirement.replace("==", "===")):
        if snapshot := _download_wheel(workspace, locked, spelling, flags, reasons):
            return snapshot
        if not any(reason.startswith(_FROM_INDEX) for reason in reasons):
            break
    return None


def _download_wheel(
    workspace: Workspace, locked: LockedSnapshot, requirement: str, flags: list[str], reasons: list[str]
) -> Snapshot | None:
    for command in install_commands():
        with tempfile.TemporaryDirectory(dir=workspace.store.state_folder.live) as target:
            try:
                # Wheels only: building an sdist would run its code.
                run(
                    [*command, "--no-deps", "--only-binary=:all:", "--target", target, *flags, "--", requirement],
                    workspace.root,
                )
            except InstallError as error:
                reasons.append(str(error))
                continue
            location = Path(target, *(locked.package or "").split("."))
            source = replace(source_at(locked.pack, [location], location), version=locked.release)
            return _verified(source, locked, f"{_FROM_INDEX} {locked.distribution}=={locked.release}", reasons)
    return None


def _verified(source: PackSource, locked: LockedSnapshot, what: str, reasons: list[str]) -> Snapshot | None:
    """Return the snapshot of a pack if it has the locked digest, or add to `reasons` why not."""
    try:
        snapshot = read_source(replace(source, package=locked.package, distribution=locked.distribution))[0]
    except CheckError as error:
        reasons.append(f"{what} cannot be used: {error.faults[0].message}.")
        return None
    if snapshot.digest == locked.digest:
        return snapshot
    changed = listed(differences(locked.files, short_hashes(snapshot.hashes)), 5)
    reasons.append(f"{what} does not have the locked digest: it differs in {changed}.")
    return None
