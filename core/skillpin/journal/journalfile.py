"""Keeps the connection to the journal true to the files on disk, whatever is done to them while it is open.

SQLite goes on writing to a file that was deleted, and dies of SIGBUS if its `-shm` file is cut short. So the files are
looked at before they are used, and after each write that someone is told of. They are only ever looked at by path:
closing a descriptor of one would release the locks that SQLite holds on it.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress

from skillpin.disk.state_folder import StateFolder
from skillpin.faults import Fault
from skillpin.journal.database import LOG_LIMIT, JournalError, connect

_TRUSTED_FOR = 0.0005  # Seconds. Looking costs a fifth of a quick step, so a burst of such steps shares one look.
_INDEX_BLOCK = 32768  # The `-shm` file grows by such blocks, each for about 4,000 pages of the log.
_LOG_PER_BLOCK = 4000 * 4096
_LOG = logging.getLogger("skillpin.journal")


class _File:
    """One of the journal's files, as it was at the last look and as it is now. `now` is None if it is gone."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.before: os.stat_result | None = None
        self.now: os.stat_result | None = None
        self.look()
        self.before = self.now

    def look(self) -> bool:
        """Look again, and tell whether it is still the same file and no shorter."""
        try:
            now = self.now = os.stat(self.path)
        except OSError:
            self.now = None
            return False
        before = self.before
        return before is not None and now.st_ino == before.st_ino and now.st_size >= before.st_size

    @property
    def size(self) -> int:
        return self.now.st_size if self.now else 0

    @property
    def is_same(self) -> bool:
        return bool(self.now and self.before and self.now.st_ino == self.before.st_ino)

    @property
    def is_cut(self) -> bool:
        return bool(self.before and self.is_same and self.size < self.before.st_size)

    @property
    def is_written(self) -> bool:
        return bool(self.now and self.before and self.now.st_mtime_ns != self.before.st_mtime_ns)

    @property
    def is_lost(self) -> bool:
        return bool(self.before) and not self.is_same


class JournalFile:
    """The open journal, for one thread at a time.

    `on_loss` is called with the reason when rows that were written may be gone.
    """

    def __init__(self, home: StateFolder, durability: str, on_loss: Callable[[JournalError], None]) -> None:
        self._home = home
        self._durability = durability
        self._on_loss = on_loss
        self._path = home.path / "runs.db"
        self._database: sqlite3.Connection | None = None
        self._damage: Fault | None = None
        self._trusted_until = 0.0

    @property
    def is_open(self) -> bool:
        return bool(self._database)

    def connection(self) -> sqlite3.Connection:
        """A connection to the journal that is on disk now, which is opened or created if need be."""
        if self._database and time.monotonic() > self._trusted_until:
            self._inspect(self._database)
        if self._damage:
            raise JournalError(self._damage, sqlite3.SQLITE_CORRUPT)
        if not self._database:
            self._database = connect(self._home, self._durability)
            self.trust()
        return self._database

    def confirm(self) -> None:
        """Raise `JournalError` if what was just written may not have reached the journal."""
        if self._database and (loss := self._inspect(self._database)):
            raise loss

    def trust(self) -> None:
        """Take the files as they are now for sound."""
        self._main, self._log, self._index = (_File(f"{self._path}{end}") for end in ("", "-wal", "-shm"))

    def close(self) -> None:
        if self._database:
            self._inspect(self._database)  # Closing reads and writes the files too.
        if self._database:
            self._database.close()
        self._database = self._damage = None

    def _inspect(self, database: sqlite3.Connection) -> JournalError | None:
        """Look at the files and mend what can be mended. Returns the reason if rows may have been lost."""
        if database.in_transaction:
            return None
        main, log, index = self._main, self._log, self._index
        are_in_place = main.look() & log.look() & index.look()
        # SQLite writes to the main file only what it has first written to the log.
        is_overwritten = main.is_written and not log.is_written
        loss = None
        if is_overwritten or not are_in_place:
            loss = self._mend(database, is_overwritten)
            self.trust()
        else:
            main.before, log.before, index.before = main.now, log.now, index.now
        self._trusted_until = time.monotonic() + _TRUSTED_FOR
        if loss:
            _LOG.warning("%s", loss.faults[0])
            self._on_loss(loss)
        return loss

    def _mend(self, database: sqlite3.Connection, is_overwritten: bool) -> JournalError | None:
        main, log, index = self._main, self._log, self._index
        if index.is_cut:
            self._clear_index()
        if main.is_lost or log.is_lost or index.is_lost:
            return self._let_go(database)
        is_log_cut = log.is_cut and log.size != LOG_LIMIT
        if self._damage or not (is_overwritten or main.is_cut or is_log_cut):
            return None
        if _is_sound(database) and not (index.is_cut and is_log_cut):  # Another process's `gc` shortens them too.
            _checkpoint(database, "PASSIVE")
            return None
        self._clear_index()
        if _is_sound(database):
            return self._loss("was cut short while it was in use, and its latest records are lost")
        hint = "Move runs.db aside to start a new one; `sqlite3 runs.db .recover` may save its runs."
        message = "the journal was cut short or written over while it was in use, and is damaged"
        self._damage = Fault("journal", message, hint, str(self._path))
        return JournalError(self._damage, sqlite3.SQLITE_CORRUPT)

    def _let_go(self, database: sqlite3.Connection) -> JournalError | None:
        """Close a connection whose files are no longer at their paths, after saving its log into its main file."""
        main, log, index = self._main, self._log, self._index
        has_other_log = log.is_lost and log.size > 0
        may_save = not (self._damage or log.is_cut or main.is_cut or (has_other_log and main.is_same))
        is_saved = may_save and _checkpoint(database, "TRUNCATE")
        database.close()
        self._database = self._damage = None
        if main.is_lost:
            for leftover in (log, index):  # SQLite would apply them to the next journal at this path.
                if leftover.is_same:
                    with suppress(OSError):
                        os.unlink(leftover.path)
            return self._loss("was deleted, moved or replaced while it was in use")
        if is_saved:
            _LOG.warning("A file beside %s was deleted while it was in use. No record is lost.", self._path)
            return None
        return self._loss("lost its -wal or -shm file while it was in use")

    def _clear_index(self) -> None:
        """Fill the `-shm` file with zeros, to at least the length that is mapped. SQLite rebuilds it from the log."""
        index = self._index
        needed = (self._log.size // _LOG_PER_BLOCK + 1) * _INDEX_BLOCK
        with suppress(OSError):
            os.truncate(index.path, 0)
            os.truncate(index.path, max(needed, index.size, index.before.st_size if index.before else 0))

    def _loss(self, what: str) -> JournalError:
        hint = (
            "Runs that were under way are stopped: see what they have done before you start them again. "
            "New runs are recorded in the journal that is there now."
        )
        return JournalError(Fault("journal", f"the journal {what}", hint, str(self._path)))


def _is_sound(database: sqlite3.Connection) -> bool:
    """Whether the whole journal can be read from the disk, and not only from the connection's cache."""
    try:
        database.execute("PRAGMA shrink_memory")
        database.execute("SELECT 1 FROM runs LIMIT 1").fetchall()
        return database.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


def _checkpoint(database: sqlite3.Connection, mode: str) -> bool:
    """Copy the log into the main file, and tell whether all of it was copied."""
    try:
        is_blocked, logged, copied = database.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
    except sqlite3.DatabaseError:
        return False
    return bool(not is_blocked and logged == copied)
