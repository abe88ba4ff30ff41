"""A value read from a YAML file, which remembers where it stood."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from skillpin.faults import Fault, Severity

_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")  # As the YAML parser counts them.
_LONGEST_EXCERPT = 200


class Document:
    """The text of one file. `path` is where its author would edit it."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = text

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_BREAK.split(self.text)

    def fault(self, line: int, column: int, code: str, message: str, hint: str, severity: Severity = "error") -> Fault:
        excerpt = self.lines[line - 1].rstrip() if line <= len(self.lines) else ""
        if len(excerpt) > _LONGEST_EXCERPT:
            start = max(0, column - _LONGEST_EXCERPT // 2)
            excerpt = f"{'…' if start else ''}{excerpt[start : start + _LONGEST_EXCERPT]}…"
        return Fault(code, message, hint, str(self.path), line, column, severity, excerpt)


class Node:
    """`value` is a scalar, a list of nodes or a dict of nodes. `text` is a scalar as it was written.

    `start` and `end` are offsets in the document's text. An alias is the very node that it names.
    """

    __slots__ = ("column", "document", "end", "keys", "line", "start", "text", "value")

    def __init__(self, document: Document, line: int, column: int, start: int, value: Any, text: str = "") -> None:
        self.document = document
        self.line = line
        self.column = column
        self.start = self.end = start
        self.value = value
        self.text = text
        self.keys: dict[str, Node] | None = None

    def data(self) -> Any:
        """The plain value, sharing nothing with any other."""
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.data() for node in self.value]
        return self.value

    def fill(self, data: Any) -> Node:
        """Make it hold this plain value, all of whose parts then stand at its place."""

        def part(each: Any) -> Node:
            return Node(self.document, self.line, self.column, self.start, None).fill(each)

        if isinstance(data, dict):
            self.value = {key: part(each) for key, each in data.items()}
        else:
            self.value = [part(each) for each in data] if isinstance(data, list) else data
        return self

    def get(self, key: str) -> Node | None:
        return self.value.get(key) if isinstance(self.value, dict) else None

    def plain(self, key: str, default: Any = None) -> Any:
        """The plain value under `key`, or `default` if there is none or it is empty."""
        node = self.get(key)
        return default if node is None or node.value is None else node.data()

    def key(self, key: str) -> Node:
        """Where `key` stands in this mapping; the mapping itself if it has no such key."""
        return (self.keys or {}).get(key, self)

    def entries(self, key: str) -> Iterator[tuple[Node, Node]]:
        """The keys and values of the mapping under `key`, but for `x-` keys."""
        node = self.get(key)
        if node and isinstance(node.value, dict):
            yield from ((node.key(name), child) for name, child in node.value.items() if not name.startswith("x-"))

    def elements(self, key: str) -> list[Node]:
        """The list under `key`. A single value stands for a list of one."""
        node = self.get(key)
        if node is None or node.value is None:
            return []
        return node.value if isinstance(node.value, list) else [node]

    def descend(self, path: tuple[str | int, ...]) -> Node:
        """The deepest node along `path`."""
        node = self
        for key in path:
            try:
                node = node if isinstance(node.value, str) else node.value[key]
            except (LookupError, TypeError):
                break
        return node

    def fault(self, code: str, message: str, hint: str = "", severity: Severity = "error", near: str = "") -> Fault:
        """A fault at this value or, if that spans several lines, at the text `near` within it."""
        line, column = self.line, self.column
        found = self.document.text.find(near, self.start, self.end) if near else -1
        if found >= 0 and len(before := _LINE_BREAK.split(self.document.text[self.start : found])) > 1:
            line, column = line + len(before) - 1, len(before[-1]) + 1
        return self.document.fault(line, column, code, message, hint, severity)
