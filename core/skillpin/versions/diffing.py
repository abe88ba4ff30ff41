"""`diff`: what changed between two skills or two packs, and whether their version numbers say so."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from skillpin import limits
from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors, listed
from skillpin.packs.changes import Change, bump_of, changes, contract_of, is_enough, version_after
from skillpin.packs.discovery import PACK_FILES, folder_pack, pack_folders
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.reader import SKILL_FILES
from skillpin.packs.snapshot import differences
from skillpin.pins import Pin, newest, version_key
from skillpin.versions import implementations
from skillpin.versions.report import Report
from skillpin.workspace.workspace import Workspace


def diff(workspace: Workspace, old: str, new: str) -> Report:
    before, after = _side(workspace, old), _side(workspace, new)
    found = _Findings()
    if isinstance(before, Pack) and isinstance(after, Pack):
        found.compare_packs(before, after)
    else:
        first, second = _skill_of(before, after), _skill_of(after, before)
        found.add(second.pin.name, found.compare_skills(first, second))
    rows = [{"skill": name, "bump": change.bump, "message": change.message} for name, change in found.changes]
    return Report(
        {"bump": bump_of(change for _, change in found.changes), "changes": rows}, list(dict.fromkeys(found.faults))
    )


@dataclass
class _Findings:
    changes: list[tuple[str | None, Change]] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    def add(self, name: str | None, found: list[Change]) -> None:
        self.changes += [(name, change) for change in found if (name, change) not in self.changes]

    def compare_skills(self, old: Skill, new: Skill) -> list[Change]:
        found = changes(contract_of(old), contract_of(new))
        # Words and code may be mended under a skill's old version. The pack's version covers that.
        if old.pin.name == new.pin.name:
            self.enforce(
                old.pin.name, old.pin.version, new.pin.version, [change for change in found if change.bump != "patch"]
            )
        if difference := implementations.compare(old, new):
            subject = f"the code under {new.pin}" if old.pin == new.pin else "the implementation"
            found.append(Change("patch", difference.in_words(subject)))
        if (old.description, old.when) != (new.description, new.when):
            found.append(Change("patch", "its description changed"))
        if new.deprecated and not old.deprecated:
            found.append(Change("patch", f"it is now deprecated: {new.deprecated}"))
        return found

    def compare_packs(self, old: Pack, new: Pack) -> None:
        for pin, skill in old.skills.items():
            later = [each for each in _versions(new, pin) if version_key(each) >= version_key(pin.version)]
            heir = later[0] if later else next(iter(_versions(new, pin)[-1:]), None)
            if heir:
                self.add(pin.name, self.compare_skills(skill, new.skills[Pin(new.name, pin.skill, heir)]))
            else:
                self.add(pin.name, [Change("major", f"version {pin.version} was removed, and no other replaces it")])
        for pin, skill in new.skills.items():
            earlier = [each for each in _versions(old, pin) if version_key(each) <= version_key(pin.version)]
            if not _versions(old, pin):
                self.add(pin.name, [Change("minor", f"it is new, at {pin.version}")])
            elif earlier and earlier[-1] != pin.version:
                found = self.compare_skills(old.skills[Pin(old.name, pin.skill, earlier[-1])], skill)
                is_beside = earlier[-1] in _versions(new, pin)
                self.add(
                    pin.name,
                    [Change("minor", f"version {pin.version} is new, beside {earlier[-1]}")] if is_beside else found,
                )
        edited = [
            name for name in differences(old.files, new.files) if Path(name).name not in (*PACK_FILES, *SKILL_FILES)
        ]
        if not self.changes and (edited or (old.version == new.version and old.digest != new.digest)):
            self.add(
                None,
                [
                    Change(
                        "patch",
                        f"no contract changed, but {listed(edited or differences(old.files, new.files), 5)} did",
                    )
                ],
            )
        if old.name == new.name:
            self.enforce(f'pack "{new.name}"', old.version, new.version, [change for _, change in self.changes])

    def enforce(self, what: str, old: str, new: str, found: list[Change]) -> None:
        sure = bump_of(change for change in found if change.bump != "unknown")
        if not is_enough(old, new, sure):
            message = f"{what} goes from {old} to {new}, which is too small for a {sure} change"
            self.faults.append(Fault("version-too-small", message, f"Use {version_after(old, sure)}."))
        elif bump_of(found) == "unknown" and not is_enough(old, new, "major"):
            message = f"the rules cannot tell whether the change to {what} breaks callers"
            self.faults.append(
                Fault("unknown-change", message, f"If it may, use {version_after(old, 'major')}.", severity="warning")
            )


def _versions(pack: Pack, pin: Pin) -> list[str]:
    return sorted((each.version for each in pack.skills if each.skill == pin.skill), key=version_key)


def _skill_of(side: Skill | Pack, other: Skill | Pack) -> Skill:
    """A pack that is compared with a pin stands for its newest version of that skill."""
    if isinstance(side, Skill):
        return side
    assert isinstance(other, Skill)
    if not (versions := _versions(side, other.pin)):
        raise CheckError(
            Fault("unknown-skill", f'pack "{side.name}" has no skill "{other.pin.skill}"', "Compare two packs instead.")
        )
    return side.skills[Pin(side.name, other.pin.skill, newest(versions))]


def _side(workspace: Workspace, target: str) -> Skill | Pack:
    path = Path(target)
    if not path.exists() and Pin.parse(target):
        side: Skill | Pack = workspace.skill(target)
    else:
        with unpacked(path) as folder:
            folders = list(pack_folders([folder]))
            if len(folders) != 1:
                hint = "Give a pin, a wheel, or the folder of one pack."
                raise CheckError(
                    Fault(
                        "missing-pack", f"there {'are several packs' if folders else 'is no pack'} here", hint, target
                    )
                )
            side = workspace.registry.reader.read(folder_pack(folders[0]))
    faults = list(side.faults) + [
        fault for skill in (side.skills.values() if isinstance(side, Pack) else ()) for fault in skill.faults
    ]
    if has_errors(faults):
        raise CheckError(faults)
    return side


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A wheel's files, or a folder as it is."""
    if not path.is_file():
        yield path
        return
    with TemporaryDirectory(prefix="skillpin-") as folder:
        try:
            with zipfile.ZipFile(path) as wheel:
                if sum(entry.file_size for entry in wheel.infolist()) > 2 * limits.PACK_BYTES:
                    raise CheckError(
                        Fault("limit", "the wheel is too large to hold a pack", "Compare the folders.", str(path))
                    )
                wheel.extractall(folder)
        except (OSError, zipfile.BadZipFile) as error:
            raise CheckError(
                Fault("bad-wheel", f"cannot read it as a wheel: {error}", "Give a .whl file.", str(path))
            ) from None
        yield Path(folder)
