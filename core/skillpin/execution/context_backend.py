"""What stands behind a skill's `Context` during one attempt.

Through it the skill asks questions, calls other skills and records work of its own. All three are journaled as steps
below the skill's step, so they are recalled when the skill runs again.
"""

from __future__ import annotations

import asyncio
import logging
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution import divergence, sleeping
from skillpin.execution.contract import freeze_inputs, outputs_of_call, refuse_secrets
from skillpin.execution.deadlines import is_past_deadline
from skillpin.execution.ports import Budget, Frame, Ports
from skillpin.execution.questions import ExpiredError, approval, expiring
from skillpin.execution.rejected import RejectedWork, prefix_of
from skillpin.execution.rejections import rejected_error
from skillpin.execution.step_files import StepFiles
from skillpin.expressions.templates import Constant, Scope, Template
from skillpin.faults import listed
from skillpin.files.file import File
from skillpin.flows.plan import BoundSkill, Plan, PlannedStep
from skillpin.journal.usage import count_tokens
from skillpin.packs.controls import Policy
from skillpin.packs.effects import Effects
from skillpin.packs.pack import Skill
from skillpin.records import Json, StepRecord
from skillpin.schemas.validation import compile_schema
from skillpin.state import EventData, FlowState, QuestionText, StepState
from skillpin.values import fingerprint, freeze, from_json

if TYPE_CHECKING:
    from skillpin.execution.durable import DurablePass

__tracebackhide__ = True

T = TypeVar("T")
_MAX_LOG_LINES = 100
_MAX_LINE_LENGTH = 2000


class Steps(Protocol):
    """The part of `StepRunner` that an attempt needs, to run steps below itself."""

    ports: Ports
    run: dict[str, str]
    run_flow: Callable[[Plan, Json, Frame, FlowState], Awaitable[Json]]

    def run_step(
        self,
        planned: PlannedStep,
        scope: Scope,
        path: str,
        frame: Frame,
        *,
        is_declared_step: bool = False,
        state: StepState | None = None,
    ) -> Awaitable[StepRecord]:
        """Recall or run a step."""

    def end(self, record: StepRecord, frame: Frame, problem: BaseException | None = None) -> Awaitable[None]:
        """Set a step's status, and make its record durable."""


def frame_below(record: StepRecord, frame: Frame, bound: BoundSkill, rejected: RejectedWork | None = None) -> Frame:
    """Return the frame of the steps below a step.

    A further attempt finds those steps as the last one left them. A new generation starts them anew, under new paths.
    """
    budgets = frame.budgets
    if bound.skill.budget:
        budgets = (*budgets, Budget(f"{record.path}.", bound.skill.budget, bound.pin))
    return Frame(
        prefix=prefix_of(record.path, generation=record.state_or_empty.get("take", 0)),
        parent_attempt=record.attempts,
        depth=frame.depth + 1,
        warnings=record.warnings,
        budgets=budgets,
        rejected=rejected,
    )


class ContextBackend:
    """Carries out what a skill asks of its `Context`, or a kind of its `Attempt`. Those classes describe each method.

    Attributes:
        is_paused: This attempt must wait for an answer or a time.
        is_over: The attempt has ended, although an abandoned function may still be running.
        stopped_by: An error that fails the attempt, even if the skill catches it.
        rejected: What had finished below the step in attempts that a check rejected.
        step_options: The values of the step's keys that plugins add.
        has_files: The attempt's code has made a file, or has taken the path of one.
    """

    # Few attempts need these, so they are class defaults and cost nothing to set up.
    rejected: RejectedWork | None = None
    stopped_by: SkillError | None = None
    step_options: Mapping[str, Any] = MappingProxyType({})
    _earlier_calls: divergence.EarlierCalls | None = None
    _names_used: Counter[str] | None = None
    _records_work = False
    has_files = False

    def __init__(self, steps: Steps, bound: BoundSkill, record: StepRecord, frame: Frame) -> None:
        self._steps = steps
        self._ports = steps.ports
        self._bound = bound
        self._record = record
        self._frame = frame
        self.loop = asyncio.get_running_loop()
        self.is_paused = False
        self.is_over = False

    @property
    def _below(self) -> Frame:
        return frame_below(self._record, self._frame, self._bound, self.rejected)

    @cached_property
    def durable(self) -> DurablePass:
        """What makes the calls and the steps of a function that has `use` or `ctx.step`."""
        from skillpin.execution.durable import DurablePass

        return DurablePass(self, self._steps, self._bound, self._record, self._below)

    # Files

    @cached_property
    def files(self) -> StepFiles:
        """The files of this attempt."""
        assert self._ports.files
        return StepFiles(self._ports.files, self._ports.secrets, self.warn)

    def add_file(self, file: File) -> bool:
        """Keep a file until the attempt is over. Return False if it already is. May be called from any thread."""
        self.has_files = True
        self.files.seen[id(file)] = file
        return not self.is_over

    def drafts(self) -> os.PathLike[str]:
        """Return the folder in which a new file has its bytes."""
        return self.files.run_files.store.drafts

    def open_files(self, inputs: Json) -> Awaitable[Json]:
        """Return the skill's inputs with a `File` for each file, ready to be read."""
        return self.files.open_inputs(self._bound.skill.inputs, inputs)

    def _call_with_files(
        self,
        bound: BoundSkill,
        inputs: Mapping[str, Any],
        call: Callable[[Mapping[str, Any]], Coroutine[Any, Any, Json]],
    ) -> Awaitable[Json]:
        """Make a call, once the files among its inputs are stored. Its outputs come with a `File` for each file."""
        skill = bound.skill
        if not (self.has_files or skill.inputs.has_files or skill.outputs.has_files):
            return self._on_scheduler_loop(call(inputs))

        async def call_with_files() -> Json:
            outputs = await call(await self.files.keep_inputs(skill.inputs, inputs))
            return self.files.with_files(skill.outputs, outputs)

        return self._on_scheduler_loop(call_with_files())

    # Facts about the attempt

    def skills(self) -> dict[str, Skill]:
        """Return the skills that this one may call, by pin."""
        return {pin: bound.skill for pin, bound in self._bound.requires.items()}

    def effects_of(self, pin: str) -> Effects:
        """Return the strongest effects that a call of one of those can reach."""
        return self._bound.requires[pin].reached_effects

    def caller(self) -> Mapping[str, Any]:
        """Return who asked for the run."""
        return self._ports.caller

    def run(self) -> Mapping[str, Any]:
        """Describe the run."""
        ports = self._ports
        return {"id": ports.run_id, "flow": ports.flow, "is_trial": ports.is_trial, "is_replay": bool(ports.replay)}

    def place(self) -> Json:
        """Return what names this attempt in events."""
        return {"run": dict(self._steps.run), "step": self._record.path, "started": self._record.began}

    def options(self) -> Mapping[str, Any]:
        """Return the values of the step's keys that plugins add."""
        return self.step_options

    def rejections(self) -> list[str]:
        """Return why the results of earlier attempts failed the schema or a check."""
        errors = [attempt["error"] for attempt in self._record.state_or_empty.get("tries", ())]
        return [error["message"] for error in errors if error and error["code"] in ("bad-output", "check-failed")]

    def is_given_up(self) -> bool:
        """Return whether a timeout or a cancel is stopping the attempt."""
        return is_past_deadline()

    def tokens_left(self) -> int | None:
        """Return what is left of the tightest budget, or None if there is no budget."""
        spent = self._ports.recorder.tokens
        return min((budget.tokens - spent(budget.prefix) for budget in self._below.budgets), default=None)

    # Warnings, progress, logs and secrets

    def warn(self, code: str, message: str) -> None:
        """Add a warning to the step."""
        self._record.warn(code, self._ports.secrets.mask(message))

    def exclude_from_cache(self) -> None:
        """Keep the step's result out of the cache, and that of every step above it: it rests on what no key covers."""
        self._record.set_state(no_cache=True)

    def progress(self, done: float, total: float | None, message: str) -> None:
        """Send a progress event."""
        data: EventData = {"done": done, "total": total, "message": self._ports.secrets.mask(message)}
        self._ports.recorder.report("progress", self._record, data)

    def log(self, line: logging.LogRecord) -> None:
        """Keep a log line with the step. May be called from any thread. Lines are written about once a second."""
        if self.is_over or line.levelno < logging.INFO:
            return
        with suppress(TypeError, ValueError, RuntimeError):  # A line that cannot be formatted; a loop that has closed.
            text = logging.Formatter().format(line)[:_MAX_LINE_LENGTH].encode(errors="backslashreplace").decode()
            lines = self._record.set_state().setdefault("logs", [])
            is_first_this_second = not lines or int(lines[-1]["at"]) != int(line.created)
            lines.append({"at": line.created, "level": line.levelname.lower(), "message": text})
            del lines[:-_MAX_LOG_LINES]
            if is_first_this_second:
                self.loop.call_soon_threadsafe(self.loop.call_later, 1, self._write_logs)

    def _write_logs(self) -> None:
        if not self.is_over:
            self._ports.recorder.note(self._record, is_news=False)

    def secret(self, name: str) -> None:
        """Mask the value of this environment variable from now on."""
        self._ports.secrets.add(os.environ[name])

    # Questions and sleep

    def ask(self, question: str, schema: Any, expires: str | float | None = None) -> Awaitable[Any]:
        """Return the answer to a question, or pause until there is one."""
        if isinstance(schema, str):
            schema = {"type": schema}
        try:
            asked: QuestionText = freeze({"question": str(question), "schema": schema})[0]
            compile_schema(asked["schema"])
        except ValueError as error:
            message = f"the schema of the question is not valid: {getattr(error, 'message', error)}"
            raise SkillError(message, "bad-input", retry=False) from None
        seconds = None if expires is None else sleeping.seconds_to_wait(expires)
        return self._on_scheduler_loop(self._ask(asked, seconds))

    async def _ask(self, question: QuestionText, expires: float | None) -> Any:
        key = self._below.prefix + self._unique(fingerprint(question))
        ask = partial(self._find_answer, key, expiring(question, expires, self._ports.clock.now()))
        answer = await (self.durable.ask(ask) if self._bound.is_durable else ask())
        self.warn_of_restart()
        return answer

    async def _find_answer(self, key: str, question: QuestionText) -> Any:
        """Ask a question. One whose expiry has failed an earlier attempt is asked anew, and any other stays expired."""
        tries = self._record.state_or_empty.get("tries", ())
        failures = [attempt["error"]["data"] for attempt in tries if attempt["error"]]
        while True:
            try:
                return await self._ports.recorder.ask(key, self._record, question)
            except ExpiredError as error:
                if error.data not in failures:
                    raise
            key += "+"

    def sleep(self, duration: str | float) -> Awaitable[None]:
        """Return once a length of time has passed since this sleep first began, or pause until then."""
        return self._on_scheduler_loop(self._sleep(sleeping.seconds_to_wait(duration)))

    async def _sleep(self, seconds: float) -> None:
        self.exclude_from_cache()  # A cached result would come without the wait.
        await self.durable.sleep(seconds)
        self.warn_of_restart()

    def warn_of_restart(self) -> None:
        """Warn if an `at_most_once` function has run again after a wait, be it its own or that of a call."""
        record = self._record
        has_restarted = record.state_or_empty.get("starts", 0) > 1 and not self._records_work
        if has_restarted and all(warning["code"] != "ran-again" for warning in record.warnings):
            message = "it is `at_most_once`, but ran again from its start to take an answer or to wake"
            self.warn("ran-again", f"{message}. Wait before any side effect, or put the side effect in a `ctx.call`")

    # Work that a kind records

    def record(
        self, role: str, inputs: Json, work: Callable[[], Awaitable[Json]], attributes: Json | None
    ) -> Awaitable[Json]:
        """Do `work` as a step below this one, or recall its result."""
        return self._on_scheduler_loop(self._record_work(role, inputs, work, attributes))

    def recall(self, role: str, inputs: Json) -> Awaitable[Json | None]:
        """Return the recorded result of such work, or None."""

        async def find() -> Json | None:
            record = self._finished_work(f"{self._below.prefix}{role}-{fingerprint(freeze(inputs)[0])}")
            return record.value if record else None

        return self._on_scheduler_loop(find())

    def _finished_work(self, path: str) -> StepRecord | None:
        self._records_work = True
        record = self._ports.recorder.recall(path)
        return record if record and record.status == "succeeded" else None

    async def _record_work(
        self, role: str, inputs: Json, work: Callable[[], Awaitable[Json]], attributes: Json | None
    ) -> Json:
        frame, ports = self._below, self._ports
        given, given_text = freeze(inputs)
        path = frame.prefix + self._unique(f"{role}-{fingerprint(given)}")
        if finished := self._finished_work(path):
            self._enforce_budgets(frame)
            recalled: Json = finished.value
            return recalled

        self._enforce_budgets(frame, needed=1)
        record = StepRecord(
            path,
            uses=self._record.uses,
            digest=self._record.digest,
            started=ports.clock.now(),
            status="running",
            attempts=1,
            inputs=given_text,
            given=given,
            state={"role": role, "attributes": attributes} if attributes else {"role": role},
        )
        ports.recorder.note(record)
        try:
            result = await work()
            value, text = freeze(await self.files.keep_outputs(None, result) if self.has_files else result)
            refuse_secrets(self._bound, text, ports.secrets)
        except Paused as pause:
            await self._steps.end(record, frame, pause)
            raise
        except Exception as error:
            await self._steps.end(record, frame, SkillError.from_exception(error))
            raise

        record.value, record.outputs = value, text
        self._count_usage(record, frame)
        await self._steps.end(record, frame)
        self._enforce_budgets(frame)
        return _copy(value)

    def _count_usage(self, record: StepRecord, frame: Frame) -> None:
        """Keep the `tokens`, `model` and `cost` of recorded work in its state, and count them against the budgets."""
        value, state = record.value, record.set_state()
        if "tokens" in value:
            for key in ("tokens", "model", "cost"):
                if key in value:
                    state[key] = value[key]
        for prefix in dict.fromkeys(budget.prefix for budget in frame.budgets):
            self._ports.recorder.tokens(prefix, count_tokens(value.get("tokens", {})))

    def _enforce_budgets(self, frame: Frame, needed: int = 0) -> None:
        """Raise `SkillError` if a budget is exceeded, or has no room for `needed` more tokens."""
        for budget in frame.budgets:
            spent = self._ports.recorder.tokens(budget.prefix)
            if spent + needed > budget.tokens:
                message = f"{budget.owner} has used {spent:,} tokens, and its budget is {budget.tokens:,}"
                raise SkillError(message, "budget", {"tokens": spent, "budget": budget.tokens}, retry=False)

    # Calls of other skills

    def call(self, pin: str, inputs: Mapping[str, Any]) -> Awaitable[Json]:
        """Call one of the skills that this one requires."""
        required = self._bound.requires
        matches = [bound for bound in required.values() if pin in (bound.pin, bound.skill.pin.name)]
        if len(matches) != 1:
            rule = f"{self._bound.pin} may call only what it lists under `requires`, which is {listed(required)}"
            raise SkillError(f"cannot call {pin}: {rule}", "not-required", retry=False)
        bound = matches[0]
        if self._bound.is_durable:
            return self._call_with_files(bound, inputs, partial(self.durable.call, PlannedStep.alone(bound, {})))
        return self._call_with_files(bound, inputs, partial(self.invoke, "call", bound))

    def use(self, key: str, inputs: Mapping[str, Any]) -> Awaitable[Json]:
        """Call the skill of a `use` that was found in this one's source."""
        site = self._bound.sites.get(key)
        if not site:
            rule = f"{self._bound.pin} may call only a `use` that is written, with literals, in its own files"
            raise SkillError(f"cannot call {from_json(key)[0]}: {rule}", "not-required", retry=False)
        return self._call_with_files(site.call.bound, inputs, partial(self.durable.call, site))

    def step(
        self, name: str, effects: Any, work: Callable[[], Awaitable[Any]], captured: Mapping[str, Any]
    ) -> Awaitable[Any]:
        """Do the work of a `ctx.step`, or recall its result."""

        async def work_and_keep_files() -> Any:
            result = await work()
            return (await self.files.keep_outputs(None, {"result": result}))["result"] if self.has_files else result

        async def step() -> Any:
            result = await self.durable.step(name, effects or "undeclared", work_and_keep_files, captured)
            return self.files.with_any_files(result) if isinstance(result, dict | list) else result

        return self._on_scheduler_loop(step())

    async def invoke(
        self, role: str, bound: BoundSkill, inputs: Mapping[str, Any], policy: Policy | None = None
    ) -> Json:
        """Run a skill as a step below this one, and return its outputs.

        The step's path is made from the `role`, the pin and the inputs, so the order of calls does not matter.
        """
        frame = self._below
        given = freeze_inputs(bound, inputs, frame.depth)
        constants: dict[str, Template] = {name: Constant(bound.skill.node, value) for name, value in given.items()}
        path = frame.prefix + self._unique(f"{role}-{fingerprint([bound.pin, given])}")
        if self._ports.replay:
            path = self._ports.replay.path_of_call(path, bound, given)
        planned = PlannedStep.alone(bound, constants, policy)
        if role == "call":
            await self._guard_against_repeat(bound, frame.prefix, path)
            record = await self._run_call(planned, given, path, frame)
        else:
            record = await self._steps.run_step(planned, {}, path, frame)
        if record.status == "paused":
            raise Paused
        return outputs_of_call(record, frame.warnings)

    async def _run_call(self, planned: PlannedStep, given: Json, path: str, frame: Frame) -> StepRecord:
        """Recall or run a call that the skill itself makes, with the approval that it asks for that tool."""
        if self._bound.keeps_work and (failure := self._settled_failure(path, frame)):
            return failure
        called = planned.call.bound
        question = self._bound.approvals.get(called.pin)
        if not question:
            return await self._steps.run_step(planned, {}, path, frame)
        needs_other = called.pin in self._bound.other_approvers
        expires = self._bound.approval_expiries.get(called.pin)
        step = replace(planned.step, approve=question, needs_other_approver=needs_other, expires=expires)
        planned = replace(planned, step=step)
        scope = {"inputs": {**called.skill.inputs.defaults, **given}, "run": self._steps.run}
        return await self._steps.run_step(planned, scope, path, frame, is_declared_step=True)

    def _settled_failure(self, path: str, frame: Frame) -> StepRecord | None:
        """Return the failed call at this path if it is to stay failed: a person said no, or the skill has gone on.

        An agent may have done something else in its place, so a success now would be a second side effect.
        """
        call = self._ports.recorder.recall(path)
        if not call or not call.error or not call.ended:
            return None
        if call.error["code"] == "rejected":
            return call
        others = self._ports.recorder.recall_below(frame.prefix)
        return call if any(other.status == "succeeded" and other.started >= call.ended for other in others) else None

    async def _guard_against_repeat(self, bound: BoundSkill, prefix: str, path: str) -> None:
        """Stop a new call that may be a finished one with other inputs, or ask a person about it."""
        if self.stopped_by:
            raise self.stopped_by
        if not self._earlier_calls:
            records = self._ports.recorder.recall_below(f"{prefix}call-")
            self._earlier_calls = divergence.EarlierCalls(self._record, prefix, records)
        earlier = self._earlier_calls
        if earlier.match(path, bound.pin):
            return

        if earlier.has_unmatched(bound.pin):
            await asyncio.sleep(0)  # The calls that were started together with this one get to match first.
        if replaced := earlier.replaced_by(bound.pin):
            await self._judge_replacement(bound, earlier, replaced)
        if self.stopped_by:
            raise self.stopped_by
        earlier.note_new(bound.pin)

    async def _judge_replacement(
        self, bound: BoundSkill, earlier: divergence.EarlierCalls, replaced: divergence.EarlierCall
    ) -> None:
        """Set `stopped_by` if a new call may not take the place of an earlier one."""
        record = self._record
        what = f"has already called {replaced.uses}, and would now call it with other inputs"
        if bound.reaches_at_most_once or earlier.was_stopped:
            question = approval(f'Step "{record.path}" {what}. Call it again? The earlier call was:', replaced.given)
            key = f"{replaced.path} replace {record.state_or_empty.get('base', 0)}"
            answer = await self._ports.recorder.ask(key, record, question)
            if not answer:
                self.stopped_by = rejected_error(f"it {what}, which was not approved", answer)
        elif earlier.is_proof(replaced):
            message = f"{self._bound.pin} ran again after an answer. It {what}. {divergence.REMEDY}"
            self.stopped_by = SkillError(message, divergence.CODE, retry=False)

    def warn_of_divergence(self, *, is_complete: bool) -> None:
        """Warn if this pass of the function left out finished calls, and made others."""
        if self._earlier_calls and (pins := self._earlier_calls.abandoned(is_complete=is_complete)):
            message = f"it ran again, and made other calls in place of its finished calls of {listed(pins, 5)}"
            self.warn(divergence.CODE, f"{message}, so a side effect may have happened twice. {divergence.REMEDY}")

    def _unique(self, name: str) -> str:
        """Return `name`, with a number added from its second use in this attempt."""
        self._names_used = self._names_used or Counter()
        self._names_used[name] += 1
        uses = self._names_used[name]
        return name if uses == 1 else f"{name}-{uses}"

    async def _on_scheduler_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` on the scheduler's event loop.

        A plain function may run a loop of its own to ask or to call, and may have been abandoned meanwhile.
        """
        if self.is_over:
            work.close()
            if self._bound.is_durable:  # A branch that its function has left behind ends without a word.
                raise asyncio.CancelledError
            raise SkillError("this attempt is over", "timeout")
        try:
            if asyncio.get_running_loop() is self.loop:
                return await work
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))
        except Paused:
            self.is_paused = True  # Even if the skill catches it.
            raise


def _copy(outputs: Json) -> Json:
    """Return a copy that the skill may change without changing the record."""
    copy: Json = freeze(outputs)[0]
    return copy
