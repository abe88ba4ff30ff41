"""Serves skills and flows as MCP tools. A call is a run."""

import asyncio
import hashlib
import hmac
import json
import secrets
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

import skillpin
from skillpin.state import ErrorDetails
from skillpin_plugins.mcp.progress import Progress
from skillpin_plugins.mcp.questions import Form, can_ask
from skillpin_plugins.sdk import tracing
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import RefusalError, Service, is_approval, step_warnings, without_tracebacks

Json = dict[str, Any]
Request = ServerRequestContext[Any]
Result = types.CallToolResult | types.InputRequiredResult

_MAX_BAD_ANSWERS = 3  # In a row. After that the call ends, and the run stays paused.
# An undeclared tool gets none. A client then assumes the worst, as skillpin does.
_ANNOTATIONS: dict[skillpin.Effects, types.ToolAnnotations] = {
    "none": types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    "reads": types.ToolAnnotations(read_only_hint=True),
    "writes": types.ToolAnnotations(read_only_hint=False),
}


class Tools:
    """The handlers of `tools/list` and `tools/call`."""

    def __init__(self, service: Service) -> None:
        self.service = service

    async def list(self, request: object, params: object) -> types.ListToolsResult:
        """Return all the exposed tools."""
        tools = await self.service.tools()
        effects = await asyncio.to_thread(lambda: [self.effects_of(tool) for tool in tools.values()])
        return types.ListToolsResult(tools=[*map(_describe, tools.values(), effects)])

    def effects_of(self, tool: ExposedTool) -> skillpin.Effects:
        """Return the strongest effects that a tool can reach. This may read files."""
        if isinstance(tool.source, skillpin.Flow):
            return tool.source.effects
        return self.service.project.effects(tool.source)

    async def call(self, request: Request, params: types.CallToolRequestParams) -> Result:
        """Call a tool. A refusal is a tool error, which the client's model gets to read."""
        try:
            return await self.dispatch(request, params, params.name, params.arguments or {})
        except RefusalError as refusal:
            return _error_result({"code": refusal.code, "message": str(refusal), "data": None}, meta={})

    async def dispatch(self, request: Request, params: types.CallToolRequestParams, name: str, inputs: Json) -> Result:
        """Run the tool of that name, or raise `RefusalError`."""
        return await self.run(request, params, await self.find(name), inputs)

    async def run(
        self, request: Request, params: types.CallToolRequestParams, tool: ExposedTool, inputs: Json
    ) -> Result:
        """Start a run of a tool, or resume the one that the request's state names."""
        return await _Call(self.service, request, tool).run(inputs, params)

    async def find(self, name: str) -> ExposedTool:
        """Return the tool of that name, or raise `RefusalError` with the names that are like it."""
        tools = await self.service.tools(name)
        if name not in tools:
            titled = [tool.name for tool in tools.values() if name in (tool.title, f"flow__{tool.title}")]
            similar = titled or get_close_matches(name[:100], tools)
            hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
            raise RefusalError("unknown-tool", f'there is no tool "{name:.100}".{hint}')
        return tools[name]


class _Call:
    """One `tools/call` request, with the questions that its run puts to the client.

    A client of MCP 2026-07-28 gets a question as the result, and calls again with the answer and our request state.
    That state holds the run's id and a secret ticket. An earlier client is asked while its call stays open.
    """

    def __init__(self, service: Service, request: Request, tool: ExposedTool) -> None:
        self._service = service
        self._request = request
        self._tool = tool
        self._progress = Progress(request, tool)
        self._rejections: dict[str, str] = {}  # Why the last answer did not fit, by the question's id.

    async def run(self, inputs: Json, params: types.CallToolRequestParams) -> Result:
        """Return the run's result, or the questions that it needs answered."""
        if params.request_state:
            _round, _, rest = params.request_state.partition(" ")
            run_id, _, ticket = rest.partition(" ")
            run = await self._run_for_ticket(run_id, ticket)
            run = await self._apply_replies(run, params.input_responses or {})
        else:
            ticket = secrets.token_hex(16)
            run = await self._follow(self._service.run(self._tool, inputs, self._caller(ticket)))

        bad_answers = 0
        while run.status == "paused" and can_ask(self._request) and bad_answers < _MAX_BAD_ANSWERS:
            forms = {
                question["id"]: Form(question).request(self._rejections.get(question["id"]))
                for question in run.questions
                if self._service.may_answer(question)
            }
            if not forms:
                break
            if self._request.protocol_version in MODERN_PROTOCOL_VERSIONS:
                asked: types.InputRequests = {name: types.ElicitRequest(params=form) for name, form in forms.items()}
                state = f"{len(run.answers)} {run.id} {ticket}"  # The number only tells one round from the next.
                return types.InputRequiredResult(input_requests=asked, request_state=state)
            question_id, form = next(iter(forms.items()))
            try:
                session = self._request.session
                reply = await session.elicit_form(form.message, form.requested_schema, self._request.request_id)
            except MCPError:
                break
            run = await self._apply_replies(run, {question_id: reply})
            bad_answers = bad_answers + 1 if question_id in self._rejections else 0
        return _run_result(self._tool, run)

    def _caller(self, ticket: str) -> Json:
        """Return what is stored with the run about its caller."""
        meta = self._request.meta or {}
        caller: Json = {"via": "mcp", "ticket": self._hash_ticket(ticket), **tracing.incoming(meta)}
        chain = meta.get("skillpin/chain")
        if isinstance(chain, list) and all(isinstance(name, str) for name in chain):
            caller["chain"] = chain
        return caller

    def _hash_ticket(self, ticket: str) -> str:
        return hashlib.sha256(f"{self._tool.name} {ticket}".encode(errors="replace")).hexdigest()

    async def _run_for_ticket(self, run_id: str, ticket: str) -> skillpin.Run:
        """Return the run that a request state names, if the ticket is that run's.

        The state comes back untrusted. Only whoever began a run has its ticket, which outlasts a restart.
        """
        with suppress(skillpin.CheckError, UnicodeError):
            run = await asyncio.to_thread(self._service.project.get_run, run_id, whole=False)
            if hmac.compare_digest((run.caller or {}).get("ticket", ""), self._hash_ticket(ticket)):
                return run
        raise MCPError(types.INVALID_PARAMS, "The request state is not that of a call of this tool.")

    async def _apply_replies(self, run: skillpin.Run, replies: Mapping[str, object]) -> skillpin.Run:
        """Answer the run's questions. Declining an approval is a no, and declining another question cancels the run."""
        for question_id, reply in replies.items():
            question = next((question for question in run.questions if question["id"] == question_id), None)
            if not question or not isinstance(reply, types.ElicitResult) or not self._service.may_answer(question):
                continue
            if reply.action == "accept":
                value = Form(question).answer(reply.content or {})
            elif is_approval(question):
                value = False
            else:
                return await self._follow(self._service.track(self._service.project.cancel(run.id)))
            try:
                run = await self._follow(self._service.answer(run.id, question, value, "an MCP client"))
            except RefusalError as refusal:
                if refusal.code != "bad-answer":
                    raise
                self._rejections[question_id] = str(refusal)
            else:
                self._rejections.pop(question_id, None)
        return run

    async def _follow(self, work: Coroutine[Any, Any, skillpin.Run]) -> skillpin.Run:
        """Await `work` and report its progress.

        It has a task of its own: the SDK cancels again at every await, and a run must be able to wind down.
        """
        with self._service.project.following(self._progress.observe):
            task = self._service.spawn(work)
        try:
            return await self._progress.report_until(task)
        except asyncio.CancelledError:
            current = asyncio.current_task()
            if task.cancelled() and current and not current.cancelling():  # The run was cancelled, but not the request.
                raise RefusalError("interrupted", "the server is stopping. Its owner can resume this run") from None
            self._service.abandon(task, self._progress.run_id)
            raise


def structured_result(value: Json, meta: Json | None = None) -> types.CallToolResult:
    """Return a result with the value as structured content, and as JSON text for clients that read only text."""
    text = types.TextContent(text=json.dumps(value, ensure_ascii=False))
    return types.CallToolResult(content=[text], structured_content=value, _meta=meta)


def _describe(tool: ExposedTool, effects: skillpin.Effects) -> types.Tool:
    annotations = _ANNOTATIONS.get(effects)
    if not tool.shows_title:  # Before 2025-06-18, a tool has its title only here.
        annotations = (annotations or types.ToolAnnotations()).model_copy(update={"title": tool.title})
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=tool.inputs,
        output_schema=tool.outputs,
        annotations=annotations,
        _meta={_meta_key(tool): tool.title},
    )


def _meta_key(tool: ExposedTool) -> str:
    return "skillpin/pin" if tool.skill else "skillpin/flow"


def _run_result(tool: ExposedTool, run: skillpin.Run) -> types.CallToolResult:
    meta = {"skillpin/run_id": run.id, _meta_key(tool): run.flow}
    if run.outputs is None:
        error = without_tracebacks(run.error) if run.error else _unfinished_error(run)
        return _error_result(error, meta)
    result = structured_result(run.outputs, meta)
    for warning in step_warnings(run):
        result.content.append(types.TextContent(text=f"warning[{warning['code']}] {warning['message']}"))
    return result


def _unfinished_error(run: skillpin.Run) -> ErrorDetails:
    lines = [f"The run is {run.status}, and has no result yet. Calling again would start another."]
    for question in run.questions:
        command = f"skillpin answer {run.id} VALUE --question {question['id']}"
        lines.append(f'It asks "{question["question"]}", which the owner of this server can answer with: {command}')
    return {"code": run.status, "message": "\n".join(lines), "data": None}


def _error_result(error: ErrorDetails, meta: Json) -> types.CallToolResult:
    """Return a tool error. `meta` is empty if there was no run."""
    step = error.get("step")
    place = f'step "{step}": ' if step and "skillpin/flow" in meta else ""
    lines = [f"error[{error['code']}] {place}{error['message']}"]
    if error["data"]:
        lines.append(f"data: {json.dumps(error['data'], ensure_ascii=False):.4000}")
    if meta:
        lines.append(f"run: {meta['skillpin/run_id']}")
    text = types.TextContent(text="\n".join(lines))
    return types.CallToolResult(content=[text], is_error=True, _meta={**meta, "skillpin/error": error})
