"""Explains why `upgrade` leaves a pin as it is, when no flow stands in the way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from skillpin.faults import has_errors, listed, shown_path
from skillpin.packs.registry import Registry
from skillpin.pins import Pin, version_key
from skillpin.workspace.workspace import Workspace


def held_back(
    workspace: Workspace, pins: Iterable[Pin], others: Mapping[Pin, Sequence[Path]]
) -> Iterator[tuple[Pin, str]]:
    """Yield a reason for each of these pins that a user may have expected to move.

    `others` has, for each pin, the flows that use it and were not chosen with `--flow`.
    """
    registry = workspace.registry
    for pin in pins:
        if reason := _version_reason(registry, pin) or _code_reason(registry, pin, others.get(pin, ())):
            yield pin, reason


def _version_reason(registry: Registry, pin: Pin) -> str | None:
    """Say why no newer version was tried. One that was tried and does not fit is reported with its flow."""
    now = version_key(pin.version)
    reason = None
    for version in registry.versions(pin):
        if version_key(version) <= now:
            continue
        if registry.is_disabled(pin._replace(version=version)):
            reason = f"{version} is switched off by `disable:`"
        elif version_key(version).prerelease and not now.prerelease:
            reason = f"{version} is a pre-release, which you have to pin yourself"
        else:
            return None
    return reason


def _code_reason(registry: Registry, pin: Pin, others: Sequence[Path]) -> str | None:
    """Say why a pin does not get the code of the installed release."""
    packs = registry.packs(pin.pack)
    if any(has_errors(pack.faults) for pack in packs):
        return f'pack "{pin.pack}" has faults, which `skillpin check` lists'
    entry = registry.lock.pins.get(pin)
    if not entry or not entry.digest or any(pack.digest == entry.digest for pack in packs):
        return None
    if not packs:
        return f'pack "{pin.pack}" is not installed, so only its locked code is at hand'
    locked = registry.lock.snapshots[entry.digest]
    pack = packs[0]
    sort = "working pack" if pack.source.origin == "working" else "installed release"
    available = f"the {sort}, {pack.version},"
    if version_key(pack.version) < version_key(locked.version):
        return f"{available} is older than the locked {locked.version}"
    if not any(offered.name == pin.name for offered in pack.skills):
        return f"{available} no longer has this skill"
    if pin in pack.skills and others:
        users = f"{listed(map(shown_path, others), 5)} {'uses' if len(others) == 1 else 'use'}"
        remedy = f"To move it to pack version {pack.version} for all, leave out --flow"
        return f"the lock has one digest for a pin, and {users} it too. {remedy}"
    return None
