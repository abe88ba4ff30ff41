"""One `tools/call` of a skill or a flow."""

import asyncio
import hashlib
import hmac
import secrets
from contextlib import suppress

from mcp import types
from mcp.shared.exceptions import MCPError

import skillpin
from skillpin_plugins.mcp import tasks
from skillpin_plugins.mcp.follower import Follower, McpRuns, Request, is_modern, is_paused
from skillpin_plugins.mcp.progress import Progress
from skillpin_plugins.mcp.results import Json, final_result, refusal_result
from skillpin_plugins.mcp.run_tools import RunTools
from skillpin_plugins.sdk import tracing
from skillpin_plugins.server.access import may_control, secret_run_id
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.launch import Launch
from skillpin_plugins.server.runs import has_ended
from skillpin_plugins.server.service import RefusalError

Result = types.CallToolResult | types.InputRequiredResult | Json

_TASK_AFTER_SECONDS = 0.5  # A call that is over by then spares its client the polling.


class ToolCall:
    """Starts a run, and gives its result, its questions or the means to follow it.

    A client of 2026-07-28 that was given questions calls again, with the replies and our request state. That state
    holds the run's id and a secret ticket.

    Args:
        run_tools: With `--wait`, the tools by which the client can follow a run.
        deadline: With `--wait`, the event loop's time at which the call returns.
    """

    def __init__(
        self, runs: McpRuns, request: Request, tool: ExposedTool, run_tools: RunTools | None, deadline: float | None
    ) -> None:
        self._runs = runs
        self._service = runs.service
        self._request = request
        self._tool = tool
        self._run_tools = run_tools
        self._deadline = deadline
        self._follower = Follower(runs, request, progress=Progress(request, tool))
        self._takes_task = tasks.takes_tasks(request)
        self._run_id: str | None = None  # Known from the start only if it is a secret.
        self._launch: Launch | None = None  # That of a new run.
        self._ticket = secrets.token_hex(16)

    async def run(self, inputs: Json, params: types.CallToolRequestParams) -> Result:
        """Answer the request. If the client cancels it, its run is cancelled too."""
        try:
            if params.request_state:
                return await self._continue(params.request_state, params.input_responses or {})
            self._service.refuse_if_draining()
            with self._service.drain.hold():
                return await self._start(inputs)
        except asyncio.CancelledError:
            self._follower.withdraw_form()
            for launch in self._follower.launches:
                self._service.abandon(launch.task, launch.run_id)
            raise
        except RefusalError as refusal:
            return refusal_result(refusal, self._launch.run_id if self._launch else self._run_id)

    async def _start(self, inputs: Json) -> Result:
        caller = self._caller()
        if self._run_tools or self._takes_task:
            self._run_id = secret_run_id()
            caller["skill"] = self._tool.name
        launch = self._launch = self._follower.launch(self._service.run(self._tool, inputs, caller, self._run_id))
        if self._takes_task:
            await launch.under_way()  # A task must be in the journal before it is named.
            if not is_modern(self._request):  # The client has asked for a task.
                return self._as_task(await self._read())
        elif self._run_tools and self._run_id:
            has_started = await self._run_tools.wait_for_start(self._run_id, launch, self._deadline)
            if not has_started:
                return self._run_tools.starting(self._run_id, is_error=True)
        return await self._finish(None)

    async def _continue(self, state: str, replies: types.InputResponses) -> Result:
        _round, _, rest = state.partition(" ")
        run_id, _, self._ticket = rest.partition(" ")
        run = await self._run_for_ticket(run_id)
        self._run_id = run.id
        if "skill" not in (run.caller or {}):  # It was begun as a run that cannot be followed.
            self._run_tools = self._deadline = None
            self._takes_task = False
        await self._follower.apply_replies(run, replies)
        return await self._finish(run)

    async def _finish(self, run: skillpin.Run | None) -> Result:
        """Wait for the run as long as the client can, and return what there is to say then."""
        deadline = self._deadline
        if self._takes_task:
            deadline = asyncio.get_running_loop().time() + _TASK_AFTER_SECONDS
        until = is_paused if deadline else _is_paused_or_asleep  # A call with no end would outlast any client.
        try:
            async with asyncio.timeout_at(deadline):
                run = await self._follower.follow(run or await self._follower.finish_launches(), until=until)
        except TimeoutError:
            run = await self._read()
            if self._takes_task:
                return self._as_task(run)

        if has_ended(run):
            return await final_result(self._request, self._tool, run)
        forms = self._follower.input_requests(run) if is_modern(self._request) else {}
        if self._takes_task and not (forms and await self._changes_nothing()):
            return self._as_task(run)
        if forms:
            state = f"{len(run.answers)} {run.id} {self._ticket}"  # The number only tells one round from the next.
            return types.InputRequiredResult(input_requests=forms, request_state=state)
        if self._run_tools:
            return self._run_tools.pending(self._tool, run, is_error=True)
        return await final_result(self._request, self._tool, run)

    def _as_task(self, run: skillpin.Run) -> Result:
        return tasks.created(self._service.project, self._request, run)

    async def _changes_nothing(self) -> bool:
        """Return whether it would do no harm if the client lost this call, and began another."""
        return await asyncio.to_thread(self._tool.effects, self._service.project) in ("none", "reads")

    async def _read(self) -> skillpin.Run:
        assert self._run_id
        return await self._runs.read(self._run_id)

    def _caller(self) -> Json:
        """Return what is stored with the run about its caller."""
        meta = self._request.meta or {}
        caller: Json = {"via": "mcp", "ticket": self._ticket_hash(), **tracing.incoming(meta)}
        chain = meta.get("skillpin/chain")
        if isinstance(chain, list) and all(isinstance(name, str) for name in chain):
            caller["chain"] = chain
        return caller

    def _ticket_hash(self) -> str:
        return hashlib.sha256(f"{self._tool.name} {self._ticket}".encode(errors="replace")).hexdigest()

    async def _run_for_ticket(self, run_id: str) -> skillpin.Run:
        """Return the run that a request state names, if the ticket is that run's.

        The state comes back untrusted. Only whoever began a run has its ticket, which outlasts a restart.
        """
        with suppress(RefusalError):
            run = await self._runs.read(run_id)
            if may_control(run) and hmac.compare_digest((run.caller or {}).get("ticket", ""), self._ticket_hash()):
                return run
        raise MCPError(types.INVALID_PARAMS, "The request state is not that of a call of this tool.")


def _is_paused_or_asleep(run: skillpin.Run) -> bool:
    return is_paused(run) or bool(run.wakes_at)
