"""The journal of one run, as its owner and the scheduler see it. It also tells the observers."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from skillpin.context import Paused
from skillpin.execution.observers import Observers
from skillpin.faults import Fault
from skillpin.journal.blobs import BlobReader, stow
from skillpin.journal.database import JournalError
from skillpin.journal.journal import Journal, dumps
from skillpin.journal.reader import StoredRun
from skillpin.journal.step_tree import timestamp
from skillpin.records import Event, Json, StepRecord
from skillpin.values import from_json

_POLL = 0.2  # For a cancel or an answer from another process.
_PAYLOAD = 16_000
_MOST_SHARED = 8  # Large values that the items of a loop may have in common.
_RECALL = (
    "SELECT path, uses, digest, started, status, attempts, ended, error, warnings, state, outputs, inputs FROM steps"
)
_NEWS = "SELECT is_cancelled, (SELECT count(answered) FROM questions WHERE run = ?1) FROM runs WHERE id = ?1"
_TOKENS = (
    "SELECT total(json_extract(state, '$.tokens.input') + json_extract(state, '$.tokens.output')) FROM steps "
    "WHERE run = ?1 AND path >= ?2 AND path < ?2 || char(1114111)"
)
# A run that succeeded keeps its own inputs and outputs, and whatever large values those refer to.
_SUMMARISE = (
    "UPDATE steps SET inputs = NULL, outputs = NULL, state = json_remove(state, '$.failures', '$.logs') WHERE run = ?1",
    "UPDATE questions SET question = json_remove(question, '$.inputs') WHERE run = ?1",
    "DELETE FROM blobs WHERE run = ?1 AND NOT instr((SELECT inputs || outputs FROM runs WHERE id = ?1), hash)",
)


class RunRecorder:
    """`script` is for examples: it gives the answer to a step's question, or raises `Paused`."""

    def __init__(
        self, journal: Journal, observers: Observers, run_id: str, script: Callable[[str, Json], Any] | None = None
    ) -> None:
        self.id = run_id
        self.is_cancelled = False
        self.on_cancel: Callable[[], None] | None = None
        self.book = journal
        follower = observers.follower.get()
        self._told = [*([follower] if follower else []), *([observers.tell] if observers.are_watching else [])]
        self._tells_payloads = bool(self._told) and os.environ.get("SKILLPIN_PAYLOADS", "").lower() in ("1", "true")
        self._tokens: dict[str, int] = {}
        self._script = script
        self._recalls = False
        self._asked: set[str] = set()
        self._answers = self._heard = 0
        self._listeners: dict[Callable[[], None], None] = {}
        self._timer: asyncio.TimerHandle | None = None

    def begin_pass(self) -> None:
        """Before the scheduler goes through the flow, for the first time or again."""
        if self._recalls:
            self.poll()
        self._answers, self._asked = self._heard, set()
        self._timer = self._timer or self.book.later(_POLL, self._tick)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.book.lost.pop(self.id, None)

    def _tick(self) -> None:
        self._timer = self.book.later(_POLL, self._tick)
        self.book.home.stay_alive()
        with suppress(JournalError):  # The next step to be recorded will tell of it.
            self.poll()

    def poll(self) -> None:
        with self.book.open() as database:
            is_cancelled, answers = self._news(database)
        if is_cancelled and not self.is_cancelled:
            self.is_cancelled = True
            if self.on_cancel:
                self.on_cancel()
        elif answers != self._heard:
            for listener in list(self._listeners):
                listener()
        self._heard = answers

    def _news(self, database: sqlite3.Connection) -> tuple[int, int]:
        """Whether the run is cancelled, and how many answers it has."""
        self.book.raise_if_lost(self.id)
        if not (news := database.execute(_NEWS, (self.id,)).fetchone()):
            hint = "See what the run has done before you start it again."
            raise JournalError(Fault("journal", f"run {self.id} is gone from the journal", hint, str(self.book.path)))
        return news  # type: ignore[no-any-return]

    async def end(
        self, status: str, outputs: Json | None, error: Json | None, warnings: list[Json], state: Json
    ) -> None:
        journal, statements = self.book, []
        if self._recalls or status != "succeeded":
            journal.write_notes()
            cut = {"interrupted": "", "cancelled": "'running', 'retrying', 'paused'"}.get(
                status, "'running', 'retrying'"
            )
            statements.append(f"UPDATE steps SET status = 'cancelled' WHERE run = ?1 AND status IN ({cut})")
        if status != "interrupted" and (self._recalls or self._asked):
            statements.append("DELETE FROM questions WHERE run = ?1 AND answered IS NULL")
        if status == "succeeded" and journal.summarises:
            statements += _SUMMARISE
        column = stow(outputs, None if outputs is None else to_json(outputs), self.id, journal.batch.blobs)
        update = (
            "UPDATE runs SET (status, owner, ended, outputs, error, warnings, state) = (?, NULL, ?, ?, ?, ?, ?) "
            "WHERE id = ?"
        )
        facts = status, journal.now(), column, error and dumps(error), dumps(warnings), dumps(state), self.id
        journal.batch.statements += [(update, facts), *((each, (self.id,)) for each in statements)]
        await journal.commit()
        journal.raise_if_lost(self.id)
        self.tell("run", None, {"status": status, "error": error})

    def pause(self, warnings: list[Json], state: Json) -> bool:
        """Give the run up as paused. False if an answer or a cancel has come in meanwhile, and it must go on."""
        with self.book.transaction() as database:
            if self._news(database) != (0, self._answers):
                return False
            rows = database.execute("SELECT key FROM questions WHERE run = ? AND answered IS NULL", (self.id,))
            stale = [(self.id, key) for (key,) in rows if key not in self._asked]
            database.executemany("DELETE FROM questions WHERE run = ? AND key = ?", stale)
            update = "UPDATE runs SET (status, owner, warnings, state) = ('paused', NULL, ?, ?) WHERE id = ?"
            database.execute(update, (dumps(self.book.secrets.mask(warnings)), dumps(state), self.id))
        self.tell("run", None, {"status": "paused", "error": None})
        return True

    def note(self, record: StepRecord, is_news: bool = True) -> None:
        self.book.note(self.id, record)
        if self._told and is_news:
            self._tell_of(record)

    async def save(self, record: StepRecord) -> None:
        self.book.add(self.id, record)
        await self.book.commit()
        if self.book.lost:
            self.book.raise_if_lost(self.id)
        if self._told:
            self._tell_of(record)

    def expect_recalls(self) -> None:
        self._recalls = True
        self.book.write_notes()

    def recall(self, path: str) -> StepRecord | None:
        return next(self._records("path = ?", path), None) if self._recalls else None

    def recall_items(self, path: str) -> Iterator[tuple[int, StepRecord]]:
        for record in self._records(
            "path > ?2 || '[' AND path < ?2 || '\\' AND NOT instr(substr(path, length(?2) + 1), '.')", path
        ):
            yield int(record.path[len(path) + 1 : -1]), record

    def recall_below(self, prefix: str) -> Iterator[StepRecord]:
        """The recorded steps whose paths start with `prefix`, at any depth."""
        return self._records("path >= ?2 AND path < ?2 || char(1114111)", prefix) if self._recalls else iter(())

    def _records(self, condition: str, path: str) -> Iterator[StepRecord]:
        with self.book.open() as database:
            rows = database.execute(f"{_RECALL} WHERE run = ? AND {condition}", (self.id, path)).fetchall()
        self.book.raise_if_lost(self.id)  # Else a finished step would seem not to have run.
        blobs = BlobReader(self.id, _MOST_SHARED)
        for *facts, error, warnings, state, outputs, inputs in rows:
            record = StepRecord(*facts)
            with self.book.open() as database:
                record.error, record.state, record.value = (
                    blobs.fetch(database, each) for each in (error, state, outputs)
                )
                record.given = blobs.fetch(database, inputs)
            record.warnings = from_json(warnings) if warnings else []
            yield record

    async def ask(self, key: str, record: StepRecord, question: Json) -> Any:
        question, now = self.book.secrets.mask(question), self.book.now()
        with self.book.transaction() as database:
            self._news(database)
            row = database.execute(
                "SELECT id, answer FROM questions WHERE run = ? AND key = ?", (self.id, key)
            ).fetchone()
            if not row:
                database.execute("UPDATE runs SET asked = asked + 1 WHERE id = ?", (self.id,))
                (number,) = database.execute("SELECT asked FROM runs WHERE id = ?", (self.id,)).fetchone()
                row = f"q{number}", None
                if self._script:
                    with suppress(Paused):
                        row = row[0], dumps(self._script(record.path, question))
                facts = self.id, key, row[0], record.path, dumps(question), now, row[1], row[1] and now
                database.execute("INSERT INTO questions VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)", facts)
                self._answers, self._heard = (count + bool(row[1]) for count in (self._answers, self._heard))
        if row[1] is not None:
            return from_json(row[1])
        self._asked.add(key)
        self.expect_recalls()
        self.tell("question", record, {"id": row[0], "step": record.path, **question})
        raise Paused

    def listen(self, callback: Callable[[], None]) -> Callable[[], None]:
        self._listeners[callback] = None
        return lambda: self._listeners.pop(callback)

    def tokens(self, prefix: str, more: int = 0) -> int:
        if prefix not in self._tokens:
            self.book.flush()
            with self.book.open() as database:
                self._tokens[prefix] = int(database.execute(_TOKENS, (self.id, prefix)).fetchone()[0])
        self._tokens[prefix] += more
        return self._tokens[prefix]

    def recount(self, known: Mapping[str, int] | None = None) -> None:
        """For tokens that were spent elsewhere."""
        self._tokens = dict(known or {})

    def report(self, event: str, record: StepRecord, data: Json) -> None:
        self.tell(event, record, data)

    def tell_start(self, run: StoredRun) -> None:
        if self._told:
            facts = {"flow": run.flow, "caller": run.caller, "started_at": timestamp(run.started)}
            self.tell("run", None, {"status": "running", **facts, "is_resumed": bool(run.program)})

    def retell(self, paths: Iterable[str], begun: set[str]) -> None:
        """For steps that were recorded elsewhere, in the order of time. Those not yet `begun` first begin."""
        news = []
        for record in (each for path in (paths if self._told else ()) for each in self._records("path = ?", path)):
            if record.ended and record.attempts and record.path not in begun:
                news.append((record.started, replace(record, status="running", ended=None, error=None)))
            news.append((record.ended or record.began, record))
            begun.add(record.path)
        for at, record in sorted(news, key=lambda pair: pair[0]):
            self._tell_of(record, at)

    def _tell_of(self, record: StepRecord, at: float | None = None) -> None:
        state = record.state or {}
        data = {
            "status": record.status,
            "attempts": record.attempts,
            "error": state["tries"][-1]["error"] if record.status == "retrying" else record.error,
            "total": state.get("total"),
            "digest": record.digest,
            "attempt": record.last_attempt(),
        }
        if "role" in state:
            data |= {key: state[key] for key in ("role", "model", "tokens", "cost") if key in state}
        if self._tells_payloads and record.ended:
            texts = {"inputs": record.inputs, "outputs": record.outputs}
            data |= {key: self.book.secrets.mask(text.decode())[:_PAYLOAD] for key, text in texts.items() if text}
        self.tell("step", record, data, at)

    def tell(self, event: str, record: StepRecord | None, data: Json, at: float | None = None) -> None:
        if self._told:
            step, pin = (record.path, record.uses) if record else (None, None)
            news = Event(event, at or time.time(), self.id, step, pin, data)
            for tell in self._told:
                tell(news)
