"""skillpin.lock: for each pin, the code that it runs.

It is JSON, so that a file which was cut short can never pass for a whole one. docs/formats.md describes it.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs.changes import Contract, contract_of
from skillpin.packs.config_changes import ConfigNames, config_names
from skillpin.packs.effects import Effects
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.snapshot import DIGEST, DIGEST_FORMAT
from skillpin.pins import Pin, is_version
from skillpin.schemas.schema import points_into_defs
from skillpin.schemas.validation import compile_schema, problems
from skillpin.values import dotted, freeze
from skillpin.yaml import file_schemas

LOCK_FILE = "skillpin.lock"
FORMAT = 2
_RESTORE = (
    "Restore it, as with `git checkout skillpin.lock`. Or delete it and run `skillpin lock`, which locks what is "
    "installed now."
)

LibraryPolicy = Literal["warn", "refuse", "isolate"]


@dataclass(frozen=True)
class LockedSnapshot:
    """A snapshot that must stay available, and how to get it again. The attributes are keys of the lock.

    Attributes:
        origin: "working", "released", or "direct" for a release from a path or a URL.
        requires: The distribution's requirements. For a post-release or a local build, the last of them pins the
            distribution itself, since `version` is the pack's and cannot say so.
        libraries: The versions in its own environment, if the pack is isolated.
        files: A short hash of each file, enough to name one that differs.
    """

    digest: str
    pack: str
    version: str
    origin: str
    package: str | None
    distribution: str | None
    requires: list[str]
    libraries: dict[str, str] | None
    files: dict[str, str]

    @classmethod
    def of(cls, pack: Pack) -> Self:
        """Return what the lock keeps of a pack."""
        source = pack.source
        origin = "direct" if source.is_direct and source.origin == "released" else source.origin
        requires = list(source.requires)
        if source.origin != "working" and re.search(r"post|\+", source.version or ""):
            requires.append(f"{source.distribution}=={source.version}")
        return cls(
            digest=pack.digest,
            pack=pack.name,
            version=pack.version,
            origin=origin,
            package=source.package,
            distribution=source.distribution,
            requires=requires,
            libraries=source.libraries if source.needs is None else None,
            files=short_hashes(pack.files),
        )

    @property
    def release(self) -> str:
        """The version of the distribution, such as 1.0.0.post1."""
        own = re.fullmatch(rf"{re.escape(self.distribution or '')}==([\w.+!-]+)", "".join(self.requires[-1:]))
        return own[1] if own else self.version

    @property
    def dependencies(self) -> tuple[str, ...]:
        """What the distribution requires of others."""
        return tuple(line for line in self.requires if line != f"{self.distribution}=={self.release}")


@dataclass(frozen=True)
class LockedLibraries:
    """The libraries of a snapshot that has no environment of its own. The attributes are keys of the lock.

    Attributes:
        requires: What the pack needs directly, with markers and extras.
        versions: The version of all that those need, on any platform that has locked it, without its local part.
        policy: In a run's own lock, `libraries:` as it was when the run began, unless that was `warn`.
    """

    requires: list[str]
    versions: dict[str, str]
    policy: LibraryPolicy | None = None

    def to_json(self) -> dict[str, Any]:
        """Return it as JSON data."""
        return {key: value for key, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class LockedPin:
    """One pin's snapshot, contract, stated effects and config, and whether it has `approve` and `approver`.

    `std` has no digest: its contract is its lock.
    """

    digest: str | None
    contract: Contract
    effects: Effects | None = None
    config: ConfigNames = field(default_factory=dict)
    approve: bool = False
    needs_other_approver: bool = False


@dataclass(frozen=True)
class Lock:
    """The content of a lock: its pins and, by digest, their snapshots and the libraries of those."""

    pins: Mapping[Pin, LockedPin] = field(default_factory=dict)
    snapshots: Mapping[str, LockedSnapshot] = field(default_factory=dict)
    libraries: Mapping[str, LockedLibraries] = field(default_factory=dict)

    def libraries_for(self, skill: Skill) -> LockedLibraries | None:
        """Return the libraries that a skill is locked to. An edit to its working pack does not release it from them."""
        if not self.libraries or skill.pin not in self.pins:
            return None
        if skill.pack.digest in self.snapshots or skill.pack.source.origin != "working":
            return self.libraries.get(skill.pack.digest)
        return self.libraries.get(self.pins[skill.pin].digest or "")

    def plus(self, skills: Iterable[Skill], before: "Lock") -> "Lock":
        """Return this lock with these skills too. Their libraries, and a stored snapshot's entry, are as `before`."""
        pins, snapshots, libraries = dict(self.pins), dict(self.snapshots), dict(self.libraries)
        for skill in skills:
            pack = skill.pack
            if pack.name == "std":
                pins[skill.pin] = LockedPin(None, contract_of(skill), skill.stated_effects)
                continue
            pins[skill.pin] = LockedPin(
                pack.digest,
                contract_of(skill),
                skill.stated_effects,
                config_names(skill),
                approve=bool(skill.approve),
                needs_other_approver=skill.needs_other_approver,
            )
            if pack.source.needs is not None and pack.digest not in before.snapshots:  # An edit may need more.
                libraries[pack.digest] = LockedLibraries(list(pack.source.needs), pack.source.libraries or {})
            elif locked := before.libraries_for(skill):
                libraries.setdefault(pack.digest, locked)
            if pack.digest not in snapshots:
                is_from_store = pack.source.origin == "locked"
                snapshots[pack.digest] = before.snapshots[pack.digest] if is_from_store else LockedSnapshot.of(pack)
        return Lock(pins, snapshots, libraries)._without_unused()

    def without(self, pins: Iterable[Pin]) -> "Lock":
        """Return this lock without these pins, and without the snapshots that only they used."""
        dropped = set(pins)
        pins = {pin: entry for pin, entry in self.pins.items() if pin not in dropped}
        return replace(self, pins=pins)._without_unused()

    def without_libraries(self, digests: Iterable[str]) -> "Lock":
        """Return this lock with these snapshots free to run on any libraries."""
        return replace(self, libraries={digest: self.libraries[digest] for digest in self.libraries.keys() - digests})

    def with_policy(self, policy: LibraryPolicy) -> "Lock":
        """Return a run's own lock, which holds the run to this policy wherever it goes on."""
        if policy == "warn":
            return self
        libraries = {digest: replace(each, policy=each.policy or policy) for digest, each in self.libraries.items()}
        return replace(self, libraries=libraries)

    def _without_unused(self) -> "Lock":
        used = {entry.digest for entry in self.pins.values()}
        snapshots = {digest: locked for digest, locked in self.snapshots.items() if digest in used}
        return Lock(self.pins, snapshots, {digest: each for digest, each in self.libraries.items() if digest in used})

    def to_json(self) -> dict[str, Any]:
        """Return the lock as JSON data."""
        pins: dict[str, dict[str, Any]] = {}
        for pin, entry in self.pins.items():
            locked = self.snapshots.get(entry.digest or "")
            pins[str(pin)] = {
                "digest": entry.digest,
                "contract": entry.contract,
                "effects": entry.effects,
                "pack_version": locked.version if locked else None,
                "distribution": locked.distribution if locked else "skillpin",
            }
            if entry.config:
                pins[str(pin)]["config"] = dict(entry.config)
            if entry.approve:
                pins[str(pin)]["approve"] = True
            if entry.needs_other_approver:
                pins[str(pin)]["approver"] = "other"
        snapshots = {digest: asdict(locked) for digest, locked in self.snapshots.items()}
        for snapshot in snapshots.values():
            del snapshot["digest"]
        libraries = {digest: locked.to_json() for digest, locked in self.libraries.items()}
        return {"format": FORMAT, "pins": pins, "snapshots": snapshots, "libraries": libraries}

    def text(self) -> str:
        """Return the content of skillpin.lock."""
        return json.dumps(self.to_json(), indent=2, sort_keys=True, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Return the lock that valid JSON data stands for. Format 1 has no effects and no libraries."""
        pins = {}
        for text, entry in data["pins"].items():
            pin = Pin.parse(text) or Pin("", "", "")
            pins[pin] = LockedPin(
                entry["digest"],
                entry["contract"],
                entry.get("effects"),
                entry.get("config", {}),
                approve=entry.get("approve", False),
                needs_other_approver="approver" in entry,
            )
        snapshots = {digest: LockedSnapshot(digest, **snapshot) for digest, snapshot in data["snapshots"].items()}
        libraries = {digest: LockedLibraries(**entry) for digest, entry in data.get("libraries", {}).items()}
        return cls(pins, snapshots, libraries)


def short_hashes(files: Mapping[str, str]) -> dict[str, str]:
    """Return the hashes of a pack's files as the lock keeps them."""
    # A name that is not UTF-8 could not be written in the lock.
    return {name.encode(errors="backslashreplace").decode(): hashed[:12] for name, hashed in files.items()}


def read_lock(root: Path) -> Lock:
    """Return a project's lock, which is empty if it has none. Raise `CheckError` for one that cannot be trusted."""
    path = root / LOCK_FILE
    try:
        text = path.read_text(encoding="utf-8-sig")
        data = freeze(json.loads(text))[0]
    except FileNotFoundError:
        return Lock()
    except json.JSONDecodeError as error:
        raise CheckError(_unparsable(path, error)) from None
    except (OSError, ValueError, RecursionError) as error:
        raise CheckError(Fault("bad-lock", f"cannot read the lock: {error}", _RESTORE, str(path))) from None

    if isinstance(data, dict):
        _refuse_newer(path, "lock", data.get("format"), FORMAT)
    digest_format = max((int(found[1]) for found in DIGEST.finditer(text)), default=0)
    _refuse_newer(path, "lock's digests", digest_format, DIGEST_FORMAT)
    if damage := _find_damage(data):
        raise CheckError(Fault("bad-lock", f"the lock is damaged: {damage}", _RESTORE, str(path)))
    return Lock.from_json(data)


def _refuse_newer(path: Path, what: str, found: object, supported: int) -> None:
    if isinstance(found, int) and found > supported:
        message = f"the format of the {what} is {found}, and this skillpin reads up to format {supported}"
        raise CheckError(Fault("newer-format", message, "A newer skillpin wrote it. Upgrade skillpin.", str(path)))


def _unparsable(path: Path, error: json.JSONDecodeError) -> Fault:
    """Return the fault of a lock that is not JSON."""
    if mark := re.search(r"^(<{7}|={7}|>{7})", error.doc, re.MULTILINE):
        hint = (
            "Keep one side, as with `git checkout --ours skillpin.lock`, then run `skillpin lock` to add what the "
            "other had."
        )
        line = error.doc.count("\n", 0, mark.start()) + 1
        return Fault("lock-conflict", "the lock has merge-conflict marks", hint, str(path), line)
    is_cut = "\n" not in error.doc[error.pos :].rstrip() and not error.doc.rstrip().endswith("\n}")
    cause = "it is cut short" if is_cut else f"it is not valid JSON ({error.msg})"
    return Fault("bad-lock", f"the lock is damaged: {cause}", _RESTORE, str(path), error.lineno)


def _find_damage(data: Any) -> str | None:
    """Return what is wrong with the content of a lock, or None."""
    if found := problems(compile_schema(file_schemas.LOCK), data, 1):
        return f"{dotted(found[0].path)} {found[0].text}"
    for text, entry in data["pins"].items():
        pin = Pin.parse(text)
        if not pin or not is_version(pin.version):
            return f'"{text}" is not a pin'
        locked = data["snapshots"].get(entry["digest"])
        has_snapshot = locked and locked["pack"] == pin.pack and is_version(locked["version"])
        is_std = pin.pack == "std" and entry["digest"] is None
        if not has_snapshot and not is_std:
            return f"it has no snapshot of {text}"
        if not all(map(_is_schema, entry["contract"].values())):
            return f"the contract of {text} is not a valid schema"
    return None


def _is_schema(document: dict[str, Any]) -> bool:
    try:
        compile_schema(document)
    except ValueError:
        return False
    return points_into_defs(document)
