"""Starts and resumes runs in this process, and takes each to its end, to a pause, or to an interruption."""

import asyncio
import os
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from skillpin.disk.state_folder import StateFolder
from skillpin.errors import CheckError
from skillpin.execution import canaries, ownership
from skillpin.execution.caching import LocalCache
from skillpin.execution.executor import LocalClock, LocalExecutor
from skillpin.execution.inputs import keep_run_files, take_run_files, validate_run_inputs
from skillpin.execution.observers import Observers
from skillpin.execution.offer import load_offer
from skillpin.execution.ports import Ports
from skillpin.execution.project_journal import ProjectJournal, TrialJournal
from skillpin.execution.recorder import RunRecorder
from skillpin.execution.run_events import RunEvents
from skillpin.execution.run_loop import RunLoop
from skillpin.execution.trials import Mocks, ScriptedAnswers
from skillpin.faults import Fault
from skillpin.file_store.store import FileStore
from skillpin.files.finding import MARK
from skillpin.flows.flow import Flow, SkillFacts, facts_of
from skillpin.flows.probing import probe, refuse_run
from skillpin.journal.interface import Journal, JournalError
from skillpin.journal.reader import StoredRun
from skillpin.journal.step_tree import timestamp
from skillpin.journal.waiting import retry, retry_blocking
from skillpin.masking.secrets import Secrets
from skillpin.records import Event, Json, Run
from skillpin.state import Error, RunState, RunWarning
from skillpin.values import is_unicode

_POLL_INTERVAL = 0.2  # Seconds between looks for a cancel or an answer from another process.
_RUN_ID = re.compile(r"\w[\w.:@+=-]{0,199}")


@dataclass
class NewRun:
    """A run that has passed every check, and is about to be started here or handed to an engine."""

    flow: Flow
    run: StoredRun
    inputs_text: bytes
    warnings: list[RunWarning]
    has_chosen_id: bool = False  # If so, another process may be starting the same id at this moment.
    state: RunState = field(default_factory=RunState)
    offered: dict[str, bytes] = field(default_factory=dict)  # For a rerun, the blobs of its offer.


class Runner:
    """Runs flows in this process, and holds what all of a project's runs share."""

    def __init__(
        self,
        storage: Journal,
        state_folder: StateFolder,
        observers: Sequence[Callable[[Event], object]],
        files: FileStore,
    ) -> None:
        self.secrets = Secrets()
        self.journal = ProjectJournal(storage, state_folder, self.secrets, files)
        self.observers = Observers(observers)
        self.executor = LocalExecutor()
        self.refresh_failures: Callable[[], Awaitable[None]] | None = None  # Fetches those of an engine's runs.
        self._arm_chooser = canaries.ArmChooser()

    async def prepare(self, flow: Flow, given: Mapping[str, Any], run_id: str | None, caller: Json | None) -> NewRun:
        """Validate the id and the inputs, and probe what the skills need. Raises `CheckError`."""
        if run_id is not None and not _RUN_ID.fullmatch(run_id):
            hint = "Use up to 200 letters, digits and _ . : @ + = -."
            raise CheckError(Fault("bad-id", f'"{run_id}" cannot be the id of a run', hint))
        given = await take_run_files(flow, given, self.journal.files)
        inputs, inputs_text = validate_run_inputs(flow, given)
        _restore_snapshots(flow)
        faults = self.secrets.mask_faults(await probe(flow.plan.bound)) if flow.plan.has_probes else []
        if refuse_run(faults):
            raise CheckError(faults)
        warnings: list[RunWarning] = [{"step": None, "code": fault.code, "message": fault.message} for fault in faults]
        run = _new_run(flow, inputs, run_id, caller)
        if MARK in inputs_text:
            await keep_run_files(given, self.journal.files_of(run.id, run.started))
        if flow.canaries and flow.arms is None:
            flow, of_halted = await self._choose_arms(flow, run.id)
            warnings += of_halted
        return NewRun(flow, run, inputs_text, warnings, has_chosen_id=bool(run_id))

    async def start(self, new: NewRun) -> Run:
        """Record a new run, and drive it. Raises `CheckError` if it cannot be recorded."""
        try:
            await _create(self.journal, new)
        except JournalError as error:
            raise CheckError(error.faults) from None
        recorder = self._recorder(new.run.id, is_resumed=False)
        return await self._drive(self.journal, recorder, new.flow, new.run, state=new.state, warnings=new.warnings)

    async def trial(self, flow: Flow, given: Mapping[str, Any], mocks: Mocks, answers: Any) -> Run:
        """Drive a run in a journal of its own, which leaves no record and emits no event."""
        given = await take_run_files(flow, given, self.journal.files)
        inputs, inputs_text = validate_run_inputs(flow, given)
        run = _new_run(flow, inputs)
        journal = TrialJournal(self.journal, self.secrets)
        if MARK in inputs_text:
            await keep_run_files(given, journal.files_of(run.id, run.started))
        await _create(journal, NewRun(flow, run, inputs_text, warnings=[]))
        events = RunEvents(run.id, self.secrets)
        recorder = RunRecorder(journal.writer, run.id, events, is_resumed=False, script=ScriptedAnswers(flow, answers))
        await self._drive(journal, recorder, flow, run, state={}, warnings=[], mocks=mocks)
        return journal.reader.run(run.id, whole=True)

    async def resume(
        self,
        run: StoredRun,
        flow: Flow,
        warnings: list[RunWarning],
        *,
        is_moved: bool = False,
        only_if_due: bool = False,
    ) -> Run:
        """Claim a run and drive it. Raises `BusyError`. With `is_moved`, `flow` replaces the one that it had."""
        if is_moved:
            run = replace(run, inputs=validate_run_inputs(flow, run.inputs)[0])
        _restore_snapshots(flow)
        state = await self._claim(
            run.id,
            moved_to=flow if is_moved else None,
            facts=facts_of(flow.plan),
            only_if_due=only_if_due,
            copied=self.journal.state_folder.copied,
        )
        if state is None:
            return await self.read(run.id)
        warnings = [*ownership.copy_warnings(state), *warnings]
        recorder = self._recorder(run.id, is_resumed=True)
        return await self._drive(self.journal, recorder, flow, run, state=state, warnings=warnings)

    async def end_without_steps(self, run_id: str, status: str, error: Error, warnings: list[RunWarning]) -> Run:
        """Claim a run whose flow cannot be loaded or run, and end it without running any step. Raises `BusyError`."""
        state = await self._claim(run_id)
        if state is not None:
            with _reserving(self.journal, run_id):
                recorder = self._recorder(run_id, is_resumed=True)
                await recorder.end(status, error=error, warnings=warnings, state=state)
        return await self.read(run_id)

    async def read(self, run_id: str) -> Run:
        """Return a run as it stands, without its steps' data."""
        return await retry(self.journal.reader.run, run_id)

    def close(self) -> None:
        """Deliver the last events, end the threads, and close the journal. This may block."""
        self.observers.close()
        self.executor.close()
        self.journal.close()

    async def _choose_arms(self, flow: Flow, run_id: str) -> tuple[Flow, list[RunWarning]]:
        if self.refresh_failures and canaries.drawn_by(flow, run_id):
            await self.refresh_failures()
        try:
            return await retry(self._arm_chooser.choose, self.journal.storage, flow, run_id)
        except JournalError as error:
            raise CheckError(error.faults) from None

    async def _claim(
        self,
        run_id: str,
        *,
        moved_to: Flow | None = None,
        facts: Mapping[str, SkillFacts] | None = None,
        only_if_due: bool = False,
        copied: float = 0,
    ) -> RunState | None:
        journal = self.journal
        return await retry(
            ownership.claim,
            journal.storage,
            run_id,
            owner=journal.owner,
            is_owned=journal.is_owned,
            now=time.time(),
            moved_to=moved_to,
            facts=facts,
            only_if_due=only_if_due,
            copied=copied,
        )

    def _recorder(self, run_id: str, *, is_resumed: bool) -> RunRecorder:
        events = RunEvents(run_id, self.secrets, self.observers)
        summarises = self.journal.summarises
        return RunRecorder(self.journal.writer, run_id, events, is_resumed=is_resumed, summarises=summarises)

    async def _drive(
        self,
        journal: ProjectJournal,
        recorder: RunRecorder,
        flow: Flow,
        run: StoredRun,
        *,
        state: RunState,
        warnings: list[RunWarning],
        mocks: Mocks | None = None,
    ) -> Run:
        """Drive a run that this project has just created or claimed. Only a trial has `mocks`."""
        uses_cache = mocks is None and state.get("cache") != "off"
        files = journal.files_of(run.id, run.started)
        ports = Ports(
            run_id=run.id,
            started_at=timestamp(run.started),
            clock=LocalClock(),
            executor=self.executor,
            recorder=recorder,
            secrets=self.secrets,
            mock=mocks,
            is_moved="notes" in state,
            caller=run.caller or {},
            flow=flow.name,
            is_trial=mocks is not None,
            offer=retry_blocking(load_offer, journal.storage, run.id, state) if "rerun" in state else None,
            cache=LocalCache(journal.state_folder, recorder, self.secrets, files) if uses_cache else None,
            refreshes_cache=state.get("cache") == "refresh",
            files=files,
        )
        warnings = [*warnings, *flow.drift_warnings]
        read_run = partial(journal.reader.run, run.id, planned=flow.steps)
        with _ActiveRun(journal, recorder):
            self.secrets.watch_logging()
            recorder.events.run_started(run)
            try:
                loop = RunLoop(ports, recorder, state=state, warnings=warnings)
                await loop.run(flow.plan, run.inputs, lambda: journal.interruption)
            except BaseException as stop:
                # For a caller that wants to say which run was stopped. The journal may have been lost with the run.
                with suppress(JournalError, CheckError):
                    stop.run = retry_blocking(read_run)  # type: ignore[attr-defined]
                raise
        if flow.arms:
            await canaries.count_stopped_run(journal.storage, run.id, flow)
        return await retry(read_run)


class _ActiveRun:
    """Within its block, lists a run among the project's active ones, and polls for its cancel and its answers."""

    def __init__(self, journal: ProjectJournal, recorder: RunRecorder) -> None:
        self._journal = journal
        self._recorder = recorder
        self._loop = asyncio.get_running_loop()

    def __enter__(self) -> None:
        self._journal.active[self._recorder.run_id] = partial(self._loop.call_soon_threadsafe, self._poll)
        self._timer = self._loop.call_later(_POLL_INTERVAL, self._on_timer)

    def __exit__(self, *exception: object) -> None:
        self._timer.cancel()
        self._journal.active.pop(self._recorder.run_id, None)
        self._journal.writer.lost.pop(self._recorder.run_id, None)

    def _on_timer(self) -> None:
        self._timer = self._loop.call_later(_POLL_INTERVAL, self._on_timer)
        self._journal.state_folder.stay_alive()
        self._poll()

    def _poll(self) -> None:
        # A busy journal is polled again soon. Any other failure shows when the next step is recorded.
        with suppress(JournalError):
            self._recorder.poll()


async def _create(journal: ProjectJournal, new: NewRun) -> None:
    """Record a new run as this project's."""
    create = partial(
        ownership.create,
        journal.storage,
        new.run,
        new.flow,
        new.inputs_text,
        owner=journal.owner,
        state=new.state,
        offered=new.offered,
    )

    def create_alone() -> None:
        with journal.storage.transaction():
            create()

    if new.has_chosen_id:  # If the id is taken, that must not fail the commit of other runs.
        await retry(create_alone)
        return
    with _reserving(journal, new.run.id):  # Another task may make the commit, some time before this one wakes.
        await journal.writer.commit(create)


@contextmanager
def _reserving(journal: ProjectJournal, run_id: str) -> Iterator[None]:
    """Keep a run that nothing is driving from being taken for interrupted."""
    journal.reserved.add(run_id)
    try:
        yield
    finally:
        journal.reserved.discard(run_id)


def _restore_snapshots(flow: Flow) -> None:
    """Write the flow's packs to the store again, in case it was emptied."""
    for pack in {skill.pack for skill in flow.code}:
        pack.restore()


def _new_run(flow: Flow, inputs: Json, run_id: str | None = None, caller: Json | None = None) -> StoredRun:
    folder = os.getcwd()
    place = f"{flow.name} in {folder}"
    if not is_unicode(place):
        raise CheckError(Fault("encoding", f"cannot record a run of {place}: a name is not UTF-8", "Rename it."))
    return StoredRun(
        id=run_id or f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}",
        flow=flow.name,
        status="running",
        folder=folder,
        started=time.time(),
        program={},
        inputs=inputs,
        caller=caller or None,
    )
