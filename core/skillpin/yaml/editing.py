"""Changes values in the text of a YAML file, and leaves its comments and the rest of its layout as they are."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from skillpin.errors import CheckError
from skillpin.values import is_same
from skillpin.yaml.loader import parse_yaml
from skillpin.yaml.nodes import Node

_NEEDS_NO_QUOTES = re.compile(r"(?!(?:true|false|null|yes|no|on|off)$)[A-Za-z_$][\w-]*(?: [\w-]+)*", re.IGNORECASE)
_LIST_TYPE = re.compile(r"[A-Za-z_]\w*(\[\])+")


class _Edit(NamedTuple):
    """The text that takes the place of a span."""

    start: int
    end: int
    text: str


def with_values(content: bytes, path: Path, values: dict[str, Any]) -> bytes | None:
    """Return a file with new values for keys of its top mapping, or None if no edit can give them, as with aliases."""
    try:
        root = parse_yaml(content.replace(b"\r\n", b"\n").removesuffix(b"\n") + b"\n", path, [])
        wanted = root.data() | values
        text = root.document.text
        for edit in sorted(_Editor(text).edits(root, wanted), reverse=True):
            text = text[: edit.start] + edit.text + text[edit.end :]
        faults: list[Any] = []
        if not is_same(parse_yaml(text.encode(), path, faults).data(), wanted) or faults:
            return None
    except CheckError:
        return None
    text = text.replace("\n", "\r\n") if b"\r\n" in content else text
    return text.encode("utf-8-sig" if content.startswith(b"\xef\xbb\xbf") else "utf-8")


class _Editor:
    """Works out the smallest edits of one text."""

    def __init__(self, text: str) -> None:
        self._text = text
        tokens = yaml.scan(text, yaml.CSafeLoader)
        spans = [
            (token.start_mark.index, token.end_mark.index) for token in tokens if isinstance(token, yaml.ScalarToken)
        ]
        masked = list(text)
        for start, end in spans:
            masked[start:end] = "x" * (end - start)
        self._masked = "".join(masked)  # Here a # can only start a comment.

    def edits(self, mapping: Node, wanted: dict[str, Any]) -> Iterator[_Edit]:
        """Yield the edits that give a mapping these entries."""
        if not self._is_block(mapping):
            yield _Edit(mapping.start, mapping.end, _inline(wanted))
            return
        indent = " " * (mapping.column - 1)
        for name, value in mapping.value.items():
            key = mapping.key(name)
            line_start = key.start - (key.column - 1)
            end = self._end_of(key, value)
            if name not in wanted:
                line_end = self._text.find("\n", end) + 1
                yield _Edit(line_start, line_end, self._comments(line_start, line_end, indent))
            elif is_same(value.data(), wanted[name]):
                continue
            elif self._is_block(value) and isinstance(wanted[name], dict) and wanted[name]:
                yield from self.edits(value, wanted[name])
            else:
                entry = f"{indent}{self._text[key.start : key.end]}: {_inline(wanted[name], is_in_block=True)}"
                yield _Edit(line_start, end, self._comments(line_start, end, indent) + entry)
        added = "".join(_entry(name, wanted[name], indent) for name in wanted if name not in mapping.value)
        if added:
            last = max(self._end_of(mapping.key(name), value) for name, value in mapping.value.items())
            place = self._text.find("\n", last) + 1
            # An inner mapping that ends at the same place gets its entries first. Edits are sorted by their text too.
            yield _Edit(place, place, added)

    def _is_block(self, node: Node) -> bool:
        return isinstance(node.value, dict) and bool(node.value) and self._text[node.end - 1] != "}"

    def _end_of(self, key: Node, value: Node) -> int:
        """Return where an entry's last character ends. A block's own end lies past the comments that follow it."""
        span = re.sub(r"#.*", lambda comment: " " * len(comment[0]), self._masked[key.start : max(value.end, key.end)])
        end = key.start + len(span.rstrip())
        return key.start + len(self._text[key.start : end].rstrip())

    def _comments(self, start: int, end: int, indent: str) -> str:
        """Return the comments within a span, each on a line of its own."""
        return "".join(f"{indent}{comment}\n" for comment in re.findall(r"#.*", self._masked[start:end]))


def _entry(name: str, value: Any, indent: str) -> str:
    """Write a new entry. At the top, a mapping gets a line for each of its own."""
    if not indent and isinstance(value, dict) and value:
        return f"{_inline(name)}:\n" + "".join(_entry(key, part, "  ") for key, part in value.items())
    return f"{indent}{_inline(name)}: {_inline(value, is_in_block=True)}\n"


def _inline(value: Any, *, is_in_block: bool = False) -> str:
    """Write a value in YAML's flow style."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str) and (_NEEDS_NO_QUOTES.fullmatch(value) or (is_in_block and _LIST_TYPE.fullmatch(value))):
        return value
    return json.dumps(value, ensure_ascii=False)
