"""Finds every fault of a project, or of some of its flows and packs, for `check`."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors
from skillpin.flows.cacheable import cache_faults
from skillpin.flows.compiler import Compiler
from skillpin.flows.probing import probe_now
from skillpin.packs.contracts import FIX_HINT
from skillpin.packs.discovery import folder_pack, is_pack, pack_folders
from skillpin.packs.meaning import unused_entries
from skillpin.packs.modules import is_module_pack
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.reader import with_owner
from skillpin.packs.registry import FaultFactory, Registry
from skillpin.pins import Pin, is_version
from skillpin.workspace.declarations import declaration_faults
from skillpin.workspace.providing import provision_faults
from skillpin.workspace.settings import SETTINGS_FILES
from skillpin.workspace.targets import function_target
from skillpin.workspace.workspace import StrPath, Workspace, flow_files

# A key that every flow has, or a NUL byte: in UTF-16 no key can be seen, so such a file may be a flow too.
_SIGN_OF_FLOW = re.compile(rb"""\b(?:steps|uses)["']?\s*:|\0""", re.IGNORECASE)


def faults_without_import(workspace: Workspace) -> Iterator[Fault]:
    """Yield the faults that show without importing a pack."""
    registry = workspace.registry
    yield from (*workspace.plugins.faults, *workspace.settings.faults, *declaration_faults(workspace))
    yield from (fault for name in registry.found.keys() - registry.disabled for fault in registry.name_clashes(name))
    yield from (fault for pack in registry.packs() for fault in pack.faults)
    yield from (fault for skill in registry.skills() for fault in skill.faults)


def check_project(workspace: Workspace) -> Iterator[Fault]:
    """Yield the faults of the settings, of every pack and of every flow."""
    yield from faults_without_import(workspace)
    registry = workspace.registry
    working = [pack for pack in registry.packs() if pack.source.origin == "working"]
    released = [pack for pack in registry.packs() if pack.source.origin != "working"]
    yield from check_packs(registry, working, probes=True)
    yield from check_packs(registry, released, probes=True, may_be_unused=True)
    yield from check_flows(workspace, workspace.flows(), probes=True)
    yield from provision_faults(registry)
    yield from _stale_stubs(workspace)


def _stale_stubs(workspace: Workspace) -> Iterator[Fault]:
    from skillpin.workspace.stubs import staleness

    return staleness(workspace)


def check_path(workspace: Workspace, path: StrPath) -> Iterator[Fault]:
    """Yield the faults of what one argument of `check` stands for."""
    if Path(path).name in SETTINGS_FILES or _real(path) == workspace.root:
        yield from check_project(workspace)
    for folder in contents_of(path)[0]:
        registry = workspace.choosing([folder]).registry  # It need not be one of the project's packs.
        try:
            yield from check_packs(registry, registry.packs(folder_pack(folder).name), probes=True)
        finally:
            for pack in set(registry.loaded()) - set(workspace.registry.loaded()):
                pack.close()
    if _real(path) != workspace.root:
        yield from check_flows(workspace, flows_at(workspace, path), probes=True)


def _real(path: StrPath) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises for a link that leads to itself.


def contents_of(target: StrPath) -> tuple[list[Path], list[StrPath]]:
    """Return the pack folders, and the flow files or the pin, that a command's argument stands for."""
    if function := function_target(target):
        target = function[0]
    whole = _real(target)
    if not os.path.exists(whole):
        return [], [target]
    if around := next((folder for folder in (whole, *whole.parents) if is_pack(folder)), None):
        return [around], []
    if module := _module_pack_at(Path(target)):
        return [module], []
    if whole.name in SETTINGS_FILES:
        return [], []
    folders = list(pack_folders([whole]))
    flows = flow_files(Path(target))
    if not folders and not flows:
        message = "this folder holds no pack and no flow"
        raise CheckError(Fault("nothing-there", message, "Check the path.", str(target)))
    return folders, [*flows]


def flows_at(workspace: Workspace, target: StrPath) -> list[StrPath]:
    """Return the flow files, or the pin, that a command's argument stands for.

    A project, or a folder that holds packs, also has YAML files of other tools, such as mkdocs.yml. Those are left out.
    """
    folders, files = contents_of(target)
    if not folders and _real(target) != workspace.root:
        return files
    of_project = {_real(file) for file in workspace.flows()}
    return [file for file in files if _real(file) in of_project or _may_be_flow(Path(file))]


def _may_be_flow(file: Path) -> bool:
    try:
        return file.suffix == ".py" or bool(_SIGN_OF_FLOW.search(file.read_bytes()))
    except OSError:
        return True  # Reading it as a flow reports the cause.


def _module_pack_at(path: Path) -> Path | None:
    """Return the one-file pack that a path is, or whose contracts it holds."""
    if path.name.endswith(".contracts.json"):
        path = path.with_name(path.name.removesuffix(".contracts.json") + ".py")
    return _real(path.parent) / path.name if is_module_pack(path) else None


class _UnusedSkillCompiler(Compiler):
    """Compiles skills that nothing may use. It is no fault that the project lacks a skill which they need."""

    def resolve(self, text: str, make_fault: FaultFactory, within: Pack | None = None) -> Skill | None:
        """Return None, with no fault, for a pin that is switched off or is in a pack that is missing."""
        pin = Pin.parse(text)
        if pin and is_version(pin.version):
            if self.registry.is_disabled(pin):
                return None
            if within and pin.pack not in (within.name, "std"):
                try:
                    self.registry.resolve(pin, make_fault, [])
                except CheckError:
                    return None
        return super().resolve(text, make_fault, within)


def check_packs(
    registry: Registry,
    packs: Iterable[Pack],
    *,
    probes: bool = False,
    may_be_unused: bool = False,
    passed: Container[Skill] = (),
) -> list[Fault]:
    """Return the faults of these packs. With `probes`, ask their remotes too.

    If they `may_be_unused`, leave out what they need and the project lacks. Whatever uses them reports that.
    The skills that have `passed` are known to have no error, and are loaded only if another one uses them.
    """
    compiler_class = _UnusedSkillCompiler if may_be_unused else Compiler
    compiler = compiler_class(registry, extensions=registry.reader.extensions)
    try:
        for pack in packs:
            compiler.faults += [*pack.faults, *_removed_functions(pack)]
            for skill in pack.skills.values():
                if skill not in passed and not registry.is_disabled(skill.pin):
                    compiler.bind(registry.on_locked_libraries(skill))
            of_kinds = (fault for kind in pack.kinds_in_use() for fault in kind.check(pack))
            compiler.faults += [with_owner(fault, pack.source) for fault in of_kinds]
        compiler.faults += cache_faults(compiler.bound.values())
    except CheckError as too_many:
        return too_many.faults
    faults = _with_stale_as_error(compiler.faults)
    if not probes:
        return [*faults, *(fault for bound in compiler.bound.values() for fault in bound.missing_config)]

    probed = probe_now(compiler.bound.values())
    if may_be_unused:
        probed = [fault for fault in probed if fault.code not in ("unknown-remote", "bad-config")]
    # An error without a place, such as a model that is not configured, is not the pack's. Its flows report it.
    return [*faults, *(fault for fault in probed if fault.file or fault.severity != "error")]


def _removed_functions(pack: Pack) -> Iterator[Fault]:
    """Yield a fault for each entry of a working pack's contracts file whose function has gone."""
    if pack.contracts and pack.source.origin == "working" and not has_errors(pack.faults):
        for key in unused_entries(pack):
            path = pack.source.folder / pack.contracts.file
            yield Fault("stale-contract", f'no function is the skill "{key}" any more', FIX_HINT, str(path))


def _with_stale_as_error(faults: Iterable[Fault]) -> list[Fault]:
    """A run only warns of a stale contract that its function still fits. `check` and a reload refuse it."""
    return [replace(fault, severity="error") if fault.code == "stale-contract" else fault for fault in faults]


def check_flows(workspace: Workspace, targets: Iterable[StrPath], *, probes: bool = False) -> Iterator[Fault]:
    """Yield the faults of these flow files and pins. With `probes`, ask their remotes too."""
    for target in targets:
        try:
            flow = workspace.flow(target)
            yield from _with_stale_as_error(flow.faults)
            if probes:
                yield from probe_now(flow.plan.bound)
        except CheckError as error:
            yield from error.faults
