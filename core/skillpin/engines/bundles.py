"""A run's rows as JSON, and a journal in memory that holds them while they are away from the project's."""

import asyncio
import re
import sqlite3
from collections.abc import Callable, Collection
from pathlib import Path

from skillpin.disk.state_folder import StateFolder
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.journal.database import FORMAT
from skillpin.journal.journal import Journal
from skillpin.masking.secrets import Secrets
from skillpin.records import Json, StepRecord

_BLOB = re.compile(r'\["#","([0-9a-f]{64})"\]')


class Ledger(Journal):
    """Every write is made at once, with no timer and no turn of the loop, so that a replay makes the same ones.

    `changed` lists the paths that have been written, in order.
    """

    def __init__(self, secrets: Secrets, now: Callable[[], float]) -> None:
        super().__init__(StateFolder(Path()), None, secrets)
        self.now = now
        self.changed: list[str] = []

    @property
    def owner(self) -> str:
        return "ledger"

    def is_owned(self, run_id: str, owner: str) -> bool:
        return False

    def later(self, seconds: float, callback: Callable[[], None]) -> asyncio.TimerHandle | None:
        return None

    def note(self, run_id: str, record: StepRecord) -> None:
        self.add(run_id, record)
        self.flush()

    def add(self, run_id: str, record: StepRecord) -> None:
        self.changed.append(record.path)
        super().add(run_id, record)

    async def commit(self) -> None:
        batch = self.batch
        self.flush()
        if batch.error:
            raise batch.error


def pack_steps(journal: Journal, run_id: str, paths: Collection[str] | None = None, below: str = "") -> Json:
    """The steps at these paths, or else those whose paths start with `below`, and the large values that they use."""
    if paths is not None and not paths:  # Most attempts have no steps below them, and so never make their ledger.
        return {"format": FORMAT, "steps": [], "blobs": {}}
    with journal.open() as database:
        if paths is None:
            query = "SELECT * FROM steps WHERE run = ?1 AND path >= ?2 AND path < ?2 || char(1114111)"
            steps = database.execute(query, (run_id, below)).fetchall()
        else:
            query = "SELECT * FROM steps WHERE run = ? AND path = ?"
            steps = [row for path in dict.fromkeys(paths) for row in database.execute(query, (run_id, path))]
        return {"format": FORMAT, "steps": [row[1:] for row in steps], "blobs": _blobs(database, run_id, steps)}


def pack_run(journal: Journal, run_id: str, paths: Collection[str] | None = None) -> Json:
    """All of it, or of its steps only those at `paths`."""
    bundle = pack_steps(journal, run_id, paths)
    with journal.open() as database:
        found = database.execute("SELECT * FROM runs WHERE id = ?", (run_id,))
        run = dict(zip((column[0] for column in found.description), found.fetchone(), strict=True))
        bundle["blobs"] |= _blobs(database, run_id, [(run["inputs"], run["outputs"])])
        questions = database.execute("SELECT * FROM questions WHERE run = ?", (run_id,)).fetchall()
        programs = database.execute("SELECT * FROM programs WHERE hash = ? AND ?", (run["program"], paths is None))
        return {**bundle, "run": run, "questions": questions, "programs": programs.fetchall()}


def _blobs(database: sqlite3.Connection, run_id: str, rows: list[tuple[str | None, ...]]) -> dict[str, str]:
    used = (hashed for row in rows for each in row[-2:] if each and each[0] == "@" for hashed in _BLOB.findall(each))
    query = "SELECT hash, CAST(content AS TEXT) FROM blobs WHERE run = ? AND hash = ?"
    return dict(row for hashed in dict.fromkeys(used) for row in database.execute(query, (run_id, hashed)))


def unpack(journal: Journal, run_id: str, bundle: Json, **columns: object) -> None:
    """Write a bundle over what the journal has. `columns` replace those of its run."""
    if bundle["format"] > FORMAT:
        message = f"run {run_id} has format {bundle['format']}, and this skillpin reads up to format {FORMAT}"
        raise CheckError(Fault("newer-format", message, "Upgrade skillpin."))
    if not bundle["steps"] and "run" not in bundle:
        return
    with journal.transaction() as database:
        for row in bundle["steps"]:
            database.execute(f"INSERT OR REPLACE INTO steps VALUES (?{', ?' * len(row)})", (run_id, *row))
        for hashed, content in bundle["blobs"].items():
            database.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (run_id, hashed, content.encode()))
        if "run" not in bundle:
            return
        run = {**bundle["run"], **columns}
        names = ", ".join(name for name in run if name.isidentifier())
        values = f"({', '.join('?' * len(run))})"
        upsert = f"INSERT INTO runs ({names}) VALUES {values} ON CONFLICT (id) DO UPDATE SET ({names}) = {values}"
        database.execute(upsert, [*run.values()] * 2)
        database.executemany("INSERT OR IGNORE INTO programs VALUES (?, ?)", bundle["programs"])
        database.execute("DELETE FROM questions WHERE run = ?", (run_id,))
        for row in bundle["questions"]:
            database.execute(f"INSERT INTO questions VALUES (?{', ?' * (len(row) - 1)})", row)
