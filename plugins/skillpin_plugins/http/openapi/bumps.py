"""Works out which version each skill needs after a second import, by the rules of `diff`.

In a large description nearly every type holds every other, and to compare each field whole would take many minutes. So
each object type is compared once, by itself, and elsewhere a marker stands for it. A skill then needs the largest bump
of its own fields and of the types that it reaches. That can be more than `diff` would ask for.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import skillpin
from skillpin_plugins.http.openapi.drafts import Draft
from skillpin_plugins.sdk.remote.pack_files import write_file
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.yaml_text import dump

_BUMPS = ("patch", "minor", "major")
_SIDES = ("inputs", "outputs")
_CALL_KEYS = ("http", "rename")


class Renewal(NamedTuple):
    """A skill as the pack has it, and the draft that replaces it."""

    old: skillpin.Skill
    new: Draft


def bumps_of(
    project: skillpin.Project, renewals: Sequence[Renewal], old_types: Json, new_types: Json
) -> dict[str, str]:
    """Return the bump of each skill that needs one. A change of words needs none, and one of its request a patch."""
    objects = [name for name in old_types if _is_object(old_types[name]) and _is_object(new_types.get(name))]
    markers = {name: {"type": "object", "required": [f"is {name}"]} for name in objects}
    changed = {name for name in old_types if old_types[name] != new_types.get(name)}
    unmarked = changed - markers.keys()  # Their change shows only in what holds them.
    # The fields to compare, before and after: those of a skill, under its name, or a type on one side.
    contracts: dict[str | tuple[str, str], tuple[Json, Json]] = {}
    for old, new in renewals:
        before = {side: old.option(side, {}) for side in _SIDES}
        after = {side: new.keys.get(side, {}) for side in _SIDES}
        if before != after or any(unmarked & new.types[side] for side in _SIDES):
            contracts[new.name] = (before, after)
        for side, names in new.types.items():
            for name in markers.keys() & (names if unmarked & names else names & changed):
                contracts[side, name] = ({side: {"value": old_types[name]}}, {side: {"value": new_types[name]}})
    compared = _compare(project, contracts.values(), old_types | markers, new_types | markers)
    found = dict(zip(contracts, compared, strict=True))

    bumps = {}
    for old, new in renewals:
        needed = [found.get(new.name), *(found.get((side, name)) for side in _SIDES for name in new.types[side])]
        if any(old.option(key) != new.keys.get(key) for key in _CALL_KEYS):
            needed.append("patch")
        if bump := largest(needed):
            bumps[new.name] = bump
    return bumps


def largest(bumps: Iterable[str | None]) -> str | None:
    """Return the largest of these bumps, or None if there is none."""
    return max(filter(None, bumps), key=_BUMPS.index, default=None)


def _is_object(schema: object) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "object"


def _compare(
    project: skillpin.Project, contracts: Iterable[tuple[Json, Json]], old_types: Json, new_types: Json
) -> list[str | None]:
    """Return what each pair of contracts needs, if more than its words differ. They are compared as two packs."""
    pairs = list(contracts)
    if not pairs:
        return []
    with TemporaryDirectory(prefix="skillpin-") as temporary:
        folders = (Path(temporary, "before"), Path(temporary, "after"))
        for folder, types in zip(folders, (old_types, new_types), strict=True):
            write_file(folder / "pack.yaml", dump({"name": "api", "version": "1.0.0", "types": types}))
        for index, pair in enumerate(pairs):
            head = {"name": str(index), "version": "1.0.0", "http": {"service": "api", "path": "/"}}
            for folder, fields in zip(folders, pair, strict=True):
                write_file(folder / str(index) / "skill.yaml", dump(head | fields))
        try:
            changes = project.diff(*folders).data["changes"]
        except skillpin.CheckError:  # An edit, such as an example of a type, fits no marker. So nothing is proved.
            return ["major"] * len(pairs)

    bumps: list[str | None] = [None] * len(pairs)
    for change in changes:
        if change["bump"] != "patch":
            index = int(change["skill"].removeprefix("api/"))
            # What cannot be proved harmless is `unknown`.
            bumps[index] = largest([bumps[index], "minor" if change["bump"] == "minor" else "major"])
    return bumps
