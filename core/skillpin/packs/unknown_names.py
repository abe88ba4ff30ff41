"""Finds the config values and the lent resources that nothing takes. Such a slip would otherwise pass in silence.

All the versions of a pack get the same config, so a name is known if any version at hand knows it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices, has_errors, nearest
from skillpin.packs.pack import Pack
from skillpin.packs.provided import Needs
from skillpin.packs.registry import Registry


def unknown_names(registry: Registry, pack: Pack, needs: Needs) -> list[Fault]:
    """Return the faults of what a pack is provided. Its other skills are loaded only if `needs` leave a doubt."""
    faults = []
    if needs.config is not None:
        faults += [fault for name, fault in unknown_packs(registry).items() if nearest(name, [pack.name])]
        faults += unknown_config(registry, pack, needs.config)
    if needs.resources:
        faults += unknown_resources(registry, pack, needs.resources)
    return faults


def unknown_packs(registry: Registry) -> dict[str, Fault]:
    """Return a fault for each name under `config:` that is no pack's."""
    provisions = registry.reader.provisions
    known = pack_names(registry)
    return {
        name: provisions.of(name).fault((), "there is no such pack", choices("Packs at hand", name, known))
        for name in provisions.configured_packs
        if name not in known
    }


def pack_names(registry: Registry) -> list[str]:
    """Return the names of the packs that are found or locked."""
    return sorted({*registry.found, *(pin.pack for pin in registry.lock.pins)})


def unknown_config(registry: Registry, pack: Pack, taken: Collection[str] = ()) -> Iterator[Fault]:
    """Yield a fault for each value that no version of the pack takes. Those that are `taken` need no search."""
    given = pack.provided.config
    known = set(taken)
    for version in _versions(registry, pack, while_in_doubt=lambda: not given.keys() <= known):
        known.update(version.config)
    if not given.keys() <= known:  # A class whose fields do not show in the source.
        known.update(name for needs in _needs_in(pack) for name in needs.config or ())
    for name in given:
        if name not in known:
            hint = choices("It takes", name, sorted(known))
            yield pack.provided.fault([name], f'pack "{pack.name}" takes no such value', hint)


def unknown_resources(registry: Registry, pack: Pack, taken: Collection[str] = ()) -> Iterator[Fault]:
    """Yield the same for lent resources."""
    lent = pack.provided.resources
    known = set(taken)
    for version in _versions(registry, pack, while_in_doubt=lambda: not lent.keys() <= known):
        known.update(name for needs in _needs_in(version) for name in needs.resources)
    for name in lent:
        if name not in known:
            message = f'`Project(resources=...)` lends "{pack.name}/{name}", which no skill of that pack needs'
            yield Fault("unknown-resource", message, choices("Its skills need", name, sorted(known)))


def _versions(registry: Registry, pack: Pack, *, while_in_doubt: Callable[[], bool]) -> Iterator[Pack]:
    """Yield the pack and then its other snapshots, reading each only if there is still a doubt."""

    def every() -> Iterator[Pack]:
        yield pack
        yield from registry.packs(pack.name)
        for locked in registry.lock.snapshots.values():
            if locked.pack == pack.name:
                with suppress(CheckError):
                    yield registry.locked_pack(locked, Fault)

    versions = every()
    while while_in_doubt() and (version := next(versions, None)):
        yield version


def _needs_in(pack: Pack) -> Iterable[Needs]:
    """Load a pack's skills, and return their needs. Those that cannot be loaded have faults of their own."""
    found = []
    for skill in pack.skills.values():
        if skill.kind in pack.kinds and not has_errors(skill.faults):
            with suppress(CheckError):
                found.append(pack.implementation(skill).needs)
    return [needs for needs in found if needs]
