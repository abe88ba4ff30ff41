"""`diff`: what changed between two skills or two packs, and whether their version numbers say so."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from skillpin import limits
from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors, listed
from skillpin.packs.changes import (
    Change,
    approval_changes,
    bump_of,
    changes,
    contract_of,
    effect_changes,
    is_enough,
    version_after,
)
from skillpin.packs.config_changes import config_changes, config_names
from skillpin.packs.discovery import PACK_FILES, packs_in
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.reader import SKILL_FILES
from skillpin.packs.snapshot import differences
from skillpin.pins import Pin, newest, version_key
from skillpin.versions import implementations
from skillpin.versions.report import Report
from skillpin.workspace.workspace import StrPath, Workspace


def diff(workspace: Workspace, old: StrPath | Skill, new: StrPath | Skill) -> Report:
    """Compare two skills, pins, pack folders or wheels."""
    with ExitStack() as opened:
        return _compare(_read_side(workspace, old, opened), _read_side(workspace, new, opened))


def _compare(before: Skill | Pack, after: Skill | Pack) -> Report:
    found = _Findings()
    if isinstance(before, Pack) and isinstance(after, Pack):
        found.compare_packs(before, after)
    else:
        old_skill, new_skill = _skill_of(before, after), _skill_of(after, before)
        found.add(new_skill.pin.name, found.compare_skills(old_skill, new_skill))
    rows = [{"skill": name, "bump": change.bump, "message": change.message} for name, change in found.changes]
    bump = bump_of(change for _, change in found.changes)
    return Report({"bump": bump, "changes": rows}, list(dict.fromkeys(found.faults)))


@dataclass
class _Findings:
    """The changes that were found, each with the name of its skill, and the faults of the version numbers."""

    changes: list[tuple[str | None, Change]] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    def add(self, name: str | None, found: list[Change]) -> None:
        """Add changes of the skill with this name, or of the pack as a whole, each once."""
        self.changes += [(name, change) for change in found if (name, change) not in self.changes]

    def compare_skills(self, old: Skill, new: Skill) -> list[Change]:
        """Return the changes between two skills, and check that their versions cover them."""
        found = changes(contract_of(old), contract_of(new))
        found += effect_changes(old.stated_effects, new.stated_effects)
        found += approval_changes(old, new)
        found += config_changes(config_names(old), new)
        # Words and code may be fixed under a skill's old version. The pack's version covers that.
        if old.pin.name == new.pin.name:
            beyond_patch = [change for change in found if change.bump != "patch"]
            self.enforce(old.pin.name, old.pin.version, new.pin.version, beyond_patch)
        if difference := implementations.compare(old, new):
            subject = f"the code under {new.pin}" if old.pin == new.pin else "the implementation"
            found.append(Change("patch", difference.in_words(subject)))
        if (old.description, old.when) != (new.description, new.when):
            found.append(Change("patch", "its description changed"))
        if new.deprecated and not old.deprecated:
            found.append(Change("patch", f"it is now deprecated: {new.deprecated}"))
        return found

    def compare_packs(self, old: Pack, new: Pack) -> None:
        """Add the changes between two packs, and check that their versions cover them."""
        for skill in old.skills.values():
            self.add(skill.pin.name, self._compare_with_successor(skill, new))
        for skill in new.skills.values():
            self.add(skill.pin.name, self._compare_with_predecessor(skill, old))

        changed = differences(old.files, new.files)
        edited = [name for name in changed if Path(name).name not in (*PACK_FILES, *SKILL_FILES)]
        differs_under_same_version = old.version == new.version and old.digest != new.digest
        if not self.changes and (edited or differs_under_same_version):
            self.add(None, [Change("patch", f"no contract changed, but {listed(edited or changed, 5)} did")])
        if old.name == new.name:
            self.enforce(f'pack "{new.name}"', old.version, new.version, [change for _, change in self.changes])

    def _compare_with_successor(self, skill: Skill, new: Pack) -> list[Change]:
        """Compare an old skill with the same version in the new pack, or else the next one, or else the newest."""
        pin = skill.pin
        versions = _versions(new, pin)
        if not versions:
            return [Change("major", f"version {pin.version} was removed, and no other replaces it")]
        later = (version for version in versions if version_key(version) >= version_key(pin.version))
        return self.compare_skills(skill, new.skills[Pin(new.name, pin.skill, next(later, versions[-1]))])

    def _compare_with_predecessor(self, skill: Skill, old: Pack) -> list[Change]:
        """Compare a new version of a skill with the one before it in the old pack."""
        pin = skill.pin
        versions = _versions(old, pin)
        if not versions:
            return [Change("minor", f"it is new, at {pin.version}")]
        earlier = [version for version in versions if version_key(version) <= version_key(pin.version)]
        if not earlier or earlier[-1] == pin.version:
            return []
        found = self.compare_skills(old.skills[Pin(old.name, pin.skill, earlier[-1])], skill)
        if earlier[-1] in _versions(skill.pack, pin):  # The old version is still there, so its users lose nothing.
            return [Change("minor", f"version {pin.version} is new, beside {earlier[-1]}")]
        return found

    def enforce(self, what: str, old: str, new: str, found: list[Change]) -> None:
        """Add a fault if the step from version `old` to `new` is too small for these changes."""
        sure = bump_of(change for change in found if change.bump != "unknown")
        if not is_enough(old, new, sure):
            message = f"{what} goes from {old} to {new}, which is too small for a {sure} change"
            self.faults.append(Fault("version-too-small", message, f"Use {version_after(old, sure)}."))
        elif bump_of(found) == "unknown" and not is_enough(old, new, "major"):
            message = f"the rules cannot tell whether the change to {what} breaks callers"
            hint = f"If it may, use {version_after(old, 'major')}."
            self.faults.append(Fault("unknown-change", message, hint, severity="warning"))


def _versions(pack: Pack, pin: Pin) -> list[str]:
    return sorted((other.version for other in pack.skills if other.skill == pin.skill), key=version_key)


def _skill_of(side: Skill | Pack, other: Skill | Pack) -> Skill:
    """Return the skill that one side stands for. For a pack, that is its newest version of the other side's skill."""
    if isinstance(side, Skill):
        return side
    assert isinstance(other, Skill)
    if not (versions := _versions(side, other.pin)):
        message = f'pack "{side.name}" has no skill "{other.pin.skill}"'
        raise CheckError(Fault("unknown-skill", message, "Compare two packs instead."))
    return side.skills[Pin(side.name, other.pin.skill, newest(versions))]


def _read_side(workspace: Workspace, target: StrPath | Skill, opened: ExitStack) -> Skill | Pack:
    """Return the skill or the pack that an argument names. Raise `CheckError` if it has errors."""
    side: Skill | Pack
    if isinstance(target, Skill):
        side = target
    elif not Path(target).exists() and Pin.parse(os.fspath(target)):
        side = workspace.skill(os.fspath(target))
    else:
        side = _read_pack(workspace, os.fspath(target), opened)
    if isinstance(side, Skill):
        faults = list(side.faults)
    else:
        faults = [*side.faults, *(fault for skill in side.skills.values() for fault in skill.faults)]
    if has_errors(faults):
        raise CheckError(faults)
    return side


def _read_pack(workspace: Workspace, target: str, opened: ExitStack) -> Pack:
    with unpacked(Path(target)) as folder:
        is_wheel = folder != Path(target)
        sources = packs_in(folder)
        if len(sources) != 1:
            message = "there are several packs here" if sources else "there is no pack here"
            raise CheckError(Fault("missing-pack", message, "Give a pin, a wheel, or the folder of one pack.", target))
        pack = workspace.registry.reader.read(sources[0])
    opened.callback(pack.close)
    underived = [str(pin) for pin, skill in pack.skills.items() if skill.needs_import]
    if is_wheel and underived:
        message = f"the wheel holds no contract for {listed(underived, 5)}, and `diff` runs no code from a wheel"
        hint = "Run `skillpin check --fix` before you build it. Or, if you trust it, unzip it and give that folder."
        raise CheckError(Fault("no-contracts", message, hint, target))
    return pack


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Give a folder or a Python file as it is, or a wheel unpacked into a temporary folder."""
    if not path.is_file() or path.suffix == ".py":
        yield path
        return
    with TemporaryDirectory(prefix="skillpin-") as folder:
        try:
            with zipfile.ZipFile(path) as wheel:
                if sum(entry.file_size for entry in wheel.infolist()) > 2 * limits.PACK_BYTES:
                    message = "the wheel is too large to hold a pack"
                    raise CheckError(Fault("limit", message, "Compare the folders.", str(path)))
                wheel.extractall(folder)
        except (OSError, zipfile.BadZipFile) as error:
            message = f"cannot read it as a wheel: {error}"
            raise CheckError(Fault("bad-wheel", message, "Give a .whl file.", str(path))) from None
        yield Path(folder)
