"""Reads runs back from a journal, as callers see them."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, cast

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices
from skillpin.file_store.run_files import RunFiles
from skillpin.files.finding import MARK, is_reference
from skillpin.journal.blobs import ValueDecoder, changed_while_read
from skillpin.journal.gaps import time_worked
from skillpin.journal.interface import Journal, JournalBusyError
from skillpin.journal.rows import RunRow, wake_time
from skillpin.journal.searching import Search
from skillpin.journal.step_tree import (
    LoadedStep,
    build_outline,
    build_tree,
    describe_step,
    item_index,
    load_values,
    timestamp,
)
from skillpin.journal.usage import Usage, usage_of
from skillpin.journal.waiting import retry_blocking
from skillpin.records import Json, Run
from skillpin.schemas.file_places import FilePlaces
from skillpin.schemas.schema import Schema
from skillpin.state import Answer, Question, QuestionText, StepReport
from skillpin.values import from_json

STATUSES = ("running", "paused", "succeeded", "failed", "cancelled", "interrupted")
_PAGE = 100
# The copies of an engine's runs are added when they are first read, so old runs may lie among new ones. A scan of a
# period therefore ends only after so many older runs in a row.
OLDER_RUNS_PASSED = 2000


@dataclass(frozen=True)
class StoredRun:
    """What it takes to resume a run. One that is just starting has an empty `program`."""

    id: str
    flow: str
    status: str
    folder: str
    started: float
    program: Json
    inputs: Json
    caller: Json | None

    @property
    def is_on_engine(self) -> bool:
        """Whether the run was handed to an engine. It stays where it began."""
        return "outline" in self.program


class RunReader:
    """Reads runs and steps. Most methods raise `JournalBusyError`, and leave the waiting to the caller.

    `is_owned(row)` says whether a run that is stored as running still has a live owner. If not, it is interrupted.
    With `files_of(id, started)`, each file among a run's own inputs and outputs is a `File`.
    """

    def __init__(
        self,
        journal: Journal,
        is_owned: Callable[[RunRow], bool],
        files_of: Callable[[str, float], RunFiles] | None = None,
    ) -> None:
        self._files_of = files_of
        self._journal = journal
        self._is_owned = is_owned

    def runs(
        self,
        limit: int,
        *,
        flow: str | None = None,
        status: str | None = None,
        since: float = 0,
        before: str | None = None,
        search: Search | None = None,
    ) -> list[Run]:
        """Return the latest runs, newest first, without their inputs, outputs, steps and tokens."""
        flows = None
        if flow:
            flows = [name for name in self._journal.list_flows() if flow in (name, name.rpartition("@")[0])]
        statuses = [status] if status else None
        if status == "interrupted":
            statuses = ["running", "interrupted"]  # A run whose process has died is still stored as running.
        if search and search.statuses:
            statuses = [each for each in search.statuses if status in (None, each)]
            if not statuses:
                return []
        rows = self._rows(min(limit, _PAGE), flows=flows, statuses=statuses, since=since, before=before)
        runs = (self._to_run(row, dict, None) for row in rows)
        if search:
            list_steps = partial(self._journal.list_steps, values=False)
            runs = (run for run in runs if search.matches(run, partial(list_steps, run.id)))
        return list(islice((run for run in runs if status in (None, run.status)), limit))

    def _rows(
        self, page_size: int, *, flows: list[str] | None, statuses: list[str] | None, since: float, before: str | None
    ) -> Iterator[RunRow]:
        """Yield the rows of runs back to the time `since`, reading a page at a time."""
        while True:
            page = self._journal.list_runs(page_size, flows=flows, statuses=statuses, before=before or None)
            for row in page:
                if row.started < since:
                    return
                yield row
            if len(page) < page_size:
                return
            before = page[-1].id
            page_size = _PAGE

    def scan(self, since: float) -> Iterator[Run]:
        """Yield the runs since that time, the last added first, each with every step by its path. Blocks if need be."""
        before = None
        older_runs = 0
        while older_runs < OLDER_RUNS_PASSED and (
            page := retry_blocking(self._journal.list_runs, _PAGE, before=before)
        ):
            for row in page:
                older_runs = older_runs + 1 if row.started < since else 0
                if not older_runs:
                    yield from self.with_every_step(row)
            before = page[-1].id

    def with_every_step(self, row: RunRow) -> Iterator[Run]:
        """Yield the run of a row as `scan` gives it, unless it is gone by now. Blocks if need be."""
        try:
            yield self._with_every_step(row)
        except JournalBusyError:
            yield from retry_blocking(self._read_again, row.id)

    def _read_again(self, run_id: str) -> list[Run]:
        row = self._journal.get_run(run_id)
        return [self._with_every_step(row)] if row else []

    def _with_every_step(self, row: RunRow) -> Run:
        if row.inputs or row.outputs:
            row = row._replace(inputs=None, outputs=None)
        rows = self._journal.list_steps(row.id, values=False)
        steps = {step.path: describe_step(step, with_timeline=True) for step in rows}
        return self._to_run(row, steps.copy, usage_of(step.state for step in rows))

    def run(self, run_id: str, *, whole: bool = False, planned: dict[str, Json] | None = None) -> Run:
        """Return a run. Raises `CheckError` if it is unknown.

        Args:
            whole: Give the steps their inputs, outputs, timelines and items.
            planned: The flow's steps, if the caller has them. That saves reading the program.
        """
        row = self._journal.get_run(run_id)
        if not row:
            raise unknown_run(run_id)
        top_steps = planned or self._program(row)["steps"]
        if whole:
            decoder = ValueDecoder.for_run(self._journal, run_id)
            steps = [load_values(step, decoder) for step in self._journal.list_steps(run_id)]
            usage = usage_of(step.row.state for step in steps)
            return self._to_run(row, partial(build_tree, steps, top_steps), usage)
        rows = self._journal.list_steps(run_id, stop_at="[", values=False)
        states = [step.state for step in rows if step.state]
        if any('"total"' in state for state in states):  # There is a loop, whose items have not been read.
            states = self._journal.list_states(run_id, '"tokens"')
        return self._to_run(row, partial(build_outline, rows, top_steps), usage_of(states))

    def step(self, run_id: str, path: str, *, status: str | None = None, limit: int = 0, offset: int = 0) -> StepReport:
        """Return one step with its values. The steps below it, and a page of its items, come without theirs."""
        row = self._journal.get_step(run_id, path)
        if not row:
            hint = choices("It has", path, self.run(run_id).steps) + " Below one, write a.b or a[3]."
            raise CheckError(Fault("unknown-step", f'run {run_id} has no record of a step "{path}"', hint))
        own = load_values(row, ValueDecoder.for_run(self._journal, run_id))
        inner = self._journal.list_steps(run_id, f"{path}.", stop_at="[", values=False)
        step = build_tree([own, *map(LoadedStep, inner)], {}, root=path)[path]
        if "total" in step:
            page_size = sys.maxsize if limit < 0 else limit
            page = self._journal.list_items(run_id, path, status=status, limit=page_size, offset=max(offset, 0))
            step["items"] = [{**describe_step(item), "index": item_index(item.path)} for item in page]
            step["counts"] = self._journal.count_items(run_id, path)
        return step

    def stored(self, run_id: str) -> StoredRun | None:
        """Return what it takes to resume a run, or None if it is unknown."""
        row = self._journal.get_run(run_id)
        if not row:
            return None
        decoder = ValueDecoder.for_run(self._journal, run_id)
        return StoredRun(
            id=run_id,
            flow=row.flow,
            status=row.status,
            folder=row.folder,
            started=row.started,
            program=self._program(row),
            inputs=self._decode_with_files(row, "inputs", decoder),
            caller=decoder.decode(row.caller),
        )

    def require_stored(self, run_id: str) -> StoredRun:
        """Return the same as `stored`, but raise `CheckError` if the run is unknown."""
        stored = self.stored(run_id)
        if not stored:
            raise unknown_run(run_id)
        return stored

    def needed_digests(self) -> set[str]:
        """Return the digests of the snapshots that runs which can still be resumed need."""
        programs = map(from_json, self._journal.list_resumable_programs())
        return {digest for program in programs for digest in program["lock"]["snapshots"]}

    def _program(self, row: RunRow) -> Json:
        content = self._journal.get_program(row.program)
        if content is None:
            raise changed_while_read(row.id)
        program: Json = from_json(content)
        return program

    def _decode_with_files(self, row: RunRow, side: str, decoder: ValueDecoder) -> Any:
        """Return a run's inputs or its outputs, with a `File` wherever its program says that there is one."""
        column: str | None = getattr(row, side)
        values = decoder.decode(column)
        if not self._files_of or not column or not (column[0] == "@" or MARK.decode() in column):
            return values
        files = self._files_of(row.id, row.started)
        for name, schema in self._program(row).get("files", {}).get(side, {}).items():
            if name in values:
                places = FilePlaces(Schema.of(schema))
                values[name] = places.replace(
                    values[name], lambda part, _: files.file(part) if is_reference(part) else part
                )
        return values

    def _status(self, row: RunRow) -> str:
        """Return a run's status, which is `interrupted` if it is stored as running and has no live owner."""
        if row.status != "running" or self._is_owned(row):
            return row.status
        current = self._journal.get_run(row.id)
        if not current or (current.status, current.owner) != (row.status, row.owner):
            raise changed_while_read(row.id)  # Its owner let go of it only because it has just ended or paused.
        return "interrupted"

    def _to_run(self, row: RunRow, steps: Callable[[], dict[str, StepReport]], usage: Usage | None) -> Run:
        status = self._status(row)
        questions, answers = self._questions_and_answers(row.id) if row.asked else ([], [])
        wakes = wake_time(row)
        seconds, gaps = time_worked(self._journal, row)
        decoder = ValueDecoder.for_run(self._journal, row.id)
        return Run(
            id=row.id,
            flow=row.flow,
            status=status,
            folder=row.folder,
            caller=decoder.decode(row.caller),
            started_at=timestamp(row.started),
            ended_at=timestamp(row.ended) if row.ended else None,
            inputs=self._decode_with_files(row, "inputs", decoder),
            outputs=self._decode_with_files(row, "outputs", decoder),
            error=decoder.decode(row.error),
            warnings=decoder.decode(row.warnings) or [],
            questions=questions,
            answers=answers,
            _steps=steps,
            wakes_at=timestamp(wakes) if wakes else None,
            seconds=seconds,
            gaps=gaps,
            **(usage._asdict() if usage else {}),
        )

    def _questions_and_answers(self, run_id: str) -> tuple[list[Question], list[Answer]]:
        """Return a run's open questions and its answered ones, each in the order in which they were asked."""
        questions: list[Question] = []
        answers: list[Answer] = []
        for row in sorted(self._journal.list_questions(run_id), key=lambda row: (len(row.id), row.id)):
            text: QuestionText = from_json(row.question)
            question: Question = {"id": row.id, "step": row.step, **text}
            if row.answered and row.answer:
                given = {"answer": from_json(row.answer), "by": row.who, "at": timestamp(row.answered)}
                answers.append(cast(Answer, {**question, **given}))  # The text has any `reason` and `key`.
            elif not row.answered:  # Otherwise it has expired.
                questions.append(question)
        return questions, answers


def unknown_run(run_id: str) -> CheckError:
    """Return the refusal for an id that no run has."""
    return CheckError(Fault("unknown-run", f'there is no run "{run_id}"', "`skillpin runs` lists this project's runs."))
