"""The life of one step, or of one item of a loop: it is recalled from the journal, or it is run and recorded."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.approvals import approve_step
from skillpin.execution.attempts import StepExecution
from skillpin.execution.causes import note_cause
from skillpin.execution.context_backend import frame_below
from skillpin.execution.ports import Frame, Ports
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, holds
from skillpin.flows.plan import Plan, PlannedStep
from skillpin.records import Json, StepRecord, error_record
from skillpin.state import FlowState, StepState

RunFlow = Callable[[Plan, Json, Frame, FlowState], Awaitable[Json]]
# The exceptions by which a step ends without a result: it is skipped, it fails, or it pauses.
STEP_ENDINGS = (AbsentError, ExpressionError, SkillError, Paused)


class StepRunner:
    """Runs the steps of one run, at any depth.

    Attributes:
        run: What expressions know as `run`.
        run_flow: Runs the flow of a `flow:` skill.
    """

    def __init__(self, ports: Ports, run_flow: RunFlow) -> None:
        self.ports = ports
        self.run = {"id": ports.run_id, "started_at": ports.started_at}
        self.run_flow = run_flow

    async def run_step(
        self,
        planned: PlannedStep,
        scope: Scope,
        path: str,
        frame: Frame,
        *,
        is_declared_step: bool = False,
        state: StepState | None = None,
    ) -> StepRecord:
        """Recall or run a step, and return its record once that is durable.

        `is_declared_step` is true for a step as its flow declares it, and false for a loop's item or a skill's call.
        Only a declared step has a condition and an approval. For one with `for_each`, `Loop.run` handles those.
        A tool with `approve` counts as declared. So does a call through `use`, which has a `state` to begin with.
        """
        step = planned.step
        record = self.open_record(planned, path, frame, keep_failure=is_declared_step and step.continues_on_failure)
        if record.ended is not None:
            return record
        if state and not record.state:
            record.state = state.copy()
        try:
            if is_declared_step and step.condition and not holds(step.condition, scope):
                raise AbsentError
            execution = StepExecution(self, planned, scope, record, frame)
            if is_declared_step and step.approve and not record.state_or_empty.get("round"):
                _, inputs = execution.prepare_round()
                if not self.ports.offer or not self.ports.offer.is_certain(path, record.uses, inputs):
                    await approve_step(self.ports, planned, scope, record, inputs)
            if self.ports.replay:
                await self.ports.replay.execute(planned, scope, record, frame)
            else:
                await execution.run()
        except STEP_ENDINGS as problem:
            await self.end(record, frame, problem)
        else:
            await self.end(record, frame)
        return record

    def open_record(self, planned: PlannedStep, path: str, frame: Frame, *, keep_failure: bool) -> StepRecord:
        """Return the step's record, from the journal or new. If it has `ended`, the step must not run again.

        With `keep_failure`, a step that failed stays failed even when its run is resumed.
        """
        bound = planned.call.bound
        record = self.ports.recorder.recall(path)
        if not record or record.status == "skipped":  # A skip follows from other steps, which may have run since.
            return StepRecord(path, bound.pin, bound.skill.pack.digest, self.ports.clock.now())
        if record.status in ("succeeded", "degraded"):
            return record

        state = record.set_state()
        if record.status == "failed":
            if keep_failure or state["epoch"] >= frame.parent_attempt:
                return record
            _give_fresh_attempts(record)
        elif record.status == "paused" and bound.requires and "doubt" not in state:
            state["paused"] = record.attempts
        elif _was_interrupted(record):
            record.log_attempt(None, "interrupted", None)
            state["doubt"] = True
        record.uses = bound.pin
        record.digest = bound.skill.pack.digest
        record.ended = None
        return record

    def end(self, record: StepRecord, frame: Frame, problem: BaseException | None = None) -> Awaitable[None]:
        """Set the step's status by what was raised, if anything, and make the record durable."""
        if isinstance(problem, Paused):
            record.status = "paused"
            record.set_state().setdefault("began", record.started)  # So that a resume records a new start time.
            return self.ports.recorder.save(record)

        if isinstance(problem, AbsentError):
            record.status = "skipped"
        elif problem:
            error = problem if isinstance(problem, SkillError) else SkillError(str(problem), "expression")
            record.status = "failed"
            note_cause(record.path, error)
            record.error = error_record(error, record.path, self.ports.secrets)
            record.set_state(epoch=frame.parent_attempt)
        elif record.status != "degraded":
            record.status = "succeeded"
        record.ended = self.ports.clock.now()
        return self.ports.recorder.save(record)

    async def pass_over(self, planned: PlannedStep, record: StepRecord, frame: Frame) -> None:
        """Leave out a step that may not start. If it is a flow that was stopped half way, run its `always` steps."""
        bound = planned.call.bound
        was_under_way = record.ended is None and record.attempts and record.given is not None
        if frame.stop and bound.plan and was_under_way:
            stopped = replace(frame_below(record, frame, bound), stop=frame.stop)
            with suppress(SkillError, Paused):
                await self.run_flow(bound.plan, record.given, stopped, {})


def _give_fresh_attempts(record: StepRecord) -> None:
    """Let a failed step start again. Its earlier attempts no longer count against `retry`."""
    record.status = "pending"
    record.error = None
    record.set_state(base=record.attempts)
    record.clear_state("gave_up", "due", "spent", "lost")


def _was_interrupted(record: StepRecord) -> bool:
    """Return whether the step was stopped in an attempt, before that had given a result."""
    is_unfinished = record.status in ("running", "cancelled")
    return is_unfinished and record.has_open_attempt and "unchecked" not in record.state_or_empty
