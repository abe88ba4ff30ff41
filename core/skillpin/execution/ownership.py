"""Changes a run from outside it: creates it, claims it, answers it, and asks for it to be cancelled.

A function that is given a journal raises `JournalBusyError`, and leaves the waiting to its caller.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any, NotRequired, Protocol, TypedDict

from skillpin.errors import CheckError
from skillpin.execution.approvers import require_other_approver
from skillpin.execution.questions import EXPIRED, deadline_of
from skillpin.execution.rejections import validate_reason
from skillpin.faults import Fault, listed
from skillpin.journal.blobs import encode_value
from skillpin.journal.gaps import add_gap
from skillpin.journal.interface import Journal
from skillpin.journal.mixed_settings import note_settings
from skillpin.journal.reader import StoredRun, unknown_run
from skillpin.journal.rows import ENGINE_OWNER, RunRow, dumps, is_due, wake_time
from skillpin.journal.users import current_user
from skillpin.records import Run
from skillpin.schemas.validation import compile_schema, problems
from skillpin.state import QuestionText, RunState, RunWarning
from skillpin.values import NotJsonError, dotted, freeze, from_json

FINAL_STATUSES = ("succeeded", "cancelled")  # A run with any other can be resumed.
_MAX_PROBLEMS = 5


class BusyError(CheckError):
    """Another process, or another task of this one, owns the run."""

    def __init__(self, run_id: str) -> None:
        hint = f"Wait for it, or end it with `skillpin cancel {run_id}`."
        super().__init__(Fault("run-busy", f"run {run_id} is already running", hint))


class Program(Protocol):
    """What the journal keeps of a flow."""

    @property
    def name(self) -> str:
        """The flow's name."""

    @property
    def program(self) -> str:
        """The flow's text, lock and graphs, as JSON."""

    @property
    def program_hash(self) -> str:
        """The hash under which the program is stored."""


class GivenAnswer(TypedDict):
    """A valid answer, with the id of its question and the name of who gave it."""

    question: str
    answer: Any
    by: str
    reason: NotRequired[str]
    key: NotRequired[str]


def create(
    journal: Journal,
    run: StoredRun,
    flow: Program,
    inputs_text: bytes,
    *,
    owner: str,
    state: RunState | None = None,
    offered: Mapping[str, bytes] | None = None,
) -> None:
    """Add a run that is starting. Call it in a transaction. Raises `BusyError` if the id is taken.

    Args:
        offered: For a rerun, the blobs of its offer.
    """
    blobs = dict(offered or {})
    row = RunRow(
        id=run.id,
        flow=run.flow,
        status="running",
        owner=owner,
        folder=run.folder,
        program=flow.program_hash,
        started=run.started,
        state=dumps(state) if state else None,
        warnings=dumps(state["rerun"]["warnings"]) if state and "rerun" in state else None,
        caller=dumps(run.caller) if run.caller else None,
        inputs=encode_value(run.inputs, inputs_text, blobs),
    )
    if not journal.add_run(row):
        raise BusyError(run.id)
    journal.add_program(flow.program_hash, flow.program)
    if blobs:
        journal.add_blobs(run.id, blobs)


def claim(
    journal: Journal,
    run_id: str,
    *,
    owner: str,
    is_owned: Callable[[RunRow], bool],
    now: float,
    moved_to: Program | None = None,
    facts: Mapping[str, Mapping[str, Any]] | None = None,
    only_if_due: bool = False,
    has_stopped: bool = True,
    copied: float = 0,
) -> RunState | None:
    """Become a run's owner, and return its state. Return None if it has ended for good. Raises `BusyError`.

    Args:
        owner: The new owner's token.
        is_owned: Says whether a run that is stored as running has a live owner.
        now: The time, for the warning about a move.
        moved_to: The run's flow from now on, for `resume --latest`.
        facts: What the program's `skills` would have today. `moved_to` has its own.
        only_if_due: Raise `BusyError` unless it is time to wake the run. Another process may have done that.
        has_stopped: False if the run is only passed on, as to an engine's driver, and so has had no gap.
        copied: When the state folder was put in place as a copy, if the run's steps are to go on in it.
    """
    with journal.transaction():
        run = journal.get_run(run_id)
        if not run:
            raise unknown_run(run_id)
        if run.status in FINAL_STATUSES:
            return None
        is_running = run.status == "running" and is_owned(run)
        waits_on_engine = run.status == "paused" and run.owner == ENGINE_OWNER
        if is_running or waits_on_engine or (only_if_due and not is_due(run, now)):
            raise BusyError(run_id)
        state: RunState = from_json(run.state or "{}")
        state.pop("wakes", None)
        state.pop("interruption", None)
        if run.owner != owner:  # Recovery makes itself the owner first. Any other resume starts its count anew.
            state.pop("recovery", None)
        if has_stopped:
            add_gap(journal, run, state, now)
        if run.started < copied:
            state["copied"] = copied
        if run.status == "failed":
            state["epoch"] = state.get("epoch", 1) + 1
            state["spent"] = 0
        if moved_to:
            journal.add_program(moved_to.program_hash, moved_to.program)
            journal.update_run(run_id, program=moved_to.program_hash, flow=moved_to.name)
            state["notes"] = _notes_after_move(state.get("notes", []), _rename_warnings(journal, run_id, moved_to), now)
            note_settings(journal, run, moved_to.program_hash, from_json(moved_to.program).get("skills", {}))
        elif facts:
            note_settings(journal, run, run.program, facts)
        journal.update_run(run_id, status="running", owner=owner, ended=None, error=None, state=dumps(state))
    return state


def copy_warnings(state: RunState) -> list[RunWarning]:
    """Warn if a run has gone on in a copy of its journal, which cannot know what the run did in the original."""
    if "copied" not in state:
        return []
    message = (
        f"the run went on in a state folder that was restored or copied on {_date_and_time(state['copied'])}. "
        "If it also went on in the original, those steps have run twice, even `at_most_once` ones"
    )
    return [{"step": None, "code": "ran-again", "message": message}]


def _date_and_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d at %H:%M %Z", time.localtime(seconds))


def _notes_after_move(notes: list[RunWarning], renames: list[RunWarning], now: float) -> list[RunWarning]:
    """Return a run's notes with each thing said once, however often it has been moved. The last move stands for all."""
    message = f"on {_date_and_time(now)} the unfinished steps were moved to the latest code"
    move: RunWarning = {"step": None, "code": "moved-to-latest", "message": message}
    earlier = [note for note in notes if note["code"] != move["code"]]
    return [move, *earlier, *(warning for warning in renames if warning not in earlier)]


def _rename_warnings(journal: Journal, run_id: str, flow: Program) -> list[RunWarning]:
    """Warn of each new step that may be a finished one under another id, since it would run again."""
    planned = from_json(flow.program)["steps"]
    top_steps = journal.list_steps(run_id, stop_at=".[", values=False)
    finished = {step.path: step.uses for step in top_steps if step.status in ("succeeded", "degraded")}
    removed_by_skill = {uses.partition("@")[0]: name for name, uses in finished.items() if name not in planned}
    warnings: list[RunWarning] = []
    for name, step in planned.items():
        removed = removed_by_skill.get(step["uses"].partition("@")[0])
        if removed and name not in finished:
            message = f'the finished step "{removed}" is no longer in the flow. If this is its new id, it has run twice'
            warnings.append({"step": name, "code": "ran-again", "message": message})
    return warnings


def prepare_answer(
    run: Run, question_id: str | None, value: Any, by: str | None, *, verified: bool, reason: str | None
) -> GivenAnswer:
    """Find the open question that is meant, and validate the answer and who gives it. Raises `CheckError`."""
    matching = [question for question in run.questions if question_id in (None, question["id"])]
    if len(matching) == 1:
        question = matching[0]
        deadline = deadline_of(question)
        if deadline and deadline <= time.time():
            raise too_late(run.id, question["id"], question)
        answer = validate_answer(question, value)
        given: GivenAnswer = {"question": question["id"], "answer": answer, "by": by or current_user()}
        if answer is True and "approver" in question:
            require_other_approver(run, by if verified else None)
        if reason and reason.strip():
            given["reason"] = validate_reason(question, answer, reason.strip())
        return given
    if matching:
        message = f"run {run.id} has {len(matching)} open questions"
    elif question_id:
        message = f"run {run.id} has no open question {question_id}"
    else:
        message = f"run {run.id} has no open question"
    options = listed(f'{question["id"]} (step "{question["step"]}")' for question in run.questions)
    hint = f"Choose with --question: {options}." if run.questions else f"It is {run.status}."
    raise CheckError(Fault("unknown-question", message, hint))


def too_late(run_id: str, question_id: str, question: QuestionText) -> CheckError:
    """Return the refusal of an answer to a question that has expired."""
    message = f"question {question_id} of run {run_id} expired at {question['expires_at']}"
    hint = f"The answer was not taken. Once the run has failed, `skillpin resume {run_id}` asks anew."
    return CheckError(Fault(EXPIRED, message, hint))


def validate_answer(question: QuestionText, value: Any) -> Any:
    """Return an answer as JSON data. Raises `CheckError` if it does not fit the question's schema."""
    try:
        answer = freeze(value)[0]
        found = problems(compile_schema(question["schema"]), answer, _MAX_PROBLEMS)
        flaws = [f"{dotted(problem.path)} {problem.text}".strip() for problem in found]
    except NotJsonError as error:
        flaws = [str(error)]
    if flaws:
        hint = f"The question stays open. Its schema is {dumps(question['schema'])}."
        raise CheckError(Fault("bad-answer", f"the answer does not fit: {'; '.join(flaws)}", hint))
    return answer


def record_answer(journal: Journal, run_id: str, given: GivenAnswer, now: float) -> bool:
    """Store an answer. Return False if its question is no longer open."""
    with journal.transaction():
        for question in journal.list_questions(run_id):
            if question.id == given["question"] and question.answered is None:
                notes = {name: value for name, value in given.items() if name in ("reason", "key")}
                text = dumps({**from_json(question.question), **notes}) if notes else question.question
                answer = dumps(given["answer"])
                journal.put_question(question._replace(question=text, answer=answer, answered=now, who=given["by"]))
                _wake_now(journal, run_id, now)
                return True
    return False


def _wake_now(journal: Journal, run_id: str, now: float) -> None:
    """Make a run due that waits for a time. If whoever answered dies before resuming it, it would seem to be asleep."""
    run = journal.get_run(run_id)
    if run and run.state and wake_time(run):
        journal.update_run(run_id, state=dumps({**from_json(run.state), "wakes": now}))


def request_cancel(journal: Journal, run_id: str) -> None:
    """Mark a run as one to cancel. Its owner finds the mark when it next polls."""
    journal.update_run(run_id, is_cancelled=1)
