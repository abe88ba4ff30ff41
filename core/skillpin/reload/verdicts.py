"""Keeps the check's verdict on the skills that an edit cannot have reached, so that a reload does not import them.

Only a verdict is kept, and never a module. Such a skill is loaded from its own snapshot, and checked, on first use.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors
from skillpin.packs.declared import DeclaredSkill
from skillpin.packs.imports import runs_pack_code
from skillpin.packs.installed import installed
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.registry import Registry
from skillpin.pins import Pin
from skillpin.reload.import_graph import ImportGraph, TopLevels
from skillpin.workspace.checking import check_packs
from skillpin.workspace.workspace import Workspace


class _Entry(NamedTuple):
    """A skill's function, and the path in the pack of its file."""

    file: str
    function: str


@dataclass(frozen=True)
class _Basis:
    """All that the check of a pack's skills depends on.

    Attributes:
        shared: What bears on every skill: the pack's other files, the settings, the lock and the libraries.
        own: For each skill whose import may wait, the hashes of its definition and of the modules that bear on it.
        top_levels: What was read of those modules.
    """

    shared: tuple[object, ...]
    own: dict[Pin, dict[str, str]]
    top_levels: TopLevels


class Verdicts:
    """Checks packs, and remembers on what basis each one passed."""

    def __init__(self) -> None:
        self._passed: WeakKeyDictionary[Pack, _Basis] = WeakKeyDictionary()

    def errors(self, workspace: Workspace, packs: Collection[Pack], serving: Collection[Pack]) -> list[Fault]:
        """Return the errors of `packs`. What passed on the same basis in a `serving` pack is not checked again."""
        bases = {}
        kept: set[Skill] = set()
        for pack in packs:
            earlier = next((other for other in serving if other.source == pack.source and other in self._passed), None)
            bases[pack] = _basis_of(pack, workspace, self._passed[earlier].top_levels if earlier else {})
            if earlier:
                kept.update(self._keep(pack, bases[pack], earlier))

        errors = [fault for fault in check_packs(workspace.registry, packs, passed=kept) if fault.severity == "error"]
        if not errors:
            for pack, basis in bases.items():
                self._remember(pack, basis, kept)
        return errors

    def _keep(self, pack: Pack, basis: _Basis, earlier: Pack) -> list[Skill]:
        """Return the skills whose verdict still holds. The decorated ones get their earlier contracts."""
        before = self._passed[earlier]
        if before.shared != basis.shared or not earlier.files.keys() <= pack.files.keys():
            return []
        skills = [pack.skills[pin] for pin, hashes in basis.own.items() if before.own.get(pin) == hashes]
        for skill in skills:
            twin = earlier.skills[skill.pin]
            if isinstance(skill, DeclaredSkill) and isinstance(twin, DeclaredSkill):
                skill.keep_contract_of(twin)
        return skills

    def _remember(self, pack: Pack, basis: _Basis, kept: Collection[Skill]) -> None:
        """Note that a pack has passed. Config is judged for a pack as a whole, so a skill with needs is left out."""
        for pin in list(basis.own):
            skill = pack.skills[pin]
            if skill not in kept and pack.implementation(skill).needs:
                del basis.own[pin]
        self._passed[pack] = basis


def _basis_of(pack: Pack, workspace: Workspace, known: TopLevels) -> _Basis:
    registry = workspace.registry
    definitions = {skill.file for skill in pack.skills.values()}
    other_files = {
        file: hashed for file, hashed in pack.files.items() if not file.endswith(".py") and file not in definitions
    }
    shared = (other_files, workspace.settings.data, registry.lock, registry.reader.kinds, installed())

    entries = _entries(pack)
    graph = ImportGraph(pack, {entry.file for entry in entries.values()}, known)
    own = {}
    for skill, entry in entries.items():  # In the order of the check.
        if not _is_imported_here(skill, registry):
            continue
        files = graph.deciding_files(entry.file, entry.function)
        if files and _stands_alone(skill, registry):
            own[skill.pin] = {file: pack.files[file] for file in (skill.file, *files)}
        else:
            graph.note_import(entry.file)
    return _Basis(shared, own, graph.top_levels)


def _entries(pack: Pack) -> dict[Skill, _Entry]:
    """Return where each skill's function is, or nothing if the pack's code may be imported in another way."""
    if pack.in_place or pack.is_compiled or pack.source.libraries is not None:
        return {}
    entries = {}
    for skill in filter(runs_pack_code, pack.skills.values()):
        if skill.kind != "python" or not isinstance(skill.spec, str):
            return {}
        path, _, function = skill.spec.rpartition(":")
        try:
            entries[skill] = _Entry(skill.find(path.strip()), function.strip())
        except CheckError:  # The check reports it.
            return {}
    return entries


def _is_imported_here(skill: Skill, registry: Registry) -> bool:
    """Return whether the check of a skill imports it, and does so in this process."""
    if has_errors(skill.known_faults) or skill.isolation or registry.is_disabled(skill.pin):
        return False
    return registry.on_locked_libraries(skill) is skill


def _stands_alone(skill: Skill, registry: Registry) -> bool:
    """Return whether the check of a skill is only that of its own function."""
    uses_others = skill.node.get("requires") or any(check.use for check in skill.checks)
    return not uses_others and not registry.library_drift(skill)
