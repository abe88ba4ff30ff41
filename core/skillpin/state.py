"""The types of the JSON that describes a run: its errors, warnings, questions, events, and the state of its steps.

At run time each is a plain dict. The keys are stored in journals, so none may be renamed.
"""

from typing import Any, Literal, NotRequired, TypedDict

from skillpin.faults import Fault

__all__ = [
    "Answer",
    "Error",
    "ErrorDetails",
    "EventData",
    "Gap",
    "Question",
    "RunWarning",
    "StepReport",
    "Tokens",
    "add_tokens",
]


class ErrorDetails(TypedDict):
    """What went wrong, without the place."""

    code: str
    message: str
    data: Any


class Error(ErrorDetails):
    """Why a step or a run failed. `step` is the path of the step in which the failure began."""

    step: str | None


class RunWarning(TypedDict):
    """Something doubtful that did not stop the run. `step` is None if it is about the run as a whole."""

    step: str | None
    code: str
    message: str


class QuestionText(TypedDict):
    """What a step asks. Only an approval has `inputs`: those with which something will run after a yes.

    With `approver`, that yes must come from another verified person than the one who started the run.
    """

    question: str
    schema: Any
    inputs: NotRequired[Any]
    approver: NotRequired[Literal["other"]]
    expires_at: NotRequired[str]
    """When it can no longer be answered, in ISO 8601. Only a question with `expires` has it."""


class Question(QuestionText):
    """A question that the journal has recorded, with its id and the path of the step that asks it."""

    id: str
    step: str


class Answer(Question):
    """A question with its answer, who gave it, and when. A rejection may have a `reason`, and any a `key`."""

    answer: Any
    by: str | None
    at: str
    reason: NotRequired[str]
    key: NotRequired[str]


class Gap(TypedDict):
    """A time in which a run stood still, since it had paused, failed or been interrupted."""

    started_at: str
    seconds: float
    after_kill: NotRequired[bool]
    """Its process was killed, so it counts from the run's last record, and may hold some work that was cut off."""


class Tokens(TypedDict):
    """How many tokens a model has read and written. `cached` are those of `input` that its provider had cached."""

    input: int
    output: int
    cached: NotRequired[int]


def add_tokens(total: Tokens, more: Tokens) -> None:
    """Add `more` to `total`, which gets the key `cached` only once there are such tokens."""
    total["input"] += more.get("input", 0)
    total["output"] += more.get("output", 0)
    if more.get("cached"):
        total["cached"] = total.get("cached", 0) + more["cached"]


class LogLine(TypedDict):
    """A line that a skill logged. `at` is seconds since 1970."""

    at: float
    level: str
    message: str


class ItemFailure(TypedDict):
    """An item of a loop that failed."""

    index: int
    item: Any
    error: ErrorDetails


class AttemptRecord(TypedDict):
    """An attempt that has ended. `ended` is None if it was interrupted, and `wait` the delay before the next one."""

    attempt: int
    started: float
    ended: float | None
    uses: str
    digest: str
    status: str
    error: ErrorDetails | None
    wait: float | None
    failed_checks: NotRequired[list[str]]


class FlowState(TypedDict, total=False):
    """What a flow needs to be resumed, be it that of a run or of a `flow:` skill."""

    spent: float
    """The seconds that it has run so far, which count against its `timeout`."""


class RerunState(TypedDict):
    """What makes a run the rerun `of` another: the hash of its offer, and what was said before it started."""

    of: str
    offer: str
    warnings: list[RunWarning]


Interruption = Literal["on-purpose", "shutdown", "error"]


class RecoveryState(TypedDict):
    """What was counted when a run was last recovered."""

    deaths: int
    """How often its process had died since it last finished a step."""
    finished: int
    """How many steps it had finished."""


class RunState(FlowState, total=False):
    """What a run needs to be resumed, beyond its steps."""

    epoch: int
    """Grows when a failed run is resumed, so that its failed steps get fresh attempts."""
    notes: list[RunWarning]
    """Warnings that outlast a resume. The key exists once the run has moved to other code."""
    rerun: RerunState
    """Only a rerun has this key."""
    cache: Literal["off", "refresh"]
    """Whether the run leaves the cache alone, or only writes to it. Most runs do neither."""
    wakes: float
    """When a paused run can go on by itself, since a sleep ends or a question expires."""
    interruption: Interruption
    """Why its process let go of it, unless that died without a word. A run stopped `on-purpose` is not recovered."""
    copied: float
    """When its state folder was put in place as a copy. Only a run from before that, which went on, has it."""
    recovery: RecoveryState
    """Only a run that was last resumed by recovery has this key."""
    idle: float
    """The seconds for which it has stood still before its resumes."""
    gaps: list[tuple[float, float]]
    """The start and the end of the latest of those times."""
    kills: list[float]
    """The starts of those that followed a kill."""
    paused: float
    """When it paused, if it is paused."""


class StepState(FlowState, total=False):
    """What a step needs to be resumed after a pause or a crash. Most steps need none of it."""

    # Attempts
    tries: list[AttemptRecord]
    """The attempts that have ended or were interrupted."""
    closed: int
    """How many attempts have ended. If the step has had more, the last is still under way."""
    base: int
    """How many of those no longer count against `retry`, because a resume or a new round began after them."""
    began: float
    """When the current attempt began, or was resumed."""
    due: float
    """When the next attempt may begin."""
    feedback: str | None
    """Why the last attempt failed."""
    epoch: int
    """The parent's attempt in which this step failed. In a later one it gets fresh attempts."""
    paused: int
    """The number of the last attempt that paused."""
    lost: int
    """How many workers an engine has lost while they ran the step."""
    logs: list[LogLine]
    """The last lines that the skill logged."""
    masked: bool
    """A secret was masked in its recorded inputs, so they are not the ones that it had."""

    # Sleep
    wakes: float
    """When it ends, if it is a `ctx.sleep`."""
    idle_until: float
    """Its function has paused only to sleep, so there is no use in running that again before this time."""

    # Checks and the fallback
    failed_checks: list[str]
    """The checks that have failed in the current attempt."""
    unchecked: dict[str, Any]
    """A result that another skill has yet to check."""
    kept: dict[str, Any]
    """The last result that fitted the schema, for `fallback: keep`."""
    gave_up: Error
    """The error that called for the fallback."""
    take: int
    """The generation of the steps below this one. It grows when they must start anew, under new paths."""

    # `repeat`
    round: int
    """How many rounds have ended."""
    previous: dict[str, Any]
    """The outputs of the last round."""

    # `at_most_once` and `approve`
    starts: int
    """How many attempts of an `at_most_once` step have begun."""
    doubt: bool
    """The step is in doubt: an attempt may have had its side effect, but left no accepted result."""
    refusals: int
    """How often a person has refused to let it run, or has let its approval expire."""

    # `rerun` and `cache`
    reused_from: str
    """The id of the run that made its result, if it did not run itself."""
    copy_of: str
    """Its path in the offer of a rerun, if it was copied from there."""
    no_cache: bool
    """Its result rests on something that no key covers, so neither it nor a result above it is cached."""
    paths: list[str]
    """The paths on which its cached result depends, beyond those in its inputs."""

    # A call through `use`, and a `ctx.step`
    name: str
    """What its function calls it."""
    follows: str
    """The last part of the path of the call before it in its task."""
    turn: float
    """When the calls began that were started together with it, if it was made in a task of its own."""
    effects: Literal["none", "reads", "undeclared", "writes"]
    """Those of a `ctx.step`, whose `role` is "step"."""
    captured: dict[str, str]
    """A hash of each variable that the function of a `ctx.step` takes from around it."""

    # A loop
    total: int
    """How many items it has. Only a loop has this key."""
    succeeded: int
    failed: int
    failures: list[ItemFailure]

    # Work that a kind journals with `Attempt.record`
    role: str
    """The name of that work. Only such work has this key."""
    attributes: dict[str, Any]  # For its span.
    model: str
    tokens: Tokens
    cost: float | None


class StepReport(TypedDict, total=False):
    """A step as `Run.steps` and `skillpin runs ID --json` show it.

    A step that has not begun has only the first four keys.
    """

    status: str
    uses: str
    digest: str
    attempts: int
    started_at: str
    seconds: float | None
    error: Error | None
    warnings: list[RunWarning]
    steps: dict[str, "StepReport"]
    """The steps and calls below it."""
    reused_from: str
    """The id of the run that made its result. Only a step that was reused or cached has it."""
    name: str
    """What a function calls it. Only a call through `use` and a `ctx.step` have it."""

    # Only if the run was read whole
    inputs: Any
    outputs: Any
    logs: list[dict[str, Any]]
    timeline: list[dict[str, Any]]

    # A loop, and for `index` one of its items
    total: int
    succeeded: int
    failed: int
    items: list["StepReport"]
    counts: dict[str, int]
    index: int

    # Work that a kind journals with `Attempt.record`
    role: str
    model: str
    tokens: Tokens
    cost: float | None


class AttemptSummary(TypedDict):
    """A step's latest attempt, as observers see it."""

    started: float
    ended: float | None
    error: ErrorDetails | None
    failed_checks: list[str]


class EventData(TypedDict, total=False):
    """The `data` of an `Event`. Which keys it has depends on the event's type."""

    # "run" and "step"
    status: str
    error: ErrorDetails | None

    # "run", when it starts or is resumed
    flow: str
    caller: dict[str, Any] | None
    started_at: str
    is_resumed: bool

    # "step". `total` is the number of a loop's items. `inputs` and `outputs` are JSON text, and only sent on request.
    attempts: int
    attempt: AttemptSummary | None
    reused_from: str
    digest: str
    total: float | None
    role: str
    attributes: dict[str, Any]
    model: str
    tokens: Tokens
    cost: float | None
    inputs: Any
    outputs: str

    # "progress", with `total`
    done: float
    message: str

    # "question", with `inputs` if it is an approval
    id: str
    step: str
    question: str
    schema: Any
    approver: Literal["other"]
    expires_at: str

    # "handover": the events that have opened what is under way, each by the names of its fields
    earlier: list[dict[str, Any]]

    # "reload"
    files: list[str]
    packs: list[str]
    held: list[str]
    held_files: list[str]
    added: list[str]
    removed: list[str]
    seconds: float
    faults: list[Fault]
