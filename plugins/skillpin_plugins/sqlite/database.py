"""Runs statements on the journal's one connection, from any thread, without waiting for another process."""

import math
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import skillpin
from skillpin.journal import JournalBusyError, JournalError, StateFolder
from skillpin_plugins.sqlite.errors import is_unwritable, journal_error
from skillpin_plugins.sqlite.journal_file import JournalFile, waiting_for_locks
from skillpin_plugins.sqlite.schema import connect_read_only

# Seconds to wait for a statement of another thread. With no wait at all, busy readers could keep a writer out for ever.
_THREAD_TIMEOUT = 0.01

Row = tuple[Any, ...]
_Item = TypeVar("_Item")


class Database:
    """The journal's connection, lent to one thread at a time. SQLite's errors leave as `JournalError`.

    There is only one connection, so that it can be closed and replaced as a whole when its files are tampered with.
    """

    def __init__(self, state_folder: StateFolder) -> None:
        self._file = JournalFile(state_folder)
        self._lock = threading.RLock()
        self._is_compacting = False

    def configure(self, durability: str, on_loss: Callable[[JournalError], None]) -> None:
        """Set the options. Another `durability` takes a new connection."""
        self._file.on_loss = on_loss
        if durability != self._file.durability:
            with self._lock:
                self._file.close()
                self._file.durability = durability

    def exists(self) -> bool:
        """Return whether there is a journal. Reading never creates one."""
        return self._file.exists()

    def select(self, query: str, *parameters: object) -> list[Row]:
        """Return the rows of a query."""
        return self.read(lambda connection: connection.execute(query, parameters).fetchall())

    def read(self, fetch: Callable[[sqlite3.Connection], list[_Item]]) -> list[_Item]:
        """Return the rows that `fetch` reads, or none if there is no journal. It works on a full or read-only disk."""
        self._acquire()
        try:
            if not self._file.exists():
                return []
            try:
                connection = self._file.connection()
            except sqlite3.Error as error:
                if not is_unwritable(error):
                    raise
                with closing(connect_read_only(self._file.path)) as read_only:
                    return fetch(read_only)
            return fetch(connection)
        except sqlite3.Error as error:
            raise journal_error(self._file.path, error) from None
        finally:
            self._lock.release()

    def write(self, statement: str, parameters: Sequence[object], *, confirm: bool = True) -> int:
        """Run one statement, and return how many rows it changed.

        With `confirm`, the files are inspected afterwards. Without, a loss is found by the next call.
        """
        self._acquire()
        try:
            changed = self._file.connection().execute(statement, parameters).rowcount
            if confirm and changed:
                self._file.confirm()
            self._file.end_use()
            return changed
        except sqlite3.Error as error:
            raise journal_error(self._file.path, error) from None
        finally:
            self._lock.release()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock, and commit when the block ends. Within another such block, it joins that one."""
        self._acquire()
        try:
            connection = self._file.connection()
            if connection.in_transaction:
                yield connection
                return
            changes_before = connection.total_changes
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
            if connection.total_changes != changes_before:
                self._file.confirm()
        except sqlite3.Error as error:
            raise journal_error(self._file.path, error) from None
        finally:
            self._lock.release()

    def compact(self) -> None:
        """Give the file's free pages back to the disk, if that can be done now. It locks the journal meanwhile."""
        with self._lock, suppress(sqlite3.OperationalError):
            connection = self._file.connection()
            self._is_compacting = True
            try:
                with waiting_for_locks(connection):
                    connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._is_compacting = False

    def close(self) -> None:
        """Close the connection."""
        with self._lock:
            self._file.close()

    def _acquire(self) -> None:
        """Take the connection for this thread, or raise `JournalBusyError`."""
        if self._lock.acquire(blocking=False):
            return
        if self._is_compacting or not self._lock.acquire(timeout=_THREAD_TIMEOUT):
            fault = skillpin.Fault("journal", "another thread is using the journal", "Try again.", str(self._file.path))
            raise JournalBusyError(fault, timeout=math.inf)  # Unlike another program, that thread is sure to finish.
