"""A journal of plain dicts: for trials, for an engine's drivers and workers, and for tests."""

import threading
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple, TypeVar

from skillpin.journal.interface import Journal
from skillpin.journal.rows import MessageRow, QuestionRow, RunRow, StepRow

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@dataclass
class _Contents:
    """What belongs to one run. A worker has these without the run's own row."""

    steps: dict[str, StepRow] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)  # Sorted, so that a prefix is found without a scan.
    blobs: dict[str, bytes] = field(default_factory=dict)
    questions: dict[str, QuestionRow] = field(default_factory=dict)


class _Verdict(NamedTuple):
    """A verdict, with the run and the pin by which it is found."""

    run_id: str
    uses: str
    content: str


class InMemoryJournal(Journal):
    """A journal that lasts as long as this object. It is never busy, and no other process can see it."""

    def __init__(self) -> None:
        self._runs: dict[str, RunRow] = {}
        self._run_numbers: dict[str, int] = {}  # The order in which the runs were added.
        self._contents: dict[str, _Contents] = {}
        self._programs: dict[str, str] = {}
        self._verdicts: dict[int, _Verdict] = {}
        self._messages: dict[tuple[str, str], MessageRow] = {}  # By topic and key.
        self._readers: dict[tuple[str, str], int] = {}  # By topic and reader.
        self._numbers = count()
        self._positions = count(1)
        self._lock = threading.RLock()
        self._undo: list[Callable[[], object]] | None = None  # Within a transaction, what reverses each change.

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other threads out, and reverse the block's changes if it raises."""
        with self._lock:
            self._undo = []
            try:
                yield
            except BaseException:
                for reverse in reversed(self._undo):
                    reverse()
                raise
            finally:
                self._undo = None

    def prune(self, before: float) -> None:
        """Delete old messages and unused programs."""
        with self._lock:
            self._messages = {key: message for key, message in self._messages.items() if message.at >= before}
            used = {run.program for run in self._runs.values()}
            self._programs = {key: content for key, content in self._programs.items() if key in used}

    def add_run(self, run: RunRow) -> bool:
        """Add a run, unless its id is taken."""
        with self._lock:
            if run.id in self._runs:
                return False
            self._set(self._runs, run.id, run)
            self._set(self._run_numbers, run.id, next(self._numbers))
            return True

    def get_run(self, run_id: str) -> RunRow | None:
        """Return a run."""
        with self._lock:
            return self._runs.get(run_id)

    def update_run(self, run_id: str, /, **fields: Any) -> None:
        """Set some fields of a run."""
        with self._lock:
            if run_id in self._runs:
                self._set(self._runs, run_id, self._runs[run_id]._replace(**fields))

    def delete_run(self, run_id: str) -> None:
        """Delete a run and what belongs to it."""
        with self._lock:
            self._delete(self._runs, run_id)
            self._delete(self._run_numbers, run_id)
            self._delete(self._contents, run_id)

    def list_runs(
        self,
        limit: int,
        *,
        flows: Collection[str] | None = None,
        statuses: Collection[str] | None = None,
        before: str | None = None,
    ) -> list[RunRow]:
        """Return runs, the last added first."""
        with self._lock:
            runs = self._runs_in_order()
            if before is not None:
                end = self._run_numbers.get(before, -1)
                runs = [run for run in runs if self._run_numbers[run.id] < end]
        if flows is not None:
            runs = [run for run in runs if run.flow in flows]
        if statuses is not None:
            runs = [run for run in runs if run.status in statuses]
        return [run._replace(inputs=None, outputs=None) for run in islice(reversed(runs), limit)]

    def list_flows(self) -> list[str]:
        """Return the names of the flows that have runs."""
        with self._lock:
            return sorted({run.flow for run in self._runs.values()})

    def list_ended_runs(self, statuses: Collection[str], before: float) -> list[str]:
        """Return the ids of the runs that ended before that time."""
        with self._lock:
            runs = self._runs_in_order()
        return [run.id for run in runs if run.status in statuses and run.ended is not None and run.ended < before]

    def add_program(self, program_hash: str, content: str) -> None:
        """Add a program."""
        with self._lock:
            if program_hash not in self._programs:
                self._set(self._programs, program_hash, content)

    def get_program(self, program_hash: str) -> str | None:
        """Return a program."""
        with self._lock:
            return self._programs.get(program_hash)

    def list_resumable_programs(self) -> list[str]:
        """Return the programs of the runs that can be resumed."""
        with self._lock:
            used = {run.program for run in self._runs.values() if run.status not in ("succeeded", "cancelled")}
            return [content for key, content in self._programs.items() if key in used]

    def put_steps(self, run_id: str, steps: Sequence[StepRow]) -> None:
        """Add or replace steps."""
        with self._lock:
            contents = self._writable(run_id)
            for step in steps:
                if step.path not in contents.steps:
                    insort(contents.paths, step.path)
                    self._on_rollback(partial(contents.paths.remove, step.path))
                self._set(contents.steps, step.path, step)

    def get_step(self, run_id: str, path: str) -> StepRow | None:
        """Return a step."""
        with self._lock:
            return self._readable(run_id).steps.get(path)

    def list_steps(self, run_id: str, prefix: str = "", *, stop_at: str = "", values: bool = True) -> list[StepRow]:
        """Return the steps under a prefix."""
        with self._lock:
            contents = self._readable(run_id)
            start = bisect_left(contents.paths, prefix)
            end = bisect_left(contents.paths, prefix + chr(0x10FFFF))
            steps = [contents.steps[path] for path in contents.paths[start:end]]
        for character in stop_at:
            steps = [step for step in steps if character not in step.path[len(prefix) :]]
        if values:
            return steps
        return [step._replace(inputs=None, outputs=None) for step in steps]

    def list_items(self, run_id: str, loop: str, *, status: str | None, limit: int, offset: int) -> list[StepRow]:
        """Return a page of a loop's items."""
        items = self.list_steps(run_id, f"{loop}[", stop_at=".", values=False)
        items = [item for item in items if status in (None, item.status)]
        items.sort(key=lambda item: len(item.path))  # Among paths of one length, the order of texts is that of indexes.
        return items[offset : offset + limit]

    def count_items(self, run_id: str, loop: str) -> dict[str, int]:
        """Count a loop's items by status."""
        return dict(Counter(item.status for item in self.list_steps(run_id, f"{loop}[", stop_at=".")))

    def replace_step_status(self, run_id: str, old: Collection[str], new: str) -> None:
        """Change the status of some steps."""
        with self._lock:
            steps = self._readable(run_id).steps.values()
            self.put_steps(run_id, [step._replace(status=new) for step in steps if step.status in old])

    def add_blobs(self, run_id: str, blobs: Mapping[str, bytes]) -> None:
        """Add blobs."""
        with self._lock:
            stored = self._writable(run_id).blobs
            for blob_hash, content in blobs.items():
                if blob_hash not in stored:
                    self._set(stored, blob_hash, content)

    def get_blob(self, run_id: str, blob_hash: str) -> bytes | None:
        """Return a blob."""
        with self._lock:
            return self._readable(run_id).blobs.get(blob_hash)

    def delete_blobs(self, run_id: str, *, keep: Collection[str]) -> None:
        """Delete all but some of a run's blobs."""
        with self._lock:
            stored = self._readable(run_id).blobs
            for blob_hash in [key for key in stored if key not in keep]:
                self._delete(stored, blob_hash)

    def put_question(self, question: QuestionRow) -> None:
        """Add or replace a question."""
        with self._lock:
            self._set(self._writable(question.run).questions, question.key, question)

    def get_question(self, run_id: str, key: str) -> QuestionRow | None:
        """Return a question."""
        with self._lock:
            return self._readable(run_id).questions.get(key)

    def list_questions(self, run_id: str) -> list[QuestionRow]:
        """Return a run's questions."""
        with self._lock:
            return sorted(self._readable(run_id).questions.values(), key=lambda question: question.key)

    def count_answers(self, run_id: str) -> int:
        """Count a run's answered questions."""
        with self._lock:
            return sum(question.answered is not None for question in self._readable(run_id).questions.values())

    def delete_questions(self, run_id: str, keys: Iterable[str]) -> None:
        """Delete some questions."""
        with self._lock:
            for key in keys:
                self._delete(self._readable(run_id).questions, key)

    def add_verdict(self, run_id: str, uses: str, content: str) -> None:
        """Add a verdict."""
        with self._lock:
            self._set(self._verdicts, next(self._numbers), _Verdict(run_id, uses, content))

    def list_verdicts(self, *, pin: str | None = None, run_id: str | None = None) -> list[str]:
        """Return verdicts, oldest first."""
        with self._lock:
            verdicts = list(self._verdicts.values())
        if pin is not None:
            verdicts = [verdict for verdict in verdicts if verdict.uses == pin or verdict.uses.startswith(f"{pin}@")]
        return [verdict.content for verdict in verdicts if run_id in (None, verdict.run_id)]

    def add_message(self, topic: str, key: str, at: float, content: str) -> None:
        """Add a message, unless its key is taken."""
        with self._lock:
            if (topic, key) not in self._messages:
                self._set(self._messages, (topic, key), MessageRow(next(self._positions), at, content))

    def list_messages(self, topic: str, *, reader: str | None = None, limit: int | None = None) -> list[MessageRow]:
        """Return a topic's messages, oldest first."""
        with self._lock:
            done = 0 if reader is None else self._readers.get((topic, reader), 0)
            messages = [message for (name, _), message in self._messages.items() if name == topic]
        return [message for message in messages if message.position > done][:limit]

    def acknowledge(self, topic: str, reader: str, position: int) -> None:
        """Move a reader forward."""
        with self._lock:
            self._set(self._readers, (topic, reader), max(position, self._readers.get((topic, reader), 0)))

    def get_position(self, topic: str, reader: str) -> int | None:
        """Return a reader's position."""
        with self._lock:
            return self._readers.get((topic, reader))

    def _runs_in_order(self) -> list[RunRow]:
        return sorted(self._runs.values(), key=lambda run: self._run_numbers[run.id])

    def _readable(self, run_id: str) -> _Contents:
        return self._contents.get(run_id) or _Contents()

    def _writable(self, run_id: str) -> _Contents:
        if run_id not in self._contents:
            self._set(self._contents, run_id, _Contents())
        return self._contents[run_id]

    def _set(self, table: dict[_Key, _Value], key: _Key, value: _Value) -> None:
        if key in table:
            self._on_rollback(partial(table.__setitem__, key, table[key]))
        else:
            self._on_rollback(partial(table.__delitem__, key))
        table[key] = value

    def _delete(self, table: dict[_Key, _Value], key: _Key) -> None:
        if key in table:
            self._on_rollback(partial(table.__setitem__, key, table.pop(key)))

    def _on_rollback(self, reverse: Callable[[], object]) -> None:
        if self._undo is not None:
            self._undo.append(reverse)
