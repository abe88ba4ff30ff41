"""The HTTP server."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

import skillpin

_LAST_REPLIES = 0.1


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        message = f"cannot listen on {host} port {port}: {(error.strerror or str(error)).partition(' (')[0]}"
        hint = "Choose another --host or port. --http 0 takes any free one."
        raise skillpin.CheckError(skillpin.Fault("cannot-listen", message, hint)) from None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command has handlers of its own."""
        yield


async def listen(app: ASGIApp, listening: socket.socket, wind_down: Callable[[], Awaitable[None]]) -> None:
    """Until it is cancelled. What `wind_down` ends can still reply, and then the other requests are cancelled."""

    async def quietly(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):  # uvicorn would log a traceback for each request that is cut off.
            await app(scope, receive, send)

    # Accepted sockets inherit it. asyncio sets it only on those that name their protocol.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(quietly, lifespan="off", ws="none", log_config=None, access_log=False, server_header=False)
    server = _Server(config)
    try:
        await server.serve([listening])
    finally:
        for accepting in getattr(server, "servers", ()):
            accepting.close()
        listening.close()
        await wind_down()
        await asyncio.sleep(_LAST_REPLIES)
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        for task in (tasks := list(server.server_state.tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
