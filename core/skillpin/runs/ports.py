"""What the scheduler is handed. It touches the world through these alone, so that it can be replayed."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from skillpin.context import Context
from skillpin.flows.plan import Bound
from skillpin.runs.records import StepRecord


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since 1970."""


class Executor(Protocol):
    def execute(self, bound: Bound, inputs: bytes, context: Context) -> Awaitable[Any]:
        """Make one attempt on inputs given as JSON text. Whatever goes wrong is raised as `SkillError`."""


class Recorder(Protocol):
    """The journal of one run."""

    def note(self, record: StepRecord) -> None:
        """A step is under way. This may be written late, or never."""

    def save(self, record: StepRecord) -> Awaitable[None]:
        """Completes once the record is durable."""

    def report(self, event: str, record: StepRecord, data: dict[str, Any]) -> None:
        """Tell observers of something that is not recorded. May be called from any thread."""


@dataclass(frozen=True, slots=True)
class Ports:
    run_id: str
    started_at: str
    clock: Clock
    executor: Executor
    journal: Recorder
    # For examples: by a step's path, the `outputs` or the `error` to take instead of running it.
    mock: Mapping[str, Any] = field(default_factory=dict)
