"""How a step gets its result: attempts, waits, checks, the fallback, and further rounds.

All that is needed to go on after a crash is in the record's `state`:

- `closed` and `base`: how many attempts have ended, and how many of them no longer count against `retry`;
- `due`, `feedback`, `kept` and `gave_up`: the next attempt's time, the last rejection, the last result that fitted
  the schema, and the error that called for the fallback;
- `began` and `failed_checks`: of the attempt under way, which begins again after a pause;
- `unchecked`: a result that another skill has yet to check;
- `round`, `previous` and `take`: for `repeat`, and see `frame_below`;
- `doubt` and `starts`: for `at_most_once`, that an attempt may have had its effect, and how many have begun;
- `paused` and `lost`: the number of the last attempt that paused, and how many of its workers an engine has lost.
"""

import asyncio
import re
from typing import Any

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution import divergence
from skillpin.execution.checks import run_checks
from skillpin.execution.context_backend import AttemptHost, StepRunner, frame_below
from skillpin.execution.contract import admit_inputs, admit_outputs, render_inputs
from skillpin.execution.deadlines import Deadline
from skillpin.execution.ports import CutOffError, Frame
from skillpin.execution.rejected import RejectedWork, rejected_prefixes
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, holds
from skillpin.faults import listed
from skillpin.flows.plan import PlannedStep
from skillpin.packs.controls import Policy, Retry
from skillpin.packs.kinds import Attempt
from skillpin.records import Json, StepError, StepRecord, error_record
from skillpin.values import is_same

Result = tuple[Json, bytes]
_FINAL = ("bad-input", "rejected", divergence.CODE)  # Neither another attempt nor a fallback may cover these.
# With these codes the skill has run to its end, and only its result is at fault.
_UNACCEPTED = ("bad-output", "check-failed", "check-error", "secret-in-result", "limit", "engine-error")
_MAX_LOST_WORKERS = 3
STILL_RUNNING = ". It is still running, so there is no retry"
_JITTER = 0.2
_NO_STATE: Json = {}


class Attempts:
    __slots__ = ("_bound", "_frame", "_planned", "_ports", "_record", "_scope", "_steps")

    def __init__(self, steps: StepRunner, planned: PlannedStep, scope: Scope, record: StepRecord, frame: Frame) -> None:
        self._steps = steps
        self._ports = steps.ports
        self._planned = planned
        self._bound = planned.call.bound
        self._scope = scope
        self._record = record
        self._frame = frame

    def _state(self, key: str, default: Any = None) -> Any:
        return (self._record.state or _NO_STATE).get(key, default)

    def admit(self) -> tuple[Scope, Json]:
        """The scope and the inputs of this round."""
        scope = {**self._scope, "previous": self._state("previous")} if self._planned.step.repeat else self._scope
        self._record.given, self._record.inputs = admit_inputs(self._bound, render_inputs(self._planned.call, scope))
        return scope, self._record.given

    async def run(self) -> None:
        """Sets the record's result, or raises."""
        record, step = self._record, self._planned.step
        while True:
            scope, inputs = self.admit()
            if self._frame.rejected and not record.attempts and (kept := await self._kept_from(self._frame.rejected)):
                result = admit_outputs(self._bound, kept.value, self._ports.secrets)
                break
            try:
                result = await self._retrying(scope, inputs)
            except SkillError as error:
                if not step.fallback or error.code in _FINAL:
                    raise
                result = await self._fall_back(error, scope)
                break
            if not step.repeat or not await self._goes_round(scope, result[0]):
                break
        record.value, record.outputs = result
        record.forget("previous", "kept", "feedback", "gave_up")

    async def _kept_from(self, rejected: RejectedWork) -> StepRecord | None:
        """The step's counterpart in a rejected attempt, if its result is to stand. Otherwise the step may run.

        Where running would repeat what is `at_most_once`, a person is asked first.
        """
        record, is_once = self._record, self._planned.policy.at_most_once
        calls_once = not self._bound.plan and self._bound.requires and self._bound.reaches_at_most_once
        earlier = rejected.counterpart(record) if is_once or calls_once else None
        if not earlier:
            return None
        if is_once and earlier.status == "succeeded" and is_same(earlier.given, record.given):
            return earlier
        refusals = self._state("refusals", 0)
        text = f'Step "{record.path}" has run before, as "{earlier.path}", in an attempt that a check rejected.'
        question = {"question": f"{text} Run it again?", "schema": {"type": "boolean"}, "inputs": record.given}
        if not await self._ports.journal.ask(f"{record.path} anew {refusals}", record, question):
            record.remember(refusals=refusals + 1)
            raise SkillError("it has run before, and was not to be run again", "rejected")
        return None

    async def _retrying(self, scope: Scope, inputs: Json) -> Result:
        record = self._record
        while True:
            if record.state:
                await self._get_ready()
            if record.attempts == self._state("closed", 0):
                record.attempts += 1
            record.status = "running"
            record.warnings.clear()
            if record.state and record.state.get("lost") and not self._planned.policy.at_most_once:
                record.warn("ran-again", "its worker was lost while it ran, so it ran again on another")
            try:
                guard = self._ports.executor.guard(self._bound)
                if not guard:
                    return await self._attempt(scope, inputs)
                async with guard:
                    return await self._attempt(scope, inputs)
            except SkillError as error:
                if not self._plan_retry(error):
                    raise
            except CutOffError:
                self._count_lost_worker()
            await self._ports.journal.save(record)

    def _count_lost_worker(self) -> None:
        """Let the attempt begin again, unless it may well be what kills its workers."""
        record, lost = self._record, self._state("lost", 0) + 1
        if lost > _MAX_LOST_WORKERS and self._ports.rules >= 2:
            error = SkillError(f"its worker was lost {lost} times while it ran", "crashed", retry=False)
            self._plan_retry(error)
            raise error
        record.log_attempt(None, "interrupted", None)
        record.remember(doubt=True, lost=lost)

    async def _get_ready(self) -> None:
        """Whatever an earlier attempt left to be done before the next."""
        record, clock = self._record, self._ports.clock
        assert record.state
        if "gave_up" in record.state:
            raise StepError(record.state["gave_up"])
        if "due" in record.state:
            await asyncio.sleep(record.state["due"] - clock.now())
        await self._outlast_abandoned(0 if record.state.pop("due", None) else self._planned.policy.timeout)
        if record.state.get("doubt") and self._planned.policy.at_most_once:
            error = record.state["tries"][-1]["error"]
            what = "was cut off, and may have had its effect"
            if error and error["code"] in _UNACCEPTED:
                what = f"has had its effect, but its result was not accepted: [{error['code']}] {error['message']}"
            text = f'Step "{record.path}" {what}. Run it again?'
            question = {"question": text, "schema": {"type": "boolean"}, "inputs": record.given}
            is_wanted = await self._ports.journal.ask(
                f"{record.path} again {self._state('starts')} {self._state('base')}", record, question
            )
            if not is_wanted:
                record.state["starts"] = self._state("starts", 0) + 1
                raise SkillError("it may have had its effect, and was not to be run again", "rejected")
        record.state.pop("doubt", None)
        if "unchecked" not in record.state:
            record.state["began"] = clock.now()

    async def _outlast_abandoned(self, seconds: float | None) -> None:
        """Two attempts never overlap. One that an interruption left behind is waited for."""
        started = self._ports.clock.now()
        while self._ports.executor.is_abandoned(self.key()):
            if seconds is not None and self._ports.clock.now() >= started + seconds:
                cause = self._state("feedback") or "an earlier attempt was abandoned"
                raise SkillError(cause + STILL_RUNNING, "timeout")
            await asyncio.sleep(0.02)

    def _plan_retry(self, error: SkillError) -> bool:
        record, retry, clock = self._record, self._planned.policy.retry or Retry(), self._ports.clock
        count = record.attempts - self._state("base", 0)
        was_cut_off, given = error.code in ("crashed", "timeout"), self._bound.implementation
        has_run = error.code in _UNACCEPTED and self._ports.rules >= 2 and not self._bound.keeps_work
        if given and given.codes:
            error.code = given.codes.get(error.code, error.code)
        is_retried = (
            error.retry
            and error.code not in _FINAL
            and count < retry.attempts
            and (not retry.on or error.code in retry.on)
        )
        wait = min(retry.backoff * 2 ** min(count - 1, 64) * (1 + _JITTER * clock.random()), retry.max_backoff)
        wait = max(wait, error.wait)
        facts = error_record(error, record.path, self._ports.secrets)
        record.log_attempt(clock.now(), "failed", facts, wait if is_retried else None)
        record.remember(closed=record.attempts, feedback=facts["message"], spent=0)
        if (was_cut_off or has_run) and self._planned.policy.at_most_once:
            record.remember(doubt=True)
        if is_retried:
            record.status = "retrying"
            record.remember(due=clock.now() + wait)
        return bool(is_retried)

    def key(self) -> str:
        later = self._state("round")
        return f"{self._ports.run_id}/{self._record.path}" + (f"#{later + 1}" if later else "")

    async def _attempt(self, scope: Scope, inputs: Json) -> Result:
        record, bound, policy = self._record, self._bound, self._planned.policy
        host = AttemptHost(self._steps, bound, record, self._frame)
        if record.state and "unchecked" in record.state:
            outputs, text = admit_outputs(bound, record.state["unchecked"], self._ports.secrets)
            await self._check(host, scope, inputs, outputs)
            return outputs, text
        if policy.at_most_once:
            record.remember(starts=self._state("starts", 0) + 1)
            await self._ports.journal.save(record)
        else:
            self._ports.journal.note(record)
        delegate = None if bound.plan else self._ports.delegate
        result = await (delegate(self._planned, record, self._frame) if delegate else self.perform(host, inputs))
        outputs, text = admit_outputs(bound, result, self._ports.secrets)
        if bound.checks or self._planned.checks:
            await self._check(host, scope, inputs, outputs)
        return outputs, text

    async def perform(self, host: AttemptHost, inputs: Json) -> Any:
        """The skill's own part of an attempt, within its time."""
        seconds = self._planned.policy.timeout
        if self._record.state or self._frame.rejected:
            host.rejected = self._rejected_work()
        if self._planned.step.options:
            host.step_options = self._planned.step.options
        is_complete = False
        try:
            result = await (self._in_time(host, inputs, seconds) if seconds else self._execute(host, inputs))
            is_complete = not host.is_paused
        except SkillError:
            if not host.is_paused and not host.stopped_by:
                raise
        finally:
            host.is_over = True
            if self._bound.requires:
                host.warn_of_divergence(is_complete)
        if host.stopped_by:
            raise host.stopped_by
        if host.is_paused:
            raise Paused
        return result

    def _rejected_work(self) -> RejectedWork | None:
        """What had finished below this step in attempts that were rejected. Warns of what will run again."""
        # A function is judged as a whole, and a further round of `repeat` is new work.
        outer = self._frame.rejected if self._bound.plan and not self._state("round") else None
        prefixes = [] if self._bound.keeps_work else rejected_prefixes(self._record)
        if not prefixes or self._ports.rules < 2 or not (self._bound.plan or self._bound.requires):
            return outer
        self._ports.journal.expect_recalls()
        work = RejectedWork(outer)
        for prefix in prefixes:
            work.add(prefix, self._ports.journal.recall_below(prefix))
        if work.restarted:
            message = f"a check rejected its result, so what had finished was started anew: {listed(work.restarted, 5)}"
            self._record.warn("ran-again", f"{message}. Mark a step or a skill `at_most_once` to keep its result")
        return work

    async def _in_time(self, host: AttemptHost, inputs: Json, seconds: float) -> Any:
        try:
            async with Deadline(seconds) as limit:
                result = await self._execute(host, inputs)
        except (TimeoutError, SkillError):
            if not limit.expired():
                raise
        if not limit.expired():
            return result
        self._ports.journal.expect_recalls()
        message = f"{self._bound.pin} took over {seconds:g} s"
        if self._ports.executor.is_abandoned(self.key()):
            message += " and was abandoned: a plain function can be stopped only with `isolation: process`"
        raise SkillError(message, "timeout")

    def _execute(self, host: AttemptHost, inputs: Json) -> Any:
        record, bound = self._record, self._bound
        if self._ports.mock and (mock := self._ports.mock.get(re.sub(r"\[\d+\]$", "", record.path))) is not None:
            if "error" in mock:
                raise SkillError("the example says that this step fails", mock["error"], retry=False)
            return asyncio.sleep(0, mock.get("outputs"))
        if record.attempts > 1 and (bound.plan or bound.requires):
            self._ports.journal.expect_recalls()
        if bound.plan:
            below = frame_below(record, self._frame, bound, host.rejected)
            return self._steps.run_flow(bound.plan, inputs, below, record.remember())
        assert record.inputs
        context = Attempt(host, bound.pin, record.attempts, self.key(), self._state("feedback"))
        return self._ports.executor.execute(bound, record.inputs, context, record.path)

    async def _check(self, host: AttemptHost, scope: Scope, inputs: Json, outputs: Json) -> None:
        record, fallback = self._record, self._planned.step.fallback
        own = {"inputs": inputs, "outputs": outputs, "run": self._steps.run}
        if any(call for _, call in (*self._bound.checks, *self._planned.checks)):
            record.remember(unchecked=outputs)  # A skill that checks may pause, or be cut off.
            await self._ports.journal.save(record)
        try:
            await run_checks(self._bound.checks, own, record, host)
            await run_checks(
                self._planned.checks, {**scope, **own, "inputs": {**scope.get("inputs", {}), **inputs}}, record, host
            )
        except SkillError as error:
            if fallback and fallback.keeps:
                record.remember(kept=outputs)
            if error.code == "check-failed" and not self._bound.keeps_work:  # What led to the result is not replayed.
                record.remember(take=self._state("take", 0) + 1)
            record.forget("unchecked")
            raise
        record.forget("unchecked")

    async def _fall_back(self, error: SkillError, scope: Scope) -> Result:
        record, fallback, call = self._record, self._planned.step.fallback, self._planned.fallback
        assert fallback
        facts = error_record(error, record.path, self._ports.secrets)
        try:
            if call:
                record.remember(gave_up=facts)
                await self._ports.journal.save(record)
                host = AttemptHost(self._steps, self._bound, record, self._frame)
                once = Policy(timeout=self._planned.step.policy.timeout, retry=Retry()).over(call.bound.policy)
                outputs, used = (
                    await host.invoke("fallback", call.bound, render_inputs(call, scope), once),
                    call.bound.pin,
                )
            elif fallback.outputs is not None:
                outputs, used = (
                    {name: each.render(scope) for name, each in fallback.outputs.items()},
                    "the fallback outputs",
                )
            elif (outputs := self._state("kept")) is not None:
                used = "its last result that fitted the schema"
            else:
                raise SkillError("no result fitted the schema, so there is none to keep")
            result = admit_outputs(self._bound, outputs, self._ports.secrets)
        except (SkillError, ExpressionError, AbsentError) as second:
            why = str(second) or "it uses the outputs of a step that was skipped or failed"
            raise StepError({**facts, "message": f"{facts['message']} (the fallback failed too: {why})"}) from None
        record.status = "degraded"
        record.warn("fallback", f"used {used}, because of [{facts['code']}] {facts['message']}")
        return result

    async def _goes_round(self, scope: Scope, outputs: Json) -> bool:
        record, repeat = self._record, self._planned.step.repeat
        assert repeat
        try:
            if holds(repeat.until, {**scope, "outputs": outputs}):
                return False
        except AbsentError:
            raise ExpressionError("`until` uses the outputs of a step that was skipped or failed") from None
        rounds = self._state("round", 0) + 1
        if rounds >= repeat.most:
            record.warn("repeat-limit", f"`{repeat.until.node.text.strip()}` still does not hold after {rounds} rounds")
            return False
        record.log_attempt(self._ports.clock.now(), "succeeded", None)
        counts = {"closed": record.attempts, "base": record.attempts, "take": self._state("take", 0) + 1}
        record.forget("lost")
        record.remember(round=rounds, previous=outputs, feedback=None, kept=outputs, spent=0, **counts)
        await self._ports.journal.save(record)
        return True
