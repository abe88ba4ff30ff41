"""A value read from a YAML file, which remembers where it stood."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from skillpin.faults import Fault, Severity

_LINE_BREAK = "\r\n|[\n\r\x85\u2028\u2029]"  # As the YAML parser counts them.
_MAX_EXCERPT = 200


class Document:
    """The text of one file. `path` is where its author would edit it."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = text

    @cached_property
    def lines(self) -> list[str]:
        """Its lines, without their line breaks."""
        return re.split(_LINE_BREAK, self.text)

    def fault(self, line: int, column: int, code: str, message: str, hint: str, severity: Severity = "error") -> Fault:
        """Return a fault at this line and column, with an excerpt of the line."""
        excerpt = self.lines[line - 1].rstrip() if line <= len(self.lines) else ""
        if len(excerpt) > _MAX_EXCERPT:
            start = max(0, column - _MAX_EXCERPT // 2)
            excerpt = f"{'…' if start else ''}{excerpt[start : start + _MAX_EXCERPT]}…"
        return Fault(code, message, hint, str(self.path), line=line, column=column, severity=severity, excerpt=excerpt)


class Node:
    """One value of a YAML file. An alias is the very node that it names.

    Attributes:
        value: A scalar, a list of nodes, or a dict of nodes.
        text: A scalar as it was written.
        keys: For a mapping, the node of each key.
        start: The offset in the document's text where it starts. `end` is where it ends.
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
        """Return the value as plain data, which shares nothing with any other."""
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.data() for node in self.value]
        return self.value

    def fill(self, data: Any) -> Node:
        """Make the node hold this plain value. All its parts then have the node's own place."""

        def part(value: Any) -> Node:
            return Node(self.document, self.line, self.column, self.start, None).fill(value)

        if isinstance(data, dict):
            self.value = {key: part(value) for key, value in data.items()}
        elif isinstance(data, list):
            self.value = [part(value) for value in data]
        else:
            self.value = data
        return self

    def get(self, key: str) -> Node | None:
        """Return the node under `key`, or None if there is none or this is no mapping."""
        return self.value.get(key) if isinstance(self.value, dict) else None

    def plain(self, key: str, default: Any = None) -> Any:
        """Return the plain value under `key`, or `default` if there is none or it is empty."""
        node = self.get(key)
        return default if node is None or node.value is None else node.data()

    def key(self, key: str) -> Node:
        """Return the node of `key` itself, or this mapping if it has no such key."""
        return (self.keys or {}).get(key, self)

    def entries(self, key: str) -> Iterator[tuple[Node, Node]]:
        """Yield the key and the value of each entry of the mapping under `key`, leaving out `x-` keys."""
        node = self.get(key)
        if node and isinstance(node.value, dict):
            yield from ((node.key(name), child) for name, child in node.value.items() if not name.startswith("x-"))

    def elements(self, key: str) -> list[Node]:
        """Return the nodes of the list under `key`. A single value stands for a list of one."""
        node = self.get(key)
        if node is None or node.value is None:
            return []
        return node.value if isinstance(node.value, list) else [node]

    def descend(self, path: tuple[str | int, ...]) -> Node:
        """Return the deepest node that exists along `path`."""
        node = self
        for key in path:
            if isinstance(node.value, str):
                break
            try:
                node = node.value[key]
            except (LookupError, TypeError):
                break
        return node

    def fault(self, code: str, message: str, hint: str = "", severity: Severity = "error", near: str = "") -> Fault:
        """Return a fault at this value. If the value spans several lines, point at the text `near` within it."""
        line, column = self.line, self.column
        found = self.document.text.find(near, self.start, self.end) if near else -1
        if found >= 0:
            lines_before = re.split(_LINE_BREAK, self.document.text[self.start : found])
            if len(lines_before) > 1:
                line += len(lines_before) - 1
                column = len(lines_before[-1]) + 1
        return self.document.fault(line, column, code, message, hint, severity=severity)
