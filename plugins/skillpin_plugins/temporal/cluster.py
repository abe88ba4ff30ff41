"""The connection to Temporal, and what a project asks of it."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowQueryFailedError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.converter import DataConverter
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

import skillpin
from skillpin_plugins.temporal.values import Converter, Values

Json = dict[str, Any]

WORKFLOW = "skillpin.run"
_POLL = 0.3
_PATIENCE = timedelta(seconds=3)
_SILENT = (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED, RPCStatusCode.FAILED_PRECONDITION)


class Cluster:
    def __init__(self, root: Path, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self.queue: str = settings.get("task_queue", "skillpin")
        self._root = root
        self._client: Client | None = None

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """Temporal's failures leave as `CheckError`."""
        try:
            self._client = self._client or await self._connect()
            yield self._client
        except (RPCError, RuntimeError, OSError) as error:
            message = f"cannot use Temporal at {self.settings['address']}: {error}"
            hint = "Check that it is running, and `engine` in skillpin.yaml."
            raise skillpin.CheckError(skillpin.Fault("engine-down", message[:500], hint)) from None

    async def _connect(self) -> Client:
        tls = self.settings.get("tls")
        if isinstance(tls, dict):
            ca, cert, key = (self._path(tls[key]).read_bytes() if key in tls else None for key in ("ca", "cert", "key"))
            tls = TLSConfig(ca, tls.get("server_name"), cert, key)
        home = os.environ.get("SKILLPIN_HOME") or self._root / ".skillpin"
        folder = self._path(self.settings["values"]) if "values" in self.settings else Path(home).absolute() / "values"
        return await Client.connect(
            self.settings["address"],
            namespace=self.settings.get("namespace", "default"),
            api_key=self.settings.get("api_key"),
            tls=tls,
            data_converter=DataConverter(Converter, Values(folder)),
        )

    def _path(self, text: str) -> Path:
        return self._root / os.path.expanduser(text)

    def _workflow(self, run_id: str) -> str:
        """Projects may share a namespace."""
        return f"{self.queue}/{run_id}"

    async def start(self, run_id: str, bundle: Json, is_new: bool) -> bool:
        reuse = WorkflowIDReusePolicy.REJECT_DUPLICATE if is_new else WorkflowIDReusePolicy.ALLOW_DUPLICATE
        heartbeat = skillpin.parse_duration(self.settings.get("heartbeat", "30s"))
        async with self.client() as client:
            with suppress(WorkflowAlreadyStartedError):
                await client.start_workflow(
                    WORKFLOW,
                    args=[bundle, heartbeat],
                    id=self._workflow(run_id),
                    task_queue=self.queue,
                    id_reuse_policy=reuse,
                )
                return True
        return False

    async def tell(self, run_id: str, message: Json) -> bool:
        async with self.client() as client:
            try:
                await client.get_workflow_handle(self._workflow(run_id)).signal("hear", message)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return False
        return True

    async def read(self, run_id: str, cursor: str | None, wait: bool) -> tuple[str, Json | None]:
        async with self.client() as client:
            handle = client.get_workflow_handle(self._workflow(run_id))
            try:
                # One that was terminated has no result, but a worker can still replay it.
                with suppress(TimeoutError, WorkflowFailureError):
                    if wait:
                        return "closed", await asyncio.wait_for(handle.result(), _POLL)
                status = (await handle.describe()).status
                if status == WorkflowExecutionStatus.COMPLETED:
                    return "closed", await handle.result()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return "unknown", None
            is_open = status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
            try:
                return "open" if is_open else "closed", await handle.query("changes", cursor, rpc_timeout=_PATIENCE)
            except (RPCError, WorkflowQueryFailedError) as error:
                if isinstance(error, RPCError) and error.status not in _SILENT:
                    raise
            first = await anext(aiter(handle.fetch_history_events(page_size=1)))
            given = first.workflow_execution_started_event_attributes.input.payloads
            return "silent", None if wait else (await client.data_converter.decode(given[:1]))[0]

    async def recent(self, limit: int) -> list[tuple[str, float | None]]:
        query = f"WorkflowType = '{WORKFLOW}' AND TaskQueue = {json.dumps(self.queue)}"
        query += " AND ExecutionStatus != 'ContinuedAsNew'"
        async with self.client() as client:
            found = [each async for each in client.list_workflows(query, limit=limit)]
        # A run that was resumed has several workflows, of which the last counts.
        latest = {each.id: each.close_time for each in sorted(found, key=lambda each: each.start_time)}
        return [
            (name.removeprefix(self._workflow("")), at.timestamp() if at else None)
            for name, at in reversed(latest.items())
        ]
