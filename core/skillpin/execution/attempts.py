"""How a step gets its result: rounds of `repeat`, attempts within a round, checks, and the fallback.

All that is needed to resume after a crash is in the record's state, which `skillpin.state.StepState` describes.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution import at_most_once, retry
from skillpin.execution.approvals import approve_skill, has_expired
from skillpin.execution.checks import run_checks
from skillpin.execution.context_backend import ContextBackend, Steps, frame_below
from skillpin.execution.contract import Outputs, render_inputs, validate_inputs, validate_outputs
from skillpin.execution.deadlines import Deadline
from skillpin.execution.fallback import FallbackExecution
from skillpin.execution.ports import Frame, WorkerLostError
from skillpin.execution.rejected import RejectedWork, rejected_prefixes
from skillpin.execution.reuse import Reuse
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, holds
from skillpin.faults import listed
from skillpin.flows.plan import PlannedStep
from skillpin.packs.kinds import Attempt
from skillpin.records import Json, StepError, StepRecord

STILL_RUNNING = ". It is still running, so there is no retry"
_POLL_SECONDS = 0.02


class StepExecution:
    """Takes one step from its inputs to its result."""

    __slots__ = ("_bound", "_frame", "_planned", "_ports", "_record", "_scope", "_steps")

    def __init__(self, steps: Steps, planned: PlannedStep, scope: Scope, record: StepRecord, frame: Frame) -> None:
        self._steps = steps
        self._ports = steps.ports
        self._planned = planned
        self._bound = planned.call.bound
        self._scope = scope
        self._record = record
        self._frame = frame

    async def run(self) -> None:
        """Set the record's outputs, or raise what ends the step without any."""
        record, step = self._record, self._planned.step
        reuse = None
        if self._ports.offer or self._planned.policy.cache:
            reuse = Reuse(self._steps, self._planned, record, self._frame)
        while True:
            scope, inputs = self.prepare_round()
            if self._frame.rejected and not record.attempts:
                result = await self._kept_result(self._frame.rejected)
                if result:
                    break
            if reuse and not record.attempts:
                result = await reuse.find_offered(scope)
                if result:
                    break
            if self._bound.skill.approve:  # Every way of calling a skill comes by here.
                await approve_skill(self._ports, self._planned, record)
            if reuse and not record.attempts and not has_expired(record):
                result = await reuse.find_cached(scope)
                if result:
                    break
            try:
                result = await self._attempt_until_success(scope, inputs)
            except SkillError as error:
                if not step.fallback or error.code in retry.FINAL_CODES:
                    raise
                result = await FallbackExecution(self._steps, self._planned, record, self._frame).run(error, scope)
                break
            if not step.repeat or not await self._start_next_round(scope, result[0]):
                break
        record.value, record.outputs = result
        record.clear_state("previous", "kept", "feedback", "gave_up")
        if reuse:
            await reuse.keep()

    def prepare_round(self) -> tuple[Scope, Json]:
        """Render and validate the inputs of this round, and put them in the record. Return the scope and the inputs."""
        record, scope = self._record, self._scope
        if self._planned.step.repeat:
            scope = {**scope, "previous": record.state_or_empty.get("previous")}
        record.given, record.inputs = validate_inputs(self._bound, render_inputs(self._planned.call, scope))
        return scope, record.given

    def key(self) -> str:
        """Return the idempotency key, which all attempts of a round share."""
        key = f"{self._ports.run_id}/{self._record.path}"
        earlier_rounds = self._record.state_or_empty.get("round")
        return f"{key}#{earlier_rounds + 1}" if earlier_rounds else key

    async def _kept_result(self, rejected: RejectedWork) -> Outputs | None:
        """Return the result that this step had in a rejected attempt of an enclosing step, if it is to stand."""
        kept = await at_most_once.find_result_to_keep(self._planned, self._record, rejected, self._ports.recorder)
        if not kept:
            return None
        return validate_outputs(self._bound, kept.value, self._ports.secrets)

    async def _attempt_until_success(self, scope: Scope, inputs: Json) -> Outputs:
        """Make attempts for as long as `retry` allows, and return the first accepted result."""
        record = self._record
        while True:
            if record.state:
                await self._wait_for_next_attempt()
            if not record.has_open_attempt:
                record.attempts += 1
            record.status = "running"
            record.warnings.clear()
            if record.state and record.state.get("lost") and not self._planned.policy.at_most_once:
                record.warn("ran-again", "its worker was lost while it ran, so it ran again on another")
            try:
                limiter = self._ports.executor.guard(self._bound)
                if not limiter:
                    return await self._attempt(scope, inputs)
                async with limiter:
                    return await self._attempt(scope, inputs)
            except Paused:
                self._note_idle_time()
                raise
            except SkillError as error:
                if not retry.record_failure(self._planned, record, error, self._ports):
                    raise
            except WorkerLostError:
                retry.record_lost_worker(self._planned, record, self._ports)
            await self._ports.recorder.save(record)

    def _note_idle_time(self) -> None:
        """If the step's function has paused only to sleep, note until when. Every pass would otherwise run it again."""
        idle_until = self._ports.recorder.take_idle_time(self._record.path)
        if idle_until and not self._bound.plan:
            self._record.set_state(idle_until=idle_until)

    async def _wait_for_next_attempt(self) -> None:
        """Do what an earlier attempt left to be done: wait for a sleep, the backoff, its thread or a person's yes."""
        state, policy, clock = self._record.set_state(), self._planned.policy, self._ports.clock
        if "gave_up" in state:
            raise StepError(state["gave_up"])

        self._ports.recorder.take_idle_time(self._record.path)  # Forgets the waits of an earlier pass.
        if "idle_until" in state and not self._ports.is_moved:
            await self._ports.recorder.sleep(self._record.path, state["idle_until"], is_short=False)
        state.pop("idle_until", None)

        if "due" in state:
            await asyncio.sleep(state["due"] - clock.now())
        has_backed_off = state.pop("due", None)
        await self._wait_for_abandoned_attempt(0 if has_backed_off else policy.timeout)

        if state.get("doubt") and policy.at_most_once:
            await at_most_once.ask_to_run_again(self._record, self._ports.recorder)
        state.pop("doubt", None)
        if "unchecked" not in state:
            state["began"] = clock.now()

    async def _wait_for_abandoned_attempt(self, seconds: float | None) -> None:
        """Wait for an attempt that still runs after a timeout or an interruption, since two must never overlap."""
        started = self._ports.clock.now()
        while self._ports.executor.is_abandoned(self.key()):
            if seconds is not None and self._ports.clock.now() >= started + seconds:
                cause = self._record.state_or_empty.get("feedback") or "an earlier attempt was abandoned"
                raise SkillError(cause + STILL_RUNNING, "timeout")
            await asyncio.sleep(_POLL_SECONDS)

    async def _attempt(self, scope: Scope, inputs: Json) -> Outputs:
        """Make one attempt: call the skill, validate its result, and run the checks."""
        record, bound, ports = self._record, self._bound, self._ports
        backend = ContextBackend(self._steps, bound, record, self._frame)
        if record.state and "unchecked" in record.state:  # The skill has run, and only its checks were cut off.
            outputs, text = validate_outputs(bound, record.state["unchecked"], ports.secrets)
            await self._check(backend, scope, inputs, outputs)
            return outputs, text

        if self._planned.policy.at_most_once:  # The start must be durable before the side effect can happen.
            record.set_state(starts=record.state_or_empty.get("starts", 0) + 1)
            await ports.recorder.save(record)
        else:
            ports.recorder.note(record)

        if ports.delegate and not bound.plan:
            result = await ports.delegate(self._planned, record, self._frame)
        else:
            result = await self.perform(backend, inputs)
        outputs, text = validate_outputs(bound, result, ports.secrets)
        if bound.checks or self._planned.checks:
            await self._check(backend, scope, inputs, outputs)
        return outputs, text

    async def perform(self, backend: ContextBackend, inputs: Json) -> Any:
        """Call the skill within its timeout, and return its raw result. An engine's worker does only this part."""
        seconds = self._planned.policy.timeout
        if self._record.state or self._frame.rejected:
            backend.rejected = self._rejected_work()
        if self._planned.step.options:
            backend.step_options = self._planned.step.options

        is_complete = False
        try:
            if seconds:
                result = await self._call_with_timeout(backend, inputs, seconds)
            else:
                result = await self._call(backend, inputs)
            is_complete = not backend.is_paused
        except SkillError:
            if not backend.is_paused and not backend.stopped_by:
                raise
        finally:
            backend.is_over = True
            if self._bound.requires:
                backend.warn_of_divergence(is_complete=is_complete)
                if self._record.state_or_empty.get("paused") == self._record.attempts and not self._bound.plan:
                    backend.warn_of_restart()

        # These hold even if the skill caught the exception that told it of them.
        if backend.stopped_by:
            raise backend.stopped_by
        if backend.is_paused:
            raise Paused
        outputs = self._bound.skill.outputs
        if backend.has_files or (outputs.has_files and self._ports.files and self._is_own_result()):
            return await backend.files.keep_outputs(outputs, result)
        return result

    def _is_own_result(self) -> bool:
        """Return whether the result may hold new files. That of a nested flow has only those of its steps."""
        return not self._bound.plan or self._ports.mock is not None

    def _rejected_work(self) -> RejectedWork | None:
        """Return what had finished below this step in attempts that were rejected. Warn of what will run again."""
        bound, record = self._bound, self._record
        # Only a flow inherits rejected work: a function is judged as a whole, and a further round is new work.
        inherits = bound.plan and not record.state_or_empty.get("round")
        outer = self._frame.rejected if inherits else None
        has_inner_steps = bound.plan or bound.requires
        if bound.keeps_work or not has_inner_steps or self._ports.rules < 2:
            return outer
        prefixes = rejected_prefixes(record)
        if not prefixes:
            return outer

        work = RejectedWork(outer)
        for prefix in prefixes:
            work.add(prefix, self._ports.recorder.recall_below(prefix))
        if work.restarted:
            message = f"a check rejected its result, so what had finished was started anew: {listed(work.restarted, 5)}"
            record.warn("ran-again", f"{message}. Mark a step or a skill `at_most_once` to keep its result")
        return work

    async def _call_with_timeout(self, backend: ContextBackend, inputs: Json, seconds: float) -> Any:
        try:
            async with Deadline(seconds) as limit:
                result = await self._call(backend, inputs)
        except (TimeoutError, SkillError):
            if not limit.expired():
                raise
        if not limit.expired():
            return result

        message = f"{self._bound.pin} took over {seconds:g} s"
        if self._ports.executor.is_abandoned(self.key()):
            message += " and was abandoned: a plain function can be stopped only with `isolation: process`"
        raise SkillError(message, "timeout")

    def _call(self, backend: ContextBackend, inputs: Json) -> Awaitable[Any]:
        """Start what gives the result: an example's mock, a nested flow, or the skill's implementation."""
        record, bound = self._record, self._bound
        if self._ports.mock:
            mock = self._ports.mock(self._planned, record.path)
            if mock is not None:
                return _mocked_result(mock)
        if bound.plan:
            below = frame_below(record, self._frame, bound, backend.rejected)
            return self._steps.run_flow(bound.plan, inputs, below, record.set_state())
        assert record.inputs
        context = Attempt(backend, bound.pin, record.attempts, self.key(), record.state_or_empty.get("feedback"))
        if bound.is_durable:
            return backend.durable.supervise(self._ports.executor.execute(bound, record.inputs, context, record.path))
        return self._ports.executor.execute(bound, record.inputs, context, record.path)

    async def _check(self, backend: ContextBackend, scope: Scope, inputs: Json, outputs: Json) -> None:
        """Run the skill's checks and then the step's. Raise `SkillError` if one rejects the result."""
        record, fallback = self._record, self._planned.step.fallback
        skill_scope = {"inputs": inputs, "outputs": outputs, "run": self._steps.run}
        step_scope = {**scope, **skill_scope, "inputs": {**scope.get("inputs", {}), **inputs}}
        if any(check.call for check in (*self._bound.checks, *self._planned.checks)):
            record.set_state(unchecked=outputs)  # A skill that checks may pause, or be cut off.
            await self._ports.recorder.save(record)
        try:
            await run_checks(self._bound.checks, skill_scope, record, backend)
            await run_checks(self._planned.checks, step_scope, record, backend)
        except SkillError as error:
            if fallback and fallback.keeps:
                record.set_state(kept=outputs)
            if error.code == "check-failed" and not self._bound.keeps_work:
                record.set_state(
                    take=record.state_or_empty.get("take", 0) + 1
                )  # What led to the result is not recalled.
            record.clear_state("unchecked")
            raise
        record.clear_state("unchecked")

    async def _start_next_round(self, scope: Scope, outputs: Json) -> bool:
        """Record the end of a round, unless `until` holds or the rounds are used up. Return whether another follows."""
        record, repeat = self._record, self._planned.step.repeat
        assert repeat
        try:
            if holds(repeat.until, {**scope, "outputs": outputs}):
                return False
        except AbsentError:
            raise ExpressionError("`until` uses the outputs of a step that was skipped or failed") from None
        rounds = record.state_or_empty.get("round", 0) + 1
        if rounds >= repeat.max_rounds:
            record.warn("repeat-limit", f"`{repeat.until.node.text.strip()}` still does not hold after {rounds} rounds")
            return False

        record.log_attempt(self._ports.clock.now(), "succeeded", None)
        record.clear_state("lost")
        record.set_state(round=rounds, previous=outputs, feedback=None, kept=outputs, spent=0)
        record.set_state(closed=record.attempts, base=record.attempts, take=record.state_or_empty.get("take", 0) + 1)
        await self._ports.recorder.save(record)
        return True


def _mocked_result(mock: Json) -> Awaitable[Any]:
    if "error" in mock:
        raise SkillError("the example says that this step fails", mock["error"], retry=False)
    return asyncio.sleep(0, mock.get("outputs"))
