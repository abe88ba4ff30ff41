"""`lock`: writes down the code that every pin of the project's flows runs."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skillpin.disk.atomic_write import editing, rewrite
from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors, in_order
from skillpin.flows.flow import Flow
from skillpin.packs.lock import LOCK_FILE, Lock, read_lock
from skillpin.packs.pack import Skill
from skillpin.packs.registry import breaking_change
from skillpin.packs.snapshot import DIGEST, take_snapshot
from skillpin.packs.store import is_intact, place_snapshot
from skillpin.pins import Pin
from skillpin.versions.library_locking import describe_moves, moves_of, tolerating_drift, with_libraries
from skillpin.versions.report import Report
from skillpin.workspace.workspace import Workspace

VENDOR = "skillpin.vendor"
# So that git neither converts line ends nor leaves out what the project's own rules ignore.
_GIT_FILES = {".gitattributes": "* -text\n", ".gitignore": "!*\n.draft-*\n__pycache__/\n"}


def lock(workspace: Workspace, force: bool, vendor: bool) -> Report:
    """Lock every pin of the project's flows.

    `force` accepts a breaking change under a locked version. `vendor` copies in the code that no index has.
    """
    with editing(workspace.store.state_folder):
        old = read_lock(workspace.root)
        # Without their old entries, working packs are checked with the libraries that they are about to get.
        workspace = tolerating_drift(workspace.under(old.without(_working_pins(workspace, old))))
        flows, faults = compile_flows(workspace, {})
        skills = skills_reached(flows.values())
        faults = [fault for fault in faults if fault.code != "breaking-change"]
        for fault in breaking_changes(skills, old):
            hint = f"{fault.hint} Or accept the change with `skillpin lock --force`."
            faults.append(fault.as_warning() if force else replace(fault, hint=hint))
        if has_errors(faults):
            raise CheckError(faults)
        kept = {skill.pack.digest for skill in skills if skill.pack.source.origin != "working"}
        new = with_libraries(Lock().plus(skills, old), old, skills, kept)
        vendored = _vendor(workspace, new, skills) if vendor else []
        save(workspace, new, skills, {})
    was, now = old.pins, new.pins
    refreshed = [pin for pin in now if pin in was and (was[pin] != now[pin] or moves_of(pin, old, new))]
    groups = {
        "pins": list(now),
        "added": now.keys() - was.keys(),
        "removed": was.keys() - now.keys(),
        "refreshed": refreshed,
    }
    data = {name: sorted(map(str, pins)) for name, pins in groups.items()}
    more = {"vendored": vendored, "libraries": describe_moves(old, new)}
    return Report({**data, **more}, in_order([*faults, *_warn_of_unpublished(workspace, new)]))


def _working_pins(workspace: Workspace, locked: Lock) -> Iterator[Pin]:
    """Yield the locked pins that a working pack offers."""
    for pin in locked.pins:
        if any(pin in pack.skills for pack in workspace.registry.packs(pin.pack, "working")):
            yield pin


def compile_flows(
    workspace: Workspace, contents: Mapping[Path, bytes], *, load: bool = True, also: Iterable[Path] = ()
) -> tuple[dict[Path, Flow], list[Fault]]:
    """Return those of the project's flows, and `also` these, that can be read, and all their faults.

    `contents` stand in for files.
    """
    flows, faults = {}, []
    for path in dict.fromkeys([*workspace.flows(), *also]):
        try:
            flows[path] = workspace.edited_flow(path, contents, load=load)
            faults += flows[path].faults
        except CheckError as error:
            faults += error.faults
    return flows, faults


def skills_reached(flows: Iterable[Flow]) -> list[Skill]:
    """Return one skill for each pin that these flows reach.

    A pin that is used from outside its pack outranks the same pin inside another snapshot.
    """
    every = list(flows)
    skills = {skill.pin: skill for flow in every for skill in flow.skills}
    skills |= {skill.pin: skill for flow in every for skill in flow.resolved}
    return list(skills.values())


def breaking_changes(skills: Iterable[Skill], old: Lock) -> Iterator[Fault]:
    """Yield a fault for each skill whose contract breaks, or may break, the one that is locked for its version."""
    for skill in skills:
        if skill.pin in old.pins and (fault := breaking_change(skill, old.pins[skill.pin])):
            yield fault


def save(workspace: Workspace, new: Lock, skills: Iterable[Skill], flows: Mapping[Path, bytes]) -> None:
    """Write the lock and these flow files together. The snapshots are in the store before the lock names them."""
    for skill in skills:
        skill.pack.store_snapshot()
    workspace.store.ship(new.snapshots)
    register_project(workspace)
    rewrite(workspace.store.state_folder, {workspace.root / LOCK_FILE: new.text().encode(), **flows})


def register_project(workspace: Workspace) -> None:
    """Leave the project's path in a state folder that others may share, so that their `gc` respects its lock."""
    state = workspace.store.state_folder
    if state.path.is_relative_to(workspace.root):
        return
    root = bytes(workspace.root)
    folder = state.path / "projects"
    with state.writing():
        folder.mkdir(exist_ok=True)
        (folder / hashlib.sha256(root).hexdigest()[:16]).write_bytes(root)


def locked_digests(workspace: Workspace) -> set[str]:
    """Return the digests that this project locks, and those of the projects that share its store."""
    others = (
        Path(file.read_text(errors="surrogateescape")) for file in workspace.store.state_folder.path.glob("projects/*")
    )
    return {digest for root in (workspace.root, *others) for digest in read_lock(root).snapshots}


def _vendor(workspace: Workspace, new: Lock, skills: Iterable[Skill]) -> list[str]:
    """Copy the snapshots that are on no index into the project, and remove stale copies. Return what is vendored."""
    folder = workspace.root / VENDOR
    wanted = {digest for digest, locked in new.snapshots.items() if locked.origin != "released"}
    packs = {skill.pack.digest: skill.pack for skill in skills if skill.pack.digest in wanted}
    try:
        for digest, pack in packs.items():
            folder.mkdir(exist_ok=True)
            for name, text in _GIT_FILES.items():
                with suppress(FileExistsError), (folder / name).open("x") as file:
                    file.write(text)
            if not is_intact(folder / digest):
                place_snapshot(take_snapshot(pack.folder), folder / digest, workspace.store.state_folder)
        for entry in folder.glob("*"):
            if entry.name.startswith(".draft-") or (DIGEST.fullmatch(entry.name) and entry.name not in new.snapshots):
                shutil.rmtree(entry)
    except OSError as error:
        hint = "Make room on the disk, or make the folder writable."
        raise CheckError(Fault("unwritable", f"cannot write: {error.strerror}", hint, str(folder))) from None
    return sorted(f"{pack.name} {pack.version}" for pack in packs.values())


def _warn_of_unpublished(workspace: Workspace, new: Lock) -> Iterator[Fault]:
    """Warn of each locked snapshot that another checkout could not get."""
    for locked in new.snapshots.values():
        working = [pack for pack in workspace.registry.packs(locked.pack, "working") if pack.digest == locked.digest]
        is_in_project = any(pack.source.folder.is_relative_to(workspace.root) for pack in working)
        is_vendored = (workspace.root / VENDOR / locked.digest).exists()
        if locked.origin == "released" or is_in_project or is_vendored:
            continue
        if locked.origin == "direct" or working:
            why = "it was installed from a path or a URL"
        else:
            why = "its working pack has moved on"
        message = f'no index has the locked code of pack "{locked.pack}" {locked.version}: {why}'
        hint = f"Other checkouts need it: run `skillpin lock --vendor` and commit {VENDOR}/."
        yield Fault("on-no-index", message, hint, severity="warning")
