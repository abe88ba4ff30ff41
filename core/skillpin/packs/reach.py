"""What can decide a skill's result: its files, its keys in skill.yaml, and the skills of its pack that it uses.

Nothing here runs a pack's code. What cannot be ruled out counts as within reach.
"""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from skillpin.errors import CheckError, FaultList
from skillpin.faults import has_errors
from skillpin.packs.discovery import PACK_FILES
from skillpin.packs.pack import Skill
from skillpin.pins import Pin
from skillpin.yaml.loader import parse_yaml

# These name the skill, describe it, or are its contract. Any other key may change what a call does.
_PASSIVE_KEYS = {"name", "version", "description", "when", "deprecated", "examples", "effects", "inputs", "outputs"}
_PASSIVE_KEYS |= {"cache"}  # It decides whether a call is made, and not what the call does.


def files_of(skill: Skill) -> dict[str, bool]:
    """Find the files of its pack that a skill can reach, leaving aside the skills that it uses.

    Returns:
        For each file, True if the skill is known to use it, and False if that only cannot be ruled out.
    """
    pack = skill.pack
    if skill.is_flow:
        return {file: True for file in pack.files if file not in PACK_FILES}
    try:
        if skill.kind == "flow":
            return {skill.find(skill.spec): True}
        reached = dict(pack.kinds[skill.kind].reach(skill))
    except (CheckError, KeyError):  # The skill names a file that is missing, or its kind is not installed.
        reached = dict.fromkeys(pack.files, False)
    # Definitions change with every release, and are compared by what they say.
    definitions = {*PACK_FILES, *(other.file for other in pack.skills.values() if not other.is_decorated)}
    if pack.contracts:
        definitions.add(pack.contracts.file)
    return {file: is_known for file, is_known in reached.items() if is_known or file not in definitions}


def code_hash(skill: Skill, file: str, reached: Collection[str]) -> str | None:
    """Return a hash of what a file means to a skill that can reach these files, or None if the pack lacks it.

    That is the hash of its content, except for a module with decorated functions: see `slicing`.
    """
    pack = skill.pack
    modules = {other.file for other in pack.skills.values() if other.is_decorated}
    if not modules or file not in pack.files or file not in {*modules, "__init__.py"}:  # That may hold the version.
        return pack.files.get(file)
    from skillpin.packs.slicing import hash_of_slice

    function = skill.spec.rpartition(":")[2] if file == skill.file else None
    others = (pack.read(other) for other in reached if other != file and other.endswith(".py"))
    module_name = posixpath.basename(file).removesuffix(".py")
    return hash_of_slice(pack.read(file), module_name, function, others) or pack.files[file]


def keys_of(skill: Skill) -> dict[str, Any]:
    """Return the keys of its skill.yaml that bear on a call, such as the kind key, `checks` and `retry`."""
    keys = skill.node.data()
    active = {key: value for key, value in keys.items() if key not in _PASSIVE_KEYS and not key.startswith("x-")}
    pins = (Pin.parse(node.text) for node in skill.required)
    return active | shown_by(skill, [skill.pack.skills[pin] for pin in pins if pin and pin in skill.pack.skills])


def shown_by(skill: Skill, called: Sequence[Skill]) -> dict[str, Any]:
    """Return the documentation that its kind makes use of, as a prompt does of its examples."""
    kind = skill.pack.kinds.get(skill.kind)
    return dict(kind.shown(skill, called)) if kind and not has_errors(skill.known_faults) else {}


def skills_of(skill: Skill) -> dict[Pin, Skill]:
    """Find the skills of its own pack that a skill can use, at any depth. They run from the same snapshot."""
    found: dict[Pin, Skill] = {}
    pending = [skill]
    while pending:
        for text in _pins_named_by(pending.pop()):
            pin = Pin.parse(text)
            if pin and pin != skill.pin and pin not in found and pin in skill.pack.skills:
                found[pin] = skill.pack.skills[pin]
                pending.append(found[pin])
    return found


def _pins_named_by(skill: Skill) -> Iterator[str]:
    yield from (node.text for node in skill.required)
    yield from (node.text for site in skill.calls.sites for node in site.pins())
    yield from _uses_in(skill.node.plain("checks"))
    if skill.kind == "flow":
        try:
            file = skill.find(skill.spec)
            flow = parse_yaml(skill.pack.read(file), skill.pack.source.folder / file, FaultList())
        except CheckError:  # It cannot run, so it uses nothing.
            return
        yield from _uses_in(flow.plain("steps"))


def _uses_in(data: Any) -> Iterator[str]:
    """Yield the value of every `uses`: of steps, of their checks and of their fallbacks."""
    if isinstance(data, dict):
        if isinstance(data.get("uses"), str):
            yield data["uses"]
        data = list(data.values())
    if isinstance(data, list):
        for part in data:
            yield from _uses_in(part)
