"""Keeps summaries in `stats.db`, a file of their own in the state folder.

It is only a cache. Whatever goes wrong with it, a summary is missing and is made anew from the journal.
"""

import hashlib
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

_LOCK_TIMEOUT = 2  # Seconds. Another process holds the file only to write one batch.
_BATCH = 200
_LIFETIME = 40 * 24 * 3600  # Seconds after which a summary is dropped. That is past the web view's longest period.
_SEAL_LENGTH = hashlib.sha256().digest_size
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

_SETUP = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS summaries (
    level INTEGER, number INTEGER, written REAL NOT NULL, content BLOB NOT NULL, PRIMARY KEY (level, number)
);
CREATE INDEX IF NOT EXISTS summaries_by_age ON summaries (written);
"""


class SummaryStore:
    """The summaries of spans, each under its level and its number. The file is created on first use.

    Each is stored behind a *seal*: the hash of itself and of its stamp. So a stale one fails the same test as a
    damaged one.
    """

    def __init__(self, state_folder: Path) -> None:
        self._path = state_folder / "stats.db"
        self._connection: sqlite3.Connection | None = None
        self._unwritten: list[tuple[int, int, float, bytes]] = []
        self._can_read = True
        self._can_write = True

    def get(self, level: int, number: int, stamp: bytes) -> bytes | None:
        """Return a summary, if one is stored with this stamp."""
        if not self._can_read:
            return None
        query = "SELECT CAST(content AS BLOB) FROM summaries WHERE level = ? AND number = ?"
        try:
            rows = self._connect().execute(query, (level, number)).fetchall()
        except sqlite3.Error as error:
            self._can_read = False
            self._stop_writing(error)
            return None
        sealed: bytes = (rows and rows[0][0]) or b""
        content = sealed[_SEAL_LENGTH:]
        return content if sealed[:_SEAL_LENGTH] == _seal(stamp, content) else None

    def put(self, level: int, number: int, stamp: bytes, content: bytes) -> None:
        """Store a summary, by `close` at the latest."""
        if self._can_write:
            self._unwritten.append((level, number, time.time(), _seal(stamp, content) + content))
        if len(self._unwritten) >= _BATCH:
            self._write()

    def close(self) -> None:
        """Write what is left, and close the file."""
        if self._unwritten and self._can_write:
            self._write()
        if self._connection:
            self._connection.close()

    def _connect(self) -> sqlite3.Connection:
        if not self._connection:
            self._connection = sqlite3.connect(self._path, timeout=_LOCK_TIMEOUT)
            self._connection.executescript(_SETUP)
        return self._connection

    def _write(self) -> None:
        rows, self._unwritten = self._unwritten, []
        try:
            with self._connect() as connection:
                connection.execute("DELETE FROM summaries WHERE written < ?", (time.time() - _LIFETIME,))
                connection.executemany("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?)", rows)
        except sqlite3.Error as error:
            self._stop_writing(error)

    def _stop_writing(self, error: sqlite3.Error) -> None:
        """Write no more to a file that is read-only, full, locked or damaged. A damaged one makes way for a new one."""
        self._can_write = False
        self._unwritten = []
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            if self._connection:
                self._connection.close()
            self._can_read = False
            with suppress(OSError):
                self._path.unlink()


def _seal(stamp: bytes, content: bytes) -> bytes:
    return hashlib.sha256(stamp + b"\0" + content).digest()
