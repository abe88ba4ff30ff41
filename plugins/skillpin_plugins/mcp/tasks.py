"""MCP tasks: those of 2025-11-25, and the extension that replaces them in 2026-07-28. A task is a run, with its id."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from mcp import Method, types
from mcp.server.context import CallNext, HandlerResult
from mcp.server.extension import Extension, MethodBinding
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

import skillpin
from skillpin_plugins.mcp.follower import Follower, McpRuns, Request, is_modern
from skillpin_plugins.mcp.results import RUN_ID, Json, final_result, owner_is_asked
from skillpin_plugins.server.runs import changed_at, has_ended, sleep_notice
from skillpin_plugins.server.service import RefusalError

EXTENSION = "io.modelcontextprotocol/tasks"
LEGACY_VERSION = "2025-11-25"
LEGACY_CAPABILITY = types.ServerTasksCapability(
    cancel=types.TasksCancelCapability(),
    requests=types.ServerTasksRequestsCapability(tools=types.TasksToolsCapability(call=types.TasksCallCapability())),
)

_RELATED_TASK = "io.modelcontextprotocol/related-task"
_CREATED_TASK = "skillpin/task"
_MIN_POLL_MS = 250
_MAX_POLL_MS = 5000


class _TaskParams(types.RequestParams):
    task_id: str


class _UpdateParams(_TaskParams):
    input_responses: dict[str, Any]


def takes_tasks(request: Request) -> bool:
    """Return whether a call may be answered with a task. One of 2025-11-25 then must be."""
    if is_modern(request):
        capabilities = request.session.client_capabilities or types.ClientCapabilities()
        return EXTENSION in (capabilities.extensions or {})
    return request.protocol_version == LEGACY_VERSION and (request.params or {}).get("task") is not None


def created(project: skillpin.Project, request: Request, run: skillpin.Run) -> types.CallToolResult | Json:
    """Return the result of a call whose run has become a task."""
    task = _task(project, request, run, "working")
    if is_modern(request):
        return {"resultType": "task", **task}
    return types.CallToolResult(content=[], _meta={_CREATED_TASK: task})


async def unwrap_legacy_task(ctx: Request, call_next: CallNext) -> HandlerResult:
    """Middleware that gives a call of 2025-11-25 its task. The SDK lets a handler return only a tool's result."""
    result = await call_next(ctx)
    if ctx.method != "tools/call" or is_modern(ctx) or not takes_tasks(ctx):
        return result
    assert isinstance(result, dict)
    meta = result["_meta"]
    if _CREATED_TASK in meta:
        return {"task": meta[_CREATED_TASK]}
    error = meta["skillpin/error"]
    raise _protocol_error(RefusalError(error["code"], error["message"]), meta.get(RUN_ID))


class Tasks(Extension):
    """The methods under `tasks/`, for both generations. There is no list."""

    identifier = EXTENSION

    def __init__(self, runs: McpRuns) -> None:
        self._runs = runs
        self._project = runs.service.project

    def methods(self) -> Sequence[MethodBinding]:
        """Return the handlers, each for the generations that have its method."""
        modern = frozenset(MODERN_PROTOCOL_VERSIONS)
        legacy = frozenset([LEGACY_VERSION])

        def bind(name: str, params: Any, handler: Any, versions: frozenset[str]) -> MethodBinding:
            in_header = "taskId" if versions & modern else None
            method = Method(name, params, types.Result, name_param=in_header)
            return method.server_binding(handler, protocol_versions=versions)

        return [
            bind("tasks/get", _TaskParams, self._get, modern | legacy),
            bind("tasks/cancel", _TaskParams, self._cancel, modern | legacy),
            bind("tasks/update", _UpdateParams, self._update, modern),
            bind("tasks/result", _TaskParams, self._result, legacy),
        ]

    async def _get(self, request: Request, params: _TaskParams) -> Json:
        """Return a task as it stands. In 2026-07-28 that includes its forms or its result."""
        async with self._opened(request, params) as found:
            run = await self._runs.keep_going(found)
            forms = Follower(self._runs, request).input_requests(run)
            task = _task(self._project, request, run, _status(request, run, has_forms=bool(forms)))
            if is_modern(request) and forms:
                task["inputRequests"] = {name: _on_wire(form) for name, form in forms.items()}
            if is_modern(request) and task["status"] == "completed":
                try:
                    task["result"] = _on_wire(await final_result(request, await self._runs.tool_of(run), run))
                except MCPError as error:  # The call itself would have failed with it.
                    task |= {"status": "failed", "statusMessage": error.message, "error": _on_wire(error.error)}
            return task

    async def _update(self, request: Request, params: _UpdateParams) -> Json:
        """Take the replies to a task's forms. One that does not fit is an error, since no form is shown twice."""
        async with self._opened(request, params) as run:
            ids = {question["id"] for question in run.questions} & params.input_responses.keys()
            replies = {name: types.ElicitResult.model_validate(params.input_responses[name]) for name in ids}
            follower = Follower(self._runs, request)
            await follower.apply_replies(run, replies)
            if follower.rejections:
                raise RefusalError("bad-answer", "\n".join(follower.rejections.values()))
            return {}

    async def _cancel(self, request: Request, params: _TaskParams) -> Json:
        """Cancel a task. Only 2025-11-25 waits for that, and minds if the task has ended."""
        async with self._opened(request, params) as run:
            if is_modern(request):
                if not has_ended(run):
                    self._runs.cancel(run)
                return {}
            if not has_ended(run):
                run = await self._runs.wait(await self._runs.cancel(run).finished(), until=has_ended)
                if run.status == "cancelled":
                    return _task(self._project, request, run, "cancelled")
            raise RefusalError("run-ended", f"the task has already ended. Its run is {run.status}.")

    async def _result(self, request: Request, params: _TaskParams) -> Json:
        """Return a task's result once it has ended. Its questions are asked meanwhile."""
        async with self._opened(request, params) as run:
            related = {_RELATED_TASK: {"taskId": run.id}}
            follower = Follower(self._runs, request, form_meta=related)
            try:
                while not has_ended(run):
                    run = await follower.follow(run, until=lambda run: bool(follower.askable(run)))
            finally:
                follower.withdraw_form()
            result = _on_wire(await final_result(request, await self._runs.tool_of(run), run))
            del result["resultType"]
            return {**result, "_meta": {**result["_meta"], **related}}

    @asynccontextmanager
    async def _opened(self, request: Request, params: _TaskParams) -> AsyncIterator[skillpin.Run]:
        """Give the run of a request's task, and turn the refusals in the block into errors of the protocol."""
        if is_modern(request) and not takes_tasks(request):
            needed: Json = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, f"Declare the extension {EXTENSION}.", needed)
        run = None
        try:
            run = await self._runs.find(params.task_id)
            yield run
        except RefusalError as refusal:
            raise _protocol_error(refusal, run.id if run else None) from None


def _status(request: Request, run: skillpin.Run, *, has_forms: bool) -> str:
    """Return a task's status. From 2026-07-28 on, a tool's error is a result like any other."""
    if run.status == "cancelled":
        return "cancelled"
    if run.status == "failed" and not is_modern(request):
        return "failed"
    if has_ended(run):
        return "completed"
    return "input_required" if has_forms else "working"


def _task(project: skillpin.Project, request: Request, run: skillpin.Run, status: str) -> Json:
    task: Json = {"taskId": run.id, "status": status, "createdAt": run.started_at, "lastUpdatedAt": changed_at(run)}
    if status == "working" and run.questions:
        task["statusMessage"] = "\n".join(owner_is_asked(run.id, question) for question in run.questions)
    if notice := sleep_notice(run):
        task["statusMessage"] = notice
    if status == "failed" and run.error:
        task["statusMessage"] = f"error[{run.error['code']}] in run {run.id}. tasks/result says more."
    retention = project.settings.get("retention")
    ttl = None if retention is None else max(1, round((skillpin.parse_duration(retention) or 0) * 1000))
    quiet_for = datetime.now(UTC) - datetime.fromisoformat(task["lastUpdatedAt"])
    poll = min(max(round(quiet_for.total_seconds() * 100), _MIN_POLL_MS), _MAX_POLL_MS)  # A tenth of that time.
    if is_modern(request):
        return {**task, "ttlMs": ttl, "pollIntervalMs": poll}
    return {**task, "ttl": ttl, "pollInterval": poll}


def _on_wire(value: types.CallToolResult | types.InputRequest | types.ErrorData) -> Json:
    return value.model_dump(by_alias=True, mode="json", exclude_none=True)


def _protocol_error(refusal: RefusalError, run_id: str | None) -> MCPError:
    code = types.INVALID_PARAMS if refusal.is_callers_mistake else types.INTERNAL_ERROR
    message = f"error[{refusal.code}] {refusal}" + (f"\nrun: {run_id}" if run_id else "")
    return MCPError(code, message, {"code": refusal.code, "run_id": run_id})
