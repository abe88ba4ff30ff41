"""Lines on two descriptors, for the SDK's stdio transport. Its own files cost three round trips to a thread a call."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from queue import SimpleQueue

_LAST_WAIT = 2


class Lines:
    """Its threads are daemons, so that a client which keeps stdin open cannot keep the process alive."""

    def __init__(self, reading: int, writing: int, on_end: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_end = on_end
        self._incoming: asyncio.Queue[str] = asyncio.Queue()
        self._outgoing: SimpleQueue[str] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, args=(writing,), name="skillpin-stdout", daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, args=(reading,), name="skillpin-stdin", daemon=True).start()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            if line.strip():
                yield line
        self._on_end()

    async def write(self, text: str) -> None:
        self._outgoing.put(text)

    async def flush(self) -> None:
        pass

    def close(self) -> None:
        self._outgoing.put("")
        self._writer.join(_LAST_WAIT)

    def _read(self, descriptor: int) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError), open(descriptor, encoding="utf-8-sig", errors="replace") as lines:
                for line in lines:
                    self._loop.call_soon_threadsafe(self._incoming.put_nowait, line)
            self._loop.call_soon_threadsafe(self._incoming.put_nowait, "")

    def _write(self, descriptor: int) -> None:
        with suppress(OSError), open(descriptor, "wb", closefd=False) as file:
            while text := self._outgoing.get():
                file.write(text.encode())
                file.flush()
