"""Makes one attempt for a driver, on exactly the code that the driver names."""

import asyncio
import json
import threading
import time
from collections import deque
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from skillpin.context import Paused
from skillpin.engines import bundles
from skillpin.engines.engine import OnProgress, SendToDriver
from skillpin.engines.messages import (
    AskedQuestion,
    AttemptReply,
    AttemptRequest,
    CacheReply,
    Sleep,
    SpentBudget,
    StepBundle,
    UnableReply,
)
from skillpin.errors import CheckError, SkillError
from skillpin.execution.attempts import STILL_RUNNING, StepExecution
from skillpin.execution.caching import LocalCache
from skillpin.execution.context_backend import ContextBackend
from skillpin.execution.contract import validate_outputs
from skillpin.execution.executor import LocalClock
from skillpin.execution.observers import Observers
from skillpin.execution.offer import Offer
from skillpin.execution.ports import Budget, Frame, Ports
from skillpin.execution.questions import ExpiredError
from skillpin.execution.rejections import Rejection
from skillpin.execution.run_events import RunEvents
from skillpin.execution.runner import Runner
from skillpin.execution.scheduler import Scheduler
from skillpin.execution.step_recorder import StepRecorder
from skillpin.faults import Fault, has_errors
from skillpin.file_store.layout import Holder
from skillpin.file_store.run_files import RunFiles
from skillpin.flows.arms import skill_with_arms
from skillpin.flows.compiler import Compiler
from skillpin.flows.plan import BoundSkill, PlannedStep
from skillpin.journal.memory import InMemoryJournal
from skillpin.journal.writer import DirectWriter
from skillpin.masking.secrets import Secrets
from skillpin.packs.controls import Policy
from skillpin.packs.flow_files import FlowFiles
from skillpin.packs.installed import installed
from skillpin.packs.lock import Lock, LockedLibraries, LockedPin, LockedSnapshot
from skillpin.packs.pack import FLOW_PACK, Pack
from skillpin.pins import Pin
from skillpin.records import Event, Json, StepRecord, error_record
from skillpin.state import QuestionText
from skillpin.values import from_json
from skillpin.versions.syncing import obtain
from skillpin.workspace.leases import Lease
from skillpin.workspace.python_flows import function_of
from skillpin.workspace.workspace import Workspace

_MAX_REPORTS = 20  # Of an attempt's progress, only the latest are passed on.
_MAX_REPORT_LENGTH = 500  # Characters of a message.
_REBIND_DELAY = 20  # Seconds before code that could not be had is looked for again.
_POLL_INTERVAL = 0.02


class _LatestProgress:
    """Gives an attempt's progress to the worker's observers, and keeps the latest for whoever follows the run."""

    def __init__(self, observers: Observers, on_progress: OnProgress | None) -> None:
        self._observers = observers
        self._on_progress = on_progress
        self._reports: deque[Json] = deque(maxlen=_MAX_REPORTS)
        self._lock = threading.Lock()

    def receive(self, event: Event) -> None:
        """Take an event of the attempt, on any thread. All but progress reach the driver as steps."""
        if event.type != "progress":
            return
        if self._observers.is_worker:
            self._observers.emit(event)
        total = event.data["total"]
        data = {
            "done": _number(event.data["done"]),
            "total": None if total is None else _number(total),
            "message": str(event.data["message"])[:_MAX_REPORT_LENGTH],
        }
        with self._lock:
            self._reports.append({"time": event.time, "step": event.step, "pin": event.pin, "data": data})
            if self._on_progress:
                self._on_progress(list(self._reports))

    def latest(self) -> list[Json]:
        """Return the reports that are kept."""
        with self._lock:
            return list(self._reports)


def _number(value: float) -> float:
    """Return a number that JSON can hold. A skill may have given a `Decimal`, or one of numpy's."""
    return value if type(value) is int else float(value)


class _RelayRecorder(StepRecorder):
    """Sends the steps below an attempt to the driver as they end, and collects its questions and its sleeps."""

    def __init__(
        self, request: AttemptRequest, secrets: Secrets, send: SendToDriver, progress: _LatestProgress | None = None
    ) -> None:
        run_id = request["run_id"]
        self._direct_writer = DirectWriter(InMemoryJournal(), secrets)
        events = RunEvents(run_id, secrets, receive=progress.receive if progress else None)
        super().__init__(self._direct_writer, run_id, events, is_resumed=True)
        self.asked: list[AskedQuestion] = []
        self.sleeps: dict[str, Sleep] = {}
        self._answers = request["answers"]
        self._reasons = request.get("reasons", {})
        self._expired = request.get("expired", {})
        self._driver_time = request.get("now")
        self._below = f"{request['record']['path']}."
        self._send = send
        self._sending = asyncio.Lock()
        bundles.import_steps(self._journal, run_id, request)
        budgets = [SpentBudget(*row) for row in request["budgets"]]
        self.reset_tokens({budget.prefix: budget.spent for budget in budgets})

    def take_changes(self) -> StepBundle:
        """Return the steps below the attempt that have changed since the last call."""
        paths = [path for path in self._direct_writer.changed if path.startswith(self._below)]
        self._direct_writer.changed.clear()
        return bundles.export_steps(self._journal, self.run_id, paths)

    async def save(self, record: StepRecord) -> None:
        """Record a step, and return once the driver has it.

        One report goes at a time. If it were overtaken, it would mark a finished step as running, and so repeat it.
        """
        await super().save(record)
        async with self._sending:
            paths = list(self._direct_writer.changed)
            if not paths:  # They went with the report before.
                return
            try:
                await self._send(dict(self.take_changes()))
            except BaseException:  # It may not have arrived, so the next report or the reply has them too.
                self._direct_writer.changed += paths
                raise

    def has_asked_below(self, path: str) -> bool:
        """Return whether a question below this path is answered or expired. An open one has paused the step."""
        return any(key.startswith(f"{path}.") for key in (*self._answers, *self._expired))

    async def ask(self, key: str, record: StepRecord, question: QuestionText) -> Any:
        """Return the answer that came with the request. If there is none, keep the question and raise `Paused`."""
        if key in self._reasons:
            return Rejection(self._reasons[key])
        if key in self._answers:
            return from_json(self._answers[key])
        if key in self._expired:
            raise ExpiredError(*self._expired[key])
        self.asked.append(AskedQuestion(key, record.path, self._writer.secrets.mask(question)))
        self.note_wait(record.path)
        raise Paused

    async def sleep(self, path: str, wakes: float, *, is_short: bool) -> None:
        """Return if the time has come, by either clock. Otherwise keep the sleep for the driver, and raise `Paused`."""
        if self._driver_time is None:
            await asyncio.sleep(wakes - time.time())
        elif wakes > max(self._driver_time, time.time()):
            self.sleeps[path] = Sleep(path, wakes, is_short)
            self.note_wait(path, 0 if is_short else wakes)  # A short sleep must come to the driver as such each time.
            raise Paused
        self.drop_sleep(path)

    def drop_sleep(self, path: str) -> None:
        """Keep a sleep from the driver."""
        self.sleeps.pop(path, None)


async def attempt(
    lease: Lease, runner: Runner, request: AttemptRequest, send: SendToDriver, on_progress: OnProgress | None = None
) -> AttemptReply | CacheReply | UnableReply:
    """Make the attempt that a driver asks for, and return the reply."""
    try:
        bundles.require_known_format(request["run_id"], request)  # A newer worker may then take the attempt.
        record = StepRecord(**request["record"])
        bound = await _bind_cached(lease, record, request)
    except CheckError as error:
        first = runner.secrets.mask_faults(fault for fault in error.faults if fault.severity == "error")[0]
        return {"unable": f"{first.message}. {first.hint}".strip()}
    if "arms" in request:
        bound = skill_with_arms(bound, request["arms"])
    record.inputs = to_json(record.given)
    runner.secrets.watch_logging()
    if "cache" in request:
        return await _use_cache(runner, request, send, bound=bound, record=record)
    progress = _LatestProgress(runner.observers, on_progress)
    reply = await _RemoteAttempt(runner, request, send, bound=bound, record=record, progress=progress).run()
    if reports := progress.latest():
        reply["progress"] = reports
    return reply


async def _use_cache(
    runner: Runner, request: AttemptRequest, send: SendToDriver, *, bound: BoundSkill, record: StepRecord
) -> CacheReply:
    """Find or keep a step's result for its driver, in this worker's cache."""
    wanted = request["cache"]
    recorder = _RelayRecorder(request, runner.secrets, send)
    cache = LocalCache(runner.journal.state_folder, recorder, runner.secrets, _files_of(request, runner))
    planned = PlannedStep.alone(bound, {}, Policy(cache=wanted["lifetime"]))
    planned = replace(planned, step=replace(planned.step, options=request.get("options", {})))
    frame = Frame("", 1, depth=request["depth"], warnings=[])
    if wanted["action"] == "find":
        return {"cache": await cache.find(planned, record, frame)}
    await cache.keep(planned, record, frame, wanted.get("key"))
    return {"cache": {}}


def _files_of(request: AttemptRequest, runner: Runner) -> RunFiles:
    return RunFiles(runner.journal.files, Holder.of_run(request["run_id"], request["started_at"]))


def _offer_in(request: AttemptRequest) -> Offer | None:
    if "offer" not in request:
        return None
    return Offer(request["offer"], lambda blob_hash: request["blobs"][blob_hash].encode(), request.get("moved"))


class _RemoteAttempt:
    """One attempt on a worker. Retries, checks and the fallback are the driver's affair."""

    def __init__(
        self,
        runner: Runner,
        request: AttemptRequest,
        send: SendToDriver,
        *,
        bound: BoundSkill,
        record: StepRecord,
        progress: _LatestProgress,
    ) -> None:
        self._secrets = runner.secrets
        self._executor = runner.executor
        self._grace = request["grace"]
        self._options = request.get("options", {})
        self._bound = bound
        self._record = record
        self._recorder = _RelayRecorder(request, runner.secrets, send, progress)
        files = _files_of(request, runner)
        cache = LocalCache(runner.journal.state_folder, self._recorder, runner.secrets, files)
        ports = Ports(
            run_id=request["run_id"],
            started_at=request["started_at"],
            clock=LocalClock(),
            executor=runner.executor,
            recorder=self._recorder,
            secrets=runner.secrets,
            caller=request["caller"] or {},
            flow=request["flow"],
            is_moved=request.get("is_moved", False),
            offer=_offer_in(request),
            cache=None if request.get("cache_mode") == "off" else cache,
            refreshes_cache=request.get("cache_mode") == "refresh",
            files=files,
        )
        self._steps = Scheduler(ports).steps
        spent_budgets = [SpentBudget(*row) for row in request["budgets"]]
        budgets = tuple(Budget(budget.prefix, budget.tokens, budget.owner) for budget in spent_budgets)
        self._frame = Frame("", 1, depth=request["depth"], warnings=[], budgets=budgets)
        planned = PlannedStep.alone(bound, {}, Policy(timeout=request["timeout"]))
        self._execution = StepExecution(self._steps, planned, {}, record, self._frame)

    async def run(self) -> AttemptReply:
        """Make the attempt, and return the reply."""
        try:
            outputs = await self._perform()
        except Paused:
            return {**self._reply(), "sleeps": [list(sleep) for sleep in self._recorder.sleeps.values()]}
        except SkillError as error:
            return await self._failure_reply(error)
        if self._record.state_or_empty.get("no_cache"):
            return {**self._reply(), "outputs": outputs, "no_cache": True}
        return {**self._reply(), "outputs": outputs}

    async def _perform(self) -> Json:
        for fault in dict.fromkeys(bound.drift for bound in self._bound.reachable if bound.drift):
            self._record.warn(fault.code, fault.message)
        async with self._executor.guard(self._bound) or nullcontext():
            backend = ContextBackend(self._steps, self._bound, self._record, self._frame)
            backend.step_options = self._options
            result = await self._execution.perform(backend, self._record.given)
            return validate_outputs(self._bound, result, self._secrets)[0]

    async def _failure_reply(self, error: SkillError) -> AttemptReply:
        """Allow a retry only if this attempt has really ended. The next may be made elsewhere, and must not overlap."""
        deadline = time.monotonic() + (self._grace or 0)
        is_running = self._executor.is_abandoned(self._execution.key())
        while is_running and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_INTERVAL)
            is_running = self._executor.is_abandoned(self._execution.key())
        recorded = error_record(error, self._record.path, self._secrets)
        if is_running and self._grace is not None:
            recorded["message"] += STILL_RUNNING
        return {**self._reply(), "error": recorded, "retry": bool(error.retry) and not is_running, "wait": error.wait}

    def _reply(self) -> AttemptReply:
        mask = self._secrets.mask
        changes = self._recorder.take_changes()
        return {
            "format": changes["format"],
            "steps": changes["steps"],
            "blobs": changes["blobs"],
            "asked": mask([list(question) for question in self._recorder.asked]),
            "warnings": mask(self._record.warnings),
            "logs": mask(self._record.state_or_empty.get("logs")),
        }


async def _bind_cached(lease: Lease, record: StepRecord, request: AttemptRequest) -> BoundSkill:
    """Return the skill that the request names. Attempts of the same skill share one binding, made in a thread."""
    libraries = request.get("libraries", {})
    in_use = installed().in_use if libraries else {}
    versions = {name: in_use.get(name) for locked in libraries.values() for name in locked["versions"]}
    key = json.dumps([record.uses, record.digest, request["pins"], request["snapshots"], libraries, versions])
    if key not in lease.bound or _has_expired(*lease.bound[key]):
        task = asyncio.create_task(asyncio.to_thread(_bind, lease.workspace, record, request))
        lease.bound[key] = time.monotonic(), task
    _, binding = lease.bound[key]
    try:
        return await asyncio.shield(binding)
    except CheckError as error:
        raise CheckError(error.faults) from None  # Not the same one, whose traceback would grow with each use.


def _has_expired(started: float, binding: asyncio.Future[BoundSkill]) -> bool:
    has_failed = binding.done() and binding.exception() is not None
    return has_failed and time.monotonic() > started + _REBIND_DELAY


def _bind(workspace: Workspace, record: StepRecord, request: AttemptRequest) -> BoundSkill:
    """Get the snapshots that the request names, and load its skill from them. Raises `CheckError`."""
    snapshots = {digest: LockedSnapshot(digest, **entry) for digest, entry in request["snapshots"].items()}
    pins = {}
    for text, digest in request["pins"].items():
        pin = Pin.parse(text)
        if pin and digest:
            pins[pin] = LockedPin(digest, {})
    libraries = {digest: LockedLibraries(**entry) for digest, entry in request.get("libraries", {}).items()}
    registry = replace(workspace.registry, lock=Lock(pins, snapshots, libraries), is_strict=False, is_replay=True)
    for snapshot in snapshots.values():
        if snapshot.pack == FLOW_PACK:  # It comes with the request, as the text of any flow comes with its run.
            continue
        try:
            registry.locked_pack(snapshot, Fault).store_snapshot()
        except CheckError:
            workspace.store.put(obtain(workspace, snapshot, [])[1])
    compiler = Compiler(registry, extensions=registry.reader.extensions)
    if "python" in request:
        within: Pack | None = function_of(FlowFiles.from_json(request["python"]), registry).pack
    else:
        within = registry.locked_pack(snapshots[record.digest], Fault) if record.digest in snapshots else None
    skill = compiler.resolve(record.uses, Fault, within)
    bound = compiler.bind(registry.on_locked_libraries(skill)) if skill else None
    if not bound or has_errors(compiler.faults):
        raise CheckError(compiler.faults)
    return bound
