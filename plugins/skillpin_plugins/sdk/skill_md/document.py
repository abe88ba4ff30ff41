"""Reads a SKILL.md file as people really write one, which is often not valid YAML."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import yaml

import skillpin

_FRONT_MATTER = re.compile(r"\s*^---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"^(\w[\w-]*)[ \t]*:", re.MULTILINE)
_BLOCK_INDICATOR = re.compile("[>|][-+]?")
_MAX_KEYS = 1000  # It bounds the work on front matter that is not YAML, where each entry is parsed alone.


def is_skill_file(path: str) -> bool:
    """Tell whether the file is called SKILL.md, in any case."""
    return posixpath.basename(path).lower() == "skill.md"


def decode(content: bytes, file: str) -> str:
    """Return the content as text, with `\\n` for every line ending. Raises `CheckError` if it is not UTF-8."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fault = skillpin.Fault("encoding", "the file is not UTF-8 text", "Save it as UTF-8.", file=file, line=line)
        raise skillpin.CheckError(fault) from None
    return re.sub("\r\n?", "\n", text)


class _Entry(NamedTuple):
    """A key at the margin of the front matter, its line in the file, and the text from there to the next key."""

    key: str
    line: int
    text: str


class Document:
    """A SKILL.md file. Any text can be read as one.

    Attributes:
        file: Its path, for faults.
        fields: Its front matter, in which every scalar is text.
        body: What follows the front matter.
        warnings: What had to be guessed.
    """

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.warnings: list[skillpin.Fault] = []
        found = _find_front_matter(text)
        if found:
            front_matter = found[1]
            first_line = text.count("\n", 0, found.start(1)) + 1
            body = text[found.end() :]
        else:
            front_matter = ""
            first_line = 1
            body = text
        self.body = re.sub(r"\A\s*\n", "", body).rstrip()

        entries = list(_entries(front_matter, first_line))
        self._lines = {entry.key: entry.line for entry in entries}
        self.fields = _parse_mapping(front_matter) or {entry.key: self._parse_entry(entry) for entry in entries}
        for entry in entries:
            if entry.key in ("name", "description") and not isinstance(self.fields.get(entry.key, ""), str):
                self.fields[entry.key] = self._take_as_written(entry)

    def text(self, key: str) -> str:
        """Return a field, or else the one of that name under `metadata`. Return "" if it is missing or not text."""
        metadata = self.fields.get("metadata")
        fallback = metadata.get(key) if isinstance(metadata, dict) else None
        value = self.fields.get(key, fallback)
        return value.strip() if isinstance(value, str) else ""

    def warn(self, key: str, code: str, message: str, hint: str) -> None:
        """Add a warning at the line of a key."""
        line = self._lines.get(key, 1)
        self.warnings.append(skillpin.Fault(code, message, hint, file=self.file, line=line, severity="warning"))

    def _parse_entry(self, entry: _Entry) -> Any:
        """Parse one entry alone, so that one which is not YAML costs the others nothing."""
        parsed = _parse_mapping(entry.text)
        if entry.key in parsed:
            return parsed[entry.key]
        return self._take_as_written(entry)

    def _take_as_written(self, entry: _Entry) -> str:
        """Return what follows the entry's colon as one line, and warn of that."""
        message = f"`{entry.key}` is not text in YAML, so it is taken as written"
        self.warn(entry.key, "yaml-syntax", message, "Put it in quotes.")
        lines = [line.strip() for line in entry.text.partition(":")[2].split("\n")]
        lines = [line for line in lines if line and not _BLOCK_INDICATOR.fullmatch(line)]
        if entry.key in ("name", "version"):
            lines = lines[:1]
        text = " ".join(lines)
        is_quoted = text.startswith(("'", '"')) and text[0] == text[-1]
        return text[1:-1] if is_quoted else text


def _find_front_matter(text: str) -> re.Match[str] | None:
    """Find the front matter, which is the first group. Prose between two horizontal rules is not that."""
    found = _FRONT_MATTER.match(text)
    if not found:
        return None
    between = found[1]
    is_prose = between.strip() and not _KEY.search(between) and not _parse_mapping(between)
    return None if is_prose else found


def _entries(front_matter: str, first_line: int) -> Iterator[_Entry]:
    keys = list(islice(_KEY.finditer(front_matter), _MAX_KEYS))
    if not keys:
        return
    ends = [key.start() for key in keys[1:]] + [len(front_matter)]
    line = first_line + front_matter.count("\n", 0, keys[0].start())
    for key, end in zip(keys, ends, strict=True):
        text = front_matter[key.start() : end]
        yield _Entry(key[1], line, text)
        line += text.count("\n")


def _parse_mapping(text: str) -> dict[str, Any]:
    """Parse a YAML mapping. Return an empty one if the text is none."""
    try:
        skillpin.load_yaml(text.encode(), "SKILL.md")  # Only to hold the text to skillpin's limits.
        data = yaml.load(text, yaml.CBaseLoader)  # This loader keeps `version: 1.10` as it is written.
    except (skillpin.CheckError, yaml.YAMLError):
        return {}
    return data if isinstance(data, dict) else {}
