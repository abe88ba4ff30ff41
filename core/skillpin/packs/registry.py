"""The packs at hand, and the skill that a pin names."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices, has_errors, listed
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.reader import PackReader
from skillpin.packs.source import PackSource
from skillpin.pins import Pin, is_version, newest, version_key

# Makes a fault, from its code, message and hint, at the place where a pin was written.
Blame = Callable[[str, str, str], Fault]


class Found:
    """A pack that has been found. It is located and read when first needed, and never changes after that."""

    def __init__(self, name: str, locate: Callable[[], PackSource], reader: PackReader) -> None:
        self.name = name
        self._locate = locate
        self._reader = reader
        self._lock = threading.Lock()
        self.loaded: Pack | None = None

    @classmethod
    def at(cls, source: PackSource, reader: PackReader) -> "Found":
        return cls(source.name, lambda: source, reader)

    @cached_property
    def source(self) -> PackSource:
        return self._locate()

    @property
    def pack(self) -> Pack:
        with self._lock:
            self.loaded = self.loaded or self._reader.read(self.source)
            return self.loaded


@dataclass(frozen=True)
class Registry:
    """An immutable value. `found` holds, for each name, every pack that goes by it."""

    found: Mapping[str, Sequence[Found]]
    disabled: frozenset[str] = frozenset()

    def packs(self, name: str | None = None) -> list[Pack]:
        """The packs of one name, working before released; or those of every name."""
        if name is None:
            return [pack for each in sorted(self.found.keys() - self.disabled) for pack in self.packs(each)]
        # An editable install of a folder in the project is one pack, and the first to find it speaks for it.
        by_folder = {found.source.folder: found for found in reversed(self.found.get(name, ()))}
        return sorted(
            (found.pack for found in reversed(by_folder.values())), key=lambda pack: pack.source.origin != "working"
        )

    def skills(self) -> list[Skill]:
        """Those that are not switched off, by name and version."""
        every = [skill for pack in self.packs() for skill in pack.skills.values() if not self.is_disabled(skill.pin)]
        return sorted(every, key=lambda skill: (skill.pin.name, version_key(skill.pin.version)))

    def close(self) -> None:
        for found in (found for same_name in self.found.values() for found in same_name):
            if found.loaded:
                found.loaded.close()

    def is_disabled(self, pin: Pin) -> bool:
        return not self.disabled.isdisjoint((pin.pack, pin.name, str(pin)))

    def clashes(self, name: str) -> list[Fault]:
        """Two working packs, or two released ones, may not share a name; and none may be called `std`."""
        sources = [pack.source for pack in self.packs(name)]
        faults = []
        for origin in ("working", "released"):
            alike = [source for source in sources if source.origin == origin or name == "std"]
            if len(alike) > 1:
                message = f'{len(alike)} packs are named "{name}": {" and ".join(map(str, alike))}'
                faults.append(Fault("duplicate-pack", message, "Rename, remove or uninstall one of them."))
        return faults

    def versions(self, pin: Pin) -> list[str]:
        """The versions at hand of the skill that `pin` names."""
        offered = {each.version for pack in self.packs(pin.pack) for each in pack.skills if each.skill == pin.skill}
        return sorted(offered, key=version_key)

    def newest(self, pin: Pin) -> Pin:
        """A pin with no version, moved to the newest stable one if there is any."""
        versions = [] if pin.version else self.versions(pin)
        enabled = [version for version in versions if not self.is_disabled(pin._replace(version=version))]
        return pin._replace(version=newest(enabled or versions)) if versions else pin

    def resolve(self, pin: Pin, blame: Blame, within: Pack | None = None) -> Skill:
        """The one skill that `pin` names, or `CheckError`. A pin `within` its own pack stays in that snapshot."""
        if self.is_disabled(pin):
            raise CheckError(blame("disabled", f"{pin} is switched off", "Remove it from `disable:` in skillpin.yaml."))
        if within and within.name == pin.pack:
            packs = [within]
        elif clashes := self.clashes(pin.pack):
            raise CheckError(clashes)
        else:
            packs = self.packs(pin.pack)
        for pack in packs:
            if skill := pack.skills.get(pin):
                return skill
            # What a broken pack would offer is not known, so other code must not run in its place.
            if has_errors(pack.faults):
                hint = "Mend the pack's faults. `skillpin check` lists them."
                raise CheckError(
                    [*pack.faults, blame("broken-pack", f'cannot use {pin}: pack "{pack.name}" has faults', hint)]
                )
        raise CheckError(self._unknown(pin, packs, blame))

    def _unknown(self, pin: Pin, packs: list[Pack], blame: Blame) -> Fault:
        if not packs:
            hint = choices("Packs at hand", pin.pack, sorted(self.found))
            return blame(
                "unknown-pack",
                f'there is no pack "{pin.pack}"',
                f"{hint}\nInstall it with pip, or put it in skill_packs/.",
            )
        offered = [each for pack in packs for each in pack.skills]
        versions = sorted({each.version for each in offered if each.skill == pin.skill}, key=version_key)
        if not versions:
            hint = choices(f"{pin.pack} offers", pin.skill, sorted({each.skill for each in offered}))
            return blame("unknown-skill", f'pack "{pin.pack}" has no skill "{pin.skill}"', hint + _way_back(pin, packs))
        at_hand = f"Versions at hand: {listed(versions)}."
        if not is_version(pin.version):
            message = (
                f'{pin.name} needs one exact version, not "{pin.version}"' if pin.version else f"{pin} has no version"
            )
            return blame("inexact-pin", message, f"{at_hand} Write {pin.name}@{newest(versions)}.")
        return blame("unknown-version", f"{pin} is not at hand", at_hand + _way_back(pin, packs))


def _way_back(pin: Pin, packs: Iterable[Pack]) -> str:
    source = next((pack.source for pack in packs if pack.source.origin == "released"), None)
    if not source or pin.pack == "std":
        return ""
    return (
        f"\nIf an earlier release had it, go back with `pip install '{source.distribution}<{source.version}'` and run "
        "`skillpin lock`, which keeps it through upgrades."
    )
