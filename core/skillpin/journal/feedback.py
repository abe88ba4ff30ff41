"""Builds a verdict: what a person thinks of a step's result, and perhaps what it should have been."""

import time
from typing import Any, TypedDict

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.journal.reader import RunReader
from skillpin.journal.step_tree import timestamp
from skillpin.journal.users import current_user
from skillpin.masking.secrets import Secrets
from skillpin.records import Json
from skillpin.schemas.fields import Fields, in_words
from skillpin.schemas.validation import problems
from skillpin.state import StepReport
from skillpin.values import NotJsonError, freeze

_MAX_PROBLEMS = 5


class Feedback(TypedDict):
    """What the person gave."""

    tag: str
    fix: Any
    note: str
    by: str | None


def build_verdict(reader: RunReader, secrets: Secrets, run_id: str, *, path: str | None, feedback: Feedback) -> Json:
    """Validate feedback on the step at `path`, and return the verdict to store. A run of one step needs no `path`.

    The verdict has its own copy of the step's inputs and outputs, since it outlasts the run.
    """
    run = reader.run(run_id)
    if not path and len(run.steps) > 1:
        raise CheckError(Fault("unknown-step", "the run has several steps", f"Name one: {', '.join(run.steps)}."))
    path = path or next(iter(run.steps))
    step = reader.step(run_id, path)
    _require_one_result(path, step)
    if not feedback["tag"].strip() and not feedback["note"].strip():
        hint = "Give a tag of a word or two, such as wrong-total or good, or say in a note what was wrong."
        raise CheckError(Fault("bad-value", "the verdict has neither a tag nor a note", hint))
    is_whole_run = path in run.steps and step["uses"] == run.flow
    if step["inputs"] is None and is_whole_run:  # `record: summary` has left only the run's own values.
        step |= {"inputs": run.inputs, "outputs": run.outputs}
    fix = feedback["fix"]
    if fix is not None:
        locked_pins = reader.require_stored(run_id).program["lock"]["pins"]
        fix = _validate_fix(fix, locked_pins.get(step["uses"]), step)
    return {
        "run_id": run_id,
        "step": path,
        "uses": step["uses"],
        "digest": step["digest"],
        "inputs": step["inputs"],
        "outputs": step["outputs"],
        "tag": "-".join(feedback["tag"].lower().replace("_", " ").split()),
        "fix": secrets.mask(fix),
        "note": secrets.mask(feedback["note"]),
        "by": feedback["by"] or current_user(),
        "at": timestamp(time.time()),
    }


def _require_one_result(path: str, step: StepReport) -> None:
    """Refuse a loop, and the work that a skill records inside itself, such as a model's turn."""
    if "total" in step:
        example = f"{path}[0]"
    elif "role" in step:
        example = path.rpartition(".")[0]
    else:
        return
    hint = f"Name a step such as {example}."
    raise CheckError(Fault("unknown-step", "a verdict is about one result of a skill", hint))


def _validate_fix(given: Any, lock_entry: Json | None, step: StepReport) -> Any:
    """Return a fix as outputs by name. It may leave some out. One that names none is the value of the only output."""
    if step["inputs"] is None or not lock_entry:  # `resume --latest` may have moved the run to other versions.
        hint = "Leave out the fix, or set `record: full` and run it again."
        raise CheckError(Fault("not-recorded", "the journal does not have this step's inputs and contract", hint))
    outputs = Fields(lock_entry["contract"]["outputs"])
    is_named = isinstance(given, dict) and given.keys() <= set(outputs.names)
    if len(outputs.names) == 1 and not is_named:
        given = {outputs.names[0]: given}
    try:
        fix = freeze(given)[0]
        flaws = _flaws_of(fix, outputs)
    except NotJsonError as error:
        flaws = [str(error)]
    if flaws:
        hint = f"Give some of the outputs of {step['uses']} by name: {', '.join(outputs.names)}."
        raise CheckError(Fault("bad-fix", f"the fix does not fit: {'; '.join(flaws)}", hint))
    return fix


def _flaws_of(fix: Any, outputs: Fields) -> list[str]:
    flaws = []
    for problem in problems(outputs.validator, fix):
        is_omitted_output = problem.keyword == "required" and len(problem.path) <= 1
        if not is_omitted_output:
            flaws.append(in_words("output", problem) if problem.path else problem.text)
    if not flaws and not fix:
        return ["it is empty"]
    return flaws[:_MAX_PROBLEMS]
