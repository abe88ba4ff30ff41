"""Runs uvicorn on a socket, drops clients that stall, and shuts down without waiting for long requests."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

import skillpin

_LAST_REPLY_SECONDS = 0.1
_REQUEST_TIMEOUT_SECONDS = 10
_MIN_BYTES_PER_SECOND = 4096


def bind(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise `CheckError`."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        message = f"cannot listen on {host} port {port}: {cause}"
        hint = "Choose another --host or port. --http 0 takes any free one."
        raise skillpin.CheckError(skillpin.Fault("cannot-listen", message, hint)) from None


async def listen(app: ASGIApp, server_socket: socket.socket, stop_work: Callable[[], Awaitable[None]]) -> None:
    """Serve `app` until this is cancelled.

    Then `stop_work` is awaited. The requests whose work it ends can still reply, and the others are cancelled.
    """

    async def quiet_app(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):  # uvicorn would log a traceback for each request that is cut off.
            await app(scope, receive, send)

    # Accepted sockets inherit this option. asyncio sets it only on sockets that name their protocol.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        quiet_app, http=_Connection, lifespan="off", ws="none", log_config=None, access_log=False, server_header=False
    )
    server = _Server(config)
    watchdog = asyncio.create_task(_drop_stalled(server))
    try:
        await server.serve([server_socket])
    finally:
        watchdog.cancel()
        for acceptor in getattr(server, "servers", ()):  # uvicorn sets it only once it has started.
            acceptor.close()
        server_socket.close()
        await stop_work()
        await asyncio.sleep(_LAST_REPLY_SECONDS)
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        requests = list(server.server_state.tasks)
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)


class _Server(uvicorn.Server):
    """uvicorn's server without its signal handlers."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Do nothing, since the command has handlers of its own."""
        yield


class _Connection(H11Protocol):
    """Drops a client that stalls in the middle of a request, which uvicorn would wait for without end.

    A request starts with `_REQUEST_TIMEOUT_SECONDS`. Its body earns seconds back as it comes, unless it was refused.
    The seconds are counted in ticks, so that a skill which blocks the event loop costs no client its connection.
    """

    _seconds_left: float = _REQUEST_TIMEOUT_SECONDS

    def data_received(self, data: bytes) -> None:
        """Give the client time for the part of the body that it has sent."""
        super().data_received(data)
        if self._awaits_body():
            earned = len(data) / _MIN_BYTES_PER_SECOND
            self._seconds_left = min(self._seconds_left + earned, _REQUEST_TIMEOUT_SECONDS)

    def on_response_complete(self) -> None:
        """Start the time for the next request."""
        self._seconds_left = _REQUEST_TIMEOUT_SECONDS
        super().on_response_complete()

    def tick(self) -> None:
        """Count a second against the client, if it is its turn to send."""
        is_being_served = self.cycle and not self.cycle.response_complete and not self._awaits_body()
        if not is_being_served and not self.transport.get_write_buffer_size():
            self._seconds_left -= 1
            if self._seconds_left < 0:
                self.transport.abort()

    def _awaits_body(self) -> bool:
        return self.cycle is not None and self.cycle.more_body and not self.cycle.response_complete


async def _drop_stalled(server: uvicorn.Server) -> None:
    while True:
        await asyncio.sleep(1)
        for connection in list(server.server_state.connections):
            assert isinstance(connection, _Connection)
            connection.tick()
