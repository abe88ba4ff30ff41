"""Writes a SKILL.md that the strictest readers accept, whatever it is made from."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

_MAX_NAME_LENGTH = 64
_MAX_DESCRIPTION_LENGTH = 1024
_MAX_COMPATIBILITY_LENGTH = 500
_MAX_OPTIONAL_LENGTH = 50_000  # Of all optional fields. MCP clients refuse front matter of over 65,536 characters.
_HASH_LENGTH = 8
_SPECIFIED_FIELDS = ("name", "description", "license", "compatibility", "allowed-tools", "metadata")
# What YAML forbids or takes for a line break; and `---`, at which some readers end the front matter even in quotes.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|-(?=--)")
_UNPORTABLE = re.compile("[\x00-\x1f\\\\\ud800-\udfff]")
_TOOL = re.compile(r"(?:\([^()]*\)|[^\s,])+")  # `Read, Bash(git add, git mv)` is two tools.


def strict_name(text: str) -> str:
    """Make a name of lower-case letters and digits, with single hyphens between its words.

    If that loses words or cuts the text short, the name ends in a hash, so that different texts keep different names.
    """
    decomposed = unicodedata.normalize("NFKD", text)
    without_accents = "".join(character for character in decomposed if not unicodedata.combining(character))
    words = re.findall(r"[^\W_]+", without_accents.lower())
    name = "-".join(word for word in words if word.isascii())
    if name and len(name) <= _MAX_NAME_LENGTH and all(word.isascii() for word in words):
        return name
    stem = name[: _MAX_NAME_LENGTH - _HASH_LENGTH - 1].rstrip("-") or "skill"
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"{stem}-{digest[:_HASH_LENGTH]}"


def is_portable(path: str) -> bool:
    """Tell whether a file's name can stand in YAML and in an address."""
    return not _UNPORTABLE.search(path)


def quoted(text: str) -> str:
    """Return the text as a quoted YAML scalar on one line."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


def skill_md(name: str, description: str, fields: Mapping[str, Any], body: str) -> str:
    """Return the text of a SKILL.md. Those of `fields` that the specification lacks go under `metadata`."""
    optional = {
        "license": _as_text(fields.get("license", "")),
        "compatibility": _truncate(_as_text(fields.get("compatibility", "")), _MAX_COMPATIBILITY_LENGTH),
        "allowed-tools": " ".join(_TOOL.findall(_as_text(fields.get("allowed-tools", "")))),
    }
    metadata = {key: value for key, value in fields.items() if key not in _SPECIFIED_FIELDS}
    if isinstance(fields.get("metadata"), dict):
        metadata |= fields["metadata"]

    lines = [f"{key}: {quoted(value)}" for key, value in optional.items() if value]
    for key, value in metadata.items():
        if len(key) <= _MAX_NAME_LENGTH:
            lines.append(f"  {quoted(key)}: {quoted(_as_text(value))}")
    optional_text = "".join(f"{line}\n" for line in _lines_that_fit(lines))
    # The heading goes before the first indented line, if any has fitted.
    optional_text = re.sub("^(?= )", "metadata:\n", optional_text, count=1, flags=re.MULTILINE)

    description = _truncate(description.strip() or name, _MAX_DESCRIPTION_LENGTH)
    return f"---\nname: {quoted(name)}\ndescription: {quoted(description)}\n{optional_text}---\n\n{body}\n"


def _lines_that_fit(lines: list[str]) -> Iterator[str]:
    room = _MAX_OPTIONAL_LENGTH
    for line in lines:
        if len(line) < room:
            room -= len(line) + 1
            yield line


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value, ensure_ascii=False)


def _truncate(text: str, max_length: int) -> str:
    """Cut the text to a length in UTF-16 units, since clients in JavaScript count a character beyond U+FFFF as two."""
    encoded = text.encode("utf-16-le")
    if len(encoded) <= 2 * max_length:
        return text
    return encoded[: 2 * (max_length - 1)].decode("utf-16-le", "ignore") + "…"
