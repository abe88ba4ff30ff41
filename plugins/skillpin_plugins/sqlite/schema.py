"""The journal's tables and format number, and how its file is opened or created.

To add a column, follow "Adding a column" in docs/formats.md.
"""

import sqlite3
from pathlib import Path

import skillpin
from skillpin.journal import JournalError

FORMAT = 1
LOG_LIMIT = 64 * 1024 * 1024  # SQLite cuts its log back to this length after a larger transaction.
_OLDEST_SQLITE = (3, 24, 0)  # The first with ON CONFLICT ... DO UPDATE.

# A step's row is found by its key alone, so that recording a step writes to one tree. Runs are in the order of their
# rowids. A verdict has its own copy of what it is about, since it outlasts its run.
_TABLES = """
CREATE TABLE runs (
    id TEXT PRIMARY KEY, flow TEXT NOT NULL, status TEXT NOT NULL, owner TEXT, folder TEXT NOT NULL,
    program TEXT NOT NULL, started REAL NOT NULL, ended REAL, is_cancelled INTEGER NOT NULL DEFAULT 0,
    asked INTEGER NOT NULL DEFAULT 0, state TEXT, error TEXT, warnings TEXT, caller TEXT, inputs TEXT, outputs TEXT
);
CREATE INDEX runs_by_flow ON runs (flow);
CREATE INDEX runs_by_status ON runs (status, flow) WHERE status != 'succeeded';
CREATE TABLE steps (
    run TEXT, path TEXT, status TEXT NOT NULL, uses TEXT NOT NULL, digest TEXT NOT NULL, attempts INTEGER NOT NULL,
    started REAL NOT NULL, ended REAL, error TEXT, warnings TEXT, state TEXT, inputs TEXT, outputs TEXT,
    PRIMARY KEY (run, path)
) WITHOUT ROWID;
CREATE TABLE questions (
    run TEXT, key TEXT, id TEXT NOT NULL, step TEXT NOT NULL, question TEXT NOT NULL, asked REAL NOT NULL,
    answer TEXT, answered REAL, who TEXT, PRIMARY KEY (run, key)
);
CREATE TABLE blobs (run TEXT, hash TEXT, content BLOB NOT NULL, PRIMARY KEY (run, hash));
CREATE TABLE programs (hash TEXT PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE verdicts (run TEXT NOT NULL, uses TEXT NOT NULL, content TEXT NOT NULL);
CREATE TABLE messages (
    position INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, key TEXT NOT NULL, at REAL NOT NULL,
    content TEXT NOT NULL, UNIQUE (topic, key)
);
CREATE INDEX messages_by_topic ON messages (topic);
CREATE TABLE readers (topic TEXT, name TEXT, position INTEGER NOT NULL, PRIMARY KEY (topic, name));
"""


def connect(path: Path, durability: str) -> sqlite3.Connection:
    """Open the journal, and create it if there is none. The connection never waits for a lock."""
    _require_usable_sqlite()
    connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        if not _format_of(connection):
            _create_tables(connection)
        _refuse_newer_format(connection, path)
        is_synced = durability == "full"
        # Syncing a file that has grown costs more, so a synced log is kept short and written over.
        connection.execute(f"PRAGMA wal_autocheckpoint = {256 if is_synced else 4000}")
        connection.execute(f"PRAGMA journal_size_limit = {LOG_LIMIT}")
        connection.execute(f"PRAGMA synchronous = {durability}")
        connection.execute(f"PRAGMA fullfsync = {int(is_synced)}")  # On macOS, fsync alone does not flush.
    except BaseException:
        connection.close()
        raise
    return connection


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Open the journal on a full or read-only disk.

    SQLite cannot make its shared memory file there. Nobody can be writing either, so it can do without.
    """
    log = path.with_name(f"{path.name}-wal")
    has_log = log.exists() and log.stat().st_size > 0
    options = "mode=ro&readonly_shm=1" if has_log else "immutable=1"
    connection = sqlite3.connect(f"{path.as_uri()}?{options}", timeout=0, uri=True)
    try:
        _refuse_newer_format(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def _refuse_newer_format(connection: sqlite3.Connection, path: Path) -> None:
    found = _format_of(connection)
    if found > FORMAT:
        message = f"the journal has format {found}, and this skillpin reads up to format {FORMAT}"
        raise JournalError(skillpin.Fault("newer-format", message, "Upgrade skillpin.", str(path)))


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if _format_of(connection):  # Another process was first.
            return
        for statement in _TABLES.split(";"):
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {FORMAT}")


def _format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _require_usable_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed = ".".join(map(str, _OLDEST_SQLITE[:2]))
        message = f"skillpin needs SQLite {needed} or later, and this Python has {sqlite3.sqlite_version}"
        hint = "Upgrade the system's SQLite, or use a Python that brings its own, as uv's and conda's do."
        raise JournalError(skillpin.Fault("old-sqlite", message, hint))
