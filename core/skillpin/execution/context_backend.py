"""What one attempt can start below itself: questions, and calls of other skills. Both are journaled, and replayed."""

from __future__ import annotations

import asyncio
import logging
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, Protocol

from skillpin import limits
from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution import divergence
from skillpin.execution.contract import refuse_secrets
from skillpin.execution.deadlines import is_past_deadline
from skillpin.execution.ports import Budget, Frame, Ports
from skillpin.execution.rejected import RejectedWork, prefix_of
from skillpin.expressions.templates import Constant, Scope, Template
from skillpin.faults import listed
from skillpin.flows.plan import Bound, Plan, PlannedStep
from skillpin.packs.controls import Policy
from skillpin.packs.pack import Skill
from skillpin.records import Json, StepError, StepRecord
from skillpin.schemas.validation import compile_schema
from skillpin.values import NotJsonError, fingerprint, freeze

__tracebackhide__ = True

_MOST_LINES = 100
_LONGEST_LINE = 2000


class StepRunner(Protocol):
    ports: Ports
    run: dict[str, str]
    run_flow: Callable[[Plan, Json, Frame, Json], Awaitable[Json]]

    def run_step(self, planned: PlannedStep, scope: Scope, path: str, frame: Frame) -> Awaitable[StepRecord]: ...

    def end(self, record: StepRecord, frame: Frame, problem: BaseException | None = None) -> Awaitable[None]: ...


def frame_below(record: StepRecord, frame: Frame, bound: Bound, rejected: RejectedWork | None = None) -> Frame:
    """A further attempt finds its inner steps as it left them. A new `take` starts them afresh, under new paths."""
    take, tokens = record.state and record.state.get("take"), bound.skill.budget
    budgets = (*frame.budgets, Budget(f"{record.path}.", tokens, bound.pin)) if tokens else frame.budgets
    prefix = prefix_of(record.path, take or 0)
    return Frame(prefix, record.attempts, frame.depth + 1, record.warnings, budgets=budgets, rejected=rejected)


class AttemptHost:
    # What few attempts need is left to these defaults.
    rejected: RejectedWork | None = None
    step_options: Mapping[str, Any] = MappingProxyType({})
    stopped_by: SkillError | None = None  # Fails the attempt, even if the skill catches it.
    _earlier: divergence.EarlierCalls | None = None
    _records_work = False

    def __init__(self, steps: StepRunner, bound: Bound, record: StepRecord, frame: Frame) -> None:
        self._steps = steps
        self._bound = bound
        self._record = record
        self._frame = frame
        self._loop = asyncio.get_running_loop()
        self._seen: Counter[str] | None = None
        self.is_paused = self.is_over = False

    @property
    def _below(self) -> Frame:
        return frame_below(self._record, self._frame, self._bound, self.rejected)

    def skills(self) -> dict[str, Skill]:
        return {pin: bound.skill for pin, bound in self._bound.requires.items()}

    def caller(self) -> Mapping[str, Any]:
        return self._steps.ports.caller

    def run(self) -> Mapping[str, Any]:
        ports = self._steps.ports
        return {"id": ports.run_id, "flow": ports.flow, "is_trial": ports.is_trial}

    def place(self) -> Json:
        return {"run": dict(self._steps.run), "step": self._record.path, "started": self._record.began}

    def rejections(self) -> list[str]:
        errors = [each["error"] for each in (self._record.state or {}).get("tries", ())]
        return [error["message"] for error in errors if error and error["code"] in ("bad-output", "check-failed")]

    def options(self) -> Mapping[str, Any]:
        return self.step_options

    def warn(self, code: str, message: str) -> None:
        self._record.warn(code, self._steps.ports.secrets.mask(message))

    def is_given_up(self) -> bool:
        return is_past_deadline()

    def tokens_left(self) -> int | None:
        spent = self._steps.ports.journal.tokens
        return min((budget.tokens - spent(budget.prefix) for budget in self._below.budgets), default=None)

    def progress(self, done: float, total: float | None, message: str) -> None:
        data = {"done": done, "total": total, "message": self._steps.ports.secrets.mask(message)}
        self._steps.ports.journal.report("progress", self._record, data)

    def log(self, line: logging.LogRecord) -> None:
        """From any thread. The step's last lines are kept with it."""
        if self.is_over or line.levelno < logging.INFO:
            return
        with suppress(TypeError, ValueError, RuntimeError):  # A line that cannot be formatted; a loop that has closed.
            text = logging.Formatter().format(line)[:_LONGEST_LINE].encode(errors="backslashreplace").decode()
            lines = self._record.remember().setdefault("logs", [])
            is_due = not lines or int(lines[-1]["at"]) != int(line.created)
            lines.append({"at": line.created, "level": line.levelname.lower(), "message": text})
            del lines[:-_MOST_LINES]
            if is_due:
                self._loop.call_soon_threadsafe(self._loop.call_later, 1, self._write_logs)

    def _write_logs(self) -> None:
        if not self.is_over:
            self._steps.ports.journal.note(self._record, is_news=False)

    def secret(self, name: str) -> None:
        self._steps.ports.secrets.add(os.environ[name])

    def call(self, pin: str, inputs: Mapping[str, Any]) -> Awaitable[Json]:
        meant = [bound for bound in self._bound.requires.values() if pin in (bound.pin, bound.skill.pin.name)]
        if len(meant) != 1:
            message = (
                f"{self._bound.pin} may call only what it lists under `requires`, which is "
                f"{listed(self._bound.requires)}"
            )
            raise SkillError(f"cannot call {pin}: {message}", "not-required", retry=False)
        return self._for_skill(self.invoke("call", meant[0], inputs))

    def ask(self, question: str, schema: Any) -> Awaitable[Any]:
        try:
            asked = freeze(
                {"question": str(question), "schema": {"type": schema} if isinstance(schema, str) else schema}
            )[0]
            compile_schema(asked["schema"])
        except ValueError as error:
            message = f"the schema of the question is not valid: {getattr(error, 'message', error)}"
            raise SkillError(message, "bad-input", retry=False) from None
        return self._for_skill(self._ask(asked))

    async def _ask(self, asked: Json) -> Any:
        key = self._below.prefix + self._unique(fingerprint(asked))
        answer = await self._steps.ports.journal.ask(key, self._record, asked)
        is_restarted = (self._record.state or {}).get("starts", 0) > 1 and not self._records_work
        if is_restarted and all(warning["code"] != "ran-again" for warning in self._record.warnings):
            message = "it is `at_most_once`, but ran again from its start to take an answer"
            self.warn("ran-again", f"{message}. Ask before any side effect, or put the side effect in a `ctx.call`")
        return answer

    def record(self, role: str, inputs: Json, work: Callable[[], Awaitable[Json]]) -> Awaitable[Json]:
        return self._for_skill(self._recorded(role, inputs, work))

    def recall(self, role: str, inputs: Json) -> Awaitable[Json | None]:
        async def recalled() -> Json | None:
            record = self._recall(f"{self._below.prefix}{role}-{fingerprint(freeze(inputs)[0])}")
            return record.value if record else None

        return self._for_skill(recalled())

    def _recall(self, path: str) -> StepRecord | None:
        journal, self._records_work = self._steps.ports.journal, True
        if self._record.attempts > 1:
            journal.expect_recalls()
        record = journal.recall(path)
        return record if record and record.status == "succeeded" else None

    async def _recorded(self, role: str, inputs: Json, work: Callable[[], Awaitable[Json]]) -> Json:
        frame, ports, (given, text) = self._below, self._steps.ports, freeze(inputs)
        path = frame.prefix + self._unique(f"{role}-{fingerprint(given)}")
        if record := self._recall(path):
            self._hold_to_budgets(frame, 0)
            return record.value  # type: ignore[no-any-return]
        self._hold_to_budgets(frame, 1)
        record = StepRecord(path, self._record.uses, self._record.digest, ports.clock.now(), "running", 1)
        record.given, record.inputs, record.state = given, text, {"role": role}
        ports.journal.note(record)
        try:
            value, text = freeze(await work())
            refuse_secrets(self._bound, text, ports.secrets)
        except (Exception, Paused) as error:
            await self._steps.end(
                record, frame, error if isinstance(error, Paused) else SkillError.from_exception(error)
            )
            raise
        record.value, record.outputs = value, text
        record.remember(
            **{key: value[key] for key in ("tokens", "model", "cost") if "tokens" in value and key in value}
        )
        for prefix in dict.fromkeys(budget.prefix for budget in frame.budgets):
            ports.journal.tokens(prefix, sum(value.get("tokens", {}).values()))
        await self._steps.end(record, frame)
        self._hold_to_budgets(frame, 0)
        return freeze(value)[0]  # type: ignore[no-any-return]

    def _hold_to_budgets(self, frame: Frame, needed: int) -> None:
        for prefix, tokens, owner in frame.budgets:
            if (spent := self._steps.ports.journal.tokens(prefix)) + needed > tokens:
                message = f"{owner} has used {spent:,} tokens, and its budget is {tokens:,}"
                raise SkillError(message, "budget", {"tokens": spent, "budget": tokens}, retry=False)

    async def invoke(self, role: str, bound: Bound, inputs: Mapping[str, Any], policy: Policy | None = None) -> Json:
        """Run a skill as a step below this one. It goes by its inputs, so the order of calls does not matter."""
        frame = self._below
        if frame.depth > limits.NESTING:
            message = f"calls are nested more than {limits.NESTING} levels deep. Use a loop, or end the recursion."
            raise SkillError(message, "limit", retry=False)
        try:
            given = freeze(inputs)[0]
        except NotJsonError as error:
            raise SkillError(f"the inputs of {bound.pin} are not JSON: {error}", "bad-input", retry=False) from None
        constants: dict[str, Template] = {name: Constant(bound.skill.node, value) for name, value in given.items()}
        name = self._unique(f"{role}-{fingerprint([bound.pin, given])}")
        if role == "call":
            await self._guard_against_repeat(bound, frame.prefix, name)
        record = await self._steps.run_step(PlannedStep.alone(bound, constants, policy), {}, frame.prefix + name, frame)
        if record.status == "paused":
            raise Paused
        frame.warnings.extend(record.warnings)
        if record.error:
            raise StepError(record.error)
        return freeze(record.value)[0]  # type: ignore[no-any-return]

    async def _guard_against_repeat(self, bound: Bound, prefix: str, name: str) -> None:
        """Stop a new call that may be a finished one with other inputs, or ask a person about it."""
        if self.stopped_by:
            raise self.stopped_by
        journal, record = self._steps.ports.journal, self._record
        if not self._earlier:
            self._earlier = divergence.EarlierCalls(record, prefix, journal.recall_below(f"{prefix}call-"))
        earlier = self._earlier
        if earlier.match(prefix + name, bound.pin):
            return
        if earlier.has_unmatched(bound.pin):
            await asyncio.sleep(0)  # The calls that were started together with this one get to match first.
        if replaced := earlier.replaced_by(bound.pin):
            what = f"has already called {replaced.uses}, and would now call it with other inputs"
            if bound.reaches_at_most_once or earlier.was_stopped:
                text = f'Step "{record.path}" {what}. Call it again? The earlier call was:'
                question = {"question": text, "schema": {"type": "boolean"}}
                key = f"{replaced.path} replace {(record.state or {}).get('base', 0)}"
                if not await journal.ask(key, record, {**question, "inputs": replaced.given}):
                    self.stopped_by = SkillError(f"it {what}, which was not approved", "rejected")
            elif earlier.is_proof(replaced):
                message = f"{self._bound.pin} ran again after an answer. It {what}. {divergence.REMEDY}"
                self.stopped_by = SkillError(message, divergence.CODE, retry=False)
        if self.stopped_by:
            raise self.stopped_by
        earlier.note_new(bound.pin)

    def warn_of_divergence(self, is_complete: bool) -> None:
        """Warn if this pass of the function left out finished calls, and made others."""
        if self._earlier and (pins := self._earlier.abandoned(is_complete)):
            message = f"it ran again, and made other calls in place of its finished calls of {listed(pins, 5)}"
            self.warn(divergence.CODE, f"{message}, so a side effect may have happened twice. {divergence.REMEDY}")

    def _unique(self, name: str) -> str:
        self._seen = self._seen or Counter()
        self._seen[name] += 1
        return name if self._seen[name] == 1 else f"{name}-{self._seen[name]}"

    async def _for_skill(self, work: Coroutine[Any, Any, Any]) -> Any:
        """A plain function may run a loop of its own to ask or to call, and may have been abandoned meanwhile."""
        if self.is_over:
            work.close()
            raise SkillError("this attempt is over", "timeout")
        try:
            if asyncio.get_running_loop() is self._loop:
                return await work
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
        except Paused:
            self.is_paused = True  # Even if the skill catches it.
            raise
