"""Compares the code that a recorded run used with today's, even once that run's snapshots are gone."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from skillpin.errors import CheckError
from skillpin.faults import Fault, listed
from skillpin.flows.flow import SkillFacts
from skillpin.flows.plan import BoundSkill
from skillpin.packs.changes import changes, contract_of
from skillpin.packs.discovery import PACK_FILES
from skillpin.packs.drift import Move
from skillpin.packs.effects import Effects, with_declarations
from skillpin.packs.imports import runs_pack_code
from skillpin.packs.installed import installed, normalise, public
from skillpin.packs.libraries import libraries_of
from skillpin.packs.lock import Lock, short_hashes
from skillpin.packs.pack import Skill
from skillpin.packs.reach import files_of
from skillpin.packs.registry import Registry
from skillpin.packs.snapshot import differences
from skillpin.pins import Pin
from skillpin.records import Json
from skillpin.versions import implementations

_MAX_NAMED = 5


class Verdict(NamedTuple):
    """How a skill of today relates to the one that a recorded step used.

    Attributes:
        change: How its own code differs, in words, or None if it is the same. The skills that it uses do not count.
        old_effects: The effects of the recorded skill, under the project's declarations of today.
    """

    change: str | None
    old_effects: Effects


class RecordedCode:
    """The code of the runs that share one program.

    A skill's code is its contract, its keys, the files and the libraries that it can reach, and its settings.
    """

    def __init__(self, registry: Registry, program: Json) -> None:
        self._registry = registry
        self._program = program
        self._verdicts: dict[tuple[str, str, BoundSkill], Verdict] = {}
        self._effects: dict[str, Effects] = {}

    def judge(self, uses: str, digest: str, bound: BoundSkill) -> Verdict:
        """Compare today's skill with that of a recorded step, given the step's `uses` and `digest`."""
        key = uses, digest, bound
        if key not in self._verdicts:
            self._verdicts[key] = self._judge(Pin.parse(uses) or bound.skill.pin, digest, bound)
        return self._verdicts[key]

    def effects_of(self, uses: str, digest: str) -> Effects:
        """Return the effects of a recorded step's skill, under the project's declarations of today."""
        key = f"{digest} {uses}"
        if key not in self._effects:
            self._effects[key] = self._old_effects(Pin.parse(uses) or Pin("", "", ""), digest)
        return self._effects[key]

    @cached_property
    def _lock(self) -> Lock:
        return Lock.from_json(self._program["lock"])

    def _judge(self, pin: Pin, digest: str, bound: BoundSkill) -> Verdict:
        new = bound.skill
        if pin.pack == "std":  # It is locked by contract alone, so one version means the same in every release.
            return Verdict(None if pin == new.pin else f"it was {pin}", self.effects_of(str(pin), digest))
        old = new if (pin, digest) == (new.pin, new.pack.digest) else self._old_skill(pin, digest)
        facts: SkillFacts | None = self._program.get("skills", {}).get(f"{digest} {pin}")
        change = _compare_skills(old, new) if old else self._compare_hashes(digest, new)
        change = change or self._compare_libraries(digest, new)
        if not change and facts and facts["settings"] != bound.settings_hash:
            change = "its settings changed"
        return Verdict(change, self.effects_of(str(pin), digest))

    def _old_skill(self, pin: Pin, digest: str) -> Skill | None:
        """Return the recorded skill, if its snapshot is still installed or stored."""
        if pin.pack == "std":
            return next((pack.skills.get(pin) for pack in self._registry.packs("std")), None)
        if digest in self._lock.snapshots:
            with suppress(CheckError):
                return self._registry.locked_pack(self._lock.snapshots[digest], Fault).skills.get(pin)
        return None

    def _old_effects(self, pin: Pin, digest: str) -> Effects:
        declarations = self._registry.declared_effects
        facts: SkillFacts | None = self._program.get("skills", {}).get(f"{digest} {pin}")
        old = self._old_skill(pin, digest)
        if old:
            return self._registry.effects_of(old)
        if facts:
            return with_declarations(pin, facts["effects"], facts["stated_effects"], declarations)
        return with_declarations(pin, "undeclared", None, declarations)

    def _compare_hashes(self, digest: str, new: Skill) -> str | None:
        """Compare a skill with a snapshot of which only the hashes of the files are left."""
        if digest not in self._lock.snapshots:
            return "the code that it ran is no longer known"
        before, now = self._lock.snapshots[digest].files, short_hashes(new.pack.files)
        reached = {new.file, *files_of(new)}
        changed = [
            file for file in differences(before, now) if file in reached or file not in now or _has_types(new, file)
        ]
        return f"it may use {listed(changed, _MAX_NAMED)}, which changed" if changed else None

    def _compare_libraries(self, digest: str, new: Skill) -> str | None:
        """Compare the libraries that a skill can reach today with the versions that the recorded step ran on."""
        if not runs_pack_code(new):
            return None
        before, now = self._recorded_libraries(digest), libraries_of(new)
        moves = [Move(name, before.get(name), version) for name, version in now.items()]
        if new.pack.source.needs is not None:  # These are as in the lock: for every platform, and with no local part.
            moves = [Move(name, public(old), version) for name, old, version in moves if old]
        elif new.pack.source.libraries is None and digest in self._lock.libraries:
            removed = (self._lock.libraries[digest].versions.keys() & before.keys()) - installed().versions.keys()
            moves += [Move(name, before[name], None) for name in sorted(removed)]
        changed = [str(move) for move in moves if move.old != move.new]
        return f"its libraries changed: {listed(changed, _MAX_NAMED)}" if changed else None

    def _recorded_libraries(self, digest: str) -> dict[str, str]:
        """Return the versions in the environment in which a snapshot ran."""
        locked = self._lock.snapshots.get(digest)
        if locked and locked.libraries is not None:
            return locked.libraries
        versions = {normalise(name): version for name, version in self._program["libraries"].items()}
        kept = self._lock.libraries.get(digest)
        if kept and kept.policy == "isolate":
            for name, version in kept.versions.items():
                if public(versions.get(name, version)) != version:
                    versions[name] = version
        return versions


def _compare_skills(old: Skill, new: Skill) -> str | None:
    if difference := implementations.compare_alone(old, new):
        return difference.in_words("its code")
    if found := changes(contract_of(old), contract_of(new)):
        return f"its contract changed: {found[0].message}"
    return None


def _has_types(skill: Skill, file: str) -> bool:
    """Return whether this is a pack.yaml or a contracts file from which the skill's contract takes types."""
    holds_types = file in PACK_FILES or (skill.pack.contracts is not None and file == skill.pack.contracts.file)
    return holds_types and any("$defs" in schema for schema in contract_of(skill).values())
