"""Reads lines from one descriptor and writes to another, for a server on an event loop."""

import asyncio
import codecs
import contextvars
import io
import os
import select
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

_READ_BYTES = 65536
_ATOMIC_BYTES: int = getattr(select, "PIPE_BUF", 512)  # What a writable pipe takes without blocking.
_PATIENCE_SECONDS = 0.1  # How long a write may wait for the client while nothing reads what the client sends.


class Pipes:
    """A client's two descriptors. The client is never left stuck in a write to us while we are stuck in a write to it.

    The loop reads `stdin` itself, since waking a thread for each line costs a tenth of a quick call. A thread does it
    where the loop cannot, and from the moment that the client is slow to take what we write. It is a daemon, so that a
    client which keeps `stdin` open cannot keep the process alive.

    Args:
        on_line: Is called on the loop with each line that is not blank.
        on_end: Is called on the loop after the last line.
    """

    def __init__(self, stdin: int, stdout: int, on_line: Callable[[str], None], on_end: Callable[[], None]) -> None:
        self._stdin = stdin
        self._stdout = stdout
        self._on_line = on_line
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        utf8 = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._unfinished: list[str] = []  # The parts of a line whose end has not come.
        self._is_loop_reading = _can_be_polled(stdin) and _can_be_polled(stdout)
        if self._is_loop_reading:
            self._loop.add_reader(stdin, lambda: self._receive(self._read()))
        else:
            self._start_thread()

    def write(self, data: bytes) -> None:
        """Write all these bytes, unless the client is gone. This blocks."""
        unwritten = memoryview(data)
        with suppress(BrokenPipeError):
            while unwritten:
                part = unwritten[: self._room()]
                unwritten = unwritten[os.write(self._stdout, part) :]

    def stop_polling(self) -> None:
        """Have the loop read no more."""
        if self._is_loop_reading:
            self._is_loop_reading = False
            self._loop.remove_reader(self._stdin)

    def _room(self) -> int | None:
        """Return how many bytes may be written now, or None if a write of any length may block."""
        if self._is_loop_reading:
            _, writable, _ = select.select([], [self._stdout], [], _PATIENCE_SECONDS)
            if writable:
                return _ATOMIC_BYTES
            self.stop_polling()
            self._start_thread()
        return None

    def _start_thread(self) -> None:
        threading.Thread(target=self._read_until_end, name="skillpin-stdin", daemon=True).start()

    def _read_until_end(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            while True:
                data = self._read()
                self._loop.call_soon_threadsafe(self._receive, data, context=self._context)
                if not data:
                    return

    def _read(self) -> bytes:
        try:
            return os.read(self._stdin, _READ_BYTES)
        except OSError:
            return b""

    def _receive(self, data: bytes) -> None:
        """Pass on the lines that these bytes complete. No bytes stand for the end."""
        text = self._decoder.decode(data, final=not data)
        *ends, rest = (text if data else f"{text}\n").split("\n")
        for end in ends:
            line = "".join([*self._unfinished, end])
            self._unfinished.clear()
            if line.strip():
                self._on_line(line)
        self._unfinished.append(rest)
        if not data:
            self.stop_polling()
            self._on_end()


def _can_be_polled(descriptor: int) -> bool:
    """Return whether a descriptor is a pipe or a socket, on a system whose event loop can wait for those."""
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
