"""The journal's file: its tables, its format number, and what its failures mean to a user."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

from skillpin.disk.state_folder import StateFolder
from skillpin.errors import SkillpinError
from skillpin.faults import Fault

FORMAT = 1
LOG_LIMIT = 64 * 1024 * 1024  # SQLite cuts its log back to this length after a larger transaction.
_OLDEST_SQLITE = (3, 24, 0)  # The first with ON CONFLICT ... DO UPDATE.
_PATIENCE = 10
# A step's row is found by its key alone, so that recording a step writes to one tree. Runs are in the order of their
# rowids. A verdict has its own copy of what it is about, since it outlasts its run.
_TABLES = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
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
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_REMEDIES = {
    sqlite3.SQLITE_FULL: "The disk is full. Make room on it.",
    sqlite3.SQLITE_BUSY: "Another program is holding it locked. Close that program.",
    sqlite3.SQLITE_CORRUPT: "It is damaged. Move it aside to start anew; `sqlite3 runs.db .recover` may save it.",
    sqlite3.SQLITE_NOTADB: "It is damaged, or no journal. Move it aside to start a new one.",
}


class JournalError(SkillpinError):
    """The journal cannot be read or written."""

    def __init__(self, fault: Fault, code: int = 0) -> None:
        super().__init__(fault)
        self.code = code
        self.faults = [fault]


def journal_error(path: Path, error: sqlite3.Error) -> JournalError:
    otherwise = "See that the disk has room and the folder is writable, or set SKILLPIN_HOME to another one."
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return JournalError(
        Fault("journal", f"cannot use the journal: {error}", _REMEDIES.get(code, otherwise), str(path)), code
    )


def connect(home: StateFolder, durability: str) -> sqlite3.Connection:
    """Open the journal, and create it if there is none."""
    _require_usable_sqlite()
    path = home.path / "runs.db"
    with home.writing():
        pass
    database = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)
    try:
        if not _format_of(database):
            with home.exclusively("journal"):
                if not _format_of(database):
                    database.executescript(_TABLES)
        if (found := _format_of(database)) > FORMAT:
            message = f"the journal has format {found}, and this skillpin reads up to format {FORMAT}"
            raise JournalError(Fault("newer-format", message, "Upgrade skillpin.", str(path)))
        # Syncing a file that has grown costs more, so a synced log is kept short and written over.
        database.execute(f"PRAGMA wal_autocheckpoint = {256 if durability == 'full' else 4000}")
        database.execute(f"PRAGMA journal_size_limit = {LOG_LIMIT}")
        database.execute(f"PRAGMA synchronous = {durability}")
        database.execute(f"PRAGMA fullfsync = {int(durability == 'full')}")  # On macOS, fsync alone does not flush.
    except BaseException:
        database.close()
        raise
    return database


def connect_to_read(path: Path) -> sqlite3.Connection:
    """On a full or read-only disk SQLite cannot make its shared memory file. Nobody can be writing then, either."""
    log = path.with_name(f"{path.name}-wal")
    how = "mode=ro&readonly_shm=1" if log.exists() and log.stat().st_size else "immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{how}", uri=True)


def in_memory() -> sqlite3.Connection:
    """A journal that is gone when it is closed."""
    _require_usable_sqlite()
    database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    database.executescript(_TABLES)
    return database


def _require_usable_sqlite() -> None:
    is_too_old = sqlite3.sqlite_version_info < _OLDEST_SQLITE
    if is_too_old or not _has_json_functions():
        needed = ".".join(map(str, _OLDEST_SQLITE[:2]))
        found = sqlite3.sqlite_version + ("" if is_too_old else " without them")
        message = f"skillpin needs SQLite {needed} or later with its JSON functions, and this Python has {found}"
        hint = "Upgrade the system's SQLite, or use a Python that brings its own, as uv's and conda's do."
        raise JournalError(Fault("old-sqlite", message, hint))


@cache
def _has_json_functions() -> bool:
    """Before SQLite 3.38 a build had to ask for them."""
    try:
        with closing(sqlite3.connect(":memory:")) as probe:
            probe.execute("SELECT json('1')")
    except sqlite3.OperationalError:
        return False
    return True


def _format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
