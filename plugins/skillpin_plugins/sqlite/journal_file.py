"""Keeps the connection to the journal true to the files on disk, whatever is done to them while it is open.

SQLite goes on writing to a file that was deleted, and dies of SIGBUS if its `-shm` file is cut short. So the files are
inspected before they are used, and after each write that a caller will report as done. They are only ever inspected by
path: closing a descriptor of one would release the locks that SQLite holds on it.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import skillpin
from skillpin.journal import JournalBusyError, JournalError, StateFolder
from skillpin_plugins.sqlite.schema import LOG_LIMIT, connect

# Inspecting costs a fifth of a quick step, so a burst of such steps shares one inspection. All are in seconds.
_BURST_GAP = 0.0005  # A longer pause between two uses ends the burst.
_MAX_BURST = 0.005
_UPKEEP_TIMEOUT = 10

_INDEX_BLOCK = 32768  # The `-shm` file grows by blocks of so many bytes, each for about 4,000 pages of the log.
_LOG_BYTES_PER_BLOCK = 4000 * 4096
_LOG = logging.getLogger("skillpin.journal")


class _WatchedFile:
    """One of the journal's files, as it was when it was last known to be valid and as it is now.

    `before` or `now` is None if the file was missing then.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.before = self.now = self.stat()

    def stat(self) -> os.stat_result | None:
        """Read the file's status."""
        try:
            return os.stat(self.path)
        except OSError:
            return None

    @property
    def size(self) -> int:
        """Its length now, or 0 if it is gone."""
        return self.now.st_size if self.now else 0

    @property
    def is_same(self) -> bool:
        """Whether the path still leads to the same file."""
        return bool(self.now and self.before and self.now.st_ino == self.before.st_ino)

    @property
    def is_intact(self) -> bool:
        """Whether it is the same file, and no shorter."""
        before = self.before
        now = self.now
        return bool(before and now and now.st_ino == before.st_ino and now.st_size >= before.st_size)

    @property
    def is_truncated(self) -> bool:
        """Whether it is the same file, but shorter."""
        return self.is_same and not self.is_intact

    @property
    def is_modified(self) -> bool:
        """Whether something has written to it."""
        return bool(self.now and self.before and self.now.st_mtime_ns != self.before.st_mtime_ns)

    @property
    def is_lost(self) -> bool:
        """Whether it was deleted, moved or replaced."""
        return bool(self.before) and not self.is_same


class JournalFile:
    """The file `runs.db` and the connection to it, for one thread at a time.

    `on_loss` is called with the reason when rows that were written may be gone.
    """

    def __init__(self, state_folder: StateFolder) -> None:
        self.path = state_folder.path / "runs.db"
        self.durability = "full"
        self.on_loss: Callable[[JournalError], None] | None = None
        self._state_folder = state_folder
        self._connection: sqlite3.Connection | None = None
        self._damage: skillpin.Fault | None = None
        self._last_inspected = 0.0
        self._last_used = 0.0

    def exists(self) -> bool:
        """Return whether the journal is open, or there is a file to open."""
        return self._connection is not None or self.path.exists()

    def connection(self) -> sqlite3.Connection:
        """Return a connection to the journal that is on disk now, which is opened or created if need be."""
        now = time.monotonic()
        is_in_burst = now < self._last_used + _BURST_GAP and now < self._last_inspected + _MAX_BURST
        self._last_used = now
        loss = None if is_in_burst else self._inspect()
        if self._damage:
            raise JournalError(self._damage)
        if loss:  # The caller is to take the rows of the lost runs out of its write, and try again.
            raise JournalBusyError(loss.faults[0])
        if not self._connection:
            self._state_folder.create()
            self._connection = connect(self.path, self.durability)
            self._watch_files()
        return self._connection

    def end_use(self) -> None:
        """Note that a write has ended, so that the time which it took to sync does not count as a pause."""
        self._last_used = time.monotonic()

    def confirm(self) -> None:
        """Raise `JournalError` if what was just written may not have reached the journal."""
        loss = self._inspect()
        if loss:
            raise loss

    def close(self) -> None:
        """Close the connection, if it is open."""
        self._inspect()  # Closing reads and writes the files too.
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._damage = None

    def _watch_files(self) -> None:
        """Take the files as they are now to be valid."""
        self._main = _WatchedFile(str(self.path))
        self._log = _WatchedFile(f"{self.path}-wal")
        self._index = _WatchedFile(f"{self.path}-shm")

    def _inspect(self) -> JournalError | None:
        """Inspect the files, and repair what can be repaired. Return the reason if rows may have been lost."""
        connection = self._connection
        if not connection or connection.in_transaction:
            return None
        files = self._main, self._log, self._index
        for file in files:
            file.now = file.stat()
        # SQLite writes to the main file only what it has first written to the log.
        is_overwritten = self._main.is_modified and not self._log.is_modified
        loss = None
        if is_overwritten or not (self._main.is_intact and self._log.is_intact and self._index.is_intact):
            loss = self._repair(connection, is_overwritten=is_overwritten)
            self._watch_files()
        else:
            for file in files:
                file.before = file.now
        self._last_inspected = self._last_used = time.monotonic()
        if loss:
            _LOG.warning("%s", loss.faults[0])
            if self.on_loss:
                self.on_loss(loss)
        return loss

    def _repair(self, connection: sqlite3.Connection, *, is_overwritten: bool) -> JournalError | None:
        if self._index.is_truncated:
            self._clear_index()
        if self._main.is_lost or self._log.is_lost or self._index.is_lost:
            return self._abandon(connection)
        is_log_truncated = self._log.is_truncated and self._log.size != LOG_LIMIT
        if self._damage or not (is_overwritten or self._main.is_truncated or is_log_truncated):
            return None
        # Another process's `gc` shortens the files too, and then all is well.
        if _is_valid(connection) and not (self._index.is_truncated and is_log_truncated):
            _checkpoint(connection, "PASSIVE")
            return None
        self._clear_index()
        if _is_valid(connection):
            return self._loss("was cut short while it was in use, and its latest records are lost")
        hint = "Move runs.db aside to start a new one; `sqlite3 runs.db .recover` may save its runs."
        message = "the journal was cut short or written over while it was in use, and is damaged"
        self._damage = skillpin.Fault("journal", message, hint, str(self.path))
        return JournalError(self._damage)

    def _abandon(self, connection: sqlite3.Connection) -> JournalError | None:
        """Close a connection whose files are no longer at their paths, after saving its log into its main file."""
        is_damaged = self._damage or self._log.is_truncated or self._main.is_truncated
        has_other_log = self._main.is_same and self._log.is_lost and self._log.size > 0
        is_saved = not is_damaged and not has_other_log and _checkpoint(connection, "TRUNCATE")
        self._disconnect()
        if self._main.is_lost:
            for leftover in (self._log, self._index):  # SQLite would apply them to the next journal at this path.
                if leftover.is_same:
                    with suppress(OSError):
                        os.unlink(leftover.path)
            return self._loss("was deleted, moved or replaced while it was in use")
        if is_saved:
            _LOG.warning("A file beside %s was deleted while it was in use. No record is lost.", self.path)
            return None
        return self._loss("lost its -wal or -shm file while it was in use")

    def _clear_index(self) -> None:
        """Fill the `-shm` file with zeros, to at least the length that is mapped. SQLite rebuilds it from the log."""
        index = self._index
        needed = (self._log.size // _LOG_BYTES_PER_BLOCK + 1) * _INDEX_BLOCK
        earlier_size = index.before.st_size if index.before else 0
        with suppress(OSError):
            os.truncate(index.path, 0)
            os.truncate(index.path, max(needed, index.size, earlier_size))

    def _loss(self, what: str) -> JournalError:
        hint = (
            "Runs that were under way are stopped: see what they have done before you start them again. "
            "New runs are recorded in the journal that is there now."
        )
        return JournalError(skillpin.Fault("journal", f"the journal {what}", hint, str(self.path)))


@contextmanager
def waiting_for_locks(connection: sqlite3.Connection) -> Iterator[None]:
    """Let SQLite wait for other processes' locks within the block.

    It is for `gc`, and for the repair of files that were tampered with, where giving up would lose records.
    """
    connection.execute(f"PRAGMA busy_timeout = {_UPKEEP_TIMEOUT * 1000}")
    try:
        yield
    finally:
        connection.execute("PRAGMA busy_timeout = 0")


def _is_valid(connection: sqlite3.Connection) -> bool:
    """Return whether the whole journal can be read from the disk, and not only from the connection's cache."""
    try:
        with waiting_for_locks(connection):
            connection.execute("PRAGMA shrink_memory")
            connection.execute("SELECT 1 FROM runs LIMIT 1").fetchall()
            return connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


def _checkpoint(connection: sqlite3.Connection, mode: str) -> bool:
    """Copy the log into the main file, and return whether all of it was copied."""
    try:
        with waiting_for_locks(connection):
            is_blocked, logged, copied = connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
    except sqlite3.DatabaseError:
        return False
    return bool(not is_blocked and logged == copied)
