"""What one attempt can start below itself: questions, and calls of other skills. Both are journaled, and replayed."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, Protocol

from skillpin import limits
from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.expressions.templates import Constant, Scope, Template
from skillpin.faults import listed
from skillpin.flows.plan import Bound, Plan, PlannedStep
from skillpin.packs.controls import Policy
from skillpin.runs.ports import Frame, Ports
from skillpin.runs.records import Json, StepError, StepRecord
from skillpin.schemas.validation import compile_schema
from skillpin.values import NotJsonError, fingerprint, freeze

__tracebackhide__ = True


class StepRunner(Protocol):
    ports: Ports
    run: dict[str, str]
    run_flow: Callable[[Plan, Json, Frame, Json], Awaitable[Json]]

    def run_step(self, planned: PlannedStep, scope: Scope, path: str, frame: Frame) -> Awaitable[StepRecord]: ...


def frame_below(record: StepRecord, frame: Frame) -> Frame:
    """A further attempt finds its inner steps as it left them. A new `take` starts them afresh, under new paths."""
    take = record.state and record.state.get("take")
    return Frame(
        f"{record.path}.{take + 1}/" if take else f"{record.path}.", record.attempts, frame.depth + 1, record.warnings
    )


class AttemptHost:
    __slots__ = ("_bound", "_frame", "_loop", "_record", "_seen", "_steps", "is_over", "is_paused")

    def __init__(self, steps: StepRunner, bound: Bound, record: StepRecord, frame: Frame) -> None:
        self._steps = steps
        self._bound = bound
        self._record = record
        self._frame = frame
        self._loop = asyncio.get_running_loop()
        self._seen: Counter[str] | None = None
        self.is_paused = self.is_over = False

    def progress(self, done: float, total: float | None, message: str) -> None:
        data = {"done": done, "total": total, "message": self._steps.ports.secrets.mask(message)}
        self._steps.ports.journal.report("progress", self._record, data)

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
        key = frame_below(self._record, self._frame).prefix + self._unique(fingerprint(asked))
        return await self._steps.ports.journal.ask(key, self._record, asked)

    async def invoke(self, role: str, bound: Bound, inputs: Mapping[str, Any], policy: Policy | None = None) -> Json:
        """Run a skill as a step below this one. It goes by its inputs, so the order of calls does not matter."""
        frame = frame_below(self._record, self._frame)
        if frame.depth > limits.NESTING:
            raise SkillError(f"calls are nested more than {limits.NESTING} levels deep", "limit", retry=False)
        try:
            given = freeze(inputs)[0]
        except NotJsonError as error:
            raise SkillError(f"the inputs of {bound.pin} are not JSON: {error}", "bad-input", retry=False) from None
        constants: dict[str, Template] = {name: Constant(bound.skill.node, value) for name, value in given.items()}
        name = self._unique(f"{role}-{fingerprint([bound.pin, given])}")
        record = await self._steps.run_step(PlannedStep.alone(bound, constants, policy), {}, frame.prefix + name, frame)
        if record.status == "paused":
            raise Paused
        frame.warnings.extend(record.warnings)
        if record.error:
            raise StepError(record.error)
        return freeze(record.value)[0]  # type: ignore[no-any-return]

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
