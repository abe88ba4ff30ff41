"""The methods of `Project` that run an earlier run again. The package `rerun` does the planning."""

import asyncio
from collections.abc import Mapping
from typing import Any

from skillpin.errors import CheckError
from skillpin.execution.causes import collecting_causes
from skillpin.faults import Fault
from skillpin.flows.flow import Flow
from skillpin.journal.waiting import retry_blocking
from skillpin.records import Run
from skillpin.starting import Starter
from skillpin.state import RunWarning
from skillpin.upkeep import Upkeep


class Reruns(Upkeep):
    """The part of `Project` that reruns, and that says whether a run may move to the latest code."""

    _starter: Starter

    async def rerun(
        self,
        run_id: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        from_step: str | None = None,
        latest: bool = False,
        caller: dict[str, Any] | None = None,
        cache: bool = True,
    ) -> Run:
        """Start a new run that reuses each finished step of an earlier one, if its code and inputs are unchanged.

        The steps that may write again are logged before any step runs, and are warnings of the new run.

        Args:
            run_id: The earlier run.
            inputs: Those that are to differ from the earlier run's.
            from_step: The id or the path of a step that runs in any case, as do those that depend on it.
            latest: Use today's flow and code, and not the original ones.
            caller: As for `run`.
            cache: As for `run`.

        Raises:
            CheckError: The rerun was refused before any step.
            RunError: The new run failed or was cancelled.
        """
        from skillpin.rerun.starting import log_warnings, prepare_rerun

        await self._get_ready_to_rerun(run_id, latest=latest)
        with self._leased() as lease, collecting_causes() as causes:
            new = await prepare_rerun(
                lease.workspace, self._runner, run_id, inputs or {}, from_step=from_step, latest=latest, caller=caller
            )
            log_warnings(new)
            if not cache:
                new.state["cache"] = "off"
            return causes.raise_if_failed(await self._starter.start(new, detach=False))

    async def rerun_warnings(
        self,
        run_id: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        from_step: str | None = None,
        latest: bool = False,
    ) -> list[RunWarning]:
        """Return what `rerun` would warn of, such as the steps that write again. Runs nothing. Raises `CheckError`."""
        from skillpin.rerun.starting import prepare_rerun

        await self._get_ready_to_rerun(run_id, latest=latest)
        with self._leased() as lease:
            new = await prepare_rerun(
                lease.workspace, self._runner, run_id, inputs or {}, from_step=from_step, latest=latest, caller=None
            )
        return new.state["rerun"]["warnings"]

    def flow_of(self, run_id: str, *, latest: bool = False) -> Flow:
        """Return the flow that `rerun` would run: a run's original one, or today's. Raises `CheckError`."""
        from skillpin.rerun.starting import flow_to_rerun

        self._copy_if_unknown(run_id)
        stored = retry_blocking(self._runner.journal.reader.require_stored, run_id)
        with self._leased() as lease:
            return flow_to_rerun(lease.workspace, stored, latest=latest)

    async def _get_ready_to_rerun(self, run_id: str, *, latest: bool) -> None:
        if self._client:
            await self._client.refresh(run_id)
        await self._wait_for_reload()
        if latest:
            await self._require_latest_is_live(run_id)

    async def _get_ready_to_resume_latest(self, run_id: str) -> None:
        await self._wait_for_reload()
        if self._client and self._reloader and self._reloader.held:  # Only then is the run read before its resume.
            await self._client.refresh(run_id)
        await self._require_latest_is_live(run_id)

    async def _require_latest_is_live(self, run_id: str) -> None:
        """Refuse to move a run to the latest code while the last good code stands in for that."""
        if self._reloader and self._reloader.held:
            flow = await asyncio.to_thread(self.flow_of, run_id, latest=True)
            if faults := self._reloader.held_from(flow):
                message = "the latest code has faults, so the last good code would run in its place"
                raise CheckError([Fault("not-live", message, "Mend them, and try again."), *faults])
