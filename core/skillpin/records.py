"""What is recorded of a run and its steps, and what callers and observers get to see."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from skillpin.errors import SkillError, SkillpinError
from skillpin.masking.secrets import Secrets
from skillpin.values import NotJsonError, freeze

Json = dict[str, Any]


@dataclass(slots=True)
class StepRecord:
    """One step, one item of a loop, or one call. `path` places it in its run: `report.count[3].read`.

    `given` and `value` are its inputs and outputs, and `inputs` and `outputs` the same as JSON text.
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
    error: Json | None = None
    warnings: list[Json] = field(default_factory=list)
    state: Json | None = None

    def warn(self, code: str, message: str) -> None:
        self.warnings.append({"step": self.path, "code": code, "message": message})

    def remember(self, **facts: Any) -> Json:
        """Add to `state`, which most steps never need."""
        if self.state is None:
            self.state = {}
        self.state.update(facts)
        return self.state

    def forget(self, *keys: str) -> None:
        if self.state:
            for key in keys:
                self.state.pop(key, None)

    @property
    def began(self) -> float:
        """When its last attempt began, or went on after a pause or a crash."""
        return self.state.get("began", self.started) if self.state else self.started

    def last_attempt(self) -> Json | None:
        """For observers. None for a loop, and before the first."""
        state = self.state or {}
        if self.attempts > state.get("closed", 0):
            last = {"started": self.began, "ended": self.ended, "failed_checks": state.get("failed_checks", ())}
        elif state.get("tries") and "total" not in state:
            last = state["tries"][-1]
        else:
            return None
        facts = {key: last.get(key) for key in ("started", "ended", "error")}
        return {**facts, "failed_checks": list(last.get("failed_checks", ()))}

    def log_attempt(self, ended: float | None, status: str, error: Json | None, wait: float | None = None) -> None:
        state = self.remember()
        facts = {
            "uses": self.uses,
            "digest": self.digest,
            "status": status,
            "error": error and without_step(error),
            "wait": wait,
        }
        if "failed_checks" in state:
            facts["failed_checks"] = state.pop("failed_checks")
        state.setdefault("tries", []).append({"attempt": self.attempts, "started": self.began, "ended": ended, **facts})


class StepError(SkillError):
    """A failure that already has its place: `step` is the path of the step that it began in."""

    def __init__(self, error: Json) -> None:
        super().__init__(error["message"], error["code"], error["data"])
        self.step = error.get("step")


def error_record(error: SkillError, path: str | None, secrets: Secrets) -> Json:
    try:
        data = freeze(error.data)[0]
    except NotJsonError as flaw:
        data = {"dropped": str(flaw)}
    step = error.step if isinstance(error, StepError) and error.step else path
    return {**secrets.mask({"code": str(error.code), "message": _storable(error.message), "data": data}), "step": step}


def without_step(error: Json) -> Json:
    return {key: error[key] for key in ("code", "message", "data")}


def _storable(text: object) -> str:
    return str(text).encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class Run:
    """A run as the journal has it. Times are ISO 8601 in UTC. `steps` is as in `skillpin runs ID --json`."""

    id: str
    flow: str
    status: str
    folder: str
    caller: Json | None
    started_at: str
    ended_at: str | None
    inputs: Json | None
    outputs: Json | None
    error: Json | None
    warnings: list[Json]
    questions: list[Json]
    answers: list[Json]
    _steps: Callable[[], dict[str, Json]] = field(repr=False, compare=False)

    @cached_property
    def steps(self) -> dict[str, Json]:
        return self._steps()

    def to_json(self) -> Json:
        return {each.name.lstrip("_"): getattr(self, each.name.lstrip("_")) for each in fields(self)}


class RunError(SkillpinError):
    """A run failed. `run.error` says where and why."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        error = self.run.error or {"code": self.run.status, "message": "it did not finish"}
        step = f' at step "{error["step"]}"' if error.get("step") else ""
        return f"run {self.run.id} {self.run.status}{step}: [{error['code']}] {error['message']}"


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened.

    `type` is "run", "step", "progress", "question" or "reload"; `time` is seconds since 1970.
    """

    type: str
    time: float
    run_id: str | None
    step: str | None
    pin: str | None
    data: Json
