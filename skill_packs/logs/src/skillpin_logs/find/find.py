"""Finds the log files at a path."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn, TypedDict

from skillpin import SkillError

from ..counts import File
from ..text import unreadable

# A log's extension or none, then what rotation adds: app.log, app.log.1, app.log-20261225.gz, error_log.
_IS_LOG = re.compile(r"(?:[^.]+|.+\.(?:log|jsonl|ndjson|json|out|err|txt))(?:[._-]\d[\dT._-]*|\.old)?(?:\.gz)?", re.I)


class Found(TypedDict):
    files: list[File]
    skipped: list[str]


def find(path: str) -> Found:
    root = Path(os.path.expanduser(path))
    try:
        if not path or not root.exists():
            message = f'there is no file or folder "{path}" (looked from {Path.cwd()}). Check the path.'
            raise SkillError(message, "NOT_FOUND", retry=False)
        if root.is_dir():
            return _in_folder(root)
        if not root.is_file():
            message = f"{path} is a pipe or a device, and a log is read twice. Save it to a file first."
            raise SkillError(message, "FILE_ERROR", retry=False)
        return {"files": [{"path": str(root), "size": root.stat().st_size}], "skipped": []}
    except OSError as error:
        raise unreadable(error.filename or path, error) from None


def _in_folder(folder: Path) -> Found:
    files: dict[tuple[int, int], File] = {}
    skipped = []
    for path in sorted(_walk(folder)):
        shown = os.fsencode(path).decode(errors="backslashreplace")
        if _IS_LOG.fullmatch(path.name) and path.is_file():
            if shown != str(path):
                raise SkillError(f"the name of {shown} is not UTF-8. Rename it.", "FILE_ERROR", retry=False)
            status = path.stat()  # By identity, since `current.log` is often a link to one of the others.
            files.setdefault((status.st_dev, status.st_ino), {"path": str(path), "size": status.st_size})
        else:
            skipped.append(shown)
    if not files:
        message = f"{folder} holds no file named like a log, such as app.log or app.jsonl. Give a file's own path."
        raise SkillError(message, "NOT_FOUND", retry=False)
    return {"files": list(files.values()), "skipped": skipped}


def _walk(folder: Path) -> Iterator[Path]:
    """What is not hidden, and not a folder to go into."""
    for parent, folders, names in os.walk(folder, onerror=_refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (Path(parent, name) for name in (*names, *links) if not name.startswith("."))


def _refuse(error: OSError) -> NoReturn:
    raise error
