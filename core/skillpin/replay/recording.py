"""One recorded run, as a replay reads it."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from skillpin.journal.blobs import ValueDecoder, require_blob
from skillpin.journal.interface import Journal
from skillpin.journal.rows import QuestionRow, RunRow, StepRow
from skillpin.journal.step_rows import decode_step
from skillpin.journal.step_tree import timestamp
from skillpin.journal.waiting import retry_blocking
from skillpin.masking.secrets import MASK
from skillpin.records import Json, StepRecord
from skillpin.replay.programs import RecordedProgram
from skillpin.state import Error
from skillpin.values import from_json

# The end of the path of a skill that is called by a function, as a check, or as a fallback.
CALL = re.compile(r"(?<=[./])(call|check|fallback)-[0-9a-f]{16}(?:-\d+)?$")
_ENDED = ("succeeded", "degraded", "failed")
_MAX_CACHED_BLOBS = 8


class Outcome(NamedTuple):
    """What a skill or a flow came to: its outputs, or else its error."""

    outputs: Json | None
    error: Error | None


class Recording:
    """A run with all its steps. Their large values are read when they are needed.

    Attributes:
        run: Its row.
        program: What it began with.
        started_at: What its expressions knew as `run.started_at`.
        caller: Who asked for it.
    """

    def __init__(self, journal: Journal, run: RunRow, program: RecordedProgram) -> None:
        self.run = run
        self.program = program
        self.started_at = timestamp(run.started)
        self.caller: Json = from_json(run.caller) if run.caller else {}
        self._journal = journal
        self._rows = {row.path: row for row in retry_blocking(journal.list_steps, run.id)}
        self._paths = list(self._rows)  # Sorted.
        self._decoder = ValueDecoder(self._read_blob, _MAX_CACHED_BLOBS)

    def _read_blob(self, blob_hash: str) -> bytes:
        return retry_blocking(require_blob, self._journal, self.run.id, blob_hash)

    def value(self, column: str | None) -> Any:
        """Return the value in a column of the run or of one of its steps."""
        return self._decoder.decode(column)

    def row(self, path: str) -> StepRow | None:
        """Return the row of a step, or None if it never began."""
        return self._rows.get(path)

    def step(self, row: StepRow) -> StepRecord:
        """Return a step with its inputs and outputs."""
        return decode_step(row, self._decoder)

    @cached_property
    def parents(self) -> set[str]:
        """The paths of the steps that have others below them. Most have none, and need no search."""
        return {path.rpartition(".")[0] for path in self._paths}

    def rows_below(self, prefix: str) -> Iterator[StepRow]:
        """Yield the steps whose paths start with `prefix`, at any depth."""
        indexes = range(bisect_left(self._paths, prefix), len(self._paths))
        for path in takewhile(lambda path: path.startswith(prefix), map(self._paths.__getitem__, indexes)):
            yield self._rows[path]

    def calls_below(self, prefix: str) -> list[StepRow]:
        """Return the calls that are directly below a prefix, in any generation, in the order in which they began."""
        direct = (row for row in self.rows_below(prefix) if "." not in row.path[len(prefix) :])
        return sorted((row for row in direct if CALL.search(row.path)), key=lambda row: row.started)

    @cached_property
    def has_failures(self) -> bool:
        """Whether any step has failed."""
        return any(row.status == "failed" for row in self._rows.values())

    @cached_property
    def answers(self) -> list[QuestionRow]:
        """The questions that were answered, in the order of their answers."""
        questions = retry_blocking(self._journal.list_questions, self.run.id) if self.run.asked else []
        return sorted((row for row in questions if row.answer is not None), key=lambda row: row.answered or 0)

    @cached_property
    def stale_steps(self) -> set[str]:
        """The `always` steps that ran while their flow was failing, and not again when it went on."""
        return {warning["step"] for warning in self.value(self.run.warnings) or () if warning["code"] == "always-stale"}

    def was_retried_above(self, path: str) -> bool:
        """Return whether a step that encloses this one had more than one attempt."""
        while path := path.rpartition(".")[0]:
            row = self._rows.get(path)
            if row and row.attempts > 1:
                return True
        return False

    def flaw_of(self, row: StepRow) -> str | None:
        """Say why a step's record cannot be replayed, if it cannot."""
        if row.inputs is None:
            has_lost_data = row.status in ("succeeded", "degraded") and not is_loop(row)
            return "its data was not kept, because of `record: summary`" if has_lost_data else None
        if self.program.marks_masked_inputs:
            is_masked = _has_state(row, "masked")
        else:
            is_masked = MASK in (repr(self.value(row.inputs)) if row.inputs.startswith("@") else row.inputs)
        return "a secret was masked in its recorded inputs" if is_masked else None


def _has_state(row: StepRow, key: str) -> bool:
    return bool(row.state and f'"{key}"' in row.state and key in from_json(row.state))


def is_loop(row: StepRow) -> bool:
    """Return whether a row is that of a loop as a whole."""
    return _has_state(row, "total")


def is_finished_call(row: StepRow) -> bool:
    """Return whether a skill was called here, and came to a result or an error.

    That is not so for a loop as a whole, for work that a kind recorded, or for a step that failed before any attempt.
    """
    if row.status not in _ENDED or (row.status == "failed" and not row.attempts):
        return False
    return not is_loop(row) and not _has_state(row, "role")


def is_finished_step(row: StepRow) -> bool:
    """Return whether a row is that of a `ctx.step` which came to a result or an error."""
    return row.status in _ENDED and _has_state(row, "effects") and _has_state(row, "role")


def was_cut_off(row: StepRow) -> bool:
    """Return whether a step began and never ended."""
    return row.status not in (*_ENDED, "skipped")


def own_outcome(step: StepRecord) -> Outcome:
    """Return what a finished step's own skill came to. For a step that used its fallback, that is an error."""
    if step.error:
        return Outcome(None, step.error)
    if step.status == "degraded":
        for attempt in reversed(step.state_or_empty.get("tries", [])):
            if error := attempt["error"]:
                return Outcome(
                    None, Error(code=error["code"], message=error["message"], data=error["data"], step=step.path)
                )
    return Outcome(step.value, None)


def last_generation(step: StepRecord) -> int:
    """Return the generation of the steps below a step's last attempt. A rejected result has already begun the next."""
    generation = step.state_or_empty.get("take", 0)
    error = own_outcome(step).error
    return generation - 1 if generation and error and error["code"] == "check-failed" else generation


def skill_name(uses: str) -> str:
    """Return a pin without its version."""
    return uses.partition("@")[0]
