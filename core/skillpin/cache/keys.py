"""Makes the key of a cached result from all that can decide it."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from skillpin.flows.plan import BoundSkill
from skillpin.packs.changes import contract_of
from skillpin.packs.libraries import libraries_of
from skillpin.packs.reach import code_hash, files_of, keys_of
from skillpin.records import Json

_code_hashes: WeakKeyDictionary[BoundSkill, str] = WeakKeyDictionary()


def key_of(bound: BoundSkill, inputs: Json, *, options: Mapping[str, Any], files: Mapping[str, str | None]) -> str:
    """Return the key of a skill's result. This may parse its pack, so call it in a thread.

    Args:
        inputs: The order of the keys within an input counts, since a skill can see it.
        options: The values of the step's keys that plugins add.
        files: The stamps of the files that the inputs name.
    """
    if bound not in _code_hashes:
        _code_hashes[bound] = _hash(sorted(_hash(_code_of(each)) for each in bound.reachable))
    given = [sorted(inputs.items()), _defaults_of(bound, inputs), sorted(options.items())]
    return _hash([bound.pin, _code_hashes[bound], *given, sorted(files.items())])


def _defaults_of(bound: BoundSkill, inputs: Json) -> list[tuple[str, str, str]]:
    """Return the computed defaults that may be used. Which inputs the skills below will be given is not known."""
    calls_itself = any(bound in each.reaches() for each in bound.reachable)
    return sorted(
        (each.pin, name, value_hash)
        for each in bound.reachable
        if each.implementation
        for name, value_hash in each.implementation.computed_defaults.items()
        if each is not bound or calls_itself or name not in inputs
    )


def _code_of(bound: BoundSkill) -> Json:
    """Describe one skill's own code. An edit elsewhere in its pack changes nothing here, if it is out of reach."""
    skill = bound.skill
    files = files_of(skill)
    return {
        "pin": bound.pin,
        "contract": contract_of(skill),
        "keys": keys_of(skill),
        "described": [skill.description, skill.when],  # An agent chooses its tools by these.
        "files": sorted((file, code_hash(skill, file, files)) for file in files),
        "libraries": sorted(libraries_of(skill).items()),
        "settings": bound.settings_hash,
        "lent": sorted(bound.lent),  # Nothing is ever kept under such a key.
    }


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
