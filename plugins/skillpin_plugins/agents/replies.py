"""What an agent reads when a call has no outputs to give.

These words are returned, and not raised. An exception ends the agent in pydantic-ai and LangChain, and the OpenAI
Agents SDK hides it behind a sentence after which a model tries again.
"""

import json
from collections.abc import Sequence

import skillpin
from skillpin_plugins.sdk.schemas import Json
from skillpin_plugins.server.service import step_warnings, without_tracebacks

UNDER_WAY = ("paused", "running")


def outcome(run: skillpin.Run, *, may_write: bool) -> Json | str:
    """Return a run's outputs, with its steps' warnings. If it has none, say why."""
    if run.outputs is None:
        return _without_outputs(run, may_write=may_write)
    warnings = [f"warning[{warning['code']}] {warning['message']}" for warning in step_warnings(run)]
    return {**run.outputs, "skillpin/warnings": warnings} if warnings else run.outputs


def repeat(run: skillpin.Run, *, may_write: bool) -> str:
    """Tell what has become of an earlier run with the same inputs."""
    lines = [f"Nothing new was started: an earlier call with the same inputs began run {run.id}."]
    if run.outputs is None:
        lines.append(_without_outputs(run, may_write=may_write))
    else:
        lines.append(f"It has succeeded: {json.dumps(outcome(run, may_write=may_write), ensure_ascii=False)}")
        lines.append("Calling again would do it a second time.")
    return "\n".join(lines)


def refusal(faults: Sequence[skillpin.Fault], *, inputs_have_changed: bool) -> str:
    """Tell why no run was started."""
    lines = [*_errors(faults), "Nothing ran."]
    if inputs_have_changed:
        lines.append("This tool's inputs have changed since it was described to you.")
    return "\n".join(lines)


def lost(run_id: str, faults: Sequence[skillpin.Fault]) -> str:
    """Tell that a run may have started, and cannot be followed."""
    return "\n".join([*_errors(faults), f"Run {run_id} may have begun. Do not call again: tell the user."])


def _errors(faults: Sequence[skillpin.Fault]) -> list[str]:
    errors = [fault for fault in faults if fault.severity == "error"]
    return [without_tracebacks(f"error[{fault.code}] {fault.message}. {fault.hint}".strip()) for fault in errors]


def _without_outputs(run: skillpin.Run, *, may_write: bool) -> str:
    if run.status in UNDER_WAY:
        lines = [f"error[{run.status}] Run {run.id} has not finished, and has not failed."]
        lines += [f"It waits for a person to answer: {question['question']}" for question in run.questions]
        if run.wakes_at and not run.questions:
            lines.append(f"It sleeps until {run.wakes_at}.")
        lines.append("Tell the user. Do not call again, and do not try it in another way.")
        return "\n".join(lines)
    lines = _error_lines(run)
    if may_write:
        lines.append(
            f"Run {run.id} may have changed something before it stopped, which another call would repeat. "
            "Tell the user, and do not call again unless they agree."
        )
    else:
        lines.append(f"Run {run.id} has changed nothing.")
    return "\n".join(lines)


def _error_lines(run: skillpin.Run) -> list[str]:
    if not run.error:
        return [f"error[{run.status}] The run was {run.status}."]
    error = without_tracebacks(run.error)
    is_flow = "@" not in run.flow
    place = f'step "{error["step"]}": ' if is_flow and error.get("step") else ""
    lines = [f"error[{error['code']}] {place}{error['message']}"]
    if error["data"]:
        lines.append(f"data: {json.dumps(error['data'], ensure_ascii=False):.4000}")
    return lines
