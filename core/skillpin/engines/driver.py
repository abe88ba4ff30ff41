"""The scheduler of one run, as an engine hosts it. Given the same replies and messages it makes the same requests."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import asdict
from itertools import count
from types import SimpleNamespace
from typing import Any

from skillpin.context import Paused
from skillpin.engines.bundles import Ledger, pack_run, pack_steps, unpack
from skillpin.engines.manifest import Manifest, plan_of
from skillpin.execution import ownership
from skillpin.execution.executor import LocalExecutor
from skillpin.execution.observers import Observers
from skillpin.execution.ports import RULES, CutOffError, Frame, Ports
from skillpin.execution.recorder import RunRecorder
from skillpin.execution.run_loop import drive
from skillpin.flows.plan import Bound, Plan, PlannedStep
from skillpin.journal.reader import RunReader
from skillpin.journal.step_tree import timestamp
from skillpin.masking.secrets import Secrets
from skillpin.records import Json, StepError, StepRecord

# What is under way at once, so that one batch of requests stays within what an engine takes.
_MOST_ATTEMPTS = 500
_MOST_BYTES = 2_000_000
_HEAVIEST = 250_000  # An engine carries more than this by reference.
_QUICK_OFFERS = 8
_LONGEST_WAIT = 30


class _Gate(LocalExecutor):
    """Lets attempts begin. A worker holds a skill's own guards; those of a `flow:` skill hold within this run."""

    def __init__(self, now: Callable[[], float]) -> None:
        super().__init__(now)
        self.attempts = self.bytes = 0
        self.is_shut = False
        self.eased = asyncio.Event()

    def guard(self, bound: Bound) -> AbstractAsyncContextManager[None] | None:
        return super().guard(bound) if bound.plan else self

    async def __aenter__(self) -> None:
        while self.is_shut or self.attempts >= _MOST_ATTEMPTS or self.bytes >= _MOST_BYTES:
            self.eased.clear()
            await self.eased.wait()

    async def __aexit__(self, *error: object) -> None:
        """No generator, which would raise when an engine drops a run that it has handed over."""


class Conductor:
    """`bundle` is from `Engine.start` or `hand_over`, and `now` and `random` are the engine's replayable ones.

    `attempt(request)` has `Project.attempt` called on some worker and gives its reply, or None if that worker was lost.
    If the request or the reply cannot be carried, it raises `SkillError`, which fails the attempt.
    """

    def __init__(
        self,
        bundle: Json,
        now: Callable[[], float],
        random: Callable[[], float],
        attempt: Callable[[Json], Awaitable[Json | None]],
    ) -> None:
        self._id: str = bundle["run"]["id"]
        self._clock: Any = SimpleNamespace(now=now, random=random)
        self._attempt = attempt
        self._ledger = Ledger(Secrets(), now)
        self._ledger.summarises = bundle["summarises"]
        self._notes: list[Json] = bundle.get("notes", [])
        self._moved: Json | None = bundle.get("moved")
        self._rules: int = bundle.get("rules", 1)
        self._name = f"{random():.12f}"
        self._gate = _Gate(now)
        self._journal: RunRecorder | None = None
        self._news = asyncio.Event()
        self._sitting: asyncio.Task[None] | None = None
        unpack(self._ledger, self._id, bundle)

    async def run(self) -> Json | None:
        """Gives the run's last bundle once it has ended, or None after `hand_over`. It waits through pauses."""
        while not self._gate.is_shut:
            self._news.clear()
            self._sitting = asyncio.create_task(self._sit())
            with suppress(asyncio.CancelledError):
                await self._sitting
            stored = RunReader(self._ledger).stored(self._id)
            if stored and stored.status not in ("paused", "interrupted"):
                return pack_run(self._ledger, self._id)
            await self._news.wait()
        return None

    async def _sit(self) -> None:
        moved, self._moved = self._moved, None
        state = ownership.claim(self._ledger, self._id, Manifest(**moved) if moved else None)
        run = RunReader(self._ledger).stored(self._id)
        assert run
        assert state is not None
        self._plan: Plan = plan_of(run.flow, run.program)
        self._run, self._journal = run, RunRecorder(self._ledger, Observers(()), self._id)
        self._journal.expect_recalls()
        world = self._clock, self._gate, self._journal, self._ledger.secrets
        ports = Ports(
            run.id,
            timestamp(run.started),
            *world,
            {},
            "notes" in state,
            run.caller or {},
            run.flow,
            delegate=self._delegate,
            rules=self._rules,
        )
        inputs = {**self._plan.definition.inputs.defaults, **run.inputs}
        try:
            await drive(ports, self._journal, self._plan, inputs, state, self._notes)
        finally:
            self._journal = None

    def hear(self, message: Json) -> None:
        """From `Engine.tell`, or from the `report` of an attempt. `{"cancel": true}` cancels the run."""
        if "steps" in message:
            return self._merge(message)
        if "answer" in message:
            ownership.record_answer(self._ledger, self._id, message)
        if "cancel" in message:
            ownership.request_cancel(self._ledger, self._id)
        if self._journal:
            return self._journal.poll()
        self._moved = message.get("moved") or self._moved
        return self._news.set()

    def changes(self, cursor: str | None) -> Json:
        """The run as a bundle, without the steps that the bundle with this `cursor` had as they are."""
        name, _, seen = (cursor or "").partition(" ")
        bundle = pack_run(self._ledger, self._id, self._ledger.changed[int(seen) :] if name == self._name else None)
        return {**bundle, "cursor": f"{self._name} {len(self._ledger.changed)}"}

    def shut(self) -> None:
        """Begin no more attempts, so that the run can be handed over."""
        self._gate.is_shut = True

    @property
    def is_quiet(self) -> bool:
        return not self._gate.attempts

    def stop(self) -> None:
        """Once it is shut and quiet. `run` then returns."""
        self._news.set()
        if self._sitting:
            self._sitting.cancel()

    def hand_over(self) -> Json:
        """After `run` has returned None: the bundle for another conductor."""
        with self._ledger.transaction() as database:  # These are flows and loops, and none was cut off.
            database.execute("UPDATE steps SET status = 'paused' WHERE status = 'running'")
            database.execute("UPDATE runs SET status = 'running', ended = NULL WHERE status = 'interrupted'")
        facts = {"summarises": self._ledger.summarises, "notes": self._notes, "moved": self._moved, "rules": RULES}
        return {**pack_run(self._ledger, self._id), **facts}

    def _merge(self, bundle: Json) -> None:
        if bundle["steps"]:
            unpack(self._ledger, self._id, bundle)
            self._ledger.changed += [row[0] for row in bundle["steps"]]
            if self._journal:
                self._journal.recount()

    async def _delegate(self, planned: PlannedStep, record: StepRecord, frame: Frame) -> Json:
        journal, request = self._journal, self._request(planned, record, frame)
        assert journal
        reply = await self._offer(request, record)
        if not reply:
            raise CutOffError
        self._merge(reply)
        record.warnings += reply["warnings"]
        if reply["logs"]:
            record.remember(logs=reply["logs"])
        is_waiting = False
        for key, path, question in reply["asked"]:
            try:
                await journal.ask(key, StepRecord(path, record.uses, record.digest, 0), question)
            except Paused:
                is_waiting = True
        if "outputs" in reply:
            return reply["outputs"]  # type: ignore[no-any-return]
        if "error" in reply:
            error = StepError(reply["error"])
            error.retry, error.wait = reply["retry"], reply["wait"]
            raise error
        if is_waiting:
            raise Paused
        return await self._delegate(planned, record, frame)  # The answers came while it was asking.

    async def _offer(self, request: Json, record: StepRecord) -> Json | None:
        """To one worker after another, until one has the code."""
        gate, weight = self._gate, min(len(record.inputs or b""), _HEAVIEST)
        gate.attempts, gate.bytes = gate.attempts + 1, gate.bytes + weight
        try:
            for offers in count(1):
                reply = await self._attempt(request)
                record.warnings[:] = [each for each in record.warnings if each["code"] != "no-worker"]
                if not reply or "unable" not in reply or gate.is_shut:
                    break
                if offers >= _QUICK_OFFERS:
                    record.warn("no-worker", f"it waits, since no worker can run {record.uses}: {reply['unable']}")
                    self._ledger.note(self._id, record)
                    await asyncio.sleep(min(2 ** (offers - _QUICK_OFFERS), _LONGEST_WAIT))
        finally:
            gate.attempts, gate.bytes = gate.attempts - 1, gate.bytes - weight
            gate.eased.set()
        if reply and "unable" in reply:  # It never began, so the next conductor offers it afresh.
            await asyncio.Event().wait()
        return reply

    def _request(self, planned: PlannedStep, record: StepRecord, frame: Frame) -> Json:
        assert self._journal
        bound, lock, below = planned.call.bound, self._run.program["lock"], f"{record.path}."
        reached = Plan(self._plan.definition, {"": PlannedStep.alone(bound, {})}).bound
        pins = {each.pin: lock["pins"][each.pin]["digest"] for each in reached}
        used = [each for each in dict.fromkeys([bound.skill.pack.digest, *pins.values()]) if each in lock["snapshots"]]
        with self._ledger.open() as database:
            query = "SELECT key, answer FROM questions WHERE instr(key, ?) = 1 AND answer NOTNULL"
            answers = dict(database.execute(query, (below,)))
        facts = {name: each for name, each in asdict(record).items() if name not in ("inputs", "warnings")}
        facts["state"] = {k: v for k, v in (record.state or {}).items() if k not in ("previous", "kept")}
        return {
            **pack_steps(self._ledger, self._id, below=below),
            "run_id": self._id,
            "started_at": timestamp(self._run.started),
            "caller": self._run.caller,
            "flow": self._run.flow,
            "record": facts,
            "timeout": planned.policy.timeout,
            "grace": retry.backoff if (retry := planned.policy.retry) and retry.attempts > 1 else None,
            "depth": frame.depth,
            "budgets": [[*each, self._journal.tokens(each.prefix)] for each in frame.budgets],
            "answers": answers,
            "pins": pins,
            "snapshots": {digest: {**lock["snapshots"][digest], "files": {}} for digest in used},
        }
