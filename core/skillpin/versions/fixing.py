"""`check --fix`: writes what the functions say to contracts.json and to the fields of each skill.yaml."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from skillpin.disk.atomic_write import editing, rewrite
from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors
from skillpin.packs.changes import Change, bump_of, version_after
from skillpin.packs.contracts import CONTRACTS_FILE, MARK, write_contracts
from skillpin.packs.declared import DeclaredSkill
from skillpin.packs.discovery import folder_pack
from skillpin.packs.meaning import differences, unused_entries
from skillpin.packs.pack import Pack, Skill
from skillpin.pins import Pin, version_key
from skillpin.records import Json
from skillpin.values import is_same
from skillpin.versions.report import Report
from skillpin.workspace.checking import contents_of
from skillpin.workspace.workspace import StrPath, Workspace
from skillpin.yaml.editing import with_values


def fix(workspace: Workspace, paths: Sequence[StrPath]) -> Report:
    """Fix the packs at these paths, or else every working pack. What has errors is left for `check` to report."""
    places = [place for path in paths for place in contents_of(path)[0]]
    registry = workspace.choosing([*workspace.chosen, *places]).registry  # Its packs are read anew.
    names = {folder_pack(place).name for place in places} if paths else registry.found.keys() - registry.disabled
    packs = [pack for name in sorted(names) for pack in registry.packs(name, "working") if not pack.source.build]
    fixes = _Fixes()
    try:
        for pack in packs:
            fixes.add_contracts(pack)
            for skill in pack.skills.values():
                fixes.add_fields(skill)
        if fixes.files:
            with editing(workspace.store.state_folder):
                rewrite(workspace.store.state_folder, fixes.files)
        for pack in dict.fromkeys(skill.pack for skill in fixes.refreshed):
            fixes.compare_refreshed(pack, registry.reader.read(pack.source))
    finally:
        for pack in packs:
            pack.close()
    bump = bump_of(Change(row["bump"], "") for row in fixes.skills)
    return Report({"files": sorted(map(str, fixes.files)), "bump": bump, "skills": fixes.skills}, fixes.faults)


@dataclass
class _Fixes:
    """What is to be written.

    Attributes:
        files: The new content of each file.
        skills: For each skill whose contract changes: its `pin`, the `changes`, their `bump` and the `version` for it.
        refreshed: The skills whose skill.yaml is among the files.
    """

    files: dict[Path, bytes] = field(default_factory=dict)
    skills: list[Json] = field(default_factory=list)
    refreshed: list[Skill] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    def add_contracts(self, pack: Pack) -> None:
        """Add the pack's contracts file, if its meaning changes."""
        skills = [skill for skill in pack.skills.values() if isinstance(skill, DeclaredSkill)]
        is_damaged = any(fault.code == "bad-contracts" for fault in pack.faults)
        errors = [fault for fault in pack.faults if fault.code != "bad-contracts"]
        errors += [fault for skill in skills for fault in skill.stated.faults]
        if has_errors(errors) or not (skills or pack.contracts or is_damaged):
            return
        try:
            current = {skill: skill.read(skill.derived) for skill in skills}
        except CheckError as error:
            self.faults += error.faults
            return
        if errors := [fault for interface in current.values() for fault in interface.faults]:
            self.faults += errors
            return

        versions = Counter(skill.pin.skill for skill in skills)
        added = _added_versions(pack, skills)
        contracts, rows = {}, []
        for skill, interface in current.items():
            committed = None if skill.pin in added else skill.committed
            found = differences(skill.interface, interface) if committed else []
            is_kept = committed and not found and not skill.interface.faults
            key = skill.pin.skill if versions[skill.pin.skill] == 1 else f"{skill.pin.skill}@{skill.pin.version}"
            contracts[key] = committed if committed and is_kept else skill.derived
            if not is_kept:
                rows.append(_row(skill, found))
        for key in unused_entries(pack):
            rows.append({"pin": f"{pack.name}/{key}", "bump": "major", "version": None, "changes": ["it was removed"]})
        if (rows or is_damaged) and (path := self._contracts_path(pack)):
            self.files[path] = write_contracts(contracts)
            self.skills += rows

    def _contracts_path(self, pack: Pack) -> Path | None:
        """Return where the contracts go, unless a file of the user's own is there."""
        source = pack.source
        path = source.places[-1] if source.module else source.folder / CONTRACTS_FILE
        if path.name in pack.files and MARK not in (content := pack.read(path.name)) and content.strip():
            message = "skillpin did not write this file, so it is left as it is"
            self.faults.append(Fault("cannot-fix", message, "Rename it, and run the command again.", str(path)))
            return None
        return path

    def add_fields(self, skill: Skill) -> None:
        """Add a skill.yaml, if its implementation has other fields."""
        if skill.is_decorated or has_errors(skill.faults) or skill.kind not in skill.pack.kinds:
            return
        with suppress(CheckError):  # It cannot be imported.
            contract = skill.pack.derive(skill)
            sides = {"inputs": contract.inputs, "outputs": contract.outputs} if contract else {}
            values = {side: fields for side, fields in sides.items() if not is_same(skill.option(side, {}), fields)}
            if not values:
                return
            path = skill.pack.source.folder / skill.file
            if content := with_values(path.read_bytes(), path, values):
                self.files[path] = content
                self.refreshed.append(skill)
            else:
                message = "these fields cannot be rewritten in place, since they use an alias or a merge key"
                hint = "Edit them by hand, as the other faults say."
                self.faults.append(skill.fault("cannot-fix", message, hint, at=list(values)[:1], severity="warning"))

    def compare_refreshed(self, old: Pack, new: Pack) -> None:
        """Add the changes to the skill.yaml files of one pack."""
        for skill in self.refreshed:
            if skill.pack is old and skill.pin in new.skills:
                self.skills.append(_row(skill, differences(skill, new.skills[skill.pin])))


def _added_versions(pack: Pack, skills: Sequence[DeclaredSkill]) -> set[Pin]:
    """Return the versions that were added beside an older one, and share the entry that was written for that."""
    by_key: dict[str, list[Pin]] = {}
    for skill in sorted(skills, key=lambda skill: version_key(skill.pin.version)):
        if pack.contracts and (key := pack.contracts.key_of(skill.pin)):
            by_key.setdefault(key, []).append(skill.pin)
    return {pin for pins in by_key.values() for pin in pins[1:]}


def _row(skill: Skill, found: list[Change]) -> Json:
    bump = bump_of(found)
    version = version_after(skill.pin.version, "major" if bump == "unknown" else bump) if found else None
    return {"pin": str(skill.pin), "bump": bump, "version": version, "changes": [change.message for change in found]}
