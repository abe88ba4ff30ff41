"""Drops finished runs and messages that are older than the project keeps them."""

import sqlite3
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from skillpin.faults import Fault
from skillpin.journal.archive import add_to_archive
from skillpin.journal.journal import Journal
from skillpin.journal.reader import RunReader

_EXPIRED = "status IN ('succeeded', 'failed', 'cancelled') AND ended < ?"


def drop_old_runs(journal: Journal, seconds: float, archive: Path | None, warnings: list[Fault]) -> int:
    """Drop the runs that ended over `seconds` ago, and return how many.

    With an `archive`, each is safely in that before any is dropped. What was wrong with it is added to `warnings`.
    """
    if not journal.exists():
        return 0
    with journal.home.exclusively("gc"):
        return _drop(journal, time.time() - seconds, archive, warnings)


def _drop(journal: Journal, before: float, archive: Path | None, warnings: list[Fault]) -> int:
    with journal.open() as database:
        expired = [
            run_id for (run_id,) in database.execute(f"SELECT id FROM runs WHERE {_EXPIRED} ORDER BY rowid", (before,))
        ]
    if archive and (expired or archive.exists()):
        warnings += add_to_archive(archive, expired, partial(RunReader(journal).run, whole=True))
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
