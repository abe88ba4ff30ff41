"""The part of `gc` that ends holds, and deletes the files that have none left. All of it blocks."""

import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.file_store.folder import FolderStorage
from skillpin.file_store.layout import CONTENT, DELETING, HOLDS, Hold, content_of, deleting_of, holds_of
from skillpin.file_store.store import DELETE_WITHIN, FileStore
from skillpin.files.content import Content

# Seconds for which a hold stands although its holder is unknown. A run's inputs are held before the run is recorded.
GRACE = 24 * 3600


class Swept(TypedDict):
    """How many files `gc` has dropped and kept, and the bytes of those that it kept."""

    dropped: int
    kept: int
    bytes: int


class Sweep:
    """One pass of `gc` over a file store. What is stored after it was created is left alone. Raises `OSError`."""

    def __init__(self, store: FileStore) -> None:
        self._store = store
        self._storage = store.storage
        self._sizes = {entry.key.rpartition("/")[2]: entry.size for entry in self._storage.list(CONTENT)}
        self._holds: dict[Hold, float] = {}  # Each with the time at which it was made.
        for entry in self._storage.list(HOLDS):
            if hold := Hold.parse(entry.key):
                self._holds[hold] = entry.time
        self._scopes = {store.known_scope(), store.engine_scope}

    def runs_on_engine(self) -> set[str]:
        """Return the ids of the engine's runs that hold files, whichever machine has started them."""
        holders = (hold.holder for hold in self._holds if hold.scope == self._store.engine_scope)
        return {holder.name for holder in holders if holder.sort == "run"}

    def owners_of_values(self) -> set[str]:
        """Return the engine's names for what its stored values belong to."""
        holders = (hold.holder for hold in self._holds if hold.scope == self._store.engine_scope)
        return {holder.name for holder in holders if holder.sort == "history"}

    def bytes_of_cached_results(self) -> dict[str, int]:
        """Return the bytes of the files of each cached result, by its key."""
        sizes: dict[str, int] = defaultdict(int)
        for hold in self._holds:
            if hold.holder.sort == "cache" and hold.scope in self._scopes:
                sizes[hold.holder.name] += self._sizes.get(hold.sha256, 0)
        return sizes

    def finish(self, has_ended: Callable[[Hold, float], bool], archive: Path | None) -> Swept:
        """End the holds that `has_ended(hold, age)` names, and delete the files that nothing holds.

        With `archive`, each file of a run is safely in that folder before the run's hold ends.
        """
        holds_left = Counter(hold.sha256 for hold in self._holds)
        for hold, made in sorted(self._holds.items(), key=lambda entry: entry[0].holder):
            if hold.scope in self._scopes and has_ended(hold, time.time() - made):
                if archive and hold.holder.sort == "run" and hold.sha256 in self._sizes:
                    self._archive(hold.sha256, FolderStorage(archive))
                self._storage.delete(hold.key)
                holds_left[hold.sha256] -= 1

        dropped = {sha256 for sha256 in self._sizes if not holds_left[sha256] and self._delete_unless_held(sha256)}
        self._sweep_leftovers()
        kept = [size for sha256, size in self._sizes.items() if sha256 not in dropped]
        return {"dropped": len(dropped), "kept": len(kept), "bytes": sum(kept)}

    def _delete_unless_held(self, sha256: str) -> bool:
        """Delete a file, unless something has taken hold of it since the listing. See the module `store`."""
        note = f"{deleting_of(sha256)}/{secrets.token_hex(8)}"
        deadline = time.time() + DELETE_WITHIN  # Not the monotonic clock, which stops while a machine sleeps.
        self._storage.put(note, None)
        try:
            if any(self._storage.list(holds_of(sha256))) or time.time() > deadline:
                return False
            self._storage.delete(content_of(sha256))
            return True
        finally:
            self._storage.delete(note)

    def _archive(self, sha256: str, archive: FolderStorage) -> None:
        if archive.size(sha256) != self._sizes[sha256]:
            content = Content(sha256, self._store.drafts)
            with suppress(FileNotFoundError):  # Another `gc` has dropped it.
                self._storage.get(content_of(sha256), content.path)
            if content.path.exists():
                archive.put(sha256, content.path)

    def _sweep_leftovers(self) -> None:
        """Delete what killed processes have left."""
        for note in list(self._storage.list(DELETING)):
            if note.time < time.time() - GRACE:
                self._storage.delete(note.key)
        if isinstance(self._storage, FolderStorage):
            self._storage.sweep_drafts()


@contextmanager
def failing_as_fault(store: FileStore) -> Iterator[None]:
    """Turn a failure of the storage within the block into `CheckError`."""
    try:
        yield
    except OSError as error:
        message = f"cannot sweep the files in {store.storage}: {error}"
        raise CheckError(Fault("file-store", message, "Mend that, and run `skillpin gc` again.")) from None
