"""The packs that are available, and the skill that a pin names."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices, has_errors, listed
from skillpin.packs.changes import approval_changes, bump_of, changes, contract_of, effect_changes, version_after
from skillpin.packs.config_changes import config_changes
from skillpin.packs.drift import drift_fault, drift_of, isolated_source
from skillpin.packs.effects import Effects, with_declarations
from skillpin.packs.imports import runs_pack_code
from skillpin.packs.lock import LibraryPolicy, Lock, LockedLibraries, LockedPin, LockedSnapshot, short_hashes
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.reader import PackReader
from skillpin.packs.snapshot import differences, take_snapshot
from skillpin.packs.source import PackSource
from skillpin.pins import Pin, is_version, newest, version_key

# Makes a fault, from its code, message and hint, at the place where a pin was written.
FaultFactory = Callable[[str, str, str], Fault]


class LazyPack:
    """A pack that has been found. It is located and read when it is first needed, and never changes after that.

    Attributes:
        is_remote: It is a release that has to be installed before it can be located.
        loaded: The pack, if it has been read.
    """

    def __init__(
        self, name: str, locate: Callable[[], PackSource], reader: PackReader, *, is_remote: bool = False
    ) -> None:
        self.name = name
        self.is_remote = is_remote
        self.loaded: Pack | None = None
        self._locate = locate
        self._reader = reader
        self._lock = threading.Lock()

    @classmethod
    def at(cls, source: PackSource, reader: PackReader) -> "LazyPack":
        """Return a lazy pack whose place is already known."""
        return cls(source.name, lambda: source, reader)

    @cached_property
    def source(self) -> PackSource:
        """Where the pack is. If it cannot be located, this holds the faults."""
        try:
            return self._locate()
        except CheckError as error:
            return PackSource(self.name, Path(self.name), "released", faults=tuple(error.faults))

    @property
    def pack(self) -> Pack:
        """The pack, which is read now if it has not been."""
        with self._lock:
            self.loaded = self.loaded or self._reader.read(self.source)
            return self.loaded


def distinct(packs: Iterable[LazyPack]) -> list[LazyPack]:
    """Return one pack for each folder. A folder of the project that is also installed editable is found twice."""
    by_folder: dict[object, LazyPack] = {}
    for lazy in packs:
        by_folder.setdefault(lazy if lazy.is_remote else lazy.source.path, lazy)
    return list(by_folder.values())


@dataclass(frozen=True)
class Registry:
    """Resolves pins. It is an immutable value: a reload makes a new one.

    Attributes:
        found: For each name, every pack that goes by it.
        disabled: The packs, skills and pins that are switched off.
        is_strict: Only what the lock names may run, as with `--locked`.
        is_replay: The lock is a run's own, and outranks even working packs.
        stored: A cache of the snapshots that were read from the store.
        declared_effects: `effects:` in skillpin.yaml.
        library_policy: `libraries:` in skillpin.yaml.
        root: The project's folder.
    """

    found: Mapping[str, Sequence[LazyPack]]
    reader: PackReader
    lock: Lock = field(default_factory=Lock)
    disabled: frozenset[str] = frozenset()
    is_strict: bool = False
    is_replay: bool = False
    stored: dict[str, Pack] = field(default_factory=dict)
    declared_effects: Mapping[str, Effects] = field(default_factory=dict)
    library_policy: LibraryPolicy = "warn"
    root: Path | None = None

    def packs(self, name: str | None = None, origin: str | None = None) -> list[Pack]:
        """Return the packs of one name or of every name, the working ones before the released ones."""
        if name is None:
            enabled = sorted(self.found.keys() - self.disabled)
            return [pack for each in enabled if not self._needs_no_install(each) for pack in self.packs(each)]
        found = self.found.get(name, ())
        if origin == "working":  # So that nothing is installed just to learn its origin.
            found = [lazy for lazy in found if not lazy.is_remote]
        chosen = [lazy.pack for lazy in distinct(found) if origin in (None, lazy.source.origin)]
        return sorted(chosen, key=lambda pack: pack.source.origin != "working")

    def _needs_no_install(self, name: str) -> bool:
        """Return whether a pack is an isolated release of which only stored snapshots may run. It needs no index."""
        if not self.is_strict or not all(lazy.is_remote for lazy in self.found.get(name, ())):
            return False
        digests = [locked.digest for locked in self.lock.snapshots.values() if locked.pack == name]
        return bool(digests) and all(map(self.reader.store.find, digests))

    def loaded(self) -> Iterator[Pack]:
        """Yield the packs that have been read so far."""
        yield from (found.loaded for same_name in self.found.values() for found in same_name if found.loaded)
        yield from list(self.stored.values())

    def skills(self) -> list[Skill]:
        """Return the installed, working and locked skills that are not switched off, by name and version."""
        every = [skill for pack in self.packs() for skill in pack.skills.values()]
        for pin, entry in self.lock.pins.items():
            if entry.digest and not self.is_disabled(pin):
                with suppress(CheckError):
                    every.append(self._locked_skill(pin, entry, Fault))
        enabled = (skill for skill in dict.fromkeys(every) if not self.is_disabled(skill.pin))
        return sorted(enabled, key=lambda skill: (skill.pin.name, version_key(skill.pin.version)))

    def is_disabled(self, pin: Pin) -> bool:
        """Return whether `disable:` names the pin, its skill or its pack."""
        return not self.disabled.isdisjoint((pin.pack, pin.name, str(pin)))

    def effects_of(self, skill: Skill) -> Effects:
        """Return the effects of a skill's own code, with what the project declares."""
        return with_declarations(skill.pin, skill.own_effects, skill.stated_effects, self.declared_effects)

    def name_clashes(self, name: str, origin: str | None = None) -> list[Fault]:
        """Return a fault if two working packs, or two released ones, have this name. No second pack may be `std`."""
        if name == "std":
            groups = [self.packs(name)]
        elif origin:
            groups = [self.packs(name, origin)]
        elif self._needs_no_install(name):
            groups = []
        else:
            groups = [self.packs(name, "working"), self.packs(name, "released")]
        faults = []
        for packs in groups:
            if len(packs) > 1:
                message = f'{len(packs)} packs are named "{name}": {" and ".join(str(pack.source) for pack in packs)}'
                faults.append(Fault("duplicate-pack", message, "Rename, remove or uninstall one of them."))
        return faults

    def versions(self, pin: Pin) -> list[str]:
        """Return the available versions of the skill that `pin` names, the oldest first."""
        pins = list(self.lock.pins)
        if not self.is_strict:
            pins += [offered for pack in self.packs(pin.pack) for offered in pack.skills]
        return sorted({other.version for other in pins if other.name == pin.name}, key=version_key)

    def newest(self, pin: Pin) -> Pin:
        """Give a pin that has no version the newest stable one, if there is any. Return any other pin as it is."""
        if pin.version or not (versions := self.versions(pin)):
            return pin
        enabled = [version for version in versions if not self.is_disabled(pin._replace(version=version))]
        return pin._replace(version=newest(enabled or versions))

    def resolve(self, pin: Pin, make_fault: FaultFactory, warnings: list[Fault], within: Pack | None = None) -> Skill:
        """Return the one skill that `pin` names, or raise `CheckError`.

        A working pack comes first, then the lock, and then an installed release. That the lock outranks the release is
        what lets a pin survive an upgrade. A pin that is written `within` its own pack stays in that snapshot.
        """
        if self.is_disabled(pin):
            hint = "Remove it from `disable:` in skillpin.yaml."
            raise CheckError(make_fault("disabled", f"{pin} is switched off", hint))
        if within and within.name == pin.pack:
            if skill := _find_skill([within], pin, make_fault):
                return skill
            raise CheckError(_unknown_pin(pin, list(within.skills), [], make_fault))
        return self.on_locked_libraries(self._choose_skill(pin, make_fault, warnings))

    def library_drift(self, skill: Skill) -> Fault | None:
        """Return a fault if a locked skill would run on other libraries than the lock names."""
        locked = self.lock.libraries_for(skill)
        if not locked or skill.pack.source.libraries is not None or not runs_pack_code(skill):
            return None
        moves = drift_of(skill.pack, locked)
        return drift_fault(skill.pack, moves, is_refused=self._policy(locked) == "refuse") if moves else None

    def on_locked_libraries(self, skill: Skill) -> Skill:
        """Return the skill as it is to run: isolated, if its libraries have drifted and the policy says so."""
        locked = self.lock.libraries_for(skill)
        if not locked or self._policy(locked) != "isolate" or skill.pack.source.libraries is not None:
            return skill
        return self.isolated(skill.pack, locked).skills[skill.pin] if drift_of(skill.pack, locked) else skill

    def isolated(self, pack: Pack, locked: LockedLibraries) -> Pack:
        """Return the same snapshot as a pack whose environment, built on first use, has the locked libraries."""
        source = isolated_source(pack, locked, is_edited=pack.digest not in self.lock.snapshots)
        key = f"{pack.digest} {source.libraries} {source.needs} {source.origin}"
        if key not in self.stored:
            self.stored.setdefault(key, self.reader.parse(source, take_snapshot(pack.folder)))
        return self.stored[key]

    def _policy(self, locked: LockedLibraries) -> LibraryPolicy:
        return locked.policy or self.library_policy

    def _choose_skill(self, pin: Pin, make_fault: FaultFactory, warnings: list[Fault]) -> Skill:
        entry = self.lock.pins.get(pin)
        if self.is_replay and entry and entry.digest:
            return self._locked_skill(pin, entry, make_fault)
        if self.is_strict and not entry:
            hint = f"Run `skillpin lock`, or leave out --locked. Locked versions: {listed(self.versions(pin))}."
            raise CheckError(make_fault("not-locked", f"{pin} is not in skillpin.lock", hint))

        skill = self._offered_skill(pin, "working", make_fault)
        if not skill and entry and entry.digest:
            skill = self._locked_skill(pin, entry, make_fault)
            warnings += self._warn_if_dropped(skill, make_fault)
            return skill
        skill = skill or self._offered_skill(pin, "released", make_fault)
        if not skill:
            raise CheckError(self._unavailable(pin, make_fault))
        if entry:
            warnings += self._compare_with_lock(skill, entry, make_fault)
        return skill

    def _offered_skill(self, pin: Pin, origin: str, make_fault: FaultFactory) -> Skill | None:
        if clashes := self.name_clashes(pin.pack, origin):
            raise CheckError(clashes)
        return _find_skill(self.packs(pin.pack, origin), pin, make_fault)

    def _compare_with_lock(self, skill: Skill, entry: LockedPin, make_fault: FaultFactory) -> list[Fault]:
        """Check a locked pin that a working pack or `std` offers. Return warnings, or raise in strict mode."""
        if self.is_strict and entry.digest and entry.digest != skill.pack.digest:
            changed = listed(differences(self.lock.snapshots[entry.digest].files, short_hashes(skill.pack.files)), 5)
            message = f'pack "{skill.pack.name}" differs from skillpin.lock in {changed}'
            raise CheckError(make_fault("lock-mismatch", message, "Run `skillpin lock` to lock the edit, or undo it."))
        fault = breaking_change(skill, entry)
        if fault and fault.severity == "error" and self.is_strict:
            raise CheckError(fault)
        return [fault.as_warning()] if fault else []

    def _locked_skill(self, pin: Pin, entry: LockedPin, make_fault: FaultFactory) -> Skill:
        pack = self.locked_pack(self.lock.snapshots[entry.digest or ""], make_fault)
        if skill := _find_skill([pack], pin, make_fault):
            return skill
        hint = "The lock was edited by hand. Restore it, or remove that pin from it and run `skillpin lock`."
        raise CheckError(make_fault("bad-lock", f"the snapshot that {pin} is locked to has no such skill", hint))

    def locked_pack(self, locked: LockedSnapshot, make_fault: FaultFactory) -> Pack:
        """Return the pack with that very digest, be it installed or stored. Raise `CheckError` if there is none."""
        key = f"{locked.digest} {locked.libraries}"
        if key in self.stored:
            return self.stored[key]
        # An isolated release would have to be installed to be compared, which a stored copy makes needless.
        is_stored_and_isolated = locked.libraries is not None and self.reader.store.find(locked.digest)
        for pack in self.packs(locked.pack, "working" if is_stored_and_isolated else None):
            if pack.digest == locked.digest:
                if locked.libraries in (None, pack.source.libraries):
                    return pack
                pack.store_snapshot()  # The same code, to be run with other libraries.
        return self.stored.setdefault(key, self.reader.read_locked(locked, make_fault))

    def _warn_if_dropped(self, skill: Skill, make_fault: FaultFactory) -> list[Fault]:
        """Return a warning if a pin runs from the lock because its working pack no longer offers it."""
        if self.lock.snapshots[skill.pack.digest].origin != "working" or not self.packs(skill.pin.pack, "working"):
            return []
        message = f'the working pack "{skill.pin.pack}" no longer offers {skill.pin}, which runs from the lock'
        hint = (
            "Move the pin with `skillpin upgrade`, or keep this code for other checkouts with `skillpin lock --vendor`."
        )
        return [make_fault("moved-on", message, hint).as_warning()]

    def _unavailable(self, pin: Pin, make_fault: FaultFactory) -> Fault:
        packs = self.packs(pin.pack)
        offered = [other for pack in packs for other in pack.skills]
        offered += [other for other in self.lock.pins if other.pack == pin.pack]
        if packs or offered:
            return _unknown_pin(pin, offered, packs, make_fault)
        known = choices("Packs at hand", pin.pack, sorted(self.found))
        if self.root and (above := _folder_above_with(pin.pack, self.root)):
            remedy = (
                f"It is in {above / 'skill_packs'}, but the project is taken to be {self.root}. "
                f"Run the command in {above}. A skillpin.yaml there lets you run it from any folder below."
            )
        else:
            remedy = "Install it with pip, or put it in skill_packs/. One file there needs a `@skillpin.skill`."
        return make_fault("unknown-pack", f'there is no pack "{pin.pack}"', f"{known}\n{remedy}")


def _folder_above_with(pack: str, root: Path) -> Path | None:
    """Return the nearest folder above the root whose `skill_packs` has a folder or a file of that pack's name."""
    for folder in root.parents:
        if any(os.path.exists(folder / "skill_packs" / name) for name in (pack, f"{pack}.py")):
            return folder
    return None


def breaking_change(skill: Skill, entry: LockedPin) -> Fault | None:
    """Return an error if the skill's contract breaks the one that is locked for its version, or a warning if it may."""
    every = [*changes(entry.contract, contract_of(skill)), *effect_changes(entry.effects, skill.stated_effects)]
    every += approval_changes(entry, skill)
    every += config_changes(entry.config, skill)
    found = [change for change in every if change.may_break]
    if not found:
        return None
    is_sure = bump_of(found) == "major"
    verb = "breaks" if is_sure else "may break"
    details = "; ".join(change.message for change in found[:5])
    message = f"{skill.pin} is locked, and its contract {verb} under the same version: {details}"
    hint = f"Give the changed skill the version {version_after(skill.pin.version, 'major')}."
    return skill.fault("breaking-change", message, hint, at=["version"], severity="error" if is_sure else "warning")


def _find_skill(packs: Iterable[Pack], pin: Pin, make_fault: FaultFactory) -> Skill | None:
    """Return the skill from the first pack that offers it. Raise `CheckError` at a broken pack."""
    for pack in packs:
        if skill := pack.skills.get(pin):
            return skill
        # What a broken pack would offer is not known, so other code must not run in its place.
        if has_errors(pack.faults):
            hint = "Mend the pack's faults. `skillpin check` lists them."
            fault = make_fault("broken-pack", f'cannot use {pin}: pack "{pack.name}" has faults', hint)
            raise CheckError([*pack.faults, fault])
    return None


def _unknown_pin(pin: Pin, offered: list[Pin], packs: list[Pack], make_fault: FaultFactory) -> Fault:
    """Return the fault of a pin whose pack exists, but does not offer it."""
    versions = sorted({other.version for other in offered if other.skill == pin.skill}, key=version_key)
    if not versions:
        hint = choices(f"{pin.pack} offers", pin.skill, sorted({other.skill for other in offered}))
        return make_fault(
            "unknown-skill", f'pack "{pin.pack}" has no skill "{pin.skill}"', hint + _downgrade_hint(pin, packs)
        )
    available = f"Versions at hand: {listed(versions)}."
    if not is_version(pin.version):
        message = f'{pin.name} needs one exact version, not "{pin.version}"' if pin.version else f"{pin} has no version"
        return make_fault("inexact-pin", message, f"{available} Write {pin.name}@{newest(versions)}.")
    return make_fault("unknown-version", f"{pin} is not at hand", available + _downgrade_hint(pin, packs))


def _downgrade_hint(pin: Pin, packs: Iterable[Pack]) -> str:
    source = next((pack.source for pack in packs if pack.source.origin == "released"), None)
    if not source or pin.pack == "std":
        return ""
    return (
        f"\nIf an earlier release had it, go back with `pip install '{source.distribution}<{source.version}'` and run "
        "`skillpin lock`, which keeps it through upgrades. Or move on with `skillpin upgrade`."
    )
