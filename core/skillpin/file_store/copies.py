"""Brings stored bytes to this process, and makes sure that they are the right ones."""

import os
import threading
import weakref
from collections import OrderedDict
from pathlib import Path

from skillpin import limits
from skillpin.disk.state_folder import StateFolder
from skillpin.file_store.folder import FolderStorage
from skillpin.file_store.layout import content_of
from skillpin.file_store.storage import FileStorage
from skillpin.files.content import Content, Stamp, link_or_copy, sha256_of, stamp_of

_MAX_REMEMBERED = 10_000
_LOCKS = 64


class ChangedError(Exception):
    """The stored bytes do not have the hash that they are stored under."""


class Drafts(os.PathLike[str]):
    """The folder in which this process has the bytes of its files. It is made on first use.

    It lasts as long as any of those files, even if their project has closed. After a kill, the next process removes it.
    """

    def __init__(self, state_path: Path) -> None:
        self._state_folder = StateFolder(state_path)
        weakref.finalize(self, _close, self._state_folder, os.getpid())

    def __fspath__(self) -> str:
        return str(self._state_folder.live)


class Copies:
    """Fetches from one storage. A process hashes a file once, and does not download a recent one again."""

    def __init__(self, storage: FileStorage, drafts: Drafts) -> None:
        self._storage = storage
        self._drafts = drafts
        self._is_local = isinstance(storage, FolderStorage)
        self._verified: OrderedDict[str, Stamp] = OrderedDict()  # Of a local storage's files.
        self._downloads: OrderedDict[str, tuple[Content, int]] = OrderedDict()  # Each with its size.
        self._downloaded_bytes = 0
        self._lock = threading.Lock()
        self._fetching = [threading.Lock() for _ in range(_LOCKS)]

    def fetch(self, sha256: str, name: str) -> Content:
        """Return the bytes with this hash, under this name. Raises `ChangedError` and `OSError`."""
        content = Content(name, self._drafts)
        with self._fetching[int(sha256[:4], 16) % _LOCKS]:  # The items of a loop may all want the same file.
            download = self._downloads.get(sha256)
            if download and download[0].is_intact():
                link_or_copy(download[0].path, content.path)
            else:
                self._storage.get(content_of(sha256), content.path)
                if self._verified.get(sha256) != stamp_of(content.path) and sha256_of(content.path) != sha256:
                    raise ChangedError
            content.seal()
            self.remember(sha256, content)
        return content

    def remember(self, sha256: str, content: Content) -> None:
        """Note that these bytes have this hash."""
        stamp = stamp_of(content.path)
        with self._lock:
            if self._is_local:
                self._verified.pop(sha256, None)
                self._verified[sha256] = stamp
                if len(self._verified) > _MAX_REMEMBERED:
                    self._verified.popitem(last=False)
            else:
                self._keep_download(sha256, content, stamp[1])

    def _keep_download(self, sha256: str, content: Content, size: int) -> None:
        _, replaced = self._downloads.pop(sha256, (None, 0))
        self._downloads[sha256] = content, size
        self._downloaded_bytes += size - replaced
        while len(self._downloads) > 1 and (
            self._downloaded_bytes > limits.DOWNLOADED_BYTES or len(self._downloads) > _MAX_REMEMBERED
        ):
            _, (_, dropped) = self._downloads.popitem(last=False)
            self._downloaded_bytes -= dropped


def _close(state_folder: StateFolder, owner: int) -> None:
    if os.getpid() == owner:
        state_folder.close()
