"""Resumes interrupted runs with nobody watching: once, however many processes try, and not for ever."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from skillpin.execution.ownership import BusyError
from skillpin.execution.runner import Runner
from skillpin.journal.interface import JournalError
from skillpin.journal.rows import RunRow, dumps
from skillpin.journal.waiting import retry, retry_blocking
from skillpin.records import Json, Run
from skillpin.state import Error, RunState
from skillpin.stored_flows import drift_warnings, original_flow
from skillpin.values import from_json
from skillpin.workspace.leases import Lease

MAX_RECOVERIES = 3
_STATUSES = ("running", "interrupted")  # A run whose process has died is still stored as running.
_PAGE = 500


@dataclass(frozen=True)
class InterruptedRun:
    """A run that waits to be recovered.

    Attributes:
        id: Its id.
        flow: The name of its flow, or its pin.
        folder: Where it was started, and so where it must go on.
        caller: Who asked for it, or nothing.
        deaths: How often its process has died since it last finished a step. A stop in good order does not count.
    """

    id: str
    flow: str
    folder: str
    caller: Json
    deaths: int

    @property
    def tries_left(self) -> int:
        """How many more deaths it takes until it is set aside. At 0, that is all that recovery does with it."""
        return MAX_RECOVERIES + 1 - self.deaths


class Recovery:
    """A project's interrupted runs, but for those that were stopped on purpose: by Ctrl-C, or by cancelling a task."""

    def __init__(self, runner: Runner, leased: Callable[[], AbstractContextManager[Lease]]) -> None:
        self._runner = runner
        self._journal = runner.journal
        self._storage = runner.journal.storage
        self._leased = leased
        self._taken: set[str] = set()

    def pending(self) -> list[InterruptedRun]:
        """Return the runs that wait to be recovered, oldest first. It blocks, and reads no run that has ended."""
        rows = (row for row in reversed(self._interrupted()) if not _was_stopped_on_purpose(row))
        return [run for row in rows if (run := self.find(row.id))]

    def count(self) -> tuple[int, int]:
        """Return how many interrupted runs wait to be recovered, and how many were stopped on purpose. It blocks."""
        rows = self._interrupted()
        stopped = sum(map(_was_stopped_on_purpose, rows))
        return len(rows) - stopped, stopped

    def find(self, run_id: str) -> InterruptedRun | None:
        """Return a run if it waits to be recovered. It blocks."""
        return retry_blocking(self._find, run_id)

    async def resume(self, run_id: str) -> Run | None:
        """Continue a run here, in the current folder, and return it when it next ends or pauses, even if it has failed.

        One that has died after each of three recoveries is not continued, but fails as `set-aside`.

        Returns:
            None if it does not wait to be recovered, as when another process was first.

        Raises:
            CheckError: It cannot go on yet, and is left as it was.
        """
        taken = await retry(self._take, run_id)
        if not taken:
            return None
        row, deaths = taken
        self._taken.add(run_id)
        try:
            if deaths > MAX_RECOVERIES:
                return await self._runner.end_without_steps(run_id, "failed", _set_aside_error(run_id), [])
            with self._leased() as lease:
                stored = await retry(self._journal.reader.require_stored, run_id)
                flow = await asyncio.to_thread(original_flow, lease.workspace, stored)  # It may import a pack.
                return await self._runner.resume(stored, flow, drift_warnings(lease.workspace, stored, flow))
        except BusyError:
            return None
        except BaseException as error:
            if not hasattr(error, "run"):  # The runner adds that once the run is under way.
                with suppress(JournalError):
                    await retry(self._put_back, row)
            raise
        finally:
            self._taken.discard(run_id)

    def hand_over(self) -> None:
        """Leave to recovery the runs that are interrupted here from now on, as a service does when it is shut down."""
        self._journal.interruption = "shutdown"

    def before_exit(self) -> None:
        """Record that the process is about to exit under its runs, so that this is not taken for a death. It blocks."""
        for run_id in list(self._journal.active):
            retry_blocking(self._note_interruption, run_id)

    def _interrupted(self) -> list[RunRow]:
        """Return the rows of the interrupted runs, newest first."""
        rows: list[RunRow] = []
        while page := retry_blocking(
            self._storage.list_runs, _PAGE, statuses=_STATUSES, before=rows[-1].id if rows else None
        ):
            rows += page
        folder = self._journal.state_folder
        owners = {row.owner for row in rows if row.owner and not folder.is_own(row.owner)}
        busy_owners = set(filter(folder.is_alive, owners))  # So that each is asked once, however many runs it has.
        return [row for row in rows if row.owner not in busy_owners and self._is_interrupted(row)]

    def _find(self, run_id: str) -> InterruptedRun | None:
        row = self._storage.get_run(run_id)
        if not row or not self._is_waiting(row):
            return None
        return InterruptedRun(row.id, row.flow, row.folder, from_json(row.caller or "{}"), self._deaths(row))

    def _is_waiting(self, row: RunRow) -> bool:
        return self._is_interrupted(row) and not _was_stopped_on_purpose(row)

    def _is_interrupted(self, row: RunRow) -> bool:
        if row.status not in _STATUSES or row.id in self._taken or not row.folder:  # An engine's run has no folder.
            return False
        return row.status == "interrupted" or not self._journal.is_owned(row)

    def _deaths(self, row: RunRow) -> int:
        state = _state_of(row)
        earlier = state.get("recovery")
        deaths = earlier["deaths"] if earlier and earlier["finished"] == self._count_finished(row.id) else 0
        interruption = state.get("interruption")
        has_died = interruption == "error" or (row.status == "running" and not interruption)
        return deaths + has_died

    def _count_finished(self, run_id: str) -> int:
        steps = self._storage.list_steps(run_id, values=False)
        return sum(step.status in ("succeeded", "degraded") for step in steps)

    def _take(self, run_id: str) -> tuple[RunRow, int] | None:
        """Become the owner of a run that waits, and return its row as it was, and its deaths.

        They are stored before any of its code is loaded, since even an import can kill the process.
        """
        owner = self._journal.owner
        with self._storage.transaction():
            row = self._storage.get_run(run_id)
            if not row or not self._is_waiting(row):
                return None
            deaths = self._deaths(row)
            state = _state_of(row)
            state.pop("interruption", None)
            state["recovery"] = {"deaths": deaths, "finished": self._count_finished(run_id)}
            self._storage.update_run(run_id, status="running", owner=owner, state=dumps(state))
        return row, deaths

    def _put_back(self, row: RunRow) -> None:
        with self._storage.transaction():
            current = self._storage.get_run(row.id)
            if current and current.owner == self._journal.owner and row.id not in self._journal.active:
                self._storage.update_run(row.id, status=row.status, owner=row.owner, state=row.state)

    def _note_interruption(self, run_id: str) -> None:
        with self._storage.transaction():
            row = self._storage.get_run(run_id)
            if row and row.status == "running":
                state: RunState = {**_state_of(row), "interruption": self._journal.interruption}
                self._storage.update_run(run_id, state=dumps(state))


def _state_of(row: RunRow) -> RunState:
    state: RunState = from_json(row.state or "{}")
    return state


def _was_stopped_on_purpose(row: RunRow) -> bool:
    return _state_of(row).get("interruption") == "on-purpose"


def _set_aside_error(run_id: str) -> Error:
    message = (
        f"its process died, and again after each of {MAX_RECOVERIES} recoveries, with no step finished in between. "
        f"Fix the cause, and run `skillpin resume {run_id}`, with --latest if the code has changed"
    )
    return {"code": "set-aside", "message": message, "data": None, "step": None}
