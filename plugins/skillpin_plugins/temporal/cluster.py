"""The connection to Temporal, and what a project asks of it."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowHistoryEventFilterType,
    WorkflowQueryFailedError,
)
from temporalio.common import WorkflowIDReusePolicy
from temporalio.converter import DataConverter
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

import skillpin
from skillpin_plugins.temporal.values import Converter, Values

Json = dict[str, Any]
Handle = WorkflowHandle[Any, Any]

# Histories store these names, so they stay as they were first released.
WORKFLOW = "skillpin.run"
SIGNAL = "hear"
QUERY = "changes"

_RESULT_WAIT = 0.3  # Seconds for which `read` waits to see whether the run ends.
_QUERY_TIMEOUT = timedelta(seconds=3)
# How a query fails when no worker is there to answer it.
_NO_WORKER = (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED, RPCStatusCode.FAILED_PRECONDITION)
_OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


class Cluster:
    """One project's task queue on a Temporal server. It connects on first use."""

    def __init__(self, project: skillpin.Project, settings: Mapping[str, Any]) -> None:
        self._project = project
        self.settings = settings
        self.queue: str = settings.get("task_queue", "skillpin")
        self._root = project.root
        self._client: Client | None = None

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """Give the connected client, and turn Temporal's failures within the block into a `CheckError`."""
        try:
            self._client = self._client or await self._connect()
            yield self._client
        except (RPCError, RuntimeError, OSError) as error:
            message = f"cannot use Temporal at {self.settings['address']}: {error}"
            hint = "Check that it is running, and `engine` in skillpin.yaml."
            raise skillpin.CheckError(skillpin.Fault("engine-down", message[:500], hint)) from None

    async def start(self, run_id: str, bundle: Json, is_new: bool) -> bool:
        """Start a workflow, as `Engine.start` says."""
        reuse = WorkflowIDReusePolicy.REJECT_DUPLICATE if is_new else WorkflowIDReusePolicy.ALLOW_DUPLICATE
        heartbeat = skillpin.parse_duration(self.settings.get("heartbeat", "30s"))
        async with self.client() as client:
            try:
                await client.start_workflow(
                    WORKFLOW,
                    args=[bundle, heartbeat],
                    id=self._workflow_id(run_id),
                    task_queue=self.queue,
                    id_reuse_policy=reuse,
                )
            except WorkflowAlreadyStartedError:
                return False
        return True

    async def signal(self, run_id: str, message: Json) -> bool:
        """Signal a workflow, as `Engine.signal` says."""
        async with self.client() as client:
            try:
                await client.get_workflow_handle(self._workflow_id(run_id)).signal(SIGNAL, message)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return False
        return True

    async def read(self, run_id: str, cursor: str | None, wait: bool) -> tuple[str, Json | None]:
        """Read a workflow, as `Engine.read` says."""
        async with self.client() as client:
            handle = client.get_workflow_handle(self._workflow_id(run_id))
            try:
                if wait:
                    # One that was terminated has no result, but a worker can still replay it for the query below.
                    with suppress(TimeoutError, WorkflowFailureError):
                        return "closed", await asyncio.wait_for(handle.result(), _RESULT_WAIT)
                description = await handle.describe()
                if description.status == WorkflowExecutionStatus.COMPLETED:
                    return "closed", await handle.result()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return "unknown", None
            if description.status not in _OPEN:
                return await _read_terminated(client, description, cursor)
            changes = await _query_changes(handle, cursor)
            if changes is not None:
                if wait:
                    changes["progress"] = [*changes.get("progress", ()), *await _progress(client, description)]
                return "open", changes
            if wait:  # A caller that waits already has the bundle that the run began with.
                return "silent", None
            return "silent", await _start_bundle(client, handle)

    async def recent(self, limit: int) -> list[tuple[str, float | None]]:
        """List up to `limit` open workflows, and as many closed ones. In one list, the open would hide the others."""
        ours = f"WorkflowType = '{WORKFLOW}' AND TaskQueue = {json.dumps(self.queue)}"
        statuses = ("ExecutionStatus = 'Running'", "ExecutionStatus NOT IN ('Running', 'ContinuedAsNew')")
        async with self.client() as client:
            lists = [client.list_workflows(f"{ours} AND {status}", limit=limit) for status in statuses]
            workflows = [workflow for each in lists async for workflow in each]
        ended_at: dict[str, float | None] = {}
        # A run that was resumed has several workflows, of which the last counts.
        for workflow in sorted(workflows, key=lambda workflow: workflow.start_time):
            run_id = workflow.id.removeprefix(self._workflow_id(""))
            ended_at[run_id] = workflow.close_time.timestamp() if workflow.close_time else None
        return list(reversed(ended_at.items()))

    async def keeps(self, workflow_id: str) -> bool:
        """Return whether Temporal still has a workflow with this id, running or not."""
        async with self.client() as client:
            try:
                await client.get_workflow_handle(workflow_id).describe()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                # A namespace that it does not know gives the same status, and says nothing of the workflow.
                await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
                return False
        return True

    async def _connect(self) -> Client:
        return await Client.connect(
            self.settings["address"],
            namespace=self.settings.get("namespace", "default"),
            api_key=self.settings.get("api_key"),
            tls=self._tls(),
            data_converter=DataConverter(Converter, self._values()),
        )

    def _tls(self) -> TLSConfig | bool | None:
        tls: dict[str, str] | bool | None = self.settings.get("tls")
        if not isinstance(tls, dict):
            return tls
        files = {key: self._path(tls[key]).read_bytes() for key in ("ca", "cert", "key") if key in tls}
        return TLSConfig(
            server_root_ca_cert=files.get("ca"),
            domain=tls.get("server_name"),
            client_cert=files.get("cert"),
            client_private_key=files.get("key"),
        )

    def _values(self) -> Values:
        """Return the codec. A folder of values stays in use, unless the file store is known to be shared."""
        files = self._project.files
        if "values" in self.settings:
            return Values(self._path(self.settings["values"]), files, writes_folder=True)
        state_folder = os.environ.get("SKILLPIN_HOME") or self._root / ".skillpin"
        folder = Path(state_folder).absolute() / "values"
        has_url = (self._project.settings.get("files") or {}).get("url")
        return Values(folder, files, writes_folder=folder.exists() and not has_url)

    def _path(self, text: str) -> Path:
        return self._root / os.path.expanduser(text)

    def _workflow_id(self, run_id: str) -> str:
        """Return the id of a run's workflow. It has the task queue's name, since projects may share a namespace."""
        return f"{self.queue}/{run_id}"


async def _query_changes(handle: Handle, cursor: str | None) -> Json | None:
    """Ask a workflow's driver for its changes. Return None if no worker answers."""
    try:
        changes: Json = await handle.query(QUERY, cursor, rpc_timeout=_QUERY_TIMEOUT)
    except WorkflowQueryFailedError:
        return None
    except RPCError as error:
        if error.status not in _NO_WORKER:
            raise
        return None
    return changes


async def _progress(client: Client, description: WorkflowExecutionDescription) -> list[Json]:
    """Return what the attempts under way have reported. It comes with their heartbeats, which are in no history."""
    activities = description.raw_description.pending_activities
    return await client.data_converter.decode([each for one in activities for each in one.heartbeat_details.payloads])


async def _read_terminated(
    client: Client, description: WorkflowExecutionDescription, cursor: str | None
) -> tuple[str, Json]:
    """Read a workflow that has closed without a result. A worker can still replay it, to say how far it came."""
    handle = client.get_workflow_handle(description.id, run_id=description.run_id)
    closing = handle.fetch_history_events(event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT)
    event = await anext(aiter(closing))
    assert description.status
    reason = f"its workflow is {description.status.name.lower().replace('_', ' ')}"
    if given := event.workflow_execution_terminated_event_attributes.reason:
        reason += f" ({given})"
    ended = {"terminated": {"reason": reason, "at": event.event_time.ToMilliseconds() / 1000}}

    if not await _has_completed_a_task(handle):  # It has done nothing, and cannot be queried.
        return "closed", await _start_bundle(client, handle) | ended
    changes = await _query_changes(handle, cursor)
    if changes is None:
        return "silent", await _start_bundle(client, handle) | ended
    return "closed", changes | ended


async def _has_completed_a_task(handle: Handle) -> bool:
    async for event in handle.fetch_history_events(page_size=10):
        if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
            return True
    return False


async def _start_bundle(client: Client, handle: Handle) -> Json:
    """Return the bundle that a workflow was started with, from the first event of its history."""
    first_event = await anext(aiter(handle.fetch_history_events(page_size=1)))
    arguments = first_event.workflow_execution_started_event_attributes.input.payloads
    bundle: Json = (await client.data_converter.decode(arguments[:1]))[0]
    return bundle
