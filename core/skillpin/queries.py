"""The methods of `Project` that read its runs, and record feedback on them."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillpin.errors import CheckError
from skillpin.execution.blocking import run_blocking
from skillpin.execution.canaries import Canary, standing
from skillpin.execution.runner import Runner
from skillpin.faults import Fault, choices
from skillpin.flows.flow import Flow
from skillpin.journal.blocks import RunBlock, scan_blocks
from skillpin.journal.feedback import Feedback, build_verdict
from skillpin.journal.reader import STATUSES
from skillpin.journal.rows import dumps
from skillpin.journal.searching import Search
from skillpin.journal.waiting import retry_blocking
from skillpin.records import Run
from skillpin.state import StepReport
from skillpin.values import from_json
from skillpin.yaml.durations import HINT, parse_duration

if TYPE_CHECKING:
    from skillpin.engines.client import EngineClient

MAX_COPIED = 1000  # How many of an engine's latest runs are copied to the journal for a list.


class RunQueries:
    """The part of `Project` that reads its journal.

    These methods may block: on an engine's reply, or while the journal is locked. A server calls them in a thread.
    """

    _runner: Runner
    _client: EngineClient | None

    def runs(
        self,
        limit: int = 20,
        *,
        flow: str | None = None,
        status: str | None = None,
        since: str | None = None,
        before: str | None = None,
        skill: str | None = None,
        error: str | None = None,
        had: str | None = None,
    ) -> list[Run]:
        """Return the latest runs, newest first, without their inputs, outputs and steps.

        Args:
            limit: The most to return.
            flow: Only the runs of this flow or pin. A pin may leave out its version.
            status: Only the runs with this status.
            since: Only the runs that are no older than this, such as "7d".
            before: The id of the last run of the previous page.
            skill: Only the runs in which a step at any depth used this pin, which may leave out its version.
            error: Only the runs that failed with this code or, with `skill`, in which a call of that skill did.
            had: Only the runs that `stats` counts for a "failure", "retry", "fallback" or "rejection": of the run
                or, with `skill`, of that skill.
        """
        if status and status not in STATUSES:
            raise CheckError(Fault("bad-value", f'"{status}" is not a status', choices("A run is", status, STATUSES)))
        search = Search(skill, error, had)
        if self._client:
            is_first_page_of_all = not (flow or status or before or search)
            run_blocking(self._client.refresh_latest(min(limit, MAX_COPIED) if is_first_page_of_all else MAX_COPIED))
        reader = self._runner.journal.reader
        start = start_of(since)
        return retry_blocking(
            reader.runs, limit, flow=flow, status=status or None, since=start, before=before, search=search
        )

    def due_runs(self) -> list[str]:
        """Return the ids of the paused runs whose `wakes_at` has passed, oldest first. An engine wakes its own."""
        return retry_blocking(self._runner.journal.storage.list_due_runs, time.time())

    def run_names(self) -> list[str]:
        """Return the `flow` of every run in the journal, each once."""
        return retry_blocking(self._runner.journal.storage.list_flows)

    def scan(self, since: str | None = None) -> Iterator[Run]:
        """Iterate over the runs, newest first, for statistics.

        A run's `steps` has every step, item and call by its path, with its timeline and without its data.
        """
        self._copy_latest_runs()
        return self._runner.journal.reader.scan(start_of(since))

    def scan_blocks(self, since: str | None = None) -> list[RunBlock] | None:
        """Return the runs of `scan` in blocks, the last first, for statistics that are kept from one time to the next.

        Return None if the journal has no blocks.
        """
        self._copy_latest_runs()
        journal = self._runner.journal
        return scan_blocks(journal.storage, journal.reader, start_of(since))

    def canaries(self, flow: Flow) -> list[Canary]:
        """Return how each canary of a flow stands, at any depth."""
        if self._client and flow.canaries:
            run_blocking(self._client.refresh_ended())
        journal = self._runner.journal.storage
        return [retry_blocking(standing, journal, flow.name, planned) for planned in flow.canaries]

    def running(self) -> list[str]:
        """Return the ids of the runs that this object has under way."""
        return list(self._runner.journal.active)

    def get_run(self, run_id: str, *, whole: bool = True) -> Run:
        """Return a run. If `whole`, each step has its data, timeline and items. Raises `CheckError`."""
        if self._client:
            run_blocking(self._client.refresh(run_id))
        return retry_blocking(self._runner.journal.reader.run, run_id, whole=whole)

    def get_step(
        self, run_id: str, path: str, *, status: str | None = None, limit: int = 100, offset: int = 0
    ) -> StepReport:
        """Return one step with its data, timeline and logs. A loop has `counts` by status, and a page of `items`."""
        self._copy_if_unknown(run_id)
        return retry_blocking(self._runner.journal.reader.step, run_id, path, status=status, limit=limit, offset=offset)

    def get_graphs(self, run_id: str) -> dict[str, dict[str, Any]]:
        """Return the steps of a run's flow under "", as `Flow.graph` does, and of each `flow:` skill under its pin.

        The steps of a Python flow are the calls that the run has made so far. Each also has the `path` of its record.
        """
        self._copy_if_unknown(run_id)
        stored = retry_blocking(self._runner.journal.reader.require_stored, run_id)
        graphs: dict[str, dict[str, Any]] = stored.program["graphs"]
        if "python" in stored.program:
            from skillpin.journal.call_graph import graph_of_calls

            (function,) = stored.program["steps"]
            list_steps = self._runner.journal.storage.list_steps
            graphs[""] = graph_of_calls(retry_blocking(list_steps, run_id, f"{function}.", stop_at=".", values=False))
        return graphs

    def get_source(self, run_id: str) -> tuple[Path, str] | None:
        """Return the file of a run's flow, and its text as the run used it. Return None for the run of a pin."""
        self._copy_if_unknown(run_id)
        program = retry_blocking(self._runner.journal.reader.require_stored, run_id).program
        if not program["file"]:
            return None
        return Path(program["file"]), program["source"]

    def feedback(
        self, run_id: str, step: str | None, tag: str, *, fix: Any = None, note: str = "", by: str | None = None
    ) -> dict[str, Any]:
        """Record a verdict on a step's result, and return it.

        `fix` is the right outputs, or some of them. With a `note`, the `tag` may be "".
        """
        journal = self._runner.journal
        if self._client:
            run_blocking(self._client.refresh(run_id))
        given = Feedback(tag=tag, fix=fix, note=note, by=by)
        verdict = retry_blocking(build_verdict, journal.reader, self._runner.secrets, run_id, path=step, feedback=given)
        retry_blocking(journal.storage.add_verdict, run_id, verdict["uses"], dumps(verdict))
        return verdict

    def verdicts(self, pin: str | None = None, *, run_id: str | None = None) -> list[dict[str, Any]]:
        """Return the verdicts on a pin or a run, oldest first. A pin without a version stands for all its versions."""
        stored = retry_blocking(self._runner.journal.storage.list_verdicts, pin=pin, run_id=run_id)
        return [from_json(content) for content in stored]

    def _copy_if_unknown(self, run_id: str) -> None:
        """Copy an engine's run that the journal does not have. `get_run` brings a copy up to date."""
        if self._client and not retry_blocking(self._runner.journal.storage.get_run, run_id):
            run_blocking(self._client.refresh(run_id))

    def _copy_latest_runs(self) -> None:
        """Bring the journal's copies of an engine's runs up to date."""
        if self._client:
            run_blocking(self._client.refresh_latest(MAX_COPIED))


def start_of(since: str | None) -> float:
    """Return the time that lies this far back, in seconds since 1970."""
    if not since:
        return 0
    age = parse_duration(since)
    if age is None:
        raise CheckError(Fault("bad-duration", f'"{since}" is not a length of time', HINT))
    return time.time() - age
