"""Writes a SKILL.md that the strictest readers accept, whatever it is made from."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1024
_LONGEST_COMPATIBILITY = 500
_ROOM_FOR_OPTIONS = 50_000  # MCP clients refuse front matter of over 65,536 characters.
_SPECIFIED = ("name", "description", "license", "compatibility", "allowed-tools", "metadata")
# What YAML forbids or takes for a line break; and `---`, at which some readers end the front matter even in quotes.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|-(?=--)")
_UNPORTABLE = re.compile("[\x00-\x1f\\\\\ud800-\udfff]")


def strict_name(text: str) -> str:
    """Lower-case letters and digits with single hyphens between them. If much is lost, it ends in a hash."""
    plain = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    words = re.findall(r"[^\W_]+", plain.lower())
    name = "-".join(filter(str.isascii, words))
    if name and len(name) <= _LONGEST_NAME and all(map(str.isascii, words)):
        return name
    return f"{name[: _LONGEST_NAME - 9].rstrip('-') or 'skill'}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def is_portable(path: str) -> bool:
    """Whether a file's name can stand in YAML and in an address."""
    return not _UNPORTABLE.search(path)


def quoted(text: str) -> str:
    """As a YAML scalar on one line."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


def skill_md(name: str, description: str, fields: Mapping[str, Any], body: str) -> str:
    """Those of `fields` that the specification lacks go under `metadata`."""
    given = fields.get("metadata")
    metadata = {key: fields[key] for key in fields if key not in _SPECIFIED} | (
        given if isinstance(given, dict) else {}
    )
    options = {
        "license": _text(fields.get("license", "")),
        "compatibility": _cut(_text(fields.get("compatibility", "")), _LONGEST_COMPATIBILITY),
        "allowed-tools": _tools(fields.get("allowed-tools", "")),
    }
    lines = [f"{key}: {quoted(value)}" for key, value in options.items() if value]
    lines += [f"  {quoted(key)}: {quoted(_text(metadata[key]))}" for key in metadata if len(key) <= _LONGEST_NAME]
    head = f"name: {quoted(name)}\ndescription: {quoted(_cut(description.strip() or name, _LONGEST_DESCRIPTION))}\n"
    rest = "".join(_fitting(lines))
    rest = re.sub("^(?= )", "metadata:\n", rest, count=1, flags=re.MULTILINE)
    return f"---\n{head}{rest}---\n\n{body}\n"


def _fitting(lines: list[str]) -> Iterator[str]:
    room = _ROOM_FOR_OPTIONS
    for line in lines:
        if len(line) < room:
            room -= len(line) + 1
            yield f"{line}\n"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _tools(value: Any) -> str:
    """`Read, Bash(git add, git mv)` is two tools."""
    return " ".join(re.findall(r"(?:\([^()]*\)|[^\s,])+", _text(value)))


def _cut(text: str, longest: int) -> str:
    """Clients in JavaScript count a character beyond U+FFFF as two."""
    units = text.encode("utf-16-le")
    return text if len(units) <= 2 * longest else units[: 2 * longest - 2].decode("utf-16-le", "ignore") + "…"
