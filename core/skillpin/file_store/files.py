"""`Project.files`: the file store, as a program or a plugin uses it."""

import time
from collections.abc import Mapping
from typing import Any

from skillpin.errors import SkillError
from skillpin.file_store.layout import Holder
from skillpin.file_store.store import FileStore
from skillpin.files.content import Folder
from skillpin.files.file import File, FileWriter, copy_of_path
from skillpin.files.finding import is_reference


class Files:
    """A project's files. The methods block, and raise `SkillError`."""

    def __init__(self, store: FileStore) -> None:
        self._store = store

    def get(self, reference: Mapping[str, Any], *, key: str | None = None) -> File:
        """Return the stored file that this JSON stands for, of whichever run.

        With `key`, it must have been added with that key. Without one, never pass it what a caller has sent.
        """
        if not is_reference(reference):
            raise SkillError('a stored file is named by {"$file", "name", "media_type", "size"}', "bad-input")
        file = File(reference, origin=self._store)
        is_allowed = key is None or (key and self._store.is_held(file.sha256, Holder("upload", key)))
        if not is_allowed or not self._store.has(file.sha256):
            raise self._store.missing(file)
        return file

    def add(self, file: File, *, key: str = "") -> None:
        """Store a file that no run has yet. `get` finds it for a day, or for as long as a run has it."""
        self._store.add(file, Holder("upload", key))

    def add_value(self, file: File, owner: str, *, is_reply: bool = False) -> None:
        """Store a value that is too large for an engine. It stays while `Engine.keeps(owner)`, and at least an hour.

        With `is_reply` the engine only passes it on, so it stays no longer than that hour.
        """
        self._store.add(file, Holder.of_value(owner, time.time(), is_reply=is_reply))

    def from_path(self, path: Folder, *, name: str | None = None, media_type: str | None = None) -> File:
        """Do what `File.from_path` does, on the store's own disk. That saves a large file a second copy."""
        return copy_of_path(path, name, media_type, self._store.drafts)

    def writer(self, *, name: str, media_type: str | None = None, size: int | None = None) -> FileWriter:
        """Do what `File.writer` does, on the store's own disk."""
        return FileWriter(name, media_type, size=size, folder=self._store.drafts)
