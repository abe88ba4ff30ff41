"""Runs one step, or one item of a loop: its inputs, the skill, its outputs and its checks."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from skillpin.context import Context
from skillpin.errors import SkillError
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, Template, as_text, holds
from skillpin.flows.plan import Plan, PlannedStep
from skillpin.packs.controls import Check
from skillpin.runs.contract import admit_inputs, admit_outputs, render_inputs
from skillpin.runs.ports import Ports
from skillpin.runs.records import Json, StepRecord, error_record

RunFlow = Callable[[Plan, Json, str, list[Json]], Awaitable[Json]]


class Steps:
    def __init__(self, ports: Ports, run_flow: RunFlow) -> None:
        self.ports = ports
        self.run = {"id": ports.run_id, "started_at": ports.started_at}
        self._run_flow = run_flow

    def begin(self, planned: PlannedStep, path: str) -> StepRecord:
        bound = planned.call.bound
        return StepRecord(path, bound.pin, bound.skill.pack.digest, self.ports.clock.now())

    def end(self, record: StepRecord, problem: Exception | None = None) -> Awaitable[None]:
        """Settle the step's status by what was raised, if anything, and make it durable."""
        if isinstance(problem, AbsentError):
            record.status = "skipped"
        elif problem:
            error = problem if isinstance(problem, SkillError) else SkillError(str(problem), "expression")
            record.status, record.error = "failed", error_record(error, record.path)
        elif record.status == "running":
            record.status = "succeeded"
        record.ended = self.ports.clock.now()
        return self.ports.journal.save(record)

    async def run_step(self, planned: PlannedStep, scope: Scope, path: str, condition: Template | None) -> StepRecord:
        record = self.begin(planned, path)
        try:
            if condition and not holds(condition, scope):
                raise AbsentError
            inputs, record.inputs = admit_inputs(planned.call.bound, render_inputs(planned.call, scope))
            record.value, record.outputs = await self._attempt(planned, scope, record, inputs)
        except (AbsentError, ExpressionError, SkillError) as problem:
            await self.end(record, problem)
        else:
            await self.end(record)
        return record

    async def _attempt(
        self, planned: PlannedStep, scope: Scope, record: StepRecord, inputs: Json
    ) -> tuple[Json, bytes]:
        bound = planned.call.bound
        record.attempts += 1
        self.ports.journal.note(record)
        if self.ports.mock and (mock := self.ports.mock.get(record.path.partition("[")[0])) is not None:
            if "error" in mock:
                raise SkillError("the example says that this step fails", mock["error"])
            result = mock.get("outputs")
        elif bound.plan:
            result = await self._run_flow(bound.plan, inputs, f"{record.path}.", record.warnings)
        else:
            assert record.inputs
            context = Context(
                _Attempt(self.ports, record), bound.pin, record.attempts, f"{self.ports.run_id}/{record.path}"
            )
            result = await self.ports.executor.execute(bound, record.inputs, context)
        outputs, text = admit_outputs(bound, result)
        if bound.skill.checks:
            _run_checks(bound.skill.checks, {"inputs": inputs, "outputs": outputs, "run": self.run}, record)
        if planned.step.checks:
            _run_checks(
                planned.step.checks, {**scope, "inputs": {**scope["inputs"], **inputs}, "outputs": outputs}, record
            )
        return outputs, text


def _run_checks(checks: Iterable[Check], scope: Scope, record: StepRecord) -> None:
    for check in checks:
        unmet = f"`{check.that.node.text.strip()}` does not hold"
        try:
            if holds(check.that, scope):
                continue
            message = as_text(check.message.render(scope)) if check.message else unmet
        except AbsentError:  # The skill has run, so the step can no longer be skipped.
            message = f"{unmet}: it uses the outputs of a step that was skipped or failed"
        except ExpressionError as error:
            message = f"{unmet}: {error}"
        if not check.is_warning:
            raise SkillError(message, "check-failed")
        record.warn("check-failed", message)


class _Attempt:
    """What a `Context` speaks to."""

    __slots__ = ("_ports", "_record")

    def __init__(self, ports: Ports, record: StepRecord) -> None:
        self._ports = ports
        self._record = record

    def report(self, event: str, data: dict[str, Any]) -> None:
        self._ports.journal.report(event, self._record, data)
