"""Skills and flows as MCP tools. A call is a run."""

import asyncio
import hashlib
import hmac
import json
import secrets
from collections.abc import Coroutine
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

import skillpin
from skillpin_plugins.mcp.progress import Progress
from skillpin_plugins.mcp.questions import Form, can_ask
from skillpin_plugins.sdk import tracing
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import RefusalError, Service, step_warnings, without_tracebacks

Json = dict[str, Any]
Request = ServerRequestContext[Any]
Result = types.CallToolResult | types.InputRequiredResult

_MOST_MISFITS = 3


class Tools:
    def __init__(self, service: Service) -> None:
        self.service = service

    async def list(self, request: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[as_tool(offer) for offer in (await self.service.tools()).values()])

    async def call(self, request: Request, params: types.CallToolRequestParams) -> Result:
        try:
            return await self.dispatch(request, params, params.name, params.arguments or {})
        except RefusalError as refusal:
            return _failure({"code": refusal.code, "message": str(refusal), "data": None}, {})

    async def dispatch(self, request: Request, params: types.CallToolRequestParams, name: str, inputs: Json) -> Result:
        return await self.run(request, params, await self.find(name), inputs)

    async def run(
        self, request: Request, params: types.CallToolRequestParams, offer: ExposedTool, inputs: Json
    ) -> Result:
        return await _Call(self.service, request, offer).run(inputs, params)

    async def find(self, name: str) -> ExposedTool:
        offers = await self.service.tools(name)
        if name not in offers:
            close = get_close_matches(name[:100], offers)
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise RefusalError("unknown-tool", f'there is no tool "{name:.100}".{hint}')
        return offers[name]


def as_tool(offer: ExposedTool) -> types.Tool:
    return types.Tool(
        name=offer.name,
        title=offer.title,
        description=offer.description,
        input_schema=offer.inputs,
        output_schema=offer.outputs,
        _meta=_identity(offer, offer.title),
    )


class _Call:
    def __init__(self, service: Service, request: Request, offer: ExposedTool) -> None:
        self._service = service
        self._request = request
        self._offer = offer
        self._progress = Progress(request, offer)
        self._complaints: dict[str, str] = {}

    async def run(self, inputs: Json, params: types.CallToolRequestParams) -> Result:
        if params.request_state:
            run_id, _, ticket = params.request_state.partition(" ")[2].partition(" ")
            run = await self._take_up(self._redeem(run_id, ticket), params.input_responses or {})
        else:
            ticket = secrets.token_hex(16)
            run = await self._attend(self._service.run(self._offer, inputs, self._caller(ticket)))
        misfits = 0
        while run.status == "paused" and can_ask(self._request) and misfits < _MOST_MISFITS:
            forms = {
                each["id"]: Form(each).request(self._complaints.get(each["id"]))
                for each in run.questions
                if self._service.may_answer(each)
            }
            if not forms:
                break
            if self._request.protocol_version in MODERN_PROTOCOL_VERSIONS:
                asked: types.InputRequests = {name: types.ElicitRequest(params=form) for name, form in forms.items()}
                state = f"{len(run.answers)} {run.id} {ticket}"  # The number only tells one round from the next.
                return types.InputRequiredResult(input_requests=asked, request_state=state)
            name, form = next(iter(forms.items()))
            try:
                reply = await self._request.session.elicit_form(
                    form.message, form.requested_schema, self._request.request_id
                )
            except MCPError:
                break
            run = await self._take_up(run, {name: reply})
            misfits = misfits + 1 if name in self._complaints else 0
        return _result(self._offer, run)

    def _caller(self, ticket: str) -> Json:
        caller: Json = {"via": "mcp", "ticket": self._seal(ticket), **tracing.incoming(self._request.meta or {})}
        chain = (self._request.meta or {}).get("skillpin/chain")
        if isinstance(chain, list) and all(isinstance(each, str) for each in chain):
            caller["chain"] = chain
        return caller

    def _seal(self, ticket: str) -> str:
        return hashlib.sha256(f"{self._offer.name} {ticket}".encode(errors="replace")).hexdigest()

    def _redeem(self, run_id: str, ticket: str) -> skillpin.Run:
        """The state comes back untrusted. Only whoever began a run has its ticket, which outlasts a restart."""
        with suppress(skillpin.CheckError, UnicodeError):
            run = self._service.project.get_run(run_id, whole=False)
            if hmac.compare_digest((run.caller or {}).get("ticket", ""), self._seal(ticket)):
                return run
        raise MCPError(types.INVALID_PARAMS, "The request state is not that of a call of this tool.")

    async def _take_up(self, run: skillpin.Run, replies: Json) -> skillpin.Run:
        for name, reply in replies.items():
            question = next((each for each in run.questions if each["id"] == name), None)
            if not question or not isinstance(reply, types.ElicitResult) or not self._service.may_answer(question):
                continue
            if reply.action != "accept" and "inputs" not in question:
                return await self._attend(self._service.track(self._service.project.cancel(run.id)))
            value = Form(question).answer(reply.content or {}) if reply.action == "accept" else False
            try:
                run = await self._attend(self._service.answer(run.id, question, value, "an MCP client"))
            except RefusalError as refusal:
                if refusal.code != "bad-answer":
                    raise
                self._complaints[name] = str(refusal)
            else:
                self._complaints.pop(name, None)
        return run

    async def _attend(self, running: Coroutine[Any, Any, skillpin.Run]) -> skillpin.Run:
        """In a task of its own: the SDK cancels again at every await, and a run must be able to wind down."""
        with self._service.project.following(self._progress.notice):
            task = self._service.spawn(running)
        try:
            return await self._progress.report_until(task)
        except asyncio.CancelledError:
            if task.cancelled() and (current := asyncio.current_task()) and not current.cancelling():
                raise RefusalError("interrupted", "the server is stopping. Its owner can resume this run") from None
            self._service.abandon(task, self._progress.run_id)
            raise


def _identity(offer: ExposedTool, name: str) -> Json:
    return {"skillpin/pin" if offer.skill else "skillpin/flow": name}


def _result(offer: ExposedTool, run: skillpin.Run) -> types.CallToolResult:
    meta = {"skillpin/run_id": run.id, **_identity(offer, run.flow)}
    if run.outputs is None:
        return _failure(without_tracebacks(run.error) if run.error else _unfinished(run), meta)
    result = structured(run.outputs, meta)
    for warning in step_warnings(run):
        result.content.append(types.TextContent(text=f"warning[{warning['code']}] {warning['message']}"))
    return result


def structured(value: Json, meta: Json | None = None) -> types.CallToolResult:
    text = types.TextContent(text=json.dumps(value, ensure_ascii=False))
    return types.CallToolResult(content=[text], structured_content=value, _meta=meta)


def _unfinished(run: skillpin.Run) -> Json:
    lines = [f"The run is {run.status}, and has no result yet. Calling again would start another."]
    lines += [
        f'It asks "{each["question"]}", which the owner of this server can answer with: '
        f"skillpin answer {run.id} VALUE --question {each['id']}"
        for each in run.questions
    ]
    return {"code": run.status, "message": "\n".join(lines), "data": None}


def _failure(error: Json, meta: Json) -> types.CallToolResult:
    step = f'step "{error["step"]}": ' if error.get("step") and "skillpin/flow" in meta else ""
    lines = [f"error[{error['code']}] {step}{error['message']}"]
    lines += [f"data: {json.dumps(error['data'], ensure_ascii=False):.4000}"] if error["data"] else []
    lines += [f"run: {meta['skillpin/run_id']}"] if meta else []
    text = types.TextContent(text="\n".join(lines))
    return types.CallToolResult(content=[text], is_error=True, _meta={**meta, "skillpin/error": error})
