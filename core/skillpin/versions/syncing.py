"""`sync`: fills the store with what the lock names. It runs none of that code, and leaves the environment alone."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault, listed
from skillpin.packs.installers import InstallError, install_commands, run
from skillpin.packs.lock import LOCK_FILE, Kept, read_lock, short_hashes
from skillpin.packs.snapshot import Snapshot, differences, libraries_beside, take_snapshot
from skillpin.packs.store import is_faithful
from skillpin.versions.locking import VENDOR, enrol
from skillpin.versions.report import Report
from skillpin.workspace.workspace import Workspace

_FROM_INDEX = "The index's"


def sync(workspace: Workspace, find_links: Sequence[str]) -> Report:
    if not (workspace.root / LOCK_FILE).exists():
        raise CheckError(Fault("no-lock", f"the project has no {LOCK_FILE}", "Run `skillpin lock` first."))
    enrol(workspace)
    links = [link if "://" in link else os.path.abspath(link) for link in find_links]
    flags = [f"--find-links={link}" for link in links]
    rows, faults = [], []
    for kept in read_lock(workspace.root).snapshots.values():
        row = {"pack": kept.pack, "version": kept.version, "digest": kept.digest, "from": "store"}
        rows.append(row)
        try:
            if not is_faithful(workspace.store.path / kept.digest):
                row["from"], snapshot = obtain(workspace, kept, flags)
                workspace.store.put(snapshot)
            if kept.libraries is not None:
                pack = workspace.registry.kept(kept, Fault)
                environments = workspace.store.environments_for(pack.name)
                environments.python(pack.source, pack.digest, is_compiled=pack.is_compiled, find_links=links)
        except CheckError as error:
            row["from"] = "missing"
            faults += error.faults
    return Report({"snapshots": rows}, faults)


def obtain(workspace: Workspace, kept: Kept, flags: list[str]) -> tuple[str, Snapshot]:
    reasons: list[str] = []
    vendored = workspace.root / VENDOR / kept.digest
    if vendored.exists() and (snapshot := _verified(vendored, kept, f"The copy in {VENDOR}", reasons)):
        return "vendor", snapshot
    for found in workspace.registry.found.get(kept.pack, ()):
        if found.is_remote:
            continue
        with suppress(CheckError):
            beside = libraries_beside(found.source.folder, kept.package, kept.distribution)
            snapshot = take_snapshot(found.source.folder, found.source.record, beside)
            if snapshot.digest == kept.digest:
                return "installed", snapshot
    if kept.distribution and kept.package and (snapshot := _download(workspace, kept, flags, reasons)):
        return "index", snapshot
    remedy = "Check your index settings, or name a folder of wheels with --find-links."
    if kept.origin != "released":
        remedy = f"It came from no index. Where it is at hand, run `skillpin lock --vendor` and commit {VENDOR}/."
    name = f'pack "{kept.pack}" {kept.version}' + (f" ({kept.distribution})" if kept.distribution else "")
    raise CheckError(
        Fault("sync-failed", f"cannot get the locked code of {name}", "\n".join([*dict.fromkeys(reasons), remedy]))
    )


def _download(workspace: Workspace, kept: Kept, flags: list[str], reasons: list[str]) -> Snapshot | None:
    requirement = f"{kept.distribution}=={kept.release}"
    # `==1.0.0` prefers a local build such as 1.0.0+corp.1, which may have other code. `===` rules those out.
    for each in (requirement, requirement.replace("==", "===")):
        if snapshot := _download_wheel(workspace, kept, each, flags, reasons):
            return snapshot
        if not any(reason.startswith(_FROM_INDEX) for reason in reasons):
            break
    return None


def _download_wheel(
    workspace: Workspace, kept: Kept, requirement: str, flags: list[str], reasons: list[str]
) -> Snapshot | None:
    for command in install_commands():
        with tempfile.TemporaryDirectory(dir=workspace.store.home.live) as target:
            try:
                # Wheels only: building an sdist would run its code.
                run(
                    [*command, "--no-deps", "--only-binary=:all:", "--target", target, *flags, "--", requirement],
                    workspace.root,
                )
            except InstallError as error:
                reasons.append(str(error))
                continue
            folder = Path(target, *(kept.package or "").split("."))
            return _verified(folder, kept, f"{_FROM_INDEX} {kept.distribution}=={kept.release}", reasons)
    return None


def _verified(folder: Path, kept: Kept, what: str, reasons: list[str]) -> Snapshot | None:
    try:
        snapshot = take_snapshot(folder, None, libraries_beside(folder, kept.package, kept.distribution))
    except CheckError as error:
        reasons.append(f"{what} cannot be used: {error.faults[0].message}.")
        return None
    if snapshot.digest == kept.digest:
        return snapshot
    changed = listed(differences(kept.files, short_hashes(snapshot.hashes)), 5)
    reasons.append(f"{what} does not have the locked digest: it differs in {changed}.")
    return None
