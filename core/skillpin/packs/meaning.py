"""Compares two derived contracts by what they mean. Versions of pydantic spell the same schema in different ways."""

import json
from collections.abc import Iterator
from typing import Any, Protocol

from skillpin.packs.changes import Change, changes
from skillpin.packs.pack import Pack
from skillpin.schemas.fields import Fields
from skillpin.yaml.fields import reachable_defs

_NOTES = ("description", "default", "examples", "deprecated")


class HasFields(Protocol):
    """A skill, or what stands for one."""

    @property
    def inputs(self) -> Fields:
        """What it takes."""

    @property
    def outputs(self) -> Fields:
        """What it gives."""


def differences(old: HasFields, new: HasFields) -> list[Change]:
    """Return the changes in what two contracts admit, or tell their readers."""
    before, after = ({"inputs": side.inputs.schema, "outputs": side.outputs.schema} for side in (old, new))
    found = []
    for change in changes(before, after):
        side = f"{change.side}s"
        if change.bump != "patch" or _notes(before[side], change.field) != _notes(after[side], change.field):
            found.append(change)
    return found


def unused_entries(pack: Pack) -> list[str]:
    """Return the keys in a pack's contracts file that no decorated function has."""
    if not pack.contracts:
        return []
    used = {pack.contracts.key_of(pin) for pin, skill in pack.skills.items() if skill.is_decorated}
    return [key for key in pack.contracts.skills if key not in used]


def _notes(side: dict[str, Any], name: str) -> set[str]:
    """Return what a field and its types say besides their rules."""
    schema = side["properties"][name]
    types = reachable_defs(schema, side.get("$defs", {}))
    return set(_notes_in([schema, *types.values()], owner=""))


def _notes_in(part: Any, owner: str) -> Iterator[str]:
    if isinstance(part, list):
        for item in part:
            yield from _notes_in(item, owner)
    elif isinstance(part, dict):
        for key, value in part.items():
            if key == "properties" and isinstance(value, dict):
                for name, schema in value.items():
                    yield from _notes_in(schema, name)
            elif key in _NOTES:
                yield json.dumps([owner, key, value], sort_keys=True)
            else:
                yield from _notes_in(value, owner)
