"""The rows that a journal stores. Each field is a column, and is a number, a text or None.

A field that is called JSON is JSON text, which the journal stores as it is. Times are seconds since 1970.
The names and the order of the fields are a stored format: to add one, see "Adding a column" in docs/formats.md.
"""

from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

# The owner of a run that an engine drives. Its rows in the project's journal are a copy.
ENGINE_OWNER = "engine"


class RunRow(NamedTuple):
    """One run."""

    id: str
    flow: str
    status: str
    owner: str | None  # The token of the process that is running it.
    folder: str
    program: str  # The hash of its program: the flow's text, lock and graphs.
    started: float
    ended: float | None = None
    is_cancelled: int = 0  # 1 once a cancel has been requested.
    asked: int = 0  # How many questions it has asked. The next one gets the next number.
    state: str | None = None  # JSON
    error: str | None = None  # JSON
    warnings: str | None = None  # JSON
    caller: str | None = None  # JSON
    inputs: str | None = None  # JSON, or a tree of references to blobs.
    outputs: str | None = None  # The same.


class StepRow(NamedTuple):
    """One step, loop item or call of a run. `path` is its key in the run, such as `report.count[3].read`."""

    path: str
    status: str
    uses: str
    digest: str
    attempts: int
    started: float
    ended: float | None = None
    error: str | None = None  # JSON
    warnings: str | None = None  # JSON
    state: str | None = None  # JSON
    inputs: str | None = None  # JSON, or a tree of references to blobs.
    outputs: str | None = None  # The same.


class QuestionRow(NamedTuple):
    """One question of a run, and its answer if it has one."""

    run: str
    key: str  # By which the step finds it when it runs again. Unique in the run.
    id: str  # By which a person answers it, such as `q1`.
    step: str
    question: str  # JSON. An answer adds its `reason` and its `key` here.
    asked: float
    answer: str | None = None  # JSON
    answered: float | None = None  # With no `answer`, it is when the question was found to have expired.
    who: str | None = None


class MessageRow(NamedTuple):
    """One message of a topic. Positions count from 1 across all topics, and none is ever used again."""

    position: int
    at: float
    content: str  # JSON


class BlockRow(NamedTuple):
    """Some dozens of runs that were added one after another. It is worked out from their rows, and is not stored."""

    number: int  # Blocks of later runs have higher numbers.
    runs: int
    earliest: float  # The lowest `started` of its runs.
    latest: float
    stamp: bytes  # It differs from all its earlier ones if a run is added or deleted, or a settled one has changed.
    unsettled: list[str]  # The ids of the runs whose changes the stamp may miss, such as those that have not ended.


def wake_time(run: RunRow) -> float | None:
    """Return when a paused run can go on by itself. Return None if it cannot, or is not paused."""
    if run.status != "paused" or not run.state:
        return None
    wakes: float | None = from_json(run.state).get("wakes")
    return wakes


def is_due(run: RunRow, now: float) -> bool:
    """Return whether it is time to wake a run. An engine wakes its own."""
    wakes = wake_time(run)
    return wakes is not None and wakes <= now and run.owner != ENGINE_OWNER


def dumps(value: Any) -> str:
    """Return a value as the JSON text of a column."""
    return to_json(value).decode()
