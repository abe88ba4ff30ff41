"""Compares two results, for `test`, `eval` and `replay`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal

from skillpin.files.finding import is_reference
from skillpin.values import Path, dotted

_MISSING = object()
_INDEX = r"\[\d+\]"


@dataclass(frozen=True)
class Difference:
    """One place where two results differ.

    Attributes:
        path: The place, such as `lines[2].price`.
        old: The first result's value there, or None if it has none.
        new: The second result's value there, or None if it has none.
        change: `added` if only the second result has a value there, `removed` if only the first, or else `changed`.
    """

    path: str
    old: Any
    new: Any
    change: Literal["changed", "added", "removed"] = "changed"

    def to_json(self) -> dict[str, Any]:
        """Return the difference as `--json` prints it."""
        return {"path": self.path, "old": self.old, "new": self.new, "change": self.change}


def compare(
    old: Any, new: Any, *, partial: bool = False, ignore: Iterable[str] = (), path: str = ""
) -> list[Difference]:
    """Return each place where two JSON values differ. 1 equals 1.0, and true equals neither.

    Args:
        old: The recorded or the expected value.
        new: The value to compare with it.
        partial: An object in `old` may leave out fields, at any depth. An empty one below the top must be empty.
        ignore: Paths that do not count, with all that is below them. `*` stands for any one name or index, and an
            index may be left out: `lines[*].id` and `lines.id` are the same.
        path: What goes before each path.
    """
    found = _walk(old, new, (path,) if path else (), partial=partial, is_top=True)
    patterns = [_pattern_of(text) for text in ignore]
    return [each for each in found if not any(pattern.match(each.path) for pattern in patterns)]


def _walk(old: Any, new: Any, path: Path, *, partial: bool, is_top: bool = False) -> Iterator[Difference]:
    if is_reference(old) and is_reference(new) and old["$file"] != new["$file"]:  # Files with other bytes.
        yield Difference(dotted(path), old, new)
    elif isinstance(old, dict) and isinstance(new, dict) and (old or is_top or not partial):
        for key in old if partial else {**old, **new}:
            yield from _walk(old.get(key, _MISSING), new.get(key, _MISSING), (*path, key), partial=partial)
    elif isinstance(old, list) and isinstance(new, list):
        for index, (old_item, new_item) in enumerate(zip_longest(old, new, fillvalue=_MISSING)):
            yield from _walk(old_item, new_item, (*path, index), partial=partial)
    elif old is _MISSING:
        yield Difference(dotted(path), None, new, "added")
    elif new is _MISSING:
        yield Difference(dotted(path), old, None, "removed")
    elif old != new or isinstance(old, bool) != isinstance(new, bool):  # To Python, True == 1.
        yield Difference(dotted(path), old, new)


def _pattern_of(text: str) -> re.Pattern[str]:
    """Return what matches the paths at or below an ignored one. Those of outputs may be written with `outputs.`."""
    spellings = dict.fromkeys([text, text.removeprefix("outputs.")])
    alternatives = "|".join(map(_expression_of, spellings))
    return re.compile(rf"(?:{alternatives})(?:$|[.\[])")


def _expression_of(text: str) -> str:
    names = []
    for name in re.sub(r"\[\*?\]", "", text).split("."):
        names.append(re.escape(name).replace(r"\*", r"[^.\[]*") + f"(?:{_INDEX})*")
    return r"\.".join(names)
