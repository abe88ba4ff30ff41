"""skillpin.lock: for each pin, the code that it runs. JSON, so that a file cut short can never pass for whole."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs.changes import Contract, contract_of
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.snapshot import DIGEST, DIGEST_FORMAT
from skillpin.pins import Pin, is_version
from skillpin.schemas.schema import points_into_defs
from skillpin.schemas.validation import compile_schema, problems
from skillpin.values import dotted, freeze
from skillpin.yaml import file_schemas

LOCK_FILE = "skillpin.lock"
FORMAT = 1
_RESTORE = (
    "Restore it, as with `git checkout skillpin.lock`. Or delete it and run `skillpin lock`, which locks what is "
    "installed now."
)


@dataclass(frozen=True)
class Kept:
    """A snapshot that must stay at hand, and how to get it again.

    `origin` is "working", "released", or "direct" for a release from a path or a URL. `files` has short hashes,
    enough to name a file that differs. `libraries` is set if the pack is isolated. `requires` are the
    distribution's requirements. If it is a post-release or a local build, the last of them pins the distribution
    itself, since `version` is the pack's and cannot say so.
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
        source = pack.source
        origin = "direct" if source.is_direct and source.origin == "released" else source.origin
        requires = list(source.requires)
        if source.origin != "working" and re.search(r"post|\+", source.version or ""):
            requires.append(f"{source.distribution}=={source.version}")
        facts = source.package, source.distribution, requires, source.libraries
        return cls(pack.digest, pack.name, pack.version, origin, *facts, short_hashes(pack.files))

    @property
    def release(self) -> str:
        """The version of the distribution, such as 1.0.0.post1."""
        own = re.fullmatch(rf"{re.escape(self.distribution or '')}==([\w.+!-]+)", "".join(self.requires[-1:]))
        return own[1] if own else self.version

    @property
    def dependencies(self) -> tuple[str, ...]:
        """What the distribution requires of others."""
        return tuple(each for each in self.requires if each != f"{self.distribution}=={self.release}")


@dataclass(frozen=True)
class Entry:
    """`std` has no digest: it is locked by contract alone."""

    digest: str | None
    contract: Contract


@dataclass(frozen=True)
class Lock:
    pins: Mapping[Pin, Entry] = field(default_factory=dict)
    snapshots: Mapping[str, Kept] = field(default_factory=dict)

    def plus(self, skills: Iterable[Skill], before: "Lock") -> "Lock":
        """This lock with these skills too. What `before` says of where a snapshot came from stands."""
        pins, snapshots = dict(self.pins), dict(self.snapshots)
        for skill in skills:
            pack = skill.pack
            pins[skill.pin] = Entry(None if pack.name == "std" else pack.digest, contract_of(skill))
            if pack.name != "std" and pack.digest not in snapshots:
                snapshots[pack.digest] = (
                    before.snapshots[pack.digest] if pack.source.origin == "locked" else Kept.of(pack)
                )
        used = {entry.digest for entry in pins.values()}
        return Lock(pins, {digest: kept for digest, kept in snapshots.items() if digest in used})

    def without(self, pins: Iterable[Pin]) -> "Lock":
        dropped = set(pins)
        return replace(self, pins={pin: entry for pin, entry in self.pins.items() if pin not in dropped}).plus((), self)

    def to_json(self) -> dict[str, Any]:
        pins = {}
        for pin, entry in self.pins.items():
            kept = self.snapshots.get(entry.digest or "")
            facts = {"pack_version": kept and kept.version, "distribution": kept.distribution if kept else "skillpin"}
            pins[str(pin)] = {"digest": entry.digest, "contract": entry.contract, **facts}
        snapshots = {
            digest: {k: v for k, v in asdict(kept).items() if k != "digest"} for digest, kept in self.snapshots.items()
        }
        return {"format": FORMAT, "pins": pins, "snapshots": snapshots}

    def text(self) -> str:
        return json.dumps(self.to_json(), indent=2, sort_keys=True, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        pins = {
            Pin.parse(pin) or Pin("", "", ""): Entry(each["digest"], each["contract"])
            for pin, each in data["pins"].items()
        }
        return cls(pins, {digest: Kept(digest, **each) for digest, each in data["snapshots"].items()})


def short_hashes(files: Mapping[str, str]) -> dict[str, str]:
    # A name that is not UTF-8 could not be written in the lock.
    return {name.encode(errors="backslashreplace").decode(): hashed[:12] for name, hashed in files.items()}


def read_lock(root: Path) -> Lock:
    """An empty lock if there is none. Raises `CheckError` for one that cannot be trusted."""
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
    number = data.get("format") if isinstance(data, dict) else None
    digest = max((int(found[1]) for found in DIGEST.finditer(text)), default=0)
    for what, has, reads in (("lock", number, FORMAT), ("lock's digests", digest, DIGEST_FORMAT)):
        if isinstance(has, int) and has > reads:
            message = f"the format of the {what} is {has}, and this skillpin reads up to format {reads}"
            raise CheckError(Fault("newer-format", message, "A newer skillpin wrote it. Upgrade skillpin.", str(path)))
    if flaw := _flaw(data):
        raise CheckError(Fault("bad-lock", f"the lock is damaged: {flaw}", _RESTORE, str(path)))
    return Lock.from_json(data)


def _unparsable(path: Path, error: json.JSONDecodeError) -> Fault:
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


def _flaw(data: Any) -> str | None:
    for problem in problems(compile_schema(file_schemas.LOCK), data, 1):
        return f"{dotted(problem.path)} {problem.text}"
    for text, entry in data["pins"].items():
        pin, kept = Pin.parse(text), data["snapshots"].get(entry["digest"])
        if not pin or not is_version(pin.version):
            return f'"{text}" is not a pin'
        if pin.pack != (kept["pack"] if kept else "std") or (kept and not is_version(kept["version"])):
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
