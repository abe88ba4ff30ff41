"""Answers probes at /healthz and /readyz, ahead of the guard, and holds other requests until the routes are open."""

import asyncio
import logging
import math
import time
from contextlib import ExitStack, suppress

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import skillpin
from skillpin_plugins.sdk.draining import Drain

_WRITE_INTERVAL = 1  # Seconds for which one write answers all probes, since anyone may send those.
_WRITE_TIMEOUT = 2
_LOG = logging.getLogger("skillpin.serve")


class Health:
    """The outermost ASGI application. Its replies are the same for every caller, and hold nothing of the project.

    Attributes:
        routes: The two routes, which take no body, token or particular `Host`.
    """

    def __init__(self, project: skillpin.Project, drain: Drain) -> None:
        self.routes = [Route("/healthz", self._alive), Route("/readyz", self._ready)]
        self._project = project
        self._drain = drain
        self._router = Router(self.routes)
        self._app: asyncio.Future[ASGIApp] = asyncio.get_running_loop().create_future()
        self._write: asyncio.Task[bool] | None = None
        self._written_at = -math.inf
        self._has_failed = False

    def open(self, app: ASGIApp) -> None:
        """End the start, and pass all other requests on to `app`."""
        self._app.set_result(app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a probe, or pass the request on."""
        if any(scope["path"] == route.path for route in self.routes):
            await self._router(scope, receive, send)
        else:
            await self._pass_on(scope, receive, send)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Have a drain wait for the reply to a request that came before it, unless that reply has no end."""
        with ExitStack() as holding:

            async def watch_reply(message: Message) -> None:
                if message["type"] == "http.response.start" and _is_endless(scope, message):
                    holding.close()
                await send(message)

            if not self._drain.has_begun:
                holding.enter_context(self._drain.hold())
            app = await asyncio.shield(self._app)
            await app(scope, receive, watch_reply)

    async def _alive(self, request: Request) -> Response:
        return _reply(is_well=True)

    async def _ready(self, request: Request) -> Response:
        return _reply(is_well=self._app.done() and await self._can_write() and not self._drain.has_begun)

    async def _can_write(self) -> bool:
        if not self._write or (self._write.done() and time.monotonic() > self._written_at + _WRITE_INTERVAL):
            self._write = asyncio.create_task(asyncio.to_thread(self._write_to_journal))
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.shield(self._write), _WRITE_TIMEOUT)
        return False

    def _write_to_journal(self) -> bool:
        """Move a reader of an empty topic on. That is a durable write of one row, and the journal does not grow."""
        try:
            self._project.topics.acknowledge("health", "readyz", time.time_ns() // 1_000_000)
        except skillpin.SkillpinError as error:
            if not self._has_failed:
                _LOG.warning("The server is not ready, since the journal cannot be written.\n%s", error)
            self._has_failed = True
        else:
            self._has_failed = False
        self._written_at = time.monotonic()
        return not self._has_failed


def _reply(*, is_well: bool) -> Response:
    text, status = ("ok\n", 200) if is_well else ("not ready\n", 503)
    return PlainTextResponse(text, status, {"Cache-Control": "no-store"})


def _is_endless(scope: Scope, start: Message) -> bool:
    """Return whether a reply is a stream of notifications, which goes on for as long as its client listens."""
    if not Headers(raw=start.get("headers", [])).get("content-type", "").startswith("text/event-stream"):
        return False
    return bool(scope["method"] == "GET" or Headers(scope=scope).get("mcp-method") == "subscriptions/listen")
