"""`check`: every fault of a project, or of some of its flows and packs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.flows.planner import Planner
from skillpin.packs.discovery import folder_pack, is_pack, pack_folders
from skillpin.packs.pack import Pack
from skillpin.packs.reader import with_owner
from skillpin.packs.registry import Found, Registry
from skillpin.settings import SETTINGS_FILES
from skillpin.workspace import StrPath, Workspace, flow_files


def faults_at_sight(workspace: Workspace) -> Iterator[Fault]:
    """Those that show without importing a pack."""
    registry = workspace.registry
    yield from (*workspace.plugins.faults, *workspace.settings.faults)
    yield from (fault for name in registry.found.keys() - registry.disabled for fault in registry.clashes(name))
    yield from (fault for pack in registry.packs() for fault in pack.faults)
    yield from (fault for skill in registry.skills() for fault in skill.faults)


def check_project(workspace: Workspace) -> Iterator[Fault]:
    yield from faults_at_sight(workspace)
    yield from check_packs(workspace.registry, workspace.registry.packs())
    yield from check_flows(workspace, workspace.flows())


def check_path(workspace: Workspace, path: StrPath) -> Iterator[Fault]:
    if Path(path).name in SETTINGS_FILES or Path(path).resolve() == workspace.root:
        yield from check_project(workspace)
    folders, flows = contents_of(path)
    for folder in folders:
        with alone(workspace, folder) as (within, pack):
            yield from check_packs(within.registry, [pack])
    if Path(path).resolve() != workspace.root:
        yield from check_flows(workspace, flows)


def contents_of(target: StrPath) -> tuple[list[Path], list[StrPath]]:
    """The pack folders, and the flow files or the pin, that a command's argument stands for."""
    whole = Path(target).resolve()
    if not whole.exists():
        return [], [target]
    if around := next((folder for folder in (whole, *whole.parents) if is_pack(folder)), None):
        return [around], []
    if whole.name in SETTINGS_FILES:
        return [], []
    folders, flows = list(pack_folders([whole])), flow_files(Path(target))
    if not folders and not flows:
        raise CheckError(
            Fault("nothing-there", "this folder holds no pack and no flow", "Check the path.", str(target))
        )
    return folders, [*flows]


@contextmanager
def alone(workspace: Workspace, folder: Path) -> Iterator[tuple[Workspace, Pack]]:
    """The pack in a folder, which need not be the project's, as if it were the only one of its name."""
    registry, source = workspace.registry, folder_pack(folder)
    known = [
        found for found in registry.found.get(source.name, ()) if not found.is_remote and found.source.folder == folder
    ]
    found = known[0] if known else Found.at(source, registry.reader)
    try:
        yield replace(workspace, registry=replace(registry, found={**registry.found, source.name: [found]})), found.pack
    finally:
        if not known:
            found.pack.close()


def check_packs(registry: Registry, packs: Iterable[Pack]) -> list[Fault]:
    planner = Planner(registry)
    for pack in packs:
        planner.faults += pack.faults
        for skill in pack.skills.values():
            if not registry.is_disabled(skill.pin):
                planner.bind(skill)
        planner.faults += [with_owner(fault, pack.source) for kind in pack.kinds_in_use() for fault in kind.check(pack)]
    return planner.faults


def check_flows(workspace: Workspace, targets: Iterable[StrPath]) -> Iterator[Fault]:
    for target in targets:
        try:
            yield from workspace.flow(target).faults
        except CheckError as error:
            yield from error.faults
