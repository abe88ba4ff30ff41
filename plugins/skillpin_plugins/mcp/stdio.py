"""Adapts two descriptors to the SDK's stdio transport. The SDK's own files cost three trips to a thread per call."""

import asyncio
import json
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Self

from mcp import types
from mcp.shared.message import SessionMessage

_GRACE_SECONDS = 5
_LOG = logging.getLogger("skillpin.serve")


class StdioStream:
    """Stands in for the SDK's stdin, its stdout and its stream of outgoing messages.

    A thread reads stdin. It is a daemon, so that a client which keeps stdin open cannot keep the process alive. It
    never stops reading, so a client is never stuck in a write to us while we are stuck in a write to it.

    `on_end` is called when stdin has ended, and the requests were answered or their time is up.
    """

    def __init__(self, stdin: int, stdout: int, on_end: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._stdout = stdout
        self._on_end = on_end
        self._incoming: asyncio.Queue[str] = asyncio.Queue()
        self._unanswered: set[int | str | None] = set()
        threading.Thread(target=self._read, args=(stdin,), name="skillpin-stdin", daemon=True).start()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            if line.strip():
                self._track_request(line)
                yield line
        # Wait for the replies to requests that were piped in. But not for long, since the client may be gone.
        deadline = self._loop.time() + _GRACE_SECONDS
        while self._unanswered and self._loop.time() < deadline:
            await asyncio.sleep(0.01)
        self._on_end()

    async def send(self, item: SessionMessage) -> None:
        """Write a message of the server."""
        self._write_all(item.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n")
        if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
            self._unanswered.discard(item.message.id)

    async def write(self, text: str) -> None:
        """Write the transport's own refusal of a malformed request."""
        self._write_all(text)
        self._unanswered.discard(json.loads(text).get("id"))

    async def flush(self) -> None:
        """Do nothing, since nothing is buffered."""

    async def aclose(self) -> None:
        """Do nothing, since the descriptors are the process's own."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass

    def _write_all(self, text: str) -> None:
        unwritten = memoryview(text.encode())
        with suppress(BrokenPipeError):
            while unwritten:
                unwritten = unwritten[os.write(self._stdout, unwritten) :]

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
            case {"method": _, "id": int() | str() as request_id}:
                self._unanswered.add(request_id)
            case {"jsonrpc": "2.0"}:
                pass
            case _:  # The SDK drops it without a word.
                _LOG.warning("A line on stdin is not a JSON-RPC message. Each must be one JSON object on one line.")

    def _read(self, descriptor: int) -> None:
        """Pass the lines of stdin to the loop, and then an empty text for its end."""
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError), open(descriptor, encoding="utf-8-sig", errors="replace") as lines:
                for line in lines:
                    self._loop.call_soon_threadsafe(self._incoming.put_nowait, line)
            self._loop.call_soon_threadsafe(self._incoming.put_nowait, "")
