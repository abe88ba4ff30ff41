"""Runs the `checks` on an attempt's result."""

from collections.abc import Iterable

from skillpin.errors import SkillError
from skillpin.execution.context_backend import ContextBackend
from skillpin.execution.contract import render_inputs
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, as_text, holds
from skillpin.flows.plan import PlannedCheck
from skillpin.records import StepRecord


async def run_checks(checks: Iterable[PlannedCheck], scope: Scope, record: StepRecord, backend: ContextBackend) -> None:
    """Run checks in order. The first that fails with the severity `error` raises `SkillError`; the others warn."""
    for planned in checks:
        message = await _failure_of(planned, scope, backend)
        if message is None:
            continue
        failed = record.set_state().setdefault("failed_checks", [])
        if planned.name not in failed:
            failed.append(planned.name)
        if not planned.check.is_warning:
            raise SkillError(message, "check-failed")
        record.warn("check-failed", message)


async def _failure_of(planned: PlannedCheck, scope: Scope, backend: ContextBackend) -> str | None:
    """Return why the check fails, or None if it passes."""
    summary = f"{planned.name} rejects the result" if planned.call else f"`{planned.name}` does not hold"
    try:
        return await _evaluate(planned, scope, backend, summary)
    except AbsentError:  # The skill has run, so the step can no longer be skipped.
        return f"{summary}: it uses the outputs of a step that was skipped or failed"
    except ExpressionError as error:
        return f"{summary}: {error}"
    except SkillError as error:
        message = f"the check by {planned.name} could not be made: [{error.code}] {error.message}"
        if not planned.check.is_warning:
            raise SkillError(message, "check-error", error.data) from None
        return message


async def _evaluate(planned: PlannedCheck, scope: Scope, backend: ContextBackend, message: str) -> str | None:
    """Return None if the check passes. Otherwise return its own message, its skill's, or else `message`."""
    check, call = planned
    if call:
        verdict = await backend.invoke("check", call.bound, render_inputs(call, scope))
        if verdict.get("ok") is True:
            return None
        message = verdict.get("message") or message
    elif check.that and holds(check.that, scope):
        return None
    return as_text(check.message.render(scope) if check.message else message)
