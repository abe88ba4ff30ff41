"""Which versions of its libraries `lock` and `upgrade` write down for each snapshot."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from skillpin.faults import listed
from skillpin.packs.drift import Move, drift_of
from skillpin.packs.imports import imports_of
from skillpin.packs.installed import installed, normalise, public
from skillpin.packs.libraries import (
    HERE,
    applies,
    closure_of,
    libraries_of,
    names_in,
    own_distribution,
    parsed,
    requirements_of,
)
from skillpin.packs.lock import Lock, LockedLibraries
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.reach import skills_of
from skillpin.pins import Pin
from skillpin.workspace.workspace import Workspace


def tolerating_drift(workspace: Workspace) -> Workspace:
    """Return the workspace with a warning in place of a refusal, for the commands that deal with drift."""
    if workspace.registry.library_policy != "refuse":
        return workspace
    return replace(workspace, registry=replace(workspace.registry, library_policy="warn"))


def with_libraries(new: Lock, old: Lock, skills: Iterable[Skill], kept: Collection[str]) -> Lock:
    """Return `new` with the libraries of these skills' packs as they are installed.

    The snapshots whose digests are `kept` stay on their locked versions, and gain only what is missing.
    """
    libraries = dict(new.libraries)
    for digest, pack in {skill.pack.digest: skill.pack for skill in skills}.items():
        if digest not in new.snapshots:
            continue
        earlier = old.libraries.get(digest) or libraries.get(digest)
        libraries.pop(digest, None)
        if new.snapshots[digest].libraries is not None:  # It has an environment of its own.
            continue
        if earlier and digest in kept and drift_of(pack, earlier, on_disk=True):
            libraries[digest] = earlier
        elif (current := _current(pack, earlier, is_kept=digest in kept)).versions:
            libraries[digest] = current
    return replace(new, libraries=libraries)


def _current(pack: Pack, earlier: LockedLibraries | None, *, is_kept: bool) -> LockedLibraries:
    """Return a pack's libraries as they are installed, with what `earlier` has for other platforms."""
    now, own = installed(), own_distribution(pack)
    requires = requirements_of(pack, now)
    closure = closure_of([*requires, *(earlier.requires if earlier and is_kept else ())], now, own)
    if earlier:
        requires = _merged(pack, requires, earlier.requires, is_kept=is_kept)
        closure.ruled_out |= names_in(requires) - closure.needed
    versions = {name: public(now.versions[name]) for name in closure.needed & now.versions.keys()}
    if own in versions and pack.source.origin == "locked":  # The installed one may be a later release.
        versions[own] = public(pack.source.version or pack.version)
    if not earlier:
        return LockedLibraries(requires, versions)

    # What is locked and not needed here may be needed elsewhere: behind a marker, or by another build of a library.
    elsewhere = {name: version for name, version in earlier.versions.items() if name not in closure.needed}
    has_moved = any(earlier.versions.get(name, version) != version for name, version in versions.items())
    is_unchanged = requires == earlier.requires and not has_moved
    has_local_build = any("+" in now.versions.get(name, "") for name in versions)
    if is_unchanged or has_local_build or closure.ruled_out & elsewhere.keys():
        versions |= elsewhere
    return LockedLibraries(requires, versions)


def _merged(pack: Pack, here: list[str], earlier: list[str], *, is_kept: bool) -> list[str]:
    """Return a pack's requirements, with those that only another platform could find out."""
    if is_kept:
        carried = earlier
    elif all(imports_of(pack.skills.values()).modules.values()):
        return here
    else:  # Of its conditional imports, each platform sees the ones that it has installed.
        carried = [str(requirement) for requirement in parsed(earlier) if not applies(requirement)]
    known = names_in(carried)
    added = [line for line in here if line in earlier or not (line.endswith(HERE) and names_in([line]) <= known)]
    return sorted({*carried, *added})


@dataclass
class DriftVerdicts:
    """What `upgrade` does about drift.

    Attributes:
        accepted: The digests of the snapshots that are to get the installed libraries.
        held: For each pin that keeps its locked libraries although they have drifted, the reason.
    """

    accepted: set[str] = field(default_factory=set)
    held: dict[Pin, str] = field(default_factory=dict)


def judge_drift(
    old: Lock, skills: Iterable[Skill], pack: str | None, *, others: Iterable[Pin], stable: Iterable[Pin]
) -> DriftVerdicts:
    """Decide on the drift of these skills, of one `pack` or of all.

    Args:
        others: The pins of the flows that were not chosen.
        stable: The pins that stay as they are because of a canary.
    """
    verdicts = DriftVerdicts()
    shared = {old.pins[pin].digest for pin in others if pin in old.pins}
    on_trial = {old.pins[pin].digest for pin in stable}
    for skill in skills:
        digest = old.pins[skill.pin].digest if skill.pin in old.pins else None
        if not digest or digest not in old.libraries or pack not in (None, skill.pin.pack):
            continue
        moves = drift_of(skill.pack, old.libraries[digest], on_disk=True)
        if not moves:
            continue
        if digest in shared:
            reason = "other flows share its snapshot, and so its libraries. To move them for all, leave out --flow"
        elif digest in on_trial:
            reason = "a canary leaves the stable pin as it is"
        else:
            reason = _misfit(skill.pack, moves)
        if reason:
            verdicts.held[skill.pin] = f"it keeps its locked libraries ({listed(map(str, moves), 5)}): {reason}"
        else:
            verdicts.accepted.add(digest)
    return verdicts


def _misfit(pack: Pack, moves: Iterable[Move]) -> str:
    """Say why the installed libraries are not for this pack, or return no text."""
    moved = {move.name: move.new for move in moves}
    if own_distribution(pack) in moved and pack.source.origin == "locked":
        return f"it imports other packages of {pack.source.distribution} {pack.source.version}"
    for requirement in filter(applies, parsed(pack.source.requires)):
        name = normalise(requirement.name)
        if name in moved and not (moved[name] and requirement.specifier.contains(moved[name] or "", prereleases=True)):
            return f"it requires {requirement}"
    return ""


def moves_of(pin: Pin, old: Lock, new: Lock) -> list[Move]:
    """Return the libraries of a pin that have another version in the new lock, or are gone."""
    before, after = _versions(old, old.pins[pin].digest), _versions(new, new.pins[pin].digest)
    return [move for move in _moves(before, after) if move.old]


def moves_reaching(skill: Skill, moves: Iterable[Move]) -> list[Move]:
    """Return those of its pack's moves that may bear on a skill, or on the skills of its pack that it uses."""
    reached = {name for used in (skill, *skills_of(skill).values()) for name in libraries_of(used)}
    return [move for move in moves if move.name in reached or not move.new]


def describe_moves(old: Lock, new: Lock) -> list[dict[str, Any]]:
    """Return a row for each library that the new lock adds, moves or drops for a pack."""
    rows = []
    for digest, locked in sorted(new.snapshots.items(), key=lambda entry: (entry[1].pack, entry[1].version)):
        before = _versions(old, next(_predecessors(digest, old, new), None))
        rows += [{"pack": locked.pack, **move_json(move)} for move in _moves(before, _versions(new, digest))]
    return rows


def move_json(move: Move) -> dict[str, str | None]:
    """Return a move as `--json` prints it."""
    return {"name": move.name, "from": move.old, "to": move.new}


def _predecessors(digest: str, old: Lock, new: Lock) -> Iterator[str | None]:
    """Yield the snapshots of the old lock that this one may have taken over from, the likeliest first."""
    if digest in old.snapshots:
        yield digest
    skills = {pin.name for pin, entry in new.pins.items() if entry.digest == digest}
    for pin, entry in old.pins.items():
        if pin.name in skills and (pin not in new.pins or new.pins[pin].digest == digest):
            yield entry.digest


def _versions(lock: Lock, digest: str | None) -> Mapping[str, str]:
    if not digest:
        return {}
    if digest in lock.libraries:
        return lock.libraries[digest].versions
    return lock.snapshots[digest].libraries or {}


def _moves(before: Mapping[str, str], after: Mapping[str, str]) -> list[Move]:
    moves = (Move(name, before.get(name), after.get(name)) for name in sorted(before.keys() | after.keys()))
    return [move for move in moves if move.old != move.new]
