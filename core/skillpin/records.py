"""A run and its steps as they are recorded, and as callers and observers see them."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Unpack, cast

from skillpin.errors import SkillError, SkillpinError
from skillpin.masking.secrets import Secrets
from skillpin.state import (
    Answer,
    AttemptRecord,
    AttemptSummary,
    Error,
    ErrorDetails,
    EventData,
    Gap,
    Question,
    RunWarning,
    StepReport,
    StepState,
    Tokens,
)
from skillpin.values import NotJsonError, freeze

Json = dict[str, Any]
_NO_STATE: StepState = {}


@dataclass(slots=True)
class StepRecord:
    """The record of one step, one item of a loop, or one call.

    An engine sends these fields to its workers by name, so none may be renamed.

    Attributes:
        path: Its place in its run, such as `report.count[3].read`.
        uses: The pin of its skill.
        digest: The digest of that skill's pack.
        status: One of the states in docs/concepts.md.
        given: Its inputs. `inputs` is the same as JSON text.
        value: Its outputs. `outputs` is the same as JSON text.
        state: What it needs to be resumed, or None. Read it through `state_or_empty`.
    """

    path: str
    uses: str
    digest: str
    started: float
    status: str = "pending"
    attempts: int = 0
    ended: float | None = None
    inputs: bytes | None = None
    outputs: bytes | None = None
    given: Any = None
    value: Any = None
    error: Error | None = None
    warnings: list[RunWarning] = field(default_factory=list)
    state: StepState | None = None

    @property
    def state_or_empty(self) -> StepState:
        """Its state, for reading only. It is empty if the step has none."""
        return self.state or _NO_STATE

    @property
    def began(self) -> float:
        """When its last attempt began, or was resumed after a pause or a crash."""
        return self.state_or_empty.get("began", self.started)

    @property
    def has_open_attempt(self) -> bool:
        """Whether its last attempt has begun, and is not yet in the list of those that have ended."""
        return self.attempts > self.state_or_empty.get("closed", 0)

    def warn(self, code: str, message: str) -> None:
        """Add a warning to the step."""
        self.warnings.append({"step": self.path, "code": code, "message": message})

    def set_state(self, **values: Unpack[StepState]) -> StepState:
        """Set keys of its state, and return that state. They are durable only once the record is saved."""
        if self.state is None:
            self.state = {}
        self.state.update(values)
        return self.state

    def clear_state(self, *keys: str) -> None:
        """Remove keys from its state."""
        if self.state:
            for key in keys:
                cast(Json, self.state).pop(key, None)

    def last_attempt(self) -> AttemptSummary | None:
        """Describe its latest attempt for observers. Return None for a loop, and before the first attempt."""
        state = self.state_or_empty
        if self.has_open_attempt:
            failed_checks = list(state.get("failed_checks", ()))
            return {"started": self.began, "ended": self.ended, "error": None, "failed_checks": failed_checks}
        if not state.get("tries") or "total" in state or "copy_of" in state:
            return None
        last = state["tries"][-1]
        return {
            "started": last["started"],
            "ended": last["ended"],
            "error": last["error"],
            "failed_checks": list(last.get("failed_checks", ())),
        }

    def log_attempt(self, ended: float | None, status: str, error: Error | None, wait: float | None = None) -> None:
        """Add the current attempt to the list of those that have ended."""
        state = self.set_state()
        attempt: AttemptRecord = {
            "attempt": self.attempts,
            "started": self.began,
            "ended": ended,
            "uses": self.uses,
            "digest": self.digest,
            "status": status,
            "error": without_step(error) if error else None,
            "wait": wait,
        }
        if "failed_checks" in state:
            attempt["failed_checks"] = state.pop("failed_checks")
        state.setdefault("tries", []).append(attempt)


class StepError(SkillError):
    """A failure that already has its place: `step` is the path of the step in which it began."""

    def __init__(self, error: Error) -> None:
        super().__init__(error["message"], error["code"], error["data"])
        self.step = error.get("step")


def error_record(error: SkillError, path: str | None, secrets: Secrets) -> Error:
    """Return an exception as it is recorded, with secrets masked. Its place is `path`, unless it has its own."""
    try:
        data = freeze(error.data)[0]
    except NotJsonError as flaw:
        data = {"dropped": str(flaw)}
    if isinstance(error, StepError) and error.step:
        path = error.step
    message = str(error.message).encode(errors="backslashreplace").decode()
    return {
        "code": secrets.mask(str(error.code)),
        "message": secrets.mask(message),
        "data": secrets.mask(data),
        "step": path,
    }


def without_step(error: ErrorDetails) -> ErrorDetails:
    """Return an error without its place."""
    return {"code": error["code"], "message": error["message"], "data": error["data"]}


@dataclass(frozen=True)
class Run:
    """A run as the journal has it. Times are ISO 8601 in UTC.

    Attributes:
        id: The run's id.
        flow: The name of its flow, or the pin of a skill that was run alone.
        status: `running`, `paused`, `interrupted`, `succeeded`, `failed` or `cancelled`.
        folder: The current folder when it was started.
        caller: What was given to `Project.run` as `caller`.
        started_at: When it was first started.
        ended_at: When it ended, or None.
        inputs: Its inputs, with their defaults.
        outputs: Its outputs, once it has succeeded.
        error: Why it failed or was cancelled.
        warnings: The warnings of the run and of its steps.
        questions: The questions that wait for an answer.
        answers: The questions that were answered.
        tokens: What models have used in it so far, at any depth. None in a list of runs.
        cost: What those tokens cost, as far as their price is known. None if no price is.
        unpriced_tokens: How many of them have no known price, and so are not in `cost`.
        wakes_at: When a paused run goes on by itself, since a sleep ends or a question expires. Otherwise None.
        seconds: How long it has worked, which is from its start to its end without its gaps. None until it has ended.
            If a gap has `after_kill`, this is a lower bound.
        gaps: The latest times in which it stood still, each up to a resume.
    """

    id: str
    flow: str
    status: str
    folder: str
    caller: Json | None
    started_at: str
    ended_at: str | None
    inputs: Json | None
    outputs: Json | None
    error: Error | None
    warnings: list[RunWarning]
    questions: list[Question]
    answers: list[Answer]
    _steps: Callable[[], dict[str, StepReport]] = field(repr=False, compare=False)
    tokens: Tokens | None = field(default=None, kw_only=True)
    cost: float | None = field(default=None, kw_only=True)
    unpriced_tokens: int = field(default=0, kw_only=True)
    wakes_at: str | None = field(default=None, kw_only=True)
    seconds: float | None = field(default=None, kw_only=True)
    gaps: list[Gap] = field(default_factory=list, kw_only=True)

    @cached_property
    def steps(self) -> dict[str, StepReport]:
        """Its steps by id, as in `skillpin runs ID --json`."""
        return self._steps()

    def to_json(self) -> Json:
        """Return the run as `--json` prints it."""
        names = [own.name.lstrip("_") for own in fields(self)]
        return {name: getattr(self, name) for name in names}


class RunError(SkillpinError):
    """A run failed or was cancelled. If a skill in this process raised an exception, that is its `__cause__`.

    Attributes:
        run: That run. Its `error` says where and why.
    """

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        run, error = self.run, self.run.error
        if not error:
            return f"run {run.id} {run.status}: [{run.status}] it did not finish"
        path = error.get("step")
        place = f' at step "{path}"{self._call_at(path)}' if path else ""
        return f"run {run.id} {run.status}{place}: [{error['code']}] {error['message']}"

    def _call_at(self, path: str) -> str:
        """Name the variable and the pin of a call that a function made through `use`, since its path has neither."""
        step: Json = {"steps": self.run.steps}
        for name in path.split("."):
            step = step.get("steps", {}).get(name, {})
        return f" ({step['name']}: {step['uses']})" if "name" in step and step.get("role") != "step" else ""


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened in a run or a reload.

    Attributes:
        type: `run`, `step`, `progress`, `question`, `handover` or `reload`.
        time: Seconds since 1970.
        run_id: The run's id. None for a reload.
        step: The step's path, if the event is about a step.
        pin: The pin of that step's skill.
        data: The details, which depend on the type.
        is_copy: Whether this process only waits for the run, and the observers of an engine's worker have the event.
    """

    type: str
    time: float
    run_id: str | None
    step: str | None
    pin: str | None
    data: EventData
    is_copy: bool = False
