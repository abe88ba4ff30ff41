"""Gives a step the result of its `fallback`, once its own attempts have failed."""

from skillpin.errors import SkillError
from skillpin.execution.context_backend import ContextBackend, Steps
from skillpin.execution.contract import Outputs, render_inputs, validate_outputs
from skillpin.execution.ports import Frame
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope
from skillpin.flows.plan import PlannedStep
from skillpin.packs.controls import Policy, Retry
from skillpin.records import Json, StepError, StepRecord, error_record
from skillpin.state import Error


class FallbackExecution:
    """Runs the fallback of one step."""

    def __init__(self, steps: Steps, planned: PlannedStep, record: StepRecord, frame: Frame) -> None:
        self._steps = steps
        self._planned = planned
        self._record = record
        self._frame = frame

    async def run(self, failure: SkillError, scope: Scope) -> Outputs:
        """Return the fallback's result, and mark the step as degraded. If that fails too, raise the first failure."""
        record, secrets = self._record, self._steps.ports.secrets
        error = error_record(failure, record.path, secrets)
        try:
            outputs, source = await self._outputs(error, scope)
            result = validate_outputs(self._planned.call.bound, outputs, secrets)
        except (SkillError, ExpressionError, AbsentError) as second:
            why = str(second) or "it uses the outputs of a step that was skipped or failed"
            both = StepError({**error, "message": f"{error['message']} (the fallback failed too: {why})"})
            both.raised = failure.raised
            raise both from None
        record.status = "degraded"
        record.warn("fallback", f"used {source}, because of [{error['code']}] {error['message']}")
        return result

    async def _outputs(self, error: Error, scope: Scope) -> tuple[Json, str]:
        """Return the outputs to use, and words for where they came from."""
        planned, record = self._planned, self._record
        fallback, call = planned.step.fallback, planned.fallback
        assert fallback
        if call:
            record.set_state(gave_up=error)  # After a crash the step resumes here, and not with another attempt.
            await self._steps.ports.recorder.save(record)
            backend = ContextBackend(self._steps, planned.call.bound, record, self._frame)
            one_attempt = Policy(timeout=planned.step.policy.timeout, retry=Retry()).over(call.bound.policy)
            outputs = await backend.invoke("fallback", call.bound, render_inputs(call, scope), one_attempt)
            return outputs, call.bound.pin
        if fallback.outputs is not None:
            outputs = {name: template.render(scope) for name, template in fallback.outputs.items()}
            return outputs, "the fallback outputs"
        kept = record.state_or_empty.get("kept")
        if kept is None:
            raise SkillError("no result fitted the schema, so there is none to keep")
        return kept, "its last result that fitted the schema"
