"""Puts named types into the text of a pack.yaml, and leaves the rest of it as the user has it.

An imported type has a hash of its lines in a comment, by which an edit is noticed.
"""

import re
from textwrap import indent
from typing import Any, NamedTuple

from skillpin_plugins.sdk.remote.names import short_hash
from skillpin_plugins.sdk.yaml_text import dump

_SECTION = re.compile(r"^types: *(?:#.*)?\n(?P<entries>(?:[ #].*\n|\n)*)", re.MULTILINE)
_ENTRY = re.compile(r"""^  ['"]?(?P<name>\w+)['"]?:.*\n(?:\n*   .*\n)*""", re.MULTILINE)
_MARK = re.compile(r"  # imported (\w{8})$", re.MULTILINE)
_VERSION = re.compile(r"""^(version: *['"]?)[^\s'"]+""", re.MULTILINE)


class Merged(NamedTuple):
    """The new text of a pack.yaml, and the names of the types in it that were edited and so are kept."""

    text: str
    kept: list[str]


def with_types(text: str, types: dict[str, Any], *, force: bool) -> Merged:
    """Return a pack.yaml with these types. It loses none that it had, and keeps an edited one unless `force`."""
    if not types:
        return Merged(text, [])
    text = text.removesuffix("\n") + "\n"
    if not _SECTION.search(text):
        text += "types:\n"
    section = _SECTION.search(text)
    assert section
    new = {name: _entry(name, schema) for name, schema in types.items()}
    kept = []

    def renew(old: re.Match[str]) -> str:
        entry = new.pop(old["name"], old[0])
        if entry != old[0] and _was_edited(old[0]) and not force:
            kept.append(old["name"])
            return old[0]
        return entry

    entries = _ENTRY.sub(renew, section["entries"]) + "".join(new.values())
    return Merged(text[: section.start("entries")] + entries + text[section.end() :], kept)


def with_version(text: str, version: str) -> str:
    """Return a pack.yaml with another version."""
    return _VERSION.sub(lambda found: found[1] + version, text, count=1)


def _entry(name: str, schema: Any) -> str:
    """Return the lines of a type. It is always a mapping, so that its first line has room for the comment."""
    body = dump({name: {"type": schema} if isinstance(schema, str) else schema})
    lines = indent(body, "  ", lambda line: line != "\n")
    return lines.replace("\n", f"  # imported {short_hash(lines)}\n", 1)


def _was_edited(entry: str) -> bool:
    mark = _MARK.search(entry)
    return not mark or mark[1] != short_hash(_MARK.sub("", entry, count=1))
