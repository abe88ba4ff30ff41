"""The `Server` object that the hooks `skillpin_routes` and `skillpin_stdio` are given."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute

import skillpin
from skillpin_plugins.sdk import tracing
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.guard import Authenticate, Exemption
from skillpin_plugins.server.options import Options
from skillpin_plugins.server.routing import application
from skillpin_plugins.server.service import RefusalError, Service

Observer = Callable[[skillpin.Event], None]


class Server:
    """A running `skillpin serve`. Use it on the server's event loop.

    `project`, `needs_token`, `observers`, `tools` and `call` are public. The rest is for the built-in protocols.

    Attributes:
        project: The project that is served.
        needs_token: Whether the guard asks each request for a token.
        observers: Append a function to have it called with each of the project's events, on another thread.
    """

    def __init__(self, service: Service, options: Options) -> None:
        self.project = service.project
        self.service = service
        self.options = options
        self.token = options.address.token if options.address else None
        self.needs_token = bool(self.token)
        self.observers: list[Observer] = []
        self.advertised: dict[str, str] = {}  # What the first line of the log says is served, by its path.
        self.exemptions: list[Exemption] = []

    async def tools(self) -> Mapping[str, ExposedTool]:
        """Return the skills and flows that are exposed now, by the names under which they are called."""
        return await self.service.tools()

    async def call(self, request: HTTPConnection, name: str, inputs: Mapping[str, Any]) -> skillpin.Run:
        """Run an exposed tool for whoever sent `request`, and return the run, even if it failed or paused.

        Raises:
            RefusalError: Nothing ran. The tool is not exposed, the inputs do not fit, or the server is busy.
        """
        tools = await self.service.tools(name)
        if name not in tools:
            raise RefusalError("unknown-tool", f'there is no tool "{name:.100}".')
        caller = {"via": "http", **tracing.incoming(request.headers)}
        return await self.service.run(tools[name], dict(inputs), caller)

    def exempt(self, routes: Sequence[BaseRoute], authenticate: Authenticate) -> None:
        """Let `authenticate` accept requests that lack the token. Those reach these routes, and no others."""
        self.exemptions.append(Exemption(authenticate, application(routes)))
