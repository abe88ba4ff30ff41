"""Two descriptors as the SDK's stdio transport wants them. Its own files cost three trips to a thread for each call."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Self

from mcp.shared.message import SessionMessage


class Lines:
    """Its thread is a daemon, so that a client which keeps stdin open cannot keep the process alive.

    That thread never stops reading, so a write can wait only for the client.
    """

    def __init__(self, reading: int, writing: int, on_end: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._writing = writing
        self._on_end = on_end
        self._incoming: asyncio.Queue[str] = asyncio.Queue()
        threading.Thread(target=self._read, args=(reading,), name="skillpin-stdin", daemon=True).start()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            if line.strip():
                yield line
        self._on_end()

    async def send(self, item: SessionMessage) -> None:
        await self.write(item.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n")

    async def write(self, text: str) -> None:
        left = memoryview(text.encode())
        with suppress(BrokenPipeError):
            while left:
                left = left[os.write(self._writing, left) :]

    async def flush(self) -> None:
        pass

    async def aclose(self) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass

    def _read(self, descriptor: int) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError), open(descriptor, encoding="utf-8-sig", errors="replace") as lines:
                for line in lines:
                    self._loop.call_soon_threadsafe(self._incoming.put_nowait, line)
            self._loop.call_soon_threadsafe(self._incoming.put_nowait, "")
