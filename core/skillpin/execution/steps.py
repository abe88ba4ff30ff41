"""The life of one step, or one item of a loop, in the journal: recalled, or run and recorded."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.attempts import Attempts
from skillpin.execution.context_backend import frame_below
from skillpin.execution.ports import Frame, Ports
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, as_text, holds
from skillpin.flows.plan import Plan, PlannedStep
from skillpin.records import Json, StepRecord, error_record
from skillpin.values import fingerprint

RunFlow = Callable[[Plan, Json, Frame, Json], Awaitable[Json]]
# The ways in which a step can end without a result.
ENDINGS = (AbsentError, ExpressionError, SkillError, Paused)


class Steps:
    def __init__(self, ports: Ports, run_flow: RunFlow) -> None:
        self.ports = ports
        self.run = {"id": ports.run_id, "started_at": ports.started_at}
        self.run_flow = run_flow

    def recall(self, planned: PlannedStep, path: str, frame: Frame, keeps_failure: bool) -> StepRecord:
        """The step's record. It has `ended` if the step is finished and must not run again."""
        bound, record = planned.call.bound, self.ports.journal.recall(path)
        if not record or record.status == "skipped":  # A skip follows from other steps, which may have run since.
            return StepRecord(path, bound.pin, bound.skill.pack.digest, self.ports.clock.now())
        if record.status in ("succeeded", "degraded"):
            return record
        state = record.state = record.state or {}
        if record.status == "failed":
            if keeps_failure or state["epoch"] >= frame.epoch:
                return record
            record.status, record.error, state["base"] = "pending", None, record.attempts
            record.forget("gave_up", "due", "spent", "lost")
        elif record.status == "paused" and bound.requires and "doubt" not in state:
            state["paused"] = record.attempts
        elif (
            record.status in ("running", "cancelled")
            and record.attempts > state.get("closed", 0)
            and "unchecked" not in state
        ):
            record.log_attempt(None, "interrupted", None)
            state["doubt"] = True
        record.uses, record.digest, record.ended = bound.pin, bound.skill.pack.digest, None
        return record

    def end(self, record: StepRecord, frame: Frame, problem: BaseException | None = None) -> Awaitable[None]:
        """Settle the step's status by what was raised, if anything, and make it durable."""
        if isinstance(problem, Paused):
            record.status = "paused"
            record.remember().setdefault("began", record.started)  # So that going on sets it anew.
            return self.ports.journal.save(record)
        if isinstance(problem, AbsentError):
            record.status = "skipped"
        elif problem:
            error = problem if isinstance(problem, SkillError) else SkillError(str(problem), "expression")
            record.status, record.error = "failed", error_record(error, record.path, self.ports.secrets)
            record.remember(epoch=frame.epoch)
        elif record.status != "degraded":
            record.status = "succeeded"
        record.ended = self.ports.clock.now()
        return self.ports.journal.save(record)

    async def run_step(
        self, planned: PlannedStep, scope: Scope, path: str, frame: Frame, is_whole: bool = False
    ) -> StepRecord:
        """Only a step that `is_whole`, and not an item or a call, has a condition and an approval."""
        step = planned.step
        record = self.recall(planned, path, frame, is_whole and step.continues)
        if record.ended is not None:
            return record
        try:
            if is_whole and step.condition and not holds(step.condition, scope):
                raise AbsentError
            attempts = Attempts(self, planned, scope, record, frame)
            if is_whole and step.approve and not (record.state or {}).get("round"):
                await self.approve(planned, scope, record, attempts.admit()[1])
            await attempts.run()
        except ENDINGS as problem:
            await self.end(record, frame, problem)
        else:
            await self.end(record, frame)
        return record

    async def approve(self, planned: PlannedStep, scope: Scope, record: StepRecord, inputs: Any) -> None:
        """A yes holds for exactly these inputs. After a no, a resume asks anew."""
        assert planned.step.approve
        refusals = (record.state or {}).get("refusals", 0)
        question = {
            "question": as_text(planned.step.approve.render(scope)),
            "schema": {"type": "boolean"},
            "inputs": inputs,
        }
        if not await self.ports.journal.ask(
            f"{record.path} approve {refusals} {fingerprint(inputs)}", record, question
        ):
            record.remember(refusals=refusals + 1)
            raise SkillError(f"it was not approved: {question['question']}", "rejected")

    async def pass_over(self, planned: PlannedStep, record: StepRecord, frame: Frame) -> StepRecord:
        """For a step that may not start. If it is a flow that was cut off, that flow's `always` steps still run."""
        plan = planned.call.bound.plan
        if frame.stop and plan and record.ended is None and record.attempts and record.given is not None:
            with suppress(SkillError, Paused):
                await self.run_flow(
                    plan, record.given, replace(frame_below(record, frame, planned.call.bound), stop=frame.stop), {}
                )
        return record
