"""Two descriptors as the SDK's stdio transport wants them. Its own files cost three trips to a thread for each call."""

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

_GRACE = 5
_LOG = logging.getLogger("skillpin.serve")


class Lines:
    """Its thread is a daemon, so that a client which keeps stdin open cannot keep the process alive.

    That thread never stops reading, so a write can wait only for the client.
    """

    def __init__(self, reading: int, writing: int, on_end: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._writing = writing
        self._on_end = on_end
        self._incoming: asyncio.Queue[str] = asyncio.Queue()
        self._unanswered: set[int | str | None] = set()
        threading.Thread(target=self._read, args=(reading,), name="skillpin-stdin", daemon=True).start()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            if line.strip():
                self._note(line)
                yield line
        # Requests may have been piped in. But the client may as well be gone, so this is not for long.
        deadline = self._loop.time() + _GRACE
        while self._unanswered and self._loop.time() < deadline:
            await asyncio.sleep(0.01)
        self._on_end()

    async def send(self, item: SessionMessage) -> None:
        self._put(item.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n")
        if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
            self._unanswered.discard(item.message.id)

    async def write(self, text: str) -> None:
        """The transport's own refusal of a malformed request."""
        self._put(text)
        self._unanswered.discard(json.loads(text).get("id"))

    async def flush(self) -> None:
        pass

    async def aclose(self) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass

    def _put(self, text: str) -> None:
        left = memoryview(text.encode())
        with suppress(BrokenPipeError):
            while left:
                left = left[os.write(self._writing, left) :]

    def _note(self, line: str) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        match message:
            case {"method": "subscriptions/listen"}:  # It is never answered.
                pass
            case {"method": "notifications/cancelled", "params": {"requestId": int() | str() as number}}:
                self._unanswered.discard(number)
            case {"method": _, "id": int() | str() as number}:
                self._unanswered.add(number)
            case {"jsonrpc": "2.0"}:
                pass
            case _:  # The SDK drops it without a word.
                _LOG.warning("A line on stdin is not a JSON-RPC message. Each must be one JSON object on one line.")

    def _read(self, descriptor: int) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError), open(descriptor, encoding="utf-8-sig", errors="replace") as lines:
                for line in lines:
                    self._loop.call_soon_threadsafe(self._incoming.put_nowait, line)
            self._loop.call_soon_threadsafe(self._incoming.put_nowait, "")
