"""The place on this machine's disk where one `File` has its bytes."""

import hashlib
import os
import shutil
import tempfile
import weakref
from pathlib import Path

from skillpin.files.names import safe_name

Folder = os.PathLike[str] | str
Stamp = tuple[int, int, int]

CHUNK_BYTES = 1024 * 1024


class Content:
    """A path with the file's own name, in a private folder that is removed when this object is.

    Args:
        name: The file's name. Libraries go by its suffix.
        parent: The folder to make it in, which is kept alive. By default, the system's for temporary files.
    """

    def __init__(self, name: str, parent: Folder | None) -> None:
        self._parent = parent
        folder = os.path.abspath(tempfile.mkdtemp(prefix="skillpin-file-", dir=parent))
        self.path = Path(folder, safe_name(name))
        self._stamp: Stamp | None = None
        weakref.finalize(self, _remove, folder, os.getpid())

    @classmethod
    def linked(cls, source: Path, name: str, parent: Folder | None) -> "Content":
        """Return the bytes that are at another read-only path."""
        content = cls(name, parent)
        link_or_copy(source, content.path)
        content.seal()
        return content

    def seal(self) -> None:
        """Make the path read-only, now that it has its bytes."""
        if os.name != "nt" and self.path.stat().st_mode & 0o222:  # Windows cannot delete a read-only file.
            self.path.chmod(0o444)
        self._stamp = stamp_of(self.path)

    def under(self, name: str, parent: Folder | None) -> "Content":
        """Return the same bytes under another name."""
        return Content.linked(self.path, name, parent)

    def is_intact(self) -> bool:
        """Return whether the path is still as it was sealed."""
        try:
            return stamp_of(self.path) == self._stamp
        except OSError:
            return False


def stamp_of(path: Path) -> Stamp:
    """Return what changes when a file is written or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def sha256_of(path: Path) -> str:
    """Return the SHA-256 of a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def link_or_copy(source: Path, target: Path) -> None:
    """Give the same bytes a second path. They are copied only where a hard link cannot be made."""
    try:
        os.link(source, target)
    except (FileNotFoundError, FileExistsError):
        raise
    except OSError:
        shutil.copyfile(source, target)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child has a copy of the object, and not of the folder.
        shutil.rmtree(folder, ignore_errors=True)
