"""One attempt at a remote tool: its arguments, the questions that it asks, and its result as outputs."""

import asyncio
import re
from functools import partial
from typing import Any

from mcp import types
from mcp.client.session import ClientSession

import skillpin
from skillpin_plugins.mcp.connection import Connection
from skillpin_plugins.sdk import tracing
from skillpin_plugins.sdk.remote.exchange import Exchange, excerpt
from skillpin_plugins.sdk.remote.fields import portable
from skillpin_plugins.sdk.remote.settings import Json

Reply = types.CallToolResult | types.InputRequiredResult

_MAX_ROUNDS = 100


async def call_tool(connection: Connection, exchange: Exchange, inputs: Json, attempt: skillpin.Attempt) -> Json:
    """Call a skill's tool and return the skill's outputs, or raise `SkillError`."""
    await connection.prepare()
    result = await _Call(connection, exchange, inputs, attempt).result()
    return _outputs(exchange, result)


class _Call:
    """One call of a tool, through as many rounds of questions as it takes."""

    def __init__(self, connection: Connection, exchange: Exchange, inputs: Json, attempt: skillpin.Attempt) -> None:
        self._connection = connection
        self._exchange = exchange
        self._inputs = inputs
        self._attempt = attempt
        self._task = asyncio.current_task()
        self._interruption: BaseException | None = None  # Why this call has cancelled itself.

    async def result(self) -> types.CallToolResult:
        """Call the tool until it gives a result.

        Since MCP 2026-07-28 a question is a reply. It is journaled, so that after a pause the call resumes from the
        state in that reply.
        """
        answers: types.InputResponses = {}
        state = None
        for number in range(_MAX_ROUNDS):
            key = {"attempt": self._attempt.attempt, "round": number, "inputs": self._inputs}
            recorded = await self._attempt.recall("question", key)
            if recorded:
                reply: Reply = types.InputRequiredResult.model_validate(recorded)
            else:
                reply = await self._send(answers, state)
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

    async def _send(self, answers: types.InputResponses, state: str | None) -> Reply:
        chain = self._attempt.caller.get("chain")
        meta: Any = {"skillpin/chain": chain} if chain else None

        async def request(session: ClientSession) -> Reply:
            return await session.call_tool(
                self._exchange.skill.spec["tool"],
                self._exchange.arguments(self._inputs),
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


def _outputs(exchange: Exchange, result: types.CallToolResult) -> Json:
    """Return the skill's outputs for a tool's result, or raise `SkillError`."""
    texts = _texts(result)
    text = "\n".join(texts) if texts else None
    if result.is_error:
        raise _tool_error(exchange, result, text)

    fields = exchange.skill.outputs
    data = result.structured_content
    # A tool with no output schema is imported with the one output `text`, and may still send structured content.
    wants_only_text = fields.names == ("text",) and not exchange.is_mapped
    if text is not None and wants_only_text and not _has_text(data, exchange.names["text"]):
        data = None
    has_other_blocks = len(texts) < len(result.content)
    if data is None and has_other_blocks:
        content = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        data = {"text": text or "", "content": content}
    all_have_defaults = len(fields.defaults) == len(fields.names)
    if data is None and text is None and all_have_defaults:
        return {}
    return exchange.outputs(data, text)


def _texts(result: types.CallToolResult) -> list[str]:
    """Return the text of each block that has one, be it in an embedded resource."""
    contents = [getattr(block, "resource", block) for block in result.content]
    return [content.text for content in contents if isinstance(content, types.TextContent | types.TextResourceContents)]


def _has_text(data: object, name: str) -> bool:
    return isinstance(data, dict) and isinstance(data.get(name), str)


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
    return skillpin.SkillError(f'tool "{exchange.skill.spec["tool"]}" of {exchange.remote} failed: {cause}', code, data)
