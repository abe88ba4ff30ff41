"""The `Server` object that the hooks `skillpin_routes` and `skillpin_stdio` are given."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute

import skillpin
from skillpin_plugins.sdk import tracing
from skillpin_plugins.server import files, routing
from skillpin_plugins.server.access import Role, acting_for, user_of
from skillpin_plugins.server.accounts import Accounts
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.guard import Authenticate, Exemption
from skillpin_plugins.server.options import Options
from skillpin_plugins.server.routing import AnyRoute
from skillpin_plugins.server.service import RefusalError, Service

Observer = Callable[[skillpin.Event], None]


class Server:
    """A running `skillpin serve`. Use it on the server's event loop.

    `project`, `needs_token`, `observers`, `tools`, `call`, `allow` and `user` are public. The rest is for the built-in
    protocols.

    Attributes:
        project: The project that is served.
        observers: Append a function to have it called with each of the project's events, on another thread.
    """

    def __init__(self, service: Service, options: Options) -> None:
        self.project = service.project
        self.service = service
        self.options = options
        self.accounts = Accounts(self.project, options.address.token) if options.address else None
        if options.address:
            options.address.require_guard(needs_token=self.needs_token)
        self.observers: list[Observer] = []
        self.advertised: dict[str, str] = {}  # What the first line of the log says is served, by its path.
        self.exemptions: list[Exemption] = []
        self.upload_paths = {files.PATH}  # The routes to which the guard lets a body of any size through.

    @property
    def needs_token(self) -> bool:
        """Whether the guard asks each request for a token."""
        return self.accounts is not None and not self.accounts.policy.is_open

    def allow(self, route: AnyRoute, *roles: Role) -> AnyRoute:
        """Open a route to these roles, and return it. Under `access`, any other route is for admins only."""
        return routing.allow(route, *roles)

    def user(self, request: HTTPConnection) -> str | None:
        """Return the verified name of whoever sent `request`, or None if the project has no `access`."""
        return user_of(request.scope).name

    async def tools(self) -> Mapping[str, ExposedTool]:
        """Return the skills and flows that are exposed now, to the sender of the request under way, by name."""
        return await self.service.tools()

    async def call(self, request: HTTPConnection, name: str, inputs: Mapping[str, Any]) -> skillpin.Run:
        """Run an exposed tool for whoever sent `request`, and return the run, even if it failed or paused.

        Raises:
            RefusalError: Nothing ran. The tool is not exposed, the sender is no caller, the inputs do not fit, or
                the server is busy.
        """
        with acting_for(user_of(request.scope)):
            tools = await self.service.tools(name)
            if name not in tools:
                raise RefusalError("unknown-tool", f'there is no tool "{name:.100}".')
            caller = {"via": "http", **tracing.incoming(request.headers)}
            return await self.service.run(tools[name], dict(inputs), caller)

    def exempt(self, routes: Sequence[BaseRoute], authenticate: Authenticate) -> None:
        """Let `authenticate` accept requests that lack the token. Those reach these routes, and no others."""
        self.exemptions.append(Exemption(authenticate, routing.application([routing.guarded(routes)])))
