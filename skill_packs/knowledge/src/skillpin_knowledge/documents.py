"""The documents in a folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from skillpin import SkillError

from .validity import last_valid_day

_TEXT = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst")
# Files that someone would expect to be searched, and so must hear about.
_NOT_TEXT = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".htm", ".html")
# Its first line has a key or a comment, which tells it from text between two rules.
_FRONT_MATTER = re.compile(
    r"\s*(?:---+|\+\+\+)[ \t]*\n(?=\s*(?:[^\n]*[:=\uff1a]|#))(.*?)^(?:---+|\+\+\+|\.\.\.)[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
_TOP_LINES = 20


@dataclass(frozen=True, eq=False)
class Document:
    """`doubt` says why it cannot be relied on, and how to mend that."""

    source: str
    text: str = ""
    valid_until: date | None = None
    doubt: str | None = None

    def is_valid(self, day: date) -> bool:
        return not self.doubt and (self.valid_until is None or day <= self.valid_until)


def read_folder(folder: str) -> Iterator[Document]:
    """In the order of their paths. Hidden files and folders are passed over."""
    root = Path(folder)
    if not os.path.isdir(folder):
        raise SkillError(f"there is no folder {folder}. Give the folder of the documents.", "NOT_FOUND", retry=False)
    for parent, folders, files in os.walk(root, onerror=_cannot_list):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if name.lower().endswith(_TEXT + _NOT_TEXT) and not name.startswith((".", "~$")):
                path = Path(parent, name)
                yield _read(path, path.relative_to(root).as_posix())


def _cannot_list(error: OSError) -> None:
    raise SkillError(f"cannot read {error.filename}: {error.strerror}. Check its permissions.", "FILE_ERROR")


def _read(path: Path, source: str) -> Document:
    if path.suffix.lower() in _NOT_TEXT:
        return Document(source, doubt=f"{path.suffix} files are not read. Save it as Markdown or text.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        return Document(source, doubt=f"it cannot be read: {error.strerror}. Check the file and its permissions.")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        return Document(source, doubt="it is not UTF-8 text. Save it as UTF-8.")
    start = found.end() if (found := _FRONT_MATTER.match(text)) else 0
    # The top of the text counts too, so that a title above the front matter or a lost `---` cannot hide a date.
    head = text.split("\n")[: text.count("\n", 0, start) + _TOP_LINES]
    body = text[start:].strip()
    try:
        return Document(source, body, last_valid_day(head))
    except ValueError as error:
        return Document(source, body, doubt=str(error))
