"""The connection to Temporal, and what a project asks of it."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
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

    def __init__(self, root: Path, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self.queue: str = settings.get("task_queue", "skillpin")
        self._root = root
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
                status = (await handle.describe()).status
                if status == WorkflowExecutionStatus.COMPLETED:
                    return "closed", await handle.result()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return "unknown", None
            changes = await _query_changes(handle, cursor)
            if changes is not None:
                standing = "open" if status in _OPEN else "closed"
                return standing, changes
            if wait:  # A caller that waits already has the bundle that the run began with.
                return "silent", None
            return "silent", await _start_bundle(client, handle)

    async def recent(self, limit: int) -> list[tuple[str, float | None]]:
        """List the latest workflows, as `Engine.recent` says."""
        query = f"WorkflowType = '{WORKFLOW}' AND TaskQueue = {json.dumps(self.queue)}"
        query += " AND ExecutionStatus != 'ContinuedAsNew'"
        async with self.client() as client:
            workflows = [workflow async for workflow in client.list_workflows(query, limit=limit)]
        ended_at: dict[str, float | None] = {}
        # A run that was resumed has several workflows, of which the last counts.
        for workflow in sorted(workflows, key=lambda workflow: workflow.start_time):
            run_id = workflow.id.removeprefix(self._workflow_id(""))
            ended_at[run_id] = workflow.close_time.timestamp() if workflow.close_time else None
        return list(reversed(ended_at.items()))

    async def _connect(self) -> Client:
        return await Client.connect(
            self.settings["address"],
            namespace=self.settings.get("namespace", "default"),
            api_key=self.settings.get("api_key"),
            tls=self._tls(),
            data_converter=DataConverter(Converter, Values(self._values_folder())),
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

    def _values_folder(self) -> Path:
        if "values" in self.settings:
            return self._path(self.settings["values"])
        state_folder = os.environ.get("SKILLPIN_HOME") or self._root / ".skillpin"
        return Path(state_folder).absolute() / "values"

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


async def _start_bundle(client: Client, handle: Handle) -> Json:
    """Return the bundle that a workflow was started with, from the first event of its history."""
    first_event = await anext(aiter(handle.fetch_history_events(page_size=1)))
    arguments = first_event.workflow_execution_started_event_attributes.input.payloads
    bundle: Json = (await client.data_converter.decode(arguments[:1]))[0]
    return bundle
