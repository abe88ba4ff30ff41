"""Reads the documents in a folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from skillpin import SkillError

from .formats import Unreadable, read_pdf, read_text
from .validity import UnclearExpiry, last_valid_day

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
    """A file of the folder.

    Attributes:
        source: Its path from the folder.
        text: Its text, without any front matter.
        valid_until: Its last valid day, if it has one.
        doubt: Why it cannot be relied on, and how to mend that.
        unread_pages: The numbers of a PDF's pages that gave no text.
    """

    source: str
    text: str = ""
    valid_until: date | None = None
    doubt: str | None = None
    unread_pages: tuple[int, ...] = ()

    def is_valid(self, day: date) -> bool:
        """Tell whether it is beyond doubt, and in force on that day."""
        return not self.doubt and (self.valid_until is None or day <= self.valid_until)


def read_folder(folder: str, *, reads_pdf: bool) -> Iterator[Document]:
    """Yield the documents in the order of their paths. Hidden files and folders are passed over."""
    root = Path(folder)
    if not os.path.isdir(folder):
        raise SkillError(f"there is no folder {folder}. Give the folder of the documents.", "NOT_FOUND", retry=False)
    for parent, folders, files in os.walk(root, onerror=_cannot_list):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if name.lower().endswith(_TEXT + _NOT_TEXT) and not name.startswith((".", "~$")):
                path = Path(parent, name)
                source = os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")
                yield _read(path, source, reads_pdf)


def _cannot_list(error: OSError) -> None:
    raise SkillError(f"cannot read {error.filename}: {error.strerror}. Check its permissions.", "FILE_ERROR")


def _read(path: Path, source: str, reads_pdf: bool) -> Document:
    suffix = path.suffix.lower()
    try:
        if suffix in _TEXT:
            return _document(source, read_text(path))
        if suffix == ".pdf" and reads_pdf:
            pages = read_pdf(path)
            unread_pages = tuple(number for number, page in enumerate(pages, 1) if not page)
            return _document(source, "\n".join(pages), unread_pages)
    except OSError as error:
        return Document(source, doubt=f"it cannot be read: {error.strerror}. Check the file and its permissions.")
    except Unreadable as error:
        return Document(source, doubt=str(error))
    return Document(source, doubt=f"{path.suffix} files are not read. Save it as Markdown or text.")


def _document(source: str, text: str, unread_pages: tuple[int, ...] = ()) -> Document:
    front_matter = _FRONT_MATTER.match(text)
    start = front_matter.end() if front_matter else 0
    # The top of the text counts too, so that a title above the front matter or a lost `---` cannot hide a date.
    head = text.split("\n")[: text.count("\n", 0, start) + _TOP_LINES]
    body = text[start:].strip()
    try:
        return Document(source, body, last_valid_day(head, body), unread_pages=unread_pages)
    except UnclearExpiry as error:
        return Document(source, body, doubt=str(error))
