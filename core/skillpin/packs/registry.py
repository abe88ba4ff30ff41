"""The packs at hand, and the skill that a pin names."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices, has_errors, listed
from skillpin.packs.changes import bump_of, changes, contract_of, version_after
from skillpin.packs.lock import Entry, Kept, Lock, short_hashes
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.reader import PackReader
from skillpin.packs.snapshot import differences
from skillpin.packs.source import PackSource
from skillpin.pins import Pin, is_version, newest, version_key

# Makes a fault, from its code, message and hint, at the place where a pin was written.
Blame = Callable[[str, str, str], Fault]


class Found:
    """A pack that has been found. It is located and read when first needed, and never changes after that.

    One that `is_remote` is a release that has to be installed to be located.
    """

    def __init__(
        self, name: str, locate: Callable[[], PackSource], reader: PackReader, is_remote: bool = False
    ) -> None:
        self.name = name
        self.is_remote = is_remote
        self.loaded: Pack | None = None
        self._locate = locate
        self._reader = reader
        self._lock = threading.Lock()

    @classmethod
    def at(cls, source: PackSource, reader: PackReader) -> "Found":
        return cls(source.name, lambda: source, reader)

    @cached_property
    def source(self) -> PackSource:
        try:
            return self._locate()
        except CheckError as error:
            return PackSource(self.name, Path(self.name), "released", faults=tuple(error.faults))

    @property
    def pack(self) -> Pack:
        with self._lock:
            self.loaded = self.loaded or self._reader.read(self.source)
            return self.loaded


def distinct(found: Iterable[Found]) -> list[Found]:
    """An editable install of a folder in the project is one pack, and the first to find it speaks for it."""
    by_folder: dict[object, Found] = {}
    for each in found:
        by_folder.setdefault(each if each.is_remote else each.source.folder, each)
    return list(by_folder.values())


@dataclass(frozen=True)
class Registry:
    """An immutable value. `found` holds, for each name, every pack that goes by it.

    If it `is_strict`, only the lock counts. If it `is_replay`, the lock is a run's own, and outranks even working
    packs.
    `stored` remembers the snapshots that were read from the store.
    """

    found: Mapping[str, Sequence[Found]]
    reader: PackReader
    lock: Lock = field(default_factory=Lock)
    disabled: frozenset[str] = frozenset()
    is_strict: bool = False
    is_replay: bool = False
    stored: dict[str, Pack] = field(default_factory=dict)

    def packs(self, name: str | None = None, origin: str | None = None) -> list[Pack]:
        """The packs of one name, or of every name, working before released."""
        if name is None:
            return [pack for each in sorted(self.found.keys() - self.disabled) for pack in self.packs(each)]
        every = [found for found in self.found.get(name, ()) if not (found.is_remote and origin == "working")]
        chosen = [found.pack for found in distinct(every) if origin in (None, found.source.origin)]
        return sorted(chosen, key=lambda pack: pack.source.origin != "working")

    def loaded(self) -> Iterator[Pack]:
        yield from (found.loaded for same_name in self.found.values() for found in same_name if found.loaded)
        yield from list(self.stored.values())

    def skills(self) -> list[Skill]:
        """Those that are installed, working or locked, and not switched off, by name and version."""
        every = [skill for pack in self.packs() for skill in pack.skills.values()]
        for pin, entry in self.lock.pins.items():
            with suppress(CheckError):
                every += [self._locked(pin, entry, Fault)] if entry.digest and not self.is_disabled(pin) else []
        enabled = (skill for skill in dict.fromkeys(every) if not self.is_disabled(skill.pin))
        return sorted(enabled, key=lambda skill: (skill.pin.name, version_key(skill.pin.version)))

    def is_disabled(self, pin: Pin) -> bool:
        return not self.disabled.isdisjoint((pin.pack, pin.name, str(pin)))

    def clashes(self, name: str, origin: str | None = None) -> list[Fault]:
        """Two working packs, or two released ones, may not share a name; and none may be called `std`."""
        faults = []
        for each in [None] if name == "std" else [origin] if origin else ["working", "released"]:
            if len(alike := self.packs(name, each)) > 1:
                message = f'{len(alike)} packs are named "{name}": {" and ".join(str(pack.source) for pack in alike)}'
                faults.append(Fault("duplicate-pack", message, "Rename, remove or uninstall one of them."))
        return faults

    def versions(self, pin: Pin) -> list[str]:
        """The versions at hand of the skill that `pin` names."""
        offered = [] if self.is_strict else [each for pack in self.packs(pin.pack) for each in pack.skills]
        return sorted({each.version for each in (*offered, *self.lock.pins) if each.name == pin.name}, key=version_key)

    def newest(self, pin: Pin) -> Pin:
        """A pin with no version, moved to the newest stable one if there is any."""
        versions = [] if pin.version else self.versions(pin)
        enabled = [version for version in versions if not self.is_disabled(pin._replace(version=version))]
        return pin._replace(version=newest(enabled or versions)) if versions else pin

    def resolve(self, pin: Pin, blame: Blame, warnings: list[Fault], within: Pack | None = None) -> Skill:
        """The one skill that `pin` names, or `CheckError`. A pin `within` its own pack stays in that snapshot."""
        if self.is_disabled(pin):
            raise CheckError(blame("disabled", f"{pin} is switched off", "Remove it from `disable:` in skillpin.yaml."))
        if within and within.name == pin.pack:
            if skill := _offered([within], pin, blame):
                return skill
            raise CheckError(_unknown(pin, list(within.skills), [], blame))
        entry = self.lock.pins.get(pin)
        if self.is_replay and entry and entry.digest:
            return self._locked(pin, entry, blame)
        if self.is_strict and not entry:
            hint = f"Run `skillpin lock`, or leave out --locked. Locked versions: {listed(self.versions(pin))}."
            raise CheckError(blame("not-locked", f"{pin} is not in skillpin.lock", hint))
        # The lock outranks the installed release: that is what lets a pin survive an upgrade.
        for origin in ("working", "released"):
            if entry and entry.digest and origin == "released":
                skill = self._locked(pin, entry, blame)
                warnings += self._moved_on(skill, blame)
                return skill
            if clashes := self.clashes(pin.pack, origin):
                raise CheckError(clashes)
            if skill := _offered(self.packs(pin.pack, origin), pin, blame):
                warnings += self._against_lock(skill, entry, blame) if entry else []
                return skill
        raise CheckError(self._not_at_hand(pin, blame))

    def _against_lock(self, skill: Skill, entry: Entry, blame: Blame) -> list[Fault]:
        """For a locked pin that a working pack offers, or `std`."""
        if self.is_strict and entry.digest and entry.digest != skill.pack.digest:
            changed = listed(differences(self.lock.snapshots[entry.digest].files, short_hashes(skill.pack.files)), 5)
            hint = "Run `skillpin lock` to lock the edit, or undo it."
            raise CheckError(
                blame("lock-mismatch", f'pack "{skill.pack.name}" differs from skillpin.lock in {changed}', hint)
            )
        fault = breaking_change(skill, entry)
        if fault and fault.severity == "error" and self.is_strict:
            raise CheckError(fault)
        return [fault.as_warning()] if fault else []

    def _locked(self, pin: Pin, entry: Entry, blame: Blame) -> Skill:
        pack = self.kept(self.lock.snapshots[entry.digest or ""], blame)
        if skill := _offered([pack], pin, blame):
            return skill
        hint = "The lock was edited by hand. Restore it, or remove that pin from it and run `skillpin lock`."
        raise CheckError(blame("bad-lock", f"the snapshot that {pin} is locked to has no such skill", hint))

    def kept(self, kept: Kept, blame: Blame) -> Pack:
        """The pack with that very digest, installed or stored. Never any other."""
        key = f"{kept.digest} {kept.libraries}"
        if key in self.stored:
            return self.stored[key]
        is_stored = (self.reader.store.path / kept.digest).exists()
        for pack in self.packs(kept.pack, "working" if is_stored and kept.libraries is not None else None):
            if pack.digest == kept.digest:
                if kept.libraries in (None, pack.source.libraries):
                    return pack
                _ = pack.folder  # The same code, to be run with other libraries.
        return self.stored.setdefault(key, self.reader.read_kept(kept, blame))

    def _moved_on(self, skill: Skill, blame: Blame) -> list[Fault]:
        if self.lock.snapshots[skill.pack.digest].origin != "working" or not self.packs(skill.pin.pack, "working"):
            return []
        message = f'the working pack "{skill.pin.pack}" no longer offers {skill.pin}, which runs from the lock'
        hint = (
            "Move the pin with `skillpin upgrade`, or keep this code for other checkouts with `skillpin lock --vendor`."
        )
        return [blame("moved-on", message, hint).as_warning()]

    def _not_at_hand(self, pin: Pin, blame: Blame) -> Fault:
        packs = self.packs(pin.pack)
        offered = [
            *(each for pack in packs for each in pack.skills),
            *(each for each in self.lock.pins if each.pack == pin.pack),
        ]
        if packs or offered:
            return _unknown(pin, offered, packs, blame)
        hint = (
            f"{choices('Packs at hand', pin.pack, sorted(self.found))}\nInstall it with pip, or put it in skill_packs/."
        )
        return blame("unknown-pack", f'there is no pack "{pin.pack}"', hint)


def breaking_change(skill: Skill, entry: Entry) -> Fault | None:
    """An error if the skill's contract breaks the one that is locked under its version; a warning if it may."""
    found = [change for change in changes(entry.contract, contract_of(skill)) if change.may_break]
    if not found:
        return None
    is_sure = bump_of(found) == "major"
    message = f"{skill.pin} is locked, and its contract {'breaks' if is_sure else 'may break'} under the same version: "
    hint = f"Give the changed skill the version {version_after(skill.pin.version, 'major')}."
    message += "; ".join(change.message for change in found[:5])
    return skill.fault("breaking-change", message, hint, ["version"], "error" if is_sure else "warning")


def _offered(packs: Iterable[Pack], pin: Pin, blame: Blame) -> Skill | None:
    for pack in packs:
        if skill := pack.skills.get(pin):
            return skill
        # What a broken pack would offer is not known, so other code must not run in its place.
        if has_errors(pack.faults):
            hint = "Mend the pack's faults. `skillpin check` lists them."
            raise CheckError(
                [*pack.faults, blame("broken-pack", f'cannot use {pin}: pack "{pack.name}" has faults', hint)]
            )
    return None


def _unknown(pin: Pin, offered: list[Pin], packs: list[Pack], blame: Blame) -> Fault:
    versions = sorted({each.version for each in offered if each.skill == pin.skill}, key=version_key)
    if not versions:
        hint = choices(f"{pin.pack} offers", pin.skill, sorted({each.skill for each in offered}))
        return blame("unknown-skill", f'pack "{pin.pack}" has no skill "{pin.skill}"', hint + _way_back(pin, packs))
    at_hand = f"Versions at hand: {listed(versions)}."
    if not is_version(pin.version):
        message = f'{pin.name} needs one exact version, not "{pin.version}"' if pin.version else f"{pin} has no version"
        return blame("inexact-pin", message, f"{at_hand} Write {pin.name}@{newest(versions)}.")
    return blame("unknown-version", f"{pin} is not at hand", at_hand + _way_back(pin, packs))


def _way_back(pin: Pin, packs: Iterable[Pack]) -> str:
    source = next((pack.source for pack in packs if pack.source.origin == "released"), None)
    if not source or pin.pack == "std":
        return ""
    return (
        f"\nIf an earlier release had it, go back with `pip install '{source.distribution}<{source.version}'` and run "
        "`skillpin lock`, which keeps it through upgrades. Or move on with `skillpin upgrade`."
    )
