"""Runs the checks on an attempt's result."""

from collections.abc import Iterable

from skillpin.errors import SkillError
from skillpin.execution.context_backend import AttemptHost
from skillpin.execution.contract import render_inputs
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, as_text, holds
from skillpin.flows.plan import Call, PlannedCheck
from skillpin.packs.controls import Check
from skillpin.records import StepRecord


async def run_checks(checks: Iterable[PlannedCheck], scope: Scope, record: StepRecord, host: AttemptHost) -> None:
    """Raises `SkillError` at the first that fails with the severity `error`."""
    for check, call in checks:
        name = call.bound.pin if call else check.that and check.that.node.text.strip()
        unmet = f"{name} rejects the result" if call else f"`{name}` does not hold"
        try:
            message = await _complaint(check, call, scope, host, unmet)
        except AbsentError:  # The skill has run, so the step can no longer be skipped.
            message = f"{unmet}: it uses the outputs of a step that was skipped or failed"
        except ExpressionError as error:
            message = f"{unmet}: {error}"
        except SkillError as error:
            message = f"the check by {call and call.bound.pin} could not be made: [{error.code}] {error.message}"
            if not check.is_warning:
                raise SkillError(message, "check-error", error.data) from None
        if message is not None:
            if name not in (failed := record.remember().setdefault("failed_checks", [])):
                failed.append(name)
            if not check.is_warning:
                raise SkillError(message, "check-failed")
            record.warn("check-failed", message)


async def _complaint(check: Check, call: Call | None, scope: Scope, host: AttemptHost, unmet: str) -> str | None:
    if call:
        verdict = await host.invoke("check", call.bound, render_inputs(call, scope))
        is_met, unmet = verdict.get("ok") is True, verdict.get("message") or unmet
    else:
        is_met = bool(check.that and holds(check.that, scope))
    return None if is_met else as_text(check.message.render(scope) if check.message else unmet)
