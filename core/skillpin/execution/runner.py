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
from skillpin.disk.state_folder import StateFolder
from skillpin.errors import CheckError, SkillError
from skillpin.execution import ownership
from skillpin.execution.executor import LocalClock, LocalExecutor
from skillpin.execution.inputs import admit
from skillpin.execution.observers import Observers
from skillpin.execution.ports import Ports
from skillpin.execution.recorder import RunRecorder
from skillpin.execution.run_loop import CANCELLED, drive
from skillpin.faults import Fault, choices, has_errors
from skillpin.flows.flow import Flow
from skillpin.flows.probing import probe
from skillpin.journal.database import JournalError
from skillpin.journal.journal import Journal
from skillpin.journal.reader import RunReader, StoredRun
from skillpin.journal.step_tree import timestamp
from skillpin.masking.secrets import Secrets
from skillpin.records import Event, Json, Run
from skillpin.values import is_unicode


class Runner:
    def __init__(self, home: StateFolder, durability: str, observers: Sequence[Callable[[Event], object]]) -> None:
        self.secrets = Secrets()
        self.journal = Journal(home, durability, self.secrets)
        self.history = RunReader(self.journal)
        self.observers = Observers(observers)
        self.executor = LocalExecutor()

    async def start(
        self, flow: Flow, given: Mapping[str, Any], run_id: str | None, caller: Json | None, detach: bool
    ) -> Run:
        if run_id is not None and not re.fullmatch(r"\w[\w.:@+=-]{0,199}", run_id):
            hint = "Use up to 200 letters, digits and _ . : @ + = -."
            raise CheckError(Fault("bad-id", f'"{run_id}" cannot be the id of a run', hint))
        inputs = admit(flow, given)
        _restore_snapshots(flow)
        found = self.secrets.mask_faults(await probe(flow.plan.bound)) if flow.plan.has_probes else []
        if has_errors(found):
            raise CheckError(found)
        notes = [{"step": None, "code": fault.code, "message": fault.message} for fault in found]
        return await self.begin(flow, _new_run(run_id, flow, inputs[0], caller), inputs[1], notes, bool(run_id), detach)

    async def begin(
        self, flow: Flow, run: StoredRun, inputs: bytes, notes: list[Json], is_chosen: bool, detach: bool
    ) -> Run:
        if detach:
            hint = "Set `engine` in skillpin.yaml, or leave out --detach."
            raise CheckError(Fault("no-engine", "only an engine can go on with a run after this process ends", hint))
        try:
            await ownership.create(self.journal, run, flow, inputs, is_chosen)
        except JournalError as error:
            raise CheckError(error.faults) from None
        return await self._drive(RunRecorder(self.journal, self.observers, run.id), flow, run, {}, notes)

    async def refresh(self, run_id: str) -> None:
        """Bring the journal's record of a run up to date, if it is only a copy."""

    async def refresh_latest(self, limit: int) -> None:
        """The same for the latest runs."""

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
            inputs, text = admit(flow, given)
            run = _new_run(None, flow, inputs, None)
            journal = RunRecorder(book, Observers(()), run.id, _script(answers, prefix))
            await ownership.create(book, run, flow, text, False)
            await self._drive(journal, flow, run, {}, [], {prefix + name: each for name, each in mock.items()})
            return RunReader(book).run(journal.id, whole=True)

    async def go_on(self, stored: StoredRun, flow: Flow | None, notes: list[Json], is_moved: bool = False) -> Run:
        """Raises `BusyError`. `notes` become warnings. Without a `flow`, the run can only be marked as cancelled."""
        inputs = admit(flow, stored.inputs)[0] if flow and is_moved else stored.inputs
        if flow:
            _restore_snapshots(flow)
        state = ownership.claim(self.journal, stored.id, flow if is_moved else None)
        if state is None:
            return self.history.run(stored.id, whole=False)
        journal = RunRecorder(self.journal, self.observers, stored.id)
        journal.expect_recalls()
        if not flow:
            await journal.end("cancelled", None, CANCELLED, notes, state)
            return self.history.run(stored.id, whole=False)
        return await self._drive(journal, flow, replace(stored, inputs=inputs), state, notes)

    async def _drive(
        self, journal: RunRecorder, flow: Flow, run: StoredRun, state: Json, notes: list[Json], mock: Json | None = None
    ) -> Run:
        book = journal.book
        book.active[run.id] = partial(asyncio.get_running_loop().call_soon_threadsafe, journal.poll)
        self.secrets.watch_logging()
        world = LocalClock(), self.executor, journal, self.secrets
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
        journal.tell_start(run)
        try:
            await drive(ports, journal, flow.plan, run.inputs, state, notes)
        except BaseException as stop:
            with suppress(JournalError, CheckError):  # The journal may have been lost, and the run with it.
                # For a caller that wants to say which run was stopped.
                stop.run = RunReader(book).run(journal.id, whole=False, planned=flow.steps)  # type: ignore[attr-defined]
            raise
        finally:
            book.active.pop(journal.id, None)
        return RunReader(book).run(journal.id, whole=False, planned=flow.steps)

    def close(self) -> None:
        self.observers.close()
        self.executor.close()
        self.journal.close()
        self.secrets.close()


def _restore_snapshots(flow: Flow) -> None:
    for pack in {skill.pack for skill in flow.skills}:
        pack.restore()


def _new_run(run_id: str | None, flow: Flow, inputs: Json, caller: Json | None) -> StoredRun:
    run_id = run_id or f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
    if not is_unicode(place := f"{flow.name} in {os.getcwd()}"):
        raise CheckError(Fault("encoding", f"cannot record a run of {place}: a name is not UTF-8", "Rename it."))
    return StoredRun(run_id, flow.name, "running", os.getcwd(), time.time(), {}, inputs, caller or None)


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
