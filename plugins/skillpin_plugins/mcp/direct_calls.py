"""Takes a client's tool calls on stdio straight to their handler, once the SDK has let in one like them.

The SDK passes each request through three tasks, and works out anew who the client is. That costs as much as a quick
run does. So it gets a client's first call, and any that is malformed or out of the ordinary, and every other message.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from mcp import types
from mcp.shared.dispatcher import coerce_request_id
from mcp.shared.exceptions import MCPError
from mcp.types.methods import serialize_server_result, validate_client_request
from pydantic import ValidationError
from pydantic_core import to_json

from skillpin_plugins.mcp.follower import Request, is_modern
from skillpin_plugins.mcp.results import Json
from skillpin_plugins.mcp.tool_call import Result

Handler = Callable[[Request, types.CallToolRequestParams], Awaitable[Result]]

METHOD = "tools/call"
_ORDINARY_PARAMS = {"name", "arguments", "_meta"}
_RESERVED = "io.modelcontextprotocol/"
_LOG = logging.getLogger("skillpin.serve")


class DirectCalls:
    """The calls of one client that do not pass through the SDK. They get the replies that it would give.

    Args:
        handler: That of `tools/call`.
        server_info: What each result of 2026-07-28 says about the server.
        write: Writes a line to the client.
    """

    def __init__(self, handler: Handler, server_info: Json, write: Callable[[bytes], None]) -> None:
        self._handler = handler
        self._server_info = server_info
        self._write = write
        self._admitted: Request | None = None  # The latest call that the SDK has let in.
        self._meta: Json | None = None  # Its `_meta`, as it was sent.
        self._tasks: dict[asyncio.Task[None], types.RequestId] = {}

    @property
    def are_under_way(self) -> bool:
        """Whether any call waits for its reply."""
        return bool(self._tasks)

    async def handle_for_sdk(self, request: Request, params: types.CallToolRequestParams) -> Result:
        """Handle a call that the SDK has let in, and remember its client."""
        self._admitted = request
        self._meta = (request.params or {}).get("_meta")
        return await self._handler(request, params)

    def take(self, line: str) -> bool:
        """Start to answer a line of stdin, if it is an ordinary call of the known client. Otherwise return False."""
        if not self._admitted or METHOD not in line:
            return False
        version = self._admitted.session.protocol_version
        try:
            message = types.JSONRPCRequest.model_validate_json(line, by_name=False)
            if message.method != METHOD or not message.params or not message.params.keys() <= _ORDINARY_PARAMS:
                return False
            params = types.CallToolRequestParams.model_validate(message.params, by_name=False)
            meta = message.params.get("_meta")
            if meta != self._meta:
                validate_client_request(METHOD, version, message.params)
                if _envelope_of(meta) != _envelope_of(self._meta):
                    return False
        except ValidationError:
            return False
        request = replace(
            self._admitted, protocol_version=version, request_id=message.id, params=message.params, meta=params.meta
        )
        task = asyncio.create_task(self._answer(message.id, request, params))
        self._tasks[task] = message.id
        task.add_done_callback(self._tasks.pop)
        return True

    def cancel(self, request_id: types.RequestId) -> None:
        """Stop a call that the client has given up on. It gets no reply."""
        for task, its_id in self._tasks.items():
            if coerce_request_id(its_id) == coerce_request_id(request_id):
                task.cancel()

    async def close(self) -> None:
        """Stop the calls that are under way, and tell the client so."""
        self._admitted = None
        closed = types.ErrorData(code=types.CONNECTION_CLOSED, message="Connection closed")
        for task, request_id in self._tasks.items():
            if not task.cancelling() and task.cancel():
                self._refuse(request_id, closed)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _answer(self, request_id: types.RequestId, request: Request, params: types.CallToolRequestParams) -> None:
        try:
            result = await self._handler(request, params)
            self._reply(request_id, result=self._on_wire(request, result))
        except MCPError as error:
            self._refuse(request_id, error.error)
        except Exception:
            _LOG.exception("A call of %s broke off.", params.name)
            self._refuse(request_id, types.ErrorData(code=types.INTERNAL_ERROR, message="Internal server error"))

    def _refuse(self, request_id: types.RequestId, error: types.ErrorData) -> None:
        self._reply(request_id, error=error.model_dump(mode="json", exclude_unset=True))

    def _reply(self, request_id: types.RequestId, **outcome: Json) -> None:
        self._write(to_json({"jsonrpc": "2.0", "id": request_id, **outcome}) + b"\n")

    def _on_wire(self, request: Request, result: Result) -> Json:
        """Return a result with the fields that the client's version of the protocol has."""
        if isinstance(result, dict):  # A task, which an extension defines.
            fields = result
        else:
            fields = result.model_dump(by_alias=True, mode="json", exclude_none=True)
            if not _is_only_text(result):  # Text is the same in every version.
                fields = serialize_server_result(METHOD, request.protocol_version, fields)
        if is_modern(request):
            fields["_meta"] = {**fields.get("_meta", {}), types.SERVER_INFO_META_KEY: self._server_info}
        else:
            fields.pop("resultType", None)
        return fields


def _is_only_text(result: Result) -> bool:
    return isinstance(result, types.CallToolResult) and all(block.type == "text" for block in result.content)


def _envelope_of(meta: Json | None) -> Json:
    """Return the protocol's own part of a request's `_meta`: its version, and the client's name and capabilities."""
    return {key: value for key, value in (meta or {}).items() if key.startswith(_RESERVED)}
