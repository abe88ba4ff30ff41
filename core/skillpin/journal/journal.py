"""Writes runs to the journal. Steps that end together are committed together."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from pydantic_core import to_json

from skillpin.disk.state_folder import StateFolder
from skillpin.journal.blobs import stow
from skillpin.journal.database import JournalError, connect_to_read, in_memory, journal_error
from skillpin.journal.journalfile import JournalFile
from skillpin.journal.turns import Turns
from skillpin.masking.secrets import Secrets
from skillpin.records import StepRecord

# A step that ends sooner than this is written once, with its result.
_NOTE_AFTER = 0.02
_SAVE_STEP = "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)

ENGINE = "engine"  # The owner of a run that an engine has. Its rows here are a copy.

Statement = tuple[str, tuple[Any, ...]]


class Batch:
    """What will go into one commit. `error` is set if that commit failed."""

    __slots__ = ("blobs", "error", "statements", "steps")

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.steps: list[tuple[Any, ...]] = []
        self.blobs: dict[tuple[str, str], bytes] = {}
        self.error: Exception | None = None

    def drop(self, run_ids: Container[str]) -> None:
        """Leave out the steps and the large values of these runs."""
        self.steps = [row for row in self.steps if row[0] not in run_ids]
        self.blobs = {key: content for key, content in self.blobs.items() if key[0] not in run_ids}


class _Pending(threading.local):
    """What is not yet written. Each thread has its own, since each may be running an event loop."""

    def __init__(self) -> None:
        self.batch = Batch()
        self.turns = Turns()
        self.noted: dict[int, tuple[str, StepRecord]] = {}
        self.timer: tuple[asyncio.AbstractEventLoop, asyncio.TimerHandle] | None = None


class Journal:
    """With no `durability` it is kept in memory.

    `active` has, for each run of this project, what makes it look for news. `lost` has those of them whose rows went
    with a journal that was deleted or damaged, each with the reason.
    """

    def __init__(self, home: StateFolder, durability: str | None, secrets: Secrets) -> None:
        self.home = home
        self.path = home.path / "runs.db"
        self.secrets = secrets
        self.summarises = False
        self.now: Callable[[], float] = time.time
        self.active: dict[str, Callable[[], object]] = {}
        self.lost: dict[str, JournalError] = {}
        self._durability = durability
        self._pending = _Pending()
        self._file = JournalFile(home, durability, self._lose_active_runs) if durability else None
        self._memory: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    @property
    def batch(self) -> Batch:
        return self._pending.batch

    @contextmanager
    def open(self) -> Iterator[sqlite3.Connection]:
        """The connection, to one thread at a time. SQLite's errors leave as `JournalError`."""
        with self._lock:
            try:
                database = self._connection()
                changes = database.total_changes
                yield database
                if self._file and database.total_changes != changes:
                    self._file.confirm()
            except sqlite3.Error as error:
                raise journal_error(self.path, error) from None

    def _connection(self) -> sqlite3.Connection:
        if self._file:
            return self._file.connection()
        self._memory = self._memory or in_memory()
        return self._memory

    def _lose_active_runs(self, reason: JournalError) -> None:
        self.lost |= dict.fromkeys(list(self.active), reason)

    def raise_if_lost(self, run_id: str) -> None:
        """Stop a run whose earlier rows are gone: it could no longer tell which of its steps have run."""
        if reason := self.lost.get(run_id):
            raise JournalError(reason.faults[0], reason.code)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.open() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """As `open`, but it works on a disk that cannot be written."""
        with ExitStack() as stack:
            try:
                database = stack.enter_context(self.open())
            except JournalError as error:
                if error.code not in _UNWRITABLE:
                    raise
                database = stack.enter_context(closing(connect_to_read(self.path)))
            try:
                yield database
            except sqlite3.Error as error:
                raise journal_error(self.path, error) from None

    def exists(self) -> bool:
        return bool(self._memory or (self._file and self._file.is_open)) or self.path.exists()

    def is_owned(self, run_id: str, owner: str) -> bool:
        """Whether a run that is stored as running really is."""
        return run_id in self.active if self.home.is_own(owner) else owner == ENGINE or self.home.is_alive(owner)

    @property
    def owner(self) -> str:
        return self.home.live.name

    def later(self, seconds: float, callback: Callable[[], None]) -> asyncio.TimerHandle | None:
        """For polling, which only a journal that other processes write to needs."""
        return asyncio.get_running_loop().call_later(seconds, callback)

    def tell_owner(self, run_id: str) -> bool:
        """If the run is one of this project's, have it look for news now."""
        if poll := self.active.get(run_id):
            poll()
        return bool(poll)

    def configure(self, durability: str, summarises: bool) -> None:
        with self._lock:
            if durability != self._durability and self._file:
                self._file.close()
                self._file = JournalFile(self.home, durability, self._lose_active_runs)
            self._durability, self.summarises = durability, summarises

    def note(self, run_id: str, record: StepRecord) -> None:
        self._pending.noted[id(record)] = (run_id, record)
        loop = asyncio.get_running_loop()
        if not self._pending.timer or self._pending.timer[0] is not loop:
            self._pending.timer = loop, loop.call_later(_NOTE_AFTER, self.write_notes)

    def write_notes(self) -> None:
        self._stop_timer()
        for run_id, record in list(self._pending.noted.values()):
            self.add(run_id, record)
        self.flush()

    def add(self, run_id: str, record: StepRecord) -> None:
        self._pending.noted.pop(id(record), None)
        blobs, given, inputs, state = self.batch.blobs, record.given, record.inputs, record.state
        if inputs and self.secrets.barred and self.secrets.are_in(inputs):
            given = self.secrets.mask(given)
            inputs = to_json(given)
        if state and self.secrets.barred and self.secrets.are_in(to_json(state)):
            state = self.secrets.mask(state)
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
                dumps(self.secrets.mask(record.warnings)) if record.warnings else None,
                dumps(state) if state else None,
                stow(given, inputs, run_id, blobs),
                stow(record.value, record.outputs, run_id, blobs),
            )
        )

    async def commit(self) -> None:
        """Return once what has been added is durable. Whatever else is ready to run gets to join the commit first."""
        batch = self.batch
        try:
            if self._pending.turns.is_due():
                await asyncio.sleep(0)
        finally:  # Even if this is cancelled: the step has had its effect.
            if batch is self.batch:
                self.flush()
        if batch.error:
            raise batch.error

    def flush(self) -> None:
        batch, self._pending.batch = self.batch, Batch()
        try:
            with self._lock:
                if not batch.steps and not batch.statements:
                    return
                database = self._connection()
                if self.lost:
                    batch.drop(self.lost)
                if len(batch.steps) == 1 and not batch.statements and not batch.blobs:
                    database.execute(_SAVE_STEP, batch.steps[0])  # The whole cost of a step in a chain.
                else:
                    with self.transaction() as database:
                        database.executemany(_SAVE_STEP, batch.steps)
                        for key, content in batch.blobs.items():
                            if not database.execute("SELECT 1 FROM blobs WHERE run = ? AND hash = ?", key).fetchone():
                                database.execute("INSERT INTO blobs VALUES (?, ?, ?)", (*key, content))
                        for statement in batch.statements:
                            database.execute(*statement)
        except Exception as error:
            batch.error = journal_error(self.path, error) if isinstance(error, sqlite3.Error) else error

    def _stop_timer(self) -> None:
        if self._pending.timer:
            self._pending.timer[1].cancel()
            self._pending.timer = None

    def close(self) -> None:
        self._stop_timer()
        with self._lock:
            if self._file:
                self._file.close()
            if self._memory:
                self._memory.close()
                self._memory = None


def dumps(value: Any) -> str:
    return to_json(value).decode()
