"""The part of a project that reads its journal."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from skillpin.engines.client import EngineRunner
from skillpin.errors import CheckError
from skillpin.execution.runner import Runner
from skillpin.faults import Fault, choices
from skillpin.journal.feedback import read_verdicts, record_verdict
from skillpin.journal.reader import STATUSES, unknown_run
from skillpin.records import Run
from skillpin.yaml.durations import HINT, parse_duration

_MOST_COPIED = 1000


class RunQueries:
    _runner: Runner

    def runs(
        self,
        limit: int = 20,
        *,
        flow: str | None = None,
        status: str | None = None,
        since: str | None = None,
        before: str | None = None,
    ) -> list[Run]:
        """The latest runs, newest first, without their inputs, outputs and steps.

        `since` is an age, such as "7d", and `before` the id of the last run of the page before.
        """
        if status and status not in STATUSES:
            raise CheckError(Fault("bad-value", f'"{status}" is not a status', choices("A run is", status, STATUSES)))
        self._refresh(self._runner.refresh_latest, min(limit, _MOST_COPIED))
        return self._runner.history.runs(limit, flow, status or None, _start_of(since), before)

    def run_names(self) -> list[str]:
        """The `flow` of every run in the journal, each once."""
        return self._runner.history.names()

    def scan(self, since: str | None = None) -> Iterator[Run]:
        """As `runs`, for figures: `steps` has every step, item and call by its path, with its timeline and no data."""
        self._refresh(self._runner.refresh_latest, _MOST_COPIED)
        return self._runner.history.scan(_start_of(since))

    def running(self) -> list[str]:
        """The ids of the runs that this object has under way."""
        return list(self._runner.journal.active)

    def get_run(self, run_id: str, *, whole: bool = True) -> Run:
        """A run from the journal: if `whole`, with each step's data, timeline and items. Raises `CheckError`."""
        self._refresh(self._runner.refresh, run_id)
        return self._runner.history.run(run_id, whole=whole)

    def get_step(
        self, run_id: str, path: str, *, status: str | None = None, limit: int = 100, offset: int = 0
    ) -> dict[str, Any]:
        """One step with its data, timeline and logs. A loop has `counts` by status, and a page of its `items`."""
        return self._runner.history.step(run_id, path, status, limit, offset)

    def get_graphs(self, run_id: str) -> dict[str, dict[str, Any]]:
        """The steps of a run's flow under "", as `Flow.graph` gives them, and of each `flow:` skill under its pin."""
        if stored := self._runner.history.stored(run_id):
            return stored.program["graphs"]  # type: ignore[no-any-return]
        raise unknown_run(run_id)

    def get_source(self, run_id: str) -> tuple[Path, str] | None:
        """The file of a run's flow, and its text as the run used it. None for the run of a pin."""
        if not (stored := self._runner.history.stored(run_id)):
            raise unknown_run(run_id)
        return (Path(file), stored.program["source"]) if (file := stored.program["file"]) else None

    def feedback(
        self, run_id: str, step: str | None, tag: str, *, fix: Any = None, note: str = "", by: str | None = None
    ) -> dict[str, Any]:
        """Record a verdict on a step's result. `fix` is the outputs as they should have been, or some of them."""
        return record_verdict(self._runner.journal, run_id, step, {"tag": tag, "fix": fix, "note": note, "by": by})

    def verdicts(self, pin: str | None = None, *, run_id: str | None = None) -> list[dict[str, Any]]:
        return read_verdicts(self._runner.journal, pin, run_id)

    def _refresh(self, method: Callable[[Any], Coroutine[Any, Any, None]], argument: Any) -> None:
        if isinstance(self._runner, EngineRunner):
            with ThreadPoolExecutor(1) as thread:  # This one may be running a loop.
                thread.submit(asyncio.run, method(argument)).result()


def _start_of(since: str | None) -> float:
    age = parse_duration(since) if since else time.time()
    if age is None:
        raise CheckError(Fault("bad-duration", f'"{since}" is not a length of time', HINT))
    return time.time() - age
