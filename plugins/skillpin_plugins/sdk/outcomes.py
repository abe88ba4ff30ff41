"""Shows people how a run ended: its outputs, error, warnings and questions."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.files import describe_file, replace_files

if TYPE_CHECKING:
    from skillpin.state import Error, Question, RunWarning
    from skillpin_plugins.sdk.terminal import Terminal

_EXIT_CODES = {"succeeded": 0, "running": 0, "paused": 3}  # Any other status gives 1.
_LONG_TEXT = 80


@dataclass(frozen=True)
class Outcome:
    """How a run in the foreground ended.

    Attributes:
        run: The run, or None if it was stopped before it began.
        stopped_by: The number of the signal that stopped it, if one did.
    """

    run: skillpin.Run | None
    stopped_by: int | None = None

    @property
    def exit_code(self) -> int:
        """The exit code of a command that was to finish the run."""
        if self.stopped_by:
            return 128 + self.stopped_by
        if not self.run:
            return 1
        return _EXIT_CODES.get(self.run.status, 1)

    def to_json(self) -> dict[str, Any]:
        """Return the run as `--json` prints it."""
        return self.run.to_json() if self.run else {}


def show_outcome(terminal: Terminal, outcome: Outcome, *, already_shown: Iterable[skillpin.Fault] = ()) -> None:
    """Print the outputs of a run as the result, and the rest as messages."""
    run = outcome.run
    if not run:
        return
    if run.outputs:
        terminal.result(format_values(run.outputs))
    if terminal.as_json and run.status != "interrupted":
        return
    shown = {(fault.code, fault.message) for fault in already_shown}
    for warning in run.warnings:
        if (warning["code"], warning["message"]) not in shown:
            terminal.message(format_warning(warning, run), colour="yellow")
    if run.status == "failed" and run.error:
        terminal.message(format_error(run.error, run), colour="red")
    if run.status == "paused":
        for question in run.questions:
            command = f"skillpin answer {shlex.quote(run.id)} VALUE --question {question['id']}"
            terminal.message(f"{format_question(question, run)}\n  {command}")
    if usage := format_usage(run):
        terminal.message(f"Models have used {usage}.")
    if run.status != "succeeded" or terminal.is_interactive:
        terminal.message(format_status(run))


def format_usage(run: skillpin.Run) -> str:
    """Say how many tokens a run has used, and at what cost. Return "" if it has used none."""
    tokens = run.tokens
    if not tokens or not tokens["input"] + tokens["output"]:
        return ""
    cached = f", {tokens['cached']:,} of them cached" if "cached" in tokens else ""
    text = f"{tokens['input'] + tokens['output']:,} tokens ({tokens['input']:,} in{cached}; {tokens['output']:,} out)"
    if run.cost is not None:
        text += f", at a cost of {run.cost:.4f}"
        if run.unpriced_tokens:
            text += f" without the {run.unpriced_tokens:,} that have no price"
    return text


def format_status(run: skillpin.Run) -> str:
    """Say what state a run is in, and what can be done next."""
    quoted_id = shlex.quote(run.id)
    resume = f"skillpin resume {quoted_id}"
    if run.status == "succeeded":
        return f"Run {run.id} succeeded."
    if run.status == "failed":
        return f"Run {run.id} failed. See `skillpin runs {quoted_id}`, or try again with `{resume}`."
    if run.status == "interrupted":
        return f"Run {run.id} is interrupted. Go on with: {resume}"
    if run.wakes_at and not run.questions:
        waker = "`skillpin worker` wakes it then" if run.folder else "Its engine wakes it then"
        return f"Run {run.id} is paused: it sleeps until {format_time(run.wakes_at)}. {waker}."
    if run.status != "running":
        return f"Run {run.id} is {run.status}."
    if run.folder:  # A run on an engine has none.
        return f"Run {run.id} goes on in the process that has it."
    cancel = f"skillpin cancel {quoted_id}"
    return f"Run {run.id} goes on without you. Wait for it with `{resume}`, or end it with `{cancel}`."


def format_time(timestamp: str) -> str:
    """Format a time in ISO 8601 as this machine's clock shows it."""
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def format_values(values: Mapping[str, Any]) -> str:
    """Format the outputs of a run.

    A sole text is given as it is. Otherwise each value follows its name, and texts of several lines come last.
    """
    first = next(iter(values.values()))
    if len(values) == 1 and isinstance(first, str):
        return first.removesuffix("\n")
    lines = []
    blocks = []
    for name, value in values.items():
        if isinstance(value, skillpin.File):
            lines.append(f"{name}: {describe_file(value)}")
        elif not isinstance(value, str):
            lines.append(f"{name}: {_json(replace_files(value, describe_file))}")
        elif "\n" in value:
            blocks.append(f"{name}:\n\n{value.rstrip()}\n")
        else:
            lines.append(f"{name}: {value}")
    return "\n".join(lines + blocks).rstrip("\n")


def format_error(error: Error, run: skillpin.Run) -> str:
    """Format an error, with its traceback or else its data below it."""
    data = error["data"]
    if isinstance(data, dict) and data.get("traceback"):
        detail = str(data["traceback"])
    elif data is not None:
        detail = f"data: {_json(data):.2000}"
    else:
        detail = ""
    heading = f"error[{error['code']}] {_step_prefix(error, run)}{error['message']}"
    return "\n  ".join([heading, *detail.splitlines()])


def format_warning(warning: RunWarning, run: skillpin.Run) -> str:
    """Format a warning of a run on one line."""
    return f"warning[{warning['code']}] {_step_prefix(warning, run)}{warning['message']}"


def format_question(question: Question, run: skillpin.Run | None = None) -> str:
    """Format a question, with the inputs that an approval is about, and the kind of answer that it wants."""
    lines = [f"{_step_prefix(question, run)}{question['question']}"]
    if "inputs" in question:
        lines.append(f"with {_format_approval_inputs(question['inputs'], question['question'])}")
    lines.append(f"answer: {_describe_answer(question['schema'])}")
    if "approver" in question and run:
        lines.append(who_may_approve(run))
    if "expires_at" in question:
        lines.append(f"expires: {format_time(question['expires_at'])}")
    return "\n  ".join(lines)


def who_may_approve(run: skillpin.Run) -> str:
    """Return the sentence about an approval that has `approver: other`."""
    starter = (run.caller or {}).get("user")
    if not starter:
        return "Nobody can say yes: it has `approver: other`, and the run was not started under a verified name."
    return f"A yes must come from another person than {starter}, signed in to the web view."


def _describe_answer(schema: Any) -> str:
    if schema == {"type": "boolean"}:
        return "yes or no"
    if schema == {"type": "string"}:
        return "text"
    return _json(schema)


def _format_approval_inputs(inputs: Any, question: str) -> str:
    """Format the inputs as JSON, without repeating a long text that the question has shown in full."""

    def format_value(value: Any) -> str:
        if isinstance(value, str) and len(value.strip()) > _LONG_TEXT and value.strip() in question:
            return f"<{len(value):,} characters, as above, from {_json(value.strip()[:20])}>"
        return _json(value)

    if not isinstance(inputs, dict):
        return _json(inputs)
    return "{" + ", ".join(f"{_json(name)}: {format_value(value)}" for name, value in inputs.items()) + "}"


def _step_prefix(subject: Error | RunWarning | Question, run: skillpin.Run | None) -> str:
    path = subject.get("step")
    if not path:
        return ""
    return f'step "{path}"{_call_at(path, run) if run else ""}: '


def _call_at(path: str, run: skillpin.Run) -> str:
    """Name the variable and the pin of a call that a function made through `use`, since its path has neither."""
    step: Mapping[str, Any] = {"steps": run.steps}
    for name in path.split("."):
        step = step.get("steps", {}).get(name, {})
    return f" ({step['name']}: {step['uses']})" if "name" in step and step.get("role") != "step" else ""


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
