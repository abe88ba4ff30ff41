"""Changes to a run from outside it: creating it, taking it over, answering it and cancelling it."""

import getpass
import time
from typing import Any, Protocol

from skillpin.errors import CheckError
from skillpin.faults import Fault, listed
from skillpin.journal.blobs import stow
from skillpin.journal.journal import ENGINE, Journal, Statement, dumps
from skillpin.journal.reader import StoredRun
from skillpin.records import Json, Run
from skillpin.schemas.validation import compile_schema, problems
from skillpin.values import NotJsonError, dotted, freeze, from_json

_FINISHED = (
    "SELECT path, uses FROM steps WHERE run = ? AND status IN ('succeeded', 'degraded') AND path NOT GLOB '*[.[]*'"
)


class BusyError(CheckError):
    """Another process, or another task of this one, owns the run."""

    def __init__(self, run_id: str) -> None:
        hint = f"Wait for it, or end it with `skillpin cancel {run_id}`."
        super().__init__(Fault("run-busy", f"run {run_id} is already running", hint))


class Program(Protocol):
    """What the journal keeps of a flow."""

    @property
    def name(self) -> str: ...

    @property
    def program(self) -> str: ...

    @property
    def program_hash(self) -> str: ...


def _keeping(flow: Program) -> tuple[Statement, str]:
    return ("INSERT OR IGNORE INTO programs VALUES (?, ?)", (flow.program_hash, flow.program)), flow.program_hash


async def create(journal: Journal, run: StoredRun, flow: Program, inputs: bytes, is_chosen: bool) -> None:
    """An id that `is_chosen` by the caller may have been taken this very moment."""
    keeping, program = _keeping(flow)
    if is_chosen:
        journal.flush()
    batch = journal.batch
    insert = (
        "INSERT INTO runs (id, flow, status, owner, folder, program, started, caller, inputs) "
        "VALUES (?, ?, 'running', ?, ?, ?, ?, ?, ?)"
    )
    facts = run.id, run.flow, journal.owner, run.folder, program, run.started, run.caller and dumps(run.caller)
    batch.statements += [keeping, (insert, (*facts, stow(run.inputs, inputs, run.id, batch.blobs)))]
    if not is_chosen:
        return await journal.commit()
    journal.flush()
    if batch.error:
        raise BusyError(run.id) if "UNIQUE" in str(batch.error) else batch.error
    return None


def claim(journal: Journal, run_id: str, moved: Program | None = None) -> Json | None:
    """Become the run's owner, and return its state; None if it has ended for good. `moved` is its flow from now on."""
    token = journal.owner
    with journal.transaction() as database:
        status, owner, stored = database.execute(
            "SELECT status, owner, state FROM runs WHERE id = ?", (run_id,)
        ).fetchone()
        if status in ("succeeded", "cancelled"):
            return None
        if (status == "running" and journal.is_owned(run_id, owner)) or (status, owner) == ("paused", ENGINE):
            raise BusyError(run_id)
        state: Json = from_json(stored or "{}")
        if status == "failed":
            state |= {"epoch": state.get("epoch", 1) + 1, "spent": 0}
        if moved:
            keeping, program = _keeping(moved)
            database.execute(*keeping)
            database.execute("UPDATE runs SET program = ?, flow = ? WHERE id = ?", (program, moved.name, run_id))
            when = time.strftime("%Y-%m-%d at %H:%M %Z", time.localtime(journal.now()))
            message = f"on {when} the unfinished steps were moved to the latest code"
            state["notes"] = [*state.get("notes", ()), {"step": None, "code": "moved-to-latest", "message": message}]
            finished = dict(database.execute(_FINISHED, (run_id,)))
            state["notes"] += _renamed(finished, from_json(moved.program)["steps"])
        update = "UPDATE runs SET (status, owner, ended, error, state) = ('running', ?, NULL, NULL, ?) WHERE id = ?"
        database.execute(update, (token, dumps(state), run_id))
    return state


def _renamed(finished: dict[str, str], steps: Json) -> list[Json]:
    """Warn of each new step that may be a finished one under another id, since it would run again."""
    gone = {uses.partition("@")[0]: name for name, uses in finished.items() if name not in steps}
    warnings = []
    for name, step in steps.items():
        if name not in finished and (old := gone.get(step["uses"].partition("@")[0])):
            message = f'the finished step "{old}" is no longer in the flow. If this is its new id, it has run twice'
            warnings.append({"step": name, "code": "ran-again", "message": message})
    return warnings


def checked_answer(run: Run, name: str | None, value: Any, who: str | None) -> Json:
    """Raises `CheckError`, and leaves the question open, if the answer does not fit."""
    meant = [each for each in run.questions if name in (None, each["id"])]
    if len(meant) != 1:
        message = (
            f"run {run.id} has {len(meant)} open questions"
            if meant
            else f"run {run.id} has no open question{f' {name}' if name else ''}"
        )
        choices = listed(f'{each["id"]} (step "{each["step"]}")' for each in run.questions)
        raise CheckError(
            Fault(
                "unknown-question",
                message,
                f"Choose with --question: {choices}." if run.questions else f"It is {run.status}.",
            )
        )
    return {"question": meant[0]["id"], "answer": fitting(meant[0], value), "by": who or current_user()}


def record_answer(journal: Journal, run_id: str, given: Json) -> bool:
    """False if the question has just been answered."""
    update = "UPDATE questions SET (answer, answered, who) = (?, ?, ?) WHERE run = ? AND id = ? AND answered IS NULL"
    facts = dumps(given["answer"]), journal.now(), given["by"], run_id, given["question"]
    with journal.transaction() as database:
        return bool(database.execute(update, facts).rowcount)


def fitting(question: Json, value: Any) -> Any:
    """An answer as JSON, or `CheckError`."""
    try:
        answer = freeze(value)[0]
        flaws = [
            f"{dotted(each.path)} {each.text}".strip()
            for each in problems(compile_schema(question["schema"]), answer, 5)
        ]
    except NotJsonError as error:
        flaws = [str(error)]
    if flaws:
        hint = f"The question stays open. Its schema is {dumps(question['schema'])}."
        raise CheckError(Fault("bad-answer", f"the answer does not fit: {'; '.join(flaws)}", hint))
    return answer


def request_cancel(journal: Journal, run_id: str) -> None:
    with journal.transaction() as database:
        database.execute("UPDATE runs SET is_cancelled = 1 WHERE id = ?", (run_id,))


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
