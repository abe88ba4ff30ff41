"""A project's file store: bytes by their hash, and a hold for each run or cached result that needs them.

No lock is shared with `gc`, which may be on another machine. Each side writes its mark first, and then looks for the
other's: a holder its hold, and `gc` a note that it is deleting. So at least one of them sees the other, and gives way.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from skillpin.disk.state_folder import StateFolder
from skillpin.errors import CheckError, SkillError
from skillpin.file_store.copies import ChangedError, Copies, Drafts
from skillpin.file_store.folder import FolderStorage
from skillpin.file_store.layout import Hold, Holder, content_of, deleting_of, holds_of
from skillpin.file_store.storage import FileStorage
from skillpin.files.content import Content
from skillpin.files.file import File

__tracebackhide__ = True

DELETE_WITHIN = 10  # Seconds from its note, after which `gc` no longer starts to delete a file.
NOTE_LIFETIME = 30  # Seconds after which such a note is taken for that of a killed `gc`.
_POLL_INTERVAL = 0.05


class FileStore:
    """Stores and fetches files. Every method blocks, and raises `SkillError` if the storage fails.

    Args:
        state_folder: The project's.
        storage: Where the bytes go. By default that is `files/` in the state folder.
        engine_scope: The scope of the holds of an engine's runs, which every machine of that engine shares.
    """

    def __init__(
        self, state_folder: StateFolder, storage: FileStorage | None = None, engine_scope: str | None = None
    ) -> None:
        self._state_folder = state_folder
        self.storage = storage or FolderStorage(state_folder.path / "files", state_folder.create)
        self.engine_scope = engine_scope

    @cached_property
    def drafts(self) -> Drafts:
        """The folder for this process's own copies. It is on the disk of the state folder."""
        return Drafts(self._state_folder.path)

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self.storage, self.drafts)

    @cached_property
    def own_scope(self) -> str:
        """The scope of the holds that only this state folder knows of. Other projects may share the storage."""
        with self._state_folder.exclusively("files"), self._state_folder.writing():
            if not self.known_scope():
                self._scope_file.write_text(secrets.token_hex(6), encoding="ascii")
            return self.known_scope()

    def known_scope(self) -> str:
        """Return `own_scope`, or "" if nothing was ever held."""
        return self._scope_file.read_text(encoding="ascii").strip() if self._scope_file.exists() else ""

    def configure(self, durability: str) -> None:
        """Take the project's `durability`."""
        if isinstance(self.storage, FolderStorage):
            self.storage.survives_power_loss = durability == "full"

    def add(self, file: File, holder: Holder) -> None:
        """Hold a file, and store its bytes."""
        content = file._fetched()
        with self._failing(file, "store", is_retryable=False):
            stored_size = self._hold(file.sha256, holder)
            # In a folder it costs little to put the bytes again, which mends a damaged copy.
            if stored_size != file.size or isinstance(self.storage, FolderStorage):
                self.storage.put(content_of(file.sha256), content.path)
            self._copies.remember(file.sha256, content)

    def hold(self, sha256: str, holder: Holder) -> bool:
        """Hold a file that is already stored. Return False if it is not."""
        with self._failing(None, "hold"):
            return self._hold(sha256, holder) is not None

    def is_held(self, sha256: str, holder: Holder) -> bool:
        """Return whether a holder has a hold on a file, in any scope."""
        with self._failing(None, "look for"):
            if self.storage.size(Hold(sha256, holder, self._scope_of(holder)).key) is not None:
                return True
            holds = (Hold.parse(entry.key) for entry in self.storage.list(holds_of(sha256)))
            return any(hold and hold.holder == holder for hold in holds)

    def has(self, sha256: str) -> bool:
        """Return whether a file's bytes are stored."""
        with self._failing(None, "look for"):
            return self.storage.size(content_of(sha256)) is not None

    def fetch(self, file: File) -> Content:
        """Return the bytes of a stored file, once they have been checked against its hash."""
        with self._failing(file, "fetch"):
            try:
                content = self._copies.fetch(file.sha256, file.name)
            except FileNotFoundError:
                raise self.missing(file) from None
            except ChangedError:
                place = f"{self.storage}/{content_of(file.sha256)}"
                message = f'the stored file "{file.name}" has been changed since it was stored, at {place}'
                remedy = "Restore it from a backup. Or delete it there, and give the file to a run again"
                raise SkillError(f"{message}. {remedy}", "changed-file", retry=False) from None
            size = content.path.stat().st_size
        if size != file.size:
            message = f'the file "{file.name}" is said to have {file.size:,} bytes, but has {size:,}'
            raise SkillError(f"{message}. Pass a file on as it was given", "changed-file", retry=False)
        return content

    def missing(self, file: File) -> SkillError:
        """Return the error for a file whose bytes are not stored."""
        message = f'the file "{file.name}" ({file.sha256[:12]}) is not in the store, {self.storage}'
        remedy = "`gc` drops a file with the last run that has it. Machines that share runs need the same `files.url`"
        return SkillError(f"{message}. {remedy}", "missing-file", retry=False)

    @property
    def _scope_file(self) -> Path:
        return self._state_folder.path / "files.id"

    def _scope_of(self, holder: Holder) -> str:
        return self.engine_scope if self.engine_scope and holder.sort != "cache" else self.own_scope

    def _hold(self, sha256: str, holder: Holder) -> int | None:
        """Hold a file, and return the size of what is stored. From now on, no `gc` deletes that."""
        self.storage.put(Hold(sha256, holder, self._scope_of(holder)).key, None)
        notes = [note.key for note in self.storage.list(deleting_of(sha256))]
        deadline = time.monotonic() + NOTE_LIFETIME
        for note in notes:
            while self.storage.size(note) is not None and time.monotonic() < deadline:
                time.sleep(_POLL_INTERVAL)
            self.storage.delete(note)
        return self.storage.size(content_of(sha256))

    @contextmanager
    def _failing(self, file: File | None, verb: str, *, is_retryable: bool = True) -> Iterator[None]:
        try:
            yield
        except (OSError, CheckError) as error:
            cause = error.faults[0].message if isinstance(error, CheckError) else error.strerror or error
            what = f'the file "{file.name}"' if file else "a file"
            message = f"cannot {verb} {what} in {self.storage}: {cause}"
            raise SkillError(message, "file-store", retry=is_retryable) from None
