"""Writes runs to the journal. Steps that end together are committed together."""

import asyncio
import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_json

from skillpin.home import Home
from skillpin.runs.database import connect, in_memory, journal_error
from skillpin.runs.observers import Observers
from skillpin.runs.records import Event, Json, StepRecord

# A step that ends sooner than this is written once, with its result.
_NOTE_AFTER = 0.02
_SAVE_STEP = "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"

Statement = tuple[str, tuple[Any, ...]]


class Batch:
    """What will go into one commit. `error` is set if that commit failed."""

    __slots__ = ("error", "statements", "steps")

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.steps: list[tuple[Any, ...]] = []
        self.error: Exception | None = None


class Journal:
    """With no `durability` it is kept in memory."""

    def __init__(self, home: Home, durability: str | None) -> None:
        self.home = home
        self.path = home.path / "runs.db"
        self.batch = Batch()
        self._durability = durability
        self._database: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._noted: dict[int, tuple[str, StepRecord]] = {}
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def open(self) -> Iterator[sqlite3.Connection]:
        """The connection, to one thread at a time. SQLite's errors leave as `JournalError`."""
        with self._lock:
            try:
                self._database = self._database or (
                    connect(self.home, self._durability) if self._durability else in_memory()
                )
                yield self._database
            except sqlite3.Error as error:
                raise journal_error(self.path, error) from None

    def exists(self) -> bool:
        return bool(self._database) or self.path.exists()

    def set_durability(self, durability: str) -> None:
        with self._lock:
            if durability != self._durability and self._database:
                self._database.close()
                self._database = None
            self._durability = durability

    def note(self, run_id: str, record: StepRecord) -> None:
        self._noted[id(record)] = (run_id, record)
        self._timer = self._timer or asyncio.get_running_loop().call_later(_NOTE_AFTER, self.write_notes)

    def write_notes(self) -> None:
        self._timer = None
        for run_id, record in list(self._noted.values()):
            self.add(run_id, record)
        self.flush()

    def add(self, run_id: str, record: StepRecord) -> None:
        self._noted.pop(id(record), None)
        self.batch.steps.append(
            (
                run_id,
                record.path,
                record.status,
                record.uses,
                record.digest,
                record.attempts,
                record.started,
                record.ended,
                record.error and dumps(record.error),
                dumps(record.warnings) if record.warnings else None,
                record.state and dumps(record.state),
                record.inputs and record.inputs.decode(),
                record.outputs and record.outputs.decode(),
            )
        )

    async def commit(self) -> None:
        """Return once what has been added is durable. Whatever else is ready to run gets to join the commit first."""
        batch = self.batch
        await asyncio.sleep(0)
        if batch is self.batch:
            self.flush()
        if batch.error:
            raise batch.error

    def flush(self) -> None:
        batch, self.batch = self.batch, Batch()
        try:
            if (
                self._database and len(batch.steps) == 1 and not batch.statements
            ):  # The whole cost of a step in a chain.
                with self._lock:
                    self._database.execute(_SAVE_STEP, batch.steps[0])
            elif batch.steps or batch.statements:
                with self.open() as database, database:
                    database.execute("BEGIN IMMEDIATE")
                    for statement in batch.statements:
                        database.execute(*statement)
                    database.executemany(_SAVE_STEP, batch.steps)
        except Exception as error:
            batch.error = journal_error(self.path, error) if isinstance(error, sqlite3.Error) else error

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        with self._lock:
            if self._database:
                self._database.close()
                self._database = None


class RunJournal:
    """The journal of one run, as the scheduler sees it. It also tells the observers."""

    def __init__(self, journal: Journal, observers: Observers, run_id: str) -> None:
        self._journal = journal
        self._observers = observers
        self._id = run_id

    async def start(self, flow: str, program: str, inputs: bytes, folder: str, started: float) -> None:
        hashed = hashlib.sha256(program.encode()).hexdigest()
        self._journal.batch.statements += [
            ("INSERT OR IGNORE INTO programs VALUES (?, ?)", (hashed, program)),
            (
                "INSERT INTO runs (id, flow, status, owner, folder, program, started, inputs)"
                " VALUES (?, ?, 'running', ?, ?, ?, ?, ?)",
                (self._id, flow, self._journal.home.live.name, folder, hashed, started, inputs.decode()),
            ),
        ]
        await self._journal.commit()
        self._tell("run", None, {"status": "running", "flow": flow})

    async def end(self, status: str, outputs: bytes | None, error: Json | None, warnings: list[Json]) -> None:
        if status != "succeeded":
            self._journal.write_notes()
        self._journal.batch.statements.append(
            (
                "UPDATE runs SET (status, owner, ended, outputs, error, warnings) = (?, NULL, ?, ?, ?, ?) WHERE id = ?",
                (status, time.time(), outputs and outputs.decode(), error and dumps(error), dumps(warnings), self._id),
            )
        )
        await self._journal.commit()
        self._tell("run", None, {"status": status, "error": error})

    def note(self, record: StepRecord) -> None:
        self._journal.note(self._id, record)
        if self._observers.are_watching:
            self._tell_of(record)

    async def save(self, record: StepRecord) -> None:
        self._journal.add(self._id, record)
        await self._journal.commit()
        if self._observers.are_watching:
            self._tell_of(record)

    def report(self, event: str, record: StepRecord, data: Json) -> None:
        self._tell(event, record, data)

    def _tell_of(self, record: StepRecord) -> None:
        total = record.state and record.state.get("total")
        self._tell(
            "step",
            record,
            {"status": record.status, "attempts": record.attempts, "error": record.error, "total": total},
        )

    def _tell(self, event: str, record: StepRecord | None, data: Json) -> None:
        if self._observers.are_watching:
            step, pin = (record.path, record.uses) if record else (None, None)
            self._observers.tell(Event(event, time.time(), self._id, step, pin, data))


def dumps(value: Any) -> str:
    return to_json(value).decode()
