"""One attempt at a tool: its arguments, the questions that it asks, and its result as outputs."""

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

_MOST_ROUNDS = 100
_TEXTS = (types.TextContent, types.TextResourceContents)


async def call_tool(connection: Connection, exchange: Exchange, inputs: Json, attempt: skillpin.Attempt) -> Json:
    await connection.prepare()
    return _outputs(exchange, await _Call(connection, exchange, inputs, attempt).result())


class _Call:
    def __init__(self, connection: Connection, exchange: Exchange, inputs: Json, attempt: skillpin.Attempt) -> None:
        self._connection = connection
        self._exchange = exchange
        self._inputs = inputs
        self._attempt = attempt
        self._task = asyncio.current_task()
        self._interruption: BaseException | None = None

    async def result(self) -> types.CallToolResult:
        """Since 2026-07-28 a question is a reply. It is journaled, so that the answer goes on from its state."""
        answers: types.InputResponses = {}
        state = None
        for number in range(_MOST_ROUNDS):
            key = {"attempt": self._attempt.attempt, "round": number, "inputs": self._inputs}
            if known := await self._attempt.recall("question", key):
                reply: Reply = types.InputRequiredResult.model_validate(known)
            else:
                reply = await self._send(answers, state)
            if isinstance(reply, types.CallToolResult):
                return reply
            await self._attempt.record("question", key, partial(_as_json, reply))
            state = reply.request_state
            answers = {name: await self._answer(each.params) for name, each in (reply.input_requests or {}).items()}
            if not answers and not known:  # It only wants to be asked again.
                await asyncio.sleep(min(0.05 * 2**number, 1))
        message = f"{self._exchange.remote} gave no result in {_MOST_ROUNDS} rounds of questions"
        raise skillpin.SkillError(message, "remote-error", retry=False)

    async def _send(self, answers: types.InputResponses, state: str | None) -> Reply:
        chain = self._attempt.caller.get("chain")
        meta: Any = {"skillpin/chain": chain} if chain else None

        async def request(session: ClientSession) -> Reply:
            return await session.call_tool(
                self._exchange.skill.spec["tool"],
                self._exchange.arguments(self._inputs),
                progress_callback=self._progress,
                input_responses=answers or None,
                request_state=state,
                meta=meta,
                allow_input_required=True,
            )

        try:
            with tracing.within(tracing.carrier_of(self._attempt)):  # The SDK puts it in `_meta`.
                return await self._connection.send(request, self._answer_meanwhile)
        except asyncio.CancelledError as cancelled:
            raise self._interruption or cancelled from None

    async def _progress(self, progress: float, total: float | None, message: str | None) -> None:
        self._attempt.progress(progress, total, message or "")

    async def _answer_meanwhile(self, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        """An earlier server asks while its call stays open. That cannot outlast a pause, so the call is cancelled."""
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
        """A form of one field is asked as that field, and one of none as yes or no."""
        if not isinstance(params, types.ElicitRequestFormParams):
            message = f"{self._exchange.remote} asks for a model, a folder or a browser; skillpin answers only forms"
            raise skillpin.SkillError(message, "remote-error", retry=False)
        question, form = params.message + note, portable(params.requested_schema)
        fields = form.get("properties", {})
        if not fields:
            is_agreed = await self._attempt.ask(question, "boolean")
            return (
                types.ElicitResult(action="accept", content={}) if is_agreed else types.ElicitResult(action="decline")
            )
        if len(fields) == 1 and form.get("required") == list(fields):
            content = {name: await self._attempt.ask(question, rule) for name, rule in fields.items()}
        else:
            content = await self._attempt.ask(question, {**form, "type": "object", "additionalProperties": False})
        return types.ElicitResult(action="accept", content=content)


async def _as_json(reply: Reply) -> Json:
    return reply.model_dump(mode="json", by_alias=True, exclude_none=True)


def _outputs(exchange: Exchange, result: types.CallToolResult) -> Json:
    texts = [each.text for block in result.content if isinstance(each := getattr(block, "resource", block), _TEXTS)]
    text, data, fields = "\n".join(texts) if texts else None, result.structured_content, exchange.skill.outputs
    if result.is_error:
        raise _failure(exchange, result, text)
    if (
        text is not None
        and fields.names == ("text",)
        and not exchange.is_mapped
        and not _has(data, exchange.names["text"])
    ):
        data = None  # A tool with no output schema is imported so, and may still send structured content.
    if data is None and len(texts) < len(result.content):
        content = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        data = {"text": text or "", "content": content}
    if data is None and text is None and len(fields.defaults) == len(fields.names):
        return {}
    return exchange.outputs(data, text)


def _has(data: object, name: str) -> bool:
    return isinstance(data, dict) and isinstance(data.get(name), str)


def _failure(exchange: Exchange, result: types.CallToolResult, text: str | None) -> skillpin.SkillError:
    """Another skillpin tells its skill's own code, which then stays the code here."""
    code, data, told = "tool-error", result.structured_content, (result.meta or {}).get("skillpin/error")
    if isinstance(told, dict) and re.fullmatch(r"[\w.-]{1,100}", str(told.get("code", ""))):
        code, text, data = str(told["code"]), str(told.get("message")), told.get("data")
    tool, why = exchange.skill.spec["tool"], excerpt(text or "it gave no reason", 2000)
    return skillpin.SkillError(f'tool "{tool}" of {exchange.remote} failed: {why}', code, data)
