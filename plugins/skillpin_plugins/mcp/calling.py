"""One attempt at a remote tool: its arguments, the questions that it asks, and its result as outputs."""

import asyncio
import base64
import re
from collections import Counter
from functools import partial
from typing import Any

from mcp import types
from mcp.client.session import ClientSession

import skillpin
from skillpin_plugins.mcp.connection import Connection
from skillpin_plugins.mcp.content import Content, Resource, text_of
from skillpin_plugins.mcp.remote_runs import RemoteRun, is_pending
from skillpin_plugins.sdk import tracing
from skillpin_plugins.sdk.remote.exchange import Exchange, excerpt
from skillpin_plugins.sdk.remote.fields import portable
from skillpin_plugins.sdk.remote.settings import Json

Reply = types.CallToolResult | types.InputRequiredResult

MAX_UPLOAD_BYTES = 128 * 2**20
_MAX_ROUNDS = 100
_POLL_SECONDS = 0.1  # The server itself waits, unless it has `--wait 0`.


async def call_tool(
    connection: Connection, exchange: Exchange, inputs: Json, attempt: skillpin.Attempt, remote_run: RemoteRun
) -> Json:
    """Call a skill's tool and return the skill's outputs, or raise `SkillError`."""
    await connection.prepare()
    result = await remote_run.result(_Call(connection, exchange, inputs, attempt).result)
    if result.is_error:
        raise _tool_error(exchange, result, text_of(result))
    content = Content(exchange, result)
    fetched = [part for address in content.take_links_to_files() for part in await _read(connection, address)]
    if any(block.type != "text" for block in result.content):  # Files are written to the disk.
        outputs = await asyncio.to_thread(content.outputs, fetched)
    else:
        outputs = content.outputs(fetched)
    if content.dropped:
        _warn_of_dropped(exchange, content.dropped, attempt)
    return outputs


class _Call:
    """One call of a tool, through as many rounds of questions as it takes."""

    def __init__(self, connection: Connection, exchange: Exchange, inputs: Json, attempt: skillpin.Attempt) -> None:
        self._connection = connection
        self._exchange = exchange
        self._inputs = inputs
        self._attempt = attempt
        self._task = asyncio.current_task()
        self._interruption: BaseException | None = None  # Why this call has cancelled itself.

    async def result(self, run_id: str | None) -> types.CallToolResult:
        """Call the tool until it gives a result. With the id of another skillpin's run, call `run_result` instead.

        Since MCP 2026-07-28 a question is a reply. It is journaled, so that after a pause the call resumes from the
        state in that reply.
        """
        answers: types.InputResponses = {}
        state = None
        for number in range(_MAX_ROUNDS):
            key = {"attempt": self._attempt.attempt, "round": number, "inputs": self._inputs}
            if run_id:
                key["run"] = run_id
            recorded = await self._attempt.recall("question", key)
            if recorded:
                reply: Reply = types.InputRequiredResult.model_validate(recorded)
            else:
                reply = await self._send(answers, state, run_id)
            while run_id and isinstance(reply, types.CallToolResult) and is_pending(reply):
                await asyncio.sleep(_POLL_SECONDS)
                reply = await self._send({}, None, run_id)
            if isinstance(reply, types.CallToolResult):
                return reply
            await self._attempt.record("question", key, partial(_as_json, reply))
            state = reply.request_state
            questions = reply.input_requests or {}
            answers = {name: await self._answer(question.params) for name, question in questions.items()}
            if not answers and not recorded:  # It only wants to be called again.
                await asyncio.sleep(min(0.05 * 2**number, 1))
        message = f"{self._exchange.remote} gave no result in {_MAX_ROUNDS} rounds of questions"
        raise skillpin.SkillError(message, "remote-error", retry=False)

    async def _send(self, answers: types.InputResponses, state: str | None, run_id: str | None) -> Reply:
        chain = self._attempt.caller.get("chain")
        meta: Any = {"skillpin/chain": chain} if chain else None
        inputs, fields = self._inputs, self._exchange.skill.inputs
        if fields.has_files and not run_id:
            inputs = await asyncio.to_thread(fields.replace_files, inputs, _as_upload)

        async def request(session: ClientSession) -> Reply:
            return await session.call_tool(
                "run_result" if run_id else self._exchange.skill.spec["tool"],
                {"run_id": run_id} if run_id else self._exchange.arguments(inputs),
                progress_callback=self._on_progress,
                input_responses=answers or None,
                request_state=state,
                meta=meta,
                allow_input_required=True,
            )

        try:
            with tracing.within(tracing.carrier_of(self._attempt)):  # The SDK puts the trace in `_meta`.
                return await self._connection.send(request, self._answer_during_call)
        except asyncio.CancelledError as cancelled:
            raise self._interruption or cancelled from None

    async def _on_progress(self, progress: float, total: float | None, message: str | None) -> None:
        self._attempt.progress(progress, total, message or "")

    async def _answer_during_call(self, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        """Answer a server from before 2026-07-28, which asks while its call stays open.

        An open call cannot outlast a pause. So if the run must pause, the call is cancelled.
        """
        try:
            return await self._answer(params, "\n(With your answer, the tool is called again from its start.)")
        except asyncio.CancelledError:
            raise
        except BaseException as pause:
            assert self._task
            self._interruption = pause
            self._task.cancel()
            return types.ErrorData(code=types.INVALID_REQUEST, message="There is no answer yet.")

    async def _answer(self, params: object, note: str = "") -> types.ElicitResult:
        """Ask the server's question. A form of one field is asked as that field, and one of none as yes or no."""
        if not isinstance(params, types.ElicitRequestFormParams):
            message = f"{self._exchange.remote} asks for a model, a folder or a browser; skillpin answers only forms"
            raise skillpin.SkillError(message, "remote-error", retry=False)
        question = params.message + note
        form = portable(params.requested_schema)
        fields = form.get("properties", {})
        if not fields:
            if await self._attempt.ask(question, "boolean"):
                return types.ElicitResult(action="accept", content={})
            return types.ElicitResult(action="decline")
        if len(fields) == 1 and form.get("required") == list(fields):
            ((name, schema),) = fields.items()
            content = {name: await self._attempt.ask(question, schema)}
        else:
            content = await self._attempt.ask(question, {**form, "type": "object", "additionalProperties": False})
        return types.ElicitResult(action="accept", content=content)


async def _as_json(reply: Reply) -> Json:
    return reply.model_dump(mode="json", by_alias=True, exclude_none=True)


def _as_upload(file: skillpin.File, path: object) -> Json:
    """Return a file as another skillpin takes it."""
    if file.size > MAX_UPLOAD_BYTES:
        message = f'the file "{file.name}" is over {MAX_UPLOAD_BYTES // 2**20} MB, the most for an MCP tool'
        raise skillpin.SkillError(message, "limit", retry=False)
    return {"name": file.name, "media_type": file.media_type, "base64": base64.b64encode(file.read_bytes()).decode()}


async def _read(connection: Connection, address: str) -> list[Resource]:
    """Return the bytes of a file that a tool has made. The tool has run, so a failure here allows no retry."""
    try:
        return (await connection.send(lambda session: session.read_resource(address))).contents
    except skillpin.SkillError as error:
        message = f"the tool has run, but a file of its result cannot be fetched: {error.message}"
        raise skillpin.SkillError(message, error.code, error.data, retry=False) from None


def _warn_of_dropped(exchange: Exchange, parts: list[str], attempt: skillpin.Attempt) -> None:
    counted = ", ".join(part if count == 1 else f"{part} {count} times" for part, count in Counter(parts).items())
    attempt.warn(
        "dropped-content",
        f"{exchange.remote} also gave {excerpt(counted)}, for which {exchange.skill.pin} has no output. "
        f"`skillpin import mcp {exchange.remote.name}` adds the outputs, or name yours under `mcp: {{content: ...}}`",
    )


def _tool_error(exchange: Exchange, result: types.CallToolResult, text: str | None) -> skillpin.SkillError:
    """Return the error of a failed tool. Another skillpin sends its skill's own code, which stays the code here."""
    code = "tool-error"
    data = result.structured_content
    remote_error = (result.meta or {}).get("skillpin/error")
    if isinstance(remote_error, dict) and re.fullmatch(r"[\w.-]{1,100}", str(remote_error.get("code", ""))):
        code = str(remote_error["code"])
        text = str(remote_error.get("message"))
        data = remote_error.get("data")
    cause = excerpt(text or "it gave no reason", 2000)
    message = f'tool "{exchange.skill.spec["tool"]}" of {exchange.remote} failed: {cause}'
    return skillpin.SkillError(message, code, data, retry=code != "paused")  # A retry would start a second run.
