"""Hands runs to an engine, and keeps a copy of each in the project's journal, from which everything else reads."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace

from pydantic_core import from_json

from skillpin.disk.state_folder import StateFolder
from skillpin.engines.bundles import Ledger, pack_run, unpack
from skillpin.engines.engine import Engine
from skillpin.engines.manifest import Manifest
from skillpin.execution import ownership
from skillpin.execution.ports import RULES
from skillpin.execution.recorder import RunRecorder
from skillpin.execution.runner import Runner
from skillpin.flows.flow import Flow
from skillpin.journal.journal import ENGINE
from skillpin.journal.reader import StoredRun
from skillpin.records import Event, Json, Run, StepRecord

_FRESH = 2  # Seconds for which a list of runs is good.
_SILENCE = 5
_AT_ONCE = 16
_LOG = logging.getLogger("skillpin.engine")


class EngineRunner(Runner):
    def __init__(
        self, home: StateFolder, durability: str, observers: Sequence[Callable[[Event], object]], engine: Engine
    ) -> None:
        super().__init__(home, durability, observers)
        self._engine = engine
        self._listed = (0.0, 0)

    async def begin(
        self, flow: Flow, run: StoredRun, inputs: bytes, notes: list[Json], is_chosen: bool, detach: bool
    ) -> Run:
        with closing(Ledger(self.secrets, time.time)) as ledger:
            run = replace(run, folder="")  # Its paths count from the folder of whichever worker has the step.
            await ownership.create(ledger, run, Manifest.of(flow), inputs, False)
            bundle = pack_run(ledger, run.id)
        if not await self._engine.start(
            run.id, {**bundle, "summarises": self.journal.summarises, "notes": notes, "rules": RULES}, True
        ):
            raise ownership.BusyError(run.id)
        unpack(self.journal, run.id, bundle, owner=ENGINE)
        return await self.attend(run, detach)

    async def order(self, run: StoredRun, message: Json, moved: Flow | None = None, detach: bool = False) -> Run:
        """Give a message to the run's conductor, first starting one from the copy if it has none."""
        message = {**message, "moved": asdict(Manifest.of(moved))} if moved else message
        while not await self._engine.tell(run.id, message):
            await self.refresh(run.id)  # It may have ended this moment.
            bundle = {
                **pack_run(self.journal, run.id),
                "summarises": self.journal.summarises,
                "moved": message.get("moved"),
                "rules": RULES,
            }
            if bundle["run"]["status"] in ("succeeded", "cancelled"):
                break
            bundle["run"] |= {"owner": None, "is_cancelled": int("cancel" in message)}
            if await self._engine.start(run.id, bundle, False) and "answer" not in message:
                break
        return await self.attend(run, detach)

    async def attend(self, run: StoredRun, detach: bool) -> Run:
        """Until the run pauses or ends. If this is cancelled, the run goes on."""
        journal, cursor, heard = RunRecorder(self.journal, self.observers, run.id), None, time.monotonic()
        journal.tell_start(run)
        told: set[str] = set()
        begun: set[str] = set()
        try:
            while not detach:
                bundle = await self._copy(run.id, cursor, True)
                now = self.history.run(run.id, whole=False)
                if not bundle:
                    if time.monotonic() > heard + _SILENCE:
                        _warn(told, f"Run {run.id} waits, since no worker answers. Start one with `skillpin worker`.")
                    continue
                cursor, heard = bundle.get("cursor"), time.monotonic()
                journal.retell([row[0] for row in bundle["steps"] if _is_new(told, repr(row[:2] + row[4:7]))], begun)
                _tell_of_waits(journal, now, bundle, told)
                if now.status != "running":
                    journal.tell("run", None, {"status": now.status, "error": now.error})
                    return now
        except asyncio.CancelledError as stop:
            stop.run = self.history.run(run.id, whole=False)  # type: ignore[attr-defined]
            raise
        return self.history.run(run.id, whole=False)

    async def refresh(self, run_id: str) -> None:
        stored = self.history.stored(run_id)
        if not stored or ("outline" in stored.program and stored.status not in ("succeeded", "cancelled")):
            await self._copy(run_id, None, False)

    async def refresh_latest(self, limit: int) -> None:
        if time.monotonic() < self._listed[0] + _FRESH and limit <= self._listed[1]:
            return
        stale = []
        for run_id, ended in reversed(await self._engine.recent(limit)):
            with self.journal.open() as database:
                row = database.execute("SELECT ended FROM runs WHERE id = ?", (run_id,)).fetchone()
            if not (ended and row and row[0] and row[0] > ended - _FRESH):
                stale.append(run_id)
        for start in range(0, len(stale), _AT_ONCE):
            batch = stale[start : start + _AT_ONCE]
            for run_id, found in zip(
                batch, await asyncio.gather(*(self._engine.read(each, None, False) for each in batch)), strict=True
            ):
                self._keep(run_id, *found)
        self._listed = time.monotonic(), limit

    async def _copy(self, run_id: str, cursor: str | None, wait: bool) -> Json | None:
        return self._keep(run_id, *await self._engine.read(run_id, cursor, wait))

    def _keep(self, run_id: str, standing: str, bundle: Json | None) -> Json | None:
        """The bundle, if it is news."""
        stored = self.history.stored(run_id)
        if stored and "outline" not in stored.program:  # A run of this machine's own, by the same id.
            return None
        if standing == "unknown" and stored:  # The engine has dropped it, so the copy is all there is.
            bundle = pack_run(self.journal, run_id, ())
        if not bundle or (standing == "silent" and stored):
            return None
        is_lost = standing in ("closed", "unknown") and bundle["run"]["status"] in ("running", "paused")
        unpack(self.journal, run_id, bundle, owner=ENGINE, **({"status": "interrupted"} if is_lost else {}))
        return bundle


def _tell_of_waits(journal: RunRecorder, run: Run, bundle: Json, told: set[str]) -> None:
    for question in run.questions:
        if _is_new(told, question["id"]):
            journal.tell("question", StepRecord(question["step"], run.flow, "", 0), question)
    for path, *_, warnings, _state, _inputs, _outputs in bundle["steps"]:
        for warning in from_json(warnings) if warnings and "no-worker" in warnings else ():
            _warn(told, f'Step "{path.partition("[")[0]}": {warning["message"]}')


def _is_new(told: set[str], news: str) -> bool:
    is_new = news not in told
    told.add(news)
    return is_new


def _warn(told: set[str], text: str) -> None:
    if _is_new(told, text):
        _LOG.warning("%s", text)
