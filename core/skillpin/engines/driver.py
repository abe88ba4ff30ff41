"""The scheduler of one run, as an engine hosts it.

Given the same replies and messages, it makes the same requests, so an engine can replay it. A change to the order of
its awaits can break the histories that engines have stored.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Container
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count
from typing import NamedTuple, cast

from skillpin.context import Paused
from skillpin.engines import bundles
from skillpin.engines.detached import DetachedAttempts
from skillpin.engines.driver_events import DriverEvents
from skillpin.engines.gate import AttemptGate, size_beside_inputs
from skillpin.engines.manifest import Manifest, plan_of
from skillpin.engines.messages import (
    AskedQuestion,
    AttemptReply,
    AttemptRequest,
    ChangesBundle,
    Command,
    DetachedAttempt,
    DetachedNews,
    Sleep,
    SpentBudget,
    StartBundle,
    StepBundle,
    WireRow,
)
from skillpin.engines.progress import RemoteProgress
from skillpin.engines.remote_cache import RemoteCache
from skillpin.execution import ownership
from skillpin.execution.alarms import seconds_until
from skillpin.execution.offer import Offer, load_offer
from skillpin.execution.ports import RULES, Frame, Ports, WorkerLostError
from skillpin.execution.questions import ExpiredError
from skillpin.execution.recorder import RunRecorder
from skillpin.execution.rejections import reason_of
from skillpin.execution.run_events import RunEvents
from skillpin.execution.run_loop import RunLoop
from skillpin.flows.arms import names_of, plan_with_arms
from skillpin.flows.plan import Plan, PlannedStep
from skillpin.journal.memory import InMemoryJournal
from skillpin.journal.reader import RunReader, StoredRun
from skillpin.journal.rows import RunRow, wake_time
from skillpin.journal.step_tree import timestamp
from skillpin.journal.writer import DirectWriter
from skillpin.masking.secrets import Secrets
from skillpin.records import Event, Json, StepError, StepRecord
from skillpin.state import RunState
from skillpin.values import from_json

_QUICK_OFFERS = 8  # So many workers may turn an attempt down before the driver waits between offers.
_MAX_OFFER_DELAY = 30  # Seconds.
_MAX_REPORTS = 200  # Of progress, which are kept for whoever follows the run.


@dataclass(frozen=True)
class _EngineClock:
    """The scheduler's `Clock`, made of the engine's replayable functions."""

    now: Callable[[], float]
    random: Callable[[], float]


class _DriverRecorder(RunRecorder):
    """The recorder of a driver. `detached` has the paths of the attempts that go on from an earlier one."""

    detached: Container[str] = ()

    def recall(self, path: str) -> StepRecord | None:
        """Return a step's record. That of a detached attempt is stored as running, but was not cut off."""
        record = super().recall(path)
        if record and path in self.detached:
            record.status = "pending"
        return record


class _Execution(NamedTuple):
    """What the driver has while the scheduler is running, and not while the run is paused."""

    run: StoredRun
    plan: Plan  # With both arms of each canary.
    recorder: RunRecorder
    state: RunState
    offer: Offer | None


class WorkflowDriver:
    """Drives one run for an engine, and has workers make its attempts.

    To continue a long run in a new driver, call `drain`, wait until `is_idle`, call `stop`, wait for `run` to return
    None, and start the next driver with `checkpoint()`.

    Args:
        bundle: What `Engine.start` was given, or an earlier driver's `checkpoint`.
        now: Returns the seconds since 1970, and the same in a replay.
        random: Returns a number from 0 up to 1, and the same in a replay.
        attempt: Has some worker call `Project.attempt` with the request. It returns the reply, or None if that worker
            was lost. If the request or the reply cannot be carried it raises `SkillError`, which fails the attempt.
        observe: What `Project.driver_observer` returns. It is given the run's events, except while `is_replaying`.
        is_replaying: Returns whether the engine is only replaying what a driver has done before.
    """

    def __init__(
        self,
        bundle: Json,
        now: Callable[[], float],
        random: Callable[[], float],
        attempt: Callable[[Json], Awaitable[Json | None]],
        *,
        observe: Callable[[Event], object] | None = None,
        is_replaying: Callable[[], bool] = lambda: False,
    ) -> None:
        start = cast(StartBundle, bundle)
        self._run_id: str = start["run"]["id"]
        self._summarises = start["summarises"]
        self._warnings = start.get("notes", [])
        self._moved = start.get("moved")
        self._reconfigured = start.get("reconfigured")
        self._rules = start.get("rules", 1)
        self._clock = _EngineClock(now, random)
        self._attempt = attempt
        self._name = f"{random():.12f}"  # Tells this driver's cursors from those of the run's earlier drivers.
        self._journal = InMemoryJournal()
        self._writer = DirectWriter(self._journal, Secrets())
        self._gate = AttemptGate(now)
        self._execution: _Execution | None = None
        self._task: asyncio.Task[None] | None = None
        self._woken = asyncio.Event()
        self._is_new = start["run"]["owner"] == bundles.DRIVER_OWNER
        self._detached = DetachedAttempts(start.get("detached", {}))
        self._reports: deque[Json] = deque(maxlen=_MAX_REPORTS)
        carried = start.get("events", ())
        self._outlet = DriverEvents(self._run_id, carried, observe=observe, is_replaying=is_replaying, now=now)
        self._events = RunEvents(self._run_id, self._writer.secrets, receive=self._outlet.receive, now=now)
        self._workers_steps = RemoteProgress(self._events)
        bundles.import_run(self._journal, self._run_id, start)

    async def run(self) -> Json | None:
        """Drive the run through its pauses, and return its last bundle. Return None after `stop`."""
        while not self._gate.is_draining:
            self._woken.clear()
            self._task = asyncio.create_task(self._execute())
            try:
                await self._task
            except asyncio.CancelledError:
                if not self._detached.is_stopped:  # It is this task that was cancelled: the engine drops the driver.
                    self._outlet.leave()
                    raise
            if self._status() not in ("paused", "interrupted"):
                self._detached.by_path.clear()
                return {**bundles.export_run(self._journal, self._run_id), "progress": list(self._reports)}
            await self._wait_until(self._woken, wake_time(self._row()))
        return None

    def signal(self, message: Json) -> None:
        """Take a message from `Engine.signal`, or from an attempt's `report`. `{"cancel": true}` cancels the run."""
        if "steps" in message:
            self._merge(cast(StepBundle, message))
            return
        if "ticket" in message:
            self._detached.receive(cast(DetachedNews, message))
            self._reports += message.get("progress", ())
            return
        command = cast(Command, message)
        if "answer" in command:
            answer = cast(ownership.GivenAnswer, command)
            ownership.record_answer(self._journal, self._run_id, answer, self._clock.now())
        if "cancel" in command:
            ownership.request_cancel(self._journal, self._run_id)
        if self._execution:
            self._execution.recorder.poll()
        else:
            self._moved = command.get("moved") or self._moved
            self._reconfigured = command.get("reconfigured") or self._reconfigured
            self._woken.set()

    def changes(self, cursor: str | None) -> Json:
        """Return the run as a bundle, without the steps that are unchanged since the bundle that had this `cursor`."""
        name, _, seen = (cursor or "").partition(" ")
        changed = self._writer.changed[int(seen) :] if name == self._name else None
        bundle: ChangesBundle = {
            **bundles.export_run(self._journal, self._run_id, changed),
            "cursor": f"{self._name} {len(self._writer.changed)}",
            "progress": list(self._reports),
        }
        return dict(bundle)

    def awaits(self, ticket: str) -> bool:
        """Return whether the run still wants the attempt that a worker has detached with this ticket."""
        return self._detached.awaits(ticket)

    def drain(self) -> None:
        """Begin no more attempts, so that the run can continue in another driver."""
        self._gate.is_draining = True

    @property
    def is_idle(self) -> bool:
        """Whether no attempt is under way, other than those that their workers have detached."""
        return self._gate.attempts == self._detached.waiting

    def stop(self) -> None:
        """Make `run` return None. Call it after `drain`, once the driver is idle."""
        self._detached.is_stopped = True
        self._outlet.leave()
        self._woken.set()
        if self._task:
            self._task.cancel()

    def checkpoint(self) -> Json:
        """Return the bundle with which another driver continues the run. Call it after `run` has returned None."""
        # The steps that are still running are flows and loops, none of which was cut off, and detached attempts.
        detached = self._detached.checkpoint()
        going_on = [row for path in detached if (row := self._journal.get_step(self._run_id, path))]
        self._journal.replace_step_status(self._run_id, ["running"], "paused")
        self._journal.put_steps(self._run_id, going_on)
        if self._status() == "interrupted":
            self._journal.update_run(self._run_id, status="running", ended=None)
        bundle: StartBundle = {
            **bundles.export_run(self._journal, self._run_id),
            "summarises": self._summarises,
            "notes": self._warnings,
            "moved": self._moved,
            "reconfigured": self._reconfigured,
            "rules": RULES,
            "detached": detached,
            "events": self._outlet.checkpoint(),
        }
        return dict(bundle)

    # The names of the first release.
    hear = signal
    shut = drain
    is_quiet = is_idle
    hand_over = checkpoint

    def _row(self) -> RunRow:
        run = self._journal.get_run(self._run_id)
        assert run
        return run

    def _status(self) -> str:
        return self._row().status

    async def _wait_until(self, event: asyncio.Event, time: float | None) -> None:
        """Wait for an event, or at most until that time. On an engine's event loop, this is the engine's own timer."""
        if time is None:
            await event.wait()
            return
        timer = asyncio.get_running_loop().call_later(seconds_until(time, self._clock.now()), event.set)
        try:
            await event.wait()
        finally:
            timer.cancel()

    async def _execute(self) -> None:
        """Run the scheduler until the run ends or pauses."""
        moved_to = Manifest(**self._moved) if self._moved else None
        reconfigured = self._reconfigured
        self._moved = self._reconfigured = None
        if reconfigured:
            self._warnings = [*self._warnings, *(new for new in reconfigured["warnings"] if new not in self._warnings)]
        state = ownership.claim(
            self._journal,
            self._run_id,
            owner=bundles.DRIVER_OWNER,
            is_owned=_has_other_owner,
            now=self._clock.now(),
            moved_to=moved_to,
            facts=reconfigured["facts"] if reconfigured else None,
            has_stopped=self._status() != "running",
        )
        assert state is not None
        run = RunReader(self._journal, _has_other_owner).require_stored(self._run_id)
        plan = plan_of(run.flow, run.program)
        self._events.run_started(run, is_new=self._is_new)
        self._is_new = False
        self._reports.clear()
        recorder = _DriverRecorder(
            self._writer, run.id, self._events, is_resumed=True, summarises=self._summarises, now=self._clock.now
        )
        recorder.detached = self._detached.by_path
        execution = _Execution(run, plan, recorder, state, load_offer(self._journal, run.id, state))
        cache = RemoteCache(partial(self._request, execution), self._attempt, self._gate)
        ports = Ports(
            run_id=run.id,
            started_at=timestamp(run.started),
            clock=self._clock,
            executor=self._gate,
            recorder=recorder,
            secrets=self._writer.secrets,
            is_moved="notes" in state,
            caller=run.caller or {},
            flow=run.flow,
            delegate=self._delegate,
            rules=self._rules,
            offer=execution.offer,
            cache=None if state.get("cache") == "off" else cache,
            refreshes_cache=state.get("cache") == "refresh",
        )
        inputs = {**plan.definition.inputs.defaults, **run.inputs}
        self._execution = execution
        if "canaries" in run.program:
            plan = plan_with_arms(plan, names_of(run.program["canaries"]))
        try:
            await RunLoop(ports, recorder, state=state, warnings=self._warnings).run(plan, inputs)
        finally:
            self._execution = None

    def _merge(self, bundle: StepBundle) -> None:
        """Take in the steps that a worker has recorded below an attempt."""
        if not bundle["steps"]:
            return
        bundles.import_steps(self._journal, self._run_id, bundle)
        rows = bundles.step_rows(bundle)
        self._writer.changed += [row.path for row in rows]
        self._workers_steps.emit_steps(rows)
        if self._execution:
            self._execution.recorder.reset_tokens()

    async def _delegate(self, planned: PlannedStep, record: StepRecord, frame: Frame) -> Json:
        """Have a worker make an attempt, and return its outputs. Raises `SkillError`, `Paused` or `WorkerLostError`."""
        execution = self._execution
        assert execution
        while True:
            reply = await self._offer(self._request(execution, planned, record, frame), record)
            self._merge(reply)
            self._reports += reply.get("progress", ())
            record.warnings += reply["warnings"]
            if reply["logs"]:
                record.set_state(logs=reply["logs"])
            if reply.get("no_cache"):
                record.set_state(no_cache=True)
            is_waiting = await _record_questions(execution.recorder, record, reply["asked"])
            if "outputs" in reply:
                return reply["outputs"]
            if "error" in reply:
                error = StepError(reply["error"])
                error.retry = reply["retry"]
                error.wait = reply["wait"]
                raise error
            sleeps = [Sleep(*row) for row in reply.get("sleeps", ())]
            if not is_waiting and reply["asked"]:
                continue  # The answers came while the worker was asking, so the attempt is made again at once.
            if any(sleep.is_short for sleep in sleeps):
                await self._sleep_in_place(planned, record, min(sleep.wakes for sleep in sleeps))
            elif is_waiting or sleeps:
                for sleep in sleeps:
                    execution.recorder.set_alarm(sleep.path, sleep.wakes)
                raise Paused

    async def _sleep_in_place(self, planned: PlannedStep, record: StepRecord, wakes: float) -> None:
        """Wait for a short sleep, or for an answer, without pausing the run. The attempt is then made again."""
        assert self._execution
        is_over = asyncio.Event()
        stop_listening = self._execution.recorder.listen(is_over.set)
        try:
            await self._wait_until(is_over, wakes)
        finally:
            stop_listening()
        record.set_state(paused=record.attempts)
        if planned.policy.at_most_once:
            record.set_state(starts=record.state_or_empty.get("starts", 0) + 1)

    async def _offer(self, request: AttemptRequest, record: StepRecord) -> AttemptReply:
        """Offer an attempt to one worker after another, until one has the code. Raises `WorkerLostError`."""
        size = len(record.inputs or b"") + (size_beside_inputs(request) if self._rules >= 2 else 0)
        with self._gate.counting(size):
            for offers in count(1):
                reply = await self._send(request, record.path)
                record.warnings[:] = [warning for warning in record.warnings if warning["code"] != "no-worker"]
                if not reply or "unable" not in reply or self._gate.is_draining:
                    break
                if offers >= _QUICK_OFFERS:
                    record.warn("no-worker", f"it waits, since no worker can run {record.uses}: {reply['unable']}")
                    self._writer.note(self._run_id, record)
                    await asyncio.sleep(min(2 ** (offers - _QUICK_OFFERS), _MAX_OFFER_DELAY))
        if not reply:
            raise WorkerLostError
        if "unable" in reply:  # It never began, so it waits for `stop`, and the next driver offers it afresh.
            await asyncio.Event().wait()
        return cast(AttemptReply, reply)

    async def _send(self, request: AttemptRequest, path: str) -> Json | None:
        """Return a worker's reply to a request, or to the one that an earlier driver has sent for this step."""
        if path not in self._detached.by_path:
            reply = await self._attempt({**request, "may_detach": True})
            if not reply or "detached" not in reply:
                return reply
            self._detached.by_path[path] = cast(DetachedAttempt, reply)
        return await self._detached.wait(path)

    def _request(self, execution: _Execution, planned: PlannedStep, record: StepRecord, frame: Frame) -> AttemptRequest:
        run = execution.run
        bound = planned.call.bound
        if "canaries" in run.program:  # The worker compiles both arms of those below the skill, so it needs both.
            bound = next(whole for whole in execution.plan.bound if whole.skill is bound.skill)
        below = f"{record.path}."
        lock = run.program["lock"]
        reachable = Plan(execution.plan.definition, {"": PlannedStep.alone(bound, {})}).bound
        pins = {skill.pin: lock["pins"][skill.pin]["digest"] for skill in reachable}
        digests = [digest for digest in (bound.skill.pack.digest, *pins.values()) if digest in lock["snapshots"]]
        questions = self._journal.list_questions(run.id)
        retry = planned.policy.retry
        budgets = [SpentBudget(*budget, execution.recorder.tokens(budget.prefix)) for budget in frame.budgets]
        recorded = bundles.export_steps_below(self._journal, run.id, below)
        request: AttemptRequest = {
            "format": recorded["format"],
            "steps": recorded["steps"],
            "blobs": recorded["blobs"],
            "run_id": run.id,
            "started_at": timestamp(run.started),
            "caller": run.caller,
            "flow": run.flow,
            "record": _record_for_worker(record),
            "timeout": planned.policy.timeout,
            "grace": retry.backoff if retry and retry.attempts > 1 else None,
            "depth": frame.depth,
            "budgets": [list(budget) for budget in budgets],
            "answers": {row.key: row.answer for row in questions if row.answer and row.key.startswith(below)},
            "expired": {
                row.key: [row.id, from_json(row.question)]
                for row in questions
                if row.answered and not row.answer and row.key.startswith(below)
            },
            "now": self._clock.now(),
            "pins": pins,
            "snapshots": {digest: {**lock["snapshots"][digest], "files": {}} for digest in digests},
            "libraries": {digest: each for digest, each in lock.get("libraries", {}).items() if digest in digests},
            "options": dict(planned.step.options),
        }
        reasons = {row.key: reason for row in questions if row.key.startswith(below) and (reason := reason_of(row))}
        if reasons:
            request["reasons"] = reasons
        if "canaries" in run.program:
            request["arms"] = names_of(run.program["canaries"])
        if bound.skill.is_flow:
            request["python"] = run.program["python"]
        if "notes" in execution.state:
            request["is_moved"] = True
        if "cache" in execution.state:
            request["cache_mode"] = execution.state["cache"]
        if execution.offer and (bound.requires or bound.is_durable):
            request["offer"], request["moved"] = execution.offer.part_below(record.path)
            request["blobs"] |= bundles.export_blobs(self._journal, run.id, request["offer"]["blobs"])
        return request


Conductor = WorkflowDriver
"""Another name for `WorkflowDriver`."""


def _has_other_owner(run: RunRow) -> bool:
    """Return False: the engine sees to it that a run has one driver at a time."""
    return False


def _record_for_worker(record: StepRecord) -> Json:
    """Return a step's record without what a worker has no use for, which may be large."""
    fields = asdict(record)
    del fields["inputs"], fields["warnings"]
    fields["state"] = {key: value for key, value in record.state_or_empty.items() if key not in ("previous", "kept")}
    return fields


async def _record_questions(recorder: RunRecorder, record: StepRecord, asked: list[WireRow]) -> bool:
    """Record the questions that an attempt has asked, and return whether it must wait for an answer."""
    is_waiting = has_expired = False
    for row in asked:
        question = AskedQuestion(*row)
        asker = StepRecord(question.path, record.uses, record.digest, started=0)
        try:
            await recorder.ask(question.key, asker, question.question)
        except Paused:
            is_waiting = True
        except ExpiredError:  # The next request tells the attempt.
            has_expired = True
    return is_waiting and not has_expired
