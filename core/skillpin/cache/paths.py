"""Ties a cached result to the files that its inputs name, since a path is not its content.

No schema says that a text is a path. So each text is taken for one, and counts if something is there.
"""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from skillpin import limits

_MAX_PATH_LENGTH = 4096
_MAX_HASHED_BYTES = 1024 * limits.MB  # A larger file is known by its size and its times.
_BEFORE_WILDCARD = re.compile(r"([^*?\[]*)[*?\[]")
_BARE_PATTERN = re.compile(r"\*\*|\S*[*?]\S*[./]\S+|\S+\.\S*\*")  # Such as *.csv, in the current folder.


class UnstampableError(Exception):
    """A path leads to something whose changes cannot be noticed. The message says what."""


def texts_in(inputs: dict[str, Any]) -> set[str]:
    """Return the texts in these inputs, at any depth, that could be paths."""
    found = set()
    pending = list(inputs.values())
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, str) and 0 < len(value) <= _MAX_PATH_LENGTH and "\n" not in value:
            found.add(value)
    return found


class Stamper:
    """Gives each file or folder a stamp, which changes when its content does. This reads the disk.

    Args:
        ignored: A folder that does not count as a part of another: the state folder.

    Attributes:
        last_change: When the latest of all that it has stamped was changed, in seconds since 1970.
    """

    def __init__(self, ignored: Path) -> None:
        self.last_change = 0.0
        self._ignored = str(ignored)

    def stamps(self, texts: Iterable[str]) -> dict[str, str]:
        """Return the stamps of those texts that name something. Raises `UnstampableError` or `OSError`."""
        stamps = {text: self._stamp(text) for text in texts}
        return {text: stamp for text, stamp in stamps.items() if stamp}

    def _stamp(self, text: str) -> str | None:
        for path in _paths_meant_by(text):
            try:
                status = os.stat(path)
            except (OSError, ValueError):
                continue
            if stat.S_ISDIR(status.st_mode):
                return self._stamp_folder(path)
            if not stat.S_ISREG(status.st_mode):
                raise UnstampableError(f"{text} is a device or a pipe")
            return self._stamp_file(path, status)
        return None

    def _stamp_file(self, path: str, status: os.stat_result) -> str:
        outline = self._outline(status)
        if not 0 < status.st_size <= _MAX_HASHED_BYTES:
            return outline
        with open(path, "rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        log = f"{path}-wal"  # SQLite writes here, and to the database itself only later.
        if os.path.isfile(log) and os.path.getsize(log):
            return f"{content} {self._outline(os.stat(log))}"
        return content

    def _stamp_folder(self, path: str) -> str:
        """Hash the names, sizes and times of all that is below a folder."""
        lines: list[str] = []
        pending = [os.path.realpath(path)]
        seen = {*pending, self._ignored}
        while pending:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    if len(lines) >= limits.CACHE_FOLDER_FILES:
                        raise UnstampableError(f"the folder {path} holds over {limits.CACHE_FOLDER_FILES:,} files")
                    lines.append(f"{entry.path!r} {self._outline(entry.stat()) if entry.is_file() else ''}")
                    if entry.is_dir() and (real := os.path.realpath(entry.path)) not in seen:
                        seen.add(real)
                        pending.append(real)
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()

    def _outline(self, status: os.stat_result) -> str:
        self.last_change = max(self.last_change, status.st_ctime)
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _paths_meant_by(text: str) -> Iterator[str]:
    """Yield what a text may stand for: a path, a `file:` address, or the folder in which a pattern looks."""
    yield text
    if text.startswith("~/"):
        text = os.path.expanduser(text)
        yield text
    if text.startswith("file://"):
        yield unquote(text.removeprefix("file://"))
    if start := _BEFORE_WILDCARD.match(text):
        if folder := os.path.dirname(start[1]):
            yield folder
        elif _BARE_PATTERN.fullmatch(text[:200]) and "://" not in text:
            yield os.curdir
