"""The files of one run. A run can read only those that it was given, or that its steps have made."""

from collections.abc import Iterable, Mapping
from typing import Any

from skillpin.errors import SkillError
from skillpin.file_store.layout import Holder
from skillpin.file_store.store import FileStore
from skillpin.files.content import Content
from skillpin.files.file import File

__tracebackhide__ = True


class RunFiles:
    """Keeps and gives the files of the run that is this `holder`. Methods block, and raise `SkillError`."""

    def __init__(self, store: FileStore, holder: Holder) -> None:
        self.store = store
        self.holder = holder
        self._own: set[str] = set()  # The hashes that it is known to hold.

    def file(self, fields: Mapping[str, Any]) -> File:
        """Return the file that this JSON stands for. Nothing is looked at until it is read, so this does not block."""
        return File(fields, origin=self)

    def keep(self, file: File) -> None:
        """Make a file the run's own. Once this returns, its bytes are durable."""
        if file.sha256 in self._own:
            return
        if file._origin is self:
            self.require(file)
        elif not self._is_stored(file):
            self.store.add(file, self.holder)
        elif not self.store.hold(file.sha256, self.holder):
            raise self.store.missing(file)
        self._own.add(file.sha256)

    def share(self, hashes: Iterable[str], other: Holder) -> list[str]:
        """Let another holder have those of these files that are the run's own, and return their hashes."""
        own = [sha256 for sha256 in hashes if self.has(sha256)]
        for sha256 in own:
            self.store.hold(sha256, other)
        return own

    def take(self, hashes: Iterable[str]) -> bool:
        """Make stored files the run's own, such as those of a cached result. Return False if one is gone."""
        return all(sha256 in self._own or self.store.hold(sha256, self.holder) for sha256 in hashes)

    def has(self, sha256: str) -> bool:
        """Return whether the file with this hash is one of the run's."""
        if sha256 not in self._own and self.store.is_held(sha256, self.holder):
            self._own.add(sha256)
        return sha256 in self._own

    def require(self, file: File) -> None:
        """Raise `SkillError` unless the file is one of the run's. The error is the same whether or not it exists."""
        if not self.has(file.sha256):
            message = f'the file "{file.name}" ({file.sha256[:12]}) is not among the stored files of this run'
            remedy = "A file enters a run as a `file` input or output. Machines that share runs need one `files.url`"
            raise SkillError(f"{message}. {remedy}", "missing-file", retry=False)

    def fetch(self, file: File) -> Content:
        """Return the bytes of one of the run's files."""
        self.require(file)
        return self.store.fetch(file)

    def _is_stored(self, file: File) -> bool:
        """Return whether a file comes from this store, and so need not be read to be kept."""
        origin = file._origin
        if type(origin) is RunFiles and origin.store is self.store:
            origin.require(file)
            return True
        return origin is self.store


class TrialFiles(RunFiles):
    """The files of a test or a replay, which adds nothing to the store. It may read any file that is there."""

    def __init__(self, store: FileStore) -> None:
        super().__init__(store, Holder("trial"))
        self._kept: dict[str, File] = {}

    def keep(self, file: File) -> None:
        """Keep a file for as long as this object."""
        if file._origin not in (self, self.store):
            self._kept.setdefault(file.sha256, file)

    def has(self, sha256: str) -> bool:
        """Return True: any file may be looked for."""
        return True

    def fetch(self, file: File) -> Content:
        """Return the bytes of a file that was kept, or else of a stored one."""
        kept = self._kept.get(file.sha256)
        if not kept:
            return self.store.fetch(file)
        return kept._fetched().under(file.name, self.store.drafts)
