"""What a plugin implements to store the journal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import takewhile
from typing import Any

from skillpin.errors import SkillpinError
from skillpin.faults import Fault
from skillpin.journal.rows import BlockRow, MessageRow, QuestionRow, RunRow, StepRow, is_due

_PAGE = 100


class JournalError(SkillpinError):
    """The journal cannot be read or written. `faults` holds the reason."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.faults = [fault]


class JournalBusyError(JournalError):
    """The journal is locked, and nothing was changed.

    skillpin tries again for `timeout` seconds, and only then shows the fault.
    """

    def __init__(self, fault: Fault, *, timeout: float = 10) -> None:
        super().__init__(fault)
        self.timeout = timeout


class Journal(ABC):
    """Stores a project's runs, with their steps, questions and large values, and its verdicts and messages.

    - Any thread may call any method, and most calls come from an event loop. So **no method waits for a lock**:
      it raises `JournalBusyError`, and skillpin does the waiting. Any other failure is a `JournalError`.
    - A method that writes is atomic. It is durable on return or, inside `transaction`, when that ends.
    - Texts are compared and sorted by their code points.
    """

    # The journal as a whole

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """Return a block whose calls, on this thread, take effect together or not at all.

        No other writer changes what the block has read. Blocks are short, are not nested, and await nothing.
        """

    def configure(self, *, durability: str, on_loss: Callable[[JournalError], None]) -> None:  # noqa: B027
        """Take the project's options. Called before any other method, and again after each reload.

        Args:
            durability: "full" if a write must survive a power cut, and "normal" if surviving a crash is enough.
            on_loss: Call it if rows that were written may be gone. That stops the runs under way. A write that
                has not yet been made must then raise `JournalBusyError`, so that their rows are taken out of it.
        """

    def exists(self) -> bool:
        """Return False if nothing has been stored yet, and a write would first have to create the storage."""
        return True

    @abstractmethod
    def prune(self, before: float) -> None:
        """Delete the messages from before that time, and the programs that no run uses.

        It is never called on an event loop or in a transaction, so it may also take its time to give space back.
        """

    def close(self) -> None:  # noqa: B027
        """Release what the journal holds open. A later call of another method opens it again."""

    # Runs

    @abstractmethod
    def add_run(self, run: RunRow) -> bool:
        """Add a run. Return False, and change nothing, if there is one with its id."""

    @abstractmethod
    def get_run(self, run_id: str) -> RunRow | None:
        """Return a run, or None if there is none."""

    @abstractmethod
    def update_run(self, run_id: str, /, **fields: Any) -> None:
        """Set some fields of a run, if it exists."""

    @abstractmethod
    def delete_run(self, run_id: str) -> None:
        """Delete a run with its steps, questions and blobs. Its verdicts stay."""

    @abstractmethod
    def list_runs(
        self,
        limit: int,
        *,
        flows: Collection[str] | None = None,
        statuses: Collection[str] | None = None,
        before: str | None = None,
    ) -> list[RunRow]:
        """Return runs without their inputs and outputs, the last added first.

        The cost should be that of the runs returned, however many others there are.

        Args:
            limit: The most to return.
            flows: Only the runs of these flows.
            statuses: Only the runs that are stored with these statuses.
            before: Only the runs that were added before the one with this id. There are none if it is unknown.
        """

    def get_middle_run(
        self, flows: Collection[str], *, programs: Collection[str] | None, after: str | None, before: str | None
    ) -> RunRow | None:
        """Return a run, without its inputs and outputs, from about the middle of those between two others.

        `replay` samples with this. By default it lists those runs, so override it if that can be avoided.

        Args:
            flows: Only the runs of these flows count.
            programs: Only the runs with these programs count. None stands for any.
            after: The id of the run that they were added after, or None for the start of the journal.
            before: The id of the run that they were added before, or None for its end.
        """
        if after is not None and not self.get_run(after):
            return None
        between = takewhile(lambda run: run.id != after, self._page_runs(flows, before))
        runs = [run for run in between if programs is None or run.program in programs]
        return runs[len(runs) // 2] if runs else None

    def list_due_runs(self, now: float) -> list[str]:
        """Return the ids of the paused runs whose `state` has a `wakes` that is no later than `now`, oldest first.

        Those whose `owner` is "engine" are left out. A worker asks this every second. By default it lists paused runs.
        """
        return [run.id for run in self._page_runs(None, None, ["paused"]) if is_due(run, now)][::-1]

    def list_blocks(self, limit: int, *, before: int | None = None) -> list[BlockRow] | None:
        """Return the blocks that have runs, the last first. With `before`, only those with a lower number.

        `stats` keeps the sums of blocks. By default a journal has none and returns None, so `stats` reads every run.
        """
        return None

    def list_block(self, number: int) -> list[RunRow]:
        """Return the runs of a block, without their inputs and outputs. Override this together with `list_blocks`."""
        raise NotImplementedError

    def _page_runs(
        self, flows: Collection[str] | None, before: str | None, statuses: Collection[str] | None = None
    ) -> Iterator[RunRow]:
        while page := self.list_runs(_PAGE, flows=flows, statuses=statuses, before=before):
            yield from page
            before = page[-1].id

    @abstractmethod
    def list_flows(self) -> list[str]:
        """Return the `flow` of every run, sorted and each once."""

    @abstractmethod
    def list_ended_runs(self, statuses: Collection[str], before: float) -> list[str]:
        """Return the ids of the runs with these statuses that ended before that time, the first added first."""

    # Programs: what a run was started with. Many runs share one.

    @abstractmethod
    def add_program(self, program_hash: str, content: str) -> None:
        """Add a program, unless there is one with this hash."""

    @abstractmethod
    def get_program(self, program_hash: str) -> str | None:
        """Return a program, or None if there is none."""

    def find_programs(self, text: str) -> dict[str, str]:
        """Return the programs that contain a text, by hash. By default this goes through every run."""
        hashes = dict.fromkeys(run.program for run in self._page_runs(None, None))
        return {key: content for key in hashes if (content := self.get_program(key)) and text in content}

    @abstractmethod
    def list_resumable_programs(self) -> list[str]:
        """Return the programs, each once, of the runs that have neither succeeded nor been cancelled."""

    # Steps

    @abstractmethod
    def put_steps(self, run_id: str, steps: Sequence[StepRow]) -> None:
        """Add steps in this order, each in place of any with its path. One step alone is the call to make fast."""

    @abstractmethod
    def get_step(self, run_id: str, path: str) -> StepRow | None:
        """Return a step, or None if there is none."""

    @abstractmethod
    def list_steps(self, run_id: str, prefix: str = "", *, stop_at: str = "", values: bool = True) -> list[StepRow]:
        """Return the steps whose paths start with `prefix`, sorted by path.

        Args:
            stop_at: Leave out the steps that have one of these characters in the rest of their path.
            values: If False, `inputs` and `outputs` are None.
        """

    def list_states(self, run_id: str, containing: str) -> list[str]:
        """Return the `state` of each step in which this text occurs. Override this if it can be done more quickly."""
        return [row.state for row in self.list_steps(run_id, values=False) if row.state and containing in row.state]

    @abstractmethod
    def list_items(self, run_id: str, loop: str, *, status: str | None, limit: int, offset: int) -> list[StepRow]:
        """Return a page of the items of the loop at that path, by index, without their inputs and outputs.

        An item's path is the loop's and an index, such as `each[3]`. With a `status`, only such items count.
        """

    @abstractmethod
    def count_items(self, run_id: str, loop: str) -> dict[str, int]:
        """Return how many items of the loop at that path have each status."""

    @abstractmethod
    def replace_step_status(self, run_id: str, old: Collection[str], new: str) -> None:
        """Give the status `new` to each step that has one of the `old`."""

    # Blobs: the large values of a run, by hash.

    @abstractmethod
    def add_blobs(self, run_id: str, blobs: Mapping[str, bytes]) -> None:
        """Add those of the blobs that the run does not have yet."""

    @abstractmethod
    def get_blob(self, run_id: str, blob_hash: str) -> bytes | None:
        """Return a blob, or None if there is none."""

    @abstractmethod
    def delete_blobs(self, run_id: str, *, keep: Collection[str]) -> None:
        """Delete the blobs of a run, except those with the hashes in `keep`."""

    # Questions

    @abstractmethod
    def put_question(self, question: QuestionRow) -> None:
        """Add a question, in place of any with its run and key."""

    @abstractmethod
    def get_question(self, run_id: str, key: str) -> QuestionRow | None:
        """Return a question, or None if there is none."""

    @abstractmethod
    def list_questions(self, run_id: str) -> list[QuestionRow]:
        """Return the questions of a run, open and answered, sorted by key."""

    @abstractmethod
    def count_answers(self, run_id: str) -> int:
        """Return how many questions of a run are answered. A run under way asks this several times a second."""

    @abstractmethod
    def delete_questions(self, run_id: str, keys: Iterable[str]) -> None:
        """Delete the questions with these keys."""

    # Verdicts: feedback on a step's result.

    @abstractmethod
    def add_verdict(self, run_id: str, uses: str, content: str) -> None:
        """Add a verdict on a step of that run, which used that pin."""

    @abstractmethod
    def list_verdicts(self, *, pin: str | None = None, run_id: str | None = None) -> list[str]:
        """Return the content of the verdicts, oldest first. A `pin` without a version stands for all its versions."""

    # Messages

    @abstractmethod
    def add_message(self, topic: str, key: str, at: float, content: str) -> None:
        """Add a message at the next position, unless the topic has one with this key."""

    @abstractmethod
    def list_messages(self, topic: str, *, reader: str | None = None, limit: int | None = None) -> list[MessageRow]:
        """Return a topic's messages, oldest first. With a `reader`, only those that it has not acknowledged."""

    @abstractmethod
    def acknowledge(self, topic: str, reader: str, position: int) -> None:
        """Note that a reader is done with the messages up to this position. A reader never moves back."""

    def get_position(self, topic: str, reader: str) -> int | None:
        """Return the position that a reader has acknowledged, or None if it has not.

        By default that is unknown, and so a schedule does not make up for a tick that came while no worker ran.
        """
        return None
