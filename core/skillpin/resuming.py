"""Acts on a run that is already in the journal: resumes it, answers it or cancels it, here or on its engine."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from skillpin.engines.messages import Command
from skillpin.errors import CheckError
from skillpin.execution import ownership
from skillpin.execution.inputs import take_run_files, validate_run_inputs
from skillpin.execution.ownership import BusyError
from skillpin.execution.run_loop import CANCELLED
from skillpin.execution.runner import Runner
from skillpin.faults import Fault
from skillpin.flows.flow import Flow, facts_of
from skillpin.journal.reader import StoredRun
from skillpin.journal.rows import is_due
from skillpin.journal.waiting import retry
from skillpin.records import Run
from skillpin.state import RunWarning
from skillpin.stored_flows import drift_warnings, latest_flow, original_flow, provision_warnings
from skillpin.values import NotJsonError, freeze, from_json, is_same
from skillpin.workspace.workspace import Workspace

if TYPE_CHECKING:
    from skillpin.engines.client import EngineClient

_CANCEL_TIMEOUT = 30  # Seconds to wait for another process to end its run.
_CANCEL_POLL_INTERVAL = 0.05


class Resumer:
    """Continues stored runs, with the packs of one workspace. `client` is None if the project has no engine."""

    def __init__(self, workspace: Workspace, runner: Runner, client: EngineClient | None) -> None:
        self._workspace = workspace
        self._runner = runner
        self._journal = runner.journal
        self._client = client

    async def resume(self, run_id: str, *, latest: bool = False, detach: bool = False) -> Run:
        """Continue a run on its original flow and code or, with `latest`, on today's."""
        stored = await self._load(run_id)
        if stored.status == "cancelled":
            message = f"run {run_id} was cancelled, which is for good"
            raise CheckError(Fault("run-cancelled", message, "Start a new run."))
        if stored.status == "succeeded":
            return await self._runner.read(run_id)
        moved_to = latest_flow(self._workspace, stored) if latest else None
        client = self._client_for(stored)
        if client:
            if moved_to and stored.status == "running":
                raise BusyError(run_id)
            if moved_to:
                validate_run_inputs(moved_to, stored.inputs)
            command = Command() if moved_to else self._note_of_settings(stored)
            return await client.signal(stored, command, moved_to=moved_to, detach=detach)
        if moved_to:
            return await self._runner.resume(stored, moved_to, [], is_moved=True)
        return await self._resume_original(stored, original_flow(self._workspace, stored))

    async def wake(self, run_id: str) -> Run | None:
        """Continue a run if it is paused and its time has come. Otherwise return None."""
        row = await retry(self._journal.storage.get_run, run_id)
        if not row or not is_due(row, time.time()):
            return None
        stored = await self._load(run_id)
        flow = original_flow(self._workspace, stored)
        warnings = drift_warnings(self._workspace, stored, flow)
        try:
            return await self._runner.resume(stored, flow, warnings, only_if_due=True)
        except BusyError:
            return None

    async def follow(self, run_id: str) -> Run:
        """Wait until a run on the engine pauses or ends. Return any other run as it stands."""
        stored = await self._load(run_id)
        client = self._client_for(stored)
        if client and stored.status == "running":
            return await client.follow(stored)
        return await self._runner.read(run_id)

    async def run_again(self, stored: StoredRun, flow: Flow, given: Mapping[str, Any], *, detach: bool) -> Run:
        """Do `run --id` with an id that is known: continue or return that run, if the flow and inputs are the same."""
        hint = "Give another --id, or the same flow and inputs."
        if not _is_run_of(stored, flow):
            raise CheckError(Fault("id-taken", f"run {stored.id} is a run of {stored.flow}, not of {flow.name}", hint))
        if not _has_inputs(stored, await take_run_files(flow, given, self._journal.files)):
            raise CheckError(Fault("id-taken", f"run {stored.id} was started with other inputs", hint))
        if stored.status == "cancelled":
            return await self._runner.read(stored.id)
        return await self.resume(stored.id, detach=detach)

    async def answer(
        self,
        run_id: str,
        value: Any,
        *,
        question: str | None,
        by: str | None,
        verified: bool,
        reason: str | None,
        key: str | None,
    ) -> Run:
        """Record an answer and continue the run. One that is under way takes it up, and is returned as it is."""
        stored = await self._load(run_id)
        if question:
            await self._refuse_if_expired(run_id, question)
        run = await self._runner.read(run_id)
        if key and any(answer.get("key") == key for answer in run.answers):
            return run
        reason = self._runner.secrets.mask(reason)
        given = ownership.prepare_answer(run, question, value, by, verified=verified, reason=reason)
        if key:
            given["key"] = key
        client = self._client_for(stored)
        if client:
            command = cast(Command, {**given, **self._note_of_settings(stored)})
            try:
                return await client.signal(stored, command, detach=stored.status == "running")
            finally:
                await self._refuse_if_expired(run_id, given["question"])
        # If the flow cannot be loaded, that is refused before anything is recorded.
        flow = original_flow(self._workspace, stored) if stored.status == "paused" else None
        if not await retry(ownership.record_answer, self._journal.storage, run_id, given, time.time()):
            await self._refuse_if_expired(run_id, given["question"])
            hint = f"See `skillpin runs {run_id}`."
            raise CheckError(Fault("unknown-question", "the question has just been answered", hint))
        if not self._journal.notify_owner(run_id):
            with suppress(BusyError):  # Another process has the run, and will find the answer.
                return await self._resume_original(stored, flow or original_flow(self._workspace, stored))
        return await self._runner.read(run_id)

    async def cancel(self, run_id: str) -> Run:
        """End a run for good. Its owner winds it down if that is alive, and otherwise this process does."""
        stored = await self._load(run_id)
        if stored.status == "succeeded":
            raise CheckError(Fault("run-ended", f"run {run_id} has already succeeded", "There is nothing to cancel."))
        client = self._client_for(stored)
        if client:
            return await client.signal(stored, {"cancel": True})
        await retry(ownership.request_cancel, self._journal.storage, run_id)
        self._journal.notify_owner(run_id)
        for _ in range(round(_CANCEL_TIMEOUT / _CANCEL_POLL_INTERVAL)):
            run = await self._runner.read(run_id)
            if run.status in ownership.FINAL_STATUSES:
                break
            if run.status != "running":
                with suppress(BusyError):
                    return await self._wind_down(stored)
            await asyncio.sleep(_CANCEL_POLL_INTERVAL)
        return run

    async def _refuse_if_expired(self, run_id: str, question_id: str) -> None:
        """Raise `CheckError` if a question has been closed without an answer, since its deadline came first."""
        for row in await retry(self._journal.storage.list_questions, run_id):
            if row.id == question_id and row.answered is not None and row.answer is None:
                raise ownership.too_late(run_id, row.id, from_json(row.question))

    async def _resume_original(self, stored: StoredRun, flow: Flow) -> Run:
        return await self._runner.resume(stored, flow, drift_warnings(self._workspace, stored, flow))

    def _note_of_settings(self, stored: StoredRun) -> Command:
        """Return what an engine must be told if a run is about to go on with other settings, such as config."""
        before = stored.program.get("skills", {})
        if stored.status == "running" or not any(facts["settings"] for facts in before.values()):
            return {}
        try:
            flow = original_flow(self._workspace, stored)
        except CheckError:  # Only the workers need have its code.
            return {}
        now = facts_of(flow.plan)
        if all(before[key]["settings"] == facts["settings"] for key, facts in now.items() if key in before):
            return {}
        return {"reconfigured": {"facts": dict(now), "warnings": provision_warnings(stored, flow)}}

    async def _wind_down(self, stored: StoredRun) -> Run:
        """End a cancelled run that has no owner, with its `always` steps if its flow can be loaded."""
        try:
            flow = original_flow(self._workspace, stored)
        except CheckError as error:
            message = f"no `always` step could run: {error.faults[0].message}"
            warning: RunWarning = {"step": None, "code": "not-wound-down", "message": message}
            return await self._runner.end_without_steps(stored.id, "cancelled", CANCELLED, [warning])
        return await self._runner.resume(stored, flow, [])

    async def _load(self, run_id: str) -> StoredRun:
        if self._client:
            await self._client.refresh(run_id)
        return await retry(self._journal.reader.require_stored, run_id)

    def _client_for(self, stored: StoredRun) -> EngineClient | None:
        """Return the engine's client if the run is on an engine. A run stays where it began."""
        if not stored.is_on_engine:
            return None
        if not self._client:
            hint = "Restore `engine` in skillpin.yaml."
            raise CheckError(Fault("no-engine", f"run {stored.id} belongs to an engine", hint))
        return self._client


def _is_run_of(stored: StoredRun, flow: Flow) -> bool:
    """Return whether a run is of this flow. A pin that was given without a version stands for any version."""
    if stored.flow in (flow.name, flow.target):
        return True
    return bool(flow.skill) and "@" not in flow.target and stored.flow.startswith(f"{flow.target}@")


def _has_inputs(stored: StoredRun, given: Mapping[str, Any]) -> bool:
    """Return whether a run was started with these inputs, given the defaults of that time."""
    try:
        inputs = freeze({**stored.program["defaults"], **given})[0]
    except NotJsonError:
        return False
    return is_same(inputs, stored.inputs)
