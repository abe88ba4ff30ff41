"""Hands runs to an engine, and keeps a copy of each in the project's journal, from which everything else reads."""

import asyncio
import sys
import time
from dataclasses import replace
from typing import cast

from skillpin.engines import bundles
from skillpin.engines.engine import Engine
from skillpin.engines.manifest import Manifest
from skillpin.engines.messages import ChangesBundle, Command, RunBundle, StartBundle
from skillpin.engines.progress import RemoteProgress
from skillpin.errors import CheckError
from skillpin.execution import canaries, ownership
from skillpin.execution.ports import RULES
from skillpin.execution.run_events import RunEvents
from skillpin.execution.runner import NewRun, Runner
from skillpin.faults import Fault
from skillpin.flows.flow import Flow
from skillpin.journal.memory import InMemoryJournal
from skillpin.journal.reader import StoredRun
from skillpin.journal.rows import ENGINE_OWNER
from skillpin.journal.waiting import retry, retry_blocking
from skillpin.records import Json, Run

_LIST_LIFETIME = 2  # Seconds for which a list of runs is good.
_CLOSE_LAG = 2  # Seconds by which a driver may end later than its run.
_LIST_LAG = 60  # Seconds by which the end of a driver may show late in a list.
_SILENCE_TIMEOUT = 5  # Seconds without a word from a worker, after which the user is warned.
_MAX_PARALLEL_READS = 16
_ENDED_PAGES = (50, 1000)  # How many runs are listed to find those that have ended: at first, and at most.


class EngineClient:
    """Starts, signals and follows the runs of one project on its engine."""

    def __init__(self, engine: Engine, runner: Runner) -> None:
        self._engine = engine
        self._runner = runner
        runner.refresh_failures = self.refresh_ended
        self._journal = runner.journal.storage
        self._reader = runner.journal.reader
        self._listed_at = 0.0
        self._listed_limit = 0
        self._ended_seen = 0.0  # When the last of the runs ended that `refresh_ended` has copied.

    async def start(self, new: NewRun, *, detach: bool) -> Run:
        """Hand a new run to the engine and, unless `detach`, follow it. Raises `BusyError` if its id is taken."""
        run = replace(new.run, folder="")  # Its paths count from the folder of whichever worker has the step.
        draft = InMemoryJournal()
        manifest, owner = Manifest.of(new.flow), bundles.DRIVER_OWNER
        ownership.create(draft, run, manifest, new.inputs_text, owner=owner, state=new.state, offered=new.offered)
        bundle: StartBundle = {
            **bundles.export_run(draft, run.id),
            "summarises": self._runner.journal.summarises,
            "notes": new.warnings,
            "moved": None,
            "reconfigured": None,
            "rules": RULES,
            "detached": {},
            "events": [],
        }
        if not await self._engine.start(run.id, dict(bundle), True):
            raise ownership.BusyError(run.id)
        await retry(bundles.import_run, self._journal, run.id, bundle, owner=ENGINE_OWNER)
        return await self._follow(run, detach=detach)

    async def signal(
        self, run: StoredRun, command: Command, *, moved_to: Flow | None = None, detach: bool = False
    ) -> Run:
        """Send a command to the run's driver and, unless `detach`, follow the run.

        If the run has no driver, one is first started from the copy.
        """
        if moved_to:
            command = {**command, "moved": Manifest.of(moved_to).to_json()}
        while not await self._engine.signal(run.id, dict(command)):
            await self._copy_last_state(run.id)
            copy = await retry(bundles.export_run, self._journal, run.id)
            bundle: StartBundle = {
                **copy,
                "summarises": self._runner.journal.summarises,
                "notes": [],
                "moved": command.get("moved"),
                "reconfigured": command.get("reconfigured"),
                "rules": RULES,
                "detached": {},
                "events": [],
            }
            if bundle["run"]["status"] in ownership.FINAL_STATUSES:
                break
            if "answer" in command and bundle["run"]["status"] == "failed":  # Its question may just have expired.
                break
            bundle["run"] |= {"owner": None, "is_cancelled": int("cancel" in command)}
            is_started = await self._engine.start(run.id, dict(bundle), False)
            if is_started and "answer" not in command:  # The bundle carries any other command.
                break
        if "answer" in command:
            await self._confirm_answer(run.id, command)
        return await self._follow(run, detach=detach)

    async def follow(self, run: StoredRun) -> Run:
        """Give a run's events to the follower until it pauses or ends. Observers have them from elsewhere."""
        events = RunEvents(run.id, self._runner.secrets, receive=self._runner.observers.follower.get())
        events.run_started(run)
        return await self._emit_until_stopped(run, events)

    async def refresh(self, run_id: str) -> None:
        """Bring the copy of a run up to date, unless the run is a local one or has ended for good."""
        stored = await retry(self._reader.stored, run_id)
        if not stored or (stored.is_on_engine and stored.status not in ownership.FINAL_STATUSES):
            await self._copy(run_id)

    async def refresh_latest(self, limit: int) -> None:
        """Bring the copies of the latest runs up to date."""
        if time.monotonic() < self._listed_at + _LIST_LIFETIME and limit <= self._listed_limit:
            return
        listed = dict(await self._engine.recent(limit))
        if sum(ended is None for ended in listed.values()) < limit:  # So a run that is not listed has no driver.
            unfinished = await retry(self._unfinished_copies)
            listed |= {run_id: None for run_id in unfinished if run_id not in listed}
        await self._refresh_listed(list(listed.items()))
        self._listed_at = time.monotonic()
        self._listed_limit = limit

    async def refresh_ended(self) -> None:
        """Copy the latest runs that have ended, whoever started them, so that their canaries' failures are counted."""
        for limit in _ENDED_PAGES:
            listed = await self._engine.recent(limit)
            ended = {run_id: at for run_id, at in listed if at}
            if len(listed) < limit or any(at < self._ended_seen - _CLOSE_LAG for at in ended.values()):
                break
        await self._refresh_listed([(run_id, at) for run_id, at in ended.items() if at > self._ended_seen - _LIST_LAG])
        self._ended_seen = max([self._ended_seen, *ended.values()])

    async def forgotten(self, owners: set[str]) -> set[str]:
        """Return those owners of stored values that the engine no longer keeps."""
        return {owner for owner in owners if not await self._engine.keeps(owner)}

    def _unfinished_copies(self) -> list[str]:
        """Return the ids of the runs that were running or paused on the engine, when they were last copied."""
        runs = [run for status in ("running", "paused") for run in self._reader.runs(sys.maxsize, status=status)]
        return [run.id for run in runs if (row := self._journal.get_run(run.id)) and row.owner == ENGINE_OWNER]

    async def _confirm_answer(self, run_id: str, command: Command) -> None:
        """Raise `CheckError` if the driver has not taken an answer, because another machine's came first."""
        if not await self._copy(run_id):  # No worker answers, so it is not yet decided.
            return
        given = command["question"], command["by"]
        answers = (await self._runner.read(run_id)).answers
        if not any((each["id"], each["by"]) == given and each["answer"] == command["answer"] for each in answers):
            message = "the question has just been answered or withdrawn"
            raise CheckError(Fault("unknown-question", message, f"See `skillpin runs {run_id}`."))

    async def _copy_last_state(self, run_id: str) -> None:
        """Copy a run that has no driver. Raises `CheckError` if that fails: a stale copy would repeat steps."""
        standing, bundle = await self._engine.read(run_id, None, False)
        await retry(self._store, run_id, standing, bundle)
        if standing == "silent" and bundle and "terminated" in bundle:
            message = f"run {run_id} was terminated, and only a worker can read which of its steps had finished"
            raise CheckError(Fault("engine-down", message, "Start one with `skillpin worker`, and try again."))

    async def _refresh_listed(self, listed: list[tuple[str, float | None]]) -> None:
        """Bring the copies of these runs up to date. They are given as by `Engine.recent`."""
        stale = []
        for run_id, driver_ended in reversed(listed):
            copy = await retry(self._journal.get_run, run_id)
            is_current = driver_ended and copy and copy.ended and copy.ended > driver_ended - _CLOSE_LAG
            if not is_current:
                stale.append(run_id)
        for start in range(0, len(stale), _MAX_PARALLEL_READS):
            run_ids = stale[start : start + _MAX_PARALLEL_READS]
            replies = await asyncio.gather(*(self._engine.read(run_id, None, False) for run_id in run_ids))
            for run_id, (standing, bundle) in zip(run_ids, replies, strict=True):  # In order, the oldest first.
                await retry(self._store, run_id, standing, bundle)

    async def _follow(self, run: StoredRun, *, detach: bool) -> Run:
        """Emit a run's events until it pauses or ends. If this is cancelled, the run goes on."""
        are_copies = self._engine.reports_on_workers
        events = RunEvents(run.id, self._runner.secrets, self._runner.observers, are_copies=are_copies)
        events.run_started(run)
        if detach:
            return await self._runner.read(run.id)
        return await self._emit_until_stopped(run, events)

    async def _emit_until_stopped(self, run: StoredRun, events: RunEvents) -> Run:
        try:
            current = await self._wait_until_stopped(run.id, RemoteProgress(events))
        except asyncio.CancelledError as stop:
            # For a caller that wants to say which run it no longer follows.
            stop.run = retry_blocking(self._reader.run, run.id)  # type: ignore[attr-defined]
            raise
        events.run_stopped(current.status, current.error)
        return current

    async def _wait_until_stopped(self, run_id: str, progress: RemoteProgress) -> Run:
        cursor = None
        last_reply = time.monotonic()
        while True:
            bundle = await self._copy(run_id, cursor, wait=True)
            if not bundle:
                if time.monotonic() > last_reply + _SILENCE_TIMEOUT:
                    progress.warn(f"Run {run_id} waits, since no worker answers. Start one with `skillpin worker`.")
                continue
            cursor = cast(ChangesBundle, bundle).get("cursor")  # A driver's result has none.
            last_reply = time.monotonic()
            current = await self._runner.read(run_id)
            progress.update(current, bundles.step_rows(bundle), bundle.get("progress", ()))
            if current.status != "running":
                return current

    async def _copy(self, run_id: str, cursor: str | None = None, *, wait: bool = False) -> RunBundle | None:
        standing, bundle = await self._engine.read(run_id, cursor, wait)
        return await retry(self._store, run_id, standing, bundle)

    def _store(self, run_id: str, standing: str, reply: Json | None) -> RunBundle | None:
        """Write what `Engine.read` gave to the journal, and return the bundle. Return None if it says nothing new."""
        stored = self._reader.stored(run_id)
        if stored and not stored.is_on_engine:  # A run of this machine's own, with the same id.
            return None
        termination = reply.get("terminated") if reply else None
        if stored and standing == "silent" and not termination:
            return None
        if stored and standing in ("unknown", "silent"):  # The copy says more than the engine does.
            bundle = bundles.export_run(self._journal, run_id, changed=())
        elif reply:
            bundle = cast(RunBundle, reply)
        else:
            return None
        if termination and bundle["run"]["status"] not in ownership.FINAL_STATUSES:
            bundle = bundles.as_terminated(bundle, termination)
        status = bundle["run"]["status"]
        if standing in ("closed", "unknown") and status in ("running", "paused"):
            status = "interrupted"  # It has lost its driver.
        bundles.import_run(self._journal, run_id, bundle, owner=ENGINE_OWNER, status=status)
        if status != "running":
            self._count_canary_failures(stored if stored and not bundle["programs"] else self._reader.stored(run_id))
        return bundle

    def _count_canary_failures(self, run: StoredRun | None) -> None:
        if run and run.program.get("canaries"):
            canaries.count_failures(self._journal, run.id, run.flow, run.program["canaries"])
