"""Decides when the steps of runs are written to a journal: at once, or in groups."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass

from skillpin.journal.grouping import Grouping
from skillpin.journal.interface import Journal, JournalBusyError, JournalError
from skillpin.journal.rows import StepRow
from skillpin.journal.step_rows import encode_step
from skillpin.journal.waiting import Backoff
from skillpin.masking.secrets import Secrets
from skillpin.records import StepRecord

# Seconds. A step that ends sooner than this is written once, with its result.
_NOTE_DELAY = 0.02

# Calls to the journal that belong in a commit. They are made again if the commit finds the journal busy.
Change = Callable[[], object]


@dataclass(slots=True)
class RunWrites:
    """The steps and blobs of one run that are to be written."""

    steps: dict[str, StepRow]  # By path.
    blobs: dict[str, bytes]  # By hash.


class Batch:
    """What goes into one commit. Once `is_done`, `error` says whether that failed."""

    __slots__ = ("backoff", "changes", "error", "is_done", "runs", "waiters")

    def __init__(self) -> None:
        self.runs: dict[str, RunWrites] = {}
        self.changes: list[Change] = []
        self.waiters = 0  # How many tasks wait for it.
        self.backoff: Backoff | None = None  # Set when it first finds the journal busy.
        self.is_done = False
        self.error: Exception | None = None

    def add(self, run_id: str, record: StepRecord, secrets: Secrets) -> None:
        """Add a step as it is now."""
        writes = self.runs.get(run_id)
        if writes is None:
            writes = self.runs[run_id] = RunWrites({}, {})
        writes.steps[record.path] = encode_step(record, secrets, writes.blobs)

    def drop(self, run_ids: Container[str]) -> None:
        """Leave out the steps and the blobs of these runs."""
        self.runs = {run_id: writes for run_id, writes in self.runs.items() if run_id not in run_ids}

    def write(self, journal: Journal) -> None:
        """Write all of it, or nothing."""
        if len(self.runs) == 1 and not self.changes:
            ((run_id, writes),) = self.runs.items()
            if not writes.blobs:
                journal.put_steps(run_id, list(writes.steps.values()))  # The whole cost of a step in a chain.
                return
        if not self.runs and not self.changes:
            return
        with journal.transaction():
            for run_id, writes in self.runs.items():
                journal.put_steps(run_id, list(writes.steps.values()))
                if writes.blobs:
                    journal.add_blobs(run_id, writes.blobs)
            for change in self.changes:
                change()


class Writer(ABC):
    """Takes the steps of runs to a journal.

    `lost` has the runs under way whose rows went with a journal that was deleted or damaged, each with the reason.
    """

    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        self.journal = journal
        self.secrets = secrets
        self.lost: dict[str, JournalError] = {}

    @abstractmethod
    def note(self, run_id: str, record: StepRecord) -> None:
        """Write a step that is under way. This may happen late, or be overtaken by `save`."""

    @abstractmethod
    def save(self, run_id: str, record: StepRecord) -> Awaitable[None]:
        """Write a step. Await the result at once: it completes when the step is durable."""

    @abstractmethod
    async def commit(self, change: Change | None = None) -> None:
        """Make a change after all that was saved or flushed before it, and return once it is durable."""

    @abstractmethod
    def flush_notes(self, run_id: str) -> None:
        """Take the steps of a run that have only been noted, as they are now, for the next commit."""

    @abstractmethod
    def unwritten(self, run_id: str) -> list[RunWrites]:
        """Return what was saved or flushed for a run and is not in the journal yet, the oldest first."""

    def raise_if_lost(self, run_id: str) -> None:
        """Stop a run whose earlier rows are gone: it could no longer tell which of its steps have run."""
        if run_id in self.lost:
            raise JournalError(self.lost[run_id].faults[0])


class DirectWriter(Writer):
    """Makes every write at once, with no timer and no turn of the event loop, so that a replay makes the same ones.

    It is for a journal that is never busy. `changed` lists the paths that have been written, in order.
    """

    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        super().__init__(journal, secrets)
        self.changed: list[str] = []

    def note(self, run_id: str, record: StepRecord) -> None:
        """Write the step now."""
        batch = Batch()
        batch.add(run_id, record, self.secrets)
        batch.write(self.journal)
        self.changed.append(record.path)

    async def save(self, run_id: str, record: StepRecord) -> None:
        """Write the step now."""
        self.note(run_id, record)

    async def commit(self, change: Change | None = None) -> None:
        """Make the change now."""
        if change:
            with self.journal.transaction():
                change()

    def flush_notes(self, run_id: str) -> None:
        """Do nothing, since no note waits."""

    def unwritten(self, run_id: str) -> list[RunWrites]:
        """Return nothing, since no write waits."""
        return []


class _Gathered:
    """What one thread has gathered for the journal."""

    def __init__(self) -> None:
        self.batch = Batch()
        self.grouping = Grouping()
        self.notes: dict[str, dict[str, StepRecord]] = {}  # By run, and then by path.
        self.timer_loop: asyncio.AbstractEventLoop | None = None  # The loop on which a timer will write the notes.


class _ThreadState(threading.local):
    """Each thread gathers by itself, since each may be running an event loop."""

    def __init__(self) -> None:
        self.gathered = _Gathered()


class BatchingWriter(Writer):
    """Commits the steps that end together in one transaction, whichever runs they belong to.

    A batch that finds the journal busy joins a backlog, which is written in order. Those who wait for it sleep
    between tries, so the event loop goes on serving.
    """

    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        super().__init__(journal, secrets)
        self._thread = _ThreadState()
        self._backlog: deque[Batch] = deque()
        self._backlog_lock = threading.Lock()
        self._next_try = 0.0

    def note(self, run_id: str, record: StepRecord) -> None:
        """Write the step in a moment, unless it has been saved by then."""
        gathered = self._thread.gathered
        gathered.notes.setdefault(run_id, {})[record.path] = record
        self._start_timer(gathered)

    def save(self, run_id: str, record: StepRecord) -> Awaitable[None]:
        """Add the step to the next commit, and return the wait for that."""
        gathered = self._thread.gathered
        if run_id in gathered.notes:
            gathered.notes[run_id].pop(record.path, None)
        gathered.batch.add(run_id, record, self.secrets)
        return self.commit()

    async def commit(self, change: Change | None = None) -> None:
        """Add the change to the next commit, and wait for that. Other tasks that are ready get to join it first."""
        gathered = self._thread.gathered
        batch = gathered.batch
        batch.waiters += 1
        if change:
            batch.changes.append(change)
        try:
            if gathered.grouping.should_yield():
                await asyncio.sleep(0)
        finally:  # Even if this is cancelled: the step has had its effect.
            if batch is gathered.batch:
                gathered.grouping.count_batch(batch.waiters)
                self._flush(gathered)
        while not batch.is_done:
            await asyncio.sleep(self._next_try - time.monotonic())
            self._write_backlog()
        if batch.error:
            raise batch.error

    def flush_notes(self, run_id: str) -> None:
        """Add a run's noted steps to the next commit, which the timer makes at the latest."""
        gathered = self._thread.gathered
        for record in gathered.notes.pop(run_id, {}).values():
            gathered.batch.add(run_id, record, self.secrets)

    def unwritten(self, run_id: str) -> list[RunWrites]:
        """Return a run's part of the backlog and of the next commit."""
        batches = [*self._backlog.copy(), self._thread.gathered.batch]
        return [batch.runs[run_id] for batch in batches if run_id in batch.runs]

    def close(self) -> None:
        """Wait for the backlog. It may hold finished steps whose tasks were cancelled while they waited."""
        while self._backlog:
            time.sleep(max(self._next_try - time.monotonic(), 0))
            self._write_backlog()

    def _start_timer(self, gathered: _Gathered) -> None:
        loop = asyncio.get_running_loop()
        if gathered.timer_loop is not loop:
            gathered.timer_loop = loop
            loop.call_later(_NOTE_DELAY, self._on_timer)

    def _on_timer(self) -> None:
        gathered = self._thread.gathered
        gathered.timer_loop = None
        for run_id in list(gathered.notes):
            self.flush_notes(run_id)
        self._flush(gathered)

    def _flush(self, gathered: _Gathered) -> None:
        """End this thread's batch. Write it now if nothing is before it and the journal is free."""
        batch = gathered.batch
        gathered.batch = Batch()
        if not self._backlog and self._try_to_write(batch):
            return
        if batch.runs or batch.changes:
            self._backlog.append(batch)
        else:
            batch.is_done = True
        self._write_backlog()
        if self._backlog:
            self._start_timer(gathered)  # Perhaps no task waits for it.

    def _write_backlog(self) -> None:
        with self._backlog_lock:
            if time.monotonic() >= self._next_try:
                while self._backlog and self._try_to_write(self._backlog[0]):
                    self._backlog.popleft()

    def _try_to_write(self, batch: Batch) -> bool:
        """Return True if the batch is written or has failed for good, and False if it is to be tried again."""
        try:
            try:
                if self.lost:
                    batch.drop(self.lost)
                batch.write(self.journal)
            except JournalBusyError as busy:
                batch.backoff = batch.backoff or Backoff()
                self._next_try = time.monotonic() + batch.backoff.next_delay(busy)
                return False
        except Exception as error:
            batch.error = error
        batch.is_done = True
        return True
