"""Stores files in a folder."""

import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from skillpin.file_store.storage import FileStorage, StoredObject
from skillpin.files.content import link_or_copy

_DRAFTS = "drafts"
_DRAFT_LIFETIME = 24 * 3600  # Seconds after which a draft is taken for that of a killed process.
_TRIES = 5


class FolderStorage(FileStorage):
    """A folder in which each key is a path. `prepare` is called before anything is written.

    Attributes:
        survives_power_loss: Whether a write waits for the disk. Without that it still survives a killed process.
    """

    def __init__(self, path: Path, prepare: Callable[[], object] = lambda: None) -> None:
        self.path = path
        self.survives_power_loss = True
        self._prepare = prepare

    def __str__(self) -> str:
        return str(self.path)

    def put(self, key: str, source: Path | None) -> None:
        """Link or copy the file under another name, wait for the disk, and rename it."""
        self._prepare()
        target = self.path / key
        if not source:
            self._place(target, target.touch)
            return
        draft = self.path / _DRAFTS / secrets.token_hex(8)
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            link_or_copy(source, draft)
            self._sync(draft)
            self._place(target, lambda: draft.replace(target))
        finally:
            draft.unlink(missing_ok=True)

    def get(self, key: str, target: Path) -> None:
        """Link or copy the file."""
        link_or_copy(self.path / key, target)

    def size(self, key: str) -> int | None:
        """Return the length of the file."""
        try:
            return (self.path / key).stat().st_size
        except FileNotFoundError:
            return None

    def list(self, folder: str) -> Iterator[StoredObject]:
        """Yield the files below a folder."""
        try:
            entries = list(os.scandir(self.path / folder))
        except FileNotFoundError:
            return
        for entry in entries:
            if entry.is_dir():
                yield from self.list(f"{folder}/{entry.name}")
                continue
            with suppress(FileNotFoundError):
                status = entry.stat()
                yield StoredObject(f"{folder}/{entry.name}", status.st_size, status.st_mtime)

    def delete(self, key: str) -> None:
        """Delete the file, and its folder if that is then empty."""
        target = self.path / key
        target.unlink(missing_ok=True)
        with suppress(OSError):
            target.parent.rmdir()

    def sweep_drafts(self) -> None:
        """Delete what killed processes have left half written."""
        for draft in (self.path / _DRAFTS).glob("*"):
            with suppress(OSError):
                if draft.stat().st_ctime < time.time() - _DRAFT_LIFETIME:
                    draft.unlink()

    def _place(self, target: Path, create: Callable[[], object]) -> None:
        """Durably create a path. Its folder may be missing, or be removed at this moment for being empty."""
        for tries_left in reversed(range(_TRIES)):
            try:
                self._make_folder(target.parent)
                create()
                self._sync(target.parent)
                return
            except (FileNotFoundError, FileExistsError):
                if not tries_left:
                    raise

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir(exist_ok=True)
            self._sync(folder.parent)

    def _sync(self, path: Path) -> None:
        """Wait until a file's bytes, or a folder's entries, are on the disk. Windows cannot open a folder."""
        if not self.survives_power_loss or (sys.platform == "win32" and path.is_dir()):
            return
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
