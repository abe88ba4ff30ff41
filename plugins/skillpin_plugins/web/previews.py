"""Cuts data of any size to what a page can show."""

from typing import Any, TypedDict

MAX_CHARACTERS = 100_000
MAX_NODES = 2000


class Preview(TypedDict):
    """The start of a value, and whether there is more."""

    value: Any
    is_cut: bool


def preview(value: Any) -> Preview:
    """Return as much of a value as fits `MAX_CHARACTERS` and `MAX_NODES`."""
    cutter = _Cutter()
    start = cutter.cut(value)
    return {"value": start, "is_cut": cutter.is_cut}


class _Cutter:
    """Copies a value until its budget of characters or of nodes is spent."""

    def __init__(self) -> None:
        self.is_cut = False
        self._characters_left = MAX_CHARACTERS
        self._nodes_left = MAX_NODES

    def cut(self, node: Any) -> Any:
        """Return the part of a value that the budget still allows."""
        self._nodes_left -= 1
        if isinstance(node, str):
            start = node[: self._characters_left]
            self._characters_left -= len(start)
            if len(start) < len(node):
                self.is_cut = True
            return start
        if not isinstance(node, dict | list):
            return node
        entries = node.items() if isinstance(node, dict) else enumerate(node)
        pairs = []
        for key, part in entries:
            if self._nodes_left <= 0 or not self._characters_left:
                self.is_cut = True
                break
            cut_key = self.cut(key) if isinstance(key, str) else key
            pairs.append((cut_key, self.cut(part)))
        return dict(pairs) if isinstance(node, dict) else [part for _, part in pairs]
