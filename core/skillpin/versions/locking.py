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
from skillpin.packs.store import is_faithful, place_snapshot
from skillpin.versions.report import Report
from skillpin.workspace.workspace import Workspace

VENDOR = "skillpin.vendor"
# So that git neither converts line ends nor leaves out what the project's own rules ignore.
_GIT_FILES = {".gitattributes": "* -text\n", ".gitignore": "!*\n.draft-*\n__pycache__/\n"}


def lock(workspace: Workspace, force: bool, vendor: bool) -> Report:
    with editing(workspace.store.home):
        old = read_lock(workspace.root)
        workspace = workspace.under(old)
        flows, faults = plan_all(workspace, {})
        skills = reached(flows.values())
        faults = [fault for fault in faults if fault.code != "breaking-change"]
        for fault in broken_promises(skills, old):
            hint = f"{fault.hint} Or accept the change with `skillpin lock --force`."
            faults.append(fault.as_warning() if force else replace(fault, hint=hint))
        if has_errors(faults):
            raise CheckError(faults)
        new = Lock().plus(skills, old)
        vendored = _vendor(workspace, new, skills) if vendor else []
        save(workspace, new, skills, {})
    was, now = old.pins, new.pins
    refreshed = [pin for pin in now if pin in was and was[pin] != now[pin]]
    groups = {
        "pins": list(now),
        "added": now.keys() - was.keys(),
        "removed": was.keys() - now.keys(),
        "refreshed": refreshed,
    }
    data = {name: sorted(map(str, pins)) for name, pins in groups.items()}
    return Report({**data, "vendored": vendored}, in_order([*faults, *_on_no_index(workspace, new)]))


def plan_all(
    workspace: Workspace, contents: Mapping[Path, bytes], load: bool = True
) -> tuple[dict[Path, Flow], list[Fault]]:
    """The project's flows that can be read, and all their faults. `contents` stand in for files."""
    flows, faults = {}, []
    for path in dict.fromkeys([*workspace.flows(), *contents]):
        try:
            flows[path] = workspace.flow(path, load=load, content=contents.get(path))
            faults += flows[path].faults
        except CheckError as error:
            faults += error.faults
    return flows, faults


def reached(flows: Iterable[Flow]) -> list[Skill]:
    """One skill for each pin.

    A pin that is used from outside its pack outranks the same pin inside another snapshot.
    """
    every = list(flows)
    inner = {skill.pin: skill for flow in every for skill in flow.skills}
    return list({**inner, **{skill.pin: skill for flow in every for skill in flow.resolved}}.values())


def broken_promises(skills: Iterable[Skill], old: Lock) -> Iterator[Fault]:
    return filter(None, (breaking_change(skill, old.pins[skill.pin]) for skill in skills if skill.pin in old.pins))


def save(workspace: Workspace, new: Lock, skills: Iterable[Skill], flows: Mapping[Path, bytes]) -> None:
    """The snapshots are in the store before the lock names them."""
    for skill in skills:
        _ = skill.pack.folder
    enrol(workspace)
    rewrite(workspace.store.home, {workspace.root / LOCK_FILE: new.text().encode(), **flows})


def enrol(workspace: Workspace) -> None:
    """Projects may share a SKILLPIN_HOME. Each leaves its address there, so that `gc` respects every lock."""
    home = workspace.store.home
    if not home.path.is_relative_to(workspace.root):
        with home.writing():
            (home.path / "projects").mkdir(exist_ok=True)
            (home.path / "projects" / hashlib.sha256(bytes(workspace.root)).hexdigest()[:16]).write_bytes(
                bytes(workspace.root)
            )


def locked_digests(workspace: Workspace) -> set[str]:
    """Of this project and of those that share its store, as their files stand now."""
    others = (Path(file.read_text(errors="surrogateescape")) for file in workspace.store.home.path.glob("projects/*"))
    return {digest for root in (workspace.root, *others) for digest in read_lock(root).snapshots}


def _vendor(workspace: Workspace, new: Lock, skills: Iterable[Skill]) -> list[str]:
    folder, home = workspace.root / VENDOR, workspace.store.home
    wanted = {digest for digest, kept in new.snapshots.items() if kept.origin != "released"}
    packs = {skill.pack.digest: skill.pack for skill in skills if skill.pack.digest in wanted}
    try:
        for digest, pack in packs.items():
            folder.mkdir(exist_ok=True)
            for name, text in _GIT_FILES.items():
                with suppress(FileExistsError), (folder / name).open("x") as file:
                    file.write(text)
            if not is_faithful(folder / digest):
                place_snapshot(take_snapshot(pack.folder), folder / digest, home)
        for entry in folder.glob("*"):
            if entry.name.startswith(".draft-") or (DIGEST.fullmatch(entry.name) and entry.name not in new.snapshots):
                shutil.rmtree(entry)
    except OSError as error:
        hint = "Make room on the disk, or make the folder writable."
        raise CheckError(Fault("unwritable", f"cannot write: {error.strerror}", hint, str(folder))) from None
    return sorted(f"{pack.name} {pack.version}" for pack in packs.values())


def _on_no_index(workspace: Workspace, new: Lock) -> Iterator[Fault]:
    for kept in new.snapshots.values():
        working = [pack for pack in workspace.registry.packs(kept.pack, "working") if pack.digest == kept.digest]
        is_in_project = any(pack.source.folder.is_relative_to(workspace.root) for pack in working)
        if kept.origin != "released" and not is_in_project and not (workspace.root / VENDOR / kept.digest).exists():
            why = (
                "it was installed from a path or a URL"
                if kept.origin == "direct" or working
                else "its working pack has moved on"
            )
            hint = f"Other checkouts need it: run `skillpin lock --vendor` and commit {VENDOR}/."
            yield Fault(
                "on-no-index",
                f'no index has the locked code of pack "{kept.pack}" {kept.version}: {why}',
                hint,
                severity="warning",
            )
