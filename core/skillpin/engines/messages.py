"""The types of the JSON that an engine carries. An engine stores it, so no key may be renamed and no row reordered.

A row is sent as an array, in the order of the fields of its `NamedTuple`.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from skillpin.execution.ports import CacheLookup
from skillpin.journal.offers import OfferJson
from skillpin.packs.flow_files import FlowFilesJson
from skillpin.records import Json
from skillpin.state import Error, LogLine, QuestionText, RunWarning

# Raise it when a row or a bundle changes so that an earlier release could not read it. See docs/formats.md.
FORMAT = 1

WireRow = Sequence[Any]


class ManifestJson(TypedDict):
    """A `Manifest`."""

    name: str
    program: str


class StepBundle(TypedDict):
    """Some steps of a run, each a `StepRow`, and by hash the blobs that they refer to."""

    format: int
    steps: list[WireRow]
    blobs: dict[str, str]


class Termination(TypedDict):
    """Why and when a driver was ended from outside."""

    reason: str
    at: float


class RunBundle(StepBundle):
    """A run, with all its steps or with those that have changed."""

    run: Json  # A `RunRow`, by the names of its fields.
    questions: list[WireRow]  # Each a `QuestionRow`.
    programs: list[WireRow]  # The hash and the content of its program. Empty if the receiver has that.
    terminated: NotRequired[Termination]  # The engine adds it.
    progress: NotRequired[list[Json]]  # The latest events of that type, each by the names of its fields.


class ChangesBundle(RunBundle):
    """What has changed in a run, and the cursor with which to ask for later changes."""

    cursor: str


class Reconfigured(TypedDict):
    """Says that a run goes on with other settings than its program has."""

    facts: Json  # What the program's `skills` would have today.
    warnings: list[RunWarning]


class DetachedNews(TypedDict):
    """A worker's message about a detached attempt. Without `reply` and `failure` it is a sign of life."""

    ticket: str
    progress: NotRequired[list[Json]]
    reply: NotRequired[Json]
    failure: NotRequired[str]  # Why the reply cannot be carried.


class DetachedAttempt(TypedDict):
    """The reply of a worker that goes on with the attempt, and will send `DetachedNews`. A checkpoint has it too."""

    detached: str  # The ticket.
    timeout: float  # Seconds without news, after which the worker is lost.
    ending: NotRequired[DetachedNews]  # In a checkpoint: the last news, if its step has yet to take it.


class StartBundle(RunBundle):
    """What a driver is started with."""

    summarises: bool
    notes: NotRequired[list[RunWarning]]  # Warnings from before the start.
    moved: NotRequired[ManifestJson | None]  # The flow to move to, for `resume --latest`.
    reconfigured: NotRequired[Reconfigured | None]
    rules: NotRequired[int]  # The scheduler's `RULES` when the driver was first started. 1 if it is missing.
    detached: NotRequired[dict[str, DetachedAttempt]]  # In a checkpoint: by path, the attempts that go on.
    events: NotRequired[list[Json]]  # In a checkpoint: those that have opened what is under way.


class Command(TypedDict, total=False):
    """A client's message to a driver. An empty one only resumes the run."""

    cancel: bool
    reconfigured: Reconfigured
    moved: ManifestJson
    # An answer has these three, and may have the two after them.
    question: str
    answer: Any
    by: str
    reason: str
    key: str


class SpentBudget(NamedTuple):
    """A budget of tokens that covers an attempt, and how much of it is spent."""

    prefix: str
    tokens: int
    owner: str
    spent: int


class CacheRequest(TypedDict):
    """What a worker is to do with the cache, in place of an attempt."""

    action: Literal["find", "keep"]
    lifetime: float  # The step's `cache`, in seconds.
    key: NotRequired[str | None]  # For "keep": what "find" gave.


class AttemptRequest(StepBundle):
    """A driver's request for one attempt. Its steps are those already recorded below the attempt's own."""

    run_id: str
    started_at: str
    caller: Json | None
    flow: str
    record: Json  # The step's `StepRecord`, by the names of its fields.
    timeout: float | None
    grace: float | None  # Seconds to wait for an attempt that timed out to end. None if there is to be no retry.
    depth: int
    budgets: list[WireRow]  # Each a `SpentBudget`.
    answers: dict[str, str]  # By key, the JSON text of the answers to the attempt's earlier questions.
    reasons: NotRequired[dict[str, str]]  # By key, the reasons of those answers that have one.
    expired: NotRequired[dict[str, WireRow]]  # By key, the id and the `QuestionText` of those that have expired.
    now: NotRequired[float]  # The driver's time. One from before there were timers does not send it.
    pins: dict[str, str]  # The digest of each pin that the skill can reach.
    snapshots: dict[str, Json]  # By digest, as in the lock.
    libraries: NotRequired[dict[str, Json]]  # Likewise.
    options: NotRequired[Json]  # The values of the step's keys that plugins add.
    arms: NotRequired[list[str]]  # The names of the canaries that the run takes, if its flow has any.
    offer: NotRequired[OfferJson]  # In a rerun, the part of its offer that is below the step.
    moved: NotRequired[dict[str, str]]  # With it: the path in the offer of the item that the step is in.
    cache_mode: NotRequired[Literal["off", "refresh"]]  # As `cache` in the run's state.
    cache: NotRequired[CacheRequest]
    may_detach: NotRequired[bool]  # The driver takes a `DetachedAttempt` as the reply.
    is_moved: NotRequired[bool]  # The run has gone on with `resume --latest`.
    python: NotRequired[FlowFilesJson]  # The files of a Python flow, if the attempt is of its function.


class AskedQuestion(NamedTuple):
    """A question that an attempt has asked, for the driver to record."""

    key: str
    path: str
    question: QuestionText


class Sleep(NamedTuple):
    """A sleep for which an attempt has paused. The driver keeps its timer."""

    path: str
    wakes: float
    is_short: bool


class AttemptReply(StepBundle):
    """A worker's reply. It has `outputs`, or `error` with `retry` and `wait`, or neither if the attempt paused."""

    asked: list[WireRow]  # Each an `AskedQuestion`.
    warnings: list[RunWarning]
    logs: list[LogLine] | None
    progress: NotRequired[list[Json]]  # As in a `RunBundle`.
    sleeps: NotRequired[list[WireRow]]  # Each a `Sleep`.
    outputs: NotRequired[Json]
    error: NotRequired[Error]
    retry: NotRequired[bool]
    wait: NotRequired[float]
    no_cache: NotRequired[bool]  # As in a step's state.


class CacheReply(TypedDict):
    """A worker's reply to a `CacheRequest`."""

    cache: CacheLookup


class UnableReply(TypedDict):
    """The reply of a worker that cannot get the skill's code, with the reason."""

    unable: str
