"""Edits the pins and the canaries in the text of a flow file, and leaves every other character as it is."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from skillpin.pins import Pin
from skillpin.yaml.nodes import Node

_LINE_END = re.compile(r"\r\n|[\r\n]|\Z")
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")  # An anchor or a tag, before a value.
_ALIAS_VALUE = re.compile(r"\s*:\s*\*[^\s,}]+")
_FOLLOWING_COMMA = re.compile(r"\s*,\s*|")


class Edit(NamedTuple):
    """Puts `text` in the place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def apply(text: str, edits: Iterable[Edit]) -> str:
    """Return the text after these edits. One that YAML aliases repeat is made once."""
    for edit in sorted(set(edits), reverse=True):  # From the end, so that offsets hold.
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def move_pin(node: Node, version: str) -> Edit:
    """Give a written pin another version."""
    old = node.text.partition("@")[2]
    written = node.document.text[node.start : node.end]
    return Edit(node.start, node.end, written.replace(f"@{old}", f"@{version}"))


def set_canary(step: Node, target: Pin, share: str) -> Iterator[Edit]:
    """Give a step a canary. One that it has gets the new version and share, and keeps its other keys."""
    text = step.document.text
    is_json = text[step.key("uses").start] == '"'
    if canary := step.get("canary"):
        if (pin := canary.get("uses")) and (old := canary.get("share")):
            yield move_pin(pin, target.version)
            yield Edit(_content_start(old), old.end, json.dumps(share) if is_json else share)
    elif is_json:
        yield _add_entry(step, f'"canary": {json.dumps({"uses": str(target), "share": share})}')
    else:
        yield _add_entry(step, f"canary: {{uses: {target}, share: {share}}}")


def remove_canary(step: Node) -> Edit:
    """Take out a step's canary, with the comments on its lines."""
    text = step.document.text
    start, end = step.key("canary").start, _entry_end(step, "canary")
    before = text[:start].rstrip()
    if not _is_in_braces(step):
        return Edit(_line_end(text, len(before)), _line_end(text, end), "")
    if before.endswith(",") and "#" not in before.rpartition("\n")[2]:
        return Edit(len(before) - 1, end, "")
    return Edit(start, _end_of(_FOLLOWING_COMMA, text, end), "")


def _add_entry(step: Node, entry: str) -> Edit:
    """Add a key after the step's `uses` or, if it has that from a merge, before its first key."""
    text, key = step.document.text, step.key("uses")
    found = re.search(r"\r\n|[\r\n]", text)
    line_break = found[0] if found else "\n"
    if step.start <= key.start < step.end:
        end = _entry_end(step, "uses")
        if _is_in_braces(step):
            return Edit(end, end, f", {entry}")
        end = _line_end(text, end)
        return Edit(end, end, line_break + " " * (key.column - 1) + entry)
    start = _content_start(step)
    if _is_in_braces(step):
        return Edit(start + 1, start + 1, f"{entry}, ")
    indent = re.split(r"[\r\n]", text[:start])[-1]
    return Edit(start, start, entry + line_break + indent)


def _entry_end(mapping: Node, name: str) -> int:
    """Return where the value of a key ends, without the comments and the empty lines after it."""
    text, key, value = mapping.document.text, mapping.key(name), mapping.descend((name,))
    if value.start < key.start:
        return _end_of(_ALIAS_VALUE, text, key.end)
    if value.keys and not _is_in_braces(value):
        return _entry_end(value, max(value.keys, key=lambda inner: value.key(inner).start))
    return len(text[: value.end].rstrip())


def _content_start(node: Node) -> int:
    return _end_of(_PROPERTIES, node.document.text, node.start)


def _is_in_braces(mapping: Node) -> bool:
    return mapping.document.text.startswith("{", _content_start(mapping))


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _line_end(text: str, position: int) -> int:
    found = _LINE_END.search(text, position)
    return found.start() if found else len(text)
