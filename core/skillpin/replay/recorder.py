"""The recorder of a replay. It keeps the steps in memory, and takes the answers to questions from the recorded run."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from skillpin.execution.rejections import answer_of
from skillpin.journal.rows import QuestionRow
from skillpin.journal.step_tree import item_index
from skillpin.records import StepRecord
from skillpin.replay.recording import Recording
from skillpin.state import EventData, QuestionText
from skillpin.values import from_json

_APPROVAL = re.compile(r"( round \d+)? approve ")  # What follows the path in the key of an `approve`.


class ReplayRecorder:
    """The `Recorder` of one case. `on_unanswered` is called with a step whose question has no recorded answer."""

    def __init__(self, recording: Recording, on_unanswered: Callable[[str, QuestionText], NoReturn]) -> None:
        self._recording = recording
        self._on_unanswered = on_unanswered
        self._records: dict[str, StepRecord] = {}
        self._inner: dict[str, dict[str, StepRecord]] = {}  # By a step's path, those below it at any depth.
        self._answers: dict[str, QuestionRow] = {}  # By the key of the question that each was taken for.

    def note(self, record: StepRecord, is_news: bool = True) -> None:
        """Keep a step that is under way."""
        path = record.path
        self._records[path] = record
        while path := path.rpartition(".")[0]:
            self._inner.setdefault(path, {})[record.path] = record

    async def save(self, record: StepRecord) -> None:
        """Keep a step."""
        self.note(record)

    def add_to_next_save(self, records: Iterable[StepRecord]) -> None:
        """Refuse, since a replay has no offer to copy steps from."""
        raise AssertionError("a replay reuses nothing")

    def recall(self, path: str) -> StepRecord | None:
        """Return a step that is entered again."""
        return self._records.get(path)

    def recall_items(self, path: str) -> Iterator[tuple[int, StepRecord]]:
        """Yield the items of a loop that is entered again."""
        for record in self.recall_below(f"{path}["):
            if "." not in record.path[len(path) :]:
                yield item_index(record.path), record

    def recall_below(self, prefix: str) -> list[StepRecord]:
        """Return the steps whose paths start with `prefix`."""
        parent = prefix.rpartition(".")[0]
        records = self._inner.get(parent, {}) if parent else self._records
        return [record for path, record in records.items() if path.startswith(prefix)]

    async def ask(self, key: str, record: StepRecord, question: QuestionText) -> Any:
        """Return the recorded answer."""
        row = self._answers.get(key) or self._find_answer(key, record.path, question)
        if not row or row.answer is None:
            self._on_unanswered(record.path, question)
        self._answers[key] = row
        return answer_of(row)

    async def sleep(self, path: str, wakes: float, *, is_short: bool) -> None:
        """Return at once, since a replay does not wait."""

    def drop_sleep(self, path: str) -> None:
        """Do nothing, since no sleep pauses."""

    def take_idle_time(self, path: str) -> None:
        """Return None, for the same reason."""

    def listen(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Do nothing, since no answer comes later."""
        return lambda: None

    def tokens(self, prefix: str, more: int = 0) -> int:
        """Return the tokens that the steps which really ran have used."""
        finished = (record for record in self.recall_below(prefix) if record.ended)
        usages = [record.state["tokens"] for record in finished if record.state and "tokens" in record.state]
        return more + sum(usage["input"] + usage["output"] for usage in usages)

    def report(self, event: str, record: StepRecord, data: EventData) -> None:
        """Do nothing, since observers do not see a replay."""

    def _find_answer(self, key: str, path: str, question: QuestionText) -> QuestionRow | None:
        """Find the answer to this very question, or else to one of the same step that differs only in its words."""
        of_step = [row for row in self._recording.answers if row.step == path]
        if approval := _APPROVAL.match(key, len(path)):  # The last counts, whatever the inputs were.
            return next((row for row in reversed(of_step) if row.key.startswith(path + approval[0])), None)
        if exact := next((row for row in of_step if row.key == key), None):
            return exact
        for row in of_step:
            recorded = from_json(row.question)
            is_free = row not in self._answers.values() and "inputs" not in recorded
            if is_free and "inputs" not in question and recorded["schema"] == question["schema"]:
                return row
        return None
