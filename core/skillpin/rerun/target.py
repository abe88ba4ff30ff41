"""The step that `--from` names."""

import re
from typing import Literal

_SEGMENT = re.compile(r"(?:\d+/)?(?P<name>.*?)(?:\[(?P<index>\w+)\])?", re.DOTALL)


class Target:
    """A step's id or path, such as `total`, `report.count` or `each[3]`. Without an index, it means every item."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.is_found = False
        self._segments = _split(text)

    def names_call(self, path: str, name: str) -> bool:
        """Return whether the target is the call or the `ctx.step` at this path: by that, or by its `name`."""
        return "is" in (self.relation(path), self.relation(f"{path.rpartition('.')[0]}.{name}"))

    def relation(self, path: str) -> Literal["is", "encloses"] | None:
        """Return whether the step at this path is the target, has it somewhere below itself, or neither."""
        segments = _split(path)
        if len(segments) > len(self._segments):
            return None
        for (name, index), (wanted, wanted_index) in zip(segments, self._segments, strict=False):
            if name != wanted or (index and wanted_index and index != wanted_index):
                return None
        is_loop_of_target = self._segments[len(segments) - 1][1] and not segments[-1][1]
        if len(segments) < len(self._segments) or is_loop_of_target:
            return "encloses"
        self.is_found = True
        return "is"


def _split(path: str) -> list[tuple[str, str | None]]:
    """Return the name and the index of each part of a path."""
    matches = filter(None, map(_SEGMENT.fullmatch, path.split(".")))
    return [(match["name"], match["index"]) for match in matches]
