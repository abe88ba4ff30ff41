"""The ways to a server: its command's stdio, Streamable HTTP, and SSE."""

import asyncio
import logging
import os
import shlex
import sysconfig
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from skillpin_plugins.sdk import system
from skillpin_plugins.sdk.remote.background import THREAD
from skillpin_plugins.sdk.remote.exchange import MOST_BYTES
from skillpin_plugins.sdk.remote.kind import Remote, as_text

_refusals: ContextVar[list[httpx2.Response]] = ContextVar("refusals")
_log = logging.getLogger("skillpin.mcp")


def note_refusals() -> list[httpx2.Response]:
    """A list that gets the HTTP errors of this task's requests, whose status the SDK does not tell."""
    refused: list[httpx2.Response] = []
    _refusals.set(refused)
    return refused


class Process:
    """`ended` is set when the server has gone."""

    def __init__(self, remote: Remote, root: Path, ended: asyncio.Event) -> None:
        self._remote = remote
        self._folder = root / os.path.expanduser(remote.settings.get("cwd", "."))
        self._ended = ended
        self._tail: deque[str] = deque(maxlen=20)
        command = remote.settings["command"]
        self.address: str = command if isinstance(command, str) else shlex.join(map(as_text, command))

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        program, *arguments = system.kept(system.split_command(self.address))
        # A server that was installed beside skillpin is found even if that environment is not activated.
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
        server = StdioServerParameters(
            command=program, args=arguments, env={"PATH": path, **self._remote.texts("env")}, cwd=str(self._folder)
        )
        reading, writing = os.pipe()
        reader = threading.Thread(target=self._read_stderr, args=(reading,), daemon=True)
        reader.start()
        try:
            with open(writing, "w") as stderr:
                async with stdio_client(server, stderr) as streams:
                    yield _Watched(streams[0], self._ended), streams[1]
        finally:
            reader.join(0.2)  # Its last words are the ones that explain a death.

    def _read_stderr(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as stderr:
            while line := stderr.readline(4096):
                self._tail.append(line)
                _log.debug("%s: %s", self._remote, line.rstrip())

    def last_words(self) -> str:
        return "".join(list(self._tail)).rstrip()


class Web:
    """`ended` is set when the connection can carry no more."""

    def __init__(self, remote: Remote, ended: asyncio.Event) -> None:
        self._remote = remote
        self._ended = ended
        usual = "sse" if remote.url.partition("?")[0].rstrip("/").endswith("/sse") else "http"
        self._is_sse = remote.settings.get("transport", usual) == "sse"
        self.address = remote.origin

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        url = self._remote.url
        if self._is_sse:
            async with sse_client(url, httpx_client_factory=self._client, max_sse_event_size=MOST_BYTES) as streams:
                yield _Watched(streams[0], self._ended), streams[1]
        else:
            async with (
                self._client() as client,
                streamable_http_client(
                    url, http_client=client, max_sse_event_size=MOST_BYTES, keep_open_on_network_error=True
                ) as streams,
            ):
                yield _Watched(streams[0], self._ended), streams[1]

    def _client(self, headers: object = None, timeout: object = None, auth: object = None) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={name.encode(): value.encode() for name, value in self._remote.headers.items()},
            timeout=httpx2.Timeout(None, connect=10),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            event_hooks={"response": [self._note]},
        )

    async def _note(self, response: httpx2.Response) -> None:
        if response.is_error and (self._is_sse or response.request.method == "POST"):
            _refusals.get([]).append(response)
            if self._is_sse:  # The SDK stops writing, and would leave its callers waiting.
                self._ended.set()

    def last_words(self) -> str:
        return ""


class _Watched:
    """A stream of messages that tells when it is closed. Else the SDK shows a death only to the next call."""

    def __init__(self, stream: Any, ended: asyncio.Event) -> None:
        self._stream = stream
        self._ended = ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> None:
        await self._stream.__aenter__()

    async def __aexit__(self, *problem: object) -> None:
        self._ended.set()
        await self._stream.__aexit__(*problem)


def _without_traceback(record: logging.LogRecord) -> bool:
    """The SDK logs its own frames for a server's faults, such as a banner on stdout."""
    if record.threadName == THREAD:
        record.exc_info = record.exc_text = None
    return True


for _name in ("stdio", "sse", "streamable_http"):
    logging.getLogger(f"mcp.client.{_name}").addFilter(_without_traceback)
