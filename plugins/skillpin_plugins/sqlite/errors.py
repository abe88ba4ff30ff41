"""Turns SQLite's errors into faults with a remedy."""

import sqlite3
from pathlib import Path

import skillpin
from skillpin.journal import JournalBusyError, JournalError

_REMEDIES = {
    sqlite3.SQLITE_FULL: "The disk is full. Make room on it.",
    sqlite3.SQLITE_BUSY: "Another program is holding it locked. Close that program.",
    sqlite3.SQLITE_CORRUPT: "It is damaged. Move it aside to start anew; `sqlite3 runs.db .recover` may save it.",
    sqlite3.SQLITE_NOTADB: "It is damaged, or no journal. Move it aside to start a new one.",
}
_OTHER_REMEDY = "See that the disk has room and the folder is writable, or set SKILLPIN_HOME to another one."
_UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)


def journal_error(path: Path, error: sqlite3.Error) -> JournalError:
    """Return the error to raise in place of SQLite's."""
    code = _primary_code(error)
    hint = _REMEDIES.get(code, _OTHER_REMEDY)
    fault = skillpin.Fault("journal", f"cannot use the journal: {error}", hint, str(path))
    return JournalBusyError(fault) if code == sqlite3.SQLITE_BUSY else JournalError(fault)


def is_unwritable(error: sqlite3.Error) -> bool:
    """Return whether the error may come from a full or read-only disk, on which the journal can still be read."""
    return _primary_code(error) in _UNWRITABLE


def _primary_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
