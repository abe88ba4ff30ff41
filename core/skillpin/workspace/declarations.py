"""Finds the slips under `disable:` and `effects:` in skillpin.yaml, which both name packs, skills and pins."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from skillpin.errors import CheckError
from skillpin.faults import Fault, listed, nearest
from skillpin.packs.pack import Skill
from skillpin.workspace.settings import SETTINGS_FILES
from skillpin.workspace.workspace import Workspace
from skillpin.yaml.loader import read_yaml


def declaration_faults(workspace: Workspace) -> Iterator[Fault]:
    """Warn of each name that names nothing, and of each declaration of effects that does not hold."""
    registry = workspace.registry
    yield from _unknown_names(workspace, "disable", registry.disabled)
    yield from _unknown_names(workspace, "effects", registry.declared_effects)
    if registry.declared_effects:
        yield from _lowered_effects(workspace)


def _unknown_names(workspace: Workspace, key: str, names: Iterable[str]) -> Iterator[Fault]:
    registry = workspace.registry
    for name in sorted(set(names) - registry.found.keys()):
        pins = [*registry.lock.pins, *(pin for pack in registry.packs(name.partition("/")[0]) for pin in pack.skills)]
        known = sorted({*registry.found, *(text for pin in pins for text in (pin.pack, pin.name, str(pin)))})
        if name not in known:
            guess = nearest(name, known)
            hint = f'Did you mean "{guess}"?' if guess else "Correct it, or remove it."
            message = f'`{key}:` names "{name}", which is not at hand'
            yield _warning(workspace, (key, name), "unknown-skill", message, hint)


def _lowered_effects(workspace: Workspace) -> Iterator[Fault]:
    """Warn of each declaration that is weaker than what the author of a skill has stated."""
    registry = workspace.registry
    declared = registry.declared_effects
    overruled: dict[str, list[Skill]] = {}
    for skill in registry.skills():
        pin = skill.pin
        name = next((name for name in (str(pin), pin.name, pin.pack) if name in declared), None)
        if name and registry.effects_of(skill) != declared[name]:
            overruled.setdefault(name, []).append(skill)
    for name, skills in overruled.items():
        stated = listed(dict.fromkeys(f"{skill.pin} states `{skill.stated_effects}`" for skill in skills), 5)
        message = f'`effects:` declares "{name}" as `{declared[name]}`, but {stated}, and that holds'
        hint = "A project cannot lower what an author has stated. Name only the skills that state nothing."
        yield _warning(workspace, ("effects", name), "effects-lowered", message, hint)


def _warning(workspace: Workspace, at: tuple[str, str], code: str, message: str, hint: str) -> Fault:
    """Return a warning at a name in a section of skillpin.yaml."""
    section, name = at
    for file in SETTINGS_FILES:
        with suppress(CheckError):
            node = read_yaml(workspace.root / file, []).descend((section,))
            return node.key(name).fault(code, message, hint, "warning")
    return Fault(code, message, hint, str(workspace.root / SETTINGS_FILES[0]), severity="warning")
