"""Gives a step an earlier result in place of running it: that of the run which is rerun, or one from the cache."""

from skillpin.errors import SkillError
from skillpin.execution.checks import run_checks
from skillpin.execution.context_backend import ContextBackend, Steps
from skillpin.execution.contract import Outputs, validate_inputs, validate_outputs
from skillpin.execution.offer import Offer
from skillpin.execution.ports import Frame
from skillpin.execution.questions import approval
from skillpin.execution.rejections import rejected_error
from skillpin.expressions.templates import Scope
from skillpin.flows.cacheable import is_cacheable
from skillpin.flows.plan import PlannedStep
from skillpin.records import Json, StepRecord
from skillpin.state import RunWarning


class Reuse:
    """Looks for the earlier result of one step, and keeps its new one. A reused step has made no attempt."""

    def __init__(self, steps: Steps, planned: PlannedStep, record: StepRecord, frame: Frame) -> None:
        self._steps = steps
        self._ports = steps.ports
        self._planned = planned
        self._record = record
        self._frame = frame
        self._cache = steps.ports.cache if is_cacheable(planned) else None
        self._key: str | None = None

    async def find_offered(self, scope: Scope) -> Outputs | None:
        """Return the result that a rerun takes for the record's inputs. With None, the step may run.

        If that would repeat something that is `at_most_once`, a person is asked first. A no raises `SkillError`.
        """
        offer = self._ports.offer
        if offer:
            if result := await self._take_offered(offer, scope):
                return result
            if self._planned.policy.at_most_once and offer.may_repeat_effect(self._record.path, self._record.uses):
                await self._ask_to_repeat(offer.run_id)
        return None

    async def keep(self) -> None:
        """Put the record's outputs, which have passed their checks, in the cache."""
        record = self._record
        if self._cache and record.attempts and not record.warnings:
            await self._cache.keep(self._planned, record, self._frame, self._key)

    async def _take_offered(self, offer: Offer, scope: Scope) -> Outputs | None:
        record = self._record
        terms = offer.terms(record.path, record.uses, record.given)
        if not terms or record.state_or_empty.get("take"):
            return None
        earlier = offer.result(record.path)
        result = validate_outputs(self._planned.call.bound, earlier.value, self._ports.secrets)
        if terms["rechecks"] and not await self._passes_checks(result[0], scope):
            return None

        if self._ports.is_moved:  # `resume --latest` has changed the code since it was compared.
            record.uses, record.digest = earlier.uses, earlier.digest
        if "round" in earlier.state_or_empty:  # A record has the inputs of its last round.
            record.given, record.inputs = validate_inputs(self._planned.call.bound, earlier.given)
        if earlier.status == "degraded":
            record.status = "degraded"
        for warning in earlier.warnings:
            if warning not in record.warnings and not (terms["rechecks"] and _is_of_own_check(warning, earlier)):
                record.warnings.append(warning)
        record.set_state(**earlier.state_or_empty)
        copies = offer.copies_below(record, self._ports.clock.now(), with_checks=not terms["rechecks"])
        self._ports.recorder.add_to_next_save(copies)
        return result

    async def _ask_to_repeat(self, earlier_run: str) -> None:
        record = self._record
        refusals = record.state_or_empty.get("refusals", 0)
        text = f'Step "{record.path}" is `at_most_once`, and may have had its effect in run {earlier_run}.'
        question = approval(f"{text} Run it again?", record.given)
        answer = await self._ports.recorder.ask(f"{record.path} rerun {refusals}", record, question)
        if not answer:
            record.set_state(refusals=refusals + 1)
            raise rejected_error("it may have had its effect, and was not to be run again", answer)

    async def find_cached(self, scope: Scope) -> Outputs | None:
        """Return the result that the cache has for the record's inputs, if any."""
        # Once a check has rejected a result, what led to it is not to come back from the cache.
        is_rejected = self._frame.rejected or self._record.state_or_empty.get("take")
        if not self._cache or is_rejected or self._ports.refreshes_cache:
            return None
        found = await self._cache.find(self._planned, self._record, self._frame)
        self._key = found.get("key")
        if "outputs" not in found:
            return None
        try:
            result = validate_outputs(self._planned.call.bound, found["outputs"], self._ports.secrets)
        except SkillError:  # It holds what has since become a secret.
            return None
        if not await self._passes_checks(result[0], scope):
            return None
        self._record.set_state(reused_from=found["run"])
        if found["paths"]:
            self._record.set_state(paths=found["paths"])
        return result

    async def _passes_checks(self, outputs: Json, scope: Scope) -> bool:
        """Return whether the step's checks accept an earlier result. Those of its skill have passed it before."""
        record = self._record
        inputs = {**scope.get("inputs", {}), **record.given}
        step_scope = {**scope, "inputs": inputs, "outputs": outputs, "run": self._steps.run}
        backend = ContextBackend(self._steps, self._planned.call.bound, record, self._frame)
        record.warnings.clear()
        try:
            await run_checks(self._planned.checks, step_scope, record, backend)
        except SkillError:
            record.clear_state("failed_checks")
            record.set_state(take=1)  # The steps below it start anew, as after any rejection.
            return False
        return True


def _is_of_own_check(warning: RunWarning, record: StepRecord) -> bool:
    return warning["code"] == "check-failed" and warning["step"] == record.path
