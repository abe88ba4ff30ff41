"""Cuts data of any size to what a page can show."""

from typing import Any, NamedTuple, TypedDict

MAX_CHARACTERS = 100_000
MAX_NODES = 2000

Path = list[str | int]


class Preview(TypedDict):
    """As much of a value as can be shown, and the ways to those of its parts that have more."""

    value: Any
    cuts: list[Path]


class _Size(NamedTuple):
    """How much a value holds, or may hold."""

    characters: int
    nodes: int

    def without(self, other: "_Size") -> "_Size":
        return _Size(self.characters - other.characters, self.nodes - other.nodes)

    def holds(self, other: "_Size") -> bool:
        return other.characters <= self.characters and other.nodes <= self.nodes


def preview(value: Any, *, share: float = 1) -> Preview:
    """Return as much of a value as fits this share of `MAX_CHARACTERS` and `MAX_NODES`.

    A list loses its end. The fields of an object share the room, so that a long one hides none of the others.
    """
    cuts: list[Path] = []
    room = _Size(int(MAX_CHARACTERS * share), int(MAX_NODES * share))
    return {"value": _cut(value, room, [], cuts), "cuts": cuts}


def _cut(value: Any, room: _Size, path: Path, cuts: list[Path]) -> Any:
    if not isinstance(value, str | list | dict) or room.holds(_measure(value, room)):
        return value
    if isinstance(value, str):
        cuts.append(path)
        return value[: max(room.characters, 0)]
    room = room.without(_Size(0, 1))
    return _cut_list(value, room, path, cuts) if isinstance(value, list) else _cut_object(value, room, path, cuts)


def _cut_list(items: list[Any], room: _Size, path: Path, cuts: list[Path]) -> list[Any]:
    kept: list[Any] = []
    for index, item in enumerate(items):
        size = _measure(item, room)
        if not room.holds(size):
            if not kept and room.nodes > 0:  # Of a later item, a part would pass for the whole.
                kept.append(_cut(item, room, [*path, index], cuts))
            break
        kept.append(item)
        room = room.without(size)
    if len(kept) < len(items):
        cuts.append(path)
    return kept


def _cut_object(fields: dict[str, Any], room: _Size, path: Path, cuts: list[Path]) -> dict[str, Any]:
    names = []  # Of the fields that are shown. They may take half of the room.
    for_names = _Size(room.characters // 2, room.nodes // 2)
    for name in fields:
        for_names = for_names.without(_Size(len(name), 1))
        if min(for_names) < 0:
            cuts.append(path)
            break
        names.append(name)
        room = room.without(_Size(len(name), 0))

    # What the smaller fields leave of their even share goes to the larger ones.
    kept = {}
    smallest_first = sorted(names, key=lambda name: _measure(fields[name], room))
    for number, name in enumerate(smallest_first):
        others = len(names) - number
        kept[name] = _cut(fields[name], _Size(room.characters // others, room.nodes // others), [*path, name], cuts)
        room = room.without(_measure(kept[name], room))
    return {name: kept[name] for name in names}


def _measure(value: Any, most: _Size) -> _Size:
    """Return the size of a value. The count stops once that is over `most`."""
    characters = nodes = 0
    pending = [value]
    while pending and characters <= most.characters:
        part = pending.pop()
        nodes += 1
        if isinstance(part, str):
            characters += len(part)
        elif isinstance(part, list | dict):
            if nodes + len(pending) + len(part) > most.nodes:
                return _Size(characters, most.nodes + len(part) + 1) if part else _Size(characters, nodes)
            characters += sum(map(len, part)) if isinstance(part, dict) else 0
            pending += part.values() if isinstance(part, dict) else part
    return _Size(characters, nodes)
