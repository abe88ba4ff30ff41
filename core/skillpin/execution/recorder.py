"""Records one run for its owner: beside the steps, its questions, its sleeps, its pauses and its end."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import to_json

from skillpin.context import Paused
from skillpin.execution.alarms import Alarms, seconds_until
from skillpin.execution.questions import ExpiredError, deadline_of
from skillpin.execution.rejections import answer_of
from skillpin.execution.run_events import RunEvents
from skillpin.execution.step_recorder import StepRecorder
from skillpin.faults import Fault
from skillpin.journal.blobs import encode_value
from skillpin.journal.interface import JournalError
from skillpin.journal.offers import settle_offer
from skillpin.journal.retention import summarise
from skillpin.journal.rows import QuestionRow, RunRow, dumps
from skillpin.journal.waiting import retry
from skillpin.journal.writer import Writer
from skillpin.records import Json, StepRecord
from skillpin.state import Error, QuestionText, RunState, RunWarning
from skillpin.values import from_json

# For an example: given a step's path and its question, it returns the answer or raises `Paused`.
AnswerScript = Callable[[str, QuestionText], Any]


class _Requests(NamedTuple):
    """What has come for a run from outside."""

    is_cancelled: bool
    answers: int


class RunRecorder(StepRecorder):
    """The recorder of a run's owner: a project, or an engine's driver.

    Args:
        is_resumed: Whether the journal may already have steps of the run.
        summarises: Whether to drop the steps' data when the run succeeds.
        now: The clock.
        script: Answers the questions, in place of a person.

    Attributes:
        is_cancelled: Whether `poll` has found a request to cancel.
        on_cancel: Called when it first finds one.
    """

    def __init__(
        self,
        writer: Writer,
        run_id: str,
        events: RunEvents,
        *,
        is_resumed: bool,
        summarises: bool = False,
        now: Callable[[], float] = time.time,
        script: AnswerScript | None = None,
    ) -> None:
        super().__init__(writer, run_id, events, is_resumed=is_resumed)
        self.is_cancelled = False
        self.on_cancel: Callable[[], None] | None = None
        self._summarises = summarises
        self._now = now
        self._script = script
        self._passes = 0
        self._has_asked = False
        self._open_keys: set[str] = set()  # The questions that this pass has asked, and found without an answer.
        self._answers_seen = 0  # How many answers there were at the last poll.
        self._answers_before_pass = 0
        self._alarms = Alarms(now, partial(_call_each, self._listeners))

    async def begin_pass(self) -> None:
        """Get ready for the scheduler to go through the flow, for the first time or again."""
        if self._is_resumed or self._passes:
            await retry(self.poll)
        self._passes += 1
        self._answers_before_pass = self._answers_seen
        self._open_keys = set()
        self._alarms.reset()

    def poll(self) -> None:
        """Look for a cancel or new answers, and call those who wait for them. Raises `JournalError`."""
        requests = self._read_requests()
        if requests.is_cancelled and not self.is_cancelled:
            self.is_cancelled = True
            if self.on_cancel:
                self.on_cancel()
        elif requests.answers != self._answers_seen:
            _call_each(self._listeners)
        self._answers_seen = requests.answers
        self._alarms.catch_up()

    async def ask(self, key: str, record: StepRecord, question: QuestionText) -> Any:
        """Return the answer to the question with this key. If it has none, record it as open and raise `Paused`."""
        masked: QuestionText = self._writer.secrets.mask(question)
        self._has_asked = True
        row = await retry(self._find_or_add_question, key, record.path, masked)
        if row.answer is not None:
            self._alarms.remove(key)
            return answer_of(row)
        recorded: QuestionText = from_json(row.question)
        if row.answered is not None:
            raise ExpiredError(row.id, recorded)
        if deadline := deadline_of(recorded):
            self._alarms.set(key, deadline)
        self._open_keys.add(key)
        self.note_wait(record.path)
        self.events.question_asked(record, {"id": row.id, "step": record.path, **recorded})
        raise Paused

    async def sleep(self, path: str, wakes: float, *, is_short: bool) -> None:
        """Return once the time `wakes` has come. If the sleep is a long one, set an alarm and raise `Paused`."""
        while wakes > self._now():
            if not is_short:
                self.set_alarm(path, wakes)
                raise Paused
            await asyncio.sleep(seconds_until(wakes, self._now()))
        self._alarms.remove(path)

    def set_alarm(self, path: str, wakes: float) -> None:
        """Have the run go on at that time, for the sleep at `path`."""
        self._alarms.set(path, wakes)
        self.note_wait(path, wakes)

    def drop_sleep(self, path: str) -> None:
        """Remove the alarm of a sleep."""
        self._alarms.remove(path)

    async def pause(self, warnings: list[RunWarning], state: RunState) -> bool:
        """Record the run as paused. Return False if an answer, an alarm or a cancel has come, and it must continue."""
        self._writer.flush_notes(self.run_id)
        await self._writer.commit()
        is_paused = await retry(self._try_to_pause, warnings, state)
        if is_paused:
            self._alarms.reset()
            self.events.run_stopped("paused")
        return is_paused

    async def end(
        self,
        status: str,
        *,
        outputs: Json | None = None,
        error: Error | None = None,
        warnings: list[RunWarning],
        state: RunState,
    ) -> None:
        """Record the run as succeeded, failed, cancelled or interrupted."""
        self._alarms.reset()
        blobs: dict[str, bytes] = {}
        fields = {
            "status": status,
            "owner": None,
            "ended": self._now(),
            "outputs": None if outputs is None else encode_value(outputs, to_json(outputs), blobs),
            "error": dumps(error) if error else None,
            "warnings": dumps(warnings),
            "state": dumps(state),
        }

        def write_end() -> None:
            if self.run_id in self._writer.lost:
                return
            if blobs:
                self._journal.add_blobs(self.run_id, blobs)
            self._journal.update_run(self.run_id, **fields)
            if status != "interrupted":
                self._close_unfinished(status)
            if "rerun" in state:
                settle_offer(self._journal, self.run_id, state, has_succeeded=status == "succeeded")
            if status == "succeeded" and self._summarises:
                summarise(self._journal, self.run_id)

        self._writer.flush_notes(self.run_id)
        await self._writer.commit(write_end)
        self._writer.raise_if_lost(self.run_id)
        self.events.run_stopped(status, error)

    def _close_unfinished(self, status: str) -> None:
        """Mark the steps that were cut off as cancelled, and withdraw the open questions."""
        unfinished = ["running", "retrying"]
        if status == "cancelled":
            unfinished.append("paused")
        if self._is_resumed or not set(self._recorded.values()).isdisjoint(unfinished):
            self._journal.replace_step_status(self.run_id, unfinished, "cancelled")
        if self._is_resumed or self._has_asked:
            self._withdraw_questions(keep=set())

    def _withdraw_questions(self, keep: set[str]) -> None:
        """Delete the open questions, except those with these keys."""
        questions = self._journal.list_questions(self.run_id)
        stale = [question.key for question in questions if question.answered is None and question.key not in keep]
        if stale:
            self._journal.delete_questions(self.run_id, stale)

    def _try_to_pause(self, warnings: list[RunWarning], state: RunState) -> bool:
        with self._journal.transaction():
            requests = self._read_requests()
            if requests.is_cancelled or requests.answers != self._answers_before_pass or self._alarms.has_rung:
                return False
            state = {**state, "paused": self._now()}
            if wakes := self._alarms.earliest():
                state["wakes"] = wakes
            self._withdraw_questions(keep=self._open_keys)
            masked = dumps(self._writer.secrets.mask(warnings))
            self._journal.update_run(self.run_id, status="paused", owner=None, warnings=masked, state=dumps(state))
        return True

    def _find_or_add_question(self, key: str, path: str, question: QuestionText) -> QuestionRow:
        with self._journal.transaction():
            run = self._read_run()
            known = self._journal.get_question(self.run_id, key)
            if known and not self._has_expired(known):
                return known
            # An answer is recorded in a transaction too, and only while the question is open. So one of the two wins.
            row = known._replace(answered=self._now()) if known else self._new_question(run, key, path, question)
            self._journal.put_question(row)
        if row.answered is not None:  # The step takes this outcome at once, so it calls for no further pass.
            self._answers_seen += 1
            self._answers_before_pass += 1
        return row

    def _has_expired(self, row: QuestionRow) -> bool:
        """Return whether a question is still open, and past its deadline."""
        deadline = deadline_of(from_json(row.question)) if row.answered is None else None
        return deadline is not None and deadline <= self._now()

    def _new_question(self, run: RunRow, key: str, path: str, question: QuestionText) -> QuestionRow:
        number = run.asked + 1
        now = self._now()
        row = QuestionRow(run=run.id, key=key, id=f"q{number}", step=path, question=dumps(question), asked=now)
        if self._script:
            with suppress(Paused):
                row = row._replace(answer=dumps(self._script(path, question)), answered=now)
        self._journal.update_run(self.run_id, asked=number)
        return row

    def _read_requests(self) -> _Requests:
        return _Requests(bool(self._read_run().is_cancelled), self._journal.count_answers(self.run_id))

    def _read_run(self) -> RunRow:
        run = self._journal.get_run(self.run_id)
        self._writer.raise_if_lost(self.run_id)
        if not run:
            hint = "See what the run has done before you start it again."
            raise JournalError(Fault("journal", f"run {self.run_id} is gone from the journal", hint))
        return run


def _call_each(listeners: Iterable[Callable[[], None]]) -> None:
    for listener in list(listeners):
        listener()
