"""The run that is to be rerun, with its steps under the paths that they would have in a new run."""

import re
from pathlib import Path
from typing import cast

from skillpin.errors import CheckError, FaultList
from skillpin.execution.offer import StepIndex, effect_key, place_of
from skillpin.execution.ownership import BusyError
from skillpin.execution.project_journal import ProjectJournal
from skillpin.faults import Fault
from skillpin.journal.blobs import changed_while_read, referenced_hashes, require_blob
from skillpin.journal.offers import read_offer
from skillpin.journal.rows import QuestionRow, StepRow, dumps
from skillpin.records import Json
from skillpin.state import RunState, StepState
from skillpin.values import from_json
from skillpin.yaml.loader import parse_yaml

FINISHED = ("succeeded", "degraded")
_GENERATION = re.compile(r"(\d+)/")
# What a copy keeps of a step's state. Attempts, tokens and cost are left out, since they belong to the earlier run.
_LOOP_STATE = ("total", "succeeded", "failed", "failures")
_CALL_STATE = ("name", "follows", "effects")
_COPIED_STATE = ("role", "model", "round", "starts", "masked", "paths", "no_cache", "wakes", *_LOOP_STATE, *_CALL_STATE)


class EarlierRun:
    """Reads a run whole. Raises `JournalBusyError`, or `CheckError` if the run cannot be rerun.

    A step whose result a check rejected has started its inner steps anew, under other paths. Only the last of those
    generations is kept here, under the paths of a first one.

    Attributes:
        status: As callers see it.
        has_crashed: Its process died, so a step may have begun without leaving a record.
        is_moved: It went on with `resume --latest`, so its program may not be the one that a step ran under.
        effects: The `effect_key` of each step that may have had its side effect.
        unseen: The places of the steps that have begun, but are not among `steps`: in a rejected generation, or in a
            run of which this one is itself an unfinished rerun.
    """

    def __init__(self, journal: ProjectJournal, run_id: str) -> None:
        storage = journal.storage
        self.stored = journal.reader.require_stored(run_id)
        row = storage.get_run(run_id)
        self.status = journal.reader.run(run_id).status
        if self.status == "running":
            raise BusyError(run_id)
        rows = storage.list_steps(run_id)
        questions = storage.list_questions(run_id)
        hashes = referenced_hashes(column for step in rows for column in (step.inputs, step.outputs))
        self.blobs = {blob_hash: require_blob(storage, run_id, blob_hash) for blob_hash in hashes}
        state: RunState = from_json(row.state or "{}") if row else {}
        inherited = read_offer(storage, run_id, state)
        if not row or storage.get_run(run_id) != row:
            raise changed_while_read(run_id)

        self.has_crashed = row.status == "running" or (self.stored.is_on_engine and self.status == "interrupted")
        self.is_moved = "notes" in state
        self._states: dict[str, StepState] = {step.path: from_json(step.state or "{}") for step in rows}
        self._refuse_summary(rows)
        self.effects = set(inherited["effects"] if inherited else ())
        self.effects |= {effect_key(step.path, step.uses) for step in rows if self._may_have_had_effect(step)}
        self.unseen = set(inherited["begun"] if inherited else ())

        self._new_paths: dict[str, str | None] = {}
        kept = {}
        for step in rows:
            if path := self._new_path(step.path):
                kept[path] = step._replace(path=path)
            elif has_begun(step):
                self.unseen.add(place_of(step.path))
        self.steps = StepIndex(kept)
        self._questions = questions

    def written_steps(self) -> Json:
        """Return the steps of its flow file as they were written, by id. Return none for the run of a skill."""
        program = self.stored.program
        if not program["file"] or "python" in program:
            return {}
        steps: Json = parse_yaml(program["source"].encode(), Path(program["file"]), FaultList()).plain("steps")
        return steps

    def begun(self) -> set[str]:
        """Return the places of all the steps that have begun."""
        return self.unseen | {place_of(row.path) for row in self.steps.rows.values() if has_begun(row)}

    def copy_of(self, row: StepRow) -> StepRow:
        """Return one of `steps` as a new run records it: with its result, and without the work that went into it."""
        state = state_of(row)
        copy = cast(StepState, {key: value for key, value in state.items() if key in _COPIED_STATE})
        if "round" in state:
            copy["take"] = state.get("take", 0)
        if row.status == "degraded" and "tries" in state:  # A replay needs the error that called for the fallback.
            copy["tries"] = state["tries"]
        copy["copy_of"] = row.path
        if row.status not in FINISHED:  # It is a failure within a step that finished.
            return row._replace(state=dumps(copy))
        copy["reused_from"] = state.get("reused_from", self.stored.id)
        return row._replace(attempts=0, state=dumps(copy))

    def answers(self) -> list[QuestionRow]:
        """Return the questions that were answered, but for refusals, under the new paths of their steps."""
        answers = []
        for question in self._questions:
            is_refusal = question.answer == "false" and "inputs" in from_json(question.question)
            is_below = question.key.startswith(f"{question.step}.")
            key = self._new_path(question.key) if is_below else None
            step = self._new_path(question.step)
            if step and not is_below:
                refusals = self._states.get(question.step, {}).get("refusals", 0)
                key = step + question.key.removeprefix(question.step).replace(f" approve {refusals} ", " approve 0 ")
            if question.answer is not None and key and step and not is_refusal:
                answers.append(question._replace(key=key, step=step))
        return answers

    def _new_path(self, path: str) -> str | None:
        """Return the path that a step would have in a new run, or None if it is of a rejected generation."""
        if "." not in path:
            return path
        if path not in self._new_paths:
            parent, _, name = path.rpartition(".")
            state = self._states.get(parent, {})
            new_parent = self._new_path(parent)
            if "round" not in state:  # The rounds of `repeat` are generations too, and all of them count.
                generation = _GENERATION.match(name)
                if (int(generation[1]) - 1 if generation else 0) != state.get("take", 0):
                    new_parent = None
                name = name.rpartition("/")[2]
            self._new_paths[path] = new_parent and f"{new_parent}.{name}"
        return self._new_paths[path]

    def _may_have_had_effect(self, row: StepRow) -> bool:
        """Return whether a step has begun, and did not just fail with an error of its own."""
        state = self._states[row.path]
        is_refused = "refusals" in state and not row.attempts
        has_failed_cleanly = row.status in ("failed", "retrying") and not state.get("doubt") and "round" not in state
        return has_begun(row) and not is_refused and not has_failed_cleanly

    def _refuse_summary(self, rows: list[StepRow]) -> None:
        finished = (row for row in rows if row.status in FINISHED and "total" not in self._states[row.path])
        if any(row.outputs is None for row in finished):
            message = f"run {self.stored.id} was recorded with `record: summary`, so it has no results to reuse"
            hint = "Start a new run with `skillpin run`, which repeats every step. `record: full` keeps the results."
            raise CheckError(Fault("not-recorded", message, hint))


def state_of(row: StepRow | None) -> StepState:
    """Return a step's state, which is empty if there is no such step."""
    state: StepState = from_json(row.state) if row and row.state else {}
    return state


def has_begun(row: StepRow) -> bool:
    """Return whether a step's skill was called, in its own run or in the one that it was reused from."""
    return row.attempts > 0 or row.status in FINISHED
