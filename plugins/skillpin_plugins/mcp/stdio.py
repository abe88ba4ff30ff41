"""Adapts two descriptors to the SDK's stdio transport. The SDK's own files cost three trips to a thread per call."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from typing import Self

from mcp import types
from mcp.shared.message import SessionMessage

from skillpin_plugins.mcp.direct_calls import DirectCalls, Handler
from skillpin_plugins.mcp.pipes import Pipes
from skillpin_plugins.mcp.results import Json

_GRACE_SECONDS = 5
_LOG = logging.getLogger("skillpin.serve")


class StdioStream:
    """Stands in for the SDK's stdin, its stdout and its stream of outgoing messages.

    Args:
        call_tool: The handler of `tools/call`.
        server_info: The server's name and version.
        on_end: Is called when stdin has ended, and the requests were answered or their time is up.

    Attributes:
        direct_calls: The tool calls that the SDK does not get to see.
    """

    def __init__(
        self, stdin: int, stdout: int, *, call_tool: Handler, server_info: Json, on_end: Callable[[], None]
    ) -> None:
        self._on_end = on_end
        self._incoming: asyncio.Queue[str] = asyncio.Queue()  # The SDK's lines, and then an empty text.
        self._unanswered: set[int | str | None] = set()
        self._pipes = Pipes(stdin, stdout, self._on_line, on_end=lambda: self._incoming.put_nowait(""))
        self.direct_calls = DirectCalls(call_tool, server_info, self._pipes.write)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            yield line
        # Wait for the replies to requests that were piped in. But not for long, since the client may be gone.
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _GRACE_SECONDS
        while (self._unanswered or self.direct_calls.are_under_way) and loop.time() < deadline:
            await asyncio.sleep(0.01)
        self._on_end()

    async def send(self, item: SessionMessage) -> None:
        """Write a message of the server."""
        self._pipes.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
        if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
            self._unanswered.discard(item.message.id)

    async def write(self, text: str) -> None:
        """Write the transport's own refusal of a malformed request."""
        self._pipes.write(text.encode())
        self._unanswered.discard(json.loads(text).get("id"))

    async def flush(self) -> None:
        """Do nothing, since nothing is buffered."""

    async def aclose(self) -> None:
        """Do nothing, since the descriptors are the process's own."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass

    async def stop(self) -> None:
        """Take no more calls, and stop the direct ones, once the SDK has stopped its own."""
        await self.direct_calls.close()
        self._pipes.stop_polling()

    def _on_line(self, line: str) -> None:
        if not self.direct_calls.take(line):
            self._track_request(line)
            self._incoming.put_nowait(line)

    def _track_request(self, line: str) -> None:
        """Note a request that awaits its reply, and warn of a line that is no message."""
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        match message:
            case {"method": "subscriptions/listen"}:  # It is never answered.
                pass
            case {"method": "notifications/cancelled", "params": {"requestId": int() | str() as request_id}}:
                self._unanswered.discard(request_id)
                self.direct_calls.cancel(request_id)
            case {"method": _, "id": int() | str() as request_id}:
                self._unanswered.add(request_id)
            case {"jsonrpc": "2.0"}:
                pass
            case _:  # The SDK drops it without a word.
                _LOG.warning("A line on stdin is not a JSON-RPC message. Each must be one JSON object on one line.")
