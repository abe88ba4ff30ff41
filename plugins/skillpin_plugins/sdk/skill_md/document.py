"""Reads a SKILL.md file as people really write one."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import yaml

import skillpin

_FRONT_MATTER = re.compile(r"\s*^---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"^(\w[\w-]*)[ \t]*:", re.MULTILINE)
_MOST_KEYS = 1000  # In front matter that is not YAML, each is parsed alone.


def is_skill_file(path: str) -> bool:
    return posixpath.basename(path).lower() == "skill.md"


def decode(content: bytes, file: str) -> str:
    """Raises `CheckError`."""
    try:
        return re.sub("\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise skillpin.CheckError(
            skillpin.Fault("encoding", "the file is not UTF-8 text", "Save it as UTF-8.", file, line)
        ) from None


class Document:
    """Any text is one. `fields` is the front matter, where every scalar is text; `warnings` tell what was guessed."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.warnings: list[skillpin.Fault] = []
        found = _FRONT_MATTER.match(text)
        if found and found[1].strip() and not (_KEY.search(found[1]) or _mapping(found[1])):
            found = None  # Text between two rules.
        self.body = re.sub(r"\A\s*\n", "", text[found.end() :] if found else text).rstrip()
        head = found[1] if found else ""
        entries = list(_entries(head, text.count("\n", 0, found.start(1)) + 1 if found else 1))
        self._lines = {key: line for key, line, _ in entries}
        self.fields = _mapping(head) or {key: self._alone(key, entry) for key, _, entry in entries}
        for key, _, entry in entries:
            if key in ("name", "description") and not isinstance(self.fields.get(key, ""), str):
                self.fields[key] = self._as_written(key, entry)

    def text(self, key: str) -> str:
        """A field, or else the one of that name under `metadata`; empty unless it is text."""
        metadata = self.fields.get("metadata")
        value = self.fields.get(key, metadata.get(key) if isinstance(metadata, dict) else None)
        return value.strip() if isinstance(value, str) else ""

    def warn(self, key: str, code: str, message: str, hint: str) -> None:
        line = self._lines.get(key, 1)
        self.warnings.append(skillpin.Fault(code, message, hint, self.file, line, severity="warning"))

    def _alone(self, key: str, entry: str) -> Any:
        """So that one entry that is not YAML costs the others nothing."""
        parsed = _mapping(entry)
        return parsed[key] if key in parsed else self._as_written(key, entry)

    def _as_written(self, key: str, entry: str) -> str:
        self.warn(key, "yaml-syntax", f"`{key}` is not text in YAML, so it is taken as written", "Put it in quotes.")
        lines = [line.strip() for line in entry.partition(":")[2].split("\n")]
        lines = [line for line in lines if line and not re.fullmatch("[>|][-+]?", line)]
        text = " ".join(lines[:1] if key in ("name", "version") else lines)
        return text[1:-1] if text[:1] in "'\"" and text[:1] == text[-1:] else text


def _entries(head: str, line: int) -> Iterator[tuple[str, int, str]]:
    """Each key at the margin, with its line and the text from there to the next."""
    keys = list(islice(_KEY.finditer(head), _MOST_KEYS))
    line += head.count("\n", 0, keys[0].start() if keys else 0)
    for key, end in zip(keys, [*(each.start() for each in keys[1:]), None], strict=False):
        entry = head[key.start() : end]
        yield key[1], line, entry
        line += entry.count("\n")


def _mapping(text: str) -> dict[str, Any]:
    """Empty if `text` is no YAML mapping."""
    try:
        # The first holds it to skillpin's limits. The second keeps `version: 1.10` as it is written.
        skillpin.load_yaml(text.encode(), "SKILL.md")
        data = yaml.load(text, yaml.CBaseLoader)
    except (skillpin.CheckError, yaml.YAMLError):
        return {}
    return data if isinstance(data, dict) else {}
