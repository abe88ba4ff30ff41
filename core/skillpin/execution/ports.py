"""What the scheduler is handed. It touches the world through these alone, so that it can be replayed."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from skillpin.execution.rejected import RejectedWork
from skillpin.flows.plan import Bound, PlannedStep
from skillpin.masking.secrets import Secrets
from skillpin.packs.kinds import Attempt
from skillpin.records import Json, StepRecord

# Raised with each change to which attempts the scheduler makes. A run that an engine replays keeps the number that it
# began with. Since 2, an `at_most_once` step is not repeated after a rejected result, and lost workers are counted.
RULES = 2


class CutOffError(Exception):
    """The process that was making an attempt has gone."""


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since 1970."""

    def random(self) -> float:
        """From 0 up to 1."""


class Executor(Protocol):
    def execute(self, bound: Bound, inputs: bytes, context: Attempt, step: str) -> Awaitable[Any]:
        """Make one attempt on inputs given as JSON text. Whatever goes wrong is raised as `SkillError`."""

    def guard(self, bound: Bound) -> AbstractAsyncContextManager[None] | None:
        """What an attempt must hold, if the skill has a `concurrency` or a `breaker`."""

    def is_abandoned(self, idempotency_key: str) -> bool:
        """Whether an attempt that was given up on is still running."""


class Recorder(Protocol):
    """The journal of one run."""

    def note(self, record: StepRecord, is_news: bool = True) -> None:
        """A step is under way. This may be written late, or never."""

    def save(self, record: StepRecord) -> Awaitable[None]:
        """Completes once the record is durable."""

    def recall(self, path: str) -> StepRecord | None:
        """What is recorded of a step that is entered again."""

    def recall_items(self, path: str) -> Iterable[tuple[int, StepRecord]]:
        """The same for the items of a loop, with their indexes, in no particular order."""

    def recall_below(self, prefix: str) -> Iterable[StepRecord]:
        """The same for the steps whose paths start with `prefix`, in no particular order."""

    def expect_recalls(self) -> None:
        """Steps will be entered again. Until this is called, a new run has nothing to recall."""

    def ask(self, key: str, record: StepRecord, question: Json) -> Awaitable[Any]:
        """The answer to the question that goes by `key`.

        If there is none it is recorded as open, and raises `Paused`.
        """

    def listen(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back when an answer comes. Returns what ends that."""

    def tokens(self, prefix: str, more: int = 0) -> int:
        """How many the steps whose paths start so have used. `more` are those of a record that is about to be saved."""

    def report(self, event: str, record: StepRecord, data: Json) -> None:
        """Tell observers of something that is not recorded. May be called from any thread."""


@dataclass(frozen=True, slots=True)
class Ports:
    """`mock` is for examples: by a step's path, the `outputs` or the `error` to take instead of running it."""

    run_id: str
    started_at: str
    clock: Clock
    executor: Executor
    journal: Recorder
    secrets: Secrets
    mock: Mapping[str, Any] = field(default_factory=dict)
    is_moved: bool = False  # Whether finished steps may be those of another version of the flow.
    caller: Mapping[str, Any] = field(default_factory=dict)
    flow: str = ""  # The name of the run's flow.
    is_trial: bool = False
    # Has an attempt made elsewhere, and gives its outputs. It raises `SkillError`, `Paused` or `CutOffError`.
    delegate: "Callable[[PlannedStep, StepRecord, Frame], Awaitable[Json]] | None" = None
    rules: int = RULES


class Budget(NamedTuple):
    """The steps whose paths start with `prefix` may use so many `tokens`, says the flow or skill `owner`."""

    prefix: str
    tokens: int
    owner: str


@dataclass(frozen=True, slots=True)
class Frame:
    """Where the steps of one flow, loop or function are: `prefix` starts their paths, and `warnings` gathers theirs.

    `epoch` is the number of their owner's attempt. A step that failed in an earlier one gets fresh attempts.
    `stop` is the error of a cancel or a timeout: nothing but `always` steps may then run.
    `rejected` is what had finished in this place before a check rejected the result of an enclosing step.
    """

    prefix: str
    epoch: int
    depth: int
    warnings: list[Json]
    stop: Json | None = None
    budgets: tuple[Budget, ...] = ()
    rejected: RejectedWork | None = None
