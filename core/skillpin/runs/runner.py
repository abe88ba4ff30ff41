"""Takes a run as far as it can go in this process: to its end, to a pause, or to an interruption."""

import asyncio
import os
import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from skillpin.context import Paused
from skillpin.errors import CheckError, SkillError
from skillpin.faults import Fault, choices, has_errors
from skillpin.flows.flow import Flow
from skillpin.flows.probing import probe
from skillpin.home import Home
from skillpin.runs import ownership
from skillpin.runs.database import JournalError
from skillpin.runs.deadlines import deadline
from skillpin.runs.executor import LocalClock, LocalExecutor
from skillpin.runs.history import History, Stored
from skillpin.runs.inputs import admit
from skillpin.runs.journal import Journal
from skillpin.runs.masking import Secrets
from skillpin.runs.observers import Observers
from skillpin.runs.ports import Frame, Ports
from skillpin.runs.recorder import RunJournal
from skillpin.runs.records import Event, Json, Run, error_record
from skillpin.runs.scheduler import Scheduler
from skillpin.runs.steptree import timestamp

_CANCELLED = {"code": "cancelled", "message": "the run was cancelled", "data": None, "step": None}


class Runner:
    def __init__(self, home: Home, durability: str, observers: Sequence[Callable[[Event], object]]) -> None:
        self.secrets = Secrets()
        self.journal = Journal(home, durability, self.secrets)
        self.history = History(self.journal)
        self.observers = Observers(observers)
        self._executor = LocalExecutor()

    async def start(self, flow: Flow, given: Mapping[str, Any], run_id: str | None, caller: Json | None) -> Run:
        if run_id is not None and not re.fullmatch(r"\w[\w.:@+=-]{0,199}", run_id):
            hint = "Use up to 200 letters, digits and _ . : @ + = -."
            raise CheckError(Fault("bad-id", f'"{run_id}" cannot be the id of a run', hint))
        inputs = admit(flow, given)
        found = self.secrets.mask_faults(await probe(flow.plan.bound)) if flow.plan.has_probes else []
        if has_errors(found):
            raise CheckError(found)
        journal = RunJournal(self.journal, self.observers, run_id or _new_id())
        run = await _create(journal, flow, inputs, caller, bool(run_id))
        notes = [{"step": None, "code": fault.code, "message": fault.message} for fault in found]
        return await self._drive(journal, flow, run, {}, notes)

    async def trial(self, flow: Flow, given: Mapping[str, Any], mock: Mapping[str, Any], answers: Any) -> Run:
        """A run that leaves no record."""
        for name in mock.keys() - flow.graph().keys():
            raise CheckError(
                Fault(
                    "unknown-step", f'there is no step "{name}" to mock', choices("The steps are", name, flow.graph())
                )
            )
        prefix = f"{flow.plan.sole}." if flow.skill and flow.skill.kind == "flow" else ""
        with closing(Journal(self.journal.home, None, self.secrets)) as book:
            journal = RunJournal(book, Observers(()), _new_id(), _script(answers, prefix))
            run = await _create(journal, flow, admit(flow, given), None, False)
            await self._drive(journal, flow, run, {}, [], {prefix + name: each for name, each in mock.items()})
            return History(book).run(journal.id, whole=True)

    async def go_on(self, stored: Stored, flow: Flow | None, notes: list[Json], is_moved: bool = False) -> Run:
        """Raises `BusyError`. `notes` become warnings. Without a `flow`, the run can only be marked as cancelled."""
        inputs = admit(flow, stored.inputs)[0] if flow and is_moved else stored.inputs
        state = ownership.claim(self.journal, stored.id, flow if is_moved else None)
        if state is None:
            return self.history.run(stored.id, whole=False)
        journal = RunJournal(self.journal, self.observers, stored.id)
        journal.expect_recalls()
        if not flow:
            await journal.end("cancelled", None, _CANCELLED, notes, state)
            return self.history.run(stored.id, whole=False)
        return await self._drive(journal, flow, replace(stored, inputs=inputs), state, notes)

    async def _drive(
        self, journal: RunJournal, flow: Flow, run: Stored, state: Json, notes: list[Json], mock: Json | None = None
    ) -> Run:
        book = journal.book
        book.active[run.id] = partial(asyncio.get_running_loop().call_soon_threadsafe, journal.poll)
        self.secrets.watch_logging()
        world = LocalClock(), self._executor, journal, self.secrets
        ports = Ports(
            run.id,
            timestamp(run.started),
            *world,
            mock or {},
            "notes" in state,
            run.caller or {},
            flow.name,
            mock is not None,
        )
        notes = [*state.get("notes", ()), *notes]
        facts = {
            "flow": flow.name,
            "caller": run.caller,
            "started_at": ports.started_at,
            "is_resumed": bool(run.program),
        }
        journal.tell("run", None, {"status": "running", **facts})
        try:
            while not await self._pass(ports, journal, flow, run.inputs, state, notes):
                journal.expect_recalls()
        except BaseException as stop:
            with suppress(JournalError):
                await journal.end("interrupted", None, None, notes, state)
                # For a caller that wants to say which run was stopped.
                stop.run = History(book).run(journal.id, whole=False, planned=flow.steps)  # type: ignore[attr-defined]
            raise
        finally:
            journal.close()
            book.active.pop(journal.id, None)
        return History(book).run(journal.id, whole=False, planned=flow.steps)

    async def _pass(
        self, ports: Ports, journal: RunJournal, flow: Flow, inputs: Json, state: Json, notes: list[Json]
    ) -> bool:
        """Go through the flow once. False if a cancel or an answer calls for another pass."""
        journal.begin_pass()
        frame = Frame("", state.get("epoch", 1), 0, [], _CANCELLED if journal.is_cancelled else None)
        outputs = error = None
        try:
            async with deadline(None) as until_cancelled:
                journal.on_cancel = lambda: until_cancelled.reschedule(0)
                outputs = await Scheduler(ports).run_flow(flow.plan, inputs, frame, state)
        except TimeoutError:
            return False
        except Paused:
            return journal.pause([*notes, *frame.warnings], state)
        except SkillError as failure:
            error = error_record(failure, None, self.secrets)
        finally:
            journal.on_cancel = None
        status = "cancelled" if frame.stop else "failed" if error else "succeeded"
        await journal.end(status, outputs, error, self.secrets.mask([*notes, *frame.warnings]), state)
        return True

    def close(self) -> None:
        self.observers.close()
        self._executor.close()
        self.journal.close()
        self.secrets.close()


async def _create(
    journal: RunJournal, flow: Flow, inputs: tuple[Json, bytes], caller: Json | None, is_chosen: bool
) -> Stored:
    run = Stored(journal.id, flow.name, "running", os.getcwd(), time.time(), {}, inputs[0], caller or None)
    try:
        await ownership.create(journal.book, run, flow, inputs[1], is_chosen)
    except JournalError as error:
        raise CheckError(error.faults) from None
    return run


def _new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"


def _script(answers: Any, prefix: str) -> Callable[[str, Json], Any]:
    """An example's `answers`: by step, or a list in the order of the questions."""
    left = list(answers) if isinstance(answers, list) else []

    def answer(path: str, question: Json) -> Any:
        whole = path.removeprefix(prefix)
        known = [
            name for name in (whole, re.split(r"[.\[]", whole)[0]) if isinstance(answers, Mapping) and name in answers
        ]
        if not known and not left:
            raise Paused
        try:
            return ownership.fitting(question, answers[known[0]] if known else left.pop(0))
        except CheckError as error:
            raise SkillError(error.faults[0].message, "bad-answer", retry=False) from None

    return answer
