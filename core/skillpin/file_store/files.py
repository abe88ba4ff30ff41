"""`Project.files`: the file store, as a program or a plugin uses it."""

from collections.abc import Mapping
from typing import Any

from skillpin.errors import SkillError
from skillpin.file_store.layout import Holder
from skillpin.file_store.store import FileStore
from skillpin.files.content import Folder
from skillpin.files.file import File, FileWriter, copy_of_path
from skillpin.files.finding import is_reference

UPLOAD = Holder("upload")


class Files:
    """A project's files. The methods block, and raise `SkillError`."""

    def __init__(self, store: FileStore) -> None:
        self._store = store

    def get(self, reference: Mapping[str, Any]) -> File:
        """Return the stored file that this JSON stands for, of whichever run. Never pass it what a caller has sent."""
        if not is_reference(reference):
            raise SkillError('a stored file is named by {"$file", "name", "media_type", "size"}', "bad-input")
        file = File(reference, origin=self._store)
        if not self._store.has(file.sha256):
            raise self._store.missing(file)
        return file

    def add(self, file: File) -> None:
        """Store a file that no run has yet. `get` finds it for a day, or for as long as a run has it."""
        self._store.add(file, UPLOAD)

    def from_path(self, path: Folder, *, name: str | None = None, media_type: str | None = None) -> File:
        """Do what `File.from_path` does, on the store's own disk. That saves a large file a second copy."""
        return copy_of_path(path, name, media_type, self._store.drafts)

    def writer(self, *, name: str, media_type: str | None = None, size: int | None = None) -> FileWriter:
        """Do what `File.writer` does, on the store's own disk."""
        return FileWriter(name, media_type, size=size, folder=self._store.drafts)
