"""Records the steps of one run, and recalls them when they are entered again."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from skillpin.execution.run_events import RunEvents
from skillpin.journal.blobs import ValueDecoder, require_blob
from skillpin.journal.rows import StepRow
from skillpin.journal.step_rows import decode_step
from skillpin.journal.step_tree import item_index
from skillpin.journal.usage import count_tokens, usage_of
from skillpin.journal.waiting import retry_blocking
from skillpin.journal.writer import RunWrites, Writer
from skillpin.records import StepRecord
from skillpin.state import EventData, QuestionText

_MAX_SHARED_BLOBS = 8  # How many large values the items of a loop may have in common, and still be read once.


class StepRecorder(ABC):
    """Implements all of `Recorder` but questions and sleeps. Where those go depends on who is running the steps.

    It knows by itself what there is to recall. A resumed run may have any step in the journal. A new run has only
    those that passed through here, so looking for any other costs it nothing.

    Recalling is synchronous, since it only reads: a journal that is open can be read while a writer has it locked.
    """

    def __init__(self, writer: Writer, run_id: str, events: RunEvents, *, is_resumed: bool) -> None:
        self.run_id = run_id
        self.events = events
        self._writer = writer
        self._journal = writer.journal
        self._is_resumed = is_resumed
        self._recorded: dict[str, str] = {}  # By path, the status of each step that has been noted or saved here.
        self._parents: set[str] = set()  # The paths that have one of those below them.
        self._tokens: dict[str, int] = {}  # By prefix.
        self._listeners: dict[Callable[[], None], None] = {}  # A set that keeps its order, for replays.
        self._idle_times: dict[str, float] = {}  # By path, when the first of the waits below it may end.

    @abstractmethod
    async def ask(self, key: str, record: StepRecord, question: QuestionText) -> Any:
        """Return the answer to the question with this key. If it has none yet, raise `Paused`."""

    def take_idle_time(self, path: str) -> float | None:
        """Return until when a step has nothing to do, if all that has paused below it since the last call is asleep."""
        return self._idle_times.pop(path, None) or None

    def note_wait(self, path: str, until: float = 0) -> None:
        """Note that the step at `path` has paused to sleep or, without `until`, for an answer."""
        while path:
            self._idle_times[path] = min(until, self._idle_times.get(path, until))
            path = path.rpartition(".")[0]

    def note(self, record: StepRecord, is_news: bool = True) -> None:
        """Record that a step is under way. This may be written late, or never."""
        self._track(record)
        self._writer.note(self.run_id, record)
        if is_news and self.events.is_observed:
            self.events.step_changed(record)

    async def save(self, record: StepRecord) -> None:
        """Record a step, and return once that is durable."""
        self._track(record)
        await self._writer.save(self.run_id, record)
        if self._writer.lost:
            self._writer.raise_if_lost(self.run_id)
        if self.events.is_observed:
            self.events.step_changed(record)

    def add_to_next_save(self, records: Iterable[StepRecord]) -> None:
        """Record steps no later than the next one that is saved, and without any event."""
        for record in records:
            self._track(record)
            self._writer.note(self.run_id, record)
        self._writer.flush_notes(self.run_id)

    def has_asked_below(self, path: str) -> bool:
        """Return whether a step's skill, or any step below it, has asked a question. Its own approval is none."""
        questions = retry_blocking(self._journal.list_questions, self.run_id)
        return any(question.key.startswith(f"{path}.") for question in questions)

    def recall(self, path: str) -> StepRecord | None:
        """Return what is recorded of a step, or None if it has not been entered before."""
        if path in self._recorded:
            unwritten = self._unwritten()
        elif self._is_resumed:
            unwritten = []
        else:
            return None
        row = retry_blocking(self._journal.get_step, self.run_id, path)
        self._writer.raise_if_lost(self.run_id)  # Otherwise a finished step would seem not to have run.
        for writes in unwritten:
            row = writes.steps.get(path, row)
        return decode_step(row, self._decoder(unwritten)) if row else None

    def recall_items(self, path: str) -> Iterator[tuple[int, StepRecord]]:
        """Yield the recorded items of a loop, with their indexes."""
        for record in self._recall_all(f"{path}[", self._unwritten(), stop_at="."):
            yield item_index(record.path), record

    def recall_below(self, prefix: str) -> Iterator[StepRecord]:
        """Return the recorded steps whose paths start with `prefix`, at any depth."""
        parent = prefix.rpartition(".")[0]
        if not parent or parent in self._parents:
            return self._recall_all(prefix, self._unwritten())
        if self._is_resumed:
            return self._recall_all(prefix, [])
        return iter(())

    def listen(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back whenever an answer comes, or a wait is over. Return the function that ends that."""
        self._listeners[callback] = None
        return partial(self._listeners.pop, callback)

    def tokens(self, prefix: str, more: int = 0) -> int:
        """Return how many tokens the steps under a prefix have used. `more` are those of a step about to be saved."""
        if prefix not in self._tokens:
            rows = self._read_rows(prefix, self._writer.unwritten(self.run_id), values=False)
            self._tokens[prefix] = count_tokens(usage_of(row.state for row in rows).tokens)
        self._tokens[prefix] += more
        return self._tokens[prefix]

    def reset_tokens(self, known: Mapping[str, int] | None = None) -> None:
        """Forget the counts, after tokens were spent elsewhere. `known` has the right ones for some prefixes."""
        self._tokens = dict(known or {})

    def report(self, event: str, record: StepRecord, data: EventData) -> None:
        """Emit an event that is not recorded. It may be called from any thread."""
        self.events.emit(event, record, data)

    def _track(self, record: StepRecord) -> None:
        path = record.path
        self._recorded[path] = record.status
        while "." in path:
            path = path.rpartition(".")[0]
            self._parents.add(path)

    def _unwritten(self) -> list[RunWrites]:
        """Return the steps that have been noted or saved, but are not in the journal yet."""
        self._writer.flush_notes(self.run_id)
        return self._writer.unwritten(self.run_id)

    def _recall_all(self, prefix: str, unwritten: list[RunWrites], *, stop_at: str = "") -> Iterator[StepRecord]:
        """Decode the steps one at a time, so that their large values need not be in memory together."""
        decoder = self._decoder(unwritten)
        return (decode_step(row, decoder) for row in self._read_rows(prefix, unwritten, stop_at=stop_at))

    def _read_rows(
        self, prefix: str, unwritten: list[RunWrites], *, stop_at: str = "", values: bool = True
    ) -> list[StepRow]:
        """Return the journal's rows under a prefix, by path, with the `unwritten` ones in their place."""
        rows = retry_blocking(self._journal.list_steps, self.run_id, prefix, stop_at=stop_at, values=values)
        self._writer.raise_if_lost(self.run_id)
        if not unwritten:
            return rows
        by_path = {row.path: row for row in rows}
        for writes in unwritten:
            for path, row in writes.steps.items():
                if path.startswith(prefix) and not any(character in path[len(prefix) :] for character in stop_at):
                    by_path[path] = row
        return [by_path[path] for path in sorted(by_path)]

    def _decoder(self, unwritten: list[RunWrites]) -> ValueDecoder:
        def read_blob(blob_hash: str) -> bytes:
            for writes in unwritten:
                if blob_hash in writes.blobs:
                    return writes.blobs[blob_hash]
            return retry_blocking(require_blob, self._journal, self.run_id, blob_hash)

        return ValueDecoder(read_blob, _MAX_SHARED_BLOBS)
