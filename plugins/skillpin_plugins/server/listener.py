"""The HTTP server."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

import skillpin

_LAST_REPLIES = 0.1
_PATIENCE_SECONDS = 10
_LEAST_BYTES_A_SECOND = 4096


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        message = f"cannot listen on {host} port {port}: {(error.strerror or str(error)).partition(' (')[0]}"
        hint = "Choose another --host or port. --http 0 takes any free one."
        raise skillpin.CheckError(skillpin.Fault("cannot-listen", message, hint)) from None


class _Connection(H11Protocol):
    """Drops a client that stalls in the middle of a request, which uvicorn would wait for without end.

    A request starts with `_PATIENCE_SECONDS`. Its body earns seconds back as it comes, unless it was refused.
    They are counted in ticks, so that a skill which blocks the event loop costs no client its connection.
    """

    _seconds_left: float = _PATIENCE_SECONDS

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._awaits_body():
            earned = len(data) / _LEAST_BYTES_A_SECOND
            self._seconds_left = min(self._seconds_left + earned, _PATIENCE_SECONDS)

    def on_response_complete(self) -> None:
        self._seconds_left = _PATIENCE_SECONDS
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
    config = uvicorn.Config(
        quietly, http=_Connection, lifespan="off", ws="none", log_config=None, access_log=False, server_header=False
    )
    server = _Server(config)
    dropping = asyncio.create_task(_drop_stalled(server))
    try:
        await server.serve([listening])
    finally:
        dropping.cancel()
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
