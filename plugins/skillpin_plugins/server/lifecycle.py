"""The life of a server: its start, the protocols that it speaks, its upkeep and its end."""

import asyncio
import logging
import os
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import BaseRoute, Route

import skillpin
from skillpin_plugins.sdk.foreground import DaemonExecutor, cancel_on_signals
from skillpin_plugins.sdk.terminal import Terminal, pluralize
from skillpin_plugins.sdk.upkeep import upkeep
from skillpin_plugins.server.guard import Guard, is_loopback
from skillpin_plugins.server.listener import bind, listen
from skillpin_plugins.server.service import Service
from skillpin_plugins.stats.metrics import Metrics

if TYPE_CHECKING:
    from skillpin_plugins.web.view import WebView

_LOG = logging.getLogger("skillpin.serve")
_NO_A2A = "A2A needs an extra: pip install 'skillpin[a2a]'"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    names: Sequence[str]
    token: str | None

    @classmethod
    def checked(cls, host: str, port: int, names: Sequence[str]) -> Self:
        token = os.environ.get("SKILLPIN_TOKEN", "").strip() or None
        if not token and not all(map(is_loopback, (host, *names))):
            hint = "Set SKILLPIN_TOKEN to a long random text. Callers send it as a bearer token."
            raise skillpin.CheckError(skillpin.Fault("missing-token", "other machines could reach this server", hint))
        return cls(host, port, names, token)


class Server:
    """With no `address` it serves on stdio, which it takes for itself at once."""

    def __init__(self, terminal: Terminal, address: Address | None, catalog: bool, web: "WebView | None") -> None:
        self._terminal = terminal
        self._address = address
        self._catalog = catalog
        self._web = web
        self._stdio = None if address else terminal.take_stdio()
        self._metrics = Metrics() if address else None
        self._running: tuple[asyncio.AbstractEventLoop, Service] | None = None

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        if self._metrics:
            self._metrics.observe(event)
        if event.type == "reload" and self._running:
            loop, service = self._running
            for listener in list(service.listeners):
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(listener)

    async def run(self, project: skillpin.Project, patterns: Sequence[str], caller_approves: bool) -> int:
        """Returns the exit code."""
        service = Service(project, patterns, caller_approves)
        self._running = asyncio.get_running_loop(), service
        self._running[0].set_default_executor(DaemonExecutor())
        with cancel_on_signals(self._terminal, project) as signals:
            try:
                await self._serve(service, patterns)
            except asyncio.CancelledError:
                return 128 + (signals[0] if signals else signal.SIGINT)
            finally:
                await service.close()
        return 0

    async def _serve(self, service: Service, patterns: Sequence[str]) -> None:
        from skillpin_plugins.mcp.server import McpServer

        project, offers = service.project, await service.tools()
        faults = [*project.faults(), *(f for path in project.flows() for f in _faults_of(project, str(path)))]
        self._terminal.show_faults(faults)
        if unmet := [p for p in patterns if not any(offer.is_named(p, project.root) for offer in offers.values())]:
            hint = "`skillpin list` shows the skills at hand. A flow goes by its name or its file."
            raise skillpin.CheckError(
                skillpin.Fault("unknown-skill", f'--expose "{p}" names nothing', hint) for p in unmet
            )
        service.spawn(upkeep(project))
        mcp = await McpServer.start(service, self._catalog)
        what = f"Serving {pluralize(len(offers), 'tool')} of {project.root}"
        if self._stdio:
            _LOG.info("%s on stdio.", what)
            await mcp.serve_stdio(*self._stdio)
        elif address := self._address:
            host, listening = address.host, bind(address.host, address.port)
            url = f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
            async with AsyncExitStack() as stack:
                routes = [*await stack.enter_async_context(mcp.routes()), *await self._a2a(stack, service)]
                routes[:0] = [Route("/metrics", self._metrics.respond)] if self._metrics else []
                routes += self._web.routes(service) if self._web else []
                _LOG.info("%s at %s, with %sMCP at /mcp.", what, url, "the web view at / and " if self._web else "")
                doorkeeper = self._web.doorkeeper if self._web else None
                guard = Guard(Starlette(routes=routes), host, address.names, address.token, doorkeeper)
                await listen(guard, listening, service.close)

    async def _a2a(self, stack: AsyncExitStack, service: Service) -> list[BaseRoute]:
        if not find_spec("a2a"):
            refusal = JSONResponse({"error": {"code": "missing-extra", "message": _NO_A2A}}, 501)
            return [Route("/.well-known/agent-card.json", refusal)]
        from skillpin_plugins.a2a.server import routes

        assert self._address
        return await stack.enter_async_context(routes(service, needs_token=bool(self._address.token)))


def _faults_of(project: skillpin.Project, flow: str) -> list[skillpin.Fault]:
    try:
        return project.flow(flow, check=False).faults
    except skillpin.CheckError as error:
        return error.faults
