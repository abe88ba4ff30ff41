"""The libraries that a pack depends on, and those that one of its skills can reach.

This parses source and metadata, so a run uses it only when it must.
"""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from skillpin.packs.imports import Imports, imports_of, runs_pack_code
from skillpin.packs.installed import Installed, installed, normalise
from skillpin.packs.pack import Pack, Skill

if TYPE_CHECKING:
    from packaging.requirements import Requirement

# A conditional import is known to work only where it was seen to.
HERE = f'sys_platform == "{sys.platform}" and python_version == "{sys.version_info[0]}.{sys.version_info[1]}"'


@dataclass
class Closure:
    """All that some requirements lead to, by the metadata of what is installed.

    Attributes:
        needed: The distributions that are needed on this platform, be they installed or not.
        ruled_out: Those that a marker leaves to other platforms.
    """

    needed: set[str] = field(default_factory=set)
    ruled_out: set[str] = field(default_factory=set)


class _Needs(NamedTuple):
    """What a pack needs directly: its requirements, and the distributions that its code imports."""

    requirements: list[str]
    imported: Collection[str]


_needs: WeakKeyDictionary[Pack, tuple[Installed, _Needs]] = WeakKeyDictionary()
_reached: WeakKeyDictionary[Skill, tuple[Installed, Mapping[str, str]]] = WeakKeyDictionary()


def libraries_of(skill: Skill) -> Mapping[str, str]:
    """Return the libraries that a skill's own code can reach, with the versions that it would run on now.

    They are those that its files import, and what these need. Where that cannot be proved, they are the whole pack's.
    """
    if not runs_pack_code(skill):
        return {}
    now = installed()
    if skill not in _reached or _reached[skill][0] is not now:
        _reached[skill] = now, _find_libraries(skill, now)
    return _reached[skill][1]


def _find_libraries(skill: Skill, now: Installed) -> Mapping[str, str]:
    imports = imports_of([skill])
    if imports.is_complete and not imports.modules:
        return {}
    if skill.pack.source.libraries is not None:  # Its metadata is in another environment, so all of that counts.
        return skill.pack.source.libraries
    names = _reached_by(skill, imports, now) & now.in_use.keys()
    return {name: now.in_use[name] for name in sorted(names)}


def _reached_by(skill: Skill, imports: Imports, now: Installed) -> set[str]:
    needs = _needs_of(skill.pack, now)
    whole = closure_of(needs.requirements, now, own_distribution(skill.pack)).needed
    if not imports.is_complete:
        return whole
    # What the pack requires and never imports, such as a database's driver, may be loaded by any of its libraries.
    pending = [*_providers(imports, now), *(names_in(needs.requirements) - set(needs.imported))]
    reached = set()
    while pending:
        name = pending.pop()
        if name in whole and name not in reached:
            reached.add(name)
            pending += names_in(now.requirements(name))  # The optional ones too, if the pack has them.
    return reached


def requirements_of(pack: Pack, now: Installed) -> list[str]:
    """Return what a pack needs directly: what its distribution requires, and what else its code imports.

    skillpin does not count. Nor does another pack, unless it is imported: a pin of it has its own entry in the lock.
    """
    return _needs_of(pack, now).requirements


def _needs_of(pack: Pack, now: Installed) -> _Needs:
    if pack not in _needs or _needs[pack][0] is not now:
        _needs[pack] = now, _find_needs(pack, now)
    return _needs[pack][1]


def _find_needs(pack: Pack, now: Installed) -> _Needs:
    if not any(map(runs_pack_code, pack.skills.values())):
        return _Needs([], ())
    imports = imports_of(pack.skills.values())
    imported = _providers(imports, now)
    own = own_distribution(pack)
    if not imports.is_complete and _has_other_packages(pack, own, now):
        imported[own] = True

    lines = []
    for requirement in parsed(pack.source.requires):
        name = normalise(requirement.name)
        if name != "skillpin" and (name in imported or not now.has_pack(name)):
            lines.append(str(requirement))
    for name in imported.keys() - names_in(lines):
        lines.append(name if imported[name] else f"{name}; {HERE}")
    return _Needs(sorted(set(lines)), imported.keys())


def own_distribution(pack: Pack) -> str:
    """Return the normalised name of the pack's own distribution. A folder pack has none."""
    return normalise(pack.source.distribution or "")


def _has_other_packages(pack: Pack, distribution: str, now: Installed) -> bool:
    """Return whether the pack's distribution has modules that are neither in the pack nor a package above it."""
    package = f"{pack.source.package}."
    modules = (f"{module}." for module in now.modules(distribution)) if distribution in now.versions else ()
    return any(
        not module.startswith((package, "__editable__")) and not package.startswith(module) for module in modules
    )


def _providers(imports: Imports, now: Installed) -> dict[str, bool]:
    """Return the distributions that supply these imports, each with whether it is imported for certain."""
    found: dict[str, bool] = {}
    for module, is_certain in imports.modules.items():
        for name in now.providers(module) - {"skillpin"}:
            found[name] = is_certain or found.get(name, False)
    return found


def closure_of(requirements: Iterable[str], now: Installed, own: str) -> Closure:
    """Follow a pack's requirements through what is installed, with their markers and extras.

    The way leads neither through skillpin nor through the pack's `own` distribution, which may be a later release.
    """
    found = Closure()
    pending = [(requirement, "") for requirement in parsed(requirements)]
    followed = set()
    while pending:
        requirement, extra = pending.pop()
        name = normalise(requirement.name)
        if name == "skillpin":
            continue
        if not applies(requirement, extra):
            if "extra ==" not in str(requirement.marker) or f'extra == "{extra}"' in str(requirement.marker):
                found.ruled_out.add(name)
            continue
        found.needed.add(name)
        for wanted in ("", *map(normalise, requirement.extras)):
            if (name, wanted) not in followed and name != own:
                followed.add((name, wanted))
                pending += [(inner, wanted) for inner in parsed(now.requirements(name))]
    found.ruled_out -= found.needed
    return found


def applies(requirement: "Requirement", extra: str = "") -> bool:
    """Return whether a requirement holds on this platform. One whose marker makes no sense does."""
    try:
        return not requirement.marker or requirement.marker.evaluate({"extra": extra})
    except (ValueError, KeyError):
        return True


def names_in(requirements: Iterable[str]) -> set[str]:
    """Return the distributions that these requirements name."""
    return {normalise(requirement.name) for requirement in parsed(requirements)}


def parsed(requirements: Iterable[str]) -> Iterator["Requirement"]:
    """Yield each requirement that is valid. No installer would have followed the others."""
    for line in requirements:
        from packaging.requirements import InvalidRequirement, Requirement

        with suppress(InvalidRequirement):
            yield Requirement(line)
