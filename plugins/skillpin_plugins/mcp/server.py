"""The MCP server: its two transports, and notifying clients of a reload."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import apply_extensions
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)
from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from skillpin_plugins.mcp import library, tasks
from skillpin_plugins.mcp.catalog import Catalog
from skillpin_plugins.mcp.replicas import AnyReplica
from skillpin_plugins.mcp.served_files import read_resource
from skillpin_plugins.mcp.stdio import StdioStream
from skillpin_plugins.mcp.tools import Tools
from skillpin_plugins.server.access import STRANGER, acting_for, user_of
from skillpin_plugins.server.guard import MAX_BODY_BYTES
from skillpin_plugins.server.options import Options
from skillpin_plugins.server.routing import allow
from skillpin_plugins.server.service import Service

_LEGACY_NOTIFICATIONS = {
    ToolsListChanged: types.ToolListChangedNotification,
    PromptsListChanged: types.PromptListChangedNotification,
    ResourcesListChanged: types.ResourceListChangedNotification,
}


class _SdkServer(Server[Any]):
    """The SDK's server, which always declares that its lists can change, and the tasks of 2025-11-25."""

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        """Ignore the arguments, since the HTTP transport has no way to pass these options."""
        changes = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
        options = super().create_initialization_options(changes)
        options.capabilities.tasks = tasks.LEGACY_CAPABILITY
        return options


class _OwnSessions(StreamableHTTPASGIApp):
    """Tells the SDK who has sent a request, so that it keeps each session to the user who opened it."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve a request."""
        if name := user_of(scope).name:
            scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=name, scopes=[]))
        await super().__call__(scope, receive, send)


async def _act_for_sender(ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
    """Middleware that sets the current user for each message on HTTP. A session has a task of its own."""
    with acting_for(user_of(ctx.request.scope) if ctx.request else STRANGER):
        return await call_next(ctx)


class McpServer:
    """Serves the exposed tools over MCP."""

    def __init__(self, service: Service, options: Options) -> None:
        self._service = service
        self._tools = (Catalog if options.catalog else Tools)(service, wait=options.wait)
        self._bus = InMemorySubscriptionBus()
        self._lists: dict[ServerEvent, object] = {}  # Each list as it was last, by the event that announces a change.
        self._server = _SdkServer(
            "skillpin",
            version=version("skillpin"),
            get_tool_input_schema=lambda name: None,  # No input is mirrored in a header.
            on_list_tools=self._tools.list,
            on_subscriptions_listen=ListenHandler(self._bus),
        )
        self._server.add_request_handler("tools/call", types.CallToolRequestParams, self._tools.call)
        self._server.add_request_handler(
            "resources/read", types.ReadResourceRequestParams, partial(read_resource, service)
        )
        skills = library.install(self._server, service)
        apply_extensions(self._server, [skills, tasks.Tasks(self._tools.runs)])
        # This drops the SDK's span for each request, which would only wrap the run's.
        self._server.middleware[:] = [tasks.unwrap_legacy_task]
        self._server.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._notify_legacy_client
        )

    async def serve_stdio(self, stdin: int, stdout: int) -> None:
        """Serve on these descriptors until stdin ends."""
        await self._follow_reloads()
        server = self._server
        stream: Any = StdioStream(
            stdin, stdout, call_tool=self._tools.call, server_info=server.server_info_stamp, on_end=self._service.stop
        )
        server.add_request_handler("tools/call", types.CallToolRequestParams, stream.direct_calls.handle_for_sdk)
        try:
            async with stdio_server(stream, stream) as (incoming, outgoing), outgoing:
                await server.run(incoming, stream, server.create_initialization_options())
        finally:
            await stream.stop()

    @asynccontextmanager
    async def routes(self) -> AsyncIterator[list[BaseRoute]]:
        """Give the route /mcp, and keep its sessions meanwhile."""
        await self._follow_reloads()
        self._server.middleware.insert(0, _act_for_sender)
        async with AsyncExitStack() as stack:
            app = await stack.enter_async_context(self._http_app(stateless=False))
            if self._service.project.engine:
                app = AnyReplica(app, await stack.enter_async_context(self._http_app(stateless=True)))
            yield [allow(Route("/mcp", app), "caller", "viewer")]

    @asynccontextmanager
    async def _http_app(self, *, stateless: bool) -> AsyncIterator[ASGIApp]:
        # The guard checks Host and Origin, for every route.
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        sessions = StreamableHTTPSessionManager(
            self._server, stateless=stateless, security_settings=unchecked, max_request_body_size=MAX_BODY_BYTES
        )
        async with sessions.run():
            yield _OwnSessions(sessions)

    async def _follow_reloads(self) -> None:
        """Note the lists as they are now, and announce their changes after each reload."""
        await self._announce_changes()
        self._service.reload_listeners.append(lambda: self._service.spawn(self._announce_changes()))

    async def _announce_changes(self) -> None:
        exposed = await self._service.tools()
        skills = {name: tool.skill for name, tool in exposed.items() if tool.skill}
        prompts = [(name, skill.pack.digest) for name, skill in skills.items() if skill.kind == "prompt"]
        tools = (await self._tools.list(None, None)).tools
        access = self._service.project.settings.get("access")  # It may change what a client is shown.
        before = self._lists
        self._lists = {
            ToolsListChanged(): (tools, access),
            PromptsListChanged(): (prompts, access),
            ResourcesListChanged(): (prompts, access),
        }
        for event in before:
            if before[event] != self._lists[event]:
                await self._bus.publish(event)

    async def _notify_legacy_client(self, context: ServerRequestContext[Any], params: object) -> None:
        """Send the changes to a client from before 2026-07-28, which does not subscribe, while it is connected."""
        events: asyncio.Queue[ServerEvent] = asyncio.Queue()
        unsubscribe = self._bus.subscribe(events.put_nowait)
        try:
            while True:
                event = await events.get()
                await context.session.send_notification(_LEGACY_NOTIFICATIONS[type(event)]())
        finally:
            unsubscribe()
