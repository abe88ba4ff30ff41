"""The transports to a server: its command's stdio, Streamable HTTP, and SSE."""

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
from mcp.client.oauth import Challenge
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from skillpin_plugins.mcp.oauth import AddSecret, has_own_credentials, user_auth
from skillpin_plugins.sdk import system
from skillpin_plugins.sdk.proxies import check_proxies
from skillpin_plugins.sdk.remote.background import THREAD_NAME
from skillpin_plugins.sdk.remote.exchange import MAX_REPLY_BYTES
from skillpin_plugins.sdk.remote.kind import Remote, as_text

_http_errors: ContextVar[list[httpx2.Response]] = ContextVar("http_errors")
_LOG = logging.getLogger("skillpin.mcp")


def collect_http_errors() -> list[httpx2.Response]:
    """Return a list that gets the error responses to this task's requests. The SDK hides their status."""
    responses: list[httpx2.Response] = []
    _http_errors.set(responses)
    return responses


class StdioTransport:
    """A server that runs as a child process. `ended` is set when it has gone."""

    def __init__(self, remote: Remote, root: Path, ended: asyncio.Event) -> None:
        self._remote = remote
        self._folder = root / os.path.expanduser(remote.settings.get("cwd", "."))
        self._ended = ended
        self._stderr_lines: deque[str] = deque(maxlen=20)
        command = remote.settings["command"]
        self.address: str = command if isinstance(command, str) else shlex.join(map(as_text, command))

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        """Start the server, and give the streams from it and to it."""
        program, *arguments = system.with_keeper(system.split_command(self.address))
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
                    yield _WatchedStream(streams[0], self._ended), streams[1]
        finally:
            reader.join(0.2)  # Its last lines are the ones that say why it died.

    def _read_stderr(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as stderr:
            while line := stderr.readline(4096):  # In pieces, since a line may have no end.
                self._stderr_lines.append(line)
                _LOG.debug("%s: %s", self._remote, line.rstrip())

    def stderr_tail(self) -> str:
        """Return the last lines that the server wrote to stderr."""
        return "".join(list(self._stderr_lines)).rstrip()


class HttpTransport:
    """A server at a URL. `ended` is set when the connection can carry no more."""

    def __init__(self, remote: Remote, ended: asyncio.Event, add_secret: AddSecret) -> None:
        self._remote = remote
        self._ended = ended
        self._add_secret = add_secret
        self._uses_oauth = not has_own_credentials(remote)
        url_without_query = remote.url.partition("?")[0]
        default = "sse" if url_without_query.rstrip("/").endswith("/sse") else "http"
        self._is_sse = remote.settings.get("transport", default) == "sse"
        self.address = remote.origin

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        """Connect, and give the streams from the server and to it."""
        url = self._remote.url
        if self._is_sse:
            async with sse_client(
                url, httpx_client_factory=self._client, max_sse_event_size=MAX_REPLY_BYTES
            ) as streams:
                yield _WatchedStream(streams[0], self._ended), streams[1]
        else:
            async with (
                self._client() as client,
                streamable_http_client(
                    url, http_client=client, max_sse_event_size=MAX_REPLY_BYTES, keep_open_on_network_error=True
                ) as streams,
            ):
                yield _WatchedStream(streams[0], self._ended), streams[1]

    def _client(self, headers: object = None, timeout: object = None, auth: object = None) -> httpx2.AsyncClient:
        """Return the HTTP client. The SDK's SSE transport passes these arguments, which are ignored."""
        check_proxies()
        return httpx2.AsyncClient(
            headers={name.encode(): value.encode() for name, value in self._remote.headers.items()},
            auth=user_auth(self._remote, self._add_secret) if self._uses_oauth else None,
            timeout=httpx2.Timeout(None, connect=10),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            event_hooks={"response": [self._on_response]},
        )

    async def _on_response(self, response: httpx2.Response) -> None:
        if self._uses_oauth and Challenge.from_response(response, self._remote.url):
            return  # The token is renewed and the request sent again, or else the SDK raises an `OAuthError`.
        if response.is_error and (self._is_sse or response.request.method == "POST"):
            _http_errors.get([]).append(response)
            if response.status_code == 400:
                await response.aread()  # Its words may show that the session was forgotten.
            if self._is_sse:  # The SDK stops writing, and would leave its callers waiting.
                self._ended.set()

    def stderr_tail(self) -> str:
        """Return nothing, since a server on HTTP has no stderr here."""
        return ""


class _WatchedStream:
    """A stream of messages that sets `ended` when it is closed. The SDK would show that only to the next call."""

    def __init__(self, stream: Any, ended: asyncio.Event) -> None:
        self._stream = stream
        self._ended = ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> None:
        await self._stream.__aenter__()

    async def __aexit__(self, *exception: object) -> None:
        self._ended.set()
        await self._stream.__aexit__(*exception)


def _without_traceback(record: logging.LogRecord) -> bool:
    """Drop the traceback that the SDK logs for a server's mistakes, such as a banner on stdout."""
    if record.threadName == THREAD_NAME:
        record.exc_info = record.exc_text = None
    return True


for _name in ("stdio", "sse", "streamable_http"):
    logging.getLogger(f"mcp.client.{_name}").addFilter(_without_traceback)
