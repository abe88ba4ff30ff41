"""Drops finished runs and messages that are older than the project keeps them."""

import gzip
import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.runs.history import History
from skillpin.runs.journal import Journal, dumps

_EXPIRED = "status IN ('succeeded', 'failed', 'cancelled') AND ended < ?"


def drop_old_runs(journal: Journal, seconds: float, archive: Path | None) -> int:
    """Returns how many. With an `archive`, each is safely in that before any is dropped."""
    if not journal.exists():
        return 0
    before = time.time() - seconds
    with journal.open() as database:
        expired = [
            run_id for (run_id,) in database.execute(f"SELECT id FROM runs WHERE {_EXPIRED} ORDER BY rowid", (before,))
        ]
    if archive and expired:
        _append(archive, History(journal), expired)
    dropped = 0
    for start in range(0, len(expired), 200):  # In short transactions, so that runs under way can get in between.
        with journal.transaction() as database:
            for run_id in expired[start : start + 200]:
                if database.execute(f"DELETE FROM runs WHERE id = ? AND {_EXPIRED}", (run_id, before)).rowcount:
                    dropped += 1
                    for table in ("steps", "blobs", "questions"):
                        database.execute(f"DELETE FROM {table} WHERE run = ?", (run_id,))
    with journal.open() as database:
        database.execute("DELETE FROM messages WHERE at < ?", (before,))
        database.execute("DELETE FROM programs WHERE hash NOT IN (SELECT program FROM runs)")
        # Free pages are used again in any case. Giving them back locks the journal, so it waits for a quiet moment.
        free, pages = (database.execute(f"PRAGMA {what}_count").fetchone()[0] for what in ("freelist", "page"))
        if free > pages / 4 and not database.execute("SELECT 1 FROM runs WHERE status = 'running'").fetchone():
            with suppress(sqlite3.OperationalError):
                database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    return dropped


def _append(archive: Path, history: History, run_ids: list[str]) -> None:
    """gzip allows one stream after another, so what an earlier `gc` wrote stays."""
    try:
        with archive.open("ab") as file:
            size = file.tell()
            try:
                with gzip.GzipFile(fileobj=file, mode="wb") as packed:
                    for run_id in run_ids:
                        packed.write(dumps(history.run(run_id, whole=True).to_json()).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
            except BaseException:
                os.truncate(archive, size)
                raise
    except OSError as error:
        hint = "Name a file that you may write. No run was dropped."
        raise CheckError(
            Fault("unwritable", f"cannot write the archive: {error.strerror}", hint, str(archive))
        ) from None
