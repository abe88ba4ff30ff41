"""What the scheduler is given. It touches the world only through these, so that an engine can replay it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypedDict

from skillpin.execution.rejected import RejectedWork
from skillpin.expressions.templates import Scope
from skillpin.file_store.run_files import RunFiles
from skillpin.flows.plan import BoundSkill, Plan, PlannedStep
from skillpin.masking.secrets import Secrets
from skillpin.packs.effects import Effects
from skillpin.packs.kinds import Attempt
from skillpin.records import Json, StepRecord
from skillpin.state import Error, EventData, QuestionText, RunWarning

if TYPE_CHECKING:
    from skillpin.execution.offer import Offer

# The version of the scheduler's rules. Raise it with each change to which attempts the scheduler makes: a driver
# that an engine replays keeps the number that it began with.
# Since 2, an `at_most_once` step is not repeated after a rejected result, and lost workers are counted.
RULES = 2


class WorkerLostError(Exception):
    """The process that was making an attempt has gone."""


class Clock(Protocol):
    """The scheduler's source of time and of randomness."""

    def now(self) -> float:
        """Return the seconds since 1970."""

    def random(self) -> float:
        """Return a number from 0 up to 1."""


class Executor(Protocol):
    """Runs the code of skills."""

    def execute(self, bound: BoundSkill, inputs: bytes, context: Attempt, step: str) -> Awaitable[Any]:
        """Make one attempt, on inputs given as JSON text. Whatever goes wrong is raised as `SkillError`."""

    def guard(self, bound: BoundSkill) -> AbstractAsyncContextManager[None] | None:
        """Return what an attempt must hold, if the skill has a `concurrency`, a `breaker` or a gate."""

    def is_abandoned(self, idempotency_key: str) -> bool:
        """Return whether an attempt that was given up on is still running."""


class Recorder(Protocol):
    """Writes one run to the journal, and reads back what the run has already done."""

    def note(self, record: StepRecord, is_news: bool = True) -> None:
        """Note that a step is under way. This may be written late, or never. With `is_news`, observers are told."""

    def save(self, record: StepRecord) -> Awaitable[None]:
        """Write a step's record. The result completes once the record is durable."""

    def add_to_next_save(self, records: Iterable[StepRecord]) -> None:
        """Write these records no later than the next one that is saved. Observers are not told."""

    def recall(self, path: str) -> StepRecord | None:
        """Return the record of a step that is entered again, or None for a new step."""

    def recall_items(self, path: str) -> Iterable[tuple[int, StepRecord]]:
        """Return the recorded items of a loop, with their indexes, in no particular order."""

    def recall_below(self, prefix: str) -> Iterable[StepRecord]:
        """Return the recorded steps whose paths start with `prefix`, in no particular order."""

    def ask(self, key: str, record: StepRecord, question: QuestionText) -> Awaitable[Any]:
        """Return the answer to the question with this `key`. If it has none, record it as open and raise `Paused`.

        Raises `ExpiredError` once the `expires_at` has passed that the question had when it was first asked.
        """

    def sleep(self, path: str, wakes: float, *, is_short: bool) -> Awaitable[None]:
        """Return once the time `wakes` has come. Or see to it that the run goes on then, and raise `Paused`."""

    def drop_sleep(self, path: str) -> None:
        """Forget a sleep that has raised `Paused`, since nothing waits for it any more."""

    def take_idle_time(self, path: str) -> float | None:
        """Return until when a step has nothing to do, if all that has paused below it since the last call is asleep."""

    def listen(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call `callback` whenever an answer arrives, or a wait is over. Return a function that stops this."""

    def tokens(self, prefix: str, more: int = 0) -> int:
        """Return the tokens used by the steps whose paths start with `prefix`.

        `more` adds those of a record that is about to be saved.
        """

    def report(self, event: str, record: StepRecord, data: EventData) -> None:
        """Send observers an event that is not recorded. May be called from any thread."""


class Budget(NamedTuple):
    """A limit on the `tokens` of the steps whose paths start with `prefix`. The flow or skill `owner` sets it."""

    prefix: str
    tokens: int
    owner: str


@dataclass(frozen=True, slots=True)
class Frame:
    """What the steps of one flow, loop or function share. Frames nest, as those of a call stack do.

    Attributes:
        prefix: The start of the steps' paths.
        parent_attempt: The number of the enclosing attempt. A step that failed in an earlier one gets fresh attempts.
        depth: How many frames enclose this one.
        warnings: Collects the steps' warnings.
        stop: The error of a cancel or a timeout. While it is set, only `always` steps may run.
        budgets: The token budgets that hold here.
        rejected: What had finished in this place before a check rejected the result of an enclosing step.
    """

    prefix: str
    parent_attempt: int
    depth: int
    warnings: list[RunWarning]
    stop: Error | None = None
    budgets: tuple[Budget, ...] = ()
    rejected: RejectedWork | None = None


class Replay(Protocol):
    """Makes a run follow a recorded one. It decides which steps run, and which take their recorded results."""

    def order(self, plan: Plan, prefix: str) -> Plan:
        """Return the plan of the flow whose steps have this prefix, so that a failure stops what it stopped then."""

    def starts_despite(self, error: Error, path: str) -> bool:
        """Return whether a step starts although its flow has failed with `error`, since it had begun by then."""

    def items_begun(self, path: str) -> int:
        """Return how many items of a loop begin whatever fails, since they did then."""

    def path_of_call(self, path: str, bound: BoundSkill, inputs: Json) -> str:
        """Return the path of the recorded call that a call stands for. Return its own `path` if there is none."""

    def execute(self, planned: PlannedStep, scope: Scope, record: StepRecord, frame: Frame) -> Awaitable[None]:
        """Do what `StepExecution.run` does: set the record's outputs, or raise what ends the step without any."""

    def result_of_step(self, path: str, effects: Effects) -> Json | None:
        """Return the recorded outputs of a `ctx.step`, or raise its recorded error. With None, it is to run."""


class Mock(Protocol):
    """Gives the `outputs` or the `error` that an example has for a step, or None if it is to run."""

    def __call__(self, planned: PlannedStep, path: str) -> Json | None:
        """Return the mock of the step at this path."""

    def of_step(self, name: str, effects: Effects) -> Json | None:
        """Return the mock of a `ctx.step`."""


class CacheLookup(TypedDict, total=False):
    """What the cache has for a step. It is empty if the cache cannot be used, and has only `key` after a miss."""

    key: str
    run: str  # The id of the run that made the result.
    outputs: Json
    paths: list[str]  # Those that its inner steps were given.


class Cache(Protocol):
    """Keeps the results of steps with `cache`. Its own failures never reach the step."""

    def find(self, planned: PlannedStep, record: StepRecord, frame: Frame) -> Awaitable[CacheLookup]:
        """Look for a result for the record's inputs."""

    def keep(self, planned: PlannedStep, record: StepRecord, frame: Frame, key: str | None) -> Awaitable[None]:
        """Store the record's outputs, if they may be. `key` is what `find` gave before the step ran, if anything."""


Delegate = Callable[[PlannedStep, StepRecord, Frame], Awaitable[Json]]


@dataclass(frozen=True, slots=True)
class Ports:
    """Everything outside the scheduler that one run needs.

    Attributes:
        mock: For examples: given a step and its path, gives the `outputs` or the `error` to take instead of running it.
        is_moved: Whether finished steps may be those of another version of the flow.
        caller: What was given to `Project.run` as `caller`.
        flow: The name of the run's flow.
        is_trial: Whether the run is an example or a test, which leaves no record.
        delegate: For engines: has an attempt made on a worker, and gives its outputs. It raises `SkillError`, `Paused`
            or `WorkerLostError`.
        rules: The value of `RULES` when the run's current driver began.
        replay: Set if the run is the replay of a recorded one.
        offer: Set if the run is a rerun: what it may reuse.
        cache: None if the run neither reads nor writes the cache.
        refreshes_cache: Whether it only writes to it.
        files: The run's files. None in an engine's driver, which runs no skill's code and only passes their JSON on.
    """

    run_id: str
    started_at: str
    clock: Clock
    executor: Executor
    recorder: Recorder
    secrets: Secrets
    mock: Mock | None = None
    is_moved: bool = False
    caller: Mapping[str, Any] = field(default_factory=dict)
    flow: str = ""
    is_trial: bool = False
    delegate: Delegate | None = None
    rules: int = RULES
    replay: Replay | None = None
    offer: "Offer | None" = None
    cache: Cache | None = None
    refreshes_cache: bool = False
    files: RunFiles | None = None
