"""Asks the plugins for the kinds, keys, middleware and environments that a project's packs and flows may use."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.journal.topics import Topics
from skillpin.packs.environments import EnvironmentHost, Environments
from skillpin.packs.extensions import Extensions, Key, Middleware
from skillpin.packs.kinds import Kind
from skillpin.packs.pack import Skill
from skillpin.plugins import Plugins
from skillpin.yaml import file_schemas


def load_kinds(plugins: Plugins, root: Path, settings: Mapping[str, Any], topics: Topics) -> dict[str, Kind]:
    """Return the kinds of skill by key. A second kind with the same key is left out, with a fault."""
    kinds: dict[str, Kind] = {}
    for answer in plugins.call_built_ins_first("skillpin_kinds", root=root, settings=settings, topics=topics):
        for kind in answer:
            first = kinds.setdefault(kind.key, kind)
            if first is not kind:
                message = f'{type(first).__module__} and {type(kind).__module__} both add the kind "{kind.key}"'
                plugins.faults.append(Fault("duplicate-kind", message, "The second is not used. Uninstall one."))
    return kinds


def load_extensions(plugins: Plugins, kinds: Mapping[str, Kind]) -> Extensions:
    """Return the plugins' keys and middleware."""

    def middleware_for(skill: Skill, faults: list[Fault]) -> list[Middleware]:
        return plugins.call("skillpin_middleware", faults, skill=skill)

    return Extensions(_load_keys(plugins, kinds), middleware_for)


def load_environments(plugins: Plugins, host: EnvironmentHost, pack: str) -> Environments:
    """Return what makes the environment of an isolated pack.

    Raises:
        CheckError: Not exactly one plugin offers that. The pack must then not run, since it would lack its libraries.
    """
    faults: list[Fault] = []
    offers: list[Environments] = plugins.call("skillpin_environment", faults, host=host)
    if len(offers) > 1:
        names = " and ".join(type(offer).__module__ for offer in offers)
        message = f'{names} both offer an environment for pack "{pack}"'
        faults.append(Fault("duplicate-plugin", message, "Switch one off with SKILLPIN_DISABLE_PLUGINS."))
    if not offers and not faults:
        message = f'pack "{pack}" is isolated, and the plugin "isolate" is switched off or not loaded'
        hint = "Take it out of SKILLPIN_DISABLE_PLUGINS and `disable_plugins`. `skillpin check` shows a broken plugin."
        faults.append(Fault("isolate-failed", message, hint))
    if faults:
        raise CheckError(faults)
    return offers[0]


def _load_keys(plugins: Plugins, kinds: Mapping[str, Kind]) -> list[Key]:
    """Return the keys that plugins add. One that is already taken is left out, with a fault."""
    kind_keys = {name for kind in kinds.values() for name in (kind.key, *kind.options)}
    taken = {
        "flow": set(file_schemas.flow()["properties"]),
        "step": set(file_schemas.STEP["properties"]),
        "skill": set(file_schemas.skill({})["properties"]) | kind_keys,
        "pack": set(file_schemas.PACK["properties"]),
    }
    keys = []
    for answer in plugins.call_built_ins_first("skillpin_keys"):
        for key in answer:
            message = f"a plugin adds the key `{key.name}` to a {key.place}"
            if key.place not in taken:
                fault = Fault("broken-plugin", f"{message}, which takes no keys", f"Use one of: {', '.join(taken)}.")
            elif key.name in taken[key.place]:
                fault = Fault("duplicate-key", f"{message}, which already has it", "Uninstall that plugin.")
            else:
                taken[key.place].add(key.name)
                keys.append(key)
                continue
            if fault not in plugins.faults:
                plugins.faults.append(fault)
    return keys
