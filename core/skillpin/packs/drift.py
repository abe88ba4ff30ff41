"""Library drift: a locked pack whose libraries are installed in other versions than the lock names."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from skillpin.faults import Fault, listed
from skillpin.packs.installed import Installed, installed, normalise, public
from skillpin.packs.libraries import applies, closure_of, names_in, own_distribution, parsed, requirements_of
from skillpin.packs.lock import LOCK_FILE, LockedLibraries
from skillpin.packs.pack import Pack
from skillpin.packs.source import PackSource

CODE = "library-drift"
_MAX_NAMED = 10


class Move(NamedTuple):
    """A library with two versions. None stands for no version at all."""

    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.old or 'none'} -> {self.new or 'none'}"


def drift_of(pack: Pack, locked: LockedLibraries, *, on_disk: bool = False) -> list[Move]:
    """Return the locked libraries that the pack needs on this platform, and would not get in their locked versions.

    With `on_disk`, it does not count what this process has already imported.
    """
    now = installed()
    versions = now.versions if on_disk else now.in_use
    moves = [
        Move(name, version, versions.get(name))
        for name, version in sorted(locked.versions.items())
        if public(now.versions.get(name, "")) != version or versions[name] != now.versions[name]
    ]
    if not moves:  # The usual case, in which no metadata is read.
        return []
    own = own_distribution(pack)
    needed = _needed(tuple(locked.requires), own, now)
    if any(move.new and move.name not in needed for move in moves):  # The pack may import it under a condition.
        needed = needed | _needed(tuple(requirements_of(pack, now)), own, now)
    return [move for move in moves if move.name in needed]


@lru_cache(maxsize=64)
def _needed(requirements: tuple[str, ...], own: str, now: Installed) -> set[str]:
    return closure_of(requirements, now, own).needed


def drift_fault(pack: Pack, moves: Iterable[Move], *, is_refused: bool) -> Fault:
    """Return the fault that names a pack's drift."""
    moves = list(moves)
    named = listed(map(str, moves), _MAX_NAMED)
    message = f'pack "{pack.name}" {pack.version} has other libraries than in {LOCK_FILE}: {named}'
    command = "skillpin lock" if pack.source.origin == "working" else f"skillpin upgrade {pack.name}"
    hint = (
        f"Accept them with `{command}`, or install the locked versions. "
        "With `libraries: isolate` in skillpin.yaml, it runs on those."
    )
    if any(move.name in installed().outdated for move in moves):
        hint += "\nThis process imported a library before it was replaced. Restart it."
    return Fault(CODE, message, hint, severity="error" if is_refused else "warning")


def isolated_source(pack: Pack, locked: LockedLibraries, *, is_edited: bool) -> PackSource:
    """Describe the same pack in an environment that has its locked libraries."""
    now = installed()
    versions, needs = dict(locked.versions), list(locked.requires)
    covered = {normalise(requirement.name) for requirement in parsed(needs) if applies(requirement)}
    for line in requirements_of(pack, now):
        (name,) = names_in([line])
        # An import that only this platform makes, or that an edit has added.
        if name not in covered and name in now.versions and (is_edited or name in versions):
            versions.setdefault(name, public(now.versions[name]))
            needs.append(line)
    return replace(pack.source, libraries=versions, needs=tuple(sorted(set(needs))))
