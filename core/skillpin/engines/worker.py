"""Makes one attempt for a conductor, on exactly the code that it names."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from typing import Any

from pydantic_core import from_json, to_json

from skillpin.context import Paused
from skillpin.engines.bundles import Ledger, pack_steps, unpack
from skillpin.errors import CheckError, SkillError
from skillpin.execution.attempts import STILL_RUNNING, Attempts
from skillpin.execution.context_backend import AttemptHost
from skillpin.execution.contract import admit_outputs
from skillpin.execution.executor import LocalClock
from skillpin.execution.observers import Observers
from skillpin.execution.ports import Budget, Frame, Ports
from skillpin.execution.recorder import RunRecorder
from skillpin.execution.runner import Runner
from skillpin.execution.scheduler import Scheduler
from skillpin.faults import Fault, has_errors
from skillpin.flows.compiler import Planner
from skillpin.flows.plan import Bound, PlannedStep
from skillpin.packs.controls import Policy
from skillpin.packs.lock import Entry, Kept, Lock
from skillpin.pins import Pin
from skillpin.records import Json, StepRecord, error_record
from skillpin.versions.syncing import obtain
from skillpin.workspace.leases import Lease
from skillpin.workspace.workspace import Workspace

Report = Callable[[Json], Awaitable[None]]
_TRY_AGAIN = 20  # Seconds before code that could not be had is looked for again.


class _Relay(RunRecorder):
    """The steps below the attempt are sent on as they end. Its questions are for the conductor to put."""

    def __init__(self, ledger: Ledger, request: Json, report: Report) -> None:
        super().__init__(ledger, Observers(()), request["run_id"])
        self.asked: list[tuple[str, str, Json]] = []
        self._ledger = ledger
        self._given: dict[str, str] = request["answers"]
        self._below = f"{request['record']['path']}."
        self._report = report
        unpack(ledger, self.id, request)
        self.expect_recalls()
        self.recount({prefix: spent for prefix, _, _, spent in request["budgets"]})

    def news(self) -> Json:
        paths, self._ledger.changed = self._ledger.changed, []
        return pack_steps(self._ledger, self.id, [path for path in paths if path.startswith(self._below)])

    async def save(self, record: StepRecord) -> None:
        await super().save(record)
        await self._report(self.news())

    async def ask(self, key: str, record: StepRecord, question: Json) -> Any:
        if key in self._given:
            return from_json(self._given[key])
        self.asked.append((key, record.path, self.book.secrets.mask(question)))
        raise Paused


async def attempt(lease: Lease, runner: Runner, request: Json, report: Report) -> Json:
    record = StepRecord(**request["record"])
    try:
        bound = await _bound(lease, record, request)
    except CheckError as error:
        fault = runner.secrets.mask_faults(each for each in error.faults if each.severity == "error")[0]
        return {"unable": f"{fault.message}. {fault.hint}".strip()}
    record.inputs, secrets = to_json(record.given), runner.secrets
    secrets.watch_logging()
    with closing(Ledger(secrets, time.time)) as ledger:
        journal = _Relay(ledger, request, report)
        world = LocalClock(), runner.executor, journal, secrets
        ports = Ports(journal.id, request["started_at"], *world, caller=request["caller"] or {}, flow=request["flow"])
        steps = Scheduler(ports).steps
        frame = Frame("", 1, request["depth"], [], budgets=tuple(Budget(*each[:3]) for each in request["budgets"]))
        attempts = Attempts(steps, PlannedStep.alone(bound, {}, Policy(timeout=request["timeout"])), {}, record, frame)
        reply: Json = {}
        try:
            with suppress(Paused):
                async with runner.executor.guard(bound) or nullcontext():
                    result = await attempts.perform(AttemptHost(steps, bound, record, frame), record.given)
                    reply = {"outputs": admit_outputs(bound, result, secrets)[0]}
        except SkillError as error:
            # The next attempt may be made elsewhere, and two must never overlap.
            until = time.monotonic() + (request["grace"] or 0)
            while (is_running := runner.executor.is_abandoned(attempts.key())) and time.monotonic() < until:
                await asyncio.sleep(0.02)
            facts = error_record(error, record.path, secrets)
            if is_running and request["grace"] is not None:
                facts["message"] += STILL_RUNNING
            reply = {"error": facts, "retry": bool(error.retry) and not is_running, "wait": error.wait}
        told = {"asked": journal.asked, "warnings": record.warnings, "logs": (record.state or {}).get("logs")}
        return {**journal.news(), **secrets.mask(told), **reply}


async def _bound(lease: Lease, record: StepRecord, request: Json) -> Bound:
    key = json.dumps([record.uses, record.digest, request["pins"], request["snapshots"]])
    found = lease.bound.get(key)
    if not found or (found[1].done() and found[1].exception() and time.monotonic() > found[0] + _TRY_AGAIN):
        binding = asyncio.to_thread(_bind, lease.workspace, record, request)
        found = lease.bound[key] = time.monotonic(), asyncio.ensure_future(binding)
    try:
        return await asyncio.shield(found[1])
    except CheckError as error:
        raise CheckError(error.faults) from None  # Not the same one, whose traceback would grow with each use.


def _bind(workspace: Workspace, record: StepRecord, request: Json) -> Bound:
    snapshots = {digest: Kept(digest, **each) for digest, each in request["snapshots"].items()}
    pins = {pin: Entry(digest, {}) for text, digest in request["pins"].items() if digest and (pin := Pin.parse(text))}
    registry = replace(workspace.registry, lock=Lock(pins, snapshots), is_strict=False, is_replay=True)
    for kept in snapshots.values():
        try:
            _ = registry.kept(kept, Fault).folder
        except CheckError:
            workspace.store.put(obtain(workspace, kept, [])[1])
    planner = Planner(registry, extensions=registry.reader.extensions)
    within = registry.kept(snapshots[record.digest], Fault) if record.digest in snapshots else None
    skill = planner.resolve(record.uses, Fault, within)
    bound = planner.bind(skill) if skill else None
    if not bound or has_errors(planner.faults):
        raise CheckError(planner.faults)
    return bound
